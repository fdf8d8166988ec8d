"""Scaled images, kept in memory or on disk under the same rules of freshness as masks."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import struct
from typing import Any, NamedTuple

import numpy as np

from ..cache.lookup import key_of, unchanged_during
from ..cache.store import Store
from ..core import Array, ConfigError
from ..io import files
from ..matterport.trainer import Settings
from ..transforms import resize
from . import user as access
from .usercode.cache import RunStore, UserMemo, say_for_this_run

_LENGTH = struct.Struct("<I")


class Scaled(NamedTuple):
    """An image at the scale of training, possibly read-only, and the shape that it had."""

    pixels: Array
    original_shape: tuple[int, ...]


class MemoryStore(Store):
    """Up to `limit` bytes. When full it admits no more: every pass uses every image, so evicting gains nothing."""

    def __init__(self, limit: int | None) -> None:
        super().__init__("memory")
        self._limit = _default_limit() if limit is None else limit
        self._blobs: dict[bytes, bytes] = {}
        self._sizes = 0

    def get(self, key: bytes) -> bytes | None:
        return self._blobs.get(key)

    def put(self, key: bytes, payload: bytes) -> None:
        if self._sizes + len(payload) <= self._limit and self._blobs.setdefault(key, payload) is payload:
            self._sizes += len(payload)


def _default_limit() -> int:
    """4 GB, or an eighth of the machine's memory if that is less."""
    with contextlib.suppress(AttributeError, ValueError):
        return min(4 << 30, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 8)
    return 1 << 30


class ScaledImages:
    """A dataset's images at the scale of training. `mode` is `Batches`' `cache_images`."""

    def __init__(self, reader: access.Reader, settings: Settings, mode: object, limit: int | None) -> None:
        if mode and mode not in ("memory", "disk"):
            raise ConfigError(f'`cache_images` is {mode!r}. Use False, "memory" or "disk".')
        self._reader, self._settings = reader, settings
        self._scaling = ("image 1", settings.mode, settings.min_dim, settings.max_dim, settings.min_scale)
        self._store: Store | None = None
        self._memo: UserMemo | None = None
        if mode:
            self._store = MemoryStore(limit) if mode == "memory" else reader.store
        if self._store is not None and reader.runs_users_image:
            if mode == "disk" and not reader.declares_inputs:
                say_for_this_run(reader.owner, "load_image", "declare its inputs to fm.cached() or in mask_inputs")
                self._store = RunStore()
            self._memo = UserMemo(
                reader.owner, self._encoded, reader.image_inputs, self._store, "load_image", self._scaling
            )

    @property
    def is_cached(self) -> bool:
        """Whether `load` may pass `load_image` over."""
        return self._store is not None

    def running(self) -> Any:
        """Around any of the user's code. See `UserMemo.running`."""
        return contextlib.nullcontext() if self._memo is None else self._memo.running()

    def load(self, image_id: int) -> Scaled:
        """From the cache, if there is one; a miss decodes, scales and stores."""
        if self._store is None:
            return self._scaled(image_id)
        fingerprint = functools.partial(self._fingerprint, image_id)
        payload = self._store.get(key_of(fingerprint()))
        if payload is None:
            compute = functools.partial(self._encoded if self._memo is None else self._memo.compute, image_id)
            key, payload = unchanged_during(compute, fingerprint, access.name_of(self._reader.dataset, image_id))
            self._store.offer(key, payload)
        (length,) = _LENGTH.unpack_from(payload)
        original_shape, shape, dtype = json.loads(payload[_LENGTH.size : _LENGTH.size + length])
        return Scaled(np.frombuffer(payload, dtype, offset=_LENGTH.size + length).reshape(shape), tuple(original_shape))

    def _fingerprint(self, image_id: int) -> bytes:
        photo = self._reader.photo(image_id)
        if photo is not None:
            return ascii((self._scaling, photo.upright)).encode() + files.digest(photo.path)
        assert self._memo is not None
        return self._memo.fingerprint(image_id)

    def _scaled(self, image_id: int) -> Scaled:
        return scale(self._reader.image(image_id), self._settings, access.name_of(self._reader.dataset, image_id))

    def _encoded(self, image_id: int) -> bytes:
        pixels, original_shape = self._scaled(image_id)
        head = json.dumps([original_shape, pixels.shape, pixels.dtype.str]).encode()
        head += b" " * (-(_LENGTH.size + len(head)) % 16)  # so that the pixels are aligned
        return b"".join([_LENGTH.pack(len(head)), head, np.ascontiguousarray(pixels).data])


def scale(image: Array, settings: Settings, name: str) -> Scaled:
    """Check that an image suits the model, and scale it."""
    if image.shape[2:] != (settings.channels,):
        raise ConfigError(
            f"{name}: load_image gives shape {image.shape}, but IMAGE_CHANNEL_COUNT is {settings.channels}. "
            f"Override load_image to return [height, width, {settings.channels}], or correct the config."
        )
    return Scaled(resize.scale_image(image, resize.plan_for(image.shape, settings)), image.shape)
