"""Checking that a move to another dataset class changed no mask and no class."""

from __future__ import annotations

import collections
import os
from typing import Callable, Iterator

import numpy as np

from ..core import Array, Instances, Ints, Source, first_few, plural, size_text
from ..core.errors import ERROR, INFO, WARNING, ConfigError, DataError, Finding
from ..sources.base import MatterportDataset, require_prepared
from ..sources.user import as_source
from .report import Report
from .summary import worst_first


def compare(old: MatterportDataset, new: MatterportDataset, limit: int | None = 20) -> Report:
    """Check that two prepared matterport datasets give the same images, masks and classes.

    Images are paired by path, so their order does not matter. Instances without pixels are passed over.

    Args:
        limit: How many images to compare, evenly spread. None takes all.

    Returns:
        A report, which is `ok` unless a mask, a class or the set of images changed. Its `skipped` counts the images
        that were not compared, and its `areas` are those of the new dataset's other images.

    Raises:
        ConfigError: A dataset is not prepared, or `limit` is below 1. Bad data is a finding.

    Example:
        >>> print(fm.compare(old_train, fm.cached(old_train), limit=None))
        OK: 0 errors, 0 warnings in 2 images ...
    """
    if limit is not None and limit < 1:
        raise ConfigError(f"`limit` is {limit}, so nothing would be compared. Give 1 or more, or None for all.")
    require_prepared(old)
    require_prepared(new)
    findings, sources = [], {"old": as_source(old), "new": as_source(new)}
    old_names, new_names = list(old.class_names), list(new.class_names)
    if old_names != new_names:
        cause = f"The classes were {first_few(old_names, 20)} and are now {first_few(new_names, 20)}."
        fix = "List them in the old order, or trained weights will name the wrong classes."
        findings.append(Finding(ERROR, "classes-changed", "", cause, fix))
    pairs = _pair(sources["old"], sources["new"], findings)
    skipped = max(0, len(pairs) - (limit or len(pairs)))
    if skipped:
        cause = f"{skipped:,} of the {len(pairs):,} images {'was' if skipped == 1 else 'were'} not compared."
        findings.append(Finding(INFO, "not-compared", "", cause, "Pass limit=None to compare all."))
        pairs = [pairs[index] for index in np.linspace(0, len(pairs) - 1, len(pairs) - skipped).round().astype(int)]
    areas: list[Ints] = []
    for pair in pairs:
        samples = []
        for (which, source), index in zip(sources.items(), pair):
            try:
                samples.append(source[index])
            except DataError as error:
                findings += [item._replace(cause=f"In the {which} dataset: {item.cause}") for item in error.findings]
        areas.append(samples[1].instances.areas.copy() if len(samples) == 2 else np.zeros(0, np.int64))
        if len(samples) == 2:
            (old_image, before), (new_image, after) = samples
            changes = [*_mask_changes(before, after, old_names, new_names), *_image_changes(old_image, new_image)]
            findings += [finding._replace(path=sources["new"].info(pair[1]).name) for finding in changes]
    return Report(worst_first(findings), areas, "CPU (numpy)", skipped=skipped)


def _pair(old: Source, new: Source, findings: list[Finding]) -> list[tuple[int, int]]:
    """By file; failing that by file name, for data that was copied; failing that by position."""
    namings: list[Callable[[str], str]] = [os.path.realpath, os.path.basename, lambda path: ""]
    for naming in namings:
        before, after = _by_name(old, naming), _by_name(new, naming)
        if before.keys() & after.keys():
            break
    for source, mine, others, which in ((old, before, after, "old"), (new, after, before, "new")):
        cause, fix = f"The image is only in the {which} dataset.", "Register the same images in both."
        lone = [source.info(index).name for key, index in mine.items() if key not in others]
        findings += [Finding(ERROR, "images-changed", path, cause, fix) for path in lone]
    return [(index, after[key]) for key, index in before.items() if key in after]


def _by_name(source: Source, naming: Callable[[str], str]) -> dict[tuple[str, int], int]:
    seen: collections.Counter[str] = collections.Counter()
    indices = {}
    for index in range(len(source)):
        name = naming(source.info(index).path or "")
        indices[name, seen[name]] = index
        seen[name] += 1
    return indices


def _mask_changes(before: Instances, after: Instances, old_names: list[str], new_names: list[str]) -> Iterator[Finding]:
    fix = "Look at both: the old loader may be the one that was wrong."
    if before.shape != after.shape:
        cause = f"The masks were {size_text(before.shape)} and are now {size_text(after.shape)}."
        yield Finding(ERROR, "mask-changed", "", cause, fix)
        return
    old, new = _described(before, old_names), _described(after, new_names)
    if old == new:
        return
    old_count, new_count = collections.Counter(old), collections.Counter(new)
    lost, gained = list((old_count - new_count).elements()), list((new_count - old_count).elements())
    renamed = {(box, bits): name for box, bits, name in gained}
    for box, bits, name in lost:
        if (box, bits) in renamed:
            cause = f"The instance in the box {box} was {name!r} and is now {renamed[box, bits]!r}."
            yield Finding(ERROR, "class-changed", "", cause, fix)
    if sorted(item[:2] for item in old) != sorted(item[:2] for item in new):
        boxes = [box for box, bits, _ in lost if (box, bits) not in renamed] or [box for box, _, _ in gained + lost]
        cause = (
            f"It had {plural(len(old), 'instance')} of {before.areas.sum():,} pixels and now has {len(new)} of "
            f"{after.areas.sum():,}. They differ in the boxes {first_few(boxes, 3)}, as (y1, x1, y2, x2)."
        )
        yield Finding(ERROR, "mask-changed", "", cause, fix)
    elif not lost:
        yield Finding(INFO, "order-changed", "", "The same instances come in another order.", "Training is the same.")


def _described(instances: Instances, class_names: list[str]) -> list[tuple[tuple[int, ...], bytes, str]]:
    return [
        (tuple(box), np.packbits(crop).tobytes(), class_names[abs(class_id)] + " (crowd)" * (class_id < 0))
        for box, crop, class_id in zip(instances.boxes.tolist(), instances.crops, instances.class_ids.tolist())
    ]


def _image_changes(before: Array, after: Array) -> Iterator[Finding]:
    # JPEG decoders differ by a level or two.
    if before.shape != after.shape or np.abs(np.subtract(before, after, dtype=np.float32)).mean() > 2:
        cause = f"load_image gives other pixels: {before.dtype} {before.shape} before, {after.dtype} {after.shape} now."
        fix = "Check the channel order, and `orientation` if the photo has an EXIF rotation."
        yield Finding(WARNING, "image-changed", "", cause, fix)
