"""`as_source`, and `UserSource`: the source over a dataset of which some or all of the loading code is the user's."""

from __future__ import annotations

import contextlib
import os
from typing import ContextManager, Iterator, Sequence

from ..cache.store import Store, UnwritableCache, choose_folder
from ..core import Array, Inspection, Instances, Origin, Outlines, Photo, Sample, Source, memory, size_text
from ..core.errors import WARNING, DataError, Finding
from ..io import photos
from ..io.files import digest
from ..runtime import locks
from .annotated import FileSource
from .base import CatalogSource, DatasetWithHooks, MatterportDataset, name_of
from .usercode import calls
from .usercode.cache import UserCode
from .usercode.masks import CachedMasks


class OwnDataset(DatasetWithHooks):
    """What `FastMaskDataset` tells `as_source` of itself. The long names keep clear of those in users' subclasses."""

    def _fastmask_files(self) -> FileSource:
        """The source that reads its annotation files."""
        raise NotImplementedError

    def _fastmask_masks(self) -> FileSource | CachedMasks:
        """What its own `load_mask` takes masks from."""
        raise NotImplementedError

    def _fastmask_code(self) -> UserCode:
        """Its mask code, with what the user has declared of it."""
        raise NotImplementedError

    def _fastmask_source(self) -> Source | None:
        """The source that it only stands in front of, if there is one."""
        return None


def store_of(dataset: object) -> Store:
    """The dataset's cache, or else the user's."""
    return dataset._fastmask_files().store if isinstance(dataset, OwnDataset) else Store(choose_folder(None))


def as_source(dataset: MatterportDataset, thread_safe: bool = False) -> Source:
    """The source for any matterport dataset. With `thread_safe`, several threads may run its code at once."""
    source = dataset._fastmask_source() if isinstance(dataset, OwnDataset) else None
    return UserSource(dataset, thread_safe) if source is None else source


class UserSource(CatalogSource):
    """Calls the user's `load_image` and `load_mask` as the host does: in that order, and nothing in between.

    For a `FastMaskDataset`, a method that is not overridden is not called: its work is left to the `FileSource` or
    the cache, with no lock and no dense array.
    """

    def __init__(self, dataset: MatterportDataset, thread_safe: bool) -> None:
        self.dataset, self._thread_safe = dataset, thread_safe
        self._own = dataset if isinstance(dataset, OwnDataset) else None
        self.origin = Origin() if self._own is None else self._own._fastmask_files().origin

    def _files(self) -> FileSource | None:
        """What reads the photos, unless the user's `load_image` does."""
        return None if self._own is None or self._own._overrides("load_image") else self._own._fastmask_files()

    def _masks(self) -> FileSource | CachedMasks | None:
        """What gives the masks, unless the user's `load_mask` does."""
        return None if self._own is None or self._own._overrides("load_mask") else self._own._fastmask_masks()

    @property
    def calls_load_mask(self) -> bool:
        """Whether each read of masks runs the user's code."""
        return self._masks() is None

    def exclusive(self) -> ContextManager[object]:
        """Keep other threads out of the user's code."""
        return contextlib.nullcontext() if self._thread_safe else locks.user_code()

    def findings(self) -> list[Finding]:
        return super().findings() if self._own is None else self._own._fastmask_files().findings()

    def photo(self, index: int) -> Photo | None:
        files = self._files()
        return None if files is None else files.photo(index)

    def __getitem__(self, index: int) -> Sample:
        files = self._files()
        if files is not None and files is self._masks():
            return files[index]
        with self.exclusive() if files is None else contextlib.nullcontext():
            image = self._image(index) if files is None else photos.read(files.photo(index))
            return Sample(image, self.masks_for(index, image.shape))

    def instances(self, index: int) -> Instances:
        files, masks = self._files(), self._masks()
        if masks is not None and files in (None, masks):  # a record compares its size with the photo's by itself
            return self._instances(index, None)
        if files is not None:
            return self.masks_for(index, photos.shape_of(files.photo(index)))
        if calls.has_hosts_load_image(self.dataset):
            return self._instances(index, None)
        with self.exclusive():
            return self.masks_for(index, calls.load_image(self.dataset, index).shape)

    def masks_for(self, index: int, image_shape: tuple[int, ...]) -> Instances:
        """The masks of an image that has just been loaded."""
        instances = self._instances(index, image_shape)
        self.check_size(index, image_shape, instances.shape)
        return instances

    def inspect(self, index: int) -> Inspection:
        files, masks = self._files(), self._masks()

        def of_size(shape: tuple[int, ...]) -> Inspection:
            found = self._inspected(index, shape)
            self.check_size(index, shape, found.instances.shape)
            return found

        if files is None:
            with self.exclusive():
                image = self._image(index)
                found = of_size(image.shape)._replace(image=image)
        else:
            found = files.inspect(index) if files is masks else of_size(photos.shape_of(files.photo(index)))
        notes = [note._replace(path=found.path, image_id=index) for note in found.findings]
        return found._replace(findings=[*notes, *self._wrong_declared_size(index, found.instances.shape)])

    def masks_key(self, index: int) -> bytes | None:
        masks = self._masks()
        with self.exclusive() if isinstance(masks, CachedMasks) else contextlib.nullcontext():
            return None if masks is None else masks.masks_key(index)

    def stamp(self, indices: Sequence[int]) -> bytes | None:
        files = self._files()
        return files.stamp(indices) if files is not None and files is self._masks() else None

    def drawn(self, index: int) -> tuple[Instances, Outlines] | None:
        files = self._files()
        return files.drawn(index) if files is not None and files is self._masks() else None

    def image_key(self, index: int) -> bytes | None:
        """The key of a user's cached masks covers their `load_image` too."""
        path = self.info(index).path
        if path is not None and os.path.isfile(path) and calls.has_hosts_load_image(self.dataset):
            return b"as the host reads it" + digest(path)
        return self.masks_key(index) if isinstance(self._masks(), CachedMasks) else None

    def fill_cache(self, n_jobs: int) -> None:
        masks = self._masks()
        with contextlib.suppress(DataError, UnwritableCache):
            if isinstance(masks, CachedMasks):
                with self.exclusive():
                    masks.precache(n_jobs)
            elif masks is not None and not masks.seems_cached():
                masks.precache(n_jobs)

    def discard(self, index: int) -> None:
        masks = self._masks()
        if masks is not None:
            masks.discard(index)

    def _image(self, index: int) -> Array:
        """A copy: `load_image` may read the next image into the same buffer."""
        return memory.copy_of(calls.load_image(self.dataset, index))

    def _instances(self, index: int, image_shape: tuple[int, ...] | None) -> Instances:
        masks = self._masks()
        return (
            masks.instances(index) if isinstance(masks, FileSource) else self._inspected(index, image_shape).instances
        )

    def _inspected(self, index: int, image_shape: tuple[int, ...] | None) -> Inspection:
        dataset, masks = self.dataset, self._masks()
        if isinstance(masks, FileSource):
            return masks.inspect(index)
        with self.exclusive():
            rendering = (
                calls.load_masks(dataset, index, "load_mask", image_shape) if masks is None else masks.rendering(index)
            )
        names = [str(dataset.class_info[abs(class_id)]["name"]) for class_id in rendering.instances.class_ids.tolist()]
        return Inspection(index, name_of(dataset, index), rendering.instances, names, rendering.notes)

    def _wrong_declared_size(self, index: int, shape: tuple[int, int]) -> Iterator[Finding]:
        info = self.dataset.image_info[index]
        declared = [actual if info.get(key) is None else info[key] for key, actual in zip(("height", "width"), shape)]
        if [str(side).partition(".")[0] for side in declared] != list(map(str, shape)):  # they may be text
            cause = f"add_image was told that it is {size_text(declared)}, but it is {size_text(shape)}."
            fix = "The real size is used. Correct `width` and `height`, or leave them out."
            yield Finding(WARNING, "wrong-declared-size", name_of(self.dataset, index), cause, fix)
