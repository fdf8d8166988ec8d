"""Noticing that a user's code reads the `image_info` entry of another image than the one that it was called for."""

from __future__ import annotations

import contextlib
import sys
import threading
from typing import Any, Iterator

from .digest import PACKAGE

_LIST_OPERATORS = "add contains delitem eq iadd iter mul ne repr reversed setitem".split()


class Reads:
    """`of_others` becomes true, for good, with the first such read: the code may keep what it has read."""

    def __init__(self) -> None:
        self.of_others = False

    @contextlib.contextmanager
    def noticing(self, dataset: object, index: int) -> Iterator[None]:
        """Around a call for one image. Meanwhile the dataset has a stand-in for its list, through which all passes."""
        attributes = vars(dataset)
        entries = attributes.get("image_info")
        self.of_others |= not isinstance(entries, list)  # a property, say, which cannot be watched
        if self.of_others or not isinstance(entries, list):
            yield
            return
        stand_in = attributes["image_info"] = _StandIn(entries, index, self)
        try:
            yield
        finally:
            if attributes.get("image_info") is stand_in:
                attributes["image_info"] = entries


class _StandIn:
    """The list itself in all that it does. Our own code walks the list, and on other threads serves other images."""

    def __init__(self, entries: list[Any], index: int, reads: Reads) -> None:
        self._entries, self._index, self._reads = entries, index, reads
        self._thread = threading.get_ident()

    def __len__(self) -> int:
        self._reads.of_others |= not _is_our_call()
        return len(self._entries)

    def __getitem__(self, at: Any) -> Any:
        found = self._entries[at]
        if found is not self._entries[self._index]:
            is_for_the_code = not isinstance(at, slice) and threading.get_ident() == self._thread
            self._reads.of_others |= is_for_the_code or not _is_our_call()
        return found

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._entries, name)
        self._reads.of_others = True
        return found

    def __radd__(self, first: list[Any]) -> list[Any]:
        self._reads.of_others = True
        return first + self._entries

    def __reduce__(self) -> tuple[object, ...]:
        self._reads.of_others |= threading.get_ident() == self._thread
        return list, (self._entries,)


def _is_our_call() -> bool:
    """Of the code that called the caller."""
    return str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0] == PACKAGE


def _passed_on(name: str) -> Any:
    def operator(stand_in: _StandIn, *arguments: object) -> object:
        stand_in._reads.of_others |= not _is_our_call()
        return getattr(stand_in._entries, name)(*arguments)

    return operator


for _name in _LIST_OPERATORS:  # Python looks these up in the class, past `__getattr__`
    setattr(_StandIn, f"__{_name}__", _passed_on(f"__{_name}__"))
