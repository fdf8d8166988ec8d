"""Running many small jobs in other processes: joblib's, once they are worth their start, or a Dask cluster's."""

from __future__ import annotations

import collections
import contextlib
import functools
import hashlib
import multiprocessing
import numbers
import os
import pickle
import platform
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import TYPE_CHECKING, Callable, Generator, Generic, Iterator, Sequence, TypeVar

from ..core import ConfigError, log
from . import extras, prefetch, progress

if TYPE_CHECKING:
    from distributed import Client

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_POOL = 1.0  # seconds of work; a worker takes about a third of that to start
_LOOK_SECONDS = 0.03  # how often the pace is judged
_CHUNK_SECONDS = 0.05
_MOST_PER_DASK_TASK = 64
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def process_count(n_jobs: int) -> int:
    """What joblib's `n_jobs` stands for: -1 is every core, -2 all but one."""
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ConfigError(f"The number of jobs is {n_jobs!r}. Use 1 for this process alone, or -1 for every core.")
    return n_jobs if n_jobs > 0 else max(1, prefetch.cores() + 1 + n_jobs)


def run(
    job: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], n_jobs: int, shared_folder: str
) -> list[Result]:
    """`[job(shared, item) for item in items]`, with a progress bar. Workers receive `shared` once, and their items.

    This process is one of the `n_jobs`. It calls for the others once its pace says that they will pay, and works
    on while they start, so a small job is never slower. With an `active_cluster`, only its workers work, and they
    must see `shared_folder`.
    """
    count, client = process_count(n_jobs), active_cluster()
    results: list[Result] = []
    with progress.bar("Rendering", len(items)) as advance:
        if client is not None:
            size = max(1, min(_MOST_PER_DASK_TASK, len(items) // (8 * max(1, len(client.nthreads())))))
            return _Chunks(job, shared, items, size, advance).on_cluster(client, shared_folder)
        look_time, look_count = time.perf_counter(), 0
        for item in items:
            results.append(job(shared, item))
            advance(1)
            elapsed = time.perf_counter() - look_time
            if count < 2 or elapsed < _LOOK_SECONDS:
                continue
            pace, left = elapsed / (len(results) - look_count), len(items) - len(results)
            if left > 1 and pace * left > _WORTH_A_POOL and not multiprocessing.current_process().daemon:
                size = max(1, min(int(_CHUNK_SECONDS / pace), left // (8 * count)))
                return results + _Chunks(job, shared, items[len(results) :], size, advance).on_processes(n_jobs)
            look_time, look_count = time.perf_counter(), len(results)
    return results


class _Chunks(Generic[Shared, Item, Result]):
    """Items in chunks of `size`, and the results of those that are done."""

    def __init__(
        self,
        job: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        size: int,
        advance: Callable[[int], object],
    ) -> None:
        self._job, self._shared, self._advance = job, shared, advance
        self._chunks = [items[start : start + size] for start in range(0, len(items), size)]
        self._results: dict[int, list[Result]] = {}

    def on_processes(self, n_jobs: int) -> list[Result]:
        with contextlib.closing(self._left_by_processes(n_jobs)) as numbers:
            for number in numbers:
                self._finish(number, [self._job(self._shared, item) for item in self._chunks[number]])
        return self._joined()

    def on_cluster(self, client: Client, folder: str) -> list[Result]:
        """Dask runs the tasks of a worker that dies on another."""
        threads = sum(client.nthreads().values())
        if not threads:
            raise ConfigError(f"{client.scheduler.address}: The Dask scheduler has no workers. Start some first.")
        with self._task_in(folder) as task, client.get_executor(pure=False) as executor:
            client.run(task, ())  # every worker, also one that would get no chunk
            collections.deque(self._share_out(executor, task, lambda: threads, works_too=False))
        return self._joined()

    def _left_by_processes(self, n_jobs: int) -> Generator[int, None, None]:
        """The chunks for this process to do: its share, and the rest if the workers fail."""
        import joblib

        workers = min(joblib.effective_n_jobs(n_jobs), len(self._chunks)) - 1  # it knows containers' quotas
        try:
            if workers:
                with tempfile.TemporaryDirectory() as folder, self._task_in(folder) as task, processes(workers) as pool:
                    starts = [pool.submit(task, ()) for _ in range(workers)]  # no chunk waits for a worker's start
                    yield from self._share_out(pool, task, lambda: _count_finished(starts), works_too=True)
        except Exception as error:  # if the fault is the job's and not a worker's, it is raised again from here
            log.warning("Workers could not help, so this goes on with one core: %s", error)
        yield from (number for number in range(len(self._chunks)) if number not in self._results)

    def _share_out(
        self, pool: Executor, task: Callable[[Sequence[Item]], list[Result]], ready: Callable[[], int], works_too: bool
    ) -> Iterator[int]:
        waiting = collections.deque(range(len(self._chunks)))
        sent: dict[Future[list[Result]], int] = {}
        while waiting or sent:
            while waiting and len(sent) < 2 * ready():
                number = waiting.popleft()
                sent[pool.submit(task, self._chunks[number])] = number
            if waiting and works_too:
                yield waiting.popleft()
            for future in wait(sent, 0 if waiting and works_too else None, FIRST_COMPLETED).done if sent else ():
                self._finish(sent.pop(future), future.result())

    def _finish(self, number: int, results: list[Result]) -> None:
        self._results[number] = results
        self._advance(len(results))

    def _joined(self) -> list[Result]:
        return [result for number in range(len(self._chunks)) for result in self._results[number]]

    @contextlib.contextmanager
    def _task_in(self, folder: str) -> Iterator[Callable[[Sequence[Item]], list[Result]]]:
        """`shared` travels in a file. Sent with every chunk, a large data set would cost its size squared."""
        import joblib

        try:  # with classes and functions of `__main__` or a notebook by value
            payload = pickle.dumps(joblib.wrap_non_picklable_objects(self._shared, keep_wrapper=False))
        except Exception as error:
            raise ConfigError(f"The dataset cannot be pickled, so it cannot go to a worker ({error}).") from error
        os.makedirs(folder, exist_ok=True)
        path = os.path.join(folder, f"fastmask-{os.urandom(8).hex()}.tmp")
        with open(path, "xb") as file:
            file.write(payload)
        try:
            yield functools.partial(_run_chunk, self._job, path, hashlib.sha256(payload).digest())
        finally:
            os.remove(path)


def _count_finished(futures: Sequence[Future[Result]]) -> int:
    return len([future.result() for future in futures if future.done()])


@contextlib.contextmanager
def processes(count: int, env: dict[str, str] | None = None) -> Iterator[Executor]:
    """An executor of joblib's loky, which neither forks nor imports `__main__` again: scripts need no guard."""
    from joblib.externals import loky

    env = {**_ONE_THREAD, **(env or {})}
    pool = loky.ProcessPoolExecutor(count, initializer=_follow_parent, initargs=(os.getpid(),), env=env)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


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
def _received(path: str, digest: bytes) -> object:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        payload = file.read()
        if hashlib.sha256(payload).digest() == digest:  # whoever else can write to the folder
            return pickle.loads(payload)
    raise ConfigError(
        f"{os.path.dirname(path)}: The worker on {platform.node()} does not see this cache folder. Put the cache on a "
        "disk that all have under one path; for your own mask code, also declare its inputs."
    )


def _run_chunk(job: Callable[..., Result], path: str, digest: bytes, items: Sequence[object]) -> list[Result]:
    shared = _received(path, digest)
    return [job(shared, item) for item in items]


def active_cluster() -> Client | None:
    """The client, if the caller is inside `joblib.parallel_backend("dask")`."""
    is_possible = "distributed" in sys.modules and "joblib" in sys.modules
    return getattr(sys.modules["joblib"].parallel.get_active_backend()[0], "client", None) if is_possible else None


@contextlib.contextmanager
def cluster_at(address: str) -> Iterator[None]:
    """Make the scheduler at `address` the `active_cluster`."""
    import joblib

    try:
        client = extras.require("distributed", "Rendering on a cluster").Client(address, timeout=15)
    except (OSError, ValueError) as error:
        raise ConfigError(f"{address}: No Dask scheduler answers ({error}). Give it as tcp://HOST:PORT.") from error
    with client, joblib.parallel_backend("dask"):
        yield
