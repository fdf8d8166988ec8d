"""Finding, before training starts, the images that can be trained on."""

from __future__ import annotations

from typing import Callable, NamedTuple

from ..core import Finding, Instances, Source, first_few, log
from ..runtime import progress
from ..transforms.resize import Resize
from . import gate


class Usable(NamedTuple):
    """The images that keep an object, and the classes in each.

    Attributes:
        empty_ids: Those of the other images that are wanted.
        shapes: Each `(height, width)` that inputs have, with an image that has it.
    """

    image_ids: list[int]
    empty_ids: list[int]
    classes: list[frozenset[int]]
    shapes: dict[tuple[int, int], int]


def find_usable(
    source: Source,
    load_instances: Callable[[int], Instances],
    resize: Resize,
    is_wanted: Callable[[Instances], bool],
    needs_objects: bool = True,
) -> Usable:
    """Load every image's masks once. Raises one error that lists the bad images.

    `is_wanted` is asked about each image that keeps no object.
    """
    source.fill_cache(-1)
    image_ids, empty_ids, classes, skipped = [], [], [], []
    errors: list[Finding] = []
    shapes: dict[tuple[int, int], int] = {}
    distinct: dict[frozenset[int], frozenset[int]] = {}
    for image_id, instances in progress.good_results(load_instances, source.indices(), 0, "Reading masks", errors):
        if resize.keeps_an_object(instances):
            present = frozenset(class_id for class_id in instances.class_ids.tolist() if class_id > 0)
            image_ids.append(image_id)
            classes.append(distinct.setdefault(present, present))
        elif is_wanted(instances):
            empty_ids.append(image_id)
        else:
            skipped.append(source.info(image_id).name)
            continue
        shapes.setdefault(resize.input_shape(instances.shape), image_id)
    gate.raise_errors(errors)
    if needs_objects and not image_ids:
        gate.raise_errors([gate.no_objects(len(skipped) + len(empty_ids))])
    if skipped:
        total = len(skipped) + len(image_ids) + len(empty_ids)
        log.warning("Skipping %d of %d images, which have no instance: %s", len(skipped), total, first_few(skipped, 3))
    return Usable(image_ids, empty_ids, classes, shapes)
