"""Masks as lists of rectangles, whose size follows their outlines and which are resized without touching a pixel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core import Array, Instances, Ints, memory
from ..transforms.resize import torch_sources


class Rectangles(NamedTuple):
    """N masks. Those of one mask do not overlap, and go from top to bottom.

    Attributes:
        shape: The image's `(height, width)`.
        edges: int32 `[K, 4]`, rows of `(y1, x1, y2, x2)`, half-open.
        counts: `[N]`, how many of those rows each mask has in turn. It may have none.
    """

    shape: tuple[int, int]
    edges: Ints
    counts: Ints

    @classmethod
    def of(cls, instances: Instances) -> Rectangles:
        """One for each run of pixels along a row."""
        boxes = instances.boxes.astype(np.intp)
        heights, widths = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1] + 1
        offsets = np.concatenate([[0], np.cumsum(heights * widths)])
        # All crops in one line, with a blank before each row.
        line = memory.allocate((int(offsets[-1]) + 1,), bool)
        for crop, start, end in zip(instances.crops, offsets.tolist(), offsets[1:].tolist()):
            line[start:end].reshape(len(crop), -1)[:, 1:] = crop
        starts, ends = np.flatnonzero(line[1:] != line[:-1]).reshape(-1, 2).T
        counts = np.diff(starts.searchsorted(offsets))
        y, x = np.divmod(starts - offsets[:-1].repeat(counts), widths.repeat(counts))
        corners = np.stack([y, x, y + 1, x + ends - starts], axis=1) + np.tile(boxes[:, :2], 2).repeat(counts, axis=0)
        return cls(instances.shape, corners.astype(np.int32), counts)

    def owners(self) -> Ints:
        """The mask of each rectangle."""
        return np.arange(len(self.counts)).repeat(self.counts)

    def resized(self, shape_hw: tuple[int, int]) -> Rectangles:
        """Pixel for pixel as torch's nearest-neighbour resize of the dense masks."""
        if shape_hw == self.shape:
            return self
        edges = np.empty_like(self.edges)
        for axis, (length, scaled) in enumerate(zip(self.shape, shape_hw)):
            edges[:, axis::2] = torch_sources(length, scaled).searchsorted(np.arange(length + 1))[
                self.edges[:, axis::2]
            ]
        is_left = (edges[:, 2] > edges[:, 0]) & (edges[:, 3] > edges[:, 1])
        return Rectangles(shape_hw, edges[is_left], np.bincount(self.owners()[is_left], minlength=len(self.counts)))

    def select(self, indices: Ints) -> Rectangles:
        """The masks at `indices`, in that order."""
        counts, firsts = self.counts[indices], (np.cumsum(self.counts) - self.counts)[indices]
        return Rectangles(self.shape, self.edges[firsts.repeat(counts) + places_in_groups(counts)], counts)

    def to_dense(self) -> Array:
        """uint8 `[N, H, W]` of 0 and 1."""
        planes = memory.allocate((len(self.counts), *self.shape), np.uint8)
        for owner, (y1, x1, y2, x2) in zip(self.owners().tolist(), self.edges.tolist()):
            planes[owner, y1:y2, x1:x2] = 1
        return planes


def places_in_groups(counts: Ints) -> Ints:
    """`[0, 1, 0, 1, 2]` for the counts `[2, 3]`."""
    places: Ints = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    return places
