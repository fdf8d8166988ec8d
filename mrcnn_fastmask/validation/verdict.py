"""Whether to start training: one verdict on all splits, for the page and for the terminal."""

from __future__ import annotations

import collections
from typing import Iterator, Mapping, NamedTuple

from ..core import ERROR, INFO, WARNING, Json, plural
from .effects import FITTING_IOU, SERVED, SIDE_STEP
from .preview import FEW_PIXELS
from .summary import Summary

_TOO_MANY, _MANY = 0.5, 0.1  # shares of the objects
_NAMED_CLASSES = 5
_CAUSES = {
    "anchors": f"have no anchor with an IoU of {FITTING_IOU}",
    "resize": f"have fewer than {FEW_PIXELS} pixels after the resize",
    "mini-masks": "are ruined by their mini-masks",
    "limit": "are dropped beyond MAX_GT_INSTANCES",
}


class Verdict(NamedTuple):
    """`level` is a severity: "error" for not ready, "warning" for ready with doubts, "info" for ready."""

    level: str
    headline: str
    reasons: list[str]


def training_split(reports: Mapping[str, Summary]) -> str | None:
    """The split that the trainer is judged on and advised for: that for training, else the first with objects."""
    ordered = sorted(reports, key=lambda split: not split.startswith("train"))
    return next((split for split in ordered if reports[split].advice), None)


def verdict(reports: Mapping[str, Summary]) -> Verdict:
    """Errors come first, then what the trainer would lose, then warnings."""
    findings = [finding for report in reports.values() for finding in report.findings]
    tally, split = collections.Counter(finding.severity for finding in findings), training_split(reports)
    losses, advice = ({}, {}) if split is None else (reports[split].losses, reports[split].advice)
    share, trainer = losses.get("share", 0), advice.get("baseline")
    poor = sorted((item for item in losses.get("classes", {}).items() if item[1] > _TOO_MANY), key=lambda x: -x[1])
    reasons = list(_reasons(losses, advice, poor)) if share >= _MANY or poor else []
    loss = f"{trainer} would lose or poorly fit {percent(share)} of the objects"
    if tally[ERROR]:
        return Verdict(ERROR, f"Not ready: {plural(tally[ERROR], 'error')} to fix before training", reasons)
    if not losses.get("can_train", True) or any(finding.code == "wrong-input-size" for finding in findings):
        rule = f"Training needs square inputs of one size, whose side is a multiple of {SIDE_STEP}."
        return Verdict(ERROR, "Not ready: your trainer's inputs have a size that it cannot train on", [rule, *reasons])
    if share > _TOO_MANY:
        return Verdict(ERROR, f"Not ready: {loss}", reasons)
    if share >= _MANY:
        return Verdict(WARNING, f"Trainable, but {loss}", reasons)
    if poor:
        which = "one class" if len(poor) == 1 else f"{len(poor):,} classes"
        return Verdict(WARNING, f"Trainable, but {trainer} would lose or poorly fit most of {which}", reasons)
    if tally[WARNING]:
        return Verdict(WARNING, f"Ready to train, with {plural(tally[WARNING], 'warning')} worth a look", [])
    return Verdict(INFO, "Ready to train", [])


def _reasons(losses: Json, advice: Json, poor: list[tuple[str, float]]) -> Iterator[str]:
    for cause, share in sorted(losses["causes"].items(), key=lambda item: -item[1]):
        if share:
            yield f"{percent(share)} of the objects {_CAUSES[cause]}."
    if poor and (len(losses["classes"]) > 1 or losses["share"] <= _TOO_MANY):  # else it is the only class
        named = ", ".join(f"{name[:60]!r} ({percent(share)})" for name, share in poor[:_NAMED_CLASSES])
        more = len(poor) - _NAMED_CLASSES
        yield f"The classes that suffer most: {named}{f' and {more:,} more' * (more > 0)}."
    left = round(1 - advice["effects"][SERVED]["after"], 3)
    if left < losses["share"]:
        yield f"The suggested config takes the loss from {percent(losses['share'])} to {percent(left)}."
    if "tiles" in advice:
        yield "The suggested tiles would save many."
    elif left >= losses["share"]:
        yield "None of the other sizes and anchors that were tried does clearly better."
    if advice["baseline"] != "your trainer":
        yield "No trainer was given. To judge yours, pass its Config, or use --trainer."


def percent(share: float) -> str:
    """With a decimal where rounding would give all or none."""
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
