"""Allocating the large arrays that are handed to users.

Fresh memory costs a page fault and a wipe by the kernel, which takes longer than filling it. So a block is
used again, but only once the last array, view or tensor that refers to it is gone.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import mmap
import operator
import sys
import weakref

import numpy as np

from .typing import Array, DTypeLike, Ints

_ALIGNMENT = 64  # TensorFlow copies what is not aligned like this, and np.empty is not
_SMALL = 1 << 17  # malloc serves anything smaller from memory that it already has
_SPARE_BYTES = 384 << 20
_HUGE_PAGES_FROM = 1 << 22
_MADV_HUGEPAGE = 14

# No lock: a finalizer may run in the middle of any code, and each deque operation is atomic.
_spare: collections.deque[Ints] = collections.deque(maxlen=8)


def allocate(shape: tuple[int, ...], dtype: DTypeLike, zeroed: bool = True) -> Array:
    """A writable, C-contiguous, aligned array that shares its memory with no other."""
    size = functools.reduce(operator.mul, shape, np.dtype(dtype).itemsize)
    block = _take_spare(size + _ALIGNMENT) if size >= _SMALL else None
    is_dirty = block is not None
    if block is None:
        block = _fresh(size + _ALIGNMENT)
    start = -block.ctypes.data % _ALIGNMENT
    # Through a memoryview, so that every view of the result has `lease` as its base and keeps it alive.
    lease = np.frombuffer(block.data, np.uint8)
    if _SMALL <= size <= _SPARE_BYTES:
        weakref.finalize(lease, _keep, block).atexit = False
    array = lease[start : start + size]
    if is_dirty and zeroed:
        array.fill(0)
    return array.view(dtype).reshape(shape)


def copy_of(array: Array) -> Array:
    """As `array.copy()`, in a block from `allocate`."""
    copied = allocate(array.shape, array.dtype, zeroed=False)
    copied[...] = array
    return copied


def _take_spare(size: int) -> Ints | None:
    with contextlib.suppress(IndexError):  # another thread took the last one
        for _ in range(len(_spare)):
            block = _spare.pop()
            if size <= block.size <= 2 * size:
                return block
            _spare.appendleft(block)
    return None


def _keep(block: Ints) -> None:
    _spare.append(block)
    with contextlib.suppress(IndexError):
        while sum(map(len, _spare.copy())) > _SPARE_BYTES:
            _spare.popleft()


def _fresh(size: int) -> Ints:
    """Zeros, on huge pages where Linux offers them. The NumPy of Python 3.7 does not ask for those itself."""
    block = np.zeros(size, np.uint8)
    if size >= _HUGE_PAGES_FROM and sys.platform == "linux":
        skip = -block.ctypes.data % mmap.PAGESIZE
        _libc().madvise(ctypes.c_void_p(block.ctypes.data + skip), ctypes.c_size_t(size - skip), _MADV_HUGEPAGE)
    return block


@functools.lru_cache(maxsize=None)
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
