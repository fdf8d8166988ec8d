"""The page: the verdict, the findings with their pictures, statistics, advice and a contact sheet."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
from typing import Iterator, Mapping, NamedTuple, Sequence

from ..core import SEVERITIES, DataError, Finding
from ..pages import pictures, templates
from ..runtime import prefetch
from .advice import config_lines, tiles_line
from .summary import Summary

# Together these keep any page under 10 MB.
_MOST_FINDINGS, _MOST_PICTURES, _PICTURE_BYTES = 600, 240, 4_500_000
_MOST_SPLITS, _SHEET_IMAGES = 12, 12


class _Entry(NamedTuple):
    split: str
    finding: Finding


def render(reports: Mapping[str, Summary], title: str) -> str:
    """The page for the reports of some splits."""
    entries = [_Entry(split, finding) for split, report in reports.items() for finding in report.findings]
    groups: dict[tuple[str, str], list[_Entry]] = collections.defaultdict(list)
    for entry in sorted(entries, key=lambda entry: SEVERITIES.index(entry.finding.severity)):
        groups[entry.finding.severity, entry.finding.code].append(entry)
    # The codes take turns, so that a thousand of one do not crowd out the only one of another.
    turns = (entry for turn in itertools.zip_longest(*groups.values()) for entry in turn if entry)
    chosen = list(itertools.islice(turns, _MOST_FINDINGS))
    cards = {**dict.fromkeys(chosen), **_pictures(reports, chosen)}
    # Paths are given from the data's own folder, since the page is for passing around.
    top = _top_folder([entry.finding.path for entry in chosen if os.path.isabs(entry.finding.path)])
    shown = dict(itertools.islice(reports.items(), _MOST_SPLITS))
    fields = {"severity": "severity", "class": "class_name", "code": "code"}
    return templates.fill(
        "validation/page.html",
        title=title,
        reports=shown,
        figures={
            "images": sum(len(report.areas) for report in reports.values()),
            "instances": sum(len(areas) for report in reports.values() for areas in report.areas),
            "classes": max(len(report.class_counts) for report in reports.values()),
            "errors": sum(entry.finding.severity == "error" for entry in entries),
            "warnings": sum(entry.finding.severity == "warning" for entry in entries),
        },
        filters={
            name: dict.fromkeys(filter(None, (getattr(e.finding, fields[name]) for e in chosen))) for name in fields
        },
        groups=[
            (group[0].finding, len(group), [(e, cards[e]) for e in group if e in cards]) for group in groups.values()
        ],
        top=top,
        advised=next((split for split, report in shown.items() if report.advice), None),
        config_lines=config_lines,
        tiles_line=tiles_line,
        samples=[sample for item in shown.items() for sample in _samples(*item, _SHEET_IMAGES // len(shown))],
    )


def _top_folder(paths: Sequence[str]) -> str:
    """The one that holds them all, with its separator. Empty if that is the root, or if they are on two drives."""
    with contextlib.suppress(ValueError):
        top = os.path.join(os.path.commonpath(list(map(os.path.dirname, paths))), "")
        return top if len(top) > 1 else ""
    return ""


def _pictures(reports: Mapping[str, Summary], entries: Sequence[_Entry]) -> dict[_Entry, str]:
    """Each photo is decoded once, however many findings it has."""
    by_image = collections.defaultdict(list)
    pictured = (entry for entry in entries if entry.finding.image_id is not None)
    for entry in itertools.islice(pictured, _MOST_PICTURES):
        by_image[entry.split, entry.finding.image_id or 0].append(entry)

    def draw(key: tuple[str, int]) -> list[tuple[_Entry, str]]:
        details = reports[key[0]].details
        with contextlib.suppress(DataError, IndexError):  # the data may have changed since
            if details is not None:
                shown = pictures.viewable(details.source[key[1]])
                return [(entry, pictures.of_instance(*shown, entry.finding.instance)) for entry in by_image[key]]
        return []

    drawn = list(itertools.chain.from_iterable(prefetch.in_order(draw, list(by_image), prefetch.cores())))
    totals = itertools.accumulate(len(picture) for _, picture in drawn)
    return {entry: picture for (entry, picture), total in zip(drawn, totals) if total <= _PICTURE_BYTES}


def _samples(split: str, report: Summary, count: int) -> Iterator[tuple[str, str, str, str]]:
    details = report.details
    indices = () if details is None else details.with_instances
    for index in indices[:: max(1, -(-len(indices) // count))]:
        with contextlib.suppress(DataError):
            if details is not None:
                shown, name = (
                    pictures.viewable(details.source[index]),
                    os.path.basename(details.source.info(index).name),
                )
                trained = pictures.as_trained(*shown, details.trainer.resize, details.trainer.mini_mask_shape)
                yield split, name, pictures.of_instance(*shown, None), trained
