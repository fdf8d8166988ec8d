"""`Scores`: what an evaluation found."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ..core import Array, Json, plural
from ..pages import templates
from . import page
from .curves import Curve, average_precisions
from .disagreements import Disagreements
from .page import Sides

_MOST_ROWS = 100  # of the printed table


class Scores:
    """What `evaluate` found.

    All figures are in 0..1. A class without a labelled object has no AP, and is not in the means.

    Attributes:
        mask_ap, mask_ap50, mask_ap75, box_ap: COCO's: over IoUs from 0.5 to 0.95, or at one.
        per_class: The mask AP of each class's name.
        best_threshold: The score from which detections give the highest F1, at an IoU of 0.5.
        precision, recall, f1: At that threshold.
        confusion: int64 `[C, C]` at that threshold: a row for each of `class_names` in the labels, and a column for
            each in the predictions. Row 0 has detections without a label, and column 0 labels without a detection.
        notes: What limits the figures, such as the model's own threshold.

    Example:
        >>> scores = fm.evaluate(val, val)
        >>> scores.f1, scores.confusion.shape
        (1.0, (4, 4))
    """

    def __init__(
        self, detections: Array, labels: Array, class_names: Sequence[str], notes: Sequence[str], sides: Sides
    ) -> None:
        self.class_names, self.notes, self._sides = list(class_names), list(notes), sides
        detections = detections[np.argsort(-detections["score"], kind="stable")]
        label_counts = np.bincount(labels["class_id"], minlength=len(class_names)).tolist()
        by_class = np.argsort(detections["class_id"], kind="stable")
        ends = np.cumsum(np.bincount(detections["class_id"], minlength=len(class_names)))
        self._rows: dict[str, dict[str, float]] = {}
        for name, count, own in zip(class_names, label_counts, np.split(by_class, ends)):
            if count:
                masks, boxes = (average_precisions(detections[key][own], count) for key in ("masks", "boxes"))
                figures = zip(
                    ("mask_ap", "mask_ap50", "mask_ap75", "box_ap"), (masks.mean(), masks[0], masks[5], boxes.mean())
                )
                self._rows[name] = {**{key: float(ap) for key, ap in figures}, "labels": count, "detections": len(own)}
        self.per_class = {name: row["mask_ap"] for name, row in self._rows.items()}
        self.mask_ap, self.mask_ap50, self.mask_ap75, self.box_ap = (
            float(np.mean([row[key] for row in self._rows.values()]))
            for key in ("mask_ap", "mask_ap50", "mask_ap75", "box_ap")
        )
        self._curve, self._counts = Curve.of(detections, len(labels)), (len(labels), len(detections))
        best = [float(values[self._curve.f1.argmax()]) if len(values) else 0.0 for values in self._curve]
        self.best_threshold, self.precision, self.recall, self.f1 = best
        self._found = Disagreements(detections[detections["score"] >= self.best_threshold], labels, len(class_names))
        self.confusion = self._found.confusion

    def to_dict(self) -> dict[str, Json]:
        """Every figure, ready for `json.dumps`."""
        names = "mask_ap mask_ap50 mask_ap75 box_ap best_threshold precision recall f1 class_names notes".split()
        return {
            **{name: getattr(self, name) for name in names},
            "images": len(self._sides.pairs),
            "labels": self._counts[0],
            "detections": self._counts[1],
            "per_class": self.per_class,
            "classes": self._rows,
            "confusion": self.confusion.tolist(),
            "disagreements": self._found.counts(),
        }

    def to_html(self, title: str = "Predictions") -> str:
        """One self-contained page, with pictures of the worst disagreements."""
        return page.render(title, self.to_dict(), self._curve, self._found, self._sides)

    def _repr_html_(self) -> str:
        return templates.in_a_frame(self.to_html())

    def __repr__(self) -> str:
        means = (self.mask_ap, self.mask_ap50, self.mask_ap75, self.box_ap, *self._counts)
        rows: list[Json] = [
            (name if name.isprintable() else ascii(name), *row.values()) for name, row in self._rows.items()
        ]
        rows = [*rows[:_MOST_ROWS], ("all", *means)]
        width = max(len(row[0]) for row in rows)
        lines = [f"{'':{width}}  mask AP   AP50   AP75  box AP   labels  detections"]
        lines += ("{:{w}}  {:7.3f}  {:5.3f}  {:5.3f}  {:6.3f}  {:7,}  {:10,}".format(*row, w=width) for row in rows)
        lines += [f"{len(self._rows) - _MOST_ROWS:,} more classes are in .per_class."] * (len(self._rows) > _MOST_ROWS)
        lines.append(
            f"On {plural(len(self._sides.pairs), 'image')}, F1 is highest from a score of {self.best_threshold:.3g}: "
            f"{self.f1:.3f}, with a precision of {self.precision:.3f} and a recall of {self.recall:.3f}."
        )
        return "\n".join([*lines, *self.notes])
