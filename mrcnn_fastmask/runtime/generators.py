"""Python's and NumPy's global random generators, which belong to the user."""

from __future__ import annotations

import contextlib
import random
from typing import Iterator

import numpy as np

from . import locks


def state() -> object:
    """A value that changes whenever anything draws from them or seeds them."""
    return random.getstate(), [np.asarray(part).tobytes() for part in np.random.get_state()]


@contextlib.contextmanager
def borrowed(seed: int) -> Iterator[None]:
    """Seed them for a library that draws from nothing else, and put back what the user had.

    Do this on the user's own thread. Behind its back, it would lose or repeat what that thread draws meanwhile.
    """
    with locks.user_code(), contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        yield
