"""Augmentation of any kind, as one function of an image, its instances and a generator."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from ..core import Array, ConfigError, Instances
from .augmenters import LIBRARIES, Augmenter
from .instance_map import Blended, InstanceMap

_IMAGE_ONLY_STEPS = ("Lambda", "SelectiveChannelTransform")  # they apply anything at all to the image alone
_USE_A_FUNCTION = "Remove it, or write the step as a function f(image, masks, rng) that moves both."


class Augmentation:
    """An imgaug augmenter, an albumentations pipeline, or a function `f(image, masks, rng)`."""

    def __init__(self, given: Any, channels: int) -> None:
        self._function = given
        self._augmenter: Augmenter | None = None
        for kind in type(given).__mro__:
            library = kind.__module__.partition(".")[0]
            if library in LIBRARIES:
                self._augmenter = LIBRARIES[library](given)
                _refuse_unsafe_steps(self._augmenter, library, channels)
                break
        if not callable(given):
            raise ConfigError(
                f"`augmentation` is a {type(given).__name__}. Pass an imgaug augmenter, an albumentations pipeline, "
                "or a function f(image, masks, rng) -> (image, masks)."
            )

    def __call__(self, image: Array, instances: Instances, rng: np.random.Generator) -> tuple[Array, Instances]:
        """`image` may be overwritten. Instances that leave the picture are left out."""
        shape, dtype = image.shape, image.dtype
        if self._augmenter is None:
            image, masks = map(np.asarray, self._function(image, instances.to_dense(), rng))
            _require_shape("image", image.shape, shape)
            _require_shape("masks", masks.shape, (*instances.shape, len(instances)))
            return image, Instances.from_dense(masks, instances.class_ids)
        overlay = InstanceMap(instances)
        image, moved = self._augmenter(image, overlay.map, int(rng.integers(1 << 31)))
        if image.dtype != dtype:
            raise ConfigError(
                f"The augmentation turned {dtype} pixels into {image.dtype}, and MEAN_PIXEL is subtracted afterwards. "
                "Remove steps such as Normalize, ToFloat and ToTensor."
            )
        image = image[:, :, None] if image.ndim == 2 else image
        _require_shape("image", image.shape, shape)
        _require_shape("masks", moved.shape, instances.shape)
        try:
            return image, overlay.read(moved)
        except Blended:
            raise ConfigError(f"A step of the augmentation blends or repaints masks. {_USE_A_FUNCTION}") from None


def _require_shape(what: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape != expected:
        raise ConfigError(
            f"The augmentation turned {what} of shape {expected} into {shape}. The model's input size is fixed, so "
            "resize or pad back to it; to drop an instance, empty its mask and keep its plane."
        )


def _refuse_unsafe_steps(augmenter: Augmenter, library: str, channels: int) -> None:
    """Try, before training, each step that may not know how to move masks: users' own, and imgaug's pillike."""
    for step in augmenter.steps(augmenter.pipeline):
        kind = type(step)
        is_pillike_affine = kind.__module__.endswith("pillike") and kind.__name__ == "Affine"
        if kind.__module__.startswith(library) and kind.__name__ not in _IMAGE_ONLY_STEPS and not is_pillike_affine:
            continue
        certain = copy.copy(step)
        if isinstance(getattr(step, "p", None), (int, float)):
            certain.p = 1.0
        for seed in range(8):
            if not _moves_both(type(augmenter)(certain), channels, seed):
                name = "pillike.Affine, which RandAugment also uses," if is_pillike_affine else kind.__name__
                raise ConfigError(f"{name} moves the image and not its masks. {_USE_A_FUNCTION}")


def _moves_both(step: Augmenter, channels: int, seed: int) -> bool:
    """On a mosaic of flat cells, the moved labels still explain the moved image, whatever happened to its colours."""
    rng = np.random.default_rng(seed)
    centres = rng.integers(128, size=(2, 60, 1, 1))
    cells = ((np.indices((128, 128))[:, None] - centres) ** 2).sum(axis=0).argmin(axis=0).astype(np.int32)
    mosaic = rng.integers(256, size=60).astype(np.uint8)[cells][:, :, None].repeat(channels, axis=2)
    try:
        image, labels = step(mosaic, cells + 1, seed)
    except AssertionError:  # how imgaug says that it takes no maps
        return False
    except Exception:  # it may need real images; then it is judged on those
        return True
    if image.shape[:2] != labels.shape:
        return False
    grey, cell = np.reshape(image, (labels.size, -1)).mean(axis=1), np.unique(labels, return_inverse=True)[1].ravel()
    cell_means = np.bincount(cell, grey) / np.bincount(cell)
    return bool((grey - cell_means[cell]).var() <= 0.5 * grey.var() + 1e-9)
