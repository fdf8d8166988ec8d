"""`Report`: a summary as text and as a page."""

from __future__ import annotations

import collections
from typing import Iterator

from ..core import plural
from ..pages import templates
from . import page
from .advice import config_lines, tiles_line
from .summary import Summary

_SHOWN_PER_CODE = 5


class Report(Summary):
    """What a validation or a comparison found. It prints as text, and shows as a page in a notebook.

    Attributes:
        ok: Whether there is no error.
        findings: The worst first.
        areas: For each image, int64 `[N]`: the counted pixels of each instance. Empty where its masks have an error.
        statistics, advice: Distributions of sizes, and a suggested config. `Summary` has the other attributes.

    Example:
        >>> report = fm.load_dataset("fastmask-demo/dataset.yaml", "val").validate(backend="numpy")
        >>> report.ok, len(report.areas), sorted(report.advice["config"])[:2]
        (True, 3, ['IMAGE_MAX_DIM', 'IMAGE_MIN_DIM'])
        >>> report.to_html().startswith("<!doctype html>")
        True
    """

    def to_html(self, title: str = "Data set") -> str:
        """One self-contained page."""
        return page.render({"train" if self.details is None else self.details.source.origin.split: self}, title)

    def _repr_html_(self) -> str:
        return templates.in_a_frame(self.to_html())

    def __repr__(self) -> str:
        tally = collections.Counter(finding.severity for finding in self.findings)
        images = plural(len(self.areas) + self.skipped, "image")
        images = f"{len(self.areas):,} of {images}" if self.skipped else images
        images += f" ({plural(self.tiles, 'tile')})" * bool(self.tiles)
        crowds = f" ({plural(sum(self.crowd_counts.values()), 'crowd')})" if any(self.crowd_counts.values()) else ""
        verdict = (
            f"{'OK' if self.ok else 'FAILED'}: {plural(tally['error'], 'error')}, "
            f"{plural(tally['warning'], 'warning')} in {images} "
            f"with {plural(sum(map(len, self.areas)), 'instance')}{crowds}, counted on {self.device}"
        )
        return "\n".join([verdict, *self._summary_lines(), *self._finding_lines(), *self._advice_lines()])

    def _summary_lines(self) -> Iterator[str]:
        for title, counts in (("Instances", self.class_counts), ("Crowds, not trained on", self.crowd_counts)):
            if any(counts.values()):
                yield f"{title}: {', '.join(f'{name} ({count})' for name, count in counts.items() if count)}"
        labels = collections.defaultdict(list)
        for (label, name), count in self.label_counts.items():
            labels["Left out" if name is None else f"Read as {name!r}"].append(f"{label!r} ({count})")
        yield from (f"{fate}: {', '.join(items)}" for fate, items in labels.items())
        for key in ("area", "aspect_ratio", "instances_per_image"):
            if self.statistics.get(key):
                spread = "{min:,.10g} to {max:,.10g}, median {median:,.10g}".format(**self.statistics[key])
                title = key.replace("_", " ").replace("image", "tile" if self.tiles else "image").capitalize()
                yield f"{title}: {spread}"
        if self.statistics.get("channel_mean"):
            yield "Channels: mean {channel_mean}, standard deviation {channel_std}".format(**self.statistics)

    def _finding_lines(self) -> Iterator[str]:
        groups = collections.defaultdict(list)
        for finding in self.findings:
            if finding.code not in ("folded-label", "ignored-label"):  # listed above, and in full
                groups[finding.severity, finding.code].append(finding)
        for (severity, code), group in groups.items():
            yield f"\n{severity} {code} ({len(group):,})"
            shown = group[:_SHOWN_PER_CODE]
            yield from (f"  {finding._replace(fix='')}" for finding in shown)
            if len(group) > len(shown):
                yield f"  ... and {len(group) - len(shown):,} more; .findings and validate --json list all"
            yield from (f"  Fix: {fix}" for fix in dict.fromkeys(finding.fix for finding in shown) if fix)

    def _advice_lines(self) -> Iterator[str]:
        if self.advice:
            images = plural(self.advice["measured_images"], "image")
            yield f"\nSuggested Config, measured against {self.advice['baseline']} on {images}:"
            yield from (f"  {line}" for line in config_lines(self.advice))
            for what, effect in self.advice["effects"].items():
                yield f"  # {what}: {effect['before']:.0%} -> {effect['after']:.0%}"
        if self.advice.get("tiles"):
            yield "\nThe resize ruins many objects. Keep the Config as it is, and add this to the data set's config:"
            yield f"  {tiles_line(self.advice)}"
            for what, effect in self.advice["tiles"]["effects"].items():
                yield f"  # {what}: {effect['before']:.0%} -> {effect['after']:.0%}"
