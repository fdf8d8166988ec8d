"""Reports as text for a terminal."""

from __future__ import annotations

import collections
from typing import Iterable, Iterator, Mapping, Sequence

from ..core import Json, plural, printable
from .summary import Summary
from .verdict import percent, training_split, verdict

_SHOWN_PER_CODE, _SHOWN_ITEMS, _LONGEST_ITEM, _LONGEST_FINDING = 5, 12, 80, 1500


def of_splits(reports: Mapping[str, Summary]) -> str:
    """Each split's findings; then, as on the page, one verdict and one suggestion for all."""
    lines = []
    for split, report in reports.items():
        lines += [f"[{split}] {_counts_line(report)}", *_summary_lines(report), *_finding_lines(report), ""]
    return _joined([*lines, *_conclusion(reports)])


def of_report(report: Summary) -> str:
    """One split. Where no trainer was weighed, as in a comparison, there is no verdict."""
    lines = [_counts_line(report), *_summary_lines(report), *_finding_lines(report)]
    return _joined([*lines, "", *_conclusion({"": report})] if report.advice else lines)


def _joined(lines: Iterable[str]) -> str:
    """Any line may hold users' text, so each is made harmless."""
    return "\n".join(printable(line).replace("\n", "\\n").replace("\t", "\\t") for line in lines)


def _cut(text: str, most: int) -> str:
    """In the middle, since a count or a cause comes last."""
    return text if len(text) <= most else f"{text[: most // 2]}...{text[-most // 2 :]}"


def _listed(items: Sequence[object]) -> str:
    shown = ", ".join(_cut(str(item), _LONGEST_ITEM) for item in items[:_SHOWN_ITEMS])
    return shown + f" and {len(items) - _SHOWN_ITEMS:,} more" * (len(items) > _SHOWN_ITEMS)


def _counts_line(report: Summary) -> str:
    tally = collections.Counter(finding.severity for finding in report.findings)
    images = plural(len(report.areas) + report.skipped, "image")
    images = f"{len(report.areas):,} of {images}" if report.skipped else images
    images += f" ({plural(report.tiles, 'tile')})" * bool(report.tiles)
    crowds = sum(report.crowd_counts.values())
    instances = plural(sum(map(len, report.areas)), "instance") + f" ({plural(crowds, 'crowd')})" * bool(crowds)
    return (
        f"{'OK' if report.ok else 'FAILED'}: {plural(tally['error'], 'error')}, {plural(tally['warning'], 'warning')} "
        f"in {images} with {instances}, counted on {report.device}"
    )


def _summary_lines(report: Summary) -> Iterator[str]:
    for title, counts in (("Instances", report.class_counts), ("Crowds, not trained on", report.crowd_counts)):
        present = [item for item in counts.items() if item[1]]
        if len(present) > _SHOWN_ITEMS:
            present.sort(key=lambda item: -item[1])
        if present:
            yield f"{title}: {_listed([f'{name} ({count})' for name, count in present])}"
    labels = collections.defaultdict(list)
    for (label, name), count in sorted(report.label_counts.items(), key=lambda item: item[0][1] is not None):
        labels["Left out" if name is None else f"Read as {name!r}"].append(f"{label!r} ({count})")
    yield from (f"{_cut(fate, _LONGEST_ITEM)}: {_listed(labels[fate])}" for fate in list(labels)[:_SHOWN_ITEMS])
    if len(labels) > _SHOWN_ITEMS:
        yield f"... and the labels of {len(labels) - _SHOWN_ITEMS:,} more; .findings and validate --json list all"
    statistics = report.statistics
    for key in ("area", "aspect_ratio", "instances_per_image"):
        if statistics.get(key):
            title = key.replace("_", " ").replace("image", "tile" if report.tiles else "image").capitalize()
            yield "{}: {min:,.10g} to {max:,.10g}, median {median:,.10g}".format(title, **statistics[key])
    if statistics.get("channel_mean"):
        mean, deviation = _listed(statistics["channel_mean"]), _listed(statistics["channel_std"])
        yield f"Channels: mean [{mean}], standard deviation [{deviation}]"


def _finding_lines(report: Summary) -> Iterator[str]:
    groups = collections.defaultdict(list)
    for finding in report.findings:
        if finding.code not in ("folded-label", "ignored-label"):  # the summary has them
            groups[finding.severity, finding.code].append(finding)
    for (severity, code), group in groups.items():
        yield from ("", f"{severity} {code} ({len(group):,})")
        shown = group[:_SHOWN_PER_CODE]
        yield from ("  " + _cut(str(finding._replace(fix="")), _LONGEST_FINDING) for finding in shown)
        if len(group) > len(shown):
            yield f"  ... and {len(group) - len(shown):,} more; .findings and validate --json list all"
        yield from (f"  Fix: {fix}" for fix in dict.fromkeys(finding.fix for finding in shown) if fix)


def _conclusion(reports: Mapping[str, Summary]) -> Iterator[str]:
    _, headline, reasons = verdict(reports)
    yield f"{headline}."
    yield from (f"  {reason}" for reason in reasons)
    split = training_split(reports)
    advice = {} if split is None else reports[split].advice
    if advice.get("config"):
        images = plural(advice["measured_images"], "image") + f" of {split}" * bool(split)
        yield from ("", f"Suggested config, measured against {advice['baseline']} on {images}:")
        yield from _suggestion(advice)
    if "tiles" in advice:
        yield from ("", "Suggested tiles, for the data set's config, with the trainer left as it is:")
        yield from _suggestion(advice["tiles"])


def _suggestion(suggested: Json) -> Iterator[str]:
    """The code is not indented, so that it can be copied."""
    for what, effect in suggested["effects"].items():
        yield f"  {what}: {percent(effect['before'])} -> {percent(effect['after'])}"
    yield from ("", *suggested["code"].splitlines())
