"""One image in the frame of the model's input, after its crop and its augmentation."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np

from ..core import Array, ConfigError, Instances
from ..sources.image_cache import Scaled
from ..transforms import resize
from ..transforms.augment import Augmentation
from ..transforms.resize import Placement
from .trainer import Settings

_CROP_DRAWS = 100
AUGMENTATION_DRAWS = 20


class Sample(NamedTuple):
    """`pixels` fill the plan's window, or after an augmentation the whole input."""

    image_id: int
    original_shape: tuple[int, ...]
    plan: Placement
    pixels: Array
    instances: Instances

    def padded(self) -> Array:
        """A new array with the whole input's pixels."""
        canvas = np.zeros((*self.plan.shape, self.pixels.shape[2]), self.pixels.dtype)
        y1, x1, y2, x2 = self.filled
        canvas[y1:y2, x1:x2] = self.pixels
        return canvas

    @property
    def filled(self) -> tuple[int, int, int, int]:
        """Where `pixels` go."""
        return (0, 0, *self.plan.shape) if self.pixels.shape[:2] == self.plan.shape else self.plan.window


def has_object(instances: Instances) -> bool:
    """Whether the host would train on these: crowds alone are not enough."""
    return bool((instances.class_ids > 0).any())


def place(
    image_id: int, image: Scaled, instances: Instances, settings: Settings, pick: Callable[[int], int]
) -> Sample | None:
    """Pad or crop. None if no object survives the scaling. `pick(n)` draws a number from 0 to n."""
    plan = resize.plan_for(image.original_shape, settings)
    if settings.mode == "crop":
        plan = _crop_with_an_object(instances, plan, settings.min_dim, pick)
    resized = resize.resize_instances(instances, plan)
    if not has_object(resized):
        return None
    return Sample(image_id, image.original_shape, plan, plan.visible(image.pixels), resized)


def _crop_with_an_object(instances: Instances, whole: Placement, side: int, pick: Callable[[int], int]) -> Placement:
    objects = instances.select(np.flatnonzero(instances.class_ids > 0).tolist())
    for _ in range(_CROP_DRAWS):
        plan = whole.cropped(side, pick)
        if any(resize.resized_patches(objects, plan)):
            return plan
    # A few small objects in a vast image: take one, and draw among the crops that hold a pixel of it.
    patches = list(filter(None, resize.resized_patches(objects, whole)))
    if not patches:
        return plan
    top, left, pixels = patches[pick(len(patches) - 1)]
    inside = np.argwhere(pixels)
    point = iter((inside[pick(len(inside) - 1)] + (top, left)).tolist())
    return whole.cropped(side, lambda most: min(max(next(point) - pick(side - 1), 0), most))


def augmented(sample: Sample, augmentation: Augmentation, rng: np.random.Generator) -> Sample | None:
    """The first draw that keeps an object, or None if the objects lie where the augmentation never looks."""
    for _ in range(AUGMENTATION_DRAWS):
        pixels, instances = augmentation(sample.padded(), sample.instances, rng)
        if has_object(instances):
            return sample._replace(pixels=pixels, instances=instances)
    everything = Instances.from_dense(np.ones((*sample.plan.shape, 1), bool), [1])
    if not any(len(augmentation(sample.padded(), everything, rng)[1]) for _ in range(AUGMENTATION_DRAWS)):
        raise ConfigError("The augmentation leaves no object, even of one that fills the image. Make it milder.")
    return None
