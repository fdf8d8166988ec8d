"""Findings about the sizes of one image's instances."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..core import ERROR, Finding, Ints, plural
from .recount import Tally
from .subject import Examined, Thresholds


def disagreement(examined: Examined, tally: Tally, counts: Ints) -> Finding | None:
    """An error if the counted sizes are not those of the cached pixels, or not the cached areas."""
    cached = tally.expected
    if tally.bins is not None and np.array_equal(cached[cached >= 0], counts[cached >= 0]):
        cached, counts = examined.instances.areas, counts[list(tally.bins)]
    wrong = ((cached >= 0) & (cached != counts)).nonzero()[0]
    if not wrong.size:
        return None
    return Finding(
        ERROR,
        "cache-mismatch",
        examined.path,
        f"The cache disagrees with a recount on {plural(wrong.size, 'size')}: "
        f"it has {cached[wrong[0]]:,} pixels where {counts[wrong[0]]:,} were counted.",
        "The entry was discarded, so run again. If this comes back, compare with the numpy backend.",
    )


def odd_sizes(examined: Examined, areas: Ints, thresholds: Thresholds) -> Iterator[Finding]:
    """A warning for each tiny or huge instance."""
    image_area = examined.instances.shape[0] * examined.instances.shape[1]
    for index in (areas < thresholds.min_area).nonzero()[0].tolist():
        fix = "Remove it if it is a stray click, or lower `validate: {min_area: ...}`."
        yield examined.warning("tiny-instance", f"has only {plural(int(areas[index]), 'pixel')}.", fix, index)
    for index in (areas > thresholds.max_area_fraction * image_area).nonzero()[0].tolist():
        fix = "Check that it is not the background, or raise `validate: {max_area_fraction: ...}`."
        yield examined.warning("huge-instance", f"covers {areas[index] / image_area:.1%} of the image.", fix, index)
