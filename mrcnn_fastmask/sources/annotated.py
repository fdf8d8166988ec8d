"""Where a dataset's masks come from: a format's records, or the user's code, through the cache."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Callable, ContextManager, NamedTuple, Sequence

import numpy as np

from .. import formats
from ..cache import build, cluster, lookup
from ..cache.store import Store
from ..core import DataError, Finding, Instances, Recipe, Rendering, bad_data
from ..formats.keys import SourceKeys
from ..formats.record import Record
from ..io import files
from ..runtime import locks, pool
from ..validation.subject import Thresholds
from . import user as access
from .classes import Classifier
from .records import record_of
from .usercode import masks as user_masks
from .usercode.cache import RunStore, UserMemo, say_for_this_run


class Precached(NamedTuple):
    """How many images `precache` rendered, and how many it found in the cache."""

    rendered: int
    reused: int


class UserCode(NamedTuple):
    """A user's function that renders masks: the object that it is a method of, and what is declared of it."""

    owner: Any
    method: str
    inputs: Callable[[int], Any]
    is_declared: bool
    how_to_declare: str
    version: object = None


class Origin(NamedTuple):
    """Where a dataset's images were registered from, and what its config says about validating them."""

    sources: tuple[SourceKeys, ...] = ()
    findings: tuple[Finding, ...] = ()
    split: str = "train"
    thresholds: Thresholds = Thresholds()
    trainer: dict[str, Any] | None = None
    other_splits: Callable[[], dict[str, Any]] = dict


class Provider:
    """All the state that a dataset needs for its masks, kept apart from the attributes of users' classes."""

    def __init__(self, dataset: Any, store: Store) -> None:
        self.dataset = dataset
        self.store = store
        self.origin = Origin()
        self.classifier = Classifier(dataset)
        self._relisted: dict[SourceKeys, tuple[bytes, dict[str, Record]]] = {}
        self._run_store: RunStore | None = None
        self._memo: UserMemo | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_memo": None}  # another process checks the user's code for itself

    def for_copy(self, dataset: Any) -> Provider:
        """The same settings for a shallow copy of the dataset."""
        provider = Provider(dataset, self.store)
        provider.origin = self.origin
        return provider

    def run_store(self) -> RunStore:
        """The store for results whose inputs are not declared."""
        if self._run_store is None or not os.path.isdir(self._run_store.folder):
            self._run_store = RunStore()
        return self._run_store

    def memo(self) -> UserMemo | None:
        """The keys of the user's mask code, if the masks come from there."""
        code: UserCode | None = self.dataset._user_code()
        if code is None:
            return None
        with locks.of(code.owner):
            if self._memo is None:
                if not code.is_declared:
                    say_for_this_run(code.owner, code.method, code.how_to_declare)
                store = self.store if code.is_declared else self.run_store()
                self._memo = user_masks.memo_of_masks(code.owner, code.method, code.inputs, store, code.version)
        return self._memo

    def running(self) -> ContextManager[None]:
        """Around a call of any of the user's code. See `UserMemo.running`."""
        return contextlib.nullcontext() if self._memo is None else self._memo.running()

    def record(self, image_id: int) -> Record:
        """The record to render for an image."""
        record = record_of(self.dataset.image_info[image_id])
        if record is None:
            raise bad_data(
                "no-mask-source",
                access.name_of(self.dataset, image_id),
                "Nothing says where this image's masks are.",
                "Pass mask_path= to add_image, register it with add_source, or override render_mask.",
            )
        record = self.current(record)
        return record.for_users_image() if self.dataset._overrides("load_image") else record

    def current(self, record: Record) -> Record:
        """A record that holds its part of a file of many images, as that file now stands."""
        if record.table_digest is None:
            return record
        digest = files.digest(record.annotation)
        if digest == record.table_digest:
            return record
        with locks.of(self):
            if self._relisted.get(record.source, (None,))[0] != digest:
                records = formats.register(record.source).records
                self._relisted[record.source] = digest, {new.image: new for new in records}
            new = self._relisted[record.source][1].get(record.image)
        if new is None:
            cause = f"It was edited, and no longer lists {record.image}."
            raise bad_data("no-mask-source", record.annotation, cause, "Load the dataset again.")
        return new

    def recipe(self, image_id: int) -> tuple[Recipe, Store]:
        """How to render an image, and where to keep the result."""
        memo = self.memo()
        if memo is None:
            return self.record(image_id), self.store
        return user_masks.UserRecipe(memo, range(len(memo.owner.image_info))[image_id]), memo.store

    def instances(self, image_id: int) -> Instances:
        """From the cache, with class ids."""
        recipe, store = self.recipe(image_id)
        return self.classified(image_id, recipe, lookup.fetch(recipe, store))[0]

    def classified(self, image_id: int, recipe: Recipe, rendering: Rendering) -> tuple[Instances, list[int]]:
        """The rendering's instances that have a class, and their positions in it."""
        instances = rendering.instances
        if not isinstance(recipe, Record):
            return instances, list(range(len(instances)))
        ids = self._class_ids(image_id, recipe, instances.labels, rendering.zero_label)
        kept = [index for index, class_id in enumerate(ids) if class_id]
        instances = instances.with_class_ids(instances.class_ids * np.array(ids, np.int32))
        return (instances if len(kept) == len(ids) else instances.select(kept)), kept

    def _class_ids(self, image_id: int, record: Record, labels: tuple[str, ...], zero_label: str) -> list[int]:
        hook = self.dataset.class_of if self.dataset._overrides("class_of") else None
        return self.classifier.class_ids(image_id, record, labels, zero_label, hook)

    def precache(self, n_jobs: int) -> Precached:
        """Fill the cache for every good image, then raise one error for the others."""
        memo = self.memo()
        outcomes = self._render_records(n_jobs) if memo is None else self._render_users(memo, n_jobs)
        errors = [finding for outcome in outcomes for finding in outcome.errors]
        if errors:
            raise DataError(*dict.fromkeys(errors))
        rendered = sum(outcome.rendered for outcome in outcomes)
        return Precached(rendered, len(outcomes) - rendered)

    def _render_records(self, n_jobs: int) -> list[build.Outcome]:
        records, outcomes = {}, []
        for image_id in range(len(self.dataset.image_info)):
            try:
                records[image_id] = self.record(image_id)
            except DataError as error:
                if not self.dataset._overrides("load_mask"):
                    outcomes.append(build.Outcome(errors=error.findings))
        results = _render(
            build.ensure, self.store, list(records.values()), n_jobs, self.store, lambda record: record.fingerprint()
        )
        for (image_id, record), outcome in zip(records.items(), results):
            try:
                self._class_ids(image_id, record, outcome.labels, outcome.zero_label)
            except DataError as error:
                outcome = outcome._replace(errors=error.findings)
            outcomes.append(outcome)
        return outcomes

    def _render_users(self, memo: UserMemo, n_jobs: int) -> list[build.Outcome]:
        image_ids = range(len(memo.owner.image_info))
        memo.look(thorough=True)
        failures = []
        for image_id in image_ids:  # the code is checked here, before any worker has a copy of it
            try:
                memo.fingerprint(image_id)
                break
            except DataError as error:
                failures.append(build.Outcome(errors=error.findings))
        else:
            return failures
        outcomes = _render(user_masks.ensure, memo, image_ids, n_jobs, memo.store, memo.fingerprint)
        while memo.probed:
            image_id = memo.probed.pop()
            outcomes[image_id] = outcomes[image_id]._replace(rendered=True)
        return outcomes


def _render(
    job: Any, shared: Any, items: Sequence[Any], n_jobs: int, store: Store, fingerprint: Callable[[Any], bytes]
) -> list[build.Outcome]:
    if cluster.is_chosen():
        return cluster.run(job, shared, items, store, lambda item: lookup.key_of(fingerprint(item)))
    return pool.run(job, shared, items, n_jobs, "Rendering")
