"""A trainer's anchors as regular grids, in which those near a box are found without looking at the rest."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from ..core import Array, Floats, Ints

_SLACK = 1e-9  # far above float64's rounding, so that a window never loses an anchor to it


class Matches(NamedTuple):
    """Pairs of a box and an anchor, grouped by box. `best` is each box's highest IoU with any anchor."""

    boxes: Ints
    anchors: Ints
    ious: Floats
    best: Floats


def iou(a: Array, b: Array) -> Floats:
    """Of boxes given as `[4, ...]` arrays that broadcast.

    The operations are the host's, in its order and in float64, so that ties between anchors fall the same way.
    """
    overlap = np.maximum(np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]), 0)
    overlap *= np.maximum(np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]), 0)
    ratio: Floats = overlap / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - overlap)
    return ratio


class Anchors:
    """One grid for each level and size. Anchors are numbered by level, row, column and size.

    Args:
        levels: For each level of the pyramid, its anchors' `(height, width)`, its `(rows, columns)` and its stride.
        every: Only every so many rows and columns have anchors.
    """

    def __init__(
        self, levels: Sequence[tuple[Sequence[tuple[float, float]], Sequence[int], int]], every: int = 1
    ) -> None:
        grids, first = [], 0
        for sizes, shape, stride in levels:
            rows, columns = (-(-int(length) // every) for length in shape)
            step = stride * every
            grids += [(*size, step, rows, columns, first + k, len(sizes)) for k, size in enumerate(sizes)]
            first += rows * columns * len(sizes)
        table = np.array(grids).T
        self.count = first
        self._size = table[:2]  # [2, G]: height and width
        self._step = table[2]
        self._cells = table[3:5].astype(np.intp)  # [2, G]: rows and columns
        self._first, self._per_cell = table[5:].astype(np.intp)
        self._level_grids = np.cumsum([0, *(len(sizes) for sizes, _, _ in levels[:-1])])

    def boxes(self, numbers: Array) -> Floats:
        """`[4, N]`: y1, x1, y2 and x2 of these anchors."""
        level = self._level_grids[self._first[self._level_grids].searchsorted(numbers, side="right") - 1]
        offsets: Array = numbers - self._first[level]
        cell, within = divmod(offsets, self._per_cell[level])
        cells_yx: Array = np.stack(divmod(cell, self._cells[1, level]))
        return self._boxes_at(level + within, cells_yx)

    def _boxes_at(self, grids: Array, cells_yx: Array) -> Floats:
        centres, halves = cells_yx * self._step[grids], 0.5 * self._size[:, grids]
        return np.concatenate([centres - halves, centres + halves])

    def best_ious(self, boxes: Floats) -> Floats:
        """For `[4, N]` boxes, the highest IoU of each with any anchor."""
        return self._peaks(boxes)[2]

    def _peaks(self, boxes: Floats) -> tuple[Array, Array, Floats]:
        """For each box and grid, the most overlap along each axis and the two areas' sum; and `best_ious`."""
        low, high, size = boxes[:2, :, None], boxes[2:, :, None], self._size[:, None]  # all [2, N, G]
        # An overlap is a product of one along y and one along x, and each is greatest at the nearest centre.
        centres = np.rint((low + high) / (2 * self._step)).clip(0, self._cells[:, None] - 1) * self._step
        most = np.maximum(np.minimum(high, centres + size / 2) - np.maximum(low, centres - size / 2), 0)
        areas, peak = (high - low).prod(axis=0) + size.prod(axis=0), most[0] * most[1]
        return most, areas, (peak / (areas - peak)).max(axis=1)

    def near(self, boxes: Floats, threshold: float) -> Matches:
        """For `[4, N]` boxes: at least every anchor with an IoU of `threshold`, and each box's best anchors.

        A box that no anchor meets is left out. For the host all anchors tie as its best, and none is background.
        """
        (most, areas, best), last = self._peaks(boxes), self._cells[:, None] - 1
        if not best.all():
            boxes, most, areas, best = boxes[:, best > 0], most[:, best > 0], areas[best > 0], best[best > 0]
        wanted, peak = np.minimum(best, threshold)[:, None] * (1 - _SLACK), most[0] * most[1]
        least_overlap = wanted * areas / (1 + wanted)
        box, grid = (peak >= least_overlap).nonzero()
        # Even with the most overlap along one axis, the other needs this much, which bounds the centre.
        need = least_overlap[box, grid] / np.maximum(most[::-1, box, grid], _SLACK)
        reach = self._size[:, grid] / 2 - need
        start = np.ceil((boxes[:2, box] - reach) / self._step[grid]).clip(0, last[:, 0, grid]).astype(np.intp)
        stop = np.floor((boxes[2:, box] + reach) / self._step[grid]).clip(0, last[:, 0, grid]).astype(np.intp)
        rows, columns = np.maximum(stop - start + 1, 1)

        window = np.repeat(np.arange(len(box)), rows * columns)
        within = np.arange(len(window)) - (np.cumsum(rows * columns) - rows * columns)[window]
        cells = start[:, window] + np.divmod(within, columns[window])
        box, grid = box[window], grid[window]
        ious = iou(boxes[:, box], self._boxes_at(grid, cells))
        numbers = self._first[grid] + (cells[0] * self._cells[1, grid] + cells[1]) * self._per_cell[grid]
        return Matches(box, numbers, ious, np.maximum.reduceat(ious, box.searchsorted(np.arange(boxes.shape[1]))))
