"""Instances as one integer map, which an augmenter can move as it moves the image.

Each set of instances that share a pixel has its own value, so one map carries any depth of overlap.
"""

from __future__ import annotations

import collections

import numpy as np

from ..core import Array, Bools, Instances, Ints, Patch, memory, union
from ..core.label_maps import LabelMap

# Values lie this far apart, so that one which was blended or filled in is seldom taken for a real one.
_SPACING = 257
_EXACT_IN_FLOAT32 = 1 << 24


class Blended(Exception):
    """The map came back with values that it never had."""


class InstanceMap:
    """`map` is int32 `[H, W]`, with 0 for the background."""

    def __init__(self, instances: Instances) -> None:
        self._instances = instances
        self._members: list[tuple[int, ...]] = [()]
        self.map: Ints = memory.allocate(instances.shape, np.int32)
        self._spacing = _SPACING
        for index, ((y1, x1, y2, x2), crop) in enumerate(zip(instances.boxes.tolist(), instances.crops)):
            self._paint(self.map[y1:y2, x1:x2], crop, index)
        if len(self._members) * _SPACING > _EXACT_IN_FLOAT32:
            self.map //= _SPACING
            self._spacing = 1

    def _paint(self, region: Ints, crop: Bools, index: int) -> None:
        below = region[crop]
        first = len(self._members) * _SPACING
        if not below.any():
            self._members.append((index,))
            np.copyto(region, first, where=crop)
            return
        starts = np.append(0, np.flatnonzero(below[1:] != below[:-1]) + 1)  # by runs, which are far fewer
        values, ranks = np.unique(below[starts], return_inverse=True)
        self._members += [(*self._members[value // _SPACING], index) for value in values.tolist()]
        region[crop] = np.repeat((first + ranks * _SPACING).astype(np.int32), np.diff(starts, append=below.size))

    def read(self, moved: Array) -> Instances:
        """The instances in a moved map, without those that left it."""
        label_map = LabelMap(moved)
        numbers, strays = np.divmod(label_map.values, self._spacing)
        if strays.any() or not ((numbers > 0) & (numbers < len(self._members))).all():
            raise Blended
        pieces: dict[int, list[Patch]] = collections.defaultdict(list)
        for number, patch in zip(numbers.astype(int).tolist(), label_map.patches()):
            for index in self._members[number]:
                pieces[index].append(patch)
        patches = [union(pieces[index]) for index in range(len(self._instances))]
        return Instances.from_patches(moved.shape, patches, self._instances.labels, self._instances.class_ids)
