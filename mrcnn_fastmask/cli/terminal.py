"""A command's dealings with its terminal: what it prints, a reader that leaves early, and being told to stop."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from typing import Iterator, NoReturn

from ..core import printable


class Terminated(KeyboardInterrupt):
    """By a signal, whose number it holds. As after Ctrl-C, all that is unfinished is then removed on the way out."""


def say(text: object) -> None:
    """Print a result. If nobody reads it any more, as after `| head`, the command still does the rest of its work."""
    with reader_may_leave():
        print(printable(str(text)), flush=True)


def remark(text: object) -> None:
    """Print what is no part of the result."""
    with contextlib.suppress(BrokenPipeError):
        print(printable(str(text)), file=sys.stderr)


@contextlib.contextmanager
def reader_may_leave() -> Iterator[None]:
    """Around writes to stdout."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        with open(os.devnull, "wb") as nowhere:  # or Python would fail again, flushing as it exits
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


@contextlib.contextmanager
def stopping_cleanly() -> Iterator[None]:
    """SIGTERM and SIGHUP raise `Terminated`, unless they are ignored, as under nohup, or have a handler."""

    def stop(number: int, frame: object) -> NoReturn:
        raise Terminated(number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    with contextlib.ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, stop))
        yield
