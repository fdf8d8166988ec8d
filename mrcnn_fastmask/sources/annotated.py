"""`FileSource`: photos from their files, and masks from annotation files through the cache."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
from typing import Sequence

import numpy as np

from .. import formats
from ..cache import lookup
from ..cache.store import Store
from ..core import Inspection, Instances, LabelPixels, Origin, Outlines, Photo, Rendering, Sample
from ..core.errors import ERROR, ConfigError, DataError, Finding, bad_data, log
from ..formats import frames
from ..formats.drawn import ShapeRecord
from ..formats.keys import SourceKeys
from ..formats.record import Record
from ..io import files, photos
from ..runtime import locks
from . import precache
from .base import CatalogSource, DatasetWithHooks, name_of
from .classes import Classifier
from .precache import Outcome, Precached
from .records import bands_of, record_of


class FileSource(CatalogSource):
    """Reads the record in each of a dataset's `image_info` entries.

    Attributes:
        registered: The keys of each `add_source`, and what was found as they were listed.
    """

    dataset: DatasetWithHooks

    def __init__(self, dataset: DatasetWithHooks, store: Store) -> None:
        self.dataset, self.store = dataset, store
        self.classifier = Classifier(dataset)
        self.registered: list[tuple[SourceKeys, list[Finding]]] = []
        self.origin = Origin()
        self._recent = lookup.Recent()
        self._framed_by_others: set[int] = set()
        self._proofs: dict[object, frames.Proofs] = {}
        self._relisted: dict[SourceKeys, tuple[bytes, dict[str, Record]]] = {}

    def findings(self) -> list[Finding]:
        return [*(finding for _, found in self.registered for finding in found), *super().findings()]

    def __getitem__(self, index: int) -> Sample:
        sample = Sample(photos.read(self.photo(index)), self.instances(index))
        self.check_size(index, sample.image.shape, sample.instances.shape)
        return sample

    def photo(self, index: int) -> Photo:
        info = self.dataset.image_info[index]
        if not info["path"]:
            cause, fix = "The image has no path.", "Give one to add_image, or override load_image."
            raise bad_data("missing-file", name_of(self.dataset, index), cause, fix)
        # A user's own code is given the frame that the host reads, which is the stored one.
        is_users = self.dataset._overrides("render_mask") and not isinstance(info.get("annotation"), Record)
        record = None if is_users else record_of(info)
        if record is None:
            return Photo(os.path.abspath(info["path"]), upright=False, bands=bands_of(info))
        photo = self._framed(self._current(record), index).photo()
        return photo if record is info.get("annotation") else photo._replace(bands=bands_of(info))

    def instances(self, index: int) -> Instances:
        record = self.record(index)
        return self._classified(index, record, self._recent.fetch(record, self.store))[0]

    def inspect(self, index: int) -> Inspection:
        record = self.record(index)
        rendering = lookup.fetch(record, self.store)
        instances, kept = self._classified(index, record, rendering)
        labels = rendering.instances.labels
        return Inspection(
            index,
            record.path,
            instances,
            instances.names(self.classes),
            rendering.notes,
            _label_pixels(record, rendering, kept),
            [labels[position] for position in sorted(set(range(len(labels))).difference(kept))],
            record.JOINS_PARTS or record.source.split_parts is False,
        )

    def drawn(self, index: int) -> tuple[Instances, Outlines] | None:
        record = self.record(index)
        if not isinstance(record, ShapeRecord):
            return None
        _, (rendering, outlines) = files.unchanged_during(
            record.render_with_outlines, bytes, record.path, record.inputs
        )
        instances, kept = self._classified(index, record, rendering)
        return instances, [outlines[position] for position in kept]

    def masks_key(self, index: int) -> bytes | None:
        record = self.record(index)
        rule = self.classifier.described(index, record)
        return None if rule is None else record.fingerprint() + rule

    def stamp(self, indices: Sequence[int]) -> bytes | None:
        if not self._framed_by_others.isdisjoint(indices):  # other photos' files have a say
            return None
        rules: dict[tuple[str, SourceKeys], bytes | None] = {}
        settings: list[object] = []
        paths: list[str] = []
        for index in indices:
            info = self.dataset.image_info[index]
            try:
                record = record_of(info)
                if record is None:
                    return None
                own_settings, own_paths = record.dependencies()
            except DataError:  # loading it says so
                return None
            if (info["source"], record.source) not in rules:
                rules[info["source"], record.source] = self.classifier.described(index, record)
            settings.append((own_settings, info["source"], list(rules).index((info["source"], record.source))))
            paths += [*own_paths, ""]
        stamp = None if None in rules.values() else files.stamp_of(dict.fromkeys(filter(None, paths)))
        return stamp and stamp + ascii((rules, settings, "\0".join(paths))).encode()

    def discard(self, index: int) -> None:
        self._recent = lookup.Recent()
        self.store.discard(lookup.key_of(self.record(index).fingerprint()))

    def seems_cached(self) -> bool:
        """By a look at a few images. If so, a pass to fill the cache would only read it twice."""
        with contextlib.suppress(DataError):
            indices = range(len(self) - 1, -1, -max(1, len(self) // 8))
            return all(lookup.stored(self.record(index), self.store) for index in indices)
        return False

    def precache(self, n_jobs: int) -> Precached:
        """Fill the cache for every good image, then raise one error for the others."""
        records, outcomes = {}, []
        for index in range(len(self)):
            try:
                records[index] = self.record(index)
            except DataError as error:
                outcomes += [] if self.dataset._overrides("load_mask") else [Outcome(errors=error.findings)]
        results = precache.render_all(_ensure_stored, self.store, list(records.values()), n_jobs, self.store)
        for (index, record), outcome in zip(records.items(), results):
            try:
                self.classifier.class_ids(index, record, outcome.labels, outcome.zero_label)
            except DataError as error:
                outcome = outcome._replace(errors=error.findings)
            outcomes.append(outcome)
        return precache.summary(outcomes)

    def record(self, index: int) -> Record:
        """The record to render for an image."""
        record = record_of(self.dataset.image_info[index])
        if record is None:
            fix = "Pass mask_path= to add_image, register it with add_source, or override render_mask."
            cause = "Nothing says where this image's masks are."
            raise bad_data("no-mask-source", name_of(self.dataset, index), cause, fix)
        record = self._current(record)
        if self.dataset._overrides("load_image"):
            record = record.for_users_image()
        if self.dataset._overrides("load_image") or self.dataset._overrides("render_mask"):
            header = record.header()
            if header is None or header.shape(True) == header.shape(False):  # the masks are the same in both frames
                return record
        return self._framed(record, index)

    def _framed(self, record: Record, index: int) -> Record:
        return frames.settled(record, functools.partial(self._proofs_of_source, record, index))

    def _proofs_of_source(self, record: Record, index: int) -> frames.Proofs:
        """From the images of every split of a source; or, for `add_image`, from those with the same source name."""
        infos = self.dataset.image_info
        self._framed_by_others.add(index)
        name = None if isinstance(infos[index].get("annotation"), Record) else infos[index]["source"]
        key = (record.source, name, len(infos))
        with locks.named("frame proofs"):
            if key not in self._proofs:
                peers = filter(None, (record_of(info) for info in infos if info["source"] == name))
                self._proofs[key] = frames.proofs(
                    formats.register(record.source.whole()).records if name is None else peers
                )
            return self._proofs[key]

    def _current(self, record: Record) -> Record:
        """A record that holds its part of a file of many images, as that file now stands."""
        digest = None if record.table_digest is None else files.digest(record.annotation)
        if digest is None or digest == record.table_digest:
            return record
        with locks.named("relisting"):
            if self._relisted.get(record.source, (None,))[0] != digest:
                self._relisted[record.source] = _listed_again(record)
            new = self._relisted[record.source][1].get(record.image)
        if new is None:
            cause = f"It was edited, and no longer lists {record.image}."
            raise bad_data("no-mask-source", record.annotation, cause, "Load the dataset again.")
        return new

    def _classified(self, index: int, record: Record, rendering: Rendering) -> tuple[Instances, list[int]]:
        """The rendering's instances that have a class, and their positions in it."""
        instances = rendering.instances
        ids = self.classifier.class_ids(index, record, instances.labels, rendering.zero_label)
        kept = [position for position, class_id in enumerate(ids) if class_id]
        instances = instances.with_class_ids(instances.class_ids * np.array(ids, np.int32))
        return (instances if len(kept) == len(ids) else instances.select(kept)), kept


def _listed_again(record: Record) -> tuple[bytes, dict[str, Record]]:
    """The digest of a record's edited file, and the records that it now holds."""
    try:
        listing = formats.register(record.source)
    except ConfigError as error:  # the keys were right before, so it is the file that is wrong
        raise bad_data("bad-annotation", record.annotation, f"It was edited. {error}", "") from error
    for finding in listing.findings:
        if finding.severity == ERROR:
            log.warning("%s", finding)
    return next((new.table_digest or b"" for new in listing.records), b""), {new.image: new for new in listing.records}


def _ensure_stored(store: Store, record: Record) -> Outcome:
    """Bad data is an outcome; a bad cache folder raises."""
    try:
        stored = lookup.stored(record, store)
        rendering = stored or lookup.render(record, store.put)
    except DataError as error:
        return Outcome(errors=error.findings)
    return Outcome(stored is None, tuple(dict.fromkeys(rendering.instances.labels)), rendering.zero_label)


def _label_pixels(record: Record, rendering: Rendering, kept: list[int]) -> LabelPixels | None:
    label_image = record.label_pixels()
    if label_image is None:
        return None
    areas: collections.Counter[int] = collections.Counter()
    for value, crop in zip(rendering.values, rendering.instances.crops):
        areas[value] += int(np.count_nonzero(crop))
    return LabelPixels(*label_image, areas, [rendering.values[position] for position in kept])
