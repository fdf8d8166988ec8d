"""Findings about the sizes of one image's instances."""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np

from ..core import ERROR, Finding, Inspection, Ints, plural
from .recount import Recount


class Thresholds(NamedTuple):
    """The `validate:` block of a config."""

    min_area: float = 4
    max_area_fraction: float = 0.95


def disagreement(inspected: Inspection, recount: Recount, counts: Ints) -> Finding | None:
    """An error if the counted sizes are not those of the cached pixels, or not the cached areas."""
    cached = recount.expected
    if recount.bins is not None and np.array_equal(cached[cached >= 0], counts[cached >= 0]):
        cached, counts = inspected.instances.areas, counts[list(recount.bins)]
    wrong = ((cached >= 0) & (cached != counts)).nonzero()[0]
    if not wrong.size:
        return None
    return Finding(
        ERROR,
        "cache-mismatch",
        inspected.path,
        f"The cache disagrees with a recount on {plural(wrong.size, 'size')}: "
        f"it has {cached[wrong[0]]:,} pixels where {counts[wrong[0]]:,} were counted.",
        "The entry was discarded, so run again. If this comes back, compare with the numpy backend.",
    )


def odd_sizes(inspected: Inspection, areas: Ints, thresholds: Thresholds) -> Iterator[Finding]:
    """A warning for each tiny or huge instance."""
    image_area = inspected.instances.shape[0] * inspected.instances.shape[1]
    for index in (areas < thresholds.min_area).nonzero()[0].tolist():
        fix = "Remove it if it is a stray click, or lower `validate: {min_area: ...}`."
        yield inspected.warning("tiny-instance", f"has only {plural(int(areas[index]), 'pixel')}.", fix, index)
    for index in (areas > thresholds.max_area_fraction * image_area).nonzero()[0].tolist():
        fix = "Check that it is not the background, or raise `validate: {max_area_fraction: ...}`."
        yield inspected.warning("huge-instance", f"covers {areas[index] / image_area:.1%} of the image.", fix, index)
