"""`evaluate`: one pass over the images that both sides have."""

from __future__ import annotations

import numpy as np

from ..core import Array, ConfigError, Finding, Source, bad_data, did_you_mean, first_few, size_text
from ..core.labels import ids_by_name
from ..runtime import progress
from ..sources import gate
from ..sources.base import MatterportDataset, require_prepared
from ..sources.user import as_source
from . import matching
from .page import Sides
from .pairing import paired_images
from .scores import Scores

_NO_SCORES = "Some predictions have no scores, so each of those counts as 1, and their order decides the AP."


def evaluate(truth: MatterportDataset, predictions: MatterportDataset, max_detections: int | None = None) -> Scores:
    """COCO's AP of masks, and of the boxes around them. Images are paired by path, and classes by name.

    Args:
        truth, predictions: Prepared datasets. A detection on a crowd of the truth is neither right nor wrong.
        max_detections: The most that count for one class in one image. 100 gives pycocotools' figures.

    Returns:
        `Scores`, which print as a table.

    Raises:
        DataError: Only one side has an image, masks differ in size, a detection's class is not one of the truth's, or
            the truth has no object.
        ConfigError: An argument is wrong.

    Example:
        >>> round(fm.evaluate(val, val).mask_ap, 6)
        1.0
    """
    require_prepared(truth)
    require_prepared(predictions)
    return evaluate_sources(as_source(truth), as_source(predictions), max_detections)


def evaluate_sources(truth: Source, found: Source, most: int | None) -> Scores:
    """As `evaluate`."""
    if most is not None and (isinstance(most, bool) or not (isinstance(most, (int, np.integer)) and most > 0)):
        raise ConfigError(f"`max_detections` is {most!r}. Give a whole number from 1, or None.")
    gate.raise_errors([*gate.setup_findings(truth, None), *found.findings()])
    pairs, classes, its_classes = paired_images(truth, found), list(truth.classes), list(found.classes)
    ids = ids_by_name(dict(enumerate(classes[1:], 1)))
    own_ids, its_ids = (
        np.array([0, *(ids.get(name, 0) for name in names[1:])], np.int32) for names in (classes, its_classes)
    )
    notes = dict.fromkeys(found.limits())
    errors: list[Finding] = []

    def match(image: int) -> tuple[Array, Array]:
        labels, detections = truth.instances(pairs[image][0]), found.instances(pairs[image][1])
        if labels.shape != detections.shape:
            cause = f"Its labels are {size_text(labels.shape)}, and its predictions {size_text(detections.shape)}."
            raise bad_data("size-mismatch", truth.info(pairs[image][0]).name, cause, "Predict at the image's own size.")
        strangers = [its_classes[key] for key in set(detections.class_ids.tolist()) if key > 0 and not its_ids[key]]
        if strangers:
            name = min(strangers)
            cause = f"The predicted class {name!r} is none of {first_few(classes[1:])}.{did_you_mean(name, classes)}"
            raise bad_data("classes-differ", "", cause, "Give both the same names, or add it to the labels' `classes`.")
        if len(detections) and detections.scores is None:
            notes[_NO_SCORES] = None
        labels, detections = (
            one.with_class_ids(ids[np.abs(one.class_ids)] * np.sign(one.class_ids))
            for one, ids in ((labels, own_ids), (detections, its_ids))
        )
        return matching.matched(image, labels, detections, most)

    truth.fill_cache(-1)
    rows = [pair for _, pair in progress.good_results(match, range(len(pairs)), 0, "Evaluating", errors)]
    gate.raise_errors(errors)
    detections, labels = (np.concatenate(side) for side in zip(*rows))
    if not len(labels):
        cause = f"None of the {len(pairs)} images has a labelled object, so there is no AP."
        raise bad_data("no-usable-image", "", cause, "Give the labels first, and then the predictions.")
    return Scores(detections, labels, classes, list(notes), Sides(truth, found, pairs))
