"""The page: the verdict, the findings with their pictures, statistics, advice and a contact sheet."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
from typing import Mapping, NamedTuple, Sequence

from ..core import DataError
from ..pages import pictures, templates
from ..pages.pictures import Ink, Picture
from ..runtime import prefetch
from .cards import Card, listing
from .summary import Details, Summary
from .verdict import percent, training_split, verdict

# With the limit on the cards' text, these keep any page under 10 MB.
_MOST_PICTURES, _PICTURE_BYTES = 240, 3_800_000
_SHEET_IMAGES, _SHEET_BYTES = 12, 2_300_000
_MOST_SPLITS, _MOST_CLASS_BARS, _MOST_IN_LEGEND = 12, 1200, 24
_FEW_PICTURES, _SMALL_SIDE = 40, 320  # more than a few are drawn small, so that all fit


class _Sample(NamedTuple):
    split: str
    name: str
    stored: Picture
    trained: Picture
    legend: list[tuple[Ink, int]]


def render(reports: Mapping[str, Summary], title: str) -> str:
    """The page for the reports of some splits."""
    shown, advised = dict(itertools.islice(reports.items(), _MOST_SPLITS)), training_split(reports)
    severities = collections.Counter(finding.severity for report in reports.values() for finding in report.findings)
    class_counts: collections.Counter[str] = collections.Counter()
    for report in reports.values():
        class_counts.update(report.class_counts)
    colours = pictures.class_colours([name for name, _ in class_counts.most_common()])
    groups, filters, cards = listing(reports)
    _add_pictures(cards, reports, colours)
    return templates.fill(
        "validation/page.html",
        title=title,
        verdict=verdict(reports),
        figures={
            "images": sum(len(report.areas) for report in reports.values()),
            "instances": sum(len(areas) for report in reports.values() for areas in report.areas),
            "classes": len(class_counts),
            "errors": severities["error"],
            "warnings": severities["warning"],
        },
        filters=filters,
        groups=groups,
        reports=shown,
        colours=colours,
        most_classes=_MOST_CLASS_BARS // len(shown),
        advised=advised,
        advice={} if advised is None else reports[advised].advice,
        percent=percent,
        samples=_samples(shown, colours),
    )


def _add_pictures(cards: Sequence[Card], reports: Mapping[str, Summary], colours: Mapping[str, str]) -> None:
    """To the first cards that are about an image. Each photo is decoded once, however many findings it has."""
    pictured = [card for card in cards if card.entry.finding.image_id is not None][:_MOST_PICTURES]
    side = pictures.LARGEST_SIDE if len(pictured) <= _FEW_PICTURES else _SMALL_SIDE
    by_image = collections.defaultdict(list)
    for card in pictured:
        by_image[card.entry.split, card.entry.finding.image_id or 0].append(card)

    def draw(key: tuple[str, int]) -> None:
        details = reports[key[0]].details
        with contextlib.suppress(DataError, IndexError):  # the data may have changed since
            if details is not None:
                photo, instances = pictures.viewable(details.source[key[1]])
                inks = pictures.inks_by_class(instances, details.source.classes, colours)
                for card in by_image[key]:
                    index = card.entry.finding.instance
                    if index is None:
                        card.picture = pictures.of_image(photo, instances, inks, side)
                    else:
                        card.picture = pictures.of_instance(photo, instances, inks, index, side)

    list(prefetch.in_order(draw, list(by_image), prefetch.cores()))
    room = _PICTURE_BYTES
    for card in pictured:
        room -= card.picture.page_bytes if card.picture else 0
        if room < 0:
            card.picture = None


def _samples(reports: Mapping[str, Summary], colours: Mapping[str, str]) -> list[_Sample]:
    """Spread over each split's images that have instances."""
    count, chosen = _SHEET_IMAGES // len(reports), []
    for split, report in reports.items():
        if report.details is not None:
            indices = report.details.with_instances
            chosen += [(split, report.details, index) for index in indices[:: max(1, -(-len(indices) // count))]]
    samples = list(filter(None, prefetch.in_order(lambda one: _sample(*one, colours), chosen, prefetch.cores())))
    totals = itertools.accumulate(sample.stored.page_bytes + sample.trained.page_bytes for sample in samples)
    return [sample for sample, total in zip(samples, totals) if total <= _SHEET_BYTES]


def _sample(split: str, details: Details, index: int, colours: Mapping[str, str]) -> _Sample | None:
    source, trainer = details.source, details.trainer
    try:
        photo, instances = pictures.viewable(source[index])
    except DataError:
        return None
    inks = pictures.inks_by_class(instances, source.classes, colours)
    return _Sample(
        split,
        os.path.basename(source.info(index).name),
        pictures.of_image(photo, instances, inks),
        pictures.as_trained(photo, instances, inks, trainer.resize, trainer.mini_mask_shape),
        collections.Counter(inks).most_common(_MOST_IN_LEGEND),
    )
