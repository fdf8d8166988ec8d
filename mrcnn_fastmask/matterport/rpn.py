"""The region proposal network's targets: which anchors are objects, which are background, and the box deltas."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core import Array, Floats, Instances, Ints
from ..transforms.anchors import Anchors, iou
from .trainer import Trainer

POSITIVE_IOU, NEGATIVE_IOU, CROWD_IOU = 0.7, 0.3, 0.001
_BLOCK_PAIRS = 1 << 16


class Targets(NamedTuple):
    """The numbers of the sampled anchors, and `[positives, 4]` deltas. Positives are ascending."""

    positives: Ints
    negatives: Ints
    deltas: Floats


def targets(trainer: Trainer, instances: Instances, rng: np.random.Generator) -> Targets:
    """As the host builds them. Without an object, which the host never meets, all are negatives."""
    anchors, boxes, class_ids = trainer.anchors, instances.boxes, instances.class_ids
    crowds = boxes[class_ids < 0].T.astype(float)
    objects = boxes[class_ids > 0 if crowds.size else slice(None)].T.astype(float, order="C")
    if not objects.size:
        none = np.zeros(0, np.intp)
        return Targets(none, _negatives(anchors, objects, crowds, none, trainer.train_anchors, rng), np.zeros((0, 4)))
    near = anchors.near(objects, POSITIVE_IOU)
    matched = np.unique(near.anchors[(near.ious >= POSITIVE_IOU) | (near.ious == near.best[near.boxes])])
    positives = matched
    if len(matched) > trainer.train_anchors // 2:
        positives = np.sort(rng.choice(matched, trainer.train_anchors // 2, replace=False))
    negatives = _negatives(anchors, objects, crowds, matched, trainer.train_anchors - len(positives), rng)

    start = anchors.boxes(positives)
    end = objects[:, _closest(start, objects)[0]]
    start_size, end_size = start[2:] - start[:2], end[2:] - end[:2]
    shift = (end[:2] + end_size / 2 - (start[:2] + start_size / 2)) / start_size
    return Targets(positives, negatives, np.concatenate([shift, np.log(end_size / start_size)]).T / trainer.delta_std)


def _negatives(
    anchors: Anchors,
    objects: Array,
    crowds: Array,
    matched: Array,
    count: int,
    rng: np.random.Generator,
) -> Ints:
    """A uniform draw from the background anchors. Most anchors are background, so it draws first and checks after."""
    draws = count + count // 2 + 8
    while True:
        drawn = rng.choice(anchors.count, min(draws, anchors.count), replace=False)
        boxes = anchors.boxes(drawn)
        is_background = matched.searchsorted(drawn) == matched.searchsorted(drawn, side="right")
        if objects.size:
            is_background &= _closest(boxes, objects)[1] < NEGATIVE_IOU
        if crowds.size:
            is_background &= _closest(boxes, crowds)[1] < CROWD_IOU
        if np.count_nonzero(is_background) >= count or draws >= anchors.count:
            return drawn[is_background][:count]
        draws *= 4


def _closest(anchor_boxes: Array, boxes: Array) -> tuple[Ints, Floats]:
    """For each anchor, the first box with the highest IoU, and that IoU."""
    count = anchor_boxes.shape[1]
    which, highest = np.empty(count, np.intp), np.empty(count)
    step = max(1, _BLOCK_PAIRS // boxes.shape[1])
    for start in range(0, count, step):
        some = anchor_boxes[:, start : start + step]
        y1, x1, y2, x2 = some[:, :, None]
        meeting = np.flatnonzero((y1 < boxes[2]) & (y2 > boxes[0]) & (x1 < boxes[3]) & (x2 > boxes[1]))
        anchor, box = np.divmod(meeting, boxes.shape[1])
        ious = np.zeros((some.shape[1], boxes.shape[1]))
        ious[anchor, box] = iou(boxes.take(box, axis=1), some.take(anchor, axis=1))
        best = which[start : start + step] = ious.argmax(axis=1)
        highest[start : start + step] = ious[np.arange(len(best)), best]
    return which, highest
