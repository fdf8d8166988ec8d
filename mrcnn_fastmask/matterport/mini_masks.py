"""The host's mini-masks: each instance's box, resized to one small shape."""

from __future__ import annotations

import functools

import numpy as np

from ..core import Bools, Floats, Ints


def mini_mask(crop: Bools, shape_hw: tuple[int, int]) -> Bools:
    """A crop at `shape_hw`. The host rounds half to even, so an exact half is off."""
    return coverage(crop, shape_hw) > 0.5


def expanded(mini: Bools, shape_hw: tuple[int, ...]) -> Bools:
    """A mini-mask at the size of its box again."""
    rows, columns = (((np.arange(new) + 0.5) * old / new).astype(np.intp) for old, new in zip(mini.shape, shape_hw))
    pixels: Bools = mini.T[columns].T[rows]
    return pixels


def coverage(crop: Bools, shape_hw: tuple[int, int]) -> Floats:
    """The mini-mask before rounding: bilinear, with zeros outside the crop."""
    if crop[0, 0] and crop.all():  # the host clips to the crop's range, so a full one has no dark rim
        return np.ones(shape_hw, np.float32)
    (rows, row_weights), (columns, column_weights) = (
        _taps(crop.shape[0], shape_hw[0]),
        _taps(crop.shape[1], shape_hw[1]),
    )
    taps = crop[rows].T[columns].view(np.uint8).astype(np.float32)  # [2 W, 2 H]
    taps *= column_weights[:, None]
    narrow = taps[: shape_hw[1]] + taps[shape_hw[1] :]
    narrow *= row_weights
    values: Floats = (narrow[:, : shape_hw[0]] + narrow[:, shape_hw[0] :]).T
    return values


@functools.lru_cache(maxsize=4096)
def _taps(length: int, target: int) -> tuple[Ints, Floats]:
    """The source before each target position, then the one after each; and their weights."""
    position = ((2 * np.arange(target) + 1) * length - target) / (2 * target)
    before = np.floor(position).astype(np.intp)
    sources = np.concatenate([before, before + 1])
    weights = np.concatenate([1 - (position - before), position - before]) * ((sources >= 0) & (sources < length))
    return sources.clip(0, length - 1), weights.astype(np.float32)
