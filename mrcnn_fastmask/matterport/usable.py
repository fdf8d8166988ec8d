"""Finding, before training starts, the images that can be trained on."""

from __future__ import annotations

import logging
from typing import NamedTuple

from ..core import ConfigError, DataError, Finding, Instances, bad_data, first_few, size_text
from ..runtime import pool
from ..sources import user as access
from ..transforms import resize
from .trainer import Settings

log = logging.getLogger("mrcnn_fastmask")


class Usable(NamedTuple):
    """The usable images, the classes in each, and the `(height, width)` of their inputs, if all have the same."""

    image_ids: list[int]
    classes: list[frozenset[int]]
    shape: tuple[int, int] | None


def survives(instances: Instances, settings: Settings) -> bool:
    """Whether an object, not counting crowds, keeps a pixel at the scale of training."""
    patches = resize.resized_patches(instances, resize.plan_for(instances.shape, settings))
    return any(patch and class_id > 0 for patch, class_id in zip(patches, instances.class_ids.tolist()))


def find_usable(reader: access.Reader, settings: Settings) -> Usable:
    """Load every image's masks once. Raises one error that lists the bad images."""
    dataset = reader.dataset
    all_ids = [int(image_id) for image_id in dataset.image_ids]
    reader.fill_cache()
    image_ids, classes, skipped = [], [], []
    errors: list[Finding] = []
    shapes: dict[tuple[int, int], int] = {}
    distinct: dict[frozenset[int], frozenset[int]] = {}
    with pool.progress_bar("Reading masks", len(all_ids)) as bar:
        for image_id in all_ids:
            bar.update()
            try:
                instances = reader.instances(image_id)
            except DataError as error:
                errors += error.findings
                continue
            if not survives(instances, settings):
                skipped.append(access.name_of(dataset, image_id))
                continue
            present = frozenset(class_id for class_id in instances.class_ids.tolist() if class_id > 0)
            image_ids.append(image_id)
            classes.append(distinct.setdefault(present, present))
            side = settings.min_dim
            shape = (side, side) if settings.mode == "crop" else resize.plan_for(instances.shape, settings).shape
            shapes.setdefault(shape, image_id)
    if errors:
        raise DataError(*errors)
    if not image_ids:
        cause = f"None of the {len(all_ids)} images has an instance to train on."
        raise bad_data("no-usable-image", "", cause, "Check the labels and `ignore`; crowds alone do not count.")
    if skipped:
        log.warning(
            "Skipping %d of %d images, which have no instance: %s", len(skipped), len(all_ids), first_few(skipped, 3)
        )
    if len(shapes) > 1 and settings.batch_size > 1:
        sizes = [f"{access.name_of(dataset, i)} becomes {size_text(shape)}" for shape, i in list(shapes.items())[:2]]
        raise ConfigError(
            f"With IMAGE_RESIZE_MODE {settings.mode!r}, {' and '.join(sizes)}, and a batch needs one size. "
            'Use "square" or "crop", or a batch size of 1.'
        )
    return Usable(image_ids, classes, next(iter(shapes)) if len(shapes) == 1 else None)
