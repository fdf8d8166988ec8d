"""`count_pixels`: the area of each label in each frame of a stack."""

from __future__ import annotations

import contextlib
import os

import numpy as np

from ..core import Array, ArrayLike, Bools, ConfigError, DataError, Ints, bad_data, limits, log
from ..runtime import prefetch
from . import choice
from .counter import Counter, narrowest
from .stacks import Chunk, Stack


def count_pixels(frames: ArrayLike | os.PathLike[str], num_labels: int | None = None, backend: str = "auto") -> Ints:
    """The pixels of each label in each frame.

    Args:
        frames: An `[F, H, W]` or `[H, W]` array of integers, bools or whole floats; or the path of a .npy, .npz,
            PNG or multi-page TIFF file, which may be larger than memory.
        num_labels: A value outside `0 .. num_labels - 1` is an error. The default is the highest value plus 1.
        backend: "numpy", "tensorflow" or "torch". "auto" takes a GPU if there is one and the job repays starting
            it, and logs its choice at level INFO.

    Returns:
        int64 `[F, num_labels]`.

    Raises:
        DataError: A file cannot be read, or a value is not one of the labels.
        ConfigError: The backend is unknown, is not installed, or fails on its device.

    Example:
        >>> fm.count_pixels([[[0, 2], [2, 2]], [[1, 0], [0, 0]]]).tolist()
        [[1, 0, 3], [3, 1, 0]]
    """
    stack = Stack(frames)
    counter = choice.for_job(backend, stack.size)
    log.info("Counting on %s", counter.device)
    return count_stack(stack, num_labels, counter)


def count_stack(stack: Stack, num_labels: int | None, counter: Counter) -> Ints:
    """While this thread reads a chunk, the counter's threads narrow, upload and count earlier ones."""
    if num_labels is not None and not (isinstance(num_labels, (int, np.integer)) and num_labels > 0):
        raise ConfigError(f"`num_labels` is {num_labels!r}. Give the highest label plus 1, or None.")
    job = _Job(stack, None if num_labels is None else int(num_labels), counter)
    totals = np.zeros((stack.shape[0], job.bins), np.int64)
    threads = counter.threads if stack.size > counter.chunk_bytes // 4 else 0
    with contextlib.closing(prefetch.in_order(job.count, stack.chunks(counter.chunk_bytes), threads)) as results:
        for first, table in results:
            if table.shape[1] > totals.shape[1]:
                totals = np.pad(totals, ((0, 0), (0, table.shape[1] - totals.shape[1])))
            totals[first : first + len(table), : table.shape[1]] += table
    return totals


class _Job:
    """Without `num_labels`, `bins` grows as higher values turn up, which spares a pass to find the highest."""

    def __init__(self, stack: Stack, num_labels: int | None, counter: Counter) -> None:
        self._stack, self._limit, self._counter = stack, num_labels, counter
        self.bins = self._allowed(num_labels or 1)

    def count(self, chunk: Chunk) -> tuple[int, Ints]:
        rows = self._narrowed(chunk)
        bins = self.bins = self.bins if self._limit or self.bins > 1 else self._bins_for(chunk)
        table = self._counter.count(rows, bins)
        if (table.sum(axis=1) != rows.shape[1]).any():  # the backends leave out what is too high
            bins = self.bins = max(bins, self._bins_for(chunk))
            table = self._counter.count(rows, bins)
            if (table.sum(axis=1) != rows.shape[1]).any():
                raise ConfigError(f'The counts from {self._counter.device} do not add up. Use backend="numpy".')
        return chunk.first, table

    def _narrowed(self, chunk: Chunk) -> Array:
        """As the backends take it. A GPU would write a negative value out of bounds, so those are refused here."""
        pixels = chunk.pixels
        if pixels.dtype.kind not in "biuf":
            raise bad_data("not-labels", self._stack.path, f"The frames hold {pixels.dtype}.", "Give whole numbers.")
        if pixels.dtype.kind == "b":
            pixels = pixels.astype(np.uint8)  # not a view: Pillow stores True as 255
        elif pixels.dtype not in (np.uint8, np.uint16):
            with np.errstate(invalid="ignore"):  # NaN
                if not pixels.min() >= 0:
                    raise self._stray(chunk, ~(pixels >= 0))
            pixels = pixels.astype(narrowest(self._bins_for(chunk)))
            if chunk.pixels.dtype.kind == "f" and (pixels != chunk.pixels).any():
                raise self._stray(chunk, pixels != chunk.pixels)
        return np.ascontiguousarray(pixels).reshape(len(pixels), -1)

    def _bins_for(self, chunk: Chunk) -> int:
        highest = chunk.pixels.max().item()
        if highest >= (self._limit or limits.LABELS):
            raise self._stray(chunk, chunk.pixels == highest)
        return self._allowed(int(highest) + 1)

    def _allowed(self, bins: int) -> int:
        limits.check(bins, limits.LABELS, "labels", self._stack.path)
        limits.check(bins * self._stack.shape[0], limits.COUNTS, "frames times labels", self._stack.path)
        return bins

    def _stray(self, chunk: Chunk, wrong: Bools) -> DataError:
        at = np.unravel_index(wrong.argmax(), wrong.shape)
        labels = f"a whole number from 0 to {(self._limit or limits.LABELS) - 1:,}"
        cause = f"Frame {chunk.first + at[0]} has the value {chunk.pixels[at]}, which is not {labels}."
        fix = "Raise `num_labels`, or correct the frames." if self._limit else "Number the labels from 0."
        return bad_data("value-out-of-range", self._stack.path, cause, fix)
