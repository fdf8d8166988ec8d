"""A few of an image's sharpest edges, which show whether it has been moved. Changing its colours leaves them."""

from __future__ import annotations

import functools
from typing import NamedTuple, Sequence

import numpy as np
import torch

from ..core import Floats, Ints

_CANDIDATES, _KEPT = 2048, 96  # for each axis
_FLAT = 1e-3  # a quarter of a grey level
_LEAST_LIKENESS = 0.5


class Landmarks(NamedTuple):
    """Pairs of pixels that lie on either side of an edge: first down the image, and then across it.

    Attributes:
        pairs: `[2, P, 2]` indices into the flat image.
        steps: `[2, P]`, how much brighter the second of each pair is.
    """

    pairs: Ints
    steps: Floats

    @classmethod
    def of(cls, image: torch.Tensor) -> Landmarks:
        """Of a `[C, H, W]` image."""
        pairs = _candidates(*image.shape[-2:])
        steps = _steps(image, pairs)
        kept = np.arange(2)[:, None], np.argpartition(-np.abs(steps), _KEPT, axis=1)[:, :_KEPT]
        return cls(pairs[kept], steps[kept])

    def are_in(self, image: torch.Tensor, std: Sequence[float]) -> bool:
        """Whether an image of the same size has these edges, though each channel has been divided by its `std`."""
        has_edges = np.abs(self.steps).max(axis=1) > _FLAT
        then, now = self.steps[has_edges], _steps(image, self.pairs, std)[has_edges]
        products, lengths = (then * now).sum(axis=1), np.linalg.norm(then, axis=1) * np.linalg.norm(now, axis=1)
        return bool((products > _LEAST_LIKENESS * lengths).all())


@functools.lru_cache(maxsize=16)
def _candidates(height: int, width: int) -> Ints:
    y, x = (np.random.default_rng(0).random((2, _CANDIDATES)) * [[height], [width]]).astype(np.intp)
    below, beside = np.minimum(y + 2, height - 1), np.minimum(x + 2, width - 1)
    return np.stack([np.stack([y * width + x, other], axis=1) for other in (below * width + x, y * width + beside)])


def _steps(image: torch.Tensor, pairs: Ints, gains: Sequence[float] = (1,)) -> Floats:
    at = torch.from_numpy(pairs.ravel()).to(image.device)
    values = (image.detach().flatten(1).index_select(1, at).float().cpu().numpy().T * gains).mean(axis=1)
    steps: Floats = values[1::2] - values[::2]
    return steps.reshape(pairs.shape[:2])
