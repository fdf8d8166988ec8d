"""A dataset as validation sees it."""

from __future__ import annotations

import collections
import contextlib
from typing import Any, Iterator

import numpy as np

from .. import access, locks
from ..cache import lookup
from ..cache.build import UnwritableCache
from ..counting import choice
from ..errors import WARNING, DataError, Finding, size_text
from ..formats.record import Record
from ..instances import Instances
from ..recipes import Rendering
from ..validation import run
from ..validation.report import Report
from ..validation.subject import Examined, SourcePixels, Subject
from .provider import Provider


def validate(provider: Provider, config: Any, backend: str, n_jobs: int | None) -> Report:
    """Validate a dataset. Unless `n_jobs` is None, a pool first renders what the cache lacks."""
    with contextlib.closing(choice.isolated(backend)) as counter:
        if n_jobs is not None:
            with contextlib.suppress(DataError, UnwritableCache):  # bad images come up again below
                provider.precache(n_jobs)
        return run.validate(_Subject(provider, config), provider.thresholds, counter)


class _Subject(Subject):
    def __init__(self, provider: Provider, config: Any) -> None:
        self._provider = provider
        self._dataset = dataset = provider.dataset
        self.image_count = len(dataset.image_info)
        self.class_names = [str(info["name"]) for info in dataset.class_info]
        self.findings = [*provider.findings, *access.setup_errors(dataset, config)]

    def examine(self, image_id: int) -> Examined:
        dataset = self._dataset
        record = None
        if dataset._overrides("load_mask"):
            with locks.of(dataset):
                rendering = access.from_users(dataset, image_id, dataset.load_mask)
            path, instances, kept = access.name_of(dataset, image_id), rendering.instances, None
        else:
            recipe, store = self._provider.recipe(image_id)
            rendering = lookup.fetch(recipe, store)
            path, (instances, kept) = recipe.path, self._provider.classified(image_id, recipe, rendering)
            record = recipe if isinstance(recipe, Record) else None
        dropped = [] if kept is None else sorted(set(range(len(rendering.instances))).difference(kept))
        examined = Examined(
            path,
            instances,
            [note._replace(path=path) for note in rendering.notes],
            None if record is None else _source_pixels(record, rendering, kept or []),
            [rendering.instances.labels[index] for index in dropped],
        )
        if record is None or dataset._overrides("load_image"):  # else the record has compared the sizes
            with locks.of(dataset), self._provider.running():
                image = access.image_of(dataset, image_id)
            access.check_sizes(dataset, image_id, image.shape, examined.instances)
        return examined._replace(findings=[*examined.findings, *self._declared_size(image_id, examined.instances)])

    def discard(self, image_id: int) -> None:
        if not self._dataset._overrides("load_mask"):
            recipe, store = self._provider.recipe(image_id)
            store.discard(lookup.key_of(recipe.fingerprint()))

    def _declared_size(self, image_id: int, instances: Instances) -> Iterator[Finding]:
        info = self._dataset.image_info[image_id]
        declared = [
            actual if info.get(key) is None else info[key] for key, actual in zip(("height", "width"), instances.shape)
        ]
        if [str(side).partition(".")[0] for side in declared] != list(map(str, instances.shape)):  # they may be text
            cause = f"add_image was told that it is {size_text(declared)}, but it is {size_text(instances.shape)}."
            fix = "The real size is used. Correct `width` and `height`, or leave them out."
            yield Finding(WARNING, "wrong-declared-size", access.name_of(self._dataset, image_id), cause, fix)


def _source_pixels(record: Record, rendering: Rendering, kept: list[int]) -> SourcePixels | None:
    source = record.label_pixels()
    if source is None:
        return None
    areas: collections.Counter[int] = collections.Counter()
    for value, crop in zip(rendering.values, rendering.instances.crops):
        areas[value] += int(np.count_nonzero(crop))
    return SourcePixels(*source, areas, [rendering.values[index] for index in kept])
