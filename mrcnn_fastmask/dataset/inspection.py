"""A dataset as validation sees it."""

from __future__ import annotations

import collections
import contextlib
from typing import Any, Iterator

import numpy as np

from .. import formats
from ..cache import lookup
from ..core import WARNING, DataError, Finding, Instances, Rendering, size_text
from ..counting import choice
from ..formats.record import Record
from ..runtime import pool
from ..sources import user as access
from ..sources.annotated import Provider
from ..validation import run
from ..validation.report import Report
from ..validation.subject import Examined, SourcePixels, Subject


def validate(provider: Provider, config: Any, backend: str, n_jobs: int, sizes_only: bool) -> Report:
    """Validate a dataset. A pool first renders what the cache lacks."""
    threads = pool.process_count(n_jobs)
    config = provider.origin.trainer if config is None else config
    with contextlib.closing(choice.isolated(backend)) as counter:
        subject = _Subject(provider, config, sizes_only)
        if not subject.seems_cached():
            subject.reader.fill_cache(n_jobs)
        return run.validate(subject, provider.origin.thresholds, counter, config, sizes_only, threads)


class _Subject(Subject):
    def __init__(self, provider: Provider, config: Any, sizes_only: bool) -> None:
        self._provider, self._sizes_only = provider, sizes_only
        self._dataset = dataset = provider.dataset
        self.reader = access.reader_of(dataset)
        self.class_names = [str(info["name"]) for info in dataset.class_info]
        self.findings = [*provider.origin.findings, *access.setup_errors(dataset, config)]

    def seems_cached(self) -> bool:
        """By a look at a few images. If so, a pass to fill the cache would only read it twice."""
        count = len(self._dataset.image_info)
        with contextlib.suppress(DataError):
            image_ids = range(count - 1, -1, -max(1, count // 8))
            return self._provider.memo() is None and all(lookup.stored(*self._provider.recipe(i)) for i in image_ids)
        return False

    def examine(self, image_id: int) -> Examined:
        dataset, record = self._dataset, None
        if dataset._overrides("load_mask"):
            with self.reader.one_turn():
                rendering = access.from_users(dataset, image_id, dataset.load_mask)
            path, instances = access.name_of(dataset, image_id), rendering.instances
            kept = list(range(len(instances)))
        else:
            recipe, store = self._provider.recipe(image_id)
            rendering = lookup.fetch(recipe, store)
            path, (instances, kept) = recipe.path, self._provider.classified(image_id, recipe, rendering)
            record = recipe if isinstance(recipe, Record) else None
        # A record has compared its size with the photo's, and a full validation loads the image anyway.
        if self._sizes_only and (record is None or self.reader.runs_users_image):
            with self.reader.one_turn():
                access.check_sizes(dataset, image_id, self.reader.image(image_id).shape, instances.shape)
        notes = [note._replace(path=path, image_id=image_id) for note in rendering.notes]
        dropped = sorted(set(range(len(rendering.instances))).difference(kept))
        return Examined(
            image_id,
            path,
            instances,
            [self.class_names[abs(class_id)] for class_id in instances.class_ids.tolist()],
            [*notes, *self._declared_size(image_id, instances)],
            None if record is None else _source_pixels(record, rendering, kept),
            [rendering.instances.labels[index] for index in dropped],
            record is not None and (record.JOINS_PARTS or record.source.split_parts is False),
        )

    def unused_annotations(self) -> list[Finding]:
        return [finding for source in self._provider.origin.sources for finding in formats.unused_annotations(source)]

    def other_splits(self) -> dict[str, access.Reader]:
        return {split: access.reader_of(dataset) for split, dataset in self._provider.origin.other_splits().items()}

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
