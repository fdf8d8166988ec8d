"""A pass over many files, with a progress bar, that goes on past the bad ones."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import TYPE_CHECKING, Callable, Generator, Iterator, NoReturn, Sequence, TypeVar

from ..core import DataError, Finding
from . import prefetch

if TYPE_CHECKING:
    from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

_SHOWN_AFTER_SECONDS = 1.0


@contextlib.contextmanager
def bar(description: str, total: int) -> Iterator[Callable[[int], object]]:
    """The function that advances a bar on stderr. It appears on a terminal or in a notebook, once the work lasts."""
    is_watched = "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)()
    shown_from, done = time.monotonic() + _SHOWN_AFTER_SECONDS, 0
    shown: tqdm[NoReturn] | None = None

    def advance(count: int) -> None:
        nonlocal done, shown
        done += count
        if shown is not None:
            shown.update(count)
        elif is_watched and done < total and time.monotonic() >= shown_from:
            shown = _tqdm(description, total, done)

    try:
        yield advance
    finally:
        if shown is not None:
            shown.close()


def _tqdm(description: str, total: int, done: int) -> tqdm[NoReturn]:
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # tqdm's thread would outlive the bar, in a process that the host later forks

    return Bar(desc=description, total=total, initial=done, miniters=1, unit="image", file=sys.stderr)


def good_results(
    job: Callable[[Item], Result], items: Sequence[Item], threads: int, title: str, errors: list[Finding]
) -> Generator[tuple[Item, Result], None, None]:
    """`good_ones`, with a bar of their own."""
    with bar(title, len(items)) as advance:
        yield from good_ones(job, items, threads, advance, errors)


def good_ones(
    job: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    advance: Callable[[int], object],
    errors: list[Finding],
) -> Generator[tuple[Item, Result], None, None]:
    """Each item and its result, in order. Where the job raises a `DataError`, its findings go to `errors`."""

    def attempt(item: Item) -> Result | DataError:
        try:
            return job(item)
        except DataError as error:
            return DataError(*error.findings)  # without the frames, and the pixels that they hold

    with contextlib.closing(prefetch.in_order(attempt, items, threads)) as done:
        for item, result in zip(items, done):
            advance(1)
            if isinstance(result, DataError):
                errors += result.findings
            else:
                yield item, result
