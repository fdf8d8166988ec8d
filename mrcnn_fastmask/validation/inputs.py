"""The images or tiles that the trainer gets: their pixels, what its resize does to them, and a sample for advice."""

from __future__ import annotations

import random
from typing import NamedTuple, Sequence

from ..core import DataError, Finding, Inspection, Source
from ..matterport.trainer import Trainer
from ..runtime import progress
from . import photos, preview
from .sampling import ObjectSample
from .statistics import Statistics
from .tiles import Places
from .trainers import AnyTrainer


class Seen(NamedTuple):
    """What an image or a tile shows of the trainer's input."""

    findings: list[Finding]
    look: photos.Look | None


class Inputs:
    """All that is gathered of the images that the trainer gets."""

    def __init__(self, source: Source, trainer: AnyTrainer | None, statistics: Statistics, has_others: bool) -> None:
        self._source, self._trainer, self._statistics, self._has_others = source, trainer, statistics, has_others
        self.looks = photos.Looks(source)
        self.findings: list[Finding] = []
        self.sample = ObjectSample(len(source), (trainer or Trainer({}, fill_in=True)).max_instances)
        self.with_instances: list[int] = []

    def see(self, inspected: Inspection) -> Seen:
        """On any thread."""
        source, index, look = self._source, inspected.image_id, None
        is_tile = source.whole() is not None
        findings = list(preview.findings(self._trainer, inspected, is_tile) if self._trainer else ())
        try:
            measure = _is_among(photos.MEASURED_IMAGES, len(source), index)
            look = photos.look_at(source, inspected, measure, self._has_others)
        except DataError as error:
            findings += error.findings
        return Seen(findings, look)

    def add(self, inspected: Inspection, seen: Seen) -> None:
        """On the main thread, in order."""
        self.findings += seen.findings
        self._statistics.add_image(inspected.instances, seen.look.moments if seen.look else None)
        self.looks.add(inspected.image_id, seen.look)
        self.sample.add(inspected.instances)
        self.with_instances += [inspected.image_id] * bool(len(inspected.instances))

    def add_tiles(self, places: Places, images: Sequence[int], threads: int) -> None:
        """Those of some whole images."""

        def load(index: int) -> tuple[Inspection, Seen]:
            inspected = self._source.inspect(index)
            return inspected._replace(image=None), self.see(inspected)

        for _, (tile, seen) in progress.good_results(load, places.tiles_of(images), threads, "Tiles", self.findings):
            self.add(tile, seen)
            places.add(tile)


def _is_among(wanted: int, count: int, index: int) -> bool:
    """Whether an image is one of `wanted`: one from anywhere in each stretch, since even steps may suit a pattern."""
    if not wanted:
        return False
    stretch = index * wanted // count
    start, end = (-(-at * count // wanted) for at in (stretch, stretch + 1))
    return index == start + random.Random(stretch).randrange(end - start)
