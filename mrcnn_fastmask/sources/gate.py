"""The errors of a whole source. Validation reports them, and training and export stop at them."""

from __future__ import annotations

import re
from typing import Iterable

from ..core import ERROR, DataError, Finding, Source


def setup_findings(
    source: Source, num_classes: int | None, trainer_name: str = "trainer", key: str = "NUM_CLASSES"
) -> list[Finding]:
    """What is known before any image is read. `num_classes` is what the trainer expects under `key`, if it says."""
    findings, classes = list(source.findings()), len(source.classes)
    if not len(source):
        findings.append(Finding(ERROR, "no-images", "", "The dataset has no images.", "Check its paths and its split."))
    if num_classes not in (None, classes):
        cause = f"{key} is {num_classes}, but the dataset has {classes} classes with the background."
        findings.append(Finding(ERROR, "wrong-num-classes", trainer_name, cause, f"Set {key} = {classes}."))
    return findings


def needs_objects(split: str) -> bool:
    """Whether a split is for training or validation. One for testing may have no annotations."""
    return re.match("train|val", split, re.IGNORECASE) is not None


def no_objects(images: int) -> Finding:
    """The error for a split that `needs_objects` and has none."""
    cause = f"None of the {images} images has an instance to train on."
    return Finding(ERROR, "no-usable-image", "", cause, "Check the labels and `ignore`; crowds alone do not count.")


def raise_errors(findings: Iterable[Finding]) -> None:
    """Raise one `DataError` with those that are errors, if any is."""
    errors = [finding for finding in dict.fromkeys(findings) if finding.severity == ERROR]
    if errors:
        raise DataError(*errors)
