"""Changes to the trainer that suit the data. None is offered unless it measures better in one way and worse in none."""

from __future__ import annotations

import math
from typing import Dict, Iterator, NamedTuple

import numpy as np

from ..core import Json, Source
from ..matterport.trainer import Trainer
from ..pytorch.trainer import TorchTrainer
from ..transforms.tiling import Tiling
from . import anchor_search, config_text, effects
from .effects import CENTRED, FITTING, FULLEST, MINI_MASK, SERVED, SIDE_STEP, TRAINABLE, VISIBLE, Gauge
from .sampling import ObjectSample
from .trainers import AnyTrainer

Changes = Dict[str, Json]
Shares = Dict[str, float]

# What each kind of change must gain, as a share of the objects. Another size costs time and memory.
_WORTH_A_CHANGE, _WORTH_ANOTHER_SIZE, _WORTH_TILES = 0.02, 0.05, 0.2
_USUAL_SIDE, _USUAL_MAX_SIZE = 1024, 1333  # the host's, and torchvision's
_HOST_KEYS = """IMAGE_RESIZE_MODE IMAGE_MIN_DIM IMAGE_MAX_DIM RPN_ANCHOR_SCALES RPN_ANCHOR_RATIOS MAX_GT_INSTANCES
MINI_MASK_SHAPE IMAGE_CHANNEL_COUNT MEAN_PIXEL""".split()
_TORCH_KEYS = ["min_size", "max_size", "anchor_sizes", "aspect_ratios"]


class Assessment(NamedTuple):
    """`Summary` describes both."""

    losses: dict[str, Json]
    advice: dict[str, Json]


def assess(source: Source, sample: ObjectSample, statistics: Json, given: AnyTrainer | None) -> Assessment:
    """Without a trainer, matterport's default stands for it."""
    if not sample.images:
        return Assessment({}, {})
    trainer = given or Trainer({}, fill_in=True)
    gauge = Gauge(sample, statistics["channel_mean"])
    before = gauge.effects(trainer)
    changes, after = _best_changes(gauge, statistics, trainer, before)
    keys = _TORCH_KEYS if isinstance(trainer, TorchTrainer) else _HOST_KEYS
    advice = {
        "config": {key: changes[key] for key in keys if key in changes},
        "current": {key: config_text.plain(trainer.attributes[key]) for key in keys},
        "effects": _compared(before, after),
        "baseline": "matterport's default" if given is None else "your trainer",
        "measured_images": len(sample.images),
        **(_tiles(sample, trainer, before, after) if source.whole() is None else {}),
    }
    advice["code"] = config_text.code(trainer, advice["config"], len(source.classes)) if changes else ""
    losses = {**effects.losses(gauge.fates(trainer), source.classes), "can_train": gauge.can_train(trainer)}
    return Assessment(losses, advice)


def _compared(before: Shares, after: Shares) -> dict[str, Shares]:
    """The last two effects are news only where they fall short."""
    shown = (key for key in before if key not in (TRAINABLE, CENTRED) or before[key] < 1)
    return {key: {"before": before[key], "after": after[key]} for key in shown}


def _is_no_worse(before: Shares, after: Shares) -> bool:
    return all(after[key] >= before[key] for key in before)


def _is_better(before: Shares, after: Shares) -> bool:
    """A higher limit costs next to nothing, so there any gain counts."""
    gains = (after[key] - before[key] >= (1e-9 if key == FULLEST else _WORTH_A_CHANGE - 1e-9) for key in before)
    return _is_no_worse(before, after) and any(gains)


def _best_changes(gauge: Gauge, statistics: Json, trainer: AnyTrainer, before: Shares) -> tuple[Changes, Shares]:
    """Try one size of input after another, the present one first, each with the other settings that suit it."""
    best_changes: Changes = {}
    best, can_train = before, gauge.can_train(trainer)
    sizes = _torch_sizes(trainer) if isinstance(trainer, TorchTrainer) else _host_sizes(gauge, statistics, trainer)
    for size, is_large in sizes:
        is_optional = bool(size) and can_train
        if is_optional and (best[SERVED] + _WORTH_ANOTHER_SIZE > 1 or (is_large and best[VISIBLE] >= 0.99)):
            continue
        changes = _suited(gauge, trainer, size, before)
        changed = trainer.changed(**changes)
        after = gauge.effects(changed)
        gains = [after[key] - best[key] for key in (SERVED, VISIBLE)]
        is_worth_it = not is_optional or (min(gains) >= 0 and max(gains) >= _WORTH_ANOTHER_SIZE)
        if is_worth_it and gauge.can_train(changed) and _is_better(before, after):
            best_changes, best, can_train = changes, after, True
    return best_changes, best


def _torch_sizes(trainer: TorchTrainer) -> Iterator[tuple[Changes, bool]]:
    """Changes of size, and whether each is so large that it is only for saving objects from the resize."""
    yield {}, False
    for zoom in (1.25, 1.5, 2) if trainer.resize.mode != "none" else ():
        sides = {key: np.multiply(trainer.attributes[key], zoom).astype(int) for key in ("min_size", "max_size")}
        yield {key: config_text.plain(side) for key, side in sides.items()}, sides["max_size"] > _USUAL_MAX_SIZE


def _host_sizes(gauge: Gauge, statistics: Json, trainer: Trainer) -> Iterator[tuple[Changes, bool]]:
    """The same for the host. Enlarging adds no detail, so they go no further than the images do."""
    resize, can_train = trainer.resize, gauge.can_train(trainer)
    if can_train:
        yield {}, False
    if resize.mode == "crop":
        if not can_train:
            yield {"IMAGE_MIN_DIM": _rounded_up(resize.min_dim)}, False
            yield {"IMAGE_MIN_DIM": max(SIDE_STEP, _rounded_up(resize.min_dim) - SIDE_STEP)}, False
        return
    if resize.mode != "square":
        if can_train:
            return
        yield (
            {"IMAGE_MAX_DIM": _rounded_up(max(resize.input_shape(min(gauge.sample.shapes))))},
            False,
        )  # if all are alike
    natural = max(2 * SIDE_STEP, _rounded_up(statistics["long_side"]["p95"]))
    present = [] if can_train else [_rounded_up(resize.max_dim)]
    for side in dict.fromkeys([*present, *(min(natural, most) for most in (512, _USUAL_SIDE, 1536, 2048))]):
        least = min(side, resize.min_dim if side in present else int(statistics["short_side"]["median"]))
        size = {"IMAGE_RESIZE_MODE": "square", "IMAGE_MAX_DIM": side}
        if not (can_train and side == resize.max_dim):
            yield {**size, **({"IMAGE_MIN_DIM": least} if least < resize.min_dim else {})}, side > _USUAL_SIDE


def _rounded_up(side: float) -> int:
    return SIDE_STEP * math.ceil(side / SIDE_STEP)


def _suited(gauge: Gauge, trainer: AnyTrainer, size: Changes, before: Shares) -> Changes:
    """`size` and the settings that go with it, without those that the trainer has already."""
    sized, mean = trainer.changed(**size), gauge.channel_mean
    changes = {**size, **anchor_search.best(sized, gauge.fates(sized))}
    if isinstance(sized, Trainer):
        fullest = gauge.fullest(sized.resize)
        if fullest > sized.max_instances:
            changes["MAX_GT_INSTANCES"] = 10 * math.ceil(fullest / 10)
        if mean:
            changes.update(IMAGE_CHANNEL_COUNT=len(mean), MEAN_PIXEL=[round(value, 1) for value in mean])
        changes.update(_mini_mask(gauge, sized, before[MINI_MASK]))
    return {key: value for key, value in changes.items() if not config_text.is_same(value, trainer.attributes[key])}


def _mini_mask(gauge: Gauge, trainer: Trainer, least_iou: float) -> Changes:
    """The smallest shape, from the present one up, that keeps nearly all masks well; else the best."""
    if trainer.mini_mask_shape is None:
        return {}
    ious = {}
    for shape in [trainer.mini_mask_shape, *((n, n) for n in (56, 112, 224) if n > max(trainer.mini_mask_shape))]:
        seen = gauge.fates(trainer.changed(MINI_MASK_SHAPE=shape))
        ious[shape] = seen.mean_mini_iou
        if seen.share(seen.mini_ious >= 0.75) >= 0.95 and seen.mean_mini_iou >= least_iou:
            break
    return {"MINI_MASK_SHAPE": max(ious, key=ious.__getitem__)}


def _tiles(sample: ObjectSample, trainer: AnyTrainer, present: Shares, suggested: Shares) -> dict[str, Json]:
    """Those that the trainer takes without shrinking them, or shrinks by half if that serves its anchors better."""
    side, shrinks, quick = trainer.resize.min_dim, trainer.resize.mode != "none", trainer
    if isinstance(trainer, Trainer):
        side, shrinks = trainer.resize.max_dim, trainer.resize.mode == "square"
        quick = trainer.changed(USE_MINI_MASK=False)
    if not shrinks or not any(max(image.layout.shape) > 1.25 * side for image in sample.images):
        return {}
    before = {key: present[key] for key in (FITTING, VISIBLE)}
    if sum(before.values()) + _WORTH_TILES > len(before):
        return {}
    boxes = np.concatenate([image.layout.boxes for image in sample.images])
    overlap = 32 * math.ceil(np.percentile((boxes[:, 2:] - boxes[:, :2]).max(axis=1), 95) / 32)  # most lie whole in one
    choices = []
    for tiling in (Tiling(size, min(size // 2, overlap)) for size in (side, 2 * side)):
        cuts = ((cut, image.weight) for image in sample.images for _, cut in tiling.cut_all(image.objects()))
        pieces = ((cut.instances.objects(), weight) for cut, weight in cuts if cut.instances.has_object)
        choices.append((effects.survival(effects.fates_of(pieces, quick)), tiling))
    after, tiling = max(choices, key=lambda choice: round(sum(choice[0].values()), 1))
    if sum(after.values()) < sum(before.values()) + _WORTH_TILES or not _is_no_worse(before, after):
        return {}
    if sum(after.values()) + _WORTH_TILES < sum(suggested[key] for key in after):  # the config does far better
        return {}
    code = f"tiles: {{size: {tiling.size}, overlap: {tiling.overlap}}}"
    return {
        "tiles": {"size": tiling.size, "overlap": tiling.overlap, "effects": _compared(before, after), "code": code}
    }
