"""A pass over many files, with a progress bar, that goes on past the bad ones."""

from __future__ import annotations

import contextlib
import sys
from typing import Callable, Generator, Iterator, Sequence, TypeVar

from ..core import DataError, Finding
from . import prefetch

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextlib.contextmanager
def bar(description: str, total: int) -> Iterator[Callable[[int], object]]:
    """A tqdm bar on stderr, as the function that advances it. It is redrawn rarely where stderr is a log file."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # tqdm's thread would outlive the bar, in a process that the host later forks

    interval = 0.1 if "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)() else 10
    with Bar(desc=description, total=total, miniters=1, unit="image", mininterval=interval, file=_Stderr()) as shown:
        yield shown.update


class _Stderr:
    """A log file on a full disk must not end the job."""

    def __getattr__(self, name: str) -> object:
        return getattr(sys.stderr, name)

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)

    def flush(self) -> None:
        self.write("")


def good_results(
    job: Callable[[Item], Result], items: Sequence[Item], threads: int, title: str, errors: list[Finding]
) -> Generator[tuple[Item, Result], None, None]:
    """Each item and its result, in order. Where the job raises a `DataError`, its findings go to `errors`."""

    def attempt(item: Item) -> Result | DataError:
        try:
            return job(item)
        except DataError as error:
            return DataError(*error.findings)  # without the frames, and the pixels that they hold

    with bar(title, len(items)) as advance, contextlib.closing(prefetch.in_order(attempt, items, threads)) as done:
        for item, result in zip(items, done):
            advance(1)
            if isinstance(result, DataError):
                errors += result.findings
            else:
                yield item, result
