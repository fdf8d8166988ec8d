"""The result of a validation or a comparison, as an object, as text and as JSON."""

from __future__ import annotations

import collections
import html
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator, NamedTuple

from ..core import ERROR, SEVERITIES, Finding, Ints, plural
from . import page

if TYPE_CHECKING:
    from ..matterport.trainer import Settings
    from ..sources.user import Reader

_SHOWN_PER_CODE = 5
# Within a severity these come first, in this order: they teach the model something false, or waste the most.
_WORST = """split-leak inverted-mask duplicate-instance outside-image distant-pieces too-many-instances
vanishes-in-resize mini-mask-ruins wrong-input-size absent-class""".split()


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Each finding once, grouped by code, and otherwise in the order given."""
    ranks = {code: rank for rank, code in enumerate(_WORST)}
    distinct = list(dict.fromkeys(findings))
    for finding in distinct:
        ranks.setdefault(finding.code, len(ranks))
    return sorted(distinct, key=lambda finding: (SEVERITIES.index(finding.severity), ranks[finding.code]))


class Details(NamedTuple):
    """What a report needs to draw pictures and to work out advice, which it does only on request."""

    reader: Reader
    settings: Settings
    advise: Callable[[], dict[str, Any]]


@dataclass(repr=False, eq=False)
class Report:
    """What was found. It prints as text, and shows as a page in a notebook.

    Attributes:
        findings: The worst first.
        areas: For each image, the counted pixels of each instance. Empty where its masks have an error.
        device: Where the pixels were counted.
        class_counts: Instances per class name.
        label_counts: Instances per `(label, class name)` where the two differ. The class is None if it is left out.
        statistics: Distributions of sizes, and the channels' mean and standard deviation.
    """

    findings: list[Finding]
    areas: list[Ints]
    device: str
    class_counts: dict[str, int] = field(default_factory=dict)
    label_counts: dict[tuple[str, str | None], int] = field(default_factory=dict)
    statistics: dict[str, Any] = field(default_factory=dict)
    details: Details | None = None
    _advice: dict[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "details": None, "_advice": self.advice}

    @property
    def ok(self) -> bool:
        """Whether there is no error. There may be warnings."""
        return all(finding.severity != ERROR for finding in self.findings)

    @property
    def advice(self) -> dict[str, Any]:
        """A suggested `config`, the `current` values, and `effects` measured before and after. It may be empty."""
        if self._advice is None:
            self._advice = {} if self.details is None else self.details.advise()
        return self._advice

    def to_dict(self) -> dict[str, Any]:
        """All but the areas, ready for `json.dumps`."""
        return {
            "ok": self.ok,
            "device": self.device,
            "images": len(self.areas),
            "instances": sum(map(len, self.areas)),
            "classes": self.class_counts,
            "statistics": self.statistics,
            "advice": self.advice,
            "findings": [{**finding._asdict(), "message": finding.message} for finding in self.findings],
        }

    def to_html(self, title: str = "Data set") -> str:
        """One self-contained page."""
        return page.render({"train" if self.details is None else self.details.reader.split: self}, title)

    def _repr_html_(self) -> str:
        """In a frame, so that the page's style and the notebook's stay apart."""
        source = html.escape(self.to_html())
        return f'<iframe sandbox="allow-scripts" width="100%" height="720" srcdoc="{source}"></iframe>'

    def __repr__(self) -> str:
        tally = collections.Counter(finding.severity for finding in self.findings)
        verdict = (
            f"{'OK' if self.ok else 'FAILED'}: {plural(tally['error'], 'error')}, "
            f"{plural(tally['warning'], 'warning')} in {plural(len(self.areas), 'image')} "
            f"with {plural(sum(map(len, self.areas)), 'instance')}, counted on {self.device}"
        )
        return "\n".join([verdict, *self._summary_lines(), *self._finding_lines(), *self._advice_lines()])

    def _summary_lines(self) -> Iterator[str]:
        if any(self.class_counts.values()):
            yield f"Instances: {', '.join(f'{name} ({count})' for name, count in self.class_counts.items() if count)}"
        labels = collections.defaultdict(list)
        for (label, name), count in self.label_counts.items():
            labels["Left out" if name is None else f"Read as {name!r}"].append(f"{label!r} ({count})")
        yield from (f"{fate}: {', '.join(items)}" for fate, items in labels.items())
        for key in ("area", "aspect_ratio", "instances_per_image"):
            if self.statistics.get(key):
                spread = "{min:,.10g} to {max:,.10g}, median {median:,.10g}".format(**self.statistics[key])
                yield f"{key.replace('_', ' ').capitalize()}: {spread}"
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
                yield f"  ... and {len(group) - len(shown):,} more; --json and .findings list all"
            yield from (f"  Fix: {fix}" for fix in dict.fromkeys(finding.fix for finding in shown) if fix)

    def _advice_lines(self) -> Iterator[str]:
        if self.advice:
            images = plural(self.advice["measured_images"], "image")
            yield f"\nSuggested Config, measured against {self.advice['baseline']} on {images}:"
            yield from (f"  {line}" for line in page.config_lines(self.advice))
            for what, effect in self.advice["effects"].items():
                yield f"  # {what}: {effect['before']:.0%} -> {effect['after']:.0%}"
