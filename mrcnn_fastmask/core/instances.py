"""`Instances`: the one form in which masks travel between readers, the cache and their consumers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Optional, Sequence, Tuple

import numpy as np

from . import memory
from .typing import Array, ArrayLike, Bools, Floats, Ints

Box = Tuple[int, int, int, int]  # (y1, x1, y2, x2), half-open
# For each instance that was drawn as plain polygons, their `[N, 2]` vertices, x before y.
Outlines = Sequence[Optional[Sequence[Floats]]]


class Patch(NamedTuple):
    """Some of one instance's pixels: a bool `[h, w]` array whose top left corner lies at `(y, x)`."""

    y: int
    x: int
    pixels: Bools

    @property
    def box(self) -> Box:
        """`(y1, x1, y2, x2)`, half-open."""
        height, width = self.pixels.shape
        return self.y, self.x, self.y + height, self.x + width


def tight_patch(pixels: Array, y: int = 0, x: int = 0) -> Patch | None:
    """The smallest patch that holds the non-zero `pixels`, as a copy, or None if there are none."""
    rows = np.flatnonzero(pixels.any(axis=1))
    if not rows.size:
        return None
    band = pixels[rows[0] : rows[-1] + 1]
    columns = np.flatnonzero(band.any(axis=0))
    return Patch(y + int(rows[0]), x + int(columns[0]), band[:, columns[0] : columns[-1] + 1].astype(bool))


def union(patches: Sequence[Patch]) -> Patch | None:
    """One patch with the pixels of all. It is tight if they are."""
    if len(patches) < 2:
        return patches[0] if patches else None
    y1, x1, y2, x2 = zip(*(patch.box for patch in patches))
    top, left = min(y1), min(x1)
    pixels = np.zeros((max(y2) - top, max(x2) - left), bool)
    for y, x, part in patches:
        pixels[y - top : y - top + part.shape[0], x - left : x - left + part.shape[1]] |= part
    return Patch(top, left, pixels)


def tight_planes(stack_hwn: Array, y: int = 0, x: int = 0) -> list[Patch | None]:
    """`tight_patch` of each plane of an `[H, W, N]` array, in one pass over it whatever its memory order."""
    occupied_wn = np.asarray(stack_hwn.any(axis=0))
    patches: list[Patch | None] = [None] * stack_hwn.shape[2]
    for plane in np.flatnonzero(occupied_wn.any(axis=0)).tolist():
        columns = occupied_wn[:, plane].nonzero()[0]
        patches[plane] = tight_patch(stack_hwn[:, columns[0] : columns[-1] + 1, plane], y, x + int(columns[0]))
    return patches


@dataclass(frozen=True, eq=False, repr=False)
class Instances:
    """The N instances of one image, each as a tight box and the pixels inside it. Each has a pixel.

    Attributes:
        shape: The image's `(height, width)`.
        boxes: int32 `[N, 4]`, rows of `(y1, x1, y2, x2)`, half-open.
        crops: N bool arrays, each the size of its box.
        areas: int64 `[N]`, pixels per instance.
        class_ids: int32 `[N]`, negative for crowds. Straight from a reader they are 1 or -1.
        labels: N strings, as they were typed in the annotation; empty where it has none.
        scores: float32 `[N]` for a model's results; None for annotations.

    All its arrays are read-only.

    Example:
        >>> masks = np.zeros((4, 6, 1), bool)
        >>> masks[1:3, 2:5] = True
        >>> instances = fm.Instances.from_dense(masks, [7])
        >>> instances.boxes.tolist(), instances.crops[0].shape, instances.areas.tolist()
        ([[1, 2, 3, 5]], (2, 3), [6])
        >>> np.array_equal(instances.to_dense(), masks)
        True
    """

    shape: tuple[int, int]
    boxes: Ints
    crops: tuple[Bools, ...]
    areas: Ints
    class_ids: Ints
    labels: tuple[str, ...]
    scores: Floats | None = None

    def __post_init__(self) -> None:
        for array in (self.boxes, self.areas, self.class_ids, self.scores):
            if array is not None:
                array.setflags(write=False)

    @classmethod
    def from_patches(
        cls,
        shape_hw: Sequence[int],
        patches: Sequence[Patch | None],
        labels: Sequence[str] | None = None,
        class_ids: ArrayLike | None = None,
        scores: ArrayLike | None = None,
    ) -> Instances:
        """From tight patches. A None is left out with its label, id and score."""
        kept = [index for index, patch in enumerate(patches) if patch is not None]
        present = [patch for patch in patches if patch is not None]
        for patch in present:
            patch.pixels.setflags(write=False)
        return cls(
            (int(shape_hw[0]), int(shape_hw[1])),
            np.array([patch.box for patch in present], np.int32).reshape(-1, 4),
            tuple(patch.pixels for patch in present),
            np.array([np.count_nonzero(patch.pixels) for patch in present], np.int64),
            np.ones(len(kept), np.int32) if class_ids is None else np.asarray(class_ids, np.int32)[kept],
            ("",) * len(kept) if labels is None else tuple(labels[index] for index in kept),
            None if scores is None else np.asarray(scores, np.float32)[kept],
        )

    @classmethod
    def from_dense(cls, masks_hwn: Array, class_ids: ArrayLike, scores: ArrayLike | None = None) -> Instances:
        """From matterport's `[H, W, N]` masks and N ids. Any non-zero value counts; empty planes are left out."""
        return cls.from_patches(masks_hwn.shape, tight_planes(masks_hwn), class_ids=class_ids, scores=scores)

    def __len__(self) -> int:
        return len(self.crops)

    def __repr__(self) -> str:
        return f"<{len(self)} instances in {self.shape[0]} rows x {self.shape[1]} columns>"

    def select(self, indices: Sequence[int]) -> Instances:
        """The instances at `indices`, in that order."""
        at = list(indices)
        crops, labels = tuple(self.crops[i] for i in at), tuple(self.labels[i] for i in at)
        scores = None if self.scores is None else self.scores[at]
        return Instances(self.shape, self.boxes[at], crops, self.areas[at], self.class_ids[at], labels, scores)

    def with_class_ids(self, class_ids: Ints) -> Instances:
        """The same pixels under other ids."""
        return Instances(self.shape, self.boxes, self.crops, self.areas, class_ids, self.labels, self.scores)

    @property
    def has_object(self) -> bool:
        """Whether there is anything to learn from: crowds alone are not enough."""
        return bool((self.class_ids > 0).any())

    def objects(self) -> Instances:
        """Those that are not crowds."""
        return self.select(np.flatnonzero(self.class_ids > 0).tolist())

    def names(self, classes: Sequence[str]) -> list[str]:
        """The name of each instance's class, given the name of each class id."""
        return [classes[abs(class_id)] for class_id in self.class_ids.tolist()]

    def patches(self) -> list[Patch]:
        """Each crop with its place: the reverse of `from_patches`."""
        return [Patch(y, x, crop) for (y, x), crop in zip(self.boxes[:, :2].tolist(), self.crops)]

    def iou(self, first: int, second: int) -> float:
        """The pixels that two of the instances share, over those that either has."""
        boxes = self.boxes[[first, second]]
        low = boxes[:, :2].max(axis=0)
        height, width = (boxes[:, 2:].min(axis=0) - low).clip(min=0)
        one, other = (
            self.crops[index][y : y + height, x : x + width]
            for index, (y, x) in zip((first, second), low - boxes[:, :2])
        )
        shared = np.count_nonzero(one & other)
        return float(shared / (self.areas[first] + self.areas[second] - shared))

    def to_dense(self) -> Bools:
        """A new bool `[H, W, N]` array, in which each `[:, :, i]` is contiguous."""
        planes = memory.allocate((len(self), *self.shape), bool)
        for index, (y1, x1, y2, x2) in enumerate(self.boxes.tolist()):
            planes[index, y1:y2, x1:x2] = self.crops[index]
        return planes.transpose(1, 2, 0)
