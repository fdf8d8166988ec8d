"""A sample of a split's objects, small enough to try one config after another on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..cache import entry
from ..core import Instances, Ints, Rendering

IMAGES, OBJECTS_OF_AN_IMAGE = 100, 40
_SURE_IMAGES = 5  # taken first, since hardly any more may come


class Layout(NamedTuple):
    """An image's `(height, width)`, and the `[N, 4]` boxes of all its instances, crowds too."""

    shape: tuple[int, int]
    boxes: Ints


class Sampled(NamedTuple):
    """One image of the sample. Each of its `size` encoded objects stands for `weight` of the split's."""

    encoded: bytes
    size: int
    weight: float
    layout: Layout

    def objects(self) -> Instances:
        """Decoded."""
        return entry.decode(self.encoded).instances


class ObjectSample:
    """Gathered one image at a time. An image's chance grows with its objects, so that no crowded one is missed.

    Args:
        total: How many images will come.
        max_instances: The trainer's limit.

    Attributes:
        images: All that have an object, or about `IMAGES` of them.
        crowded: Every image with more than `max_instances`, sampled or not.
        shapes: Of every image with an object.
    """

    def __init__(self, total: int, max_instances: int) -> None:
        self.images: list[Sampled] = []
        self.crowded: list[Layout] = []
        self.shapes: set[tuple[int, int]] = set()
        self._total, self._max_instances = total, max_instances
        self._seen_images = self._seen_objects = 0
        # One image is drawn from each stretch whose chances add up to 1. Even steps could fall in step with the data.
        self._rng = np.random.RandomState(0)
        self._chances, self._next = 0.0, self._rng.rand()

    def add(self, instances: Instances) -> None:
        """Take one image in."""
        objects = np.flatnonzero(instances.class_ids > 0)
        self._seen_images += 1
        self._seen_objects += len(objects)
        if not len(objects):
            return
        self.shapes.add(instances.shape)
        layout = Layout(instances.shape, instances.boxes.copy())  # a view would hold on to the masks
        if len(instances) > self._max_instances:
            self.crowded.append(layout)
        expected_objects = self._seen_objects * self._total / self._seen_images
        is_sure = self._total <= IMAGES or len(self.images) < _SURE_IMAGES
        chance = 1 if is_sure else min(1, IMAGES * len(objects) / expected_objects)
        times = 1 if chance == 1 else self._times_drawn(chance)
        if times:
            few = instances.select(np.sort(self._rng.permutation(objects)[:OBJECTS_OF_AN_IMAGE]).tolist())
            weight = times * len(objects) / len(few) / chance
            self.images.append(Sampled(entry.encode(Rendering(few), level=1), len(few), weight, layout))

    def _times_drawn(self, chance: float) -> int:
        self._chances, times = self._chances + chance, 0
        while self._next < self._chances:
            self._next, times = int(self._next) + 1 + self._rng.rand(), times + 1
        return times
