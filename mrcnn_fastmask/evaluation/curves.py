"""From all images' rows to AP, and to precision and recall against the threshold of scores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core import Array, Floats
from .matching import HIT, IGNORED, MISS

_RECALLS = np.linspace(0, 1, 101)


def average_precisions(outcomes: Array, labels: int) -> Floats:
    """COCO's, at each threshold of IoU, of one class's outcomes in the order of their scores."""
    hits, misses = (np.cumsum(kind == outcomes.T, axis=1) for kind in (HIT, MISS))
    precisions = np.column_stack([hits / (hits + misses + np.spacing(1)), np.zeros(len(hits))])
    envelopes = np.maximum.accumulate(precisions[:, ::-1], axis=1)[:, ::-1]
    return np.array([best[recalls.searchsorted(_RECALLS)].mean() for best, recalls in zip(envelopes, hits / labels)])


class Curve(NamedTuple):
    """At an IoU of 0.5, for all classes together, keeping the detections from each of the falling `scores` up."""

    scores: Floats
    precision: Floats
    recall: Floats
    f1: Floats

    @classmethod
    def of(cls, detections: Array, labels: int) -> Curve:
        """The detections are in the order of their scores."""
        counted = detections["masks"][:, 0] != IGNORED
        scores, hits = detections["score"][counted], np.cumsum(detections["masks"][counted, 0] == HIT)
        lasts = np.flatnonzero(np.diff(scores, append=-np.inf))  # a threshold cannot part equal scores
        hits, kept = hits[lasts], lasts + 1
        return cls(scores[lasts], hits / kept, hits / labels, 2 * hits / (kept + labels))
