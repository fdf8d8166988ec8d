"""Watching a user's dataset for changes, and telling its settings from what its own code keeps as it runs."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import pickle
import sys
import time
import weakref
from types import FrameType
from typing import Callable, ContextManager, Iterator

import numpy as np

from ...runtime import generators, locks
from ..base import MatterportDataset
from .digest import Description, is_blank
from .entries import Entries
from .places import OF_ALL_IMAGES
from .reach import ABSENT, Namespace, Slot, is_users, length_of, reachable
from .reads import Reads
from .writes import written_by

_PATIENCE = 100  # large values are described again once this many times the time that it takes has passed
_TRACED_CALLS = 8  # after each change

_watchers: weakref.WeakValueDictionary[int, Watcher] = weakref.WeakValueDictionary()
_calls = [0]  # of any dataset's code


def watcher_of(dataset: MatterportDataset) -> Watcher:
    """The dataset's one watcher. Two would each take what the other's calls change for a new setting."""
    with locks.named("watchers"):
        return _watchers.setdefault(id(dataset), Watcher(dataset))


def running(dataset: MatterportDataset, index: int, method: str) -> ContextManager[None]:
    """To be put around each call of a dataset's code. It does little unless something of that dataset is cached."""
    _calls[0] += 1
    watcher = _watchers.get(id(dataset))
    return contextlib.nullcontext() if watcher is None else watcher.running(index, method)


class Watcher:
    """A digest of the dataset's code and settings. Callers hold the dataset's lock.

    What the code itself writes, such as a counter, a memo or a handle, is no new setting: the digest keeps the value
    that it was given. That a value changes during a call does not make it the code's own, since another thread may
    have set it. So it must also be written by a function that the calling thread ran.

    Attributes:
        changes: How often a setting has changed. `changed` names those that did so last.
        remembers: Whether the code may keep more than a count from call to call, and so may outlast an edit.
        all_entries: A digest of `image_info` if the code reads the entries of other images, and else empty.
    """

    def __init__(self, dataset: MatterportDataset) -> None:
        self.changes, self.remembers = 0, False
        self.changed: list[str] = []
        self.entries, self.all_entries = Entries(dataset), b""
        self._dataset = dataset
        self._reads = Reads()
        self._list: Slot | None = None  # `image_info`, once one image's result may depend on all of it
        self._slots: dict[str, Slot] = {}
        self._digests: dict[str, bytes] = {}  # of the slots that are not the code's own
        self._given: dict[str, bytes] = {}  # of those that are, before it wrote to them, if that can matter
        self._written: set[str] = set()
        self._own: set[str] = set()
        self._partly_own: set[str] = set()  # it writes only some of their keys or attributes
        self._scratch: set[str] = set()  # it counts in them or overwrites them, so no value from outside lasts
        self._buffers: set[str] = set()  # they change in place also where we do not see the call
        self._ran: dict[int, FrameType] = {}
        self._calls_to_trace = self._depth = self._calls_seen = 0
        self._outline: object = None
        self._next_full_scan = 0.0

    def __getstate__(self) -> tuple[dict[str, object], set[str]]:
        modules = {str(slot.namespace.get("__name__", "__main__")) for slot in self._slots.values()}
        return {**vars(self), "_slots": {}, "_list": None, "_outline": None, "_ran": {}, "_depth": 0}, modules

    def __setstate__(self, state: tuple[dict[str, object], set[str]]) -> None:
        vars(self).update(state[0])
        _watchers[id(self._dataset)] = self
        for name in state[1]:  # the code may import them only as it runs
            with contextlib.suppress(ImportError):
                importlib.import_module(name)

    def digest(self) -> bytes:
        """Of every setting, as of the last `look`."""
        return hashlib.sha256(ascii(sorted([*self._digests.items(), *self._given.items()])).encode()).digest()

    def expect_reads_of_other_entries(self) -> None:
        """Count all entries from now on, without waiting for the image whose code reads them."""
        self._reads.of_others = True
        self._follow_entries(thorough=False)

    def unseen(self) -> list[str]:
        """The kinds of the settings whose digests hold for this run only."""
        return [
            kind for name in self._digests.keys() & self._slots.keys() for kind in self._slots[name].description.unseen
        ]

    def random_state(self) -> object:
        """A value that changes when the code draws from a global generator, or from one that it holds."""
        held = [generator for slot in self._slots.values() for generator in slot.description.generators]
        with contextlib.suppress(NotImplementedError):  # SystemRandom has no state
            return generators.state(), pickle.dumps(held)
        return object()

    def may_learn_more(self) -> bool:
        """Whether a call for another image may show more: `self.last = index` changes nothing for image 0."""
        settled = self._own.union(self._partly_own).difference(self._given)
        claimed = {slot.key for name, slot in self._slots.items() if name in settled}
        return any(slot.key in self._written and slot.key not in claimed for slot in self._slots.values())

    def look(self, thorough: bool = False) -> None:
        """Notice changes. Only a thorough look is sure to see an edit inside a large value that keeps its length."""
        if self._depth:
            self._after_call("")
            return
        started = time.monotonic()
        thorough |= started > self._next_full_scan
        if _calls[0] > self._calls_seen + 1:  # train and val share their class and their globals
            self._follow_own({name for name in self._own if not name.startswith("self.")})
        self._calls_seen = _calls[0]
        edited = {name for name in self._own - self._scratch if name in self._slots and self._is_edited(name, thorough)}
        if thorough or edited or not self._seems_unchanged():
            self._own -= edited
            self._given = {name: digest for name, digest in self._given.items() if name not in edited}
            self._note(
                self._scan(lambda name, slot: name in edited or (thorough and (slot.is_stale or name not in self._own)))
            )
        self._follow_entries(thorough)
        if thorough:
            self._next_full_scan = started + max(1, _PATIENCE * (time.monotonic() - started))

    @contextlib.contextmanager
    def running(self, index: int, method: str) -> Iterator[None]:
        """Around one call of the dataset's code."""
        with locks.of(self._dataset):
            self.look()
            given_entry, tracer = self.entries.digest(index), sys.gettrace()
            is_traced = self._calls_to_trace > 0 and not self._depth
            noticing = contextlib.nullcontext() if self._depth else self._reads.noticing(self._dataset, index)
            self._depth += 1
            if is_traced:  # for this thread alone, and only as functions are entered
                self._calls_to_trace -= 1
                sys.settrace(lambda frame, *_: self._ran.update({id(frame.f_code): frame}))
            try:
                with noticing:
                    yield
            finally:
                if is_traced:
                    sys.settrace(tracer)
                self._depth -= 1
                self._after_call(method)
                self.remembers |= self.entries.follow(index, given_entry, self._written)
                if self._list is None and not self._depth:
                    self._follow_entries(thorough=False)

    def _follow_entries(self, thorough: bool) -> None:
        """If the code reads the entries of other images, all entries are settings."""
        if not self._reads.of_others:
            return
        old, now = self._list, self._dataset.image_info
        is_same = old is not None and old.value is now and old.length == length_of(now)
        if old is not None and is_same and not thorough and (not old.is_cheap or old.description.surely_fits(now)):
            return
        self._list = Slot({}, "image_info", now, length_of(now), Description(now, self._dataset))
        if old is None or thorough or old.description.digest != self._list.description.digest:
            before, self.all_entries = self.all_entries, self.entries.digest_of_all()
            self._note({"image_info"} if before != self.all_entries else set())

    def _after_call(self, method: str) -> None:
        ran, self._ran, self._calls_seen = self._ran, {}, _calls[0]
        for frame in ran.values():
            if frame.f_code.co_name != "<module>" and is_users(frame.f_globals.get("__name__"), self._dataset):
                self._written |= written_by(frame.f_code)
                self._reads.of_others |= not OF_ALL_IMAGES.isdisjoint(frame.f_code.co_names)
        self._follow_own(self._own)
        if not ran and self._seems_unchanged():
            return
        before, written, partly_own = self._slots, self._written, set(self._partly_own)
        changed = self._scan(
            lambda name, slot: (
                name not in self._own and not written.isdisjoint([slot.key, *slot.description.attributes])
            )
        )
        for name in changed & self._slots.keys():
            self._claim(name, before.get(name), method)
        if partly_own != self._partly_own or changed & self._own:
            changed |= self._scan(lambda name, slot: name in self._partly_own)
        self._note(changed - self._own)

    def _claim(self, name: str, before: Slot | None, method: str) -> None:
        """Take a slot that changed during a call for the code's own, in part or in whole, if the code writes it."""
        slot, tallies = self._slots[name], {key[:-2] for key in self._written if key.endswith("+=")}
        is_in_place = before is not None and before.value is slot.value
        if name in self._partly_own and before is not None and is_in_place and before.length == slot.length:
            return
        rest = Description(slot.value, self._dataset, self._written).digest if is_in_place else None
        if rest is not None and rest != slot.description.digest:
            self._partly_own.add(name)
            is_tally = rest == Description(slot.value, self._dataset, tallies).digest
        elif slot.key in self._written:
            self._own.add(name)
            is_tally = slot.key in tallies
        else:
            return
        if is_tally:
            self._scratch.add(name)
            return
        self.remembers = True
        self._buffers.update([name] if method == "load_image" or isinstance(slot.value, np.ndarray) else [])
        if before is not None and not is_blank(before.value if not is_in_place else before.length):
            self._given.setdefault(name, before.description.digest)

    def _follow_own(self, names: set[str]) -> None:
        """Take in what the code has done to its own slots. A growing memo is not described on every call."""
        for name in (names - self._scratch) & self._slots.keys():
            old = self._slots[name]
            value = old.namespace.get(old.key, ABSENT)
            if old.is_rebound() or (old.is_cheap and name not in self._buffers):
                self._slots[name] = new = self._slot(name, old.namespace, old.key)
                if old.is_rebound() and not is_blank(old.value) and new.description.digest != old.description.digest:
                    self._scratch.add(name)
                    self._given.pop(name, None)
            elif length_of(value) != old.length:
                self._slots[name] = old._replace(length=length_of(value), is_stale=name not in self._buffers)

    def _note(self, changed: set[str]) -> None:
        if changed:
            self.changes += 1
            self.changed = sorted(name.lstrip(".") for name in changed)
            self._calls_to_trace = _TRACED_CALLS

    def _current_outline(self) -> object:
        return type(self._dataset), set(vars(self._dataset)), len(sys.modules)

    def _seems_unchanged(self) -> bool:
        return self._current_outline() == self._outline and not any(map(self._is_edited, self._digests))

    def _is_edited(self, name: str, thorough: bool = False) -> bool:
        slot = self._slots[name]
        if slot.is_rebound() or (name in self._buffers and name in self._own):
            return slot.is_rebound()
        if length_of(slot.value) != slot.length:
            return True
        is_described = slot.is_cheap or (thorough and not slot.is_stale)
        if not is_described or slot.description.surely_fits(slot.value):
            return False
        return self._slot(name, slot.namespace, slot.key).description.digest != slot.description.digest

    def _slot(self, name: str, namespace: Namespace, key: str) -> Slot:
        value, left_out = namespace.get(key, ABSENT), self._written if name in self._partly_own else ()
        return Slot(namespace, key, value, length_of(value), Description(value, self._dataset, left_out))

    def _scan(self, is_doubted: Callable[[str, Slot], bool]) -> set[str]:
        """Bring the digests up to date, and give the names whose digest changed. Large values are seldom described."""

        def look_at(name: str, namespace: Namespace, key: str) -> Slot:
            value, old = namespace.get(key, ABSENT), self._slots.get(name)
            if old is None or is_doubted(name, old):
                return self._slot(name, namespace, key)
            is_same = old.value is value and old.length == length_of(value) and not old.is_cheap
            return old if is_same or name in self._own else self._slot(name, namespace, key)

        self._outline = self._current_outline()
        self._slots = reachable(self._dataset, look_at)
        self.remembers |= any(slot.description.remembers for slot in self._slots.values())
        before = self._digests
        self._digests = {name: slot.description.digest for name, slot in self._slots.items() if name not in self._own}
        return {name for name, _ in before.items() ^ self._digests.items()}
