"""One pass over a dataset: threads load and check the images while the main thread counts their pixels."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterable, Iterator, NamedTuple

import numpy as np

from ..cache import entry
from ..core import DataError, Finding, Floats, Ints, Rendering
from ..counting.counter import Counter
from ..matterport.trainer import read_settings, with_defaults
from ..runtime import pool, prefetch
from . import advice, photos, recount, shapes, sizes
from .labels import LabelCounts
from .preview import Trainer
from .recount import Tally
from .report import Details, Report, worst_first
from .statistics import Statistics
from .subject import Examined, Subject, Thresholds


class _Loaded(NamedTuple):
    examined: Examined
    tally: Tally
    moments: Floats | None = None
    sample: bytes | None = None


def validate(
    subject: Subject, thresholds: Thresholds, counter: Counter, config: Any, sizes_only: bool, threads: int
) -> Report:
    """Check every image. `config` is the trainer's, or None."""
    count = len(subject.reader.dataset.image_info)
    trainer = None if config is None else Trainer(read_settings(with_defaults(config)))
    findings = list(subject.findings)
    sample: list[bytes] = []
    areas: list[Ints] = [np.zeros(0, np.int64)] * count
    census, population = LabelCounts(subject.class_names), Statistics(subject.class_names)
    load = (
        functools.partial(_load, subject) if sizes_only else functools.partial(_load_and_check, subject, trainer, count)
    )
    # A GPU wants few, large calls; the CPU wants the pixels still in its cache.
    for batch in _batches(_all(load, count, threads, findings), 1 << 26 if counter.is_gpu else 1 << 21):
        for loaded, counts in zip(batch, recount.count_all(counter, [loaded.tally for loaded in batch])):
            examined, tally = loaded[:2]
            findings += examined.findings
            mismatch = sizes.disagreement(examined, tally, counts)
            if mismatch is not None:
                findings.append(mismatch)
                subject.discard(examined.image_id)
                continue
            counted = examined.instances.areas.copy() if tally.bins is None else counts[list(tally.bins)]
            areas[examined.image_id] = counted
            findings += sizes.odd_sizes(examined, counted, thresholds)
            census.add(examined)
            population.add(examined, loaded.moments)
            sample += filter(None, [loaded.sample])
    findings += census.findings()
    report = Report([], areas, counter.device, census.class_counts, dict(census.label_counts))
    if not sizes_only:
        # With images missing for errors, a class may only seem to be absent.
        is_whole = all(finding.severity != "error" for finding in findings)
        findings += (finding for finding in population.findings() if is_whole or finding.code != "absent-class")
        findings += [*subject.unused_annotations(), *photos.leaks(subject.reader, subject.other_splits())]
        report.statistics = population.statistics()
        advise = functools.partial(advice.advise, sample, report.statistics, config)
        report.details = Details(subject.reader, read_settings(with_defaults(config)), advise)
    report.findings = worst_first(findings)
    return report


def _load(subject: Subject, image_id: int) -> _Loaded:
    examined = subject.examine(image_id)
    return _Loaded(examined, recount.tally_of(examined))


def _load_and_check(subject: Subject, trainer: Trainer | None, count: int, image_id: int) -> _Loaded:
    examined, tally = _load(subject, image_id)[:2]
    instances, moments, sample = examined.instances, None, None
    findings = [*examined.findings, *shapes.odd_shapes(examined), *(trainer.findings(examined) if trainer else ())]
    try:
        moments = photos.look_at(
            subject.reader, image_id, instances.shape, _is_among(photos.MEASURED_IMAGES, count, image_id)
        )
    except DataError as error:
        findings += error.findings
    if _is_among(advice.SAMPLE_IMAGES, count, image_id):
        some = range(0, len(instances), len(instances) // advice.SAMPLE_INSTANCES + 1)
        sample = entry.encode(Rendering(instances.select(some)), level=1)
    return _Loaded(examined._replace(findings=findings), tally, moments, sample)


def _is_among(wanted: int, count: int, image_id: int) -> bool:
    """Whether an image is one of `wanted` that are spread evenly over all."""
    return image_id * wanted % count < wanted


def _all(load: Any, count: int, threads: int, errors: list[Finding]) -> Iterator[_Loaded]:
    def attempt(image_id: int) -> _Loaded | list[Finding]:
        try:
            loaded: _Loaded = load(image_id)
        except DataError as error:
            return list(error.findings)
        return loaded

    results = prefetch.in_order(attempt, range(count), threads)
    with pool.progress_bar("Validating", count) as bar, contextlib.closing(results):
        for result in results:
            bar.update()
            if isinstance(result, list):
                errors += result
            else:
                yield result


def _batches(all_loaded: Iterable[_Loaded], pixels: int) -> Iterator[list[_Loaded]]:
    batch, room = [], pixels
    for loaded in all_loaded:
        batch.append(loaded)
        room -= max(loaded.tally.pixels.size, 1 << 14)
        if room <= 0:
            yield batch
            batch, room = [], pixels
    if batch:
        yield batch
