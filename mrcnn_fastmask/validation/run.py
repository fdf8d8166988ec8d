"""One pass over a dataset: threads load the images' masks while the main thread counts them."""

from __future__ import annotations

import contextlib
import functools
from typing import Iterable, Iterator, Tuple

import numpy as np

from .. import parallel, prefetch
from ..counting.base import Counter
from ..errors import DataError, Finding
from . import recount, sizes
from .census import Census
from .recount import Tally
from .report import Report, worst_first
from .subject import Examined, Subject, Thresholds

_Loaded = Tuple[int, Examined, Tally]


def validate(subject: Subject, thresholds: Thresholds, counter: Counter) -> Report:
    """Check every image."""
    findings = list(subject.findings)
    areas = [np.zeros(0, np.int64)] * subject.image_count
    census = Census(subject.class_names)
    # A GPU wants few, large calls; the CPU wants the pixels still in its cache.
    for batch in _batches(_load_all(subject, findings), 1 << 26 if counter.is_gpu else 1 << 21):
        all_counts = recount.count_all(counter, [tally for _, _, tally in batch])
        for (image_id, examined, tally), counts in zip(batch, all_counts):
            findings += examined.findings
            mismatch = sizes.disagreement(examined, tally, counts)
            if mismatch is not None:
                findings.append(mismatch)
                subject.discard(image_id)
                continue
            areas[image_id] = examined.instances.areas.copy() if tally.bins is None else counts[list(tally.bins)]
            findings += sizes.odd_sizes(examined, areas[image_id], subject.class_names, thresholds)
            census.add(examined)
    findings = worst_first([*findings, *census.findings()])
    return Report(findings, areas, counter.device, census.class_counts, dict(census.label_counts))


def _load(subject: Subject, image_id: int) -> _Loaded | DataError:
    try:
        examined = subject.examine(image_id)
    except DataError as error:
        return error
    return image_id, examined, recount.tally_of(examined)


def _load_all(subject: Subject, errors: list[Finding]) -> Iterator[_Loaded]:
    results = prefetch.in_order(functools.partial(_load, subject), range(subject.image_count), prefetch.cores())
    with parallel.progress_bar("Validating", subject.image_count) as bar, contextlib.closing(results):
        for result in results:
            bar.update()
            if isinstance(result, DataError):
                errors += result.findings
            else:
                yield result


def _batches(loaded: Iterable[_Loaded], pixels: int) -> Iterator[list[_Loaded]]:
    batch, room = [], pixels
    for item in loaded:
        batch.append(item)
        room -= max(item[2].pixels.size, 1 << 14)
        if room <= 0:
            yield batch
            batch, room = [], pixels
    if batch:
        yield batch
