"""The anchors' sizes and ratios that fit the most objects."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ..core import Json
from ..matterport.trainer import Trainer
from .effects import FITTING, Fates, survival
from .trainers import AnyTrainer

_SMALLEST_SIZES = (32, 24, 48, 16, 64, 12, 8, 6, 4)  # the usual first, which wins a tie
_WORTH_SIZES, _WORTH_RATIOS = 0.02, 0.1  # the share of the objects that each change must gain


def best(trainer: AnyTrainer, seen: Fates) -> dict[str, Json]:
    """The attributes to change, if any. The anchors at each place stay as many, so that saved weights still load."""
    is_host = isinstance(trainer, Trainer)
    size_key, ratio_key = ("RPN_ANCHOR_SCALES", "RPN_ANCHOR_RATIOS") if is_host else ("anchor_sizes", "aspect_ratios")

    def fitting(changes: dict[str, Json]) -> float:
        return round(survival(seen.with_anchors_of(trainer.changed(**changes)))[FITTING], 2)

    def better(present: dict[str, Json], choices: Sequence[dict[str, Json]], worth: float) -> dict[str, Json]:
        needed = round(fitting(present) + worth, 2)
        if needed > 1 or not choices:
            return present
        winner = max(choices, key=fitting)
        return winner if fitting(winner) >= needed else present

    sizes = [{size_key: _scaled(trainer.attributes[size_key], first, is_host)} for first in _SMALLEST_SIZES]
    ratios = _ratios(seen, is_host) if _has_three_ratios(trainer.attributes[ratio_key]) else []
    both = [{**size, ratio_key: three} for three in ratios for size in sizes]
    return better(better({}, sizes, _WORTH_SIZES), both, _WORTH_RATIOS)


def _scaled(levels: Sequence[Json], first: int, is_host: bool) -> tuple[Json, ...]:
    """The host has one size for each level, and torchvision a tuple."""
    if is_host:
        return tuple(first << level for level in range(len(levels)))
    least = min(map(min, levels))
    return tuple(tuple(round(size * first / least) for size in level) for level in levels)


def _has_three_ratios(ratios: Sequence[Json]) -> bool:
    return all(len(level) == 3 for level in (ratios if np.ndim(ratios[0]) else [ratios]))


def _ratios(seen: Fates, is_host: bool) -> list[tuple[float, ...]]:
    """A wider spread, and the data's own. The host's ratio is width over height, and torchvision's the reverse."""
    heights, widths = (seen.boxes[:, 2:] - seen.boxes[:, :2]).T
    own = np.percentile(widths / heights if is_host else heights / widths, [15, 50, 85])
    rounded = tuple(float(f"{ratio:.2g}") for ratio in own)
    middle = rounded[1]
    spread = tuple(float(f"{middle * factor:.2g}") for factor in (0.5, 1, 2))
    return [(0.25, 1.0, 4.0), rounded if len(set(rounded)) == 3 else spread]
