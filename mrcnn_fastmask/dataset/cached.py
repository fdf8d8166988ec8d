"""`cached`: the cache in front of a dataset whose code stays as it is."""

from __future__ import annotations

import copy
import os
from typing import Any

from ..cache.store import Store, choose_folder
from ..core import Array, ArrayLike, ConfigError
from ..sources.base import MatterportDataset, require_prepared
from ..sources.usercode import watcher
from ..sources.usercode.cache import Inputs, UserCode
from .facade import FastMaskDataset, State

_OWN = ("_fastmask", "_code")


def cached(
    dataset: MatterportDataset,
    inputs: Inputs | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    version: object = None,
) -> FastMaskDataset:
    """Serve the `load_mask` of any prepared matterport dataset from the cache.

    Args:
        inputs: Gives the files and folders that `load_image` and `load_mask` read for an image id; it may give none.
            The photo need not be among them. Without it, results last for this run only.
        cache_dir: The cache folder.
        version: Change it to discard the results after a change that cannot be seen from here.

    Returns:
        A dataset that shares the attributes of `dataset`. Its `load_mask` gives bool `[H, W, N]` and int32 `[N]`.
        On a miss it calls `load_image` and then `load_mask`, as the host does.

    Raises:
        ConfigError: The dataset is not prepared; or, on the first load, its masks are random.

    Example:
        >>> train = fm.cached(old_train, inputs=lambda i: [old_train.image_info[i]["mask_path"]])
        >>> train.precache()
        Precached(rendered=2, reused=0)
    """
    require_prepared(dataset)
    if inputs is not None and not callable(inputs):
        raise ConfigError("`inputs` must be a function, such as lambda i: [dataset.image_info[i]['mask_path']].")
    how = "pass inputs=, a function from an image id to the files that it reads, to cached()"
    code = UserCode(dataset, "load_mask", inputs or _no_inputs, "" if inputs else how, version)
    return CachedDataset(code, Store(choose_folder(cache_dir)))


def _no_inputs(image_id: int) -> tuple[()]:
    return ()


def _forwarded(name: str) -> Any:
    """A member that the base class has too, so that `__getattr__` would never be asked for it."""
    return property(lambda self: getattr(self._code.dataset, name))


class CachedDataset(FastMaskDataset):
    """Reads and writes the wrapped dataset's attributes, so that the two never disagree.

    It wraps and does not subclass, because many classes call `super(self.__class__, self)`.
    """

    add_class = _forwarded("add_class")
    add_image = _forwarded("add_image")
    add_source = _forwarded("add_source")
    get_source_class_id = _forwarded("get_source_class_id")
    image_ids = _forwarded("image_ids")
    image_reference = _forwarded("image_reference")
    map_source_class_id = _forwarded("map_source_class_id")
    prepare = _forwarded("prepare")
    source_image_link = _forwarded("source_image_link")

    def __init__(self, code: UserCode, store: Store) -> None:
        self._code = code
        self._fastmask = State(self, store)
        if isinstance(code.dataset, FastMaskDataset):
            self._fastmask.take_config(code.dataset._fastmask_state())
        self._fastmask_masks()

    def __copy__(self) -> CachedDataset:
        return CachedDataset(self._code._replace(dataset=copy.copy(self._code.dataset)), self._fastmask_files().store)

    def __getstate__(self) -> dict[str, object]:
        import joblib

        inputs = joblib.wrap_non_picklable_objects(self._code.inputs, keep_wrapper=False)  # it is often a lambda
        return {**vars(self), "_code": self._code._replace(inputs=inputs)}

    def __getattr__(self, name: str) -> Any:
        if name in _OWN or name.startswith("__"):  # asked for by pickle before there is any state
            raise AttributeError(name)
        return getattr(self._code.dataset, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _OWN or name in ("load_mask", "load_image"):
            super().__setattr__(name, value)
        else:
            setattr(self._code.dataset, name, value)

    def load_image(self, image_id: int) -> Array:
        with watcher.running(self._code.dataset, image_id, "load_image"):
            return self._code.dataset.load_image(image_id)

    def render_mask(self, image_id: int) -> tuple[ArrayLike, ArrayLike]:
        with watcher.running(self._code.dataset, image_id, "load_mask"):
            return self._code.dataset.load_mask(image_id)

    def mask_inputs(self, image_id: int) -> list[str]:
        return self._code.declared_paths(image_id)

    def _fastmask_code(self) -> UserCode:
        return self._code
