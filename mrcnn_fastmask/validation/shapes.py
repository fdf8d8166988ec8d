"""Findings about how one image's instances look: doubled, in distant pieces, or inside out."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from ..core import Bools, Finding, Inspection, Instances

_SAME_IOU = 0.9
_COARSE_SIDE = 48
_PIECE_SHARE = 0.2  # a smaller piece is a limb behind something, or a speck


def odd_shapes(inspected: Inspection) -> Iterator[Finding]:
    """All that this module finds."""
    instances = inspected.instances
    if not len(instances):
        fix = "Annotate it, if it has objects. Else keep it: matterport's host learns from it with `negatives=0.1`."
        yield inspected.warning("no-instances", "The image has no instances.", fix)
    for first, second, iou in _duplicates(instances):
        cause = f"is the same as instance {first} ({inspected.names[first]!r}), with an IoU of {iou:.2f}."
        yield inspected.warning("duplicate-instance", cause, "Remove one of the two.", second)
    for index, (crop, area) in enumerate(zip(instances.crops, instances.areas.tolist())):
        if instances.class_ids[index] < 0:  # a crowd is many objects by definition
            continue
        if crop.shape == instances.shape and _looks_inverted(crop, area):
            fix = "If it is the background, invert it, or name its value under `background`."
            yield inspected.warning("inverted-mask", "fills the image's rim, and has its gaps inside.", fix, index)
        gap = _gap_between_pieces(crop, area)
        if gap > (2.5 if inspected.parts_are_meant else 0.1):
            fix = "If those are two objects, give each its own label or value, or set `split_parts: true`."
            yield inspected.warning("distant-pieces", "lies in pieces that are well apart.", fix, index)


def _duplicates(instances: Instances) -> Iterator[tuple[int, int, float]]:
    """Each instance that repeats an earlier one. Only those of nearly equal area are looked at, in sorted order."""
    order = instances.areas.argsort(kind="stable")
    boxes, areas, reported = instances.boxes[order].astype(np.int64), instances.areas[order], set()
    reach = 2 + 0.1 * (boxes[:, 2:] - boxes[:, :2]).max(axis=1, initial=0)
    for start in range(0, len(order), 256):
        stop = min(start + 256, len(order))
        end = int(areas.searchsorted(areas[stop - 1] / _SAME_IOU, side="right"))
        is_near = np.abs(boxes[start:stop, None, 0] - boxes[start:end, 0]) <= reach[start:stop, None]
        at, to = (indices + start for indices in is_near.nonzero())
        is_close = (at < to) & (np.abs(boxes[at] - boxes[to]).max(axis=1, initial=0) <= reach[at])
        for pair in zip(order[at[is_close]].tolist(), order[to[is_close]].tolist()):
            first, second = sorted(pair)
            iou = 0 if second in reported else instances.iou(first, second)
            if iou >= _SAME_IOU:
                reported.add(second)
                yield first, second, iou


def _looks_inverted(crop: Bools, area: int) -> bool:
    rim = np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]])
    return bool(0.5 * crop.size < area < crop.size and rim.mean() >= 0.8 and rim.mean() > area / crop.size)


def _gap_between_pieces(crop: Bools, area: int) -> float:
    """Between the two largest pieces, relative to the side of a square as large as the larger. 0 for one piece."""
    # What fills its box has no room for a gap, and nor, as a rule, has what leaves no row or column empty.
    if area > 0.75 * crop.size or (area > 0.35 * crop.size and crop.any(axis=0).all() and crop.any(axis=1).all()):
        return 0
    from scipy import ndimage

    step = -(-max(crop.shape) // _COARSE_SIDE)  # pooled and not sampled, so that thin lines stay whole
    padded = np.zeros([-(-side // step) * step for side in crop.shape], bool)
    padded[: crop.shape[0], : crop.shape[1]] = crop
    rows = padded.reshape(-1, step, padded.shape[1]).any(axis=1)
    pieces, count = ndimage.label(rows.reshape(len(rows), -1, step).any(axis=2), np.ones((3, 3)))
    if count < 2:
        return 0
    sizes = np.bincount(pieces.ravel())[1:]
    second, largest = sizes.argsort()[-2:]
    if sizes[second] < _PIECE_SHARE * sizes.sum():
        return 0
    distance = ndimage.distance_transform_edt(pieces != largest + 1)[pieces == second + 1].min()
    return float(distance / np.sqrt(sizes[largest]))
