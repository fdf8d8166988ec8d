"""The host's resize, pad and crop, for an image and for instances."""

from __future__ import annotations

import functools
from typing import Callable, Iterator, NamedTuple

import numpy as np

from ..core import Array, Instances, Ints, Patch, tight_patch
from ..matterport.trainer import Settings
from ..runtime import extras

_CV2_TYPES = tuple(map(np.dtype, (np.uint8, np.uint16, np.int16, np.float32, np.float64)))


class Placement(NamedTuple):
    """How an image becomes an input: it is scaled to `scaled`, and its corner put at `(top, left)` of `shape`.

    A crop is a corner that lies above and to the left.
    """

    scale: float
    scaled: tuple[int, int]
    top: int
    left: int
    shape: tuple[int, int]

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


def plan_for(shape_hw: tuple[int, ...], settings: Settings) -> Placement:
    """The host's choice of scale and padding. In crop mode, the whole scaled image before any crop."""
    height, width = shape_hw[:2]
    scale = 1.0
    if settings.mode != "none":
        scale = max(1.0, settings.min_dim / min(height, width), settings.min_scale)
    if settings.mode == "square" and round(max(height, width) * scale) > settings.max_dim:
        scale = settings.max_dim / max(height, width)
    shape = scaled = (round(height * scale), round(width * scale))
    if settings.mode == "square":
        shape = (settings.max_dim, settings.max_dim)
    elif settings.mode == "pad64":
        shape = (scaled[0] + -scaled[0] % 64, scaled[1] + -scaled[1] % 64)
    return Placement(scale, scaled, (shape[0] - scaled[0]) // 2, (shape[1] - scaled[1]) // 2, shape)


def scale_image(image: Array, plan: Placement) -> Array:
    """An `[H, W, C]` image at the plan's scale: bilinear, and like the host's without anti-aliasing."""
    if plan.scaled == image.shape[:2]:
        return image
    cv2 = extras.require("cv2", "Resizing images for training")
    source = image if image.dtype in _CV2_TYPES else image.astype(np.float64)
    scaled: Array = cv2.resize(source, plan.scaled[::-1], interpolation=cv2.INTER_LINEAR)
    return scaled.astype(image.dtype, copy=False).reshape(*plan.scaled, -1)


def resize_instances(instances: Instances, plan: Placement) -> Instances:
    """The instances in the input's frame, without those that lose every pixel."""
    patches = list(resized_patches(instances, plan))
    return Instances.from_patches(plan.shape, patches, instances.labels, instances.class_ids)


def resized_patches(instances: Instances, plan: Placement) -> Iterator[Patch | None]:
    """Each instance in the input's frame, computed when it is asked for."""
    y1, x1, y2, x2 = plan.window
    if plan.scaled == instances.shape == (y2 - y1, x2 - x1):  # only padded
        corners = (instances.boxes[:, :2] + (plan.top, plan.left)).tolist()
        yield from (Patch(y, x, crop) for (y, x), crop in zip(corners, instances.crops))
        return
    rows = _sources(instances.shape[0], plan.scale)[y1 - plan.top : y2 - plan.top]
    columns = _sources(instances.shape[1], plan.scale)[x1 - plan.left : x2 - plan.left]
    downs, acrosses = rows.searchsorted(instances.boxes[:, ::2]), columns.searchsorted(instances.boxes[:, 1::2])
    for crop, box, down, across in zip(instances.crops, instances.boxes.tolist(), downs.tolist(), acrosses.tolist()):
        at_y, at_x = rows[down[0] : down[1]] - box[0], columns[across[0] : across[1]] - box[1]
        yield tight_patch(crop[at_y].T[at_x].T, y1 + down[0], x1 + across[0])  # twice as quick as picking columns


@functools.lru_cache(maxsize=1024)
def _sources(length: int, scale: float) -> Ints:
    """For each scaled row or column, the one that the host's nearest-neighbour zoom takes it from.

    Zooming a ramp with the same function reproduces its rounding. That includes a last row which it leaves
    blank at some sizes, and which is left out here.
    """
    from scipy import ndimage

    zoomed = ndimage.zoom(np.arange(1, length + 1), scale, order=0) if round(length * scale) else np.zeros(0, int)
    sources: Ints = zoomed[zoomed > 0] - 1
    return sources
