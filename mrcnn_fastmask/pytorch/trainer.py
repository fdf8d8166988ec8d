"""`TorchTrainer`: what torchvision's Mask R-CNN does to a sample, as far as the data is concerned."""

from __future__ import annotations

import math
import sys
from typing import Any, Mapping

import numpy as np

from ..core import ConfigError
from ..transforms.anchors import Anchors
from ..transforms.resize import Placement, Resize

DEFAULTS: dict[str, Any] = {
    "num_classes": None,
    "channels": 3,
    "min_size": 800,
    "max_size": 1333,
    "anchor_sizes": ((32,), (64,), (128,), (256,), (512,)),
    "aspect_ratios": (0.5, 1.0, 2.0),
    "strides": (4, 8, 16, 32, 64),
}
FIT, FIT_IN_FLOAT32, STRETCH = "fit", "fit in float32", "stretch"


class Fit(Resize):
    """Make the short side `min_dim`, unless the long one would pass `max_dim`. Sizes are rounded down; none is padded.

    torchvision before 0.16 works out the scale in float32, which changes some sizes by a pixel.
    The mode `STRETCH` makes every image `min_dim` high and `max_dim` wide.
    """

    def placement(self, shape_hw: tuple[int, ...]) -> Placement:
        """The scale and the size."""
        short, long = sorted(shape_hw[:2])
        scale = min(self.min_dim / short, self.max_dim / long)
        if self.mode == FIT_IN_FLOAT32:
            scale = float((1 / np.array([short, long], np.float32) * np.array(self[1:3], np.float32)).min())
        size = max(1, math.floor(shape_hw[0] * scale)), max(1, math.floor(shape_hw[1] * scale))
        if self.mode == STRETCH:
            size, scale = (self.min_dim, self.max_dim), min(self.min_dim / shape_hw[0], self.max_dim / shape_hw[1])
        return Placement(scale, size, 0, 0, size, as_torch=True)


class TorchTrainer:
    """Of the keys of `DEFAULTS`. `aspect_ratios` holds for every level, or has a list for each.

    Args:
        mode: That of its `Fit`, or "none". With `STRETCH`, `min_size` is the height and `max_size` the width.
    """

    # What messages call its settings.
    SIZE, ANCHORS = "min_size and max_size", "the anchors' sizes or aspect ratios"
    CHANNELS, CLASSES = "channels", "num_classes"

    mini_mask_shape, max_instances = None, sys.maxsize

    def __init__(self, given: Mapping[str, Any], name: str = "trainer", mode: str = FIT) -> None:
        self.name, self.attributes = name, {**DEFAULTS, **given}
        self.num_classes: int | None = self.attributes["num_classes"]
        self.channels: int = self.attributes["channels"]
        least, most = int(np.max(self.attributes["min_size"])), int(self.attributes["max_size"])
        sizes, ratios, strides = (self.attributes[key] for key in ("anchor_sizes", "aspect_ratios", "strides"))
        ratios = ratios if np.ndim(ratios[0]) else [ratios] * len(sizes)
        for key, by_level in (("anchor_sizes", sizes), ("aspect_ratios", ratios)):
            if len(by_level) != len(strides):
                raise ConfigError(f"{name}: Give one of `{key}` for each of `strides`, which are {list(strides)}.")
        if (
            min(np.min(part) for part in (self.attributes["min_size"], most, self.channels, *sizes, *ratios, strides))
            <= 0
        ):
            raise ConfigError(f"{name}: Make all sizes, ratios and strides positive.")
        self.resize = Resize("none", least, most, 0) if mode == "none" else Fit(mode, least, most, 0)
        side = 1 << 16 if mode == "none" else max(least, most)  # the grids cover every input
        levels = [
            ([_anchor(size, ratio) for ratio in own_ratios for size in np.ravel(own)], [-(-side // stride)] * 2, stride)
            for own, own_ratios, stride in zip(sizes, ratios, strides)
        ]
        self.anchors = Anchors(levels)

    def changed(self, **attributes: object) -> TorchTrainer:
        """The trainer that differs in these."""
        return TorchTrainer({**self.attributes, **attributes}, self.name, self.resize.mode)


def _anchor(size: float, ratio: float) -> tuple[float, float]:
    """torchvision's ratio is height over width, and it rounds the corners."""
    return 2 * max(1, round(size * ratio**0.5 / 2)), 2 * max(1, round(size / ratio**0.5 / 2))
