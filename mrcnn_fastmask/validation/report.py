"""The result of a validation or a comparison, as an object, as text and as JSON."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Iterable

import numpy as np

from ..errors import ERROR, SEVERITIES, Finding

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SHOWN_PER_CODE = 5


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Each finding once, by severity and otherwise in the order given."""
    return sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))


@dataclass(repr=False, eq=False)
class Report:
    """What was found.

    Attributes:
        findings: Errors, then warnings, then information.
        areas: For each image, the counted pixels of each instance. Empty where the image has an error.
        device: Where the pixels were counted.
        class_counts: Instances per class name.
        label_counts: Instances per `(label, class name)` where the two differ. The class is None if it is left out.
    """

    findings: list[Finding]
    areas: list[NDArray[np.int64]]
    device: str
    class_counts: dict[str, int] = field(default_factory=dict)
    label_counts: dict[tuple[str, str | None], int] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether there is no error. There may be warnings."""
        return all(finding.severity != ERROR for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        """All but the areas, ready for `json.dumps`."""
        return {
            "ok": self.ok,
            "device": self.device,
            "images": len(self.areas),
            "instances": sum(map(len, self.areas)),
            "classes": self.class_counts,
            "findings": [{**finding._asdict(), "message": finding.message} for finding in self.findings],
        }

    def __repr__(self) -> str:
        tally = collections.Counter(finding.severity for finding in self.findings)
        lines = [
            f"{'OK' if self.ok else 'FAILED'}: {plural(tally['error'], 'error')}, "
            f"{plural(tally['warning'], 'warning')} in {plural(len(self.areas), 'image')} "
            f"with {plural(sum(map(len, self.areas)), 'instance')}, counted on {self.device}"
        ]
        present = [f"{name} ({count})" for name, count in self.class_counts.items() if count]
        if present:
            lines.append(f"Instances: {', '.join(present)}")
        labels = collections.defaultdict(list)
        for (label, name), count in self.label_counts.items():
            labels["Left out" if name is None else f"Read as {name!r}"].append(f"{label!r} ({count})")
        lines += [f"{fate}: {', '.join(items)}" for fate, items in labels.items()]
        groups = collections.defaultdict(list)
        for finding in self.findings:
            if finding.code not in ("folded-label", "ignored-label"):  # listed above, and in full
                groups[finding.severity, finding.code].append(finding)
        for (severity, code), group in groups.items():
            lines += ["", f"{severity} {code} ({len(group)})"]
            shown = group[:_SHOWN_PER_CODE]
            lines += [f"  {finding._replace(fix='')}" for finding in shown]
            if len(group) > len(shown):
                lines.append(f"  ... and {len(group) - len(shown)} more; --json and .findings list all")
            lines += [f"  Fix: {fix}" for fix in dict.fromkeys(finding.fix for finding in shown) if fix]
        return "\n".join(lines)


def plural(count: int, noun: str) -> str:
    """`count` and a noun that takes an s."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
