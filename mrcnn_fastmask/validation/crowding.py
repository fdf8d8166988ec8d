"""How many instances one input holds: all of its image's, or in crop mode those that the crop meets."""

from __future__ import annotations

from typing import Iterable

import numpy as np

from ..core import Ints
from ..transforms.resize import Resize
from .sampling import Layout

_MOST_STEPS = 256  # of a crop's corner, along each axis


def fullest(layouts: Iterable[Layout], resize: Resize) -> int:
    """The most that any input holds."""
    most = 0
    for layout in sorted(layouts, key=lambda layout: -len(layout.boxes)):
        if len(layout.boxes) > most:
            most = max(most, int(_counts(layout, resize).max()))
    return most


def kept_share(layout: Layout, resize: Resize, limit: int) -> float:
    """Of the instances in an image's inputs, if each input keeps `limit`."""
    if len(layout.boxes) <= limit:
        return 1
    counts = _counts(layout, resize)
    return float(counts.clip(max=limit).sum() / counts.sum())


def _counts(layout: Layout, resize: Resize) -> Ints:
    """For each place of the crop, the boxes that it meets. Places are pooled in a large image, which may count more."""
    if resize.mode != "crop":
        return np.array([len(layout.boxes)])
    placement = resize.placement(layout.shape)
    boxes = layout.boxes * placement.scale
    last = (np.array(placement.scaled) - resize.min_dim).clip(min=0)
    step = last // _MOST_STEPS + 1
    # The corners from which a crop meets a box form a rectangle. Mark where each starts and ends, and add up.
    top, left = ((np.floor(boxes[:, :2]) - resize.min_dim + 1).clip(0, last) // step).astype(np.intp).T
    bottom, right = ((np.ceil(boxes[:, 2:]) - 1).clip(0, last) // step + 1).astype(np.intp).T
    marks = np.zeros(last // step + 2, np.int64)
    for rows, columns, sign in ((top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1)):
        np.add.at(marks, (rows, columns), sign)
    return marks.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
