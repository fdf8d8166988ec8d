"""Replacing a saved data set in one step, and never a file that is not ours as we wrote it."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import zlib
from typing import Collection, Iterable, Iterator

from ..core import ConfigError, first_few
from ..io import files
from ..runtime import locks

CONFIG, _MANIFEST, _STAGE = "dataset.yaml", ".fastmask-saved.json", ".fastmask-saving"
_SYSTEMS_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")
_CHUNK = 1 << 24


class Stage:
    """A hidden folder inside the target, in which the new files wait. Any thread may add one.

    `earlier` are the files of the save that it replaces.
    """

    def __init__(self, folder: str, earlier: Collection[str]) -> None:
        self.earlier = earlier
        self.folder, self._new = folder, os.path.join(folder, _STAGE, "new")
        self._stamps: dict[str, str] = {}

    def put(self, path: str, content: bytes) -> None:
        """`path` is relative, with forward slashes. With one at its end it is an empty folder."""
        self._write(path, [content])

    def copy(self, path: str, original: str) -> int:
        """As `put`, of a file that may be larger than memory. Gives its size."""
        self._write(path, _chunks(original))
        return os.path.getsize(os.path.join(self._new, path))

    def _write(self, path: str, chunks: Iterable[bytes]) -> None:
        target = os.path.join(self._new, path)
        if not os.path.isdir(os.path.dirname(target)):
            os.makedirs(os.path.dirname(target), exist_ok=True)
        if not path.endswith("/"):
            with open(target, "xb") as file:
                self._stamps[path] = _stamp(chunk for chunk in chunks if file.write(chunk))

    def publish(self) -> None:
        """The config goes first and comes back last. Until then the manifest allows for the old files and the new."""
        new, old = sorted(os.listdir(self._new), key=CONFIG.__eq__), os.path.join(self.folder, _STAGE, "old")
        known, tops = _replaceable(self.folder, new)
        both = {
            path: [*known.get(path, ()), *filter(None, [self._stamps.get(path)])] for path in {*known, *self._stamps}
        }
        _write_manifest(self.folder, both, is_complete=False)
        os.mkdir(old)
        for name in sorted(tops, key=CONFIG.__ne__):
            os.rename(os.path.join(self.folder, name), os.path.join(old, name))
        for name in new:
            os.rename(os.path.join(self._new, name), os.path.join(self.folder, name))
        _write_manifest(self.folder, {path: [stamp] for path, stamp in self._stamps.items()}, is_complete=True)


@contextlib.contextmanager
def staging(folder: str, names: Collection[str]) -> Iterator[Stage]:
    """`names` are some of the files and folders that will be written, so that most refusals come before the work."""
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise ConfigError(f"{folder}: It is a file. Give a new folder.")
    is_new, stage = not os.path.exists(folder), os.path.join(folder, _STAGE)
    os.makedirs(folder, exist_ok=True)
    with locks.on_folder(folder):
        earlier, _ = _replaceable(folder, names)
        splits = sorted({path.partition("/")[0] for path in earlier if path.endswith(f"/{CONFIG}")}.difference(names))
        if splits:
            raise ConfigError(
                f"{folder}: It holds the split {first_few(splits)}, which would be lost. Give a new folder."
            )
        shutil.rmtree(stage, ignore_errors=True)  # that of a run that was killed
        try:
            yield Stage(folder, earlier)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
            if is_new and not os.listdir(folder):
                os.rmdir(folder)


def _replaceable(folder: str, names: Collection[str]) -> tuple[dict[str, list[str]], set[str]]:
    """The manifest's files, and what lies at the top of the folder and has to go. Raises unless all of that is ours."""
    known: dict[str, list[str]] = {}
    path, is_complete = os.path.join(folder, _MANIFEST), False
    if os.path.exists(path):
        with files.reading(path), open(path, "rb") as file:
            document = json.load(file)
            known, is_complete = dict(document["files"]), document["complete"]
    wanted = {name.casefold() for name in (*names, *(path.partition("/")[0] for path in known))}
    tops = {name for name in os.listdir(folder) if name.casefold() in wanted}
    present = {path for top in tops for path in _files_under(folder, top)}
    foreign = sorted(path for path in present - known.keys() if os.path.basename(path) not in _SYSTEMS_FILES)
    if foreign:
        raise ConfigError(f"{folder}: It holds {first_few(foreign, 3)}, which we did not write. Give a new folder.")
    changed = [
        path
        for path in sorted(known)
        if (
            _stamp(_chunks(os.path.join(folder, path))) not in known[path]
            if path in present
            else is_complete and present
        )
    ]
    if changed:
        raise ConfigError(f"{folder}: {first_few(changed, 3)} has been corrected or removed since. Give a new folder.")
    return known, tops


def _files_under(folder: str, path: str) -> Iterator[str]:
    """A link counts as a file that is not ours."""
    full = os.path.join(folder, path)
    if os.path.islink(full):
        yield f"{path} (a link)"
    elif os.path.isdir(full):
        yield from (found for name in os.listdir(full) for found in _files_under(folder, f"{path}/{name}"))
    else:
        yield path


def _write_manifest(folder: str, stamps: dict[str, list[str]], is_complete: bool) -> None:
    with files.replacing(os.path.join(folder, _MANIFEST)) as file:
        file.write(json.dumps({"version": 1, "complete": is_complete, "files": stamps}, sort_keys=True).encode())


def _chunks(path: str) -> Iterator[bytes]:
    with files.reading(path), open(path, "rb") as file:
        yield from iter(lambda: file.read(_CHUNK), b"")


def _stamp(chunks: Iterable[bytes]) -> str:
    size = checksum = 0
    for chunk in chunks:
        size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    return f"{size} {checksum:08x}"
