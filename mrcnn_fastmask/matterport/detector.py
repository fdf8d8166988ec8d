"""The host's model in inference mode as a `Detector`. Its own `mold_inputs` prepares each image."""

from __future__ import annotations

import contextlib
from typing import Any, Hashable, NamedTuple, Sequence

import numpy as np

from ..core import Array, ConfigError, Instances, size_text
from ..sources.detectors import Detector, FunctionDetector
from ..transforms import pasting
from . import class_lists

_CHECKED_DETECTIONS, _CHECKED_SIDE = 3, 1024


class Molded(NamedTuple):
    """One image as the network takes it. `shape` is the one that it had."""

    image: Array
    meta: Array
    window: Array
    shape: tuple[int, ...]


class Output(NamedTuple):
    """The arguments of the host's `unmold_detections`."""

    detections: Array
    masks: Array
    shape: tuple[int, ...]
    molded_shape: tuple[int, ...]
    window: Array


def has_own_detect(model: object) -> bool:
    """Whether a subclass has its own `detect`, which may do anything before and after the host's."""
    homes = [next((k for k in type(model).__mro__ if name in vars(k)), None) for name in ("detect", "mold_inputs")]
    return "detect" in vars(model) or homes[0] is not homes[1]


class HostDetector(Detector):
    """Its first detections are held against the host's own `unmold_detections`."""

    settings = ("DETECTION_MAX_INSTANCES", "DETECTION_MIN_CONFIDENCE")

    def __init__(self, model: Any) -> None:
        config = model.config
        if getattr(model, "mode", "inference") != "inference":
            raise ConfigError('Predicting takes a model with mode="inference". Build one, and load the weights.')
        if config.IMAGE_RESIZE_MODE == "crop":
            raise ConfigError('In the mode "crop" the host gives wrong boxes. Predict with IMAGE_RESIZE_MODE "pad64".')
        self._model, self._is_checked = model, False
        self.batch_size, self.num_classes = int(config.BATCH_SIZE), int(config.NUM_CLASSES)
        self.most, self.threshold = config.DETECTION_MAX_INSTANCES, config.DETECTION_MIN_CONFIDENCE or 0

    def known_classes(self) -> Sequence[str] | None:
        return class_lists.classes_of(self._model)

    def prepare(self, image: Array, name: str) -> tuple[Hashable, Molded]:
        channels = getattr(self._model.config, "IMAGE_CHANNEL_COUNT", 3)
        if image.shape[2:] != (channels,):
            raise ConfigError(f"{name}: It has shape {image.shape}, but IMAGE_CHANNEL_COUNT is {channels}.")
        images, metas, windows = self._model.mold_inputs([np.array(image, order="C")])
        return images[0].shape, Molded(images[0].astype(np.float32), metas[0], windows[0], image.shape)

    def run(self, inputs: Sequence[Molded]) -> Sequence[Any]:
        batch = [*inputs, *[inputs[-1]] * (self.batch_size - len(inputs))]
        anchors = self._model.get_anchors(batch[0].image.shape)
        arrays = [np.stack([one.image for one in batch]), np.stack([one.meta for one in batch])]
        arrays.append(np.broadcast_to(anchors, (len(batch), *anchors.shape)))
        detections, _, _, masks, *_ = self._model.keras_model.predict(arrays, batch_size=len(batch), verbose=0)
        outputs = [
            Output(found, its_masks, one.shape, one.image.shape, one.window)
            for one, found, its_masks in zip(inputs, detections, masks)
        ]
        for output in outputs:
            self._is_checked = self._is_checked or self._check(output)
        return outputs

    def finish(self, output: Output) -> tuple[Instances, int]:
        return unmolded(output)

    def _check(self, output: Output) -> bool:
        """Says whether there was anything to compare. The host's masks are dense, so it is given few, and small."""
        shrink = -(-max(output.shape[:2]) // _CHECKED_SIDE)
        shape = (max(2, output.shape[0] // shrink), max(2, output.shape[1] // shrink), *output.shape[2:])
        few = Output(output.detections[:_CHECKED_DETECTIONS], output.masks[:_CHECKED_DETECTIONS], shape, *output[3:])
        ours, theirs = unmolded(few)[0], None
        with contextlib.suppress(ValueError):  # it cannot paste a box that reaches past the image
            _, class_ids, _, masks = self._model.unmold_detections(*few)[:4]
            theirs = Instances.from_dense(masks, class_ids)
        if theirs is None:
            return False
        is_same = ours.class_ids.tolist() == theirs.class_ids.tolist()
        if not is_same or np.count_nonzero(ours.to_dense() != theirs.to_dense()) > 2 + 1e-3 * ours.areas.sum():
            raise ConfigError(
                f"This host's unmold_detections gives other masks than matterport's, at {size_text(shape)}. "
                "Give predict a function in place of the model: lambda image: model.detect([image])[0]."
            )
        return bool(len(ours))


class OwnDetect(FunctionDetector, HostDetector):
    """A model's own `detect`, one image at a time, with the settings and the classes of a host's."""

    def __init__(self, model: Any) -> None:
        HostDetector.__init__(self, model)
        copies, self.batch_size = self.batch_size, 1
        FunctionDetector.__init__(self, lambda image: model.detect([image] * copies)[0])


def unmolded(output: Output) -> tuple[Instances, int]:
    """The instances, and the number of detections. Boxes are worked out in the host's precision, to round alike."""
    class_ids = output.detections[:, 4].astype(np.int32)
    count = int(np.cumprod(class_ids != 0).sum())  # the rest is padding
    inside = np.array([0, 0, 1, 1])  # in fractions, a box ends on its last pixel
    window = ((output.window - inside) / (np.tile(output.molded_shape[:2], 2) - 1)).astype(np.float32)
    fractions = (output.detections[:count, :4] - np.tile(window[:2], 2)) / np.tile(window[2:] - window[:2], 2)
    boxes = np.around(fractions * (np.tile(output.shape[:2], 2) - 1) + inside)
    masks, shape = output.masks[np.arange(count), :, :, class_ids[:count]], (output.shape[0], output.shape[1])
    boxes = np.nan_to_num(boxes).clip(-(1 << 30), 1 << 30)
    scores = output.detections[:count, 5]
    return pasting.pasted(masks, boxes, class_ids[:count], scores, shape, pasting.MATTERPORT), count
