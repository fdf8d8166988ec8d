"""An image's sharpest edge in each of its parts. Changing its colours leaves those in place, and moving it does not."""

from __future__ import annotations

import functools
from typing import Iterator, NamedTuple, Sequence

import numpy as np
import torch

from ..core import Floats, Ints

_CELLS, _CANDIDATES = 12, 16  # along a side, and in a cell
_GAP, _SHIFT = 2, 3  # pixels
_FLAT = 1e-3  # a quarter of a grey level
_ABOVE_CHANCE = 2.5  # standard deviations
_ALWAYS_ENOUGH, _CLEARLY_BETTER, _CONVINCING = 0.5, 0.12, 0.75  # agreements, from -1 to 1


class Landmarks(NamedTuple):
    """Pairs of pixels that lie on either side of an edge: first down the image, and then across it.

    Attributes:
        pairs: `[2, P, 2, 2]`: the y and the x of both pixels of each.
        steps: `[2, P]`, how much brighter the second of each pair is.
    """

    pairs: Ints
    steps: Floats

    @classmethod
    def of(cls, image: torch.Tensor) -> Landmarks:
        """Of a `[C, H, W]` image."""
        pairs = _candidates(*image.shape[-2:])
        steps = _steps(image, pairs)
        kept = (*np.indices(steps.shape[:2]), np.abs(steps).argmax(axis=2))
        return cls(pairs[kept], steps[kept])

    def are_in(self, image: torch.Tensor, std: Sequence[float]) -> bool:
        """Whether an image of the same size has these edges, though each channel has been divided by its `std`.

        They must face the same way more often than by chance, and no less often than if it were mirrored or shifted:
        a black frame alone agrees with its mirror image.
        """
        sizes = np.abs(self.steps) * (np.abs(self.steps) > _FLAT)
        if not sizes.any():
            return True
        weights = np.minimum(sizes, np.percentile(sizes[sizes > 0], 75))
        places = np.stack(list(_elsewhere(self.pairs, *image.shape[-2:])))
        now = _steps(image, places, std)
        votes = (np.sign(now) * (np.abs(now) > _FLAT / 10) * np.sign(self.steps) * weights).sum(axis=2)
        totals, chance = weights.sum(axis=1), np.linalg.norm(weights, axis=1)
        is_above_chance = (votes[0] >= np.minimum(_ABOVE_CHANCE * chance, _ALWAYS_ENOUGH * totals)).all()
        agreements = votes.sum(axis=1) / totals.sum()
        return bool(is_above_chance and agreements.max() <= max(agreements[0] + _CLEARLY_BETTER, _CONVINCING))


def _elsewhere(pairs: Ints, height: int, width: int) -> Iterator[Ints]:
    """Where they are; and then where the usual moves would put them."""
    last = np.array([height - 1, width - 1])
    for mirrored in ((False, False), (False, True), (True, False), (True, True)):
        yield np.where(mirrored, last - pairs, pairs)
        yield from [np.where(mirrored, last - pairs, pairs)[..., ::-1]] * (height == width)
    for shift in ((0, _SHIFT), (0, -_SHIFT), (_SHIFT, 0), (-_SHIFT, 0)):
        yield np.minimum(np.maximum(pairs + shift, 0), last)


@functools.lru_cache(maxsize=16)
def _candidates(height: int, width: int) -> Ints:
    cells = np.indices((_CELLS, _CELLS)).reshape(2, -1).T[:, None]
    first = ((cells + np.random.default_rng(0).random((_CELLS**2, _CANDIDATES, 2))) / _CELLS * (height, width)).astype(
        np.int32
    )
    seconds = (np.minimum(first + gap, (height - 1, width - 1)) for gap in ((_GAP, 0), (0, _GAP)))
    return np.stack([np.stack([first, second], axis=2) for second in seconds])


def _steps(image: torch.Tensor, pairs: Ints, gains: Sequence[float] = (1,)) -> Floats:
    at = torch.from_numpy((pairs[..., 0].astype(np.int64) * image.shape[-1] + pairs[..., 1]).ravel()).to(image.device)
    channels = image.detach().flatten(1).index_select(1, at).float().cpu().numpy()
    values = (channels * np.array(gains, np.float32)[:, None]).mean(axis=0)
    steps: Floats = values[1::2] - values[::2]
    return steps.reshape(pairs.shape[:-2])
