"""Masks as runs of pixels along their rows, found for all of an image's at once."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from . import memory
from .typing import Bools, Ints


class Runs(NamedTuple):
    """Half-open runs in reading order, each in the frame of its own crop. `counts` says how many each crop has."""

    rows: Ints
    starts: Ints
    ends: Ints
    counts: Ints


def runs_in(crops: Sequence[Bools]) -> Runs:
    """The crops are laid in one line, with a blank before each row, and that is searched once."""
    heights, widths = np.array([crop.shape for crop in crops], np.intp).reshape(-1, 2).T + np.array([[0], [1]])
    offsets = np.concatenate([[0], np.cumsum(heights * widths)])
    line = memory.allocate((int(offsets[-1]) + 1,), bool)
    for crop, start, end in zip(crops, offsets.tolist(), offsets[1:].tolist()):
        line[start:end].reshape(len(crop), -1)[:, 1:] = crop
    starts, ends = np.flatnonzero(line[1:] != line[:-1]).reshape(-1, 2).T
    counts = np.diff(starts.searchsorted(offsets))
    rows, columns = np.divmod(starts - offsets[:-1].repeat(counts), widths.repeat(counts))
    return Runs(rows, columns, columns + ends - starts, counts)


def places_in_groups(counts: Ints) -> Ints:
    """`[0, 1, 0, 1, 2]` for the counts `[2, 3]`."""
    places: Ints = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    return places
