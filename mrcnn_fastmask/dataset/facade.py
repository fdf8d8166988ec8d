"""`FastMaskDataset`: the class that users subclass or get from a config."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from typing import Any, Mapping, Sequence

import numpy as np

from .. import formats
from ..cache import cluster, lookup
from ..cache.store import Store, choose_folder
from ..core import Array, Bools, ConfigError, Instances, Ints, bad_data
from ..formats.keys import PARSERS, SourceKeys, parse_keys
from ..formats.record import Listing, Record
from ..io import images
from ..sources import user as access
from ..sources.annotated import Precached, Provider, UserCode
from ..sources.records import record_of
from ..validation.report import Report
from . import inspection
from .catalog import Catalog
from .reader import OwnReader


class FastMaskDataset(Catalog, access.CompactDataset):
    """matterport's `utils.Dataset`, with masks that are rendered once and then served from a disk cache.

    Register images with `add_image(..., mask_path=, yaml_path=)` or `add_source`, or override `render_mask`.

    Args:
        class_map: Ignored, as in the host.
        cache_dir: The cache folder. The default is FASTMASK_CACHE, else the user's cache folder.

    Attributes:
        aliases: Maps labels to class names.
        ignore: Labels to leave out.
    """

    aliases: Mapping[str, str] = {}
    ignore: Sequence[str] = ()

    def __init__(self, class_map: object = None, *, cache_dir: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self._fastmask = Provider(self, Store(choose_folder(cache_dir)))

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in cls.__mro__[1 : cls.__mro__.index(FastMaskDataset)]:
            if not issubclass(base, FastMaskDataset) and {"prepare", "load_mask"} <= vars(base).keys():
                raise ConfigError(
                    f"{base.__name__}'s load_mask, which returns no masks, would hide that of FastMaskDataset. "
                    f"Put FastMaskDataset first: class {cls.__name__}(FastMaskDataset, {base.__name__})."
                )

    @property
    def cache_dir(self) -> str:
        """The cache folder."""
        return self._provider.store.folder

    @cache_dir.setter
    def cache_dir(self, folder: str | os.PathLike[str] | None) -> None:
        self._provider.store = Store(choose_folder(folder))

    def add_source(self, **keys: Any) -> None:
        """Register classes and images from the keys of a config's source. Paths start at the current folder.

        A class that the dataset already has keeps its id. Without `classes`, those are the source's classes.
        """
        source = formats.describe(keys, "add_source")
        own = parse_keys({"aliases": self.aliases, "ignore": self.ignore}, PARSERS, type(self).__name__)
        known = tuple(dict.fromkeys(str(info["name"]) for info in self.class_info[1:]))
        words = (*own.get("aliases", ()), *own.get("ignore", ()))
        source = dataclasses.replace(source, dataset_classes=known, dataset_labels=words)
        listing = formats.register(source)
        self._add_listing(
            source, listing, source.classes or formats.default_classes(source, listing.categories) or known
        )

    def prepare(self, class_map: object = None) -> None:
        super().prepare()
        self._provider.memo()  # now, so that workers which are forked later share its folder

    def load_image(self, image_id: int) -> Array:
        """`[H, W, 3]`, in the frame of the masks. 8-bit files give uint8; deeper ones keep their values."""
        pixels: Array = np.require(self._photo(image_id).read(), requirements=("C", "W"))
        return pixels

    def load_mask(self, image_id: int) -> tuple[Bools, Ints]:
        """New arrays: bool masks `[H, W, N]`, and int32 class ids `[N]`, negative for crowds."""
        instances = self._provider.instances(image_id)
        return instances.to_dense(), instances.class_ids.copy()

    def load_instances(self, image_id: int) -> Instances:
        """What `load_mask` gives, without the dense array."""
        if self._overrides("load_mask"):
            return access.from_users(self, image_id, self.load_mask).instances
        return self._provider.instances(image_id)

    def precache(self, n_jobs: int = -1, *, dask: str | None = None) -> Precached:
        """Render what is missing or stale, on `n_jobs` processes (-1: every core).

        It finishes every good image, then raises one `DataError` that lists the bad ones.

        Args:
            dask: The address of a Dask scheduler whose workers see the same data and cache folder, to render there.
                Inside `joblib.parallel_backend("dask")`, that cluster is used.
        """
        with contextlib.nullcontext() if dask is None else cluster.connected(dask):
            return self._provider.precache(n_jobs)

    def validate(self, config: Any = None, backend: str = "auto", *, sizes_only: bool = False) -> Report:
        """Check every image and instance, and count their pixels on a GPU if there is one.

        Args:
            config: The host's `Config`, to find what its resizing, anchors and mini-masks do to the data.
                The default is the `trainer:` block of the data set's config, if it has one.
            backend: "auto", "numpy", "tensorflow" or "torch". The last two run in a process of their own.
            sizes_only: Check only that masks load and have sound sizes, which decodes no photo.
        """
        return inspection.validate(self._provider, config, backend, -1, sizes_only)

    def class_of(self, label: str) -> str | None:
        """Hook: the class name for a label, or None to leave it out. docs/config.md has the default rule."""
        return self._provider.classifier.default_class_of(label)

    def render_mask(self, image_id: int) -> tuple[Array, Array]:
        """Hook: slow code of your own that returns `(masks, class_ids)`. Its result is cached."""
        record = self._provider.record(image_id)
        instances, _ = self._provider.classified(image_id, record, lookup.fetch(record, self._provider.store))
        return instances.to_dense(), instances.class_ids.copy()

    def mask_inputs(self, image_id: int) -> Sequence[str | os.PathLike[str]]:
        """Hook: the files and folders that `render_mask` reads. Without it, results last for one run."""
        record = record_of(self.image_info[image_id])
        return [] if record is None else list(filter(os.path.exists, record.inputs()))

    @property
    def _provider(self) -> Provider:
        provider = vars(self).get("_fastmask")
        if provider is None:
            raise ConfigError(f"{type(self).__name__}.__init__ must call super().__init__() first.")
        if provider.dataset is not self:  # after copy.copy
            self._fastmask = provider.for_copy(self)
        return self._fastmask

    def _overrides(self, method: str) -> bool:
        return getattr(getattr(self, method), "__func__", None) is not getattr(FastMaskDataset, method)

    def _user_code(self) -> UserCode | None:
        if not self._overrides("render_mask"):
            return None
        how = "override mask_inputs(image_id) to return the files that it reads"
        return UserCode(self, "render_mask", self.mask_inputs, self._overrides("mask_inputs"), how)

    def _reader(self, thread_safe: bool) -> access.Reader:
        return OwnReader(self._provider, thread_safe)

    def _photo(self, image_id: int) -> images.Photo:
        """Where the photo is, and the frame that its masks are in."""
        info = self.image_info[image_id]
        if not info["path"]:
            cause, fix = "The image has no path.", "Give one to add_image, or override load_image."
            raise bad_data("missing-file", access.name_of(self, image_id), cause, fix)
        # A user's own code has always been given the frame that the host reads, which is the stored one.
        is_users = self._overrides("render_mask") and not isinstance(info.get("annotation"), Record)
        record = None if is_users else record_of(info)
        if record is not None:
            return self._provider.current(record).photo()
        return images.Photo(os.path.abspath(info["path"]), upright=False)

    def _add_listing(self, source: SourceKeys, listing: Listing, classes: Sequence[str]) -> None:
        if not classes:
            raise source.error("`classes` is missing. List them in the order of their ids: `classes: [cat, dog]`.")
        name = source.source or source.format
        # A category table's own ids are kept as the source's, for map_source_class_id and COCO's evaluation.
        self._share_classes(name, classes, {class_name: key for key, class_name in listing.categories.items()})
        self._provider.classifier.table(name, next(iter(listing.records), None))  # a wrong alias is an error now
        origin = self._provider.origin
        self._provider.origin = origin._replace(
            sources=(*origin.sources, source), findings=(*origin.findings, *listing.findings)
        )
        for record in listing.records:
            self.add_image(name, record.id, record.image, annotation=record)
