"""Counting on the CPU: by comparisons where labels are few, by runs where they are many, and else pixel by pixel."""

from __future__ import annotations

import numpy as np
from PIL import Image

from ..core import Array, Bools, Ints
from ..runtime import prefetch
from .counter import Counter

_BLOCK_BYTES = 1 << 20  # stays in the processor's cache, and keeps each NumPy call long enough for threads to pay
_FEW_LABELS = 6
_SHORTEST_RUNS = 12  # a run costs as much as this many pixels of a plain histogram
_LANE_ROWS = 128  # a byte can count this many ones


class NumpyCounter(Counter):
    """Every step releases the GIL."""

    device = "CPU (numpy)"
    chunk_bytes = 1 << 23

    def __init__(self) -> None:
        self.threads = min(8, prefetch.cores())  # by then, memory is the limit

    def count(self, rows: Array, bins: int) -> Ints:
        counts = np.zeros((len(rows), bins), np.int64)
        width = min(rows.shape[1], _BLOCK_BYTES)
        height = max(1, min(_BLOCK_BYTES // (width * rows.itemsize), _BLOCK_BYTES // bins))
        flags = np.empty(min(height, len(rows)) * width, bool)
        for top in range(0, len(rows), height):
            for left in range(0, rows.shape[1], width):
                block = rows[top : top + height, left : left + width]
                table = _count_block(block, flags[: block.size])
                counts[top : top + height, : table.shape[1]] += table[:, :bins]
        return counts


def _count_block(block: Array, flags: Bools) -> Array:
    """`[rows, highest value + 1]` counts."""
    bins = int(block.max()) + 1
    if bins <= _FEW_LABELS:
        return _by_comparison(block, bins, flags.reshape(block.shape))
    flat = block.ravel()
    np.not_equal(flat[1:], flat[:-1], out=flags[1:])
    flags[:: block.shape[1]] = True
    if np.count_nonzero(flags) * _SHORTEST_RUNS < flags.size or block.shape[1] < 16 * bins:
        return _by_runs(block, bins, _positions(flags))
    if block.dtype == np.uint8:  # Pillow's loop needs no cast to wider numbers
        return np.array(
            [Image.frombuffer("L", (len(row), 1), row, "raw", "L", 0, 1).histogram()[:bins] for row in block]
        )
    return _by_pixels(block, bins)


def _by_pixels(block: Array, bins: int) -> Array:
    """As a sparse matrix, whose repeated entries add up. Unlike `np.bincount`, that is one pass and needs no GIL."""
    from scipy import sparse

    row_starts = np.arange(len(block) + 1, dtype=np.int32) * block.shape[1]
    entries = (np.ones(block.size, np.int32), block.astype(np.int32).ravel(), row_starts)
    table: Array = sparse.csr_matrix(entries, (len(block), bins)).toarray()
    return table


def _by_comparison(block: Array, bins: int, flags: Bools) -> Array:
    table = np.empty((len(block), bins), np.int64)
    for value in range(1, bins):
        np.equal(block, value, out=flags)
        table[:, value] = _ones_per_row(flags)
    table[:, 0] = block.shape[1] - table[:, 1:].sum(axis=1)
    return table


def _ones_per_row(flags: Bools) -> Array:
    """`count_nonzero` with an axis casts every byte. This adds bytes as bytes, for as long as they cannot overflow."""
    height, width = flags.shape
    whole = width - width % _LANE_ROWS
    lanes = flags.view(np.uint8)[:, :whole]
    for fold in (16, _LANE_ROWS // 16):  # in two steps, so that each inner loop is long
        lanes = lanes.reshape(height, fold, lanes.shape[1] // fold).sum(axis=1, dtype=np.uint8)
    ones: Array = lanes.sum(axis=1, dtype=np.uint32)
    return ones if whole == width else ones + flags[:, whole:].sum(axis=1)


def _positions(flags: Bools) -> Ints:
    """`nonzero`, which is several times quicker for each hit when they lie close. So empty bytes of bits go first."""
    packed = np.packbits(flags)
    occupied = (packed != 0).nonzero()[0]
    bits = np.unpackbits(packed.take(occupied)).view(bool).nonzero()[0]
    positions: Ints = (occupied << 3).take(bits >> 3) | (bits & 7)
    return positions


def _by_runs(block: Array, bins: int, starts: Ints) -> Array:
    height, width = block.shape
    lengths = np.empty(len(starts))
    np.subtract(starts[1:], starts[:-1], out=lengths[:-1])
    lengths[-1] = block.size - starts[-1]
    cells = np.repeat(np.arange(height) * bins, np.diff(starts.searchsorted(np.arange(height + 1) * width)))
    cells += block.ravel().take(starts)
    return np.bincount(cells, lengths, height * bins).astype(np.int64).reshape(height, bins)
