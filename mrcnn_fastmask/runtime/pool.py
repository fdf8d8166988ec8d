"""Running many small jobs on a joblib pool, once that is worth its start."""

from __future__ import annotations

import collections
import contextlib
import functools
import logging
import multiprocessing
import numbers
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from typing import Any, Callable, Generic, Iterator, Sequence, TypeVar

from ..core import ConfigError
from . import prefetch

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_POOL = 1.0  # seconds of work; a worker takes about a third of that to start
_LOOK_SECONDS = 0.03  # how often the pace is judged
_CHUNK_SECONDS = 0.05
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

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


def process_count(n_jobs: int) -> int:
    """What joblib's `n_jobs` stands for: -1 is every core, -2 all but one."""
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ConfigError(f"The number of jobs is {n_jobs!r}. Use 1 for this process alone, or -1 for every core.")
    return n_jobs if n_jobs > 0 else max(1, prefetch.cores() + 1 + n_jobs)


def run(
    job: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], n_jobs: int, description: str
) -> list[Result]:
    """`[job(shared, item) for item in items]`, with a progress bar. `n_jobs` is joblib's.

    This process is one of the `n_jobs`. It calls for the others once its pace says that they will pay, and
    works on while they start, so a small job is never slower. They receive `shared` once, and their own items.
    """
    processes = process_count(n_jobs)
    results: list[Result] = []
    with progress_bar(description, len(items)) as bar:
        look_time, look_count = time.perf_counter(), 0
        for item in items:
            results.append(job(shared, item))
            bar.update()
            elapsed = time.perf_counter() - look_time
            if processes < 2 or elapsed < _LOOK_SECONDS:
                continue
            pace, left = elapsed / (len(results) - look_count), len(items) - len(results)
            if left > 1 and pace * left > _WORTH_A_POOL and not multiprocessing.current_process().daemon:
                size = max(1, min(int(_CHUNK_SECONDS / pace), left // (8 * processes)))
                return results + _Pool(job, shared, items[len(results) :], size, bar).run(n_jobs)
            look_time, look_count = time.perf_counter(), len(results)
    return results


class _Pool(Generic[Shared, Item, Result]):
    """A queue of chunks, emptied by this process and by one feeder thread for each worker."""

    def __init__(
        self, job: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], size: int, bar: Any
    ) -> None:
        self._job, self._shared, self._bar = job, shared, bar
        self._chunks = [items[start : start + size] for start in range(0, len(items), size)]
        self._waiting = collections.deque(range(len(self._chunks)))
        self._results: dict[int, list[Result]] = {}
        self._setbacks: list[BaseException] = []
        self._changed = threading.Condition()
        self._workers_ready = 0

    def run(self, n_jobs: int) -> list[Result]:
        import joblib

        workers = min(joblib.effective_n_jobs(n_jobs), len(self._chunks)) - 1  # it knows containers' quotas
        with contextlib.ExitStack() as stack:
            try:
                parcel = stack.enter_context(_shipped(self._shared))
            except CannotShip as error:
                self._setbacks.append(error)
                workers = 0
            if workers:
                executor = start_processes(workers)
                feeders = [threading.Thread(target=self._feed, args=(executor, parcel)) for _ in range(workers)]
                stack.callback(self._stop, executor, feeders)
                for feeder in feeders:
                    feeder.start()
            self._work()
        return [result for number in range(len(self._chunks)) for result in self._results[number]]

    def _work(self) -> None:
        warned = False
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or len(self._results) == len(self._chunks))
                number = self._waiting.popleft() if self._waiting else None
            if self._setbacks and not warned:
                warned = True
                log.warning("Workers could not help, so this goes on with one core: %s", self._setbacks[0])
            if number is None:
                return
            self._finish(number, [self._job(self._shared, item) for item in self._chunks[number]])

    def _feed(self, executor: Any, parcel: str) -> None:
        number = None
        try:
            executor.submit(_run_chunk, self._job, parcel, ()).result()  # no chunk waits for a worker's start
            with self._changed:
                self._workers_ready += 1
            while True:
                with self._changed:
                    number = self._waiting.popleft() if self._waiting else None
                if number is None:
                    return
                self._finish(number, executor.submit(_run_chunk, self._job, parcel, self._chunks[number]).result())
        except BaseException as error:
            # Its chunk goes back. If the fault is the job's and not the worker's, it is raised from there.
            with self._changed:
                self._setbacks.append(error)
                self._waiting.extendleft(() if number is None else [number])
                self._changed.notify()

    def _finish(self, number: int, results: list[Result]) -> None:
        with self._changed:
            self._results[number] = results
            self._bar.update(len(results))
            self._changed.notify()

    def _stop(self, executor: Any, feeders: Sequence[threading.Thread]) -> None:
        with self._changed:
            self._waiting.clear()
            is_idle = len(self._results) == len(self._chunks) and self._workers_ready == len(feeders)
        executor.shutdown(kill_workers=not is_idle)
        for feeder in feeders:
            feeder.join()


def pickled(shared: object) -> bytes:
    """With classes and functions of `__main__` or a notebook by value."""
    import joblib

    try:
        return pickle.dumps(joblib.wrap_non_picklable_objects(shared, keep_wrapper=False))
    except Exception as error:
        raise CannotShip(f"the dataset cannot be pickled ({error})") from error


@contextlib.contextmanager
def _shipped(shared: object) -> Iterator[str]:
    """A file that holds `shared`. Sent with every task, a large data set would cost its size squared."""
    with tempfile.TemporaryDirectory(prefix="fastmask-") as folder:
        with open(os.path.join(folder, "shared.pickle"), "wb") as file:
            file.write(pickled(shared))
        yield file.name


def start_processes(count: int) -> Any:
    """An executor of joblib's loky, which neither forks nor imports `__main__` again: scripts need no guard."""
    from joblib.externals import loky

    return loky.ProcessPoolExecutor(count, initializer=_follow_parent, initargs=(os.getpid(),), env=_ONE_THREAD)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, which stops its workers; and end with it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere, a launcher stands between the two
        threading.Thread(target=watch, daemon=True).start()


@functools.lru_cache(maxsize=1)
def _received(parcel: str) -> Any:
    with open(parcel, "rb") as file:
        return pickle.load(file)


def _run_chunk(job: Callable[[Any, Item], Result], parcel: str, items: Sequence[Item]) -> list[Result]:
    shared = _received(parcel)
    return [job(shared, item) for item in items]
