"""What a trainer does to a sample of the objects, as shares of all of them."""

from __future__ import annotations

from typing import Iterable, NamedTuple, Sequence

import numpy as np

from ..core import Array, Floats, Instances, Ints, Json
from ..matterport.trainer import Trainer
from ..transforms.resize import Resize
from . import crowding
from .preview import FEW_PIXELS, RUINED_IOU, anchor_ious, preview
from .sampling import ObjectSample
from .trainers import AnyTrainer

FITTING_IOU = 0.5
SIDE_STEP = 64  # the host builds no model whose input's side is not a multiple of it

# The names of the effects. Each is a share, and more is better.
SERVED = "instances that are neither lost nor poorly fitted"
FITTING = "instances with a fitting anchor"
VISIBLE = f"instances left with {FEW_PIXELS} pixels or more"
MINI_MASK = "mean IoU of a mask with its mini-mask"
FULLEST = "instances kept of the fullest image"
TRAINABLE = "image sizes that the host can train on"
CENTRED = "channels that MEAN_PIXEL centres"

_CENTRED_WITHIN = 5  # grey levels
_JUDGED_FROM = 3  # sampled objects of a class


class Fates(NamedTuple):
    """For each sampled object, the fields of its `Preview`, and:

    Attributes:
        weights: How many objects it stands for.
        kept: Its chance of a place among the instances that the trainer takes.
    """

    class_ids: Ints
    weights: Floats
    kept: Floats
    boxes: Floats
    areas: Ints
    anchor_ious: Floats
    mini_ious: Floats

    def share(self, values: Array) -> float:
        """The mean over all objects."""
        return round(float(np.average(values, weights=self.weights)), 3)

    def with_anchors_of(self, trainer: AnyTrainer) -> Fates:
        """Of a trainer that resizes alike."""
        return self._replace(anchor_ious=anchor_ious(trainer, self.boxes) * (self.areas > 0))

    @property
    def served(self) -> Floats:
        """Each one's chance of reaching the trainer in good shape."""
        is_sound = (self.areas >= FEW_PIXELS) & (self.anchor_ious >= FITTING_IOU) & (self.mini_ious >= RUINED_IOU)
        return self.kept * is_sound

    @property
    def mean_mini_iou(self) -> float:
        """To two places: any change of size moves the third."""
        return round(self.share(self.mini_ious * (self.areas > 0)), 2)


class Gauge:
    """Measures trainers on a sample that is not empty. Masks are resized once for all that differ only in the rest."""

    def __init__(self, sample: ObjectSample, channel_mean: Sequence[float]) -> None:
        self.sample, self.channel_mean = sample, channel_mean
        self._resized: dict[object, Fates] = {}
        self._fullest: dict[Resize, int] = {}

    def fates(self, trainer: AnyTrainer) -> Fates:
        """Of each sampled object."""
        images, key = self.sample.images, (trainer.resize, trainer.mini_mask_shape)
        if key not in self._resized:
            self._resized[key] = fates_of(((image.objects(), image.weight) for image in images), trainer)
        seen = self._resized[key]
        kept = [crowding.kept_share(image.layout, trainer.resize, trainer.max_instances) for image in images]
        return seen.with_anchors_of(trainer)._replace(kept=np.repeat(kept, [image.size for image in images]))

    def fullest(self, resize: Resize) -> int:
        """The most instances that an input holds. Where that is within the trainer's limit, it may be 0."""
        if resize not in self._fullest:
            self._fullest[resize] = crowding.fullest(self.sample.crowded, resize)
        return self._fullest[resize]

    def can_train(self, trainer: AnyTrainer) -> bool:
        """Whether the host builds its model, and every input then has the size that the anchors are laid out for."""
        if not isinstance(trainer, Trainer):
            return True
        return not any(side % SIDE_STEP for side in trainer.anchor_frame) and all(
            trainer.resize.input_shape(shape) == trainer.anchor_frame for shape in self.sample.shapes
        )

    def effects(self, trainer: AnyTrainer) -> dict[str, float]:
        """All that apply to the trainer."""
        seen = self.fates(trainer)
        shares = {SERVED: seen.share(seen.served), **survival(seen)}
        if isinstance(trainer, Trainer):
            shares[MINI_MASK] = seen.mean_mini_iou
            shares[FULLEST] = round(min(1.0, trainer.max_instances / max(self.fullest(trainer.resize), 1)), 3)
            shares[TRAINABLE] = float(self.can_train(trainer))
            shares[CENTRED] = _centred(trainer, self.channel_mean)
        return shares


def fates_of(images: Iterable[tuple[Instances, float]], trainer: AnyTrainer) -> Fates:
    """Each image comes as its objects and their weight. All are taken to be kept."""
    parts = []
    for objects, weight in images:
        seen, ones = preview(trainer, objects, every_mini_mask=True), np.ones(len(objects))
        parts.append((objects.class_ids, weight * ones, ones, seen.boxes, seen.areas, seen.anchor_ious, seen.mini_ious))
    return Fates(*map(np.concatenate, zip(*parts)))


def survival(seen: Fates) -> dict[str, float]:
    """The effects of the resize and the anchors."""
    return {FITTING: seen.share(seen.anchor_ious >= FITTING_IOU), VISIBLE: seen.share(seen.areas >= FEW_PIXELS)}


def _centred(trainer: Trainer, channel_mean: Sequence[float]) -> float:
    if not channel_mean or trainer.channels == len(channel_mean) == 3:  # pretrained weights know the usual mean
        return 1
    given = np.ravel(np.asarray(trainer.attributes["MEAN_PIXEL"], float))
    if not len(given) == trainer.channels == len(channel_mean):
        return 0
    return round(float(np.mean(np.abs(given - channel_mean) <= _CENTRED_WITHIN)), 3)


def losses(seen: Fates, classes: Sequence[str]) -> dict[str, Json]:
    """The `share` of the objects that is lost or poorly fitted; and the same by `causes` and by `classes`."""
    lost, shares = 1 - seen.served, survival(seen)
    causes = {
        "anchors": round(1 - shares[FITTING], 3),
        "resize": round(1 - shares[VISIBLE], 3),
        "mini-masks": seen.share(seen.mini_ious < RUINED_IOU),
        "limit": seen.share(1 - seen.kept),
    }
    counts, weights, lost_weights = (np.bincount(seen.class_ids, w) for w in (None, seen.weights, seen.weights * lost))
    judged = np.flatnonzero(counts >= _JUDGED_FROM).tolist()
    by_class = {classes[index]: round(float(lost_weights[index] / weights[index]), 3) for index in judged}
    return {"share": seen.share(lost), "causes": causes, "classes": by_class}
