"""Reading any matterport dataset, ours or a user's, and checking what its code returns."""

from __future__ import annotations

import contextlib
import dis
import functools
import os
from typing import Any, Callable, ContextManager, Iterator

import numpy as np

from ..cache.store import Store, choose_folder
from ..core import (
    ERROR,
    Array,
    ConfigError,
    DataError,
    FastMaskError,
    Finding,
    Instances,
    Rendering,
    bad_data,
    first_few,
    no_pixels,
    size_text,
    tight_planes,
)
from ..io import images
from ..runtime import locks


class CompactDataset:
    """A dataset of ours, which can give its masks without making them dense."""

    def _reader(self, thread_safe: bool) -> Reader:
        raise NotImplementedError


class Reader:
    """What the batch feed asks of a dataset. As it stands, it reads a user's own.

    Attributes:
        owner: The object whose code loads images and masks.
        runs_users_image: Whether `image` calls code of the user's.
        declares_inputs: Whether `image_inputs` can be relied on from one run to the next.
        split: The split that the dataset was loaded from.
    """

    def __init__(self, dataset: Any, thread_safe: bool) -> None:
        self.dataset = self.owner = dataset
        self.store = Store(choose_folder(None))
        self.runs_users_image = True
        self.declares_inputs = False
        self.split = "train"
        self._thread_safe = thread_safe

    def fill_cache(self, n_jobs: int = -1) -> None:
        """Do what makes the first read of every image's masks quick."""

    def one_turn(self) -> ContextManager[Any]:
        """Keep other threads out of the user's code."""
        return contextlib.nullcontext() if self._thread_safe else locks.of(self.owner)

    def instances(self, image_id: int, after_image: bool = False) -> Instances:
        """What `load_mask` gives. `after_image` says that `load_image` has just run for this image."""
        return from_users(self.dataset, image_id, self.dataset.load_mask, after_image).instances

    def image(self, image_id: int) -> Array:
        """What `load_image` gives, possibly read-only."""
        return image_of(self.dataset, image_id)

    def photo(self, image_id: int) -> images.Photo | None:
        """The file that `image` decodes, where that is not left to the user's code."""
        return None

    def image_range(self, image_id: int) -> tuple[float, float] | None:
        """The `image_range` of the image's source."""
        return None

    def image_inputs(self, image_id: int) -> list[Any]:
        """The files that a user's `load_image` is known to read."""
        path = self.dataset.image_info[image_id].get("path")
        return [path] if isinstance(path, (str, os.PathLike)) and os.path.isfile(path) else []


def reader_of(dataset: Any, thread_safe: bool = False) -> Reader:
    """The reader for any prepared matterport dataset."""
    return dataset._reader(thread_safe) if isinstance(dataset, CompactDataset) else Reader(dataset, thread_safe)


def name_of(dataset: Any, image_id: int) -> str:
    """What to call an image in a message: its path, if it has one."""
    info = dataset.image_info[image_id]
    return str(info.get("path") or f"image {image_id} (id {info.get('id')!r} of {info.get('source')!r})")


@contextlib.contextmanager
def blamed(dataset: Any, image_id: int, what: str) -> Iterator[None]:
    """Add the image's name to an exception from a user's code."""
    try:
        yield
    except (FastMaskError, MemoryError):
        raise
    except Exception as error:
        cause = f"{what} raised {type(error).__name__}: {error}."
        fix = "Mend that code, or the file that it reads."
        raise bad_data("user-code-failed", name_of(dataset, image_id), cause, fix) from error


def require_prepared(dataset: Any) -> None:
    """Refuse what is not a matterport dataset whose `prepare` has run since it last changed."""
    if getattr(dataset, "num_images", None) != len(getattr(dataset, "image_info", ())):
        raise ConfigError(
            f"The {type(dataset).__name__} is not a prepared dataset. Call prepare() after adding images."
        )


@functools.lru_cache(maxsize=64)
def _hands_over(load_image: Any, load_mask: Any) -> bool:
    """Whether one sets an attribute that the other reads, counting on the host to call them in that order."""
    if not (hasattr(load_image, "__code__") and hasattr(load_mask, "__code__")):
        return False
    stored = {step.argval for step in dis.get_instructions(load_image) if step.opname == "STORE_ATTR"}
    return not stored.isdisjoint(load_mask.__code__.co_names)


def image_of(dataset: Any, image_id: int) -> Array:
    """What the dataset's `load_image` gives."""
    with blamed(dataset, image_id, "load_image"):
        image = np.asarray(dataset.load_image(image_id))
    if image.ndim not in (2, 3):
        cause = f"load_image returned {image.dtype} of shape {image.shape}."
        raise bad_data("bad-user-result", name_of(dataset, image_id), cause, "Return [height, width, channels].")
    return image


def from_users(dataset: Any, image_id: int, load: Callable[[int], Any], after_image: bool = False) -> Rendering:
    """Call a user's function that returns `(masks, class_ids)`, and check the result."""
    what = getattr(load, "__name__", "load_mask")
    functions = (getattr(method, "__func__", None) for method in (getattr(dataset, "load_image", None), load))
    if not after_image and _hands_over(*functions):
        image_of(dataset, image_id)
    with blamed(dataset, image_id, what):
        masks, class_ids = map(np.asarray, load(image_id))

    def wrong(cause: str, fix: str, code: str = "bad-user-result") -> DataError:
        return bad_data(code, name_of(dataset, image_id), f"{what} returned {cause}.", fix)

    if not masks.size and not class_ids.size:  # often of shape (0, 0, 0)
        has_size = masks.ndim == 3 and all(masks.shape[:2])
        return Rendering(Instances.from_patches(masks.shape if has_size else image_of(dataset, image_id).shape, []))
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
        raise wrong(
            f"the class id {first_few(strangers)}, but the dataset has ids up to {classes - 1}",
            "Return the dataset's own ids, as map_source_class_id gives them.",
            "bad-class-id",
        )
    patches = tight_planes(masks)
    notes = [no_pixels(f"Mask {plane} of {what}") for plane, patch in enumerate(patches) if patch is None]
    return Rendering(Instances.from_patches(masks.shape, patches, class_ids=class_ids), notes)


def check_sizes(dataset: Any, image_id: int, image_shape: tuple[int, ...], masks_shape: tuple[int, int]) -> None:
    """Refuse masks that do not have their image's size."""
    if image_shape[:2] != masks_shape:
        raise bad_data(
            "size-mismatch",
            name_of(dataset, image_id),
            f"The image is {size_text(image_shape)}, but its masks are {size_text(masks_shape)}.",
            "Build the masks at the size that load_image returns.",
        )


def setup_errors(dataset: Any, config: Any) -> Iterator[Finding]:
    """What rules out training before any image is read. `config` is the host's, or None."""
    if not dataset.image_info:
        yield Finding(ERROR, "no-images", "", "The dataset has no images.", "Check its paths and its split.")
    with_classes = {info["source"] for info in dataset.class_info}.union(dataset.source_class_ids)
    for source, image_id in {info["source"]: i for i, info in enumerate(dataset.image_info)}.items():
        if source not in with_classes:
            cause = f"Its source, {source!r}, has no classes, unlike {first_few(sorted(with_classes - {''}))}."
            fix = "Use one name in add_class and add_image."
            yield Finding(ERROR, "unknown-source", name_of(dataset, image_id), cause, fix)
    classes = len(dataset.class_info)
    stated = config.get("NUM_CLASSES") if isinstance(config, dict) else getattr(config, "NUM_CLASSES", None)
    if stated not in (None, classes):
        cause = f"NUM_CLASSES is {stated}, but the dataset has {classes} classes with the background."
        yield Finding(
            ERROR,
            "wrong-num-classes",
            "trainer" if isinstance(config, dict) else type(config).__name__,
            cause,
            f"Set NUM_CLASSES = {classes}.",
        )
