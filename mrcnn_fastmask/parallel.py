"""Running many small jobs on a joblib pool, once that is worth its start."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import pickle
import sys
import tempfile
import time
from typing import Any, Callable, Iterator, Sequence, TypeVar

from .errors import ConfigError

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_START_SECONDS = 0.5  # what starting a pool costs, with a margin
_LOOK_SECONDS = 0.03  # how often the pace is judged
_CHUNK_SECONDS = 0.1

log = logging.getLogger("mrcnn_fastmask")


class CannotShip(Exception):
    """The shared object cannot be rebuilt in a worker."""


def progress_bar(description: str, total: int, unit: str = "image") -> Any:
    """A tqdm bar on stderr. It is redrawn rarely where stderr is a log file."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # tqdm's thread would outlive the bar, in a process that the host later forks

    is_watched = "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)()
    return Bar(desc=description, total=total, miniters=1, unit=unit, mininterval=0.1 if is_watched else 10)


def run(
    job: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], n_jobs: int, description: str
) -> list[Result]:
    """`[job(shared, item) for item in items]`, with a progress bar. `n_jobs` is joblib's.

    It starts in this process and moves to a pool when the pace so far says that the pool will pay, so a
    small job is never slower for it. Workers receive `shared` once, and only their own items.
    """
    if n_jobs == 0:
        raise ConfigError("The number of jobs cannot be 0. Use 1 for this process alone, or -1 for every core.")
    results: list[Result] = []
    with progress_bar(description, len(items)) as bar:
        look_time, look_count = time.perf_counter(), 0
        for item in items:
            results.append(job(shared, item))
            bar.update()
            elapsed = time.perf_counter() - look_time
            if n_jobs == 1 or elapsed < _LOOK_SECONDS:
                continue
            pace, left = elapsed / (len(results) - look_count), len(items) - len(results)
            if left > 1 and pace * left > 2 * _START_SECONDS:
                try:
                    return results + _run_on_pool(job, shared, items[len(results) :], n_jobs, pace, bar)
                except CannotShip as reason:
                    log.warning("Working on one core, since the dataset cannot go to a worker: %s", reason)
                    n_jobs = 1
                    bar.update(len(results) - bar.n)
            look_time, look_count = time.perf_counter(), len(results)
    return results


def _run_on_pool(
    job: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], n_jobs: int, pace: float, bar: Any
) -> list[Result]:
    import joblib
    from joblib.externals import loky

    workers = joblib.effective_n_jobs(n_jobs)
    size = max(1, min(int(_CHUNK_SECONDS / pace), len(items) // (8 * workers)))
    starts = range(0, len(items), size)
    in_flight = 2 * workers
    with _shipped(shared) as parcel:

        def tasks() -> Iterator[Any]:
            for number, start in enumerate(starts):
                # joblib asks for a task as one ends. Results as a generator would need joblib 1.3.
                bar.update(size if number >= in_flight else 0)
                yield joblib.delayed(_run_chunk)(job, parcel, os.getcwd(), items[start : start + size])

        # loky neither forks nor imports __main__ again, so scripts need no guard and notebooks work.
        pool = joblib.Parallel(n_jobs=workers, batch_size=1, pre_dispatch=in_flight, max_nbytes=None)
        chunks = pool(tasks())
    # joblib keeps idle workers for minutes, with their memory, and threads in a process that is about to fork.
    loky.get_reusable_executor(reuse=True).shutdown()
    bar.update(bar.total - bar.n)
    return [result for chunk in chunks for result in chunk]


@contextlib.contextmanager
def _shipped(shared: object) -> Iterator[str]:
    """A file that holds `shared`. Sent with every task, a large data set would cost its size squared."""
    import joblib

    with tempfile.TemporaryDirectory(prefix="fastmask-") as folder:
        parcel = os.path.join(folder, "shared.pickle")
        try:
            with open(parcel, "wb") as file:
                pickle.dump(joblib.wrap_non_picklable_objects(shared, keep_wrapper=False), file)
        except Exception as error:
            raise CannotShip(f"{type(error).__name__}: {error}") from error
        yield parcel


@functools.lru_cache(maxsize=1)
def _received(parcel: str) -> Any:
    try:
        with open(parcel, "rb") as file:
            return pickle.load(file)
    except Exception as error:
        raise CannotShip(f"{type(error).__name__}: {error}") from error


def _run_chunk(job: Callable[[Any, Item], Result], parcel: str, cwd: str, items: Sequence[Item]) -> list[Result]:
    os.chdir(cwd)  # workers outlive a call, and users' paths are often relative
    shared = _received(parcel)
    return [job(shared, item) for item in items]
