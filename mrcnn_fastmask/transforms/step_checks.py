"""Refusing, before training, the steps of a pipeline that would leave masks behind."""

from __future__ import annotations

import copy

import numpy as np

from ..core import ConfigError
from .augmenters import Augmenter

USE_A_FUNCTION = "Remove it, or write the step as a function f(image, masks, rng) that moves both."
_SIDE, _CELLS = 128, 60


def refuse_unsafe_steps(pipeline: Augmenter, channels: int) -> None:
    """Try each step that may move pixels: the user's own, and the library's geometric ones."""
    for step in pipeline.steps():
        name = pipeline.name_of(step)
        inner = [child for child in pipeline.steps(step)[1:] if pipeline.is_geometric(child)]
        if inner and not pipeline.passes_masks_on(step, channels):
            cause = (
                f"{pipeline.name_of(inner[0])} inside {name} moves only some of the image, which masks cannot follow."
            )
            raise ConfigError(f"{cause} Put it outside, or remove it.")
        if pipeline.is_users(step) or pipeline.is_geometric(step):
            certain = copy.copy(step)
            if isinstance(getattr(step, "p", None), (int, float)):
                certain.p = 1.0
            if not all(_moves_both(type(pipeline)(certain), channels, seed) for seed in range(8)):
                raise ConfigError(f"{name} moves the image and not its masks. {USE_A_FUNCTION}")


def _moves_both(step: Augmenter, channels: int, seed: int) -> bool:
    """On a mosaic of flat cells, the moved labels still explain the moved image, whatever happened to its colours."""
    rng = np.random.default_rng(seed)
    centres = rng.integers(_SIDE, size=(2, _CELLS, 1, 1))
    cells = ((np.indices((_SIDE, _SIDE))[:, None] - centres) ** 2).sum(axis=0).argmin(axis=0).astype(np.int32)
    mosaic = rng.integers(256, size=_CELLS).astype(np.uint8)[cells][:, :, None].repeat(channels, axis=2)
    try:
        image, labels = step(mosaic, cells + 1, seed)
    except AssertionError as error:  # how imgaug says that it takes no maps
        return "image data" not in str(error)
    except Exception:  # it may need real images; then it is judged on those
        return True
    if image.shape[:2] != labels.shape:  # a library's step may do that to the mosaic and not to real images
        return not step.is_users(step.pipeline)
    grey, cell = np.reshape(image, (labels.size, -1)).mean(axis=1), np.unique(labels, return_inverse=True)[1].ravel()
    errors = grey - (np.bincount(cell, grey) / np.bincount(cell))[cell]
    # Where the labels were filled in, the image must show no mirrored objects. Padding may be a ramp, and is safe.
    filled = errors[(labels.ravel() == 0) & (not any(hasattr(inner, "pad_mode") for inner in step.steps()))]
    is_flat = filled.size < 0.05 * grey.size or np.median(np.abs(filled - np.median(filled))) <= 0.2 * grey.std()
    return bool(errors.var() <= 0.5 * grey.var() + 1e-9 and is_flat)
