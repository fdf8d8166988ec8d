"""`CachedMasks`: the results of a user's mask code, served from the cache."""

from __future__ import annotations

import contextlib
import functools
import os

from ...cache import entry
from ...cache.store import Store
from ...core import DataError, Instances, Rendering
from .. import precache
from ..base import MatterportDataset
from ..precache import Outcome, Precached
from . import calls
from .cache import CodeCache, UserCode


class CachedMasks:
    """It has the members of `FileSource` that concern masks."""

    def __init__(self, code: UserCode, store: Store) -> None:
        self.code, self.store = code, store
        self._cache = CodeCache(code, functools.partial(_encoded, code.dataset, code.method), store)

    def instances(self, index: int) -> Instances:
        return self.rendering(index).instances

    def rendering(self, index: int) -> Rendering:
        return entry.decode(self._cache.fetch(index).payload)

    def masks_key(self, index: int) -> bytes | None:
        return self._cache.key(index)

    def discard(self, index: int) -> None:
        self._cache.store.discard(self._cache.fetch(index).key)

    def precache(self, n_jobs: int) -> Precached:
        cache, indices = self._cache, range(len(self.code.dataset.image_info))
        cache.look_thoroughly()
        prefix = self._prefix()  # the code is checked here, before any worker has a copy of it
        outcomes = precache.render_all(_ensure_stored, (cache, os.getpid()), indices, n_jobs, cache.store)
        cache.look_thoroughly()  # so that an edit from now on is not taken for what the code has written
        if self._prefix() != prefix:  # a late image has shown that the code depends on more
            again = precache.render_all(_ensure_stored, (cache, os.getpid()), indices, n_jobs, cache.store)
            outcomes = [new._replace(rendered=old.rendered or new.rendered) for old, new in zip(outcomes, again)]
        while cache.stored_by_check:
            index = cache.stored_by_check.pop()
            outcomes[index : index + 1] = [outcome._replace(rendered=True) for outcome in outcomes[index : index + 1]]
        return precache.summary(outcomes)

    def _prefix(self) -> bytes | None:
        for index in range(len(self.code.dataset.image_info)):
            with contextlib.suppress(DataError):
                return self._cache.prefix(index)
        return None


def _encoded(dataset: MatterportDataset, method: str, index: int) -> bytes:
    return entry.encode(calls.masks_in_order(dataset, index, method))


def _ensure_stored(shared: tuple[CodeCache, int], index: int) -> Outcome:
    cache, caller = shared
    cache.is_in_worker = os.getpid() != caller
    try:
        return Outcome(cache.fetch(index, must_store=True).is_new)
    except DataError as error:
        return Outcome(errors=error.findings)
