"""Locks between threads, which survive a fork; and between processes."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Iterator

_locks: dict[str, threading.RLock] = {}

if hasattr(os, "register_at_fork"):  # the thread that holds a lock does not exist in a forked child
    os.register_at_fork(after_in_child=_locks.clear)


def named(name: str) -> threading.RLock:
    """The lock of that name. It is kept here because an object that holds one cannot be pickled."""
    return _locks.get(name) or _locks.setdefault(name, threading.RLock())


def user_code() -> threading.RLock:
    """Held while a source or an augmentation runs a user's code, since none was written for threads.

    There is one for the process and not one for each dataset: train and val share their class's buffers and
    their module's globals, and every loader and augmenter shares NumPy's global generator.
    """
    return named("user code")


def of(dataset: object) -> threading.RLock:
    """For the cache of one dataset's code, which the user's own threads call too. Take `user_code` first, if at all."""
    return named(f"dataset {id(dataset)}")


@contextlib.contextmanager
def on_folder(path: str, wait: bool = True) -> Iterator[bool]:
    """Lock a folder until the block or the process ends. Gives False if it is taken, or the system cannot lock."""
    with contextlib.ExitStack() as stack:
        is_locked = False
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child shares the descriptor
            is_locked = True
        yield is_locked
