"""Masks as lists of rectangles, whose size follows their outlines and which are resized without touching a pixel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core import Array, Instances, Ints, memory
from ..core.runs import places_in_groups, runs_in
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
        rows, starts, ends, counts = runs_in(instances.crops)
        corners = np.tile(instances.boxes[:, :2], 2).repeat(counts, axis=0)
        return cls(
            instances.shape, (np.stack([rows, starts, rows + 1, ends], axis=1) + corners).astype(np.int32), counts
        )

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
