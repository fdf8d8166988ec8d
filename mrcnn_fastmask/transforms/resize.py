"""Scaling, padding and cropping an image and its instances to the size of a network's input."""

from __future__ import annotations

import functools
from typing import Callable, Iterator, NamedTuple

import numpy as np

from ..core import Array, Instances, Ints, Patch, Sample, tight_patch
from ..runtime import extras

MODES = ("square", "pad64", "crop", "none")
CV2_TYPES = (np.uint8, np.uint16, np.int16, np.float32, np.float64)
_CROP_DRAWS = 100
_CHANNELS = 128  # that OpenCV takes at once


class Placement(NamedTuple):
    """How an image becomes an input: it is scaled to `scaled`, and its corner put at `(top, left)` of `shape`.

    A crop is a corner that lies above and to the left. Masks are scaled as SciPy does it, or with `as_torch` as torch.
    """

    scale: float
    scaled: tuple[int, int]
    top: int
    left: int
    shape: tuple[int, int]
    as_torch: bool = False

    @property
    def window(self) -> tuple[int, int, int, int]:
        """The part of the input that is image, as `(y1, x1, y2, x2)`."""
        bottom, right = min(self.top + self.scaled[0], self.shape[0]), min(self.left + self.scaled[1], self.shape[1])
        return max(self.top, 0), max(self.left, 0), bottom, right

    def visible(self, scaled_image: Array) -> Array:
        """The part of the scaled image that fills the window."""
        y1, x1, y2, x2 = self.window
        return scaled_image[y1 - self.top : y2 - self.top, x1 - self.left : x2 - self.left]

    def cropped(self, side: int, pick: Callable[[int], int]) -> Placement:
        """A square crop. `pick(n)` gives an offset from 0 to n, first down and then across."""
        top = -pick(self.scaled[0] - side)
        return self._replace(top=top, left=-pick(self.scaled[1] - side), shape=(side, side))

    def moved(self, instances: Instances) -> Instances:
        """The instances in the input's frame, without those that lose every pixel."""
        if self._only_pads(instances):
            boxes = instances.boxes + np.array(self.window[:2] * 2, np.int32)
            return Instances(self.shape, boxes, instances.crops, instances.areas, instances.class_ids, instances.labels)
        return Instances.from_patches(self.shape, list(self.patches(instances)), instances.labels, instances.class_ids)

    def _only_pads(self, instances: Instances) -> bool:
        y1, x1, y2, x2 = self.window
        return self.scaled == instances.shape == (y2 - y1, x2 - x1)

    def patches(self, instances: Instances) -> Iterator[Patch | None]:
        """Each instance in the input's frame, computed when it is asked for."""
        (y1, x1, y2, x2), boxes = self.window, instances.boxes
        if self._only_pads(instances):
            yield from (Patch(y1 + y, x1 + x, crop) for (y, x), crop in zip(boxes[:, :2].tolist(), instances.crops))
            return
        rows, columns = (
            torch_sources(length, scaled) if self.as_torch else _sources(length, self.scale)
            for length, scaled in zip(instances.shape, self.scaled)
        )
        rows, columns = rows[y1 - self.top : y2 - self.top], columns[x1 - self.left : x2 - self.left]
        downs, acrosses = rows.searchsorted(boxes[:, ::2]), columns.searchsorted(boxes[:, 1::2])
        for crop, box, down, across in zip(instances.crops, boxes.tolist(), downs.tolist(), acrosses.tolist()):
            at_y, at_x = rows[down[0] : down[1]] - box[0], columns[across[0] : across[1]] - box[1]
            yield tight_patch(crop[at_y].T[at_x].T, y1 + down[0], x1 + across[0])  # twice as quick as picking columns


class Placed(NamedTuple):
    """A sample in the input's frame. Its image fills the placement's window, or all of the input once it is padded."""

    original_shape: tuple[int, int]
    placement: Placement
    image: Array
    instances: Instances

    @property
    def filled(self) -> tuple[int, int, int, int]:
        """Where the image goes."""
        return (0, 0, *self.placement.shape) if self.image.shape[:2] == self.placement.shape else self.placement.window

    def padded(self) -> Sample:
        """With the whole input's pixels in a new array."""
        canvas = np.zeros((*self.placement.shape, self.image.shape[2]), self.image.dtype)
        y1, x1, y2, x2 = self.filled
        canvas[y1:y2, x1:x2] = self.image
        return Sample(canvas, self.instances)


class Resize(NamedTuple):
    """Enlarge until the short side is `min_dim`, and by at least `min_scale`. Then, by `mode`:

    - square: shrink until the long side fits `max_dim`, and pad to that square;
    - pad64: pad each side to a multiple of 64;
    - crop: cut a random square of `min_dim`.

    The mode none changes nothing.
    """

    mode: str
    min_dim: int
    max_dim: int
    min_scale: float

    def placement(self, shape_hw: tuple[int, ...]) -> Placement:
        """The scale and the padding. In crop mode, the whole scaled image before any crop."""
        height, width = shape_hw[:2]
        scale = 1.0 if self.mode == "none" else max(1.0, self.min_dim / min(height, width), self.min_scale)
        if self.mode == "square" and round(max(height, width) * scale) > self.max_dim:
            scale = self.max_dim / max(height, width)
        shape = scaled = (round(height * scale), round(width * scale))
        if self.mode == "square":
            shape = (self.max_dim, self.max_dim)
        elif self.mode == "pad64":
            shape = (scaled[0] + -scaled[0] % 64, scaled[1] + -scaled[1] % 64)
        return Placement(scale, scaled, (shape[0] - scaled[0]) // 2, (shape[1] - scaled[1]) // 2, shape)

    def input_shape(self, shape_hw: tuple[int, int]) -> tuple[int, int]:
        """The `(height, width)` that an image ends with."""
        return (self.min_dim, self.min_dim) if self.mode == "crop" else self.placement(shape_hw).shape

    def scaled(self, image: Array, original_shape: tuple[int, ...] = ()) -> Array:
        """The first step, which may be cached: bilinear, without anti-aliasing. It may have been taken already."""
        size = self.placement(original_shape or image.shape).scaled
        if size == image.shape[:2]:
            return image
        cv2 = extras.require("cv2", "Resizing images for training")
        source = image if image.dtype in CV2_TYPES else image.astype(np.float64)
        planes = np.atleast_3d(source)
        parts = [
            np.atleast_3d(cv2.resize(planes[:, :, at : at + _CHANNELS], size[::-1], interpolation=cv2.INTER_LINEAR))
            for at in range(0, planes.shape[2], _CHANNELS)
        ]
        scaled: Array = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        return scaled.astype(image.dtype, copy=False).reshape(*size, *image.shape[2:])

    def chosen_placement(self, instances: Instances, pick: Callable[[int], int]) -> Placement:
        """With a crop in crop mode, which holds an object if there is one. `pick(n)` draws a number from 0 to n."""
        placement = self.placement(instances.shape)
        return _crop_with_an_object(instances, placement, self.min_dim, pick) if self.mode == "crop" else placement

    def place(self, image: Array, instances: Instances, pick: Callable[[int], int]) -> Placed:
        """Scale, unless that is done; then pad or crop. Objects may be lost."""
        placement, scaled = self.chosen_placement(instances, pick), self.scaled(image, instances.shape)
        return Placed(instances.shape, placement, placement.visible(scaled), placement.moved(instances))

    def keeps_an_object(self, instances: Instances) -> bool:
        """Whether one, not counting crowds, keeps a pixel at this scale."""
        patches = self.placement(instances.shape).patches(instances)
        return any(patch and class_id > 0 for patch, class_id in zip(patches, instances.class_ids.tolist()))


def _crop_with_an_object(instances: Instances, whole: Placement, side: int, pick: Callable[[int], int]) -> Placement:
    objects = instances.objects()
    for _ in range(_CROP_DRAWS):
        crop = whole.cropped(side, pick)
        if not len(objects) or any(crop.patches(objects)):
            return crop
    # A few small objects in a vast image: take one, and draw among the crops that hold a pixel of it.
    patches = list(filter(None, whole.patches(objects)))
    if not patches:
        return crop
    top, left, pixels = patches[pick(len(patches) - 1)]
    inside = np.argwhere(pixels)
    point = iter((inside[pick(len(inside) - 1)] + (top, left)).tolist())
    return whole.cropped(side, lambda most: min(max(next(point) - pick(side - 1), 0), most))


def torch_sources(length: int, scaled: int) -> Ints:
    """For each scaled row or column, the one that torch's nearest-neighbour resize takes it from, in its float32."""
    step = np.float32(length) / np.float32(max(scaled, 1))
    sources: Ints = np.minimum((np.arange(scaled, dtype=np.float32) * step).astype(np.intp), length - 1)
    return sources


@functools.lru_cache(maxsize=1024)
def _sources(length: int, scale: float) -> Ints:
    """For each scaled row or column, the one that SciPy's nearest-neighbour zoom takes it from.

    Zooming a ramp with the same function reproduces its rounding. That includes a last row which it leaves
    blank at some sizes, and which is left out here.
    """
    from scipy import ndimage

    zoomed = ndimage.zoom(np.arange(1, length + 1), scale, order=0) if round(length * scale) else np.zeros(0, int)
    sources: Ints = zoomed[zoomed > 0] - 1
    return sources
