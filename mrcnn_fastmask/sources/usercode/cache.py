"""The rules under which one of a user's functions, such as `load_mask`, is served from a store."""

from __future__ import annotations

import collections
import contextlib
import logging
import math
import os
import random
import shutil
import tempfile
import time
import weakref
from typing import Any, Callable, Iterable, Iterator

from ...cache.lookup import key_of
from ...cache.store import Store
from ...core import ConfigError, DataError, Recipe, first_few
from ...io import files, images
from ...runtime import locks
from ...runtime.pool import CannotShip
from ..user import blamed, name_of
from .digest import Description
from .watcher import CodeState

_PROBE_TRIES = 64

log = logging.getLogger("mrcnn_fastmask")


class RunStore(Store):
    """A store that lasts as long as the process that made it. Its workers share it."""

    def __init__(self) -> None:
        super().__init__(tempfile.mkdtemp(prefix="fastmask-run-"))
        weakref.finalize(self, _remove_if_ours, self.folder, os.getpid())


def _remove_if_ours(folder: str, creator: int) -> None:
    if os.getpid() == creator:
        shutil.rmtree(folder, ignore_errors=True)


def say_for_this_run(owner: object, method: str, how_to_declare: str) -> None:
    """The log line for results whose inputs are not declared."""
    name = f"{type(owner).__name__}.{method}"
    log.warning("The results of %s are cached for this run only. To keep them, %s.", name, how_to_declare)


class UserMemo:
    """Keys for the results of `compute(image_id)`, which runs code of the dataset `owner`.

    Args:
        compute: Gives a result as bytes that are equal exactly when the results are.
        inputs: Gives the files and folders that `compute` reads for an image.
        what: The user's function, for keys and messages.
    """

    def __init__(
        self,
        owner: Any,
        compute: Callable[[int], bytes],
        inputs: Callable[[int], Any],
        store: Store,
        what: str,
        version: object = None,
    ) -> None:
        self.store = store
        self.probed: set[int] = set()  # images that the check stored, and that nobody has reported yet
        self.owner, self._function, self._inputs = owner, compute, inputs
        self._what, self._version = what, Description(version).digest
        self._state = CodeState(owner)
        self._prefix: bytes | None = None
        self._changed: list[str] = []
        self._twins: dict[int, int] = {}
        self._notes: set[str] = set()  # keys under which the code keeps things in image_info
        self._first_seen: dict[str, files.Signature] = {}
        self._first_run = math.inf
        self._run_token = os.urandom(8)
        self._must_not_differ = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _must_not_differ=True)  # only pool workers receive one

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Around any of the user's code: one thread at a time, and what it changes is not a new setting."""
        with locks.of(self.owner):
            if self._prefix is not None:
                self.look()
            try:
                yield
            finally:
                if self._prefix is not None:
                    self._state.absorb()

    def files_of(self, image_id: int) -> list[tuple[str, str]]:
        """Each declared file: its name below what was declared, and its path."""
        with blamed(self.owner, image_id, "The function that declares inputs"):
            roots = [os.path.abspath(path) for path in files.as_list(self._inputs(image_id))]
        found = []
        for root in roots:
            files.signature(root)  # a mistyped input must not pass for one that never changes
            found += [(path[len(os.path.dirname(root)) :], path) for path in files.files_under(root)]
        return found

    def fingerprint(self, image_id: int) -> bytes:
        """Of all that the result for one image is known to depend on."""
        with locks.of(self.owner):
            self.look()
            if self._prefix is None:
                self.files_of(image_id)  # with an input missing, there is no point in running the code
                if self._must_not_differ:
                    raise CannotShip(f"{first_few(self._changed, 3)} is not the same in a worker; make it an attribute")
                self._twins = _twins(map(self._entry_digest, self.owner.image_info))
                self._prefix = self._survey(image_id)
            prefix = self._prefix
        return prefix + self._twin_part(image_id) + self._image_part(image_id)

    def compute(self, image_id: int) -> bytes:
        """Run the user's code."""
        with self.running():
            return self._compute(image_id)

    def look(self, thorough: bool = False) -> None:
        """Notice changes to the dataset's settings and code."""
        changed = self._state.look(thorough)
        if changed:
            self._prefix, self._changed = None, changed

    def _image_part(self, image_id: int) -> bytes:
        info, inputs = self.owner.image_info[image_id], self.files_of(image_id)
        parts: list[object] = [self._entry_digest(info)]
        parts += [value.identity() for value in info.values() if isinstance(value, Recipe)]
        parts += [(name, files.digest(path)) for name, path in inputs]
        # Code that keeps what it has read may go on using a file's old content. What it makes of a file that was
        # saved since must not be found by a later run.
        newer = [path for _, path in inputs if self._is_newer_than_memory(path)]
        if newer and (self._state.remembers or self._notes):
            parts.append(self._run_token)
        path = str(info.get("path"))
        if os.path.splitext(path)[1].lower() in images.EXTENSIONS:
            with contextlib.suppress(DataError):  # code often reads the photo only for its size
                parts.append(images.header(path))
        return ascii(parts).encode()

    def _entry_digest(self, info: dict[str, Any]) -> bytes:
        return Description({key: info[key] for key in info if key not in self._notes}, self.owner).digest

    def _is_newer_than_memory(self, path: str) -> bool:
        stamp = files.signature(path)
        return self._first_seen.setdefault(path, stamp) != stamp or stamp[1] > self._first_run

    def _compute(self, image_id: int) -> bytes:
        self._first_run = min(self._first_run, time.time_ns())
        keys = set(self.owner.image_info[image_id])
        try:
            return self._function(image_id)
        finally:
            self._notes |= self.owner.image_info[image_id].keys() - keys

    def _twin_part(self, image_id: int) -> bytes:
        return b"%d" % self._twins.get(image_id, 0)

    def _survey(self, wanted: int) -> bytes:
        """Render an image afresh and hold it against the store. Returns the prefix of this run's keys."""
        image_id = self._any_stored(b"".join(self._generation()), wanted)
        fresh = self._compute(image_id)
        # What the code changes as it runs stays out of the key, so the key is certain only now.
        self._state.absorb(forget=True)
        base, generation = self._generation()
        known = self.store.get(self._key(base + generation, image_id))
        other = image_id if known is not None else self._any_stored(base + generation, image_id)
        if other != image_id:
            image_id, fresh = other, self._compute(other)
            known = self.store.get(self._key(base + generation, image_id))
        if known != fresh:
            self._refuse_if_random(image_id, fresh)
            if known is not None:
                log.warning(
                    "%s now gives another result for %s than the cache holds, so the cached results of this "
                    "dataset are discarded. Declare every file that it reads, or change `version` with the rest.",
                    self._what,
                    name_of(self.owner, image_id),
                )
                generation = key_of(generation + fresh)  # not random: forked workers must agree on it
                self.store.offer(key_of(base), generation)
            self.store.offer(self._key(base + generation, image_id), fresh)
            self.probed.add(image_id)
        self._state.absorb()
        return base + generation

    def _generation(self) -> tuple[bytes, bytes]:
        """The digest of the dataset's code and settings, and a token that changes when entries are discarded."""
        base = self._what.encode() + self._version + self._state.digest()
        return base, self.store.get(key_of(base)) or b""

    def _key(self, prefix: bytes, image_id: int) -> bytes:
        return key_of(prefix + self._twin_part(image_id) + self._image_part(image_id))

    def _any_stored(self, prefix: bytes, default: int) -> int:
        """An image that has an entry, another one in each run."""
        count = len(self.owner.image_info)
        # Not the global generator, which belongs to the user.
        for image_id in [*random.Random().sample(range(count), min(count, _PROBE_TRIES)), 0]:
            with contextlib.suppress(DataError):
                if self.store.get(self._key(prefix, image_id)) is not None:
                    return image_id
        return default

    def _refuse_if_random(self, image_id: int, first: bytes) -> None:
        if self._compute(image_id) != first:
            raise ConfigError(
                f"{name_of(self.owner, image_id)}: {self._what} gave two different results for this image, so it "
                "is random, and a cache would freeze one draw. Move the randomness into an augmentation, or use "
                "the dataset without a cache."
            )


def _twins(digests: Iterable[bytes]) -> dict[int, int]:
    """For each image whose entry equals earlier ones, how many: their masks may still differ."""
    seen: collections.Counter[bytes] = collections.Counter()
    twins = {}
    for image_id, digest in enumerate(digests):
        if seen[digest]:
            twins[image_id] = seen[digest]
        seen[digest] += 1
    return twins
