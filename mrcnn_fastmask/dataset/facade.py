"""`FastMaskDataset`: the class that users subclass or get from a config."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from typing import Iterable, Sequence

import numpy as np

from .. import formats
from ..cache.store import Store, choose_folder
from ..cache.temporary import RunStore
from ..core import Array, ArrayLike, Bools, ConfigError, Finding, Instances, Ints
from ..formats.keys import PARSERS, SourceKeys, parse_keys
from ..formats.record import Listing
from ..io import photos
from ..runtime import locks, pool
from ..sources.annotated import FileSource
from ..sources.precache import Precached
from ..sources.records import record_of
from ..sources.user import OwnDataset, as_source
from ..sources.usercode import calls
from ..sources.usercode.cache import PathLike, UserCode
from ..sources.usercode.masks import CachedMasks
from ..validation import run
from ..validation.report import Report
from ..validation.trainers import trainer_of


class State:
    """All that a dataset holds besides the host's attributes, kept apart from those of users' subclasses."""

    def __init__(self, dataset: FastMaskDataset, store: Store) -> None:
        self.files = FileSource(dataset, store)
        self.rules = run.Rules()
        self.other_sources: Sequence[SourceKeys] = ()  # those of its config's other splits
        self.run_store: RunStore | None = None
        self.cached_masks: CachedMasks | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "cached_masks": None}  # another process checks the user's code for itself

    def take_config(self, other: State) -> None:
        """What another dataset knows of the sources and the config that it was loaded from."""
        self.rules, self.files.origin = other.rules, other.files.origin
        self.files.registered, self.other_sources = list(other.files.registered), other.other_sources


class FastMaskDataset(OwnDataset):
    """matterport's `utils.Dataset`, with masks that are rendered once and then served from a disk cache.

    Register images with `add_image(..., mask_path=, yaml_path=)` or `add_source`, or override `render_mask`.

    Args:
        class_map: Ignored, as in the host.
        cache_dir: The cache folder. The default is FASTMASK_CACHE, else the user's cache folder.

    Attributes:
        aliases: Maps labels to class names.
        ignore: Labels to leave out.

    Raises:
        ConfigError: A subclass lists the host's `Dataset` before this class.

    Example:
        >>> dataset = fm.FastMaskDataset()
        >>> for class_id, name in enumerate(["circle", "square", "triangle"], 1):
        ...     dataset.add_class("shapes", class_id, name)
        >>> paths = {"mask_path": "fastmask-demo/masks/000.png", "yaml_path": "fastmask-demo/names/000.yaml"}
        >>> dataset.add_image("shapes", 0, "fastmask-demo/images/000.jpg", **paths)
        >>> dataset.prepare()
        >>> dataset.load_image(0).shape, dataset.load_mask(0)[0].shape
        ((240, 320, 3), (240, 320, 2))
    """

    def __init__(self, class_map: object = None, *, cache_dir: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self._fastmask = State(self, Store(choose_folder(cache_dir)))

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
        return self._fastmask_files().store.folder

    @cache_dir.setter
    def cache_dir(self, folder: str | os.PathLike[str] | None) -> None:
        self._fastmask_files().store, self._fastmask_state().cached_masks = Store(choose_folder(folder)), None

    def add_source(self, **keys: object) -> None:
        """Register classes and images from the keys of a config's source. Paths start at the current folder.

        A class that the dataset already has keeps its id. Without `classes`, those are the source's classes.
        `fraction` is a range here, such as `(0, 0.8)`.

        Raises:
            ConfigError: A key is wrong, or finds no image.
            DataError: A file that lists images cannot be read.

        Example:
            >>> dataset = fm.FastMaskDataset()
            >>> paths = {"images": "images", "annotations": "masks/{stem}.png", "names": "names/{stem}.yaml"}
            >>> classes = ["circle", "square", "triangle"]
            >>> dataset.add_source(format="label_image", root="fastmask-demo", classes=classes, **paths)
            >>> len(dataset.image_info)
            48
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
        """Derive the counts and the maps between ids. Call it after the last class or image is added."""
        super().prepare()
        self._fastmask_masks()  # now, so that workers which are forked later share its folder

    def load_image(self, image_id: int) -> Array:
        """A new `[H, W, 3]` array, or `[H, W, len(bands)]`, in the frame of the masks.

        8-bit files give uint8, and so do all with an `image_range`. Deeper ones otherwise keep their values.

        Raises:
            DataError: The photo is missing or does not decode.

        Example:
            >>> val.load_image(0).shape
            (240, 320, 3)
        """
        return np.require(photos.read(self._fastmask_files().photo(image_id)), requirements=("C", "W"))

    def load_mask(self, image_id: int) -> tuple[Bools, Ints]:
        """One image's masks, from the cache if their files are unchanged.

        Returns:
            New arrays: bool masks `[H, W, N]`, and int32 class ids `[N]`, negative for crowds. No mask is empty.

        Raises:
            DataError: The annotation cannot be read, does not fit its photo, or has a label that is no class.

        Example:
            >>> masks, class_ids = val.load_mask(0)
            >>> masks.shape == (240, 320, len(class_ids))
            True
        """
        instances = self._fastmask_masks().instances(image_id)
        return instances.to_dense(), instances.class_ids.copy()

    def load_instances(self, image_id: int) -> Instances:
        """What `load_mask` gives, or raises, without the dense array.

        Example:
            >>> np.array_equal(val.load_instances(0).to_dense(), val.load_mask(0)[0])
            True
        """
        if self._overrides("load_mask"):
            with locks.of(self):
                return calls.masks_in_order(self, image_id, "load_mask").instances
        return self._fastmask_masks().instances(image_id)

    def precache(self, n_jobs: int = -1, *, dask: str | None = None) -> Precached:
        """Render what is missing or stale, on `n_jobs` processes (-1: every core).

        Args:
            dask: The address of a Dask scheduler whose workers see the same data and cache folder, to render there.
                Inside `joblib.parallel_backend("dask")`, that cluster is used.

        Returns:
            How many images were `rendered`, and how many `reused`.

        Raises:
            DataError: After every good image is done, with all the bad ones.
            ConfigError: The cache folder cannot be written, or the cluster cannot do the work.

        Example:
            >>> val.precache(), val.precache()
            (Precached(rendered=3, reused=0), Precached(rendered=0, reused=3))
        """
        with contextlib.nullcontext() if dask is None else pool.cluster_at(dask):
            return self._fastmask_masks().precache(n_jobs)

    def validate(self, config: object = None, backend: str = "auto", *, sizes_only: bool = False) -> Report:
        """Check every image and instance, and count their pixels on a GPU if there is one.

        Args:
            config: The host's `Config` or a torchvision model, to find what its resize and anchors do to the data.
                The default is the `trainer:` block of the data set's config, if it has one.
            backend: "auto", "numpy", "tensorflow" or "torch". The last two run in a process of their own.
            sizes_only: Check only that masks load and have sound sizes, which decodes no photo.

        Returns:
            A report. Bad data is a finding in it, and raises nothing.

        Raises:
            ConfigError: `config` or `backend` is wrong.

        Example:
            >>> print(val.validate(config, backend="numpy"))
            OK: 0 errors, 0 warnings in 3 images ...
        """
        return self._fastmask_validate(config, backend, -1, sizes_only)

    def class_of(self, label: str) -> str | None:
        """Hook: the class name for a label, or None to leave it out. docs/config.md has the default rule.

        Raises:
            DataError: By default, for a label that is no class, or fits two.

        Example:
            >>> val.class_of("Circle_2")
            'circle'
        """
        return self._fastmask_files().classifier.default_class_of(label)

    def render_mask(self, image_id: int) -> tuple[ArrayLike, ArrayLike]:
        """Hook: slow code of your own, whose result is cached. docs/moving.md says what it is keyed on.

        Returns:
            Masks `[H, W, N]`, in which any value but 0 counts, and N class ids. By default, those of the annotation.

        Example:
            >>> class Mine(fm.FastMaskDataset):
            ...     def render_mask(self, image_id):
            ...         masks, values = fm.one_hot(np.load(self.mask_inputs(image_id)))
            ...         return masks, np.ones(len(values), int)
            ...     def mask_inputs(self, image_id):
            ...         return self.image_info[image_id]["labels"]
            >>> np.save("labels.npy", [[0, 5], [9, 9]])
            >>> dataset = Mine()
            >>> dataset.add_class("cells", 1, "cell")
            >>> dataset.add_image("cells", 0, None, labels="labels.npy")
            >>> dataset.prepare()
            >>> dataset.load_instances(0).areas.tolist()
            [1, 2]
        """
        instances = self._fastmask_files().instances(image_id)
        return instances.to_dense(), instances.class_ids.copy()

    def mask_inputs(self, image_id: int) -> PathLike | Iterable[PathLike] | None:
        """Hook: the files and folders that `render_mask` and your `load_image` read, besides the photo.

        Without it, results last for one run.

        Returns:
            A path, several, or None. By default, the annotation's files.

        Example:
            >>> len(val.mask_inputs(0))  # the label image and its names
            2
        """
        record = record_of(self.image_info[image_id])
        return [] if record is None else list(filter(os.path.exists, record.inputs()))

    def _fastmask_state(self) -> State:
        state: State | None = vars(self).get("_fastmask")
        if state is None:
            raise ConfigError(f"{type(self).__name__}.__init__ must call super().__init__() first.")
        if state.files.dataset is not self:  # after copy.copy
            self._fastmask = State(self, state.files.store)
            self._fastmask.take_config(state)
        return self._fastmask

    def _overrides(self, method: str) -> bool:
        return getattr(getattr(self, method), "__func__", None) is not getattr(FastMaskDataset, method)

    def _fastmask_files(self) -> FileSource:
        return self._fastmask_state().files

    def _fastmask_store(self) -> Store:
        """Where to keep what is made from its masks: for this run only, if they are."""
        return self._fastmask_masks().store

    def _fastmask_code(self) -> UserCode:
        how = (
            "" if self._overrides("mask_inputs") else "override mask_inputs(image_id) to return the files that it reads"
        )
        return UserCode(self, "render_mask", self.mask_inputs, how)

    def _fastmask_masks(self) -> FileSource | CachedMasks:
        state = self._fastmask_state()
        if not self._overrides("render_mask"):
            return state.files
        with locks.named("mask cache"):
            if state.cached_masks is None:
                code = self._fastmask_code()
                if code.how_to_declare and not (state.run_store and os.path.isdir(state.run_store.folder)):
                    state.run_store = code.run_store()
                store = state.run_store if code.how_to_declare else None
                state.cached_masks = CachedMasks(code, store or state.files.store)
            return state.cached_masks

    def _fastmask_validate(self, config: object, backend: str, n_jobs: int, sizes_only: bool) -> Report:
        state = self._fastmask_state()

        def unused_annotations() -> list[Finding]:
            return formats.unused_files([keys for keys, _ in state.files.registered], state.other_sources)

        rules = state.rules._replace(unused_annotations=unused_annotations)
        rules = rules if config is None else rules._replace(trainer=trainer_of(config))
        return run.validate(as_source(self), rules, backend, n_jobs, sizes_only)

    def _add_listing(self, source: SourceKeys, listing: Listing, classes: Sequence[str]) -> None:
        if not classes:
            raise source.error("`classes` is missing. List them in the order of their ids: `classes: [cat, dog]`.")
        name = source.source or source.format
        # A category table's own ids are kept as the source's, for map_source_class_id and COCO's evaluation.
        self._share_classes(name, classes, {class_name: key for key, class_name in listing.categories.items()})
        self._fastmask_files().classifier.table(
            name, next(iter(listing.records), None)
        )  # a wrong alias is an error now
        self._fastmask_files().registered.append((source, list(listing.findings)))
        for record in listing.records:
            self.add_image(name, record.id, record.image, annotation=record)
