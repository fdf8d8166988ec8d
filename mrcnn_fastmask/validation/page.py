"""The page: the verdict, the findings with their pictures, statistics, advice and a contact sheet.

Every piece of users' text goes through `_text`.
"""

from __future__ import annotations

import collections
import contextlib
import html
import itertools
import os
import pkgutil
import re
import string
from typing import TYPE_CHECKING, Any, Iterator, Mapping, NamedTuple, Sequence

from ..core import SEVERITIES, DataError, Finding, plural
from ..pages import pictures, plots
from ..runtime import prefetch
from ..sources import user as access

if TYPE_CHECKING:
    from .report import Report

# Together these keep any page under 10 MB.
_MOST_FINDINGS, _MOST_PICTURES, _PICTURE_BYTES = 600, 240, 4_500_000
_MOST_SPLITS, _SHEET_IMAGES, _LONGEST_TEXT = 12, 12, 400
_PLOTS = {"area": "Area in pixels", "aspect_ratio": "Width over height", "instances_per_image": "Instances per image"}


class _Entry(NamedTuple):
    split: str
    finding: Finding


def _text(value: object) -> str:
    text = str(value).encode(errors="backslashreplace").decode()
    escaped = html.escape(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "...")
    return escaped if len(escaped.encode()) <= 3 * _LONGEST_TEXT + 3 else _text(text[: _LONGEST_TEXT // 3] + "...")


def config_lines(advice: Mapping[str, Any]) -> list[str]:
    """A suggested config as Python."""
    return [
        f"{key} = {f'np.array({value})' if key == 'MEAN_PIXEL' else value}" for key, value in advice["config"].items()
    ]


def render(reports: Mapping[str, Report], title: str) -> str:
    """The page for the reports of some splits."""
    entries = [_Entry(split, finding) for split, report in reports.items() for finding in report.findings]
    entries.sort(key=lambda entry: SEVERITIES.index(entry.finding.severity))
    tally = collections.Counter(entry.finding.severity for entry in entries)
    shown = dict(itertools.islice(reports.items(), _MOST_SPLITS))
    figures = {
        "images": sum(len(report.areas) for report in reports.values()),
        "instances": sum(len(areas) for report in reports.values() for areas in report.areas),
        "classes": max(len(report.class_counts) for report in reports.values()),
        "errors": tally["error"],
        "warnings": tally["warning"],
    }
    verdicts = {
        "error": f"Not ready: {plural(tally['error'], 'error')} to fix before training",
        "warning": f"Ready to train, with {plural(tally['warning'], 'warning')} worth a look",
        "info": "Ready to train",
    }
    state = next((severity for severity in SEVERITIES if tally[severity]), "info")
    return string.Template((pkgutil.get_data(__package__, "page.html") or b"").decode()).substitute(
        title=_text(title),
        state=state,
        verdict=verdicts[state],
        figures="".join(f"<div><b>{count:,}</b>{name}</div>" for name, count in figures.items()),
        findings=_findings(reports, entries) if entries else "<p>Nothing was found.</p>",
        statistics="".join(_statistics(split, report) for split, report in shown.items()),
        advice=next((_advice(split, report) for split, report in shown.items() if report.advice), ""),
        sheet="".join(part for item in shown.items() for part in _samples(*item, _SHEET_IMAGES // len(shown))),
    )


def _findings(reports: Mapping[str, Report], entries: Sequence[_Entry]) -> str:
    groups: dict[tuple[str, str], list[_Entry]] = collections.defaultdict(list)
    for entry in entries:
        groups[entry.finding.severity, entry.finding.code].append(entry)
    # The codes take turns, so that a thousand of one do not crowd out the only one of another.
    turns = (entry for turn in itertools.zip_longest(*groups.values()) for entry in turn if entry)
    chosen = list(itertools.islice(turns, _MOST_FINDINGS))
    images, kept = _pictures(reports, chosen), set(chosen)
    folders = [os.path.dirname(entry.finding.path) for entry in chosen if os.path.isabs(entry.finding.path)]
    top = os.path.join(os.path.dirname(os.path.commonprefix([folder + os.sep for folder in folders])), "")  # noqa: RUF071
    parts = ['<form id="filters">']
    for field in ("severity", "class_name", "code"):
        values = dict.fromkeys(filter(None, (getattr(entry.finding, field) for entry in chosen)))
        options = "".join(f'<option value="{_text(value)}">{_text(value)}</option>' for value in values)
        name = field.partition("_")[0]
        parts.append(
            f'<label>{name.capitalize()} <select name="{name}"><option value="">all</option>{options}</select></label>'
        )
    parts.append('<output id="count"></output></form>')
    for (severity, code), group in groups.items():
        cards = [_card(entry, images.get(entry), top, group[0].finding.fix) for entry in group if entry in kept]
        more = f"<p>And {len(group) - len(cards):,} more, which --json lists.</p>" if len(group) > len(cards) else ""
        more = f'<button type="button">Show {len(cards) - 10} more</button>' * (len(cards) > 10) + more
        fix = re.sub("`([^`]+)`", r"<code>\1</code>", _text(group[0].finding.fix))
        parts.append(
            f'<details class="group {severity}"{" open" * (severity != "info")}>'
            f'<summary><span class="tag">{severity}</span>'
            f"<b>{code}</b><span>{len(group):,}</span></summary><p>{fix}</p>"
            f'<div class="findings">{"".join(cards)}</div>{more}</details>'
        )
    return "".join(parts)


def _card(entry: _Entry, picture: str | None, top: str, usual_fix: str) -> str:
    """Paths are given from the data's own folder, since the page is for passing around."""
    finding = entry.finding
    message = finding.cause if finding.fix == usual_fix else finding.message
    path, message = (text.replace(top, "") if len(top) > 1 else text for text in (finding.path, message))
    image = f'<img alt="The image, with its masks" src="{picture}">' if picture else ""
    return (
        f'<article class="finding card" data-severity="{finding.severity}" data-code="{finding.code}" '
        f'data-class="{_text(finding.class_name)}">{image}'
        f"<small>{_text(entry.split)}{' &middot; ' * bool(path)}{_text(path)}</small>"
        f"<div>{_text(message)}</div></article>"
    )


def _pictures(reports: Mapping[str, Report], entries: Sequence[_Entry]) -> dict[_Entry, str]:
    """Each photo is decoded once, however many findings it has."""
    by_image = collections.defaultdict(list)
    pictured = (entry for entry in entries if entry.finding.image_id is not None)
    for entry in itertools.islice(pictured, _MOST_PICTURES):
        by_image[entry.split, entry.finding.image_id or 0].append(entry)

    def draw(key: tuple[str, int]) -> list[tuple[_Entry, str]]:
        details = reports[key[0]].details
        with contextlib.suppress(DataError, IndexError):  # the data may have changed since
            if details is not None:
                photo, instances = pictures.load(details.reader, key[1])
                return [
                    (entry, pictures.of_instance(photo, instances, entry.finding.instance)) for entry in by_image[key]
                ]
        return []

    drawn = list(itertools.chain.from_iterable(prefetch.in_order(draw, list(by_image), prefetch.cores())))
    totals = itertools.accumulate(len(picture) for _, picture in drawn)
    return {entry: picture for (entry, picture), total in zip(drawn, totals) if total <= _PICTURE_BYTES}


def _statistics(split: str, report: Report) -> str:
    statistics = report.statistics
    if not statistics.get("area"):
        return ""
    histograms = "".join(plots.histogram(title, statistics[key]) for key, title in _PLOTS.items())
    channels = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{value:,.1f}</td>' for value in statistics[key][:4])}</tr>"
        for name, key in (("Mean", "channel_mean"), ("Deviation", "channel_std"))
    )
    return (
        f"<h3>{_text(split)} <small>{plural(len(report.areas), 'image')}</small></h3>"
        f'<div class="plots">{plots.class_bars(report.class_counts)}{histograms}'
        '<figure class="card"><figcaption>Channels, '
        f"from {plural(statistics['measured_images'], 'image')}</figcaption>"
        f"<table>{channels}</table></figure></div>"
    )


def _advice(split: str, report: Report) -> str:
    advice = report.advice
    rows = "".join(
        f"<tr><th>{what.capitalize().replace('iou', 'IoU')}</th>"
        f"<td>{effect['before']:.0%}</td><td><b>{effect['after']:.0%}</b></td></tr>"
        for what, effect in advice["effects"].items()
    )
    return (
        f"<h2>Suggested config <small>measured on {plural(advice['measured_images'], 'image')} "
        f"of {_text(split)}</small></h2>"
        f'<div class="pair"><pre class="card">{_text(chr(10).join(config_lines(advice)))}</pre>'
        '<div class="card"><table>'
        f"<tr><th></th><td>{advice['baseline']}</td><td>suggested</td></tr>{rows}</table></div></div>"
    )


def _samples(split: str, report: Report, count: int) -> Iterator[str]:
    details, image_ids = report.details, [index for index, areas in enumerate(report.areas) if len(areas)]
    for image_id in image_ids[:: max(1, -(-len(image_ids) // count))]:
        with contextlib.suppress(DataError):
            if details is not None:
                photo, instances = pictures.load(details.reader, image_id)
                name = os.path.basename(access.name_of(details.reader.dataset, image_id))
                yield (
                    '<figure class="card sample">'
                    f'<img alt="As stored" src="{pictures.of_instance(photo, instances, None)}">'
                    f'<img alt="As trained" src="{pictures.as_trained(photo, instances, details.settings)}">'
                    f"<small>{_text(split)} &middot; {_text(name)}</small></figure>"
                )
