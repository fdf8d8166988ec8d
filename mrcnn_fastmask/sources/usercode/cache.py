"""The rules under which one of a user's methods, such as `load_mask`, is served from a store. In doubt, it misses."""

from __future__ import annotations

import contextlib
import os
import random
import time
from typing import Callable, Iterable, NamedTuple, Union

from ...cache.lookup import key_of
from ...cache.store import Store
from ...cache.temporary import RunStore
from ...core import ConfigError, DataError, first_few, log, user_errors
from ...formats.record import Record
from ...io import files
from ...runtime import locks
from ..base import MatterportDataset, name_of
from . import places
from .digest import Description
from .entries import stamps_of_named_files
from .watcher import watcher_of

PathLike = Union[str, "os.PathLike[str]"]
Inputs = Callable[[int], Union[PathLike, Iterable[PathLike], None]]

_IMAGES_TRIED = 64  # in the search for one that has an entry
_CHECKS = 5  # before code whose every run changes its settings is left uncached
# Code that draws random numbers is run again for each image, and more often at first: a rare flip passes one test.
_EXTRA_TRIALS, _EXTRA_TRIALS_PER_IMAGE = 200, 50

_first_seen: dict[str, files.Signature] = {}  # for the process, as a function's lru_cache is


class UserCode(NamedTuple):
    """A method of a user's dataset, and what is declared of it.

    Attributes:
        inputs: Gives the files and folders that it reads for an image.
        how_to_declare: Empty if `inputs` can be relied on from one run to the next. Else what the user could do.
        version: Anything else that its results depend on.
    """

    dataset: MatterportDataset
    method: str
    inputs: Inputs
    how_to_declare: str = ""
    version: object = None

    def __str__(self) -> str:
        return f"{type(self.dataset).__name__}.{self.method}"

    def declared_paths(self, index: int) -> list[str]:
        """What `inputs` gives, as absolute paths."""
        with locks.of(self.dataset), user_errors(name_of(self.dataset, index), "The function that declares inputs"):
            paths = self.inputs(index)
            paths = [paths] if isinstance(paths, (str, os.PathLike)) else paths
            return [] if paths is None else [os.path.abspath(path) for path in paths]

    def run_store(self) -> RunStore:
        """The store for results whose inputs are not declared."""
        log.warning("The results of %s are cached for this run only. To keep them, %s.", str(self), self.how_to_declare)
        return RunStore()


class Fetched(NamedTuple):
    """A result. `is_new` says that the code has just run for this image, and for no other since."""

    key: bytes
    payload: bytes
    is_new: bool


class CodeCache:
    """The results of `compute(index)`, which runs `code` and gives bytes that are equal exactly when the results are.

    A key is a prefix, for the dataset's code and settings, and a part for the image's entry and its files.

    Attributes:
        stored_by_check: Images that the check of the code stored, and that nobody has reported yet.
        is_in_worker: Whether this is a pool's copy, which is of no use unless it has the original's prefix.
    """

    def __init__(self, code: UserCode, compute: Callable[[int], bytes], store: Store) -> None:
        self.store = store
        self.stored_by_check: set[int] = set()
        self.is_in_worker = False
        self._code, self._compute = code, compute
        self._version = Description(code.version).digest
        self._watcher = watcher_of(code.dataset)
        self._prefix: bytes | None = None
        self._checked: tuple[int, int] | None = None  # the `_moment` for which the prefix holds
        self._repeats: tuple[object, dict[int, int]] = (None, {})  # and the moment that they are of
        self._goes_by_id = True
        self._checked_image: int | None = None
        self._first_settings: bytes | None = None
        self._made_at, self._trials_left = time.time_ns(), _EXTRA_TRIALS
        self._run_token = os.urandom(8)
        self._is_computing = self._has_given_up = False

    def key(self, index: int) -> bytes | None:
        """That of an image's result as things stand, or None if nothing can be cached."""
        index = range(len(self._code.dataset.image_info))[index]
        prefix = self.prefix(index)
        return None if prefix is None else key_of(prefix + self._image_part(index))

    def fetch(self, index: int, must_store: bool = False) -> Fetched:
        """From the store; a miss runs the code. With `must_store`, a store that takes nothing raises."""
        index = range(len(self._code.dataset.image_info))[index]
        prefix = self.prefix(index)
        key = b"" if prefix is None else key_of(prefix + self._image_part(index))
        payload = self.store.get(key) if key else None
        if payload is not None:
            return Fetched(key, payload, is_new=False)
        with locks.of(self._code.dataset):
            if prefix is None:
                return Fetched(key, self._compute(index), is_new=True)
            before = self._watcher.random_state()
            part, payload = self._run(index)
            is_random = self._watcher.random_state() != before and self._is_random(index, payload)
            key = key_of(prefix + part)
            if (self._checked, self._prefix) == (self._moment(), prefix):  # else a setting changed meanwhile
                if is_random:
                    raise self._refusal(index)
                (self.store.put if must_store else self.store.offer)(key, payload)
        return Fetched(key, payload, is_new=True)

    def look_thoroughly(self) -> None:
        """See `Watcher.look`."""
        with locks.of(self._code.dataset):
            self._watcher.look(thorough=True)

    def prefix(self, index: int) -> bytes | None:
        """That of the keys as things stand, or None if nothing can be cached. `index` is the image that is wanted."""
        with locks.of(self._code.dataset):
            if self._has_given_up or self._is_computing:  # the code may ask for masks itself
                return None
            self._watcher.look()
            if self.is_in_worker:
                self._check_worker()
            elif self._checked != self._moment():
                self._files_of(index)  # with an input missing, there is no point in running the code
                self._prefix = next(filter(None, (self._check(index) for _ in range(_CHECKS))), None)
                if self._prefix is None:
                    if self._is_random(index, self._run(index)[1]):
                        raise self._refusal(index)
                    message = "%s is not cached: %s changes whenever it runs, and may be a setting."
                    log.warning(message, str(self._code), first_few(self._watcher.changed, 3))
                self._checked, self._has_given_up = self._moment(), self._prefix is None
            return self._prefix

    def _check_worker(self) -> None:
        """What cannot be seen, such as a library's setting, may differ too. So one image is rendered again."""
        if self._checked != self._moment():
            raise ConfigError(
                f"{first_few(self._watcher.changed, 3)} is not the same in a worker; make it an attribute."
            )
        if self._checked_image is not None:
            part, fresh = self._run(self._checked_image)
            if self.store.get(key_of((self._prefix or b"") + part)) not in (None, fresh):
                raise ConfigError(f"{self._code} gives another result in a worker; keep its settings in attributes.")
            self._checked_image = None

    def _moment(self) -> tuple[int, int]:
        return self._watcher.changes, len(self._code.dataset.image_info)

    def _check(self, wanted: int) -> bytes | None:
        """Run the code afresh and hold the result against the store. None if a setting changed meanwhile."""
        moment = self._moment()
        if self._repeats[0] != moment:
            self._repeats = (moment, self._watcher.entries.repeats())
            self._goes_by_id = places.goes_by_id(self._code.dataset)
            if places.names_all_images(self._code.dataset):
                self._watcher.expect_reads_of_other_entries()
        index = self._any_stored(wanted)
        part, fresh = self._run(index)
        if self._watcher.may_learn_more():
            with contextlib.suppress(DataError):
                self._run((index + 1) % moment[1])
        self._share_reads_of_other_entries()
        # What the code changes as it runs stays out of the key, so the key is certain only now.
        other = self._any_stored(index) if self._stored(index) is None else index
        if (other, self._image_part(other)) != (index, part):
            index, (part, fresh) = other, self._run(other)
        known, (settings, generation) = self._stored(index), self._settings()
        is_random = known != fresh and self._is_random(index, fresh)
        if self._moment() != moment:
            return None
        if is_random:
            raise self._refusal(index)
        if known not in (None, fresh):
            log.warning(
                f"{self._code} now gives another result for {name_of(self._code.dataset, index)} than the cache holds, "
                "so its results are discarded. Declare every file that it reads, or change `version` with the rest."
            )
            generation = key_of(generation + fresh)  # not random: forked workers must agree on it
            self.store.offer(key_of(settings), generation)
        if known != fresh:
            self.store.offer(key_of(settings + generation + part), fresh)
            self.stored_by_check.add(index)
        if self._first_settings is None:
            self._warn_of_the_unseen(index)
        self._first_settings, self._checked_image = self._first_settings or settings, index
        return settings + generation

    def _warn_of_the_unseen(self, index: int) -> None:
        unseen = self._watcher.unseen() + Description(self._code.dataset.image_info[index], self._code.dataset).unseen
        if unseen:
            message = "The results of %s are cached for this run only: the content of %s cannot be seen. To keep them, "
            log.warning(message + "let that code make the object.", str(self._code), first_few(sorted(set(unseen)), 3))

    def _share_reads_of_other_entries(self) -> None:
        """With later runs, which would else look under the wrong keys until they reach the image that shows it."""
        key = key_of(b"reads other entries" + self._watcher.digest())
        if self.store.get(key):
            self._watcher.expect_reads_of_other_entries()
        elif self._watcher.all_entries:
            self.store.offer(key, b"yes")

    def _settings(self) -> tuple[bytes, bytes]:
        """The digest of the dataset's code and settings, and a token that changes when entries are discarded."""
        settings = b"code 4" + self._code.method.encode() + self._version + self._watcher.digest()
        settings += self._watcher.all_entries
        if self._watcher.remembers and self._first_settings not in (None, settings):
            settings += self._run_token  # what the code made of the old settings may live on in it
        return settings, self.store.get(key_of(settings)) or b""

    def _stored(self, index: int) -> bytes | None:
        return self.store.get(key_of(b"".join([*self._settings(), self._image_part(index)])))

    def _any_stored(self, default: int) -> int:
        """An image that has an entry, another one in each run."""
        count = len(self._code.dataset.image_info)
        for index in [*random.Random().sample(range(count), min(count, _IMAGES_TRIED)), 0]:
            with contextlib.suppress(DataError):
                if self._stored(index) is not None:
                    return index
        return default

    def _is_random(self, index: int, first: bytes) -> bool:
        for _ in range(1 + min(self._trials_left, _EXTRA_TRIALS_PER_IMAGE)):
            before = self._watcher.random_state()
            if self._run(index)[1] != first:
                return True
            if self._watcher.random_state() == before:  # it draws nothing, or seeds what it draws from
                break
            self._trials_left = max(0, self._trials_left - 1)
        return False

    def _refusal(self, index: int) -> ConfigError:
        """Also discards what was stored: those images may only have been lucky."""
        self.store.offer(key_of(self._settings()[0]), os.urandom(16))
        self._checked = None
        return ConfigError(
            f"{name_of(self._code.dataset, index)}: {self._code.method} gave two different results for this image, so "
            "it is random, and a cache would freeze one draw. Move the randomness into an augmentation, or use the "
            "dataset without a cache."
        )

    def _run(self, index: int) -> tuple[bytes, bytes]:
        """The image's part of the key, and the result that goes with it."""
        self._is_computing = True
        try:
            return files.unchanged_during(
                lambda: self._compute(index),
                lambda: self._image_part(index),
                name_of(self._code.dataset, index),
                lambda: [path for _, path in self._files_of(index)],
            )
        finally:
            self._is_computing = False

    def _files_of(self, index: int) -> list[tuple[str, str]]:
        """Each declared file: its name below what was declared, and its path."""
        found = []
        for root in self._code.declared_paths(index):
            files.signature(root)  # a mistyped input must not pass for one that never changes
            found += [(path[len(os.path.dirname(root)) :], path) for path in files.files_under(root)]
        return found

    def _image_part(self, index: int) -> bytes:
        info, inputs = dict(self._code.dataset.image_info[index]), self._files_of(index)
        parts: list[object] = [
            f"at {index}" if self._goes_by_id else self._repeats[1].get(index, 0),
            self._watcher.entries.digest(index),
        ]
        parts += [value.identity() for value in info.values() if isinstance(value, Record)]
        parts += [(name, files.digest(path)) for name, path in inputs]
        # Code that keeps what it has read may go on using a file's old content. What it makes of a file that was
        # saved since must not be found by a later run.
        if [path for _, path in inputs if self._is_newer_than_memory(path)] and self._watcher.remembers:
            parts.append(self._run_token)
        # The code may well read the photo, and any other file that the entry names, without a word.
        parts += stamps_of_named_files(info, {path for _, path in inputs})
        return ascii(parts).encode()

    def _is_newer_than_memory(self, path: str) -> bool:
        stamp = files.signature(path)
        return _first_seen.setdefault(path, stamp) != stamp or stamp[1] > self._made_at
