"""Finding every value that a user's dataset can reach: its attributes, its class, and what that code names."""

from __future__ import annotations

import contextlib
import dis
import functools
import sys
import types
from types import CodeType, FunctionType, ModuleType
from typing import Callable, Iterator, Mapping, NamedTuple, Union

from .digest import PACKAGE, Description, is_library

# What prepare() derives from the list of images, or orders by chance. Each image's entry is keyed apart.
_DERIVED = "image_info num_images _image_ids image_from_source_map sources source_class_ids _fastmask".split()
# Code that uses one of these may reach any member of a module, any module, or any of its own constants.
_ANY_MEMBER = {"getattr", "vars", "__dict__", "attrgetter", "eval"}
_ANY_MODULE = {"import_module", "__import__", "modules"}
_ANY_GLOBAL = {"globals", "eval", "modules"}
_CHEAP = 1 << 17  # a mutable value that costs no more than this to describe is described at every look

ABSENT = object()
Namespace = Union[Mapping[str, object], "_Cell"]


class Slot(NamedTuple):
    """A name in a namespace, as it was last seen. `is_stale` says that the description is of an earlier value."""

    namespace: Namespace
    key: str
    value: object
    length: int
    description: Description
    is_stale: bool = False

    @property
    def is_cheap(self) -> bool:
        """Whether it can change in place, and is small enough to be described again at every look."""
        return not self.is_stale and self.description.is_mutable and self.description.cost <= _CHEAP

    def is_rebound(self) -> bool:
        return self.namespace.get(self.key, ABSENT) is not self.value


def length_of(value: object) -> int:
    """A number that is quick to get, and often changes when a value is changed in place."""
    if isinstance(value, FunctionType):  # IPython's autoreload gives it other code
        return id(value.__code__)
    return len(value) if isinstance(value, (list, dict, set)) else -1


def is_users(module_name: object, dataset: object) -> bool:
    """Whether a module is edited by the user, or is in the package of the dataset's class, which may be installed."""
    packages = {kind.__module__.partition(".")[0] for kind in type(dataset).__mro__} - {
        PACKAGE,
        "builtins",
        "abc",
        "typing",
    }
    return str(module_name).partition(".")[0] in packages or not is_library(module_name)


def reachable(dataset: object, look_at: Callable[[str, Namespace, str], Slot]) -> dict[str, Slot]:
    """Each slot by its name, as `look_at(name, namespace, key)` gives it.

    Of a user's module that the code holds or imports, it takes the members that any of the code names: a module is
    passed around like any value, so `settings.SIDE` may be spelt in any way.
    """
    slots: dict[str, Slot] = {}
    modules: dict[str, ModuleType] = {}
    named: set[str] = set()
    imported: set[str] = set()
    seen = {id(type(dataset))}
    taken: set[tuple[str, str]] = set()
    places = list(_members(type(dataset), dataset))
    places += [("self", vars(dataset), key) for key in list(vars(dataset)) if key not in _DERIVED]
    while places:
        for scope, namespace, key in places:  # it grows on the way
            name = f"{scope}.{key}"
            while name in slots and slots[name].namespace.get(key, ABSENT) is not namespace.get(key, ABSENT):
                name += "'"  # two lambdas, say
            if name not in slots:
                slots[name] = look_at(name, namespace, key)
            for code in (code for code in slots[name].description.code if id(code) not in seen):
                seen.add(id(code))
                places += _members(code, dataset)
                if isinstance(code, ModuleType) and is_users(code.__name__, dataset):
                    modules[code.__name__] = code
                elif isinstance(code, FunctionType) and is_users(code.__module__, dataset):
                    names = _names_in(code.__code__)
                    named |= names.every
                    imported |= {*names.imports, *str(code.__module__).split(".")[:-1]} if names.imports else set()
        for name, module in list(sys.modules.items()) if imported or named & _ANY_MODULE else ():
            if (name.rpartition(".")[2] in imported or named & _ANY_MODULE) and is_users(name, dataset):
                modules.update({name: module} if isinstance(module, ModuleType) and "main__" not in name else {})
        takes_all = bool(named & _ANY_MEMBER)
        members = {(name, key) for name in modules for key in list(vars(modules[name])) if takes_all or key in named}
        places = [(name, vars(modules[name]), key) for name, key in sorted(members - taken) if key[:2] != "__"]
        taken |= members
    return slots


def _members(code: object, dataset: object) -> Iterator[tuple[str, Namespace, str]]:
    """`(scope, namespace, key)` of all that a user's class holds, or that a user's function names."""
    if isinstance(code, type):
        for kind in code.__mro__:
            if is_users(kind.__module__, dataset) or kind.__name__ == "Config":
                for key, value in list(vars(kind).items()):
                    if isinstance(value, FunctionType) or not key.startswith(("__", "_abc_")):
                        yield kind.__name__, vars(kind), key
    elif isinstance(code, FunctionType) and is_users(code.__module__, dataset):
        for key, cell in zip(code.__code__.co_freevars, code.__closure__ or ()):
            yield f"{code.__name__}()", _Cell(cell), key
        yield from ((f"{code.__name__}()", vars(code), key) for key in list(vars(code)))
        names = _names_in(code.__code__)
        for key in sorted(code.__globals__ if names.every & _ANY_GLOBAL else names.globals & code.__globals__.keys()):
            if not key.startswith("__") and (key in names.every or key.isupper()):
                yield "", code.__globals__, key


class _Names(NamedTuple):
    """What a function spells out. `every` has its strings too, since any of them may be looked up as a name."""

    every: set[str]
    globals: set[str]
    imports: set[str]


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> _Names:
    names = _Names({*code.co_names, *(text for text in code.co_consts if isinstance(text, str))}, set(), set())
    for step in dis.get_instructions(code):
        names.globals.update([step.argval] if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") else ())
        names.imports.update(step.argval.split(".") if step.opname in ("IMPORT_NAME", "IMPORT_FROM") else ())
    for inner in (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)):
        for own, more in zip(names, inner):
            own.update(more)
    return names


class _Cell(NamedTuple):
    """A function's closed-over variable, as a namespace of one."""

    cell: types.CellType

    def get(self, key: str, default: object) -> object:
        with contextlib.suppress(ValueError):  # it may not be assigned yet
            return self.cell.cell_contents
        return default
