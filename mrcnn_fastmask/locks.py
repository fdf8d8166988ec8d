"""One lock for each of a user's datasets. Their code was written for the host, which gives it no threads."""

from __future__ import annotations

import os
import threading
import weakref

_locks: dict[int, threading.RLock] = {}

if hasattr(os, "register_at_fork"):  # the thread that holds a lock does not exist in a forked child
    os.register_at_fork(after_in_child=_locks.clear)


def of(dataset: object) -> threading.RLock:
    """The dataset's lock. It is kept here because a lock cannot be pickled."""
    lock = _locks.get(id(dataset))
    if lock is None:
        lock = _locks.setdefault(id(dataset), threading.RLock())
        weakref.finalize(dataset, _locks.pop, id(dataset), None)
    return lock
