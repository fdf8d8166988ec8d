"""Calling a user's `load_image` or mask code, and checking what it returns. Callers hold the lock."""

from __future__ import annotations

import contextlib
import contextvars
from typing import Iterator

import numpy as np

from ...core import Array, Instances, Rendering, first_few, no_pixels, tight_planes
from ...core.errors import DataError, bad_data, user_errors
from ..base import DatasetWithHooks, MatterportDataset, name_of
from . import watcher

# A `load_image` may ask for its own masks, and must not then be called again for their sake.
_in_load_image: contextvars.ContextVar[tuple[int, int] | None] = contextvars.ContextVar("in_load_image", default=None)


@contextlib.contextmanager
def _calling(dataset: MatterportDataset, index: int, method: str) -> Iterator[None]:
    with watcher.running(dataset, index, method), user_errors(name_of(dataset, index), method):
        yield


def load_image(dataset: MatterportDataset, index: int) -> Array:
    """What `load_image` gives, which it may overwrite on its next call."""
    token = _in_load_image.set((id(dataset), index))
    try:
        with _calling(dataset, index, "load_image"):
            image = np.asarray(dataset.load_image(index))
    finally:
        _in_load_image.reset(token)
    if image.ndim not in (2, 3) or image.dtype.kind not in "biuf":
        cause = f"load_image returned {image.dtype} of shape {image.shape}."
        raise bad_data("bad-user-result", name_of(dataset, index), cause, "Return [height, width, channels].")
    return image


def masks_in_order(dataset: MatterportDataset, index: int, method: str) -> Rendering:
    """`load_masks`, after the user's `load_image`, which may leave something for it as it does in the host."""
    shape = None
    is_ours = isinstance(dataset, DatasetWithHooks) and not dataset._overrides("load_image")
    if not is_ours and _in_load_image.get() != (id(dataset), index):
        with contextlib.suppress(*(DataError,) if has_hosts_load_image(dataset) else ()):  # it may have no photos
            shape = load_image(dataset, index).shape
    return load_masks(dataset, index, method, shape)


def has_hosts_load_image(dataset: MatterportDataset) -> bool:
    """Whether its `load_image`, if any, is still that of the host's `utils.Dataset`, which only reads a file."""
    home = next((kind for kind in type(dataset).__mro__ if "load_image" in vars(kind)), None)
    is_stock = home is None or (home.__name__ == "Dataset" and "add_image" in vars(home) and home is not type(dataset))
    return is_stock and "load_image" not in vars(dataset)


def load_masks(dataset: MatterportDataset, index: int, method: str, image_shape: tuple[int, ...] | None) -> Rendering:
    """Call the method that returns `(masks, class_ids)`. `image_shape` is for an empty result, which may have none."""
    with _calling(dataset, index, method):
        masks, class_ids = map(np.asarray, getattr(dataset, method)(index))

    def wrong(cause: str, fix: str, code: str = "bad-user-result") -> DataError:
        return bad_data(code, name_of(dataset, index), f"{method} returned {cause}.", fix)

    if not masks.size and not class_ids.size:  # often of shape (0, 0, 0)
        shape = masks.shape if masks.ndim == 3 and all(masks.shape[:2]) else image_shape
        return Rendering(Instances.from_patches(shape or load_image(dataset, index).shape, []))
    if masks.ndim == 3 and class_ids.ndim == 1 and not masks[:, :, len(class_ids) :].any():
        masks = masks[:, :, : len(class_ids)]  # some classes allocate more planes than they fill
    if masks.ndim != 3 or masks.dtype.kind not in "biuf" or class_ids.shape != masks.shape[2:]:
        raise wrong(
            f"{masks.dtype} masks of shape {masks.shape} and class ids of shape {class_ids.shape}",
            "Return [height, width, N] masks and N ids; a label that the code skips leaves one id too few.",
        )
    classes = len(dataset.class_info)
    strangers = [value for value in class_ids.tolist() if value not in range(1 - classes, classes)]
    if strangers:
        cause = f"the class id {first_few(strangers)}, but the dataset has ids up to {classes - 1}"
        raise wrong(cause, "Return the dataset's own ids, as map_source_class_id gives them.", "bad-class-id")
    patches = tight_planes(masks)
    notes = [no_pixels(f"Mask {plane} of {method}") for plane, patch in enumerate(patches) if patch is None]
    return Rendering(Instances.from_patches(masks.shape, patches, class_ids=class_ids), notes)
