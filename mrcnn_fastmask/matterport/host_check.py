"""Holding the feed against the user's copy of the host, which may have been edited, before the first step."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import math
import random
from typing import Any, Iterator, Sequence

import numpy as np

from ..core import Array, Bools, ConfigError
from ..sources import image_cache
from ..sources import user as access
from . import host_batch, sample
from .anchors import Anchors
from .hosts import Request
from .inputs import BatchBuilder, Inputs
from .mini_masks import coverage
from .trainer import Settings, read_settings


def verify(request: Request, image_ids: Sequence[int], count: int) -> None:
    """Compare `count` samples, spread over the usable images and their sources. Raises at the first difference."""
    dataset = request.dataset
    chosen = [image_ids[index] for index in np.linspace(0, len(image_ids) - 1, count).round().astype(int)]
    by_source = {dataset.image_info[image_id]["source"]: image_id for image_id in (*image_ids, *chosen)}
    chosen += [image_id for image_id in by_source.values() if image_id not in chosen][:count]
    reader = access.reader_of(dataset)
    for seed, image_id in enumerate(chosen):
        with reader.one_turn():
            image = access.image_of(dataset, image_id)
            with access.blamed(dataset, image_id, "load_mask"):
                masks = dataset.load_mask(image_id)
        # Every anchor's label is compared, with sampling off. Once is enough to see how the host samples.
        for is_sampled in (False, True) if seed == 0 else (False,):
            differences = list(_compare(request, image_id, image, masks, seed, is_sampled))
            if differences:
                raise ConfigError(
                    f"{request.factory} does not build what accelerate would, so nothing was trained. For "
                    f"{access.name_of(dataset, image_id)}: {'; '.join(differences)}. {_likely_fix(request)}"
                )


def _likely_fix(request: Request) -> str:
    utilities: Any = request.factory.home.get("utils")
    with contextlib.suppress(OSError, TypeError):
        source = inspect.getsource(utilities)
        if "transform.resize(" in source and "anti_aliasing" not in source:
            return (
                f"{inspect.getfile(utilities)} is older than scikit-image's default of smoothing what it shrinks. "
                "Add anti_aliasing=False to its resize calls in resize_image and minimize_mask, as matterport did."
            )
    return (
        "Undo that change to the host (in this file or its utils.py), or move it into the dataset, the config or an "
        "augmentation; or train without accelerate."
    )


def _compare(request: Request, image_id: int, image: Array, masks: Any, seed: int, is_sampled: bool) -> Iterator[str]:
    dataset, settings = request.dataset, read_settings(request.config)
    instances = access.from_users(dataset, image_id, lambda _: masks).instances
    access.check_sizes(dataset, image_id, image.shape, instances.shape)
    scaled = image_cache.scale(image, settings, access.name_of(dataset, image_id))
    # The host draws its crop from Python's generator, down and then across, and again while it is empty.
    placed = sample.place(image_id, scaled, instances, settings, functools.partial(random.Random(seed).randint, 0))
    if placed is None:
        return
    config = host_batch.with_attributes(
        request.config,
        BATCH_SIZE=1,
        MAX_GT_INSTANCES=max(settings.max_instances, len(instances)) if settings.mini_mask_shape else len(instances),
        RPN_TRAIN_ANCHORS_PER_IMAGE=settings.train_anchors if is_sampled else 2 * Anchors(settings).count,
    )
    try:
        theirs, drew = host_batch.host_inputs(request, config, image_id, image, masks, seed)
    except host_batch.Skipped:
        if settings.mode != "crop":  # there, it may just have had no luck
            yield "the host skips it"
        return
    if drew and not is_sampled:
        yield "the host draws random numbers for it, so it augments in a way of its own"
    if len(theirs) != len(Inputs._fields):
        yield f"the host builds {len(theirs)} arrays and not {len(Inputs._fields)}"
        return
    settings = read_settings(config)
    if np.shape(theirs[-1])[1:3] == placed.plan.shape != settings.mini_mask_shape:
        settings = dataclasses.replace(settings, mini_mask_shape=None)
    assembler = BatchBuilder(settings)
    ours = assembler.allocate(placed.plan.shape)
    active = dataset.source_class_ids[dataset.image_info[image_id]["source"]]
    assembler.write(ours, 0, placed, active, np.random.default_rng(seed))
    yield from differences(Inputs(*map(np.asarray, theirs)), ours, placed, settings, is_sampled)


def differences(
    theirs: Inputs, ours: Inputs, placed: sample.Sample, settings: Settings, is_sampled: bool
) -> Iterator[str]:
    """How two batches of one sample differ, beyond rounding."""
    for name in Inputs._fields:
        host, feed = getattr(theirs, name), getattr(ours, name)
        if host.shape != feed.shape:
            yield f"{name} has shape {host.shape} in the host and {feed.shape} here"
            continue
        host, feed = host[0], feed[0]
        host = host != 0 if name == "gt_masks" else host  # Keras casts a user's 0/255 masks to bool
        if name == "images":
            wrong = _wrong_pixels(host, feed, placed)
        elif name == "gt_masks" and settings.mini_mask_shape:
            wrong = host != feed
            for index, crop in enumerate(placed.instances.crops):  # at a half, rounding noise decides
                wrong[:, :, index] &= np.abs(coverage(crop, settings.mini_mask_shape) - 0.5) > 1e-3
        elif name == "rpn_match" and is_sampled:
            name = "the count of negative, neutral and positive anchors"
            host, feed = (
                np.array([np.count_nonzero(match == label) for label in (-1, 0, 1)]) for match in (host, feed)
            )
            wrong = host != feed
        elif name == "rpn_bbox":
            wrong = ~(np.abs(host - feed) <= (np.inf if is_sampled else 1e-4))
        else:
            wrong = host != feed if name != "image_meta" else ~np.isclose(host, feed)
        if wrong.any():
            at = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
            yield (
                f"{name} differs in {np.count_nonzero(wrong):,} of {wrong.size:,} values, first at {list(at)}, where "
                f"the host has {float(host[at]):.6g} and the feed {float(feed[at]):.6g}"
            )


def _wrong_pixels(host: Array, feed: Array, placed: sample.Sample) -> Bools:
    """More than one grey level apart. In an enlarged image the host blends the rim with black; that is let pass."""
    is_float = placed.pixels.dtype.kind == "f"
    wrong: Bools = ~(np.abs(host - feed) <= (1e-3 * (1 + np.abs(placed.pixels).max()) if is_float else 1.01))
    if placed.plan.scale > 1:
        y1, x1, y2, x2 = placed.plan.window
        rim = math.ceil(placed.plan.scale / 2) + 1
        is_rim = np.zeros(wrong.shape[:2], bool)
        is_rim[y1:y2, x1:x2] = True
        is_rim[y1 + rim : y2 - rim, x1 + rim : x2 - rim] = False
        wrong[is_rim] = False
    return wrong
