"""Watching a user's dataset for changes, and telling its settings from what its own code keeps as it runs."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import numbers
import sys
import time
import weakref
from types import FrameType
from typing import Callable, ContextManager, Iterator

from ...runtime import locks
from ..base import MatterportDataset
from .digest import Description
from .reach import ABSENT, Namespace, Slot, is_users, length_of, reachable
from .writes import written_by

_PATIENCE = 100  # large values are described again once this many times the time that it takes has passed
_TRACED_CALLS = 8  # after each change

_watchers: weakref.WeakValueDictionary[int, Watcher] = weakref.WeakValueDictionary()


def watcher_of(dataset: MatterportDataset) -> Watcher:
    """The dataset's one watcher. Two would each take what the other's calls change for a new setting."""
    with locks.user_code():
        return _watchers.setdefault(id(dataset), Watcher(dataset))


def running(dataset: MatterportDataset, index: int, method: str) -> ContextManager[None]:
    """To be put around each call of a dataset's code. It does nothing unless something of that dataset is cached."""
    watcher = _watchers.get(id(dataset))
    return contextlib.nullcontext() if watcher is None else watcher.running(index, method)


class Watcher:
    """A digest of the dataset's code and settings. Callers hold the lock of user code.

    A counter, a memo or a handle opened on first use says nothing about the masks, and stays out of the digest. That
    a value changes during a call does not make it one of those, since another thread may have set it. So it must also
    be written by a function that the calling thread ran.

    Attributes:
        changes: How often a setting has changed. `changed` names those that did so last.
        notes: The keys under which the code keeps things in `image_info`.
        remembers: Whether the code keeps more than a number from call to call, and so may outlast an edit.
        hands_over: Whether `load_image` does, so that masks may be made of the photo's pixels.
        has_generator: Whether the code can reach a random generator of its own.
    """

    def __init__(self, dataset: MatterportDataset) -> None:
        self.changes = 0
        self.changed: list[str] = []
        self.notes: set[str] = set()
        self.remembers = self.hands_over = self.has_generator = False
        self._dataset = dataset
        self._slots: dict[str, Slot] = {}
        self._digests: dict[str, bytes] = {}
        self._written: set[str] = set()
        self._own: set[str] = set()  # slots that the code keeps for itself
        self._partly_own: set[str] = set()  # those in which it keeps only some keys or attributes
        self._scratch: set[str] = set()  # own slots that it overwrites, so that no value from outside lasts
        self._ran: dict[int, FrameType] = {}
        self._calls_to_trace = self._depth = 0
        self._outline: object = None
        self._next_full_scan = 0.0

    def __getstate__(self) -> tuple[dict[str, object], set[str]]:
        modules = {str(slot.namespace.get("__name__", "__main__")) for slot in self._slots.values()}
        return {**vars(self), "_slots": {}, "_outline": None, "_ran": {}, "_depth": 0}, modules

    def __setstate__(self, state: tuple[dict[str, object], set[str]]) -> None:
        vars(self).update(state[0])
        _watchers[id(self._dataset)] = self
        for name in state[1]:  # the code may import them only as it runs
            with contextlib.suppress(ImportError):
                importlib.import_module(name)

    def digest(self) -> bytes:
        """Of every setting, as of the last `look`."""
        return hashlib.sha256(ascii(sorted(self._digests.items())).encode()).digest()

    def look(self, thorough: bool = False) -> None:
        """Notice changes. Only a thorough look is sure to see an edit inside a large value that keeps its length."""
        if self._depth:
            self._after_call("")
            return
        thorough |= time.monotonic() > self._next_full_scan
        assigned = {
            name for name in self._own - self._scratch if name in self._slots and self._slots[name].is_rebound()
        }
        if thorough or assigned or not self._seems_unchanged():
            self._own -= assigned
            started = time.monotonic()
            self._note(self._scan(lambda name, slot: thorough or name in assigned))
            if thorough:
                self._next_full_scan = started + max(1, _PATIENCE * (time.monotonic() - started))

    def may_learn_more(self) -> bool:
        """Whether the code writes a name that has not changed yet, as `self.last = index` does not for image 0."""
        claimed = {slot.key for name, slot in self._slots.items() if name in self._own | self._partly_own}
        return any(slot.key in self._written and slot.key not in claimed for slot in self._slots.values())

    @contextlib.contextmanager
    def running(self, index: int, method: str) -> Iterator[None]:
        """Around one call of the dataset's code."""
        with locks.user_code():
            self.look()
            info = self._dataset.image_info[index]
            filled = {key for key in info if info[key] is not None}
            tracer, is_traced = sys.gettrace(), self._calls_to_trace > 0 and not self._depth
            self._depth += 1
            if is_traced:  # for this thread alone, and only as functions are entered
                self._calls_to_trace -= 1
                sys.settrace(lambda frame, *_: self._ran.update({id(frame.f_code): frame}))
            try:
                yield
            finally:
                if is_traced:
                    sys.settrace(tracer)
                self._depth -= 1
                self._after_call(method)
                self.notes |= {key for key in info if info[key] is not None} - filled & self._written
                self.remembers |= bool(self.notes)

    def _after_call(self, method: str) -> None:
        ran, self._ran = self._ran, {}
        for frame in ran.values():
            if frame.f_code.co_name != "<module>" and is_users(frame.f_globals.get("__name__"), self._dataset):
                self._written |= written_by(frame.f_code)
        for name in self._own & self._slots.keys():
            slot = self._slots[name]
            if slot.is_rebound():
                self._scratch.update([] if _is_blank(slot.value) else [name])
                self._slots[name] = slot._replace(value=slot.namespace.get(slot.key, ABSENT))
        if not ran and self._seems_unchanged():
            return
        before, written, known = self._slots, self._written, self._own | self._partly_own
        changed = self._scan(lambda name, slot: not written.isdisjoint([slot.key, *slot.description.attributes]))
        for name in changed & self._slots.keys():
            self._claim(name, before.get(name), method)
        if known != self._own | self._partly_own or changed & self._own:
            changed |= self._scan(lambda name, slot: name in changed)
        self._note(changed - self._own)

    def _claim(self, name: str, before: Slot | None, method: str) -> None:
        """Take a slot that changed during a call for the code's own, in part or in whole, if the code writes it."""
        slot = self._slots[name]
        is_in_place = before is not None and before.value is slot.value
        if name in self._partly_own and before is not None and is_in_place and before.length == slot.length:
            return
        if is_in_place and Description(slot.value, self._dataset, self._written).digest != slot.description.digest:
            self._partly_own.add(name)
        elif slot.key in self._written:
            self._own.add(name)
            self._scratch.update([name] if f"{slot.key}+=" in self._written else [])
        else:
            return
        if not isinstance(slot.value, numbers.Number):
            self.remembers = True
            self.hands_over |= method == "load_image"

    def _note(self, changed: set[str]) -> None:
        if changed:
            self.changes += 1
            self.changed = sorted(name.lstrip(".") for name in changed)
            self._calls_to_trace = _TRACED_CALLS

    def _current_outline(self) -> object:
        return set(vars(self._dataset)), len(sys.modules)

    def _seems_unchanged(self) -> bool:
        return self._current_outline() == self._outline and not any(
            slot.is_rebound()
            or length_of(slot.value) != slot.length
            or (slot.is_cheap and self._describe(name, slot.value).digest != slot.description.digest)
            for name, slot in self._slots.items()
            if name not in self._own
        )

    def _describe(self, name: str, value: object) -> Description:
        if name in self._own:  # its class is still code that the masks may depend on
            return Description(type(value))
        return Description(value, self._dataset, self._written if name in self._partly_own else ())

    def _scan(self, is_doubted: Callable[[str, Slot], bool]) -> set[str]:
        """Bring the digests up to date, and give the names whose digest changed. Large values are seldom described."""

        def look_at(name: str, namespace: Namespace, key: str) -> Slot:
            value, old = namespace.get(key, ABSENT), self._slots.get(name)
            is_same = old is not None and old.value is value and old.length == length_of(value)
            if old is not None and is_same and not old.is_cheap and not is_doubted(name, old):
                return old
            return Slot(namespace, key, value, length_of(value), self._describe(name, value))

        self._outline = self._current_outline()
        self._slots = reachable(self._dataset, look_at)
        self.remembers |= any(slot.description.remembers for slot in self._slots.values())
        self.has_generator |= any(slot.description.has_generator for slot in self._slots.values())
        before = self._digests
        self._digests = {name: slot.description.digest for name, slot in self._slots.items() if name not in self._own}
        return {name for name, _ in before.items() ^ self._digests.items()}


def _is_blank(value: object) -> bool:
    """Whether a value only holds the place of one that is computed on first use."""
    return (
        value is None
        or value is ABSENT
        or length_of(value) == 0
        or (isinstance(value, (int, float, str)) and not value)
    )
