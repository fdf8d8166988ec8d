"""`Trainer`: the one description of what the host does to a sample, read from its `Config` and checked."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from ..core import ConfigError
from ..transforms.anchors import Anchors
from ..transforms.resize import MODES, Resize

DEFAULTS: dict[str, object] = {
    "NUM_CLASSES": 1,
    "GPU_COUNT": 1,
    "IMAGES_PER_GPU": 2,
    "IMAGE_RESIZE_MODE": "square",
    "IMAGE_MIN_DIM": 800,
    "IMAGE_MAX_DIM": 1024,
    "IMAGE_MIN_SCALE": 0.0,
    "IMAGE_CHANNEL_COUNT": 3,
    "MEAN_PIXEL": (123.7, 116.8, 103.9),
    "USE_MINI_MASK": True,
    "MINI_MASK_SHAPE": (56, 56),
    "MAX_GT_INSTANCES": 100,
    "BACKBONE_STRIDES": (4, 8, 16, 32, 64),
    "RPN_ANCHOR_SCALES": (32, 64, 128, 256, 512),
    "RPN_ANCHOR_RATIOS": (0.5, 1.0, 2.0),
    "RPN_ANCHOR_STRIDE": 1,
    "RPN_TRAIN_ANCHORS_PER_IMAGE": 256,
    "RPN_BBOX_STD_DEV": (0.1, 0.1, 0.2, 0.2),
}
_NEWER = ("IMAGE_MIN_SCALE", "IMAGE_CHANNEL_COUNT")  # than some hosts
_MID_GREY = 127.5  # stands in for a MEAN_PIXEL that is left out, where the default has too few or too many values
_OPTIONAL = ("BATCH_SIZE", "IMAGE_SHAPE", "BACKBONE", "COMPUTE_BACKBONE_SHAPE")


class Trainer:
    """A snapshot of the host's `Config`, or of any object or mapping with its attributes.

    Args:
        fill_in: Take what `config` leaves out from matterport's defaults, and do not refuse it.

    Attributes:
        attributes: The values of the keys of `DEFAULTS`.
        num_classes: With the background. None if the config leaves it out.
        anchor_frame: The `(height, width)` that training lays its anchors out for.
        mini_mask_shape: None for full-size masks.
    """

    # What messages call its settings.
    SIZE, ANCHORS = "IMAGE_MAX_DIM", "RPN_ANCHOR_SCALES or RPN_ANCHOR_RATIOS"
    CHANNELS, CLASSES = "IMAGE_CHANNEL_COUNT", "NUM_CLASSES"

    def __init__(self, config: object, fill_in: bool = False) -> None:
        self.name = "trainer" if isinstance(config, dict) else getattr(config, "__name__", type(config).__name__)
        keys = [*DEFAULTS, *_OPTIONAL]
        given: dict[str, Any] = {key: getattr(config, key) for key in keys if hasattr(config, key)}
        given.update(config if isinstance(config, Mapping) else {})
        spared = (*_NEWER, *(("GPU_COUNT", "IMAGES_PER_GPU") if "BATCH_SIZE" in given else ()))
        missing = ", ".join(key for key in DEFAULTS if key not in given and key not in spared)
        self._require(fill_in or not missing, f"It has no {missing}. Pass the host's Config, from version 2.1 on.")
        self.num_classes = int(given["NUM_CLASSES"]) if "NUM_CLASSES" in given else None
        channels = given.setdefault("IMAGE_CHANNEL_COUNT", given.get("IMAGE_SHAPE", (0, 0, 3))[2])
        given = {**DEFAULTS, **({} if channels == 3 else {"MEAN_PIXEL": (_MID_GREY,)}), **given}
        self.attributes = {key: given[key] for key in DEFAULTS}
        self._read_image(given)
        self._read_anchors(given)
        self.batch_size = int(given.get("BATCH_SIZE", given["IMAGES_PER_GPU"] * given["GPU_COUNT"]))
        self._require(self.batch_size > 0, "Make IMAGES_PER_GPU and GPU_COUNT positive.")
        sides = [int(side) for side in given["MINI_MASK_SHAPE"]] if given["USE_MINI_MASK"] else [1, 1]
        self._require(len(sides) == 2 and min(sides) > 0, "Give MINI_MASK_SHAPE two sides.")
        self.mini_mask_shape = (sides[0], sides[1]) if given["USE_MINI_MASK"] else None
        self.max_instances = int(given["MAX_GT_INSTANCES"])

    @classmethod
    def of(cls, config: object, fill_in: bool = False) -> Trainer:
        """`config` itself if it is one already."""
        return config if isinstance(config, Trainer) else cls(config, fill_in)

    def changed(self, **attributes: object) -> Trainer:
        """The trainer of a config that differs in these."""
        return Trainer({**self.attributes, **attributes})

    def _require(self, condition: object, message: str) -> None:
        if not condition:
            raise ConfigError(f"{self.name}: {message}")

    def _read_image(self, given: Mapping[str, Any]) -> None:
        mode, min_dim, max_dim = (
            given["IMAGE_RESIZE_MODE"],
            int(given["IMAGE_MIN_DIM"] or 0),
            int(given["IMAGE_MAX_DIM"]),
        )
        self._require(mode in MODES, f"IMAGE_RESIZE_MODE is {mode!r}. Use one of: {', '.join(MODES)}.")
        self._require(
            mode != "pad64" or min_dim % 64 == 0, f"For pad64, make IMAGE_MIN_DIM, {min_dim}, a multiple of 64."
        )
        side = min_dim if mode == "crop" else max_dim
        self._require(side > 0, "IMAGE_MIN_DIM and IMAGE_MAX_DIM give an empty image. Make them positive.")
        self.resize = Resize(mode, min_dim, max_dim, np.asarray(given["IMAGE_MIN_SCALE"] or 0).item())
        self.channels = int(given["IMAGE_CHANNEL_COUNT"])
        self.anchor_frame = tuple(map(int, given.get("IMAGE_SHAPE", (side, side))[:2]))
        mean = np.ravel(given["MEAN_PIXEL"]).astype(float)
        self._require(
            mean.size in (1, self.channels),
            f"MEAN_PIXEL has {mean.size} values and IMAGE_CHANNEL_COUNT is {self.channels}. Give one for each channel.",
        )
        self.mean_pixel = np.broadcast_to(mean, self.channels)

    def _read_anchors(self, given: Mapping[str, Any]) -> None:
        strides, scales, ratios = given["BACKBONE_STRIDES"], given["RPN_ANCHOR_SCALES"], given["RPN_ANCHOR_RATIOS"]
        self._require(0 < len(scales) <= len(strides), "Give one of RPN_ANCHOR_SCALES for each of BACKBONE_STRIDES.")
        self._require(min(strides) > 0 and given["RPN_ANCHOR_STRIDE"] > 0, "Make the strides positive.")
        sizes = np.concatenate([*map(np.ravel, scales), ratios])
        self._require(sizes.min() > 0, "Make RPN_ANCHOR_SCALES and RPN_ANCHOR_RATIOS positive.")
        shapes = [[-(-side // stride) for side in self.anchor_frame] for stride in strides]
        if callable(given.get("BACKBONE")):
            self._require(given.get("COMPUTE_BACKBONE_SHAPE"), "Give COMPUTE_BACKBONE_SHAPE with your own BACKBONE.")
            shapes = given["COMPUTE_BACKBONE_SHAPE"](np.array([*self.anchor_frame, self.channels]))
        roots = np.sqrt(np.array(ratios, float))
        sizes_hw = [[(scale / root, scale * root) for root in roots for scale in np.ravel(own)] for own in scales]
        self.anchors = Anchors(list(zip(sizes_hw, shapes, strides)), int(given["RPN_ANCHOR_STRIDE"]))
        self.train_anchors = int(given["RPN_TRAIN_ANCHORS_PER_IMAGE"])
        self.delta_std = np.array(given["RPN_BBOX_STD_DEV"], float)
