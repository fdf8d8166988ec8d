"""Reading users' files, and remembering what was read for as long as a file is unchanged."""

from __future__ import annotations

import contextlib
import filecmp
import functools
import hashlib
import marshal
import os
import re
import shutil
import stat
import tempfile
import time
from typing import IO, Callable, Iterable, Iterator, Sequence, Tuple, TypeVar

from ..core import DataError, bad_data, limits

T = TypeVar("T")
Signature = Tuple[int, int, int, int]

_SECOND = 1_000_000_000
_QUIET_SECONDS = 1.0  # a file that was written this recently may be half of what is being saved
_PATIENCE_SECONDS = 5.0  # for a file that cannot be read, and has stopped changing
_STRAY_NAMES = frozenset({"thumbs.db", "desktop.ini", "__macosx", "__pycache__"})

_names_seen: dict[str, tuple[str, ...]] = {}


def unreadable(path: str, error: Exception) -> DataError:
    """The error for a file that the system or a decoder would not read."""
    if isinstance(error, (FileNotFoundError, NotADirectoryError)):
        return bad_data(
            "missing-file", path, "The file does not exist.", "Restore it, or correct the path that names it."
        )
    return bad_data(
        "unreadable-file",
        path,
        f"The file cannot be read ({type(error).__name__}: {error}).",
        "Check its permissions and its format, or save it again.",
    )


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Blame `path` for what goes wrong inside. Decoders raise almost any type on a damaged file."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        raise unreadable(path, error) from error


def signature(path: str) -> Signature:
    """What changes when a file is written, replaced or touched."""
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def is_settled(stamp: Signature) -> bool:
    """Whether a later write would show in the signature: a second one in the same clock tick would not."""
    now = time.time_ns()
    if now - 3 * _SECOND > max(stamp[0], stamp[1]):
        return True
    # Whole seconds betray a coarse file system. FAT's tick is two seconds; a kernel's is at most 16 ms.
    return all(abs(now - at) > (_SECOND // 10 if at % _SECOND else 3 * _SECOND) for at in stamp[:2])


def stamp_of(paths: Iterable[str]) -> bytes | None:
    """Bytes that change when one of the files does, or comes or goes. None if one is too young to tell."""
    stamps: list[Signature | None] = []
    for path in paths:
        try:
            stamps.append(signature(path))
        except DataError:
            stamps.append(None)
    return marshal.dumps(stamps, 2) if all(map(is_settled, filter(None, stamps))) else None


def once_saved(path: str) -> Signature:
    """Wait for a file that is being saved: half a CSV or YOLO file reads well, and lacks objects."""
    for _ in range(600):
        stamp = signature(path)
        if all(abs(time.time_ns() - at) >= _QUIET_SECONDS * _SECOND for at in stamp[:2]):
            return stamp
        time.sleep(0.1)
    raise _unstable(path)


def _unstable(path: str) -> DataError:
    fix = "Wait until they are saved, and do not declare as an input a file that rendering writes."
    return bad_data("unstable-file", path, "The files behind it changed each time they were read.", fix)


def unchanged_during(
    read: Callable[[], T], fingerprint: Callable[[], bytes], path: str, inputs: Callable[[], Sequence[str]] = tuple
) -> tuple[bytes, T]:
    """A fingerprint and a result that belong together. An error names `path`.

    A file that is saved between hashing and reading would put a new result under the old fingerprint, to be served
    when the edit is undone. So the `inputs` are looked at again afterwards.
    """
    for _ in range(3):
        before = fingerprint(), list(map(signature, inputs()))
        result = read()
        if (fingerprint(), list(map(signature, inputs()))) == before:
            return before[0], result
    raise _unstable(path)


def patiently(read: Callable[[], T]) -> T:
    """`read()`, for files that were good before. If it fails, they are taken to be in the middle of being saved."""
    stamps, deadline = None, 0.0
    while True:
        try:
            return read()
        except DataError as error:
            now = [signature(finding.path) for finding in error.findings if os.path.isfile(finding.path)]
            if now != stamps:
                stamps, deadline = now, time.monotonic() + _PATIENCE_SECONDS
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.25)


def cached_until_changed(read: Callable[..., T]) -> Callable[..., T]:
    """Decorate `read(path, *options)`, so that it costs one stat while the file is unchanged."""
    results: dict[str, tuple[Signature, tuple[object, ...] | None, T]] = {}

    @functools.wraps(read)
    def lookup(path: str, *options: object) -> T:
        stamp = signature(path)
        known = results.get(path)
        if known is not None and known[0] == stamp and known[1] == options:
            return known[2]
        if known is not None and known[0] != stamp and not os.path.isdir(path):
            stamp = once_saved(path)
        settled = is_settled(stamp)  # asked before the read, which may outlast the tick
        result = read(path, *options)
        results[path] = (stamp, options if settled else None, result)
        return result

    return lookup


@cached_until_changed
def digest(path: str) -> bytes:
    """A hash of the file's bytes."""
    limits.check(signature(path)[2], limits.FILE_BYTES, "bytes", path)  # else hashing would delay its refusal
    hasher = hashlib.sha256()
    with reading(path), open(path, "rb", buffering=0) as file:
        for block in iter(lambda: file.read(1 << 16), b""):
            hasher.update(block)
    return hasher.digest()[:16]


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Write a uniquely named sibling, and rename it at the end: nobody sees half a file, and a failure leaves none."""
    unfinished = f"{path}.{os.urandom(8).hex()}.tmp"
    try:
        with open(unfinished, "xb") as file:
            yield file
        os.replace(unfinished, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.remove(unfinished)
        if isinstance(error, OSError) and error.filename == unfinished:
            error.filename = path
        raise


@contextlib.contextmanager
def saving(path: str) -> Iterator[IO[bytes]]:
    """Write a file that the user named, once all of it is there. Links, pipes, its mode and its owner stay."""
    target, status = os.path.realpath(path), os.stat(path) if os.path.exists(path) else None
    stream = None if status is None else next((fd for fd in (1, 2) if _is_open_as(status, fd)), None)
    is_descriptor = stream is not None or re.match(r"/(dev/fd|proc)/", os.path.abspath(path))
    is_plain = status and stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and os.access(target, os.W_OK)
    if not status or (is_plain and not is_descriptor and status.st_uid == getattr(os, "geteuid", int)()):
        with replacing(target) as file:
            if status:
                shutil.copymode(target, file.name)
            yield file
    else:
        with tempfile.TemporaryFile() as spool:
            yield spool
            spool.seek(0)
            # Opening /dev/stdout anew would lose the place in the file that the shell is writing.
            with open(path if stream is None else os.dup(stream), "ab" if is_descriptor else "wb") as file:
                shutil.copyfileobj(spool, file)


def _is_open_as(status: os.stat_result, descriptor: int) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(status, os.fstat(descriptor))
    return False


def is_stray(name: str) -> bool:
    """Whether a file or folder is one that systems and editors leave among data, such as `.DS_Store`."""
    return name.startswith(".") or name.lower() in _STRAY_NAMES


@cached_until_changed
def names_in(folder: str) -> tuple[str, ...]:
    """The sorted names in a folder, without strays."""
    deadline = min(signature(folder)[0] / _SECOND, time.time()) + _QUIET_SECONDS
    while True:
        with reading(folder):
            names = tuple(sorted(name for name in os.listdir(folder) if not is_stray(name)))
        # Some editors save a file by moving it away and writing a new one.
        if time.time() >= deadline or set(names).issuperset(_names_seen.get(folder, ())):
            _names_seen[folder] = names
            return names
        time.sleep(0.05)


@cached_until_changed
def _hidden_names_in(folder: str) -> tuple[str, ...]:
    """Without what is surely no data."""
    with reading(folder):
        names = sorted(name for name in os.listdir(folder) if name.startswith("."))
    return tuple(name for name in names if name not in (".git", ".DS_Store") and not name.startswith("._"))


def files_under(path: str) -> Iterator[str]:
    """`path` itself if it is a file, else every file below it, hidden ones too. Nothing if it is absent."""
    try:
        is_folder = stat.S_ISDIR(os.stat(path).st_mode)
    except OSError:
        return
    if is_folder:
        for name in (*names_in(path), *_hidden_names_in(path)):
            yield from files_under(os.path.join(path, name))
    else:
        yield path


def is_copy(first: str, second: str) -> bool:
    """Whether two paths lead to the same bytes."""
    with contextlib.suppress(OSError):
        return os.path.samefile(first, second) or filecmp.cmp(first, second, shallow=False)
    return False


def stem_of(path: str) -> str:
    """A file's name without its last extension."""
    return os.path.splitext(os.path.basename(path))[0]
