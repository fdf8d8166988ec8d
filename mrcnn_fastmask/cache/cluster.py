"""Rendering on a Dask cluster, through joblib's backend, into a cache folder that all its workers share."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import socket
import sys
from typing import Any, Callable, Iterator, Sequence, TypeVar

from ..core import ConfigError
from ..runtime import extras, pool
from . import lookup
from .build import Outcome, put
from .store import Store

Shared = TypeVar("Shared")
Item = TypeVar("Item")

_MOST_PER_TASK = 64


def is_chosen() -> bool:
    """Whether the caller is inside `joblib.parallel_backend("dask")`."""
    return "distributed" in sys.modules and "joblib" in sys.modules and hasattr(_active_backend(), "client")


def _active_backend() -> Any:
    return sys.modules["joblib"].parallel.get_active_backend()[0]


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """Make the scheduler at `address` joblib's backend."""
    import joblib

    distributed = extras.require("distributed", "Rendering on a cluster")
    try:
        client = distributed.Client(address, timeout=15)
    except (OSError, ValueError) as error:
        raise ConfigError(f"{address}: No Dask scheduler answers ({error}). Give it as tcp://HOST:PORT.") from error
    with client, joblib.parallel_backend("dask"):
        yield


def run(
    job: Callable[[Shared, Item], Outcome],
    shared: Shared,
    items: Sequence[Item],
    store: Store,
    key_of: Callable[[Item], bytes],
) -> list[Outcome]:
    """As `pool.run`. Dask runs the tasks of a worker that dies on another.

    `shared` travels through the store, so a worker that has another folder under that path can do no work.
    `key_of` gives an item's key here: a worker with other libraries would fill the cache with entries for nobody.
    """
    import joblib

    client, parcel = _active_backend().client, bytes(16)
    workers = len(client.nthreads())
    if not workers:
        raise ConfigError(f"{client.scheduler.address}: The Dask scheduler has no workers. Start some first.")
    try:
        payload = pool.pickled(shared) + os.urandom(16)
        parcel = lookup.key_of(payload)  # the task vouches for the pickle, whoever else can write to the folder
        put(store, parcel, payload)
        client.run(_run_chunk, job, store.folder, parcel, ())  # every worker, also one that would get no task
        size = max(1, min(_MOST_PER_TASK, len(items) // (8 * workers)))
        with pool.progress_bar("Rendering", len(items)) as bar:

            def tasks() -> Iterator[Any]:
                for start in range(0, len(items), size):  # joblib asks for a task as one ends
                    bar.update(len(items[start : start + size]))
                    yield joblib.delayed(_run_chunk)(job, store.folder, parcel, items[start : start + size])

            chunks: list[list[Outcome]] = joblib.Parallel(n_jobs=-1, batch_size=1)(tasks())
    except pool.CannotShip as error:
        raise ConfigError(f"The dataset cannot go to a Dask worker: {error}. Render it without Dask.") from error
    finally:
        store.discard(parcel)
    for item, chunk in zip(items[::size], chunks):
        if not chunk[0].errors and store.get(key_of(item)) is None:
            raise ConfigError(
                f"{store.folder}: What a Dask worker rendered is not found from here. Give the workers the same data, "
                "and the same versions of mrcnn-fastmask, Pillow, scikit-image and pycocotools."
            )
    return [outcome for chunk in chunks for outcome in chunk]


@functools.lru_cache(maxsize=1)
def _received(folder: str, parcel: bytes) -> Any:
    payload = Store(folder).get(parcel)
    if payload is None or lookup.key_of(payload) != parcel:
        raise ConfigError(
            f"{folder}: The Dask worker on {socket.gethostname()} does not see this cache folder. Put the cache on a "
            "disk that all have under one path; for your own mask code, also declare its inputs."
        )
    return pickle.loads(payload)


def _run_chunk(job: Callable[[Any, Item], Outcome], folder: str, parcel: bytes, items: Sequence[Item]) -> list[Outcome]:
    shared = _received(folder, parcel)
    return [job(shared, item) for item in items]
