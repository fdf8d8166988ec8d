"""Run lengths down the columns, as COCO and Kaggle store masks."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ..core import Array, Instances, Ints, Json, Patch, size_text
from ..core.runs import runs_in
from .drawn import Malformed


def patch_of(starts: Array, ends: Array, shape_hw: tuple[int, int]) -> Patch | None:
    """The pixels of half-open runs that count from 0, built inside their box."""
    height, width = shape_hw
    edges = np.column_stack([starts, ends])[starts != ends].ravel()
    if not edges.size:
        return None
    if edges[0] < 0 or edges[-1] > height * width or (edges[1:] < edges[:-1]).any():
        raise Malformed(f"The runs of a mask overlap, or do not fit an image of {height * width:,} pixels")
    edges[1::2] -= 1  # the last pixel of each
    x, y = np.divmod(edges, height)
    top, bottom = (0, height) if (x[::2] != x[1::2]).any() else (int(y.min()), int(y.max()) + 1)
    left, right = int(x[0]), int(x[-1]) + 1
    edges = (x - left) * (bottom - top) + (y - top)
    edges[1::2] += 1
    lengths = np.diff(edges, prepend=0, append=(right - left) * (bottom - top))
    columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(right - left, bottom - top)
    return Patch(top, left, np.ascontiguousarray(columns.T))


def from_counts(counts: Json, shape_hw: tuple[int, int]) -> Patch | None:
    """The pixels of a COCO RLE: the lengths of runs off and on in turn, as numbers or as COCO's text."""
    lengths = _decompressed(counts) if isinstance(counts, (str, bytes)) else np.array(counts, np.int64).ravel()
    edges = np.cumsum(lengths)
    if (lengths < 0).any() or not edges.size or edges[-1] != shape_hw[0] * shape_hw[1]:
        raise Malformed(f"The counts of an RLE do not add up to its size, {size_text(shape_hw)}")
    return patch_of(edges[:-1:2], edges[1::2], shape_hw)


def _decompressed(text: str | bytes) -> Ints:
    """pycocotools decodes this text only into a whole image, and trusts it with memory.

    A character less 48 has 5 bits of a signed number, lowest first, and a sixth if more follow. From the fourth
    on, a number is the difference from the one two places back.
    """
    codes = np.frombuffer(text.encode() if isinstance(text, str) else text, np.uint8).astype(np.int64) - 48
    if not codes.size or codes.min() < 0 or codes.max() > 63 or codes[-1] > 31:
        raise Malformed("The counts of an RLE are not COCO's compressed text")
    numbers = numbers_in(codes)
    numbers[1::2], numbers[2::2] = np.cumsum(numbers[1::2]), np.cumsum(numbers[2::2])
    return numbers


def numbers_in(codes: Ints) -> Ints:
    """From the characters of COCO's text, each less 48, to its numbers as they are written."""
    last = (codes < 32).nonzero()[0]
    first = np.append(0, last[:-1] + 1)
    shifts = 5 * (np.arange(codes.size) - np.repeat(first, last - first + 1))
    numbers: Ints = np.add.reduceat((codes & 31) << shifts, first) - ((codes[last] & 16) << shifts[last] + 1)
    return numbers


def along_rows(starts: Array, ends: Array, shape_hw: tuple[int, int]) -> Patch | None:
    """`patch_of` for runs that go along the rows."""
    patch = patch_of(starts, ends, shape_hw[::-1])
    return patch and Patch(patch.x, patch.y, np.ascontiguousarray(patch.pixels.T))


def raggedness(masks: Sequence[tuple[Array, Array]], shape_hw: tuple[int, int]) -> tuple[float, float] | None:
    """The share of pixels that lack a neighbour in the next line, if runs go down the columns, and along the rows.

    Read in its own order an object is solid, and in the other it falls into stripes. None if too little is there.
    """
    lonely, area, count = np.zeros(2), 0, 0
    for starts, ends in masks:
        is_short = (ends > starts) & (ends - starts < min(shape_hw))  # a longer run is solid in both orders
        edges = np.column_stack([starts, ends])[is_short]
        if len(edges) > 2:
            lengths = edges[:, 1] - edges[:, 0]
            covered = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()]).ravel()
            for axis, line in enumerate(shape_hw):
                lonely[axis] += lengths.sum() - np.diff(np.interp(edges + line, edges.ravel(), covered)).sum()
            area, count = area + int(lengths.sum()), count + len(edges)
    return (lonely[0] / area, lonely[1] / area) if count > 3 else None


def needs_boxes_as_masks(found: str) -> Malformed:
    """The error for a box where an outline should be."""
    fix = "Export the outlines, or set `boxes_as_masks: true` to train on filled boxes."
    return Malformed(f"{found} has a box and no outline", fix, "box-without-mask")


def down_columns(instances: Instances) -> list[Ints]:
    """For each instance, the places at which its runs start and end in turn, counted from 0."""
    columns, starts, ends, counts = runs_in([crop.T for crop in instances.crops])
    top, left = instances.boxes[:, :2].astype(np.int64).repeat(counts, axis=0).T
    edges = (np.column_stack([starts, ends]) + ((columns + left) * instances.shape[0] + top)[:, None]).ravel()
    found = np.split(edges, 2 * np.cumsum(counts))[:-1]
    for index in np.flatnonzero(instances.boxes[:, 2] - instances.boxes[:, 0] == instances.shape[0]).tolist():
        places, uses = np.unique(found[index], return_counts=True)  # a run goes on in the next column
        found[index] = places[uses == 1]
    return found
