"""Locks for code that was not written for threads, such as a user's dataset. They survive a fork."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref

_locks: dict[int, threading.RLock] = {}

if hasattr(os, "register_at_fork"):  # the thread that holds a lock does not exist in a forked child
    os.register_at_fork(after_in_child=_locks.clear)


def of(owner: object) -> threading.RLock:
    """The object's lock. It is kept here because a lock cannot be pickled."""
    lock = _locks.get(id(owner))
    if lock is None:
        lock = _locks.setdefault(id(owner), threading.RLock())
        with contextlib.suppress(TypeError):  # it takes no weak reference, so its lock stays
            weakref.finalize(owner, _locks.pop, id(owner), None)
    return lock
