"""Counting each instance's pixels again with bincount, many images to a call."""

from __future__ import annotations

import collections
from typing import NamedTuple, Sequence

import numpy as np

from ..core import Array, Inspection, Ints, LabelPixels
from ..counting.counter import Counter, narrowest

_ROW = 1 << 14
_DIRECT_VALUES = 1 << 10  # smaller values are their own bins


class Recount(NamedTuple):
    """One image's pixels as bin numbers, and what the cache says that their counts are.

    Attributes:
        expected: The count of each bin, or -1 for the background's.
        bins: The bin of each instance. It is None where instances share one, as a value's parts do.
    """

    pixels: Array
    expected: Ints
    bins: Sequence[int] | None


def prepare(inspected: Inspection) -> Recount:
    """From the label image if there is one, else from the decoded crops, each painted with its number."""
    if inspected.label_pixels is not None:
        return _from_source(inspected.label_pixels)
    instances = inspected.instances
    dtype = narrowest(len(instances) + 1)
    painted = [(crop * dtype(number)).ravel() for number, crop in enumerate(instances.crops, 1)]
    pixels = np.concatenate([np.zeros(0, dtype), *painted])
    return Recount(pixels, np.append(-1, instances.areas), range(1, len(instances) + 1))


def _from_source(source: LabelPixels) -> Recount:
    pixels = source.pixels.ravel()
    known = sorted({source.background, *source.cached_areas})
    low, high = min(known[0], int(pixels.min())), max(known[-1], int(pixels.max()))
    if low >= 0 and high < _DIRECT_VALUES:
        bin_of = {value: value for value in known}
        expected = np.zeros(high + 1, np.int64)
    else:  # colours or sparse ids: their ranks, and one more bin for any other value
        bin_of = {value: rank for rank, value in enumerate(known)}
        expected = np.zeros(len(known) + 1, np.int64)
        table = np.array(known, np.uint64 if low >= 0 else np.int64)
        ranks = np.searchsorted(table, pixels).clip(max=len(known) - 1)
        pixels = np.where(table[ranks] == pixels, ranks, len(known))
    for value, area in source.cached_areas.items():
        expected[bin_of[value]] = area
    expected[bin_of[source.background]] = -1
    is_split = any(count > 1 for count in collections.Counter(source.values).values())
    bins = None if is_split else [bin_of[value] for value in source.values]
    return Recount(pixels.astype(narrowest(len(expected)), copy=False), expected, bins)


def count_all(counter: Counter, recounts: Sequence[Recount]) -> list[Ints]:
    """The bincount of each recount's pixels. All are cut into rows of one length, and counted in one call."""
    bins = max(len(recount.expected) for recount in recounts)
    width = max(_ROW, 16 * bins)
    heights = [recount.pixels.size // width + 1 for recount in recounts]
    tops = np.cumsum([0, *heights])
    rows = np.zeros(tops[-1] * width, narrowest(bins))
    for top, recount in zip(tops.tolist(), recounts):
        rows[top * width : top * width + recount.pixels.size] = recount.pixels
    totals = np.add.reduceat(counter.count(rows.reshape(-1, width), bins), tops[:-1])
    totals[:, 0] -= [height * width - recount.pixels.size for height, recount in zip(heights, recounts)]  # padding
    return [total[: len(recount.expected)] for total, recount in zip(totals, recounts)]
