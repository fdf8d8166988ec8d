"""Stores that last no longer than the process: in a temporary folder, and in memory."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import weakref

from .store import Store


class RunStore(Store):
    """A folder that goes with the object. Workers, forked or given a pickle, share it."""

    def __init__(self) -> None:
        try:
            super().__init__(tempfile.mkdtemp(prefix="fastmask-run-"))
            weakref.finalize(self, _remove_if_ours, self.folder, os.getpid())
        except OSError:  # on a full disk; then this takes no entry, and says so once
            super().__init__(os.path.join(os.devnull, "no temporary folder"))


class SharedStore(RunStore):
    """A `MemoryStore` for processes that come and go. Its files are in the system's page cache while there is room."""

    _UNIT = 1 << 12

    def __init__(self, limit: int | None) -> None:
        super().__init__()
        self._limit = _default_limit() if limit is None else limit

    def put(self, key: bytes, payload: bytes) -> None:
        # The length of one file, to which all append, counts what they have stored.
        with contextlib.suppress(OSError), open(os.path.join(self.folder, "tally"), "ab") as tally:
            if tally.tell() * self._UNIT + len(payload) > self._limit:
                return
            tally.write(bytes(-(-len(payload) // self._UNIT)))
        super().put(key, payload)


def _remove_if_ours(folder: str, creator: int) -> None:
    if os.getpid() == creator:
        shutil.rmtree(folder, ignore_errors=True)


class MemoryStore(Store):
    """Up to `limit` bytes. When full it admits no more: every pass uses every image, so evicting gains nothing."""

    def __init__(self, limit: int | None) -> None:
        super().__init__("memory")
        self._room = _default_limit() if limit is None else limit
        self._blobs: dict[bytes, bytes] = {}

    def get(self, key: bytes) -> bytes | None:
        return self._blobs.get(key)

    def put(self, key: bytes, payload: bytes) -> None:
        if len(payload) <= self._room and self._blobs.setdefault(key, payload) is payload:
            self._room -= len(payload)

    def discard(self, key: bytes) -> None:
        self._room += len(self._blobs.pop(key, b""))


def _default_limit() -> int:
    """4 GB, or an eighth of the machine's memory if that is less."""
    with contextlib.suppress(AttributeError, ValueError):
        return min(4 << 30, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 8)
    return 1 << 30
