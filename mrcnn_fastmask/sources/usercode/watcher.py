"""Watching what a user's dataset is made of: its attributes, its class, and what that code names."""

from __future__ import annotations

import dis
import hashlib
import numbers
import time
import types
from typing import Any, Iterator, Mapping, NamedTuple

from .digest import Description, is_library

# What prepare() derives from the list of images, or orders by chance. Each image's entry is keyed apart.
_DERIVED = frozenset(
    ["image_info", "num_images", "_image_ids", "image_from_source_map", "sources", "source_class_ids", "_fastmask"]
)
_CHEAP = 1 << 17  # a mutable value that costs no more than this to describe is described at every look
_PATIENCE = 100  # a larger one is, once this many times the time that it takes has passed
_ABSENT = object()


class _Slot(NamedTuple):
    """A watched name, as it was last seen. `digest` is set if it is to be described at every look."""

    namespace: Mapping[str, Any]
    key: str
    value: object
    length: int
    digest: bytes | None

    def is_rebound(self) -> bool:
        return self.namespace.get(self.key, _ABSENT) is not self.value


class CodeState:
    """A digest that follows changes to `owner`, except those that its own code makes as it runs.

    A counter, a memo or a handle opened on first use says nothing about the masks. Whatever changes between
    `look` and `absorb` is taken to be one of those, until something else is assigned to it from outside.

    Attributes:
        remembers: Whether the code keeps more than a number from call to call, and so may outlast a file's edit.
    """

    def __init__(self, owner: object) -> None:
        self.remembers = False
        self._owner = owner
        self._digests: dict[str, bytes] = {}
        self._volatile: set[str] = set()
        self._slots: dict[str, _Slot] = {}
        self._kept: dict[str, _Slot] = {}  # the volatile ones that are more than a number
        self._attributes: set[str] | None = None
        self._next_scan = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_slots": {}, "_kept": {}, "_attributes": None}

    def digest(self) -> bytes:
        """Of everything watched, as of the last `look`."""
        return hashlib.sha256(ascii(sorted(self._digests.items())).encode()).digest()

    def look(self, thorough: bool = False) -> list[str]:
        """Bring the digest up to date, and give the names that changed it.

        Only a thorough look is sure to see at once an edit inside a large container that keeps its length.
        """
        assigned = {name for name, slot in self._kept.items() if slot.is_rebound()}
        if not (thorough or assigned or time.monotonic() > self._next_scan) and self._seems_unchanged():
            return []
        self._volatile -= assigned
        frozen = {name: digest for name, digest in self._digests.items() if name in self._volatile}
        before, self._digests = self._digests, {**self._scan(), **frozen}
        return sorted({name.lstrip(".") for name, _ in before.items() ^ self._digests.items()})

    def absorb(self, forget: bool = False) -> None:
        """Call after the user's code has run. With `forget`, what it changed leaves the digest too."""
        if forget or not self._seems_unchanged() or any(slot.is_rebound() for slot in self._kept.values()):
            now = self._scan()
            changed = {name for name in {*now, *self._digests} if now.get(name) != self._digests.get(name)}
            if not changed <= self._volatile:
                self._volatile |= changed
                self._scan()
        if forget:
            self._digests = {name: digest for name, digest in self._digests.items() if name not in self._volatile}

    def _seems_unchanged(self) -> bool:
        return vars(self._owner).keys() == self._attributes and not any(
            slot.is_rebound()
            or _length(slot.value) != slot.length
            or (slot.digest is not None and Description(slot.value, self._owner).digest != slot.digest)
            for slot in self._slots.values()
        )

    def _scan(self) -> dict[str, bytes]:
        owner, started = self._owner, time.monotonic()
        self._attributes = set(vars(owner))
        self._slots, self._kept = {}, {}
        digests = {}
        own_modules = {kind.__module__ for kind in type(owner).__mro__ if _is_users_dataset(kind)}
        todo = [("self", vars(owner), key) for key in vars(owner) if key not in _DERIVED]
        todo += _members(type(owner), own_modules)
        seen: set[int] = {id(type(owner))}
        for scope, namespace, key in todo:  # it grows on the way
            name = f"{scope}.{key}"
            while name in self._slots and self._slots[name].value is not namespace[key]:
                name += "'"  # two lambdas, say
            value = namespace[key]
            if name in self._volatile and not isinstance(value, numbers.Number):
                self._kept[name] = _Slot(namespace, key, value, -1, None)
            if name in self._slots or name in self._volatile:
                continue
            described = Description(value, owner)
            digests[name] = described.digest
            is_cheap = described.is_mutable and described.cost <= _CHEAP
            self.remembers |= described.remembers
            self._slots[name] = _Slot(namespace, key, value, _length(value), described.digest if is_cheap else None)
            for code in described.code:
                if id(code) not in seen:
                    seen.add(id(code))
                    todo += _members(code, own_modules)
        self.remembers |= bool(self._kept)
        self._next_scan = started + max(1, _PATIENCE * (time.monotonic() - started))
        return digests


def _length(value: object) -> int:
    return len(value) if isinstance(value, (list, dict, set)) else -1


def _is_users_dataset(kind: type) -> bool:
    """The user's project may itself be an installed package."""
    return kind is not object and not kind.__module__.startswith(__name__.partition(".")[0] + ".")


class _Cell(Mapping[str, Any]):
    """A function's closed-over variable, as a namespace of one."""

    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __getitem__(self, key: str) -> Any:
        try:
            return self._cell.cell_contents
        except ValueError:  # not assigned yet
            return None

    def __iter__(self) -> Iterator[str]:
        return iter([""])

    def __len__(self) -> int:
        return 1


def _members(code: Any, own_modules: set[str]) -> Iterator[tuple[str, Any, str]]:
    """`(scope, namespace, key)` of all that a user's class holds, or that a user's function names."""

    def is_users(module_name: str) -> bool:
        return module_name in own_modules or not is_library(module_name)

    if isinstance(code, type):
        for kind in code.__mro__:
            if is_users(kind.__module__) or kind.__name__ == "Config":
                for key, value in vars(kind).items():
                    if isinstance(value, types.FunctionType) or not key.startswith(("__", "_abc_")):
                        yield kind.__name__, vars(kind), key
    elif isinstance(code, types.FunctionType) and is_users(code.__module__):
        for key, cell in zip(code.__code__.co_freevars, code.__closure__ or ()):
            yield f"{code.__name__}()", _Cell(cell), key
        instructions = list(_instructions(code.__code__))
        attributes = [i.argval for i in instructions if i.opname in ("LOAD_ATTR", "LOAD_METHOD")]
        for key in (i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")):
            if key in code.__globals__ and not key.startswith("__"):
                yield "", code.__globals__, key
                value = code.__globals__[key]
                if isinstance(value, types.ModuleType) and is_users(value.__name__):
                    yield from ((key, vars(value), name) for name in attributes if name in vars(value))


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)
