"""Where a training sample's time goes, and which setting would help most."""

from __future__ import annotations

import collections
import contextlib
import itertools
import time
from typing import Any, Iterator

import numpy as np

from ..core import plural
from ..runtime import prefetch
from ..sources import image_cache
from ..sources import user as access
from . import rpn, sample
from .batches import Batches
from .inputs import BatchBuilder
from .trainer import read_settings, with_defaults

_IMAGES = 24


def profile(dataset: Any, config: Any) -> Iterator[str]:
    """Lines of text. It measures on a few images that are spread over the dataset, with their masks cached."""
    config = with_defaults(config)
    config.NUM_CLASSES = dataset.num_classes
    dataset.image_info = dataset.image_info[:: -(-dataset.num_images // _IMAGES)]
    dataset.prepare()
    plain = Batches(dataset, config, workers=0)
    stages = min((_stages(plain, config) for _ in range(3)), key=lambda stages: sum(stages.values()))
    total = sum(stages.values())
    yield f"One sample on one core, from {plural(len(plain.image_ids), 'image')}:"
    for name, seconds in {**stages, "all": total}.items():
        yield f"  {name:<28}{seconds * 1e3:8.2f} ms {seconds / total:5.0%}"

    trials: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {"as it is": ({}, {})}
    trials['cache_images="memory"'] = ({}, {"cache_images": "memory"})
    if prefetch.cores() > plain.default_workers():
        trials[f"workers={prefetch.cores()}"] = ({}, {"workers": prefetch.cores()})
    if not config.USE_MINI_MASK:
        trials["USE_MINI_MASK = True"] = ({"USE_MINI_MASK": True}, {})
    yield "Samples per second:"
    rates = {}
    for name, (changes, options) in trials.items():
        rates[name] = _rate(Batches(dataset, with_defaults({**vars(config), **changes}), **options))
        yield f"  {name:<28}{rates[name]:8.0f}"
    best = max(rates, key=rates.__getitem__)
    gain = rates[best] / rates["as it is"]
    yield f"{best} would help most: {gain:.1f} times as many." if gain > 1.1 else "No setting would help by a tenth."


def _stages(batches: Batches, config: Any) -> dict[str, float]:
    settings, reader, rng = read_settings(config), access.reader_of(batches.dataset), np.random.default_rng(0)
    assembler = BatchBuilder(settings)
    totals: dict[str, float] = collections.defaultdict(float)

    @contextlib.contextmanager
    def stage(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        totals[name] += (time.perf_counter() - start) / len(batches.image_ids)

    for image_id in batches.image_ids:
        with stage("decode the image"):
            image = reader.image(image_id)
        with stage("resize the image"):
            scaled = image_cache.scale(image, settings, access.name_of(batches.dataset, image_id))
        with stage("load the masks"):
            instances = reader.instances(image_id, after_image=True)
        with stage("resize the masks"):
            placed = sample.place(image_id, scaled, instances, settings, lambda most: int(rng.integers(most + 1)))
        assert placed is not None  # the image is usable
        inputs = assembler.allocate(placed.plan.shape)
        with stage("subtract the mean"):
            assembler.write_image(inputs.images[0], placed)
        with stage("match anchors"):
            rpn.targets(assembler.anchors, placed.instances.boxes, placed.instances.class_ids, settings, rng)
        with stage("mini-masks" if settings.mini_mask_shape else "full-size masks"):
            assembler.write_instances(inputs, 0, placed.instances, rng)
    return totals


def _rate(batches: Batches) -> float:
    with contextlib.closing(iter(batches)) as stream:
        size = sum(len(inputs[0]) for inputs, _ in itertools.islice(stream, len(batches) + batches.workers))
        count, start = 0, time.perf_counter()
        while count < size or time.perf_counter() - start < 0.5:
            count += len(next(stream)[0][0])
        return count / (time.perf_counter() - start)
