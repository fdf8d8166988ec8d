"""Filling the cache ahead of training."""

from __future__ import annotations

from typing import NamedTuple

from ..core import ConfigError, DataError, Finding, Recipe
from . import entry, lookup
from .store import Store


class Outcome(NamedTuple):
    """What a worker reports of one image: enough to check its labels, and none of its pixels."""

    rendered: bool = False
    labels: tuple[str, ...] = ()
    zero_label: str = ""
    errors: tuple[Finding, ...] = ()


def ensure(store: Store, recipe: Recipe) -> Outcome:
    """Render and store one image unless it is there. Bad data is an outcome; a bad cache folder raises."""
    try:
        rendering = lookup.stored(recipe, store)
        missing = rendering is None
        if rendering is None:
            key, rendering = lookup.render(recipe)
            put(store, key, entry.encode(rendering))
    except DataError as error:
        return Outcome(errors=error.findings)
    return Outcome(missing, tuple(dict.fromkeys(rendering.instances.labels)), rendering.zero_label)


class UnwritableCache(ConfigError):
    """The cache folder takes no new entry."""


def put(store: Store, key: bytes, payload: bytes) -> None:
    """For a job whose purpose is to fill the cache."""
    try:
        store.put(key, payload)
    except OSError as error:
        raise UnwritableCache(
            f"{store.folder}: Cannot write to the cache ({error}). "
            "Free some space, or choose another folder with cache_dir, --cache-dir or FASTMASK_CACHE."
        ) from error
