"""Counting on the CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..label_maps import run_starts
from .base import Counter

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CHUNK_PIXELS = 1 << 20


class NumpyCounter(Counter):
    """Counts runs of equal pixels, of which masks have few."""

    device = "CPU (numpy)"

    def count(self, rows: NDArray[Any], bins: int) -> NDArray[np.int64]:
        counts = np.empty((len(rows), bins), np.int64)
        step = max(1, _CHUNK_PIXELS // rows.shape[1])
        for top in range(0, len(rows), step):
            chunk = rows[top : top + step]
            starts = run_starts(chunk)
            cells = starts // chunk.shape[1] * (bins + 1) + np.minimum(chunk.ravel()[starts], np.int64(bins))
            table = np.bincount(cells, np.diff(starts, append=chunk.size), len(chunk) * (bins + 1))
            counts[top : top + step] = table.reshape(len(chunk), -1)[:, :bins]
        return counts
