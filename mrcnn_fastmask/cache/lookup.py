"""Reading through the cache: keys, hits, and renders that are safe to store."""

from __future__ import annotations

import hashlib
from typing import Callable, Sequence

from ..core import Protocol, Rendering
from ..io import files
from . import entry
from .store import Store

_RECENT_BYTES, _SMALL_BYTES = 32 << 20, 1 << 18
_OVERHEAD = 1000  # bytes of Python's objects around an array


class Renderable(Protocol):
    """What the cache needs of a format's record. `formats.record.Record` explains each member."""

    @property
    def path(self) -> str: ...
    def inputs(self) -> Sequence[str]: ...
    def fingerprint(self) -> bytes: ...
    def render(self) -> Rendering: ...


def key_of(fingerprint: bytes) -> bytes:
    """The key under which the result for a fingerprint is stored."""
    return hashlib.sha256(fingerprint).digest()[:16]


def stored(record: Renderable, store: Store) -> Rendering | None:
    """The entry for the record's present inputs, if there is one."""
    return _stored(record.fingerprint(), store)


def _stored(fingerprint: bytes, store: Store) -> Rendering | None:
    payload = store.get(key_of(fingerprint))
    try:
        return None if payload is None else entry.decode(payload)
    except entry.DECODE_ERRORS:
        return None


def render(record: Renderable, keep: Callable[[bytes, bytes], object]) -> Rendering:
    """Render, and `keep` the result under the key of the inputs that were really read."""
    fingerprint, rendering = files.unchanged_during(record.render, record.fingerprint, record.path, record.inputs)
    keep(key_of(fingerprint), entry.encode(rendering))
    return rendering


class Recent:
    """Small renderings stay in memory, under their fingerprints, since opening an entry costs more than using it.

    When full it admits no more: every pass uses every image, so evicting gains nothing. A copy starts empty.
    """

    def __init__(self) -> None:
        self._renderings: dict[bytes, Rendering] = {}
        self._room = _RECENT_BYTES

    def __reduce__(self) -> tuple[object, ...]:
        return Recent, ()

    def fetch(self, record: Renderable, store: Store) -> Rendering:
        """As the function `fetch`."""
        fingerprint = record.fingerprint()
        rendering = self._renderings.get(fingerprint) or _stored(fingerprint, store)
        if rendering is None:
            return render(record, store.offer)
        if self._room > 0 and fingerprint not in self._renderings:
            size = len(fingerprint) + sum(crop.size + _OVERHEAD for crop in rendering.instances.crops) + _OVERHEAD
            if size <= _SMALL_BYTES:
                self._renderings[fingerprint], self._room = rendering, self._room - size
        return rendering


def fetch(record: Renderable, store: Store) -> Rendering:
    """From the cache; a miss renders and stores."""
    return stored(record, store) or render(record, store.offer)
