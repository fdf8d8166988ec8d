"""Measuring and deleting the cache's own files, and never any other."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Iterable, Iterator, NamedTuple

from . import store

_ABANDONED_AFTER = 3600  # seconds; a younger unfinished file may have a live writer


class Usage(NamedTuple):
    """A number of files and their bytes."""

    files: int
    size: int


class _File(NamedTuple):
    last_use: float
    size: int
    path: str
    key: bytes | None  # None while unfinished


def usage(folder: str) -> Usage:
    """What the cache holds."""
    sizes = [file.size for file in _own_files(folder)]
    return Usage(len(sizes), sum(sizes))


def clear(folder: str) -> Usage:
    """Delete every entry. Returns what was deleted."""
    deleted = _delete(_own_files(folder))
    for subfolder in _own_folders(folder):
        with contextlib.suppress(OSError):  # it stays if anything else is in it
            os.rmdir(subfolder)
    return deleted


def prune(folder: str, unused_days: float, max_bytes: float) -> Usage:
    """Delete what is damaged, abandoned or long unused, then the least recently used above `max_bytes`."""
    now = time.time()
    doomed = []
    room = max_bytes
    for file in sorted(_own_files(folder), reverse=True):
        age = now - file.last_use
        if file.key is None:
            keep = age < _ABANDONED_AFTER
        elif age < unused_days * store.DAY and not _is_damaged(file.path, file.key):
            room -= file.size
            keep = room >= 0
        else:
            keep = False
        if not keep:
            doomed.append(file)
    return _delete(doomed)


def _is_damaged(path: str, key: bytes) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return store.unwrap(key, file.read()) is None
    return False


def _own_folders(folder: str) -> list[str]:
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as items:
        return [i.path for i in items if store.FOLDER_NAME.fullmatch(i.name) and i.is_dir(follow_symlinks=False)]
    return []


def _own_files(folder: str) -> Iterator[_File]:
    for subfolder in _own_folders(folder):
        for item in list(os.scandir(subfolder)):
            name = store.FILE_NAME.fullmatch(item.name)
            if name and item.is_file(follow_symlinks=False):
                with contextlib.suppress(FileNotFoundError):  # its writer has renamed it since
                    status = item.stat()
                    key = None if name["unfinished"] else bytes.fromhex(name["key"])
                    yield _File(status.st_mtime, status.st_size, item.path, key)


def _delete(doomed: Iterable[_File]) -> Usage:
    sizes = []
    for file in doomed:
        with contextlib.suppress(FileNotFoundError):
            os.remove(file.path)
            sizes.append(file.size)
    return Usage(len(sizes), sum(sizes))
