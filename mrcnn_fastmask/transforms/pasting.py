"""From a network's boxes and small masks to `Instances`, as a bilinear resize and a threshold of a half give them.

Along a row the resized mask is linear between the small mask's columns. So the places where it crosses the threshold
are solved for, and the pixels between them are filled without being computed.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np

from ..core import Array, ArrayLike, Instances, Ints
from ..core.runs import places_in_groups

_ROWS_AT_ONCE = 1024  # whose values stay in the processor's cache
_HAIR = 1e-9


class Rule(NamedTuple):
    """How a trainer fits a mask, which has a rim of zeros, into its box.

    Attributes:
        rim_in_box: Whether the box holds that rim too.
        threshold: What a pixel must pass.
        is_clipped: Whether no pixel falls below the mask's lowest value.
    """

    rim_in_box: bool
    threshold: float
    is_clipped: bool


MATTERPORT, TORCHVISION = Rule(False, 0.5 - _HAIR, True), Rule(True, 0.5 + _HAIR, False)


def pasted(
    masks_nhw: Array, boxes_yx: Array, class_ids: ArrayLike, scores: ArrayLike, shape_hw: tuple[int, int], rule: Rule
) -> Instances:
    """`boxes_yx` are half-open whole pixels, and may reach past the image. A mask without a pixel is left out."""
    knots, boxes = np.zeros((len(masks_nhw), *np.add(masks_nhw.shape[1:], 2))), boxes_yx.astype(np.intp).reshape(-1, 4)
    knots[:, 1:-1, 1:-1] = masks_nhw
    if rule.is_clipped and len(knots):
        knots[masks_nhw.min(axis=(1, 2)) > rule.threshold, 1:-1, 1:-1] = 1e6  # enough to pass even in a corner
    owners, rows, starts, ends = (np.concatenate(part) for part in zip(*_runs(knots, boxes, shape_hw, rule)))
    kept, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    tight = np.column_stack(
        [
            rows[firsts],
            np.minimum.reduceat(starts, firsts),
            rows[firsts + counts - 1] + 1,
            np.maximum.reduceat(ends, firsts),
        ]
    )
    heights, widths = (tight[:, 2:] - tight[:, :2]).T
    offsets = np.concatenate([[0], np.cumsum(heights * widths)])
    # All crops in one line, in which pixels are off and on in turn.
    row_starts = (offsets[:-1] - tight[:, 0] * widths - tight[:, 1]).repeat(counts) + rows * widths.repeat(counts)
    switches = np.concatenate([[0], np.column_stack([row_starts + starts, row_starts + ends]).ravel(), offsets[-1:]])
    line = (np.arange(len(switches) - 1) % 2 == 1).repeat(np.diff(switches))
    line.setflags(write=False)
    places = zip(offsets.tolist(), offsets[1:].tolist(), heights.tolist())
    return Instances(
        shape_hw,
        tight.astype(np.int32),
        tuple(line[start:end].reshape(height, -1) for start, end, height in places),
        np.add.reduceat(ends - starts, firsts).astype(np.int64),
        np.asarray(class_ids, np.int32)[kept],
        ("",) * len(kept),
        np.asarray(scores, np.float32)[kept],
    )


def _runs(knots: Array, boxes: Ints, shape_hw: tuple[int, int], rule: Rule) -> Iterator[tuple[Ints, Ints, Ints, Ints]]:
    """Some at a time: the mask, the row, the start and the end of each run that lies in the image, in that order."""
    _, height, width = knots.shape
    # A pixel's centre lies at `origin + (pixel + 0.5) * step` among the knots.
    origin, spans = (-0.5, (height, width)) if rule.rim_in_box else (0.5, (height - 2, width - 2))
    sides: Array = boxes[:, 2:] - boxes[:, :2]
    steps: Array = np.array(spans) / sides.clip(min=1)
    visible: Array = boxes.clip(0, shape_hw * 2)
    counts: Array = (visible[:, 2] - visible[:, 0]).clip(min=0)
    owners = np.arange(len(boxes)).repeat(counts)
    rows = visible[owners, 0] + places_in_groups(counts)
    centres: Array = rows - boxes[owners, 0] + 0.5
    places: Array = np.clip(origin + centres * steps[owners, 0], 0, height - 1)
    above: Array = np.minimum(places.astype(np.intp), height - 2)
    shares: Array = places - above
    above += owners * height
    lines = (knots - rule.threshold).reshape(-1, width)
    rises = np.diff(lines, axis=0)
    for at in range(0, max(len(rows), 1), _ROWS_AT_ONCE):
        some = slice(at, at + _ROWS_AT_ONCE)
        values = rises.take(above[some], axis=0)
        values *= shares[some, None]
        values += lines.take(above[some], axis=0)
        values = values.ravel()
        is_on = values > 0
        before = np.flatnonzero(is_on[1:] != is_on[:-1])  # in pairs, since each row begins and ends in the rim
        row, knot = np.divmod(before, width)
        owner, low = owners[some][row], values[before]
        crossing = (knot + low / (low - values[before + 1]) - origin) / steps[owner, 1] - 0.5 + boxes[owner, 1]
        starts, ends = np.ceil(crossing).astype(np.intp).clip(visible[owner, 1], visible[owner, 3]).reshape(-1, 2).T
        has_pixels = ends > starts
        yield owner[::2][has_pixels], rows[some][row[::2]][has_pixels], starts[has_pixels], ends[has_pixels]
