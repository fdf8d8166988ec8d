"""Instances as one integer map, which an augmenter can move as it moves the image.

Each set of instances that share a pixel has its own value, so one map carries any depth of overlap.
"""

from __future__ import annotations

import numpy as np

from ..core import Array, Bools, Instances, Ints, Patch, memory
from ..core.label_maps import LabelMap

# Values lie this far apart, so that one which was blended or filled in is seldom taken for a real one.
_SPACING = 257
_EXACT_IN_FLOAT32 = 1 << 24
_NOWHERE = 1 << 30


class Blended(Exception):
    """The map came back with values that it never had."""


class InstanceMap:
    """`map` is int32 `[H, W]`, with 0 for the background.

    Each instance is painted with new values, one for each value that it covers. So it can be peeled off again.
    """

    def __init__(self, instances: Instances) -> None:
        self._instances = instances
        self._covered = [0]  # for each value's number, the one beneath it
        self._firsts = [1]  # the first number of each instance
        self.map: Ints = memory.allocate(instances.shape, np.int32)
        self._spacing = _SPACING
        for (y1, x1, y2, x2), crop in zip(instances.boxes.tolist(), instances.crops):
            self._paint(self.map[y1:y2, x1:x2], crop)
            self._firsts.append(len(self._covered))
        if len(self._covered) * _SPACING > _EXACT_IN_FLOAT32:
            self.map //= _SPACING
            self._spacing = 1

    def _paint(self, region: Ints, crop: Bools) -> None:
        below = region[crop]
        first = len(self._covered) * _SPACING
        if not below.any():
            self._covered.append(0)
            np.copyto(region, first, where=crop)
            return
        starts = np.append(0, np.flatnonzero(below[1:] != below[:-1]) + 1)  # by runs, which are far fewer
        values, ranks = np.unique(below[starts], return_inverse=True)
        self._covered += (values // _SPACING).tolist()
        region[crop] = np.repeat((first + ranks * _SPACING).astype(np.int32), np.diff(starts, append=below.size))

    def read(self, moved: Array) -> Instances:
        """The instances in a moved map, without those that left it."""
        label_map, spacing, covered = LabelMap(moved), self._spacing, np.array(self._covered, np.int32)
        numbers, strays = np.divmod(label_map.values, spacing)
        if strays.any() or not ((numbers > 0) & (numbers < len(covered))).all():
            raise Blended
        # Each number's box, with the far corner negated, so that boxes are joined by a minimum.
        boxes = np.full((len(covered), 4), _NOWHERE)
        boxes[numbers.astype(np.intp)] = label_map.boxes * (1, 1, -1, -1)
        pixels = label_map.pixels.astype(np.int32) if covered.any() else label_map.pixels
        patches: list[Patch | None] = []
        for end, first in zip(self._firsts[:0:-1], self._firsts[-2::-1]):
            y1, x1, y2, x2 = np.abs(boxes[first:end].min(axis=0)).tolist()
            if y1 == _NOWHERE:
                patches.append(None)
                continue
            region, beneath = pixels[y1:y2, x1:x2], covered[first:end]
            if end - first == 1 and not beneath[0]:
                patches.append(Patch(y1, x1, region == first * spacing))
                continue
            crop = (region >= first * spacing) & (region < end * spacing)
            region[crop] = (beneath * spacing)[region[crop] // spacing - first]
            boxes[beneath] = np.minimum(boxes[beneath], boxes[first:end])
            patches.append(Patch(y1, x1, crop))
        return Instances.from_patches(moved.shape, patches[::-1], self._instances.labels, self._instances.class_ids)
