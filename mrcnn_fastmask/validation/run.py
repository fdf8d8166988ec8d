"""One pass over a source: threads load and check the images while the main thread counts their pixels."""

from __future__ import annotations

import functools
from typing import Callable, Iterable, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from ..core import ERROR, Finding, Inspection, Ints, Source
from ..counting import choice
from ..matterport.trainer import Trainer
from ..runtime import pool, progress
from ..sources import gate
from . import advice, leaks, recount, shapes, sizes
from .inputs import Inputs, Seen
from .labels import LabelCounts
from .recount import Recount
from .report import Report
from .sizes import Thresholds
from .statistics import Statistics
from .summary import Details, worst_first
from .tiles import Places
from .trainers import AnyTrainer


class Rules(NamedTuple):
    """What a source is held against: the `trainer:` and `validate:` blocks of its config, and its other splits."""

    trainer: AnyTrainer | None = None
    thresholds: Thresholds = Thresholds()
    other_splits: Callable[[], Mapping[str, Source]] = dict
    unused_annotations: Callable[[], Sequence[Finding]] = list


class _Loaded(NamedTuple):
    inspected: Inspection
    recount: Recount
    seen: Seen | None = None


def validate(source: Source, rules: Rules, backend: str, n_jobs: int, sizes_only: bool) -> Report:
    """Check every image. A pool first renders what the cache lacks."""
    trainer, threads, whole = rules.trainer, pool.process_count(n_jobs), source.whole()
    findings = gate.setup_findings(
        source, *((trainer.num_classes, trainer.name, trainer.CLASSES) if trainer else (None,))
    )
    places = None if whole is None else Places(source, whole)
    images, others = source if places is None else places.images, {} if sizes_only else rules.other_splits()
    areas: list[Ints] = [np.zeros(0, np.int64)] * len(images)
    labels, statistics, has_object = LabelCounts(source.classes), Statistics(source.classes), False
    inputs, sound = Inputs(source, trainer, statistics, bool(others)), []

    def load(index: int) -> _Loaded:
        inspected = images.inspect(index)
        found = [*inspected.findings, *(() if sizes_only else shapes.odd_shapes(inspected))]
        seen = None if sizes_only or places else inputs.see(inspected)
        return _Loaded(inspected._replace(findings=found, image=None), recount.prepare(inspected), seen)

    with choice.isolated(backend) as counter:
        images.fill_cache(n_jobs)
        results = progress.good_results(load, range(len(images)), threads, "Validating", findings)
        # A GPU wants few, large calls; the CPU wants the pixels still in its cache.
        for batch in _batches(results, 1 << 26 if counter.is_gpu else 1 << 21):
            for loaded, counts in zip(batch, recount.count_all(counter, [loaded.recount for loaded in batch])):
                inspected, bins = loaded.inspected, loaded.recount.bins
                findings += inspected.findings
                mismatch = sizes.disagreement(inspected, loaded.recount, counts)
                if mismatch is not None:
                    findings.append(mismatch)
                    images.discard(inspected.image_id)
                    continue
                areas[inspected.image_id] = inspected.instances.areas.copy() if bins is None else counts[list(bins)]
                findings += sizes.odd_sizes(inspected, areas[inspected.image_id], rules.thresholds)
                has_object = has_object or inspected.instances.has_object
                labels.add(inspected)
                statistics.add_instances(inspected)
                sound.append(inspected.image_id)
                if loaded.seen is not None:
                    inputs.add(inspected, loaded.seen)
    # With images missing for errors, objects or a class may only seem to be absent.
    is_complete = all(finding.severity != ERROR for finding in (*findings, *inputs.findings))
    if is_complete and not has_object and gate.needs_objects(source.origin.split):
        findings.append(gate.no_objects(len(images)))
    findings += labels.findings()
    report = Report([], areas, counter.device, labels.class_counts, dict(labels.label_counts))
    report.crowd_counts = dict(labels.crowd_counts)
    if not sizes_only:
        findings += (finding for finding in statistics.findings() if is_complete or finding.code != "absent-class")
        findings += [*rules.unused_annotations(), *leaks.findings(images, others, threads)]
    if places is not None:
        places.look_for(findings)
        inputs.add_tiles(places, [] if sizes_only else sound, threads)
        findings, report.tiles = [*places.moved(findings), *places.findings()], len(source)
    if not sizes_only:
        report.statistics = statistics.to_dict()
        assess = functools.partial(advice.assess, source, inputs.sample, report.statistics, trainer)
        report.details = Details(source, trainer or Trainer({}, fill_in=True), assess, inputs.with_instances)
    report.findings = worst_first([*findings, *inputs.findings, *inputs.looks.findings(trainer)])
    return report


def _batches(results: Iterable[tuple[int, _Loaded]], pixels: int) -> Iterator[list[_Loaded]]:
    batch, room = [], pixels
    for _, loaded in results:
        batch.append(loaded)
        room -= max(loaded.recount.pixels.size, 1 << 14)
        if room <= 0:
            yield batch
            batch, room = [], pixels
    if batch:
        yield batch
