"""A source's images at the scale of training, kept in memory or on disk under the same rules of freshness as masks."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import weakref
from typing import NamedTuple

from ..cache import entry
from ..cache import pixels as pixel_entry
from ..cache.lookup import key_of
from ..cache.store import Store
from ..cache.temporary import MemoryStore, SharedStore
from ..core import Array, ConfigError, DataError, Instances, Photo, Rendering, Source
from ..io import files, photos
from ..transforms.resize import Resize
from .user import OwnDataset, UserSource
from .usercode import calls
from .usercode.cache import CodeCache, Fetched, UserCode


class ScaledSample(NamedTuple):
    """An image, possibly read-only, and its instances. An image that was kept is at the scale of training already."""

    pixels: Array
    instances: Instances


class _Kept:
    """The images that are kept of one dataset at one scale.

    Attributes:
        keys: The key of each image that is in memory.
        masks_seen: For each image, a digest of what `load_mask` gave right after `load_image`.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.code_cache: CodeCache | None = None
        self.keys: dict[int, bytes] = {}
        self.masks_seen: dict[int, bytes] = {}


# So that a feed finds the images of the one that it replaces, as in a second `train()`.
_kept: weakref.WeakValueDictionary[object, _Kept] = weakref.WeakValueDictionary()


class ScaledSamples:
    """`mode` and `limit` are `Batches`' `cache_images` and `cache_bytes`.

    A pickled copy starts with empty memory, unless `shared` is given to stand for the memory.
    """

    def __init__(
        self,
        source: Source,
        resize: Resize,
        mode: bool | str,
        limit: int | None,
        disk: Store,
        shared: SharedStore | None = None,
    ) -> None:
        if mode and mode not in ("memory", "disk"):
            raise ConfigError(f'`cache_images` is {mode!r}. Use False, "memory" or "disk".')
        self._source, self.resize, self._mode, self._limit = source, resize, mode, limit
        self._scaling, self._disk, self._shared = ("image 1", *resize), disk, shared
        self._kept: _Kept | None = None
        if mode:
            dataset = source.dataset if isinstance(source, UserSource) else source
            store = (shared or MemoryStore(limit)) if mode == "memory" else disk
            self._kept = _kept.setdefault((id(dataset), resize, store.folder, limit), _Kept(store))

    def __reduce__(self) -> tuple[object, ...]:
        return ScaledSamples, (self._source, self.resize, self._mode, self._limit, self._disk, self._shared)

    def instances(self, index: int) -> Instances:
        """As `Source.instances`. Where that has to load the image, it is kept."""
        source = self._source
        needs_image = (
            self._kept and isinstance(source, UserSource) and source.calls_load_mask and not source.photo(index)
        )
        return self[index].instances if needs_image else source.instances(index)

    def __getitem__(self, index: int) -> ScaledSample:
        source, kept = self._source, self._kept
        photo = None if kept is None else source.photo(index)
        if kept is not None and photo is not None:
            (pixels, shape), instances = (
                _decoded(kept, index, self._of_photo(kept.store, index, photo)),
                source.instances(index),
            )
            if shape[:2] == instances.shape:  # else the photo was replaced between the two
                return ScaledSample(pixels, instances)
        elif kept is not None and isinstance(source, UserSource):
            with source.exclusive():
                fetched = self._code_cache(kept, source).fetch(index)
                pixels, shape = _decoded(kept, index, fetched)
                instances = _masks_for_kept_image(kept, source, index, shape, fetched.is_new)
            source.check_size(index, shape, instances.shape)
            return ScaledSample(pixels, instances)
        return ScaledSample(*source[index])

    def _of_photo(self, store: Store, index: int, photo: Photo) -> Fetched:
        fingerprint = functools.partial(photos.fingerprint, photo, self._scaling)
        key = key_of(fingerprint())
        payload = store.get(key)
        if payload is not None:
            return Fetched(key, payload, is_new=False)

        def scale() -> bytes:  # a tile's source knows how not to decode all of its photo
            return _encoded(self._source[index].image if photo.window else photos.read(photo), self.resize)

        read, payload = files.unchanged_during(scale, fingerprint, photo.path)
        store.offer(key_of(read), payload)
        return Fetched(key_of(read), payload, is_new=True)

    def _code_cache(self, kept: _Kept, source: UserSource) -> CodeCache:
        if kept.code_cache is None:
            dataset, resize = source.dataset, self.resize
            undeclared = UserCode(dataset, "", lambda index: (), "declare its inputs to fm.cached() or in mask_inputs")
            masks = dataset._fastmask_code() if isinstance(dataset, OwnDataset) else undeclared

            def inputs(index: int) -> list[str]:
                return [*filter(os.path.isfile, [source.info(index).path or ""]), *masks.declared_paths(index)]

            version = (self._scaling, vars(dataset).get("load_image"))
            code = UserCode(masks.dataset, "load_image", inputs, masks.how_to_declare, version)
            store = code.run_store() if code.how_to_declare and self._mode == "disk" else kept.store
            kept.code_cache = CodeCache(code, lambda index: _encoded(calls.load_image(dataset, index), resize), store)
        return kept.code_cache


def _masks_for_kept_image(
    kept: _Kept, source: UserSource, index: int, shape: tuple[int, ...], is_new: bool
) -> Instances:
    """`load_mask` may count on what `load_image` leaves behind, and that was passed over unless the image `is_new`.

    So its result stands only if it is the one that it gave in the host's order. Else both are called again.
    """
    if not source.calls_load_mask:
        return source.masks_for(index, shape)
    if not is_new and index in kept.masks_seen:
        with contextlib.suppress(DataError):
            instances = source.masks_for(index, shape)
            if _digest(instances) == kept.masks_seen[index]:
                return instances
    instances = source.masks_for(index, shape) if is_new else source.instances(index)
    kept.masks_seen[index] = _digest(instances)
    return instances


def _digest(instances: Instances) -> bytes:
    return hashlib.sha256(entry.encode(Rendering(instances), level=0)).digest()


def _encoded(image: Array, resize: Resize) -> bytes:
    return pixel_entry.encode(resize.scaled(image), image.shape)


def _decoded(kept: _Kept, index: int, fetched: Fetched) -> tuple[Array, tuple[int, ...]]:
    """The pixels, and the shape that they had. What memory held of this image before makes room."""
    if isinstance(kept.store, MemoryStore) and kept.keys.setdefault(index, fetched.key) != fetched.key:
        kept.store.discard(kept.keys[index])
        kept.keys[index] = fetched.key
    return pixel_entry.decode(fetched.payload)
