"""One image's detections against its labels, by COCO's rules. Only pairs whose boxes meet are looked at."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core import Array, Floats, Instances, Ints

THRESHOLDS = np.linspace(0.5, 0.95, 10)
MISS, HIT, IGNORED = 0, 1, 2

# A row for each detection, the most confident first, and one for each label that is no crowd.
DETECTION = np.dtype(
    [
        ("image", np.int32),  # the position among the pairs of images
        ("index", np.int32),  # among the image's instances
        ("class_id", np.int32),
        ("score", np.float64),
        ("masks", np.int8, len(THRESHOLDS)),  # MISS, HIT or IGNORED at each threshold
        ("boxes", np.int8, len(THRESHOLDS)),
        ("label", np.int32),  # the one that it hits at 0.5; or else overlaps most; or -1
        ("iou", np.float32),  # with that one
    ]
)
LABEL = np.dtype([("image", np.int32), ("index", np.int32), ("class_id", np.int32), ("area", np.int64)])
_PAIRS_AT_ONCE = 1 << 22


class Overlaps(NamedTuple):
    """Pairs of a detection and a label, sorted by both. With a crowd, the union is the detection alone."""

    detections: Ints
    labels: Ints
    of_masks: Floats
    of_boxes: Floats


def matched(image: int, truth: Instances, found: Instances, most: int | None) -> tuple[Array, Array]:
    """Its `DETECTION` and its `LABEL` rows. Both have the truth's class ids; `most` is for each class."""
    scores = np.ones(len(found)) if found.scores is None else found.scores
    order = np.argsort(-scores, kind="stable")
    order = order[found.class_ids[order] > 0]
    if most is not None and len(order) > most:
        classes = found.class_ids[order]
        order = order[np.sort(np.concatenate([np.flatnonzero(classes == one)[:most] for one in np.unique(classes)]))]
    found, rows = found.select(order.tolist()), np.zeros(len(order), DETECTION)
    rows["image"], rows["index"], rows["class_id"], rows["score"] = image, order, found.class_ids, scores[order]
    pairs, is_crowd = _overlaps(truth, found), truth.class_ids < 0
    is_own = found.class_ids[pairs.detections] == np.abs(truth.class_ids[pairs.labels])
    _match(pairs, pairs.of_boxes * is_own, is_crowd, rows["boxes"])
    hits = _match(pairs, pairs.of_masks * is_own, is_crowd, rows["masks"])
    closeness = pairs.of_masks * ~is_crowd[pairs.labels]
    closeness[hits] += 1
    nearest = np.lexsort((-closeness, pairs.detections))
    nearest = nearest[closeness[nearest] > 0]
    detections, firsts = np.unique(pairs.detections[nearest], return_index=True)
    rows["label"] = -1
    rows["label"][detections], rows["iou"][detections] = pairs.labels[nearest[firsts]], pairs.of_masks[nearest[firsts]]
    labels = np.zeros(len(truth), LABEL)
    labels["image"], labels["index"], labels["class_id"], labels["area"] = (
        image,
        range(len(truth)),
        truth.class_ids,
        truth.areas,
    )
    return rows, labels[~is_crowd]


def _overlaps(truth: Instances, found: Instances) -> Overlaps:
    theirs, ours = truth.boxes.astype(np.int64), found.boxes.astype(np.int64)
    parts, step = [np.zeros((0, 2), np.intp)], max(1, _PAIRS_AT_ONCE // max(1, len(theirs)))
    for at in range(0, len(ours), step):
        y1, x1, y2, x2 = ours[at : at + step].T[:, :, None]
        meet = (y1 < theirs[:, 2]) & (y2 > theirs[:, 0]) & (x1 < theirs[:, 3]) & (x2 > theirs[:, 1])
        parts.append(np.argwhere(meet) + np.array([at, 0]))
    detections, labels = np.concatenate(parts).T
    own, other, is_object = ours[detections], theirs[labels], truth.class_ids[labels] > 0
    low = np.maximum(own[:, :2], other[:, :2])
    sides = np.minimum(own[:, 2:], other[:, 2:]) - low
    places = np.column_stack([detections, labels, low - own[:, :2], low - other[:, :2], sides]).tolist()
    shared = np.array(
        [
            np.count_nonzero(found.crops[d][y : y + h, x : x + w] & truth.crops[t][v : v + h, u : u + w])
            for d, t, y, x, v, u, h, w in places
        ],
        np.int64,
    )
    in_both, own_area, other_area = (
        part.prod(axis=1) for part in (sides, own[:, 2:] - own[:, :2], other[:, 2:] - other[:, :2])
    )
    of_masks = shared / np.maximum(found.areas[detections] + (truth.areas[labels] - shared) * is_object, 1)
    return Overlaps(
        detections, labels, of_masks, in_both / np.maximum(own_area + (other_area - in_both) * is_object, 1)
    )


def _match(pairs: Overlaps, ious: Floats, is_crowd: Array, outcomes: Array) -> list[int]:
    """Fill in `outcomes`, and give the pairs that are hits at the first threshold.

    Each detection in turn takes the free label that it overlaps most, the later of equals; and failing that, a crowd.
    """
    close = np.flatnonzero(ious >= THRESHOLDS[0])
    close = close[
        np.lexsort((-pairs.labels[close], -ious[close], is_crowd[pairs.labels[close]], pairs.detections[close]))
    ]
    # Sets of thresholds are bits, the first threshold in the lowest.
    passed = (1 << THRESHOLDS.searchsorted(ious[close], side="right")) - 1
    taken, hit, ignored, hits = [0] * len(is_crowd), [0] * len(outcomes), [0] * len(outcomes), []
    columns = (close, pairs.detections[close], pairs.labels[close], passed, is_crowd[pairs.labels[close]])
    for pair, detection, label, bits, crowd in zip(*(column.tolist() for column in columns)):
        bits &= ~(hit[detection] | taken[label])
        if crowd:
            ignored[detection] |= bits
        else:
            hit[detection] |= bits
            taken[label] |= bits
            hits += [pair] * (bits & 1)
    flags = np.array([hit, ignored], np.int64)[:, :, None] >> np.arange(len(THRESHOLDS)) & 1
    outcomes[...] = HIT * flags[0] + IGNORED * flags[1]
    return hits
