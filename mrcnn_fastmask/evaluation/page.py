"""The page of an evaluation: the figures, and pictures of the worst disagreements."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
from typing import NamedTuple, Sequence

import numpy as np

from ..core import DataError, Json, Source
from ..pages import pictures, templates
from ..runtime import prefetch
from .curves import Curve
from .disagreements import Disagreement, Disagreements

_PICTURES_OF_A_KIND, _MOST_CLASSES, _MOST_IN_MATRIX = 30, 200, 24
_KINDS = {
    "unlabelled": ("Found, and not labelled", "The most confident first. These are often labels that were forgotten."),
    "missed": ("Missed", "Labels that the model did not find, the largest first."),
    "wrong class": ("Wrong class", "The outlines agree, and the classes do not."),
    "poor outline": ("Poor outline", "The class agrees, and the IoU is below 0.75. The poorest first."),
    "false": ("False", "Detections on a label that another has found, or on a part of one of another class."),
}


class Sides(NamedTuple):
    """What was compared. `pairs` has an index into each source for every image."""

    truth: Source
    found: Source
    pairs: Sequence[tuple[int, int]]


class _Card(NamedTuple):
    name: str
    text: str
    picture: pictures.Picture


def render(title: str, figures: Json, curve: Curve, found: Disagreements, sides: Sides) -> str:
    """`figures` are those of `Scores.to_dict`."""
    worst = {kind: found.worst(kind, _PICTURES_OF_A_KIND) for kind in _KINDS}
    by_image = collections.defaultdict(list)
    for case in itertools.chain(*worst.values()):
        by_image[case.image].append(case)
    drawn = prefetch.in_order(lambda cases: _cards(sides, cases), list(by_image.values()), prefetch.cores())
    cards = {case: card for of_image in drawn for case, card in of_image.items()}
    confusion, names = np.array(figures["confusion"]), ["nothing", *figures["class_names"][1:]]
    errors = confusion.sum(axis=0) + confusion.sum(axis=1) - 2 * confusion.diagonal()
    present = np.flatnonzero((errors + confusion.diagonal())[1:]) + 1
    shown = [*sorted(present[np.argsort(-errors[present], kind="stable")[:_MOST_IN_MATRIX]].tolist()), 0]
    return templates.fill(
        "evaluation/page.html",
        title=title,
        figures=figures,
        classes=sorted(figures["classes"].items(), key=lambda item: item[1]["mask_ap"])[:_MOST_CLASSES],
        lines=_lines(curve),
        matrix=[(names[row], [(int(confusion[row, column]), row == column) for column in shown]) for row in shown],
        left_out=len(present) + 1 - len(shown),
        groups=[
            (*_KINDS[kind], count, [cards[case] for case in worst[kind] if case in cards])
            for kind, count in figures["disagreements"].items()
        ],
    )


def _lines(curve: Curve) -> dict[str, list[tuple[float, float]]]:
    """At a hundred thresholds, up to the highest score."""
    thresholds = np.linspace(0, 1, 101) * float(curve.scores.max(initial=1))
    last = (-curve.scores).searchsorted(-thresholds, side="right") - 1
    places = np.linspace(0, 1, 101)[last >= 0].tolist()
    named = {"precision": curve.precision, "recall": curve.recall, "F1": curve.f1}
    return {name: list(zip(places, values[last[last >= 0]].tolist())) for name, values in named.items()}


def _cards(sides: Sides, cases: Sequence[Disagreement]) -> dict[Disagreement, _Card]:
    """Those of one image, which is decoded once."""
    cards, (one, other) = {}, sides.pairs[cases[0].image]
    with contextlib.suppress(DataError, IndexError):  # the data may have changed since
        (photo, labels), detections = pictures.viewable(sides.truth[one]), sides.found.instances(other)
        label_names, its_names = labels.names(sides.truth.classes), detections.names(sides.found.classes)
        patches = [*labels.patches(), *detections.patches()]
        for case in cases:
            marked = len(labels) + case.detection if case.detection >= 0 else None
            subject = patches[case.label if marked is None else marked]
            words = [f"Found {its_names[case.detection]} at {case.score:.2f}"] if case.detection >= 0 else []
            words += [f"labelled {label_names[case.label]}"] if case.label >= 0 else []
            words += [f"IoU {case.iou:.2f}"] * (len(words) > 1)
            text = f"{', '.join(words)}; x={subject.x}, y={subject.y}"
            picture = pictures.of_pair(
                photo,
                patches[: len(labels)],
                case.label if case.label >= 0 else None,
                None if marked is None else subject,
            )
            cards[case] = _Card(os.path.basename(sides.truth.info(one).name), text[0].upper() + text[1:], picture)
    return cards
