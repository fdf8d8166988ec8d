"""Filling the cache ahead of training, for annotation files and for a user's code alike."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence, TypeVar

from ..cache.store import Store
from ..core import ConfigError, Finding
from ..runtime import pool
from .gate import raise_errors

Shared = TypeVar("Shared")
Item = TypeVar("Item")


class Precached(NamedTuple):
    """How many images `precache` rendered, and how many it found in the cache."""

    rendered: int
    reused: int


class Outcome(NamedTuple):
    """What a worker reports of one image: enough to check its labels, and none of its pixels."""

    rendered: bool = False
    labels: tuple[str, ...] = ()
    zero_label: str = ""
    errors: tuple[Finding, ...] = ()


def render_all(
    job: Callable[[Shared, Item], Outcome], shared: Shared, items: Sequence[Item], n_jobs: int, store: Store
) -> list[Outcome]:
    """`pool.run`. A cluster with other libraries would fill the cache with entries for nobody, so some are tried."""
    outcomes = pool.run(job, shared, items, n_jobs, store.folder)
    for position in range(0, len(items), min(64, len(items) // 64 + 1)) if pool.active_cluster() is not None else ():
        if job(shared, items[position]).rendered:
            raise ConfigError(
                f"{store.folder}: What a Dask worker rendered is not found from here. Give the workers the same data, "
                "and the same versions of mrcnn-fastmask, Pillow, scikit-image and pycocotools."
            )
    return outcomes


def summary(outcomes: Sequence[Outcome]) -> Precached:
    """The counts, or one error that lists the bad images."""
    raise_errors(finding for outcome in outcomes for finding in outcome.errors)
    rendered = sum(outcome.rendered for outcome in outcomes)
    return Precached(rendered, len(outcomes) - rendered)
