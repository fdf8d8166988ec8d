"""A `Config` that suits the data, with its effect measured by the feed's own code on a sample of the images."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Mapping, Sequence

import numpy as np

from ..cache import entry
from ..core import Instances
from ..matterport.trainer import DEFAULTS, Settings, read_settings, with_defaults
from .preview import FEW_PIXELS, Seen, Trainer

SAMPLE_IMAGES, SAMPLE_INSTANCES = 100, 40  # the second is for each image
_FITTING_IOU = 0.5
_SMALLEST_ANCHORS = (32, 24, 48, 16, 64, 12, 8, 6, 4)  # the usual first, which wins a tie


def advise(sample: Sequence[bytes], statistics: Mapping[str, Any], config: Any) -> dict[str, Any]:
    """`sample` holds encoded renderings. `config` is the trainer's; with None, matterport's default stands for it."""
    if not statistics.get("area"):
        return {}
    current = vars(with_defaults(config))
    new = {**_image_dimensions(sample, statistics, current)}
    new["MAX_GT_INSTANCES"] = 10 * math.ceil(statistics["instances_per_image"]["max"] / 10)
    new["RPN_ANCHOR_SCALES"] = _anchor_scales(sample, {**current, **new})
    for side in (56, 112, 224) if current["USE_MINI_MASK"] else ():
        new["MINI_MASK_SHAPE"] = (side, side)
        if np.mean(_joined(_see(sample, {**current, **new}), "mini_ious") >= 0.75) >= 0.95:
            break
    if len(statistics["channel_mean"]) == current["IMAGE_CHANNEL_COUNT"]:
        new["MEAN_PIXEL"] = [round(value, 1) for value in statistics["channel_mean"]]
    before, after = (_effects(sample, statistics, attributes) for attributes in (current, {**current, **new}))
    return {
        "config": new,
        "current": {key: np.asarray(current[key], object).tolist() for key in new if key in DEFAULTS},
        "effects": {key: {"before": before[key], "after": after[key]} for key in before},
        "baseline": "matterport's default" if config is None else "your trainer",
        "measured_images": len(sample),
    }


def _settings(attributes: Mapping[str, Any]) -> Settings:
    # IMAGE_SHAPE follows from the dimensions, which may be new.
    return read_settings(with_defaults({key: value for key, value in attributes.items() if key != "IMAGE_SHAPE"}))


def _objects(payload: bytes) -> Instances:
    instances = entry.decode(payload).instances
    return instances.select((instances.class_ids > 0).nonzero()[0].tolist())


def _see(sample: Sequence[bytes], attributes: Mapping[str, Any], with_mini_masks: bool = True) -> list[Seen]:
    settings = _settings(attributes)
    trainer = Trainer(settings if with_mini_masks else dataclasses.replace(settings, mini_mask_shape=None))
    return [trainer.see(_objects(payload), every_mini_mask=True).without_pixels() for payload in sample]


def _joined(seen: Sequence[Seen], field: str) -> Any:
    values = np.concatenate([getattr(one, field) for one in seen])
    return values if len(values) else np.ones((1, *values.shape[1:]))


def _image_dimensions(
    sample: Sequence[bytes], statistics: Mapping[str, Any], current: Mapping[str, Any]
) -> dict[str, Any]:
    """Enlarging adds no detail, so the input is no larger than the images; and above 1024 only to save objects."""
    if current["IMAGE_RESIZE_MODE"] != "square":
        return {}
    natural = max(128, 64 * math.ceil(statistics["long_side"]["p95"] / 64))
    for most in sorted({min(natural, side) for side in (1024, 1536, 2048)}):
        new = {"IMAGE_MIN_DIM": min(most, int(statistics["short_side"]["median"])), "IMAGE_MAX_DIM": most}
        if np.mean(_joined(_see(sample, {**current, **new}, with_mini_masks=False), "areas") < FEW_PIXELS) <= 0.01:
            break
    return new


def _anchor_scales(sample: Sequence[bytes], attributes: Mapping[str, Any]) -> Any:
    boxes = _joined(_see(sample, attributes, with_mini_masks=False), "boxes")
    levels = range(len(attributes["RPN_ANCHOR_SCALES"]))
    choices = [
        attributes["RPN_ANCHOR_SCALES"],
        *(tuple(first << level for level in levels) for first in _SMALLEST_ANCHORS),
    ]

    def fitting(scales: Any) -> float:
        ious = Trainer(_settings({**attributes, "RPN_ANCHOR_SCALES": scales})).anchor_ious(boxes)
        return round(float(np.mean(ious >= _FITTING_IOU)), 2)

    return tuple(np.asarray(max(choices, key=fitting), object).tolist())


def _effects(sample: Sequence[bytes], statistics: Mapping[str, Any], attributes: Mapping[str, Any]) -> dict[str, float]:
    seen, settings = _see(sample, attributes), _settings(attributes)
    areas = _joined(seen, "areas")
    effects = {
        "instances with a fitting anchor": np.mean(_joined(seen, "anchor_ious") >= _FITTING_IOU),
        f"instances left with {FEW_PIXELS} pixels or more": np.mean(areas >= FEW_PIXELS),
        "mean IoU of a mask with its mini-mask": np.mean(_joined(seen, "mini_ious") * (areas > 0)),
        "instances kept of the fullest image": min(
            1, settings.max_instances / statistics["instances_per_image"]["max"]
        ),
    }
    return {key: round(float(value), 3) for key, value in effects.items()}
