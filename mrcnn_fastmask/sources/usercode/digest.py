"""Digests of Python values and code that are equal from one run to the next."""

from __future__ import annotations

import argparse
import array
import collections
import contextlib
import copyreg
import datetime
import enum
import functools
import hashlib
import io
import logging
import marshal
import numbers
import os
import random
import re
import sys
import types
from typing import Any, Collection, Iterable, Iterator, Mapping
from xml.etree import ElementTree

import numpy as np

from ...formats.record import Record
from ...io import files

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, range, slice, type(...)})
# Not every Mapping: an HDF5 or .npz file is one too, and would be read whole.
_MAPPINGS = (dict, collections.UserDict, collections.ChainMap, types.MappingProxyType)
_PLAIN_HOLDERS = (types.SimpleNamespace, argparse.Namespace)
_SELF_DESCRIBING = (numbers.Number, datetime.date, datetime.timedelta, bytearray, array.array)
_LISTS: tuple[type, ...] = (
    list,
    collections.deque,
    collections.UserList,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)
_LARGE_MAP = 1 << 24  # bytes, above which a mapped array counts by its file and its place there
_THIS_RUN = os.urandom(8)
# Their handles do work or read files, which are declared.
_TOOLS = "distributed h5py joblib lmdb netCDF4 numpy openslide osgeo rasterio tables tifffile tqdm".split()
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
PACKAGE = __name__.partition(".")[0]
# Pickling one of their models saves it, with the time of day, through a session that the training is using.
_NEVER_PICKLED = ("tensorflow", "tensorflow_core", "keras", "tf_keras")


def is_library(module_name: object) -> bool:
    """Whether a module is installed, as opposed to being edited by the user."""
    package = str(module_name).partition(".")[0]
    if package in (PACKAGE, *sys.builtin_module_names):
        return True
    members = getattr(sys.modules.get(package), "__dict__", {})
    return package != "__main__" and is_installed(str(members.get("__file__") or members.get("__path__")))


def is_installed(path: str) -> bool:
    """Whether a module's file belongs to Python or to an installed package."""
    return "site-packages" in path or "dist-packages" in path or path.startswith(os.path.dirname(os.__file__) + os.sep)


class _HoldsAHandle(Exception):
    """Ends the walk through a library's object."""


class Description:
    """The digest of one value, without `owner` and without the attributes and keys of dicts that are `left_out`.

    Attributes:
        cost: Roughly how many bytes it took.
        is_mutable: Whether the value can change while it stays the same object.
        remembers: Whether it holds a function that caches its results, or an object that cannot be looked into.
        generators: The random generators inside.
        attributes: The names of the attributes of the objects inside.
        unseen: The kinds of the objects inside that may hold settings, and show neither those nor a file. Each counts
            as itself, so the digest is of no use to another run.
        code: The functions, classes and modules met inside. What those name is not in the digest.
    """

    def __init__(self, value: object, owner: object = None, left_out: Collection[str] = ()) -> None:
        self.cost = 0
        self.is_mutable = self.remembers = False
        self.generators: list[object] = []
        self.unseen: list[str] = []
        self.attributes: set[str] = set()
        self.code: list[object] = []
        self._hasher, self._is_in_state = hashlib.sha256(), False
        self._owner, self._left_out = owner, left_out
        self._met: dict[int, tuple[int, object]] = {id(owner): (0, owner)}
        with contextlib.suppress(RecursionError):  # a long chain of objects is described as far as it can be
            self._add(value)
        self.digest = self._hasher.digest()
        self._met.clear()
        self._snapshot: bytes | None = None

    def surely_fits(self, value: object) -> bool:
        """A quick way to tell that plain data is still as it was described. False says nothing."""
        if self._snapshot == b"":
            return False
        try:
            now = marshal.dumps(value, 2)  # type: ignore[arg-type]
        except ValueError:
            now = b""
        if self._snapshot is None:  # marshal takes arrays too, for their bytes alone
            self._snapshot = now if now and Description(marshal.loads(now)).digest == self.digest else b""
        return bool(now) and now == self._snapshot

    def _write(self, tag: str, data: bytes = b"") -> None:
        self._hasher.update(f"{tag}:{len(data)}:".encode())
        self._hasher.update(data)
        self.cost += len(data) + 40

    def _add_all(self, tag: str, values: Iterable[object]) -> None:
        items = list(values)
        if _SCALARS.issuperset(map(type, items)):
            self._write(tag, ascii(items).encode())
            return
        self._write(f"{tag} of {len(items)}")
        for item in items:
            self._add(item)

    def _add(self, value: object) -> None:
        if type(value) in _SCALARS or isinstance(value, (str, bytes, enum.Enum, np.dtype)):
            self._write("scalar", ascii(value).encode())
        elif isinstance(value, np.generic):
            self._add(value.item())
        elif isinstance(value, os.PathLike):
            self._add(os.fspath(value))
        elif isinstance(value, re.Pattern):
            self._add_all("pattern", (value.pattern, value.flags))
        elif isinstance(value, tuple):
            self._add_all("tuple", value)
        elif isinstance(value, (set, frozenset)):
            self.is_mutable |= isinstance(value, set)
            self._add_all("set", sorted(Description(item, self._owner).digest for item in value))
        elif isinstance(value, types.CodeType):
            # Not the file or line numbers: moving code, or commenting on it, changes no mask.
            self._add_all("code", (value.co_code, value.co_names, value.co_varnames, value.co_consts))
        elif isinstance(value, (types.FunctionType, type, types.ModuleType)):
            self._add_code(value)
        elif id(value) in self._met:  # a cycle, or one object that many others share
            self._write(f"again {self._met[id(value)][0]}")
        else:
            self._met[id(value)] = (len(self._met), value)  # holding it keeps its id from being reused
            self._add_object(value)

    def _add_code(self, value: types.FunctionType | type | types.ModuleType) -> None:
        self.code.append(value)
        self._add(value.__name__)
        if isinstance(value, types.FunctionType):
            self._add_all("function", (value.__code__, value.__defaults__, value.__kwdefaults__))

    def _add_object(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, functools.partial):
            self._add_all("partial", (value.func, value.args, value.keywords))
        elif isinstance(value, property):
            self._add(value.fget)
        elif kind.__name__ == "cached_property":
            self._add(value.func)
        elif isinstance(value, (staticmethod, classmethod, types.MethodType)):
            self._add_all("method", (value.__func__, getattr(value, "__self__", None)))
        elif isinstance(value, (types.BuiltinMethodType, types.MethodWrapperType)) and isinstance(
            value.__self__, (dict, list, set, str)
        ):
            self._add_all(value.__name__, [value.__self__])
        elif isinstance(value, np.vectorize):
            self._add(value.pyfunc)
        elif callable(value) and hasattr(value, "__wrapped__"):  # such as lru_cache
            self.remembers |= hasattr(value, "cache_info")
            self._add(value.__wrapped__)
        elif not self._add_container(value):
            self.generators += [value] * isinstance(value, _GENERATORS)
            self.remembers |= not (callable(value) or isinstance(value, (*_SELF_DESCRIBING, logging.Logger)))
            if isinstance(value, _SELF_DESCRIBING):
                self._add_all(kind.__name__, [repr(value)])
            elif isinstance(value, _GENERATORS):  # drawing from one is found out by other means
                self._add_all("generator", [kind.__name__])
            elif not self._add_state(value):
                if self._is_in_state:
                    raise _HoldsAHandle
                self._add_handle(value)

    def _add_handle(self, value: object) -> None:
        """All that can be told is its kind, and perhaps the file behind it."""
        kind = type(value)
        names = [getattr(kind, name, None) and _text_attribute(value, name) for name in ("name", "filename")]
        self._add_all("handle", (kind.__name__, *names))
        if not (_holds_no_setting(value) or any(name and os.path.isfile(name) for name in names)):
            self.unseen.append(kind.__name__)
            self._add_all("itself", (_THIS_RUN, id(value)))

    def _add_state(self, value: object) -> bool:
        """What pickle would save of a library's object. One with a handle inside is a handle, and ever changing."""
        state = _state_of(value)
        if state is None:
            return False
        hasher, met, code, was_in_state = self._hasher.copy(), len(self._met), len(self.code), self._is_in_state
        self._is_in_state = True
        try:
            self._add_all("state", state)
        except _HoldsAHandle:
            self._hasher = hasher
            del self.code[code:]
            while len(self._met) > met:
                self._met.popitem()
            return False
        finally:
            self._is_in_state = was_in_state
        self.is_mutable |= not isinstance(state[0], str)  # a function of a library is saved as its name
        return True

    def _add_container(self, value: Any) -> bool:
        kind = type(value)
        if isinstance(value, _MAPPINGS) or (kind.__module__ == "configparser" and isinstance(value, Mapping)):
            # Reading a key of a defaultdict adds it, with an empty value.
            is_default = isinstance(value, collections.defaultdict)
            kept = value if kind is dict else dict(value)
            if self._left_out or is_default:
                kept = {
                    k: v for k, v in list(kept.items()) if k not in self._left_out and not (is_default and is_blank(v))
                }
            self._add_all("keys", kept)
            self._add_all("values", kept.values())
            if kind is not dict and _is_plain_class(kind):
                self._add_all("subclass", (kind, getattr(value, "__dict__", None)))
        elif kind.__module__.startswith("scipy.sparse") and hasattr(value, "nonzero"):
            self._add_all("sparse", (value.shape, *value.nonzero(), value.tocoo().data))
        elif kind.__name__ == "COCO" and hasattr(value, "anns"):  # marshal is ten times as quick as walking
            for item in (item for table in (value.imgs, value.cats, value.anns) for item in list(table.values())):
                try:
                    self._write("json", marshal.dumps(item, 2))
                except ValueError:
                    self._add(item)
        elif issubclass(kind, _LISTS):
            self._add_all("list", value)
        elif isinstance(value, np.memmap) and value.filename and value.nbytes > _LARGE_MAP:
            start = value.ctypes.data - np.frombuffer(value._mmap, np.uint8).ctypes.data  # type: ignore[attr-defined]
            stamp = os.path.exists(value.filename) and files.signature(os.fspath(value.filename))[::2]
            self._add_all(
                "mapped", (value.filename, stamp, value.offset, start, value.dtype, value.shape, value.strides)
            )
            self.cost += _LARGE_MAP  # so that its file is not asked at every look
        elif isinstance(value, np.ndarray):
            self._add_all("array", (value.dtype, value.shape))
            self._add(list(value.flat) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest())
            self.cost += value.nbytes // 16  # hashing is that much quicker than walking
        elif kind.__module__.startswith("pandas.") and hasattr(value, "to_numpy"):
            self._add_all("table", (value.to_numpy(), [list(axis) for axis in getattr(value, "axes", ())]))
        elif isinstance(value, ElementTree.Element):
            self._add_all("xml", (value.tag, value.attrib, value.text, *value))
        elif isinstance(value, _PLAIN_HOLDERS) or _is_plain_class(kind):
            slots = [getattr(value, name, None) for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
            self.attributes.update(getattr(value, "__dict__", ()))
            self._add_all("object", (kind, getattr(value, "__dict__", None), *slots))
        else:
            return False
        self.is_mutable = True
        return True


def _state_of(value: Any) -> list[object] | None:
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if isinstance(value, (io.BytesIO, io.StringIO)) and not value.closed:
        return [kind, value.getvalue()]
    if package == PACKAGE and hasattr(value, "_fastmask"):  # a dataset, without its caches
        return [kind, {key: item for key, item in vars(value).items() if key != "_fastmask"}]
    if kind.__name__.endswith("KDTree") and package == "scipy":  # its pickle has addresses
        return [kind, value.data, getattr(value, "boxsize", None)]
    if isinstance(value, Record):
        return [kind, value.image, value.annotation, ascii(value.source)]
    if package == PACKAGE and kind.__module__.split(".")[1] not in ("core", "formats", "transforms"):  # a cache
        return [kind.__name__]
    if package in _NEVER_PICKLED or isinstance(value, Iterator):
        return None
    try:
        if package == "torch" and hasattr(value, "untyped_storage"):  # its pickle has its address
            raw = value.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8)
            return [kind, str(value.dtype), tuple(value.shape), raw.numpy()]
        reduced = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced, getattr(value, "__module__", None)]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]
    except Exception:  # each library refuses in its own way
        return None


def _holds_no_setting(value: object) -> bool:
    """As a lock, a pool or a connection. A type that names no module, as some of Pillow's, may be anything."""
    package = type(value).__module__.partition(".")[0]
    if package == "builtins":
        return isinstance(value, Iterator)
    path = str(getattr(sys.modules.get(package), "__file__", ""))
    is_pythons = package in sys.builtin_module_names or (is_installed(path) and "-packages" not in path)
    return is_pythons or package in _TOOLS or type(value).__name__ == "VideoCapture"


def is_blank(value: object) -> bool:
    """Whether a value is one that holds a place until something is put there."""
    return value is None or (isinstance(value, (int, float, str, tuple, list, dict, set)) and not value)


def _is_plain_class(kind: type) -> bool:
    return kind.__name__ == "Config" or not is_library(kind.__module__)


def _text_attribute(value: object, name: str) -> str | None:
    try:
        attribute = getattr(value, name)
    except Exception:
        return None
    return attribute if isinstance(attribute, str) else None
