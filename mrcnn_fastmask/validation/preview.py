"""What is left of one image's instances after the trainer has resized them, worked out by the feed's own code."""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

import numpy as np

from ..core import Array, Bools, Finding, Floats, Inspection, Instances, Ints, first_few, plural, size_text
from ..matterport.mini_masks import expanded, mini_mask
from ..matterport.rpn import NEGATIVE_IOU
from ..pytorch.trainer import TorchTrainer
from ..transforms.resize import Placement
from .trainers import AnyTrainer

FEW_PIXELS = 16
RUINED_IOU = 0.5
_NAMED_CLASSES = 20


class Preview(NamedTuple):
    """For each resized instance: its box, its pixels, and the IoU of its best anchor and of its mini-mask."""

    placement: Placement
    boxes: Floats
    areas: Ints
    anchor_ious: Floats
    mini_ious: Floats


def preview(trainer: AnyTrainer, instances: Instances, every_mini_mask: bool = False) -> Preview:
    """Unless all are asked for, a mini-mask that can lose little is taken to be exact."""
    placement, shape = trainer.resize.placement(instances.shape), trainer.mini_mask_shape
    patches, areas = list(placement.patches(instances)), instances.areas
    if placement.scaled != instances.shape:
        areas = np.array([0 if patch is None else np.count_nonzero(patch.pixels) for patch in patches], np.int64)
    mini_ious = np.ones(len(patches))
    for index, patch in enumerate(patches):
        if patch and shape and (every_mini_mask or areas[index] < 0.4 * patch.pixels.size):
            back = expanded(mini_mask(patch.pixels, shape), patch.pixels.shape)
            shared = np.count_nonzero(back & patch.pixels)
            mini_ious[index] = shared / (np.count_nonzero(back) + areas[index] - shared)
    boxes = np.array([patch.box if patch else (0, 0, 1, 1) for patch in patches], float).reshape(-1, 4)
    return Preview(placement, boxes, areas, anchor_ious(trainer, boxes) * (areas > 0), mini_ious)


def anchor_ious(trainer: AnyTrainer, boxes: Floats) -> Floats:
    """Of `[N, 4]` resized boxes. A crop can put a box anywhere, so there it is judged in the middle."""
    if trainer.resize.mode == "crop":
        half = (boxes[:, 2:] - boxes[:, :2]).clip(max=trainer.resize.min_dim) / 2
        boxes = trainer.resize.min_dim / 2 + np.hstack([-half, half])
    return trainer.anchors.best_ious(boxes.T)


def findings(trainer: AnyTrainer, inspected: Inspection, is_tile: bool) -> Iterator[Finding]:
    """All that this module finds. In a tile, slivers and the lack of any object are to be expected."""
    instances, resize = inspected.instances, trainer.resize
    seen, is_object = preview(trainer, instances), instances.class_ids > 0
    enlarge = f"Raise {trainer.SIZE}, or {'make the `tiles` smaller' if is_tile else 'set `tiles`'}."
    counts = is_object | (not is_tile)
    for index in ((seen.areas == 0) & counts).nonzero()[0].tolist():
        cause = (
            f"has {plural(instances.areas[index], 'pixel')}, and none after the resize by {seen.placement.scale:.3g}."
        )
        yield inspected.warning("vanishes-in-resize", cause, enlarge, index)
    for index in ((seen.mini_ious < RUINED_IOU) & is_object).nonzero()[0].tolist():
        cause = f"keeps an IoU of only {seen.mini_ious[index]:.2f} with its mini-mask."
        yield inspected.warning("mini-mask-ruins", cause, "Raise MINI_MASK_SHAPE, or turn USE_MINI_MASK off.", index)
    # These two are the config's doing and come in hundreds, so an image has one finding, for its worst case.
    is_few = (seen.areas > 0) & (seen.areas < FEW_PIXELS) & (seen.areas < instances.areas) & counts
    for index, others in _worst(is_few, seen.areas, inspected.names):
        cause = f"shrinks from {instances.areas[index]:,} pixels to {seen.areas[index]} in the resize{others}."
        yield inspected.warning("shrinks-in-resize", cause, enlarge, index)
    is_unfit = (seen.areas > 0) & (seen.anchor_ious < NEGATIVE_IOU) & is_object
    for index, others in _worst(is_unfit, seen.anchor_ious, inspected.names):
        size = size_text((seen.boxes[index, 2:] - seen.boxes[index, :2]).astype(int).tolist())
        cause = f"becomes {size}, and its best anchor has an IoU of {seen.anchor_ious[index]:.2f}{others}."
        fix = f"Change {trainer.ANCHORS}: at that IoU, anchors count as background."
        yield inspected.warning("no-anchor-fits", cause, fix, index)
    if isinstance(trainer, TorchTrainer):  # it takes any number of instances, none too, and any size
        return
    left = int(np.count_nonzero(seen.areas))
    if left > trainer.max_instances and resize.mode != "crop":
        held = f"{plural(left, 'instance')} of {_distinct(inspected.names)}"
        cause = f"It has {held}, and MAX_GT_INSTANCES is {trainer.max_instances}."
        fix = "Raise MAX_GT_INSTANCES: the heads learn the instances that are not drawn as background."
        yield inspected.warning("too-many-instances", cause, fix)
    # An image without any instance has its one warning, no-instances.
    if len(instances) and not seen.areas[is_object].any() and (is_object.any() or not is_tile):
        why = "its objects all vanish" if is_object.any() else "it has only crowds"
        fix = enlarge if is_object.any() else "Nothing, if that is meant."
        yield inspected.warning("skipped-image", f"Training skips the image: {why}.", fix)
    if resize.mode in ("pad64", "none") and seen.placement.shape != trainer.anchor_frame:
        size, frame = size_text(seen.placement.shape), size_text(trainer.anchor_frame)
        cause = f"It becomes {size}, but training's anchors are for {frame}."
        yield inspected.warning("wrong-input-size", cause, 'Train with IMAGE_RESIZE_MODE "square" or "crop".')


def _worst(is_affected: Bools, values: Array, names: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The affected instance with the lowest value, if there is one, and words for the others and their classes."""
    affected = is_affected.nonzero()[0]
    if affected.size:
        worst = int(affected[values[affected].argmin()])
        others = [names[index] for index in affected.tolist() if index != worst]
        yield worst, f"; {len(others):,} more fare alike, of {_distinct(others)}" if others else ""


def _distinct(names: Sequence[str]) -> str:
    return first_few(list(dict.fromkeys(names)), _NAMED_CLASSES)
