"""A `Config` that suits the data, with its effect measured by the feed's own code on a sample of the images."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from ..cache import entry
from ..core import Array, Json
from ..matterport.trainer import Trainer
from ..pytorch.trainer import TorchTrainer
from ..transforms.tiling import Tiling
from .preview import FEW_PIXELS, Preview, anchor_ious, preview
from .trainers import AnyTrainer

SAMPLE_IMAGES, SAMPLE_INSTANCES = 100, 40  # the second is for each image
_FITTING_IOU = 0.5
_WORTH_TILES = 0.2  # the share of the objects that they must save
_SMALLEST_ANCHORS = (32, 24, 48, 16, 64, 12, 8, 6, 4)  # the usual first, which wins a tie


def advise(sample: Sequence[bytes], statistics: Json, given: AnyTrainer | None, is_tiled: bool) -> dict[str, Json]:
    """`sample` holds encoded renderings. Without a trainer, matterport's default stands for it."""
    if not (statistics.get("area") and statistics["instances_per_image"] and sample):
        return {}
    trainer = given or Trainer({}, fill_in=True)
    new = _for_torch(sample, trainer) if isinstance(trainer, TorchTrainer) else _for_host(sample, statistics, trainer)
    before, after = (_effects(sample, statistics, one) for one in (trainer, trainer.changed(**new)))
    return {
        "config": new,
        "current": {key: np.asarray(trainer.attributes[key], object).tolist() for key in new},
        "effects": {key: {"before": before[key], "after": after[key]} for key in before},
        "baseline": "matterport's default" if given is None else "your trainer",
        "measured_images": len(sample),
        **({} if is_tiled else _tiles(sample, trainer)),
    }


def _for_torch(sample: Sequence[bytes], trainer: TorchTrainer) -> dict[str, Json]:
    """The sizes grow only to save objects."""
    new: dict[str, Json] = {}
    for zoom in (1, 1.25, 1.5) if trainer.resize.mode != "none" else ():
        new = {"min_size": int(trainer.resize.min_dim * zoom), "max_size": int(trainer.resize.max_dim * zoom)}
        if np.mean(_joined(_previews(sample, trainer.changed(**new)), "areas") < FEW_PIXELS) <= 0.01:
            break
    current = tuple(tuple(level) for level in trainer.attributes["anchor_sizes"])
    least = min(map(min, current))
    scaled = (
        tuple(tuple(round(size * first / least) for size in level) for level in current) for first in _SMALLEST_ANCHORS
    )
    return {**new, "anchor_sizes": _best_anchors(sample, trainer.changed(**new), "anchor_sizes", [current, *scaled])}


def _for_host(sample: Sequence[bytes], statistics: Json, trainer: Trainer) -> dict[str, Json]:
    new = _image_dimensions(sample, statistics, trainer)
    new["MAX_GT_INSTANCES"] = 10 * math.ceil(statistics["instances_per_image"]["max"] / 10)
    new["RPN_ANCHOR_SCALES"] = _anchor_scales(sample, trainer.changed(**new, USE_MINI_MASK=False))
    for side in (56, 112, 224) if trainer.mini_mask_shape else ():
        new["MINI_MASK_SHAPE"] = (side, side)
        if np.mean(_joined(_previews(sample, trainer.changed(**new)), "mini_ious") >= 0.75) >= 0.95:
            break
    channels = len(statistics["channel_mean"])
    if channels:
        new.update({} if channels == trainer.channels else {"IMAGE_CHANNEL_COUNT": channels})
        new["MEAN_PIXEL"] = [round(value, 1) for value in statistics["channel_mean"]]
    return new


def config_lines(advice: Json) -> list[str]:
    """A suggested config as Python."""
    values = advice["config"].items()
    return [f"{key} = {f'np.array({value})' if key == 'MEAN_PIXEL' else value}" for key, value in values]


def tiles_line(advice: Json) -> str:
    """Suggested tiles as YAML."""
    return "tiles: {{size: {size}, overlap: {overlap}}}".format(**advice["tiles"])


def _tiles(sample: Sequence[bytes], trainer: AnyTrainer) -> dict[str, Json]:
    """Those that the trainer takes without shrinking them, or shrinks by half if that serves its anchors better."""
    images = [entry.decode(payload).instances.objects() for payload in sample]
    side, quick, shrinks = trainer.resize.min_dim, trainer, trainer.resize.mode != "none"
    if isinstance(trainer, Trainer):
        side, quick = trainer.resize.max_dim, trainer.changed(USE_MINI_MASK=False)
        shrinks = trainer.resize.mode == "square"
    if not shrinks or not any(len(one) and max(one.shape) > 1.25 * side for one in images):
        return {}
    before = _survival([preview(quick, one) for one in images])
    sizes = np.concatenate([(one.boxes[:, 2:] - one.boxes[:, :2]).max(axis=1, initial=0) for one in images])
    choices = []
    for size in (side, 2 * side):
        tiling = Tiling(
            size, min(size // 2, 32 * math.ceil(np.percentile(sizes, 95) / 32))
        )  # most objects lie whole in one
        pieces = (cut.instances.objects() for one in images for _, cut in tiling.cut_all(one))
        choices.append((_survival([preview(quick, one) for one in pieces if len(one)]), tiling))
    after, tiling = max(choices, key=lambda choice: round(sum(choice[0].values()), 1))
    if sum(after.values()) < sum(before.values()) + _WORTH_TILES:
        return {}
    effects = {key: {"before": before[key], "after": after[key]} for key in before}
    return {"tiles": {"size": tiling.size, "overlap": tiling.overlap, "effects": effects}}


def _survival(previews: Sequence[Preview]) -> dict[str, float]:
    shares = {
        "instances with a fitting anchor": np.mean(_joined(previews, "anchor_ious") >= _FITTING_IOU),
        f"instances left with {FEW_PIXELS} pixels or more": np.mean(_joined(previews, "areas") >= FEW_PIXELS),
    }
    return {key: round(float(value), 3) for key, value in shares.items()}


def _previews(sample: Sequence[bytes], trainer: AnyTrainer) -> list[Preview]:
    return [preview(trainer, entry.decode(payload).instances.objects(), every_mini_mask=True) for payload in sample]


def _joined(previews: Sequence[Preview], field: str) -> Array:
    values = np.concatenate([getattr(one, field) for one in previews] or [np.zeros(0)])
    return values if len(values) else np.ones((1, *values.shape[1:]))


def _image_dimensions(sample: Sequence[bytes], statistics: Json, trainer: Trainer) -> dict[str, object]:
    """Enlarging adds no detail, so the input is no larger than the images; and above 1024 only to save objects."""
    new: dict[str, object] = {}
    natural = max(128, 64 * math.ceil(statistics["long_side"]["p95"] / 64))
    for most in sorted({min(natural, side) for side in (1024, 1536, 2048) if trainer.resize.mode == "square"}):
        new = {"IMAGE_MIN_DIM": min(most, int(statistics["short_side"]["median"])), "IMAGE_MAX_DIM": most}
        areas = _joined(_previews(sample, trainer.changed(**new, USE_MINI_MASK=False)), "areas")
        if np.mean(areas < FEW_PIXELS) <= 0.01:
            break
    return new


def _anchor_scales(sample: Sequence[bytes], trainer: AnyTrainer) -> tuple[object, ...]:
    current = trainer.attributes["RPN_ANCHOR_SCALES"]
    choices = [current, *(tuple(first << level for level in range(len(current))) for first in _SMALLEST_ANCHORS)]
    return tuple(np.asarray(_best_anchors(sample, trainer, "RPN_ANCHOR_SCALES", choices), object).tolist())


def _best_anchors(sample: Sequence[bytes], trainer: AnyTrainer, key: str, choices: Sequence[object]) -> object:
    boxes = _joined(_previews(sample, trainer), "boxes")

    def fitting(choice: object) -> float:
        return round(float(np.mean(anchor_ious(trainer.changed(**{key: choice}), boxes) >= _FITTING_IOU)), 2)

    return max(choices, key=fitting)


def _effects(sample: Sequence[bytes], statistics: Json, trainer: AnyTrainer) -> dict[str, float]:
    previews, fullest = _previews(sample, trainer), statistics["instances_per_image"]["max"]
    if isinstance(trainer, TorchTrainer):
        return _survival(previews)
    areas = _joined(previews, "areas")
    effects = {
        **_survival(previews),
        "mean IoU of a mask with its mini-mask": np.mean(_joined(previews, "mini_ious") * (areas > 0)),
        "instances kept of the fullest image": min(1, trainer.max_instances / fullest),
    }
    return {key: round(float(value), 3) for key, value in effects.items()}
