"""Where the confident detections and the labels disagree, by kind."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core import Array, Ints
from .matching import HIT, MISS

_TOUCHES, _SAME_OBJECT, _GOOD_OUTLINE = 0.1, 0.5, 0.75  # IoUs


class Disagreement(NamedTuple):
    """`detection` and `label` are positions among an image's instances, or -1."""

    image: int
    detection: int
    label: int
    score: float
    iou: float


class Disagreements:
    """Of rows of `matching`, with the detections in the order of their scores.

    Attributes:
        confusion: `[C, C]` counts, with a row for each class of the labels. Class 0 stands for nothing.
    """

    def __init__(self, detections: Array, labels: Array, classes: int) -> None:
        # The row in `labels` of each detection's label.
        keys = (labels["image"].astype(np.int64) << 32) + labels["index"]
        rows = keys.searchsorted((detections["image"].astype(np.int64) << 32) + detections["label"])
        label_classes = np.where(detections["label"] < 0, 0, labels["class_id"].take(rows, mode="clip"))
        is_hit, is_miss, ious = detections["masks"][:, 0] == HIT, detections["masks"][:, 0] == MISS, detections["iou"]
        is_taken, is_own = np.zeros(len(labels), bool), label_classes == detections["class_id"]
        is_taken[rows[is_hit]] = True

        def claim(are_candidates: Array) -> Ints:
            """The most confident candidate for each label that is still free."""
            free = np.flatnonzero(are_candidates)
            free = free[~is_taken[rows[free]]]
            chosen: Ints = np.sort(free[np.unique(rows[free], return_index=True)[1]])
            is_taken[rows[chosen]] = True
            return chosen

        confused = claim(is_miss & ~is_own & (ious >= _SAME_OBJECT))
        is_confused = np.isin(np.arange(len(detections)), confused)
        self.confusion = np.zeros((classes, classes), np.int64)
        np.add.at(
            self.confusion,
            ((label_classes * (is_hit | is_confused))[is_hit | is_miss], detections["class_id"][is_hit | is_miss]),
            1,
        )
        np.add.at(self.confusion, (labels["class_id"][~is_taken], 0), 1)
        poor = np.concatenate(
            [claim(is_miss & is_own & (ious >= _TOUCHES)), np.flatnonzero(is_hit & (ious < _GOOD_OUTLINE))]
        )
        is_explained = is_confused | np.isin(np.arange(len(detections)), poor)
        missed = labels[~is_taken]
        self._missed = missed[np.argsort(-missed["area"], kind="stable")]
        self._detections = {
            "unlabelled": detections[is_miss & (ious < _TOUCHES)],
            "wrong class": detections[confused],
            "poor outline": detections[poor[np.argsort(ious[poor], kind="stable")]],
            "false": detections[is_miss & (ious >= _TOUCHES) & ~is_explained],
        }

    def counts(self) -> dict[str, int]:
        """Of each kind. Forgotten labels come first."""
        counts = {kind: len(rows) for kind, rows in self._detections.items()}
        return {"unlabelled": counts.pop("unlabelled"), "missed": len(self._missed), **counts}

    def worst(self, kind: str, count: int) -> list[Disagreement]:
        """The most confident; of missed labels the largest, and of outlines the poorest."""
        if kind == "missed":
            return [Disagreement(image, -1, index, 0, 0) for image, index, *_ in self._missed[:count].tolist()]
        rows = self._detections[kind][:count][["image", "index", "label", "score", "iou"]].tolist()
        return [Disagreement(*row)._replace(**({"label": -1} if kind == "unlabelled" else {})) for row in rows]
