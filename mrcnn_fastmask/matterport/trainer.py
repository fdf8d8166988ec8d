"""What the feed needs of the host's `Config`, read once and checked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping

import numpy as np

from ..core import ConfigError, Floats

_MODES = ("square", "pad64", "crop", "none")
DEFAULTS: dict[str, Any] = {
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


@dataclass(frozen=True, eq=False)
class Settings:
    """A snapshot. `levels` has, for each level of the pyramid, its scales, its `(rows, columns)` and its stride."""

    batch_size: int
    num_classes: int
    mode: str
    min_dim: int
    max_dim: int
    min_scale: float
    channels: int
    mean_pixel: Floats
    mini_mask_shape: tuple[int, int] | None
    max_instances: int
    levels: tuple[tuple[Any, tuple[int, int], int], ...]
    anchor_ratios: Any
    anchor_stride: int
    train_anchors: int
    delta_std: Floats


def with_defaults(config: Any) -> Any:
    """A config in which what `config` leaves out is as in matterport's. It is a mapping, an object or None."""
    given = (
        config if isinstance(config, Mapping) else {key: getattr(config, key) for key in dir(config) if key.isupper()}
    )
    complete = type("trainer" if isinstance(config, Mapping) else type(config).__name__, (), {})()
    vars(complete).update({**DEFAULTS, **given})
    return complete


def read_settings(config: Any) -> Settings:
    """From any object with the attributes of matterport's `Config`."""
    name = getattr(config, "__name__", type(config).__name__)

    def get(key: str) -> Any:
        if not hasattr(config, key):
            raise ConfigError(f"{name} has no {key}. Pass an instance of the host's Config, from version 2.1 on.")
        return getattr(config, key)

    def demand(condition: object, message: str) -> None:
        if not condition:
            raise ConfigError(f"{name}: {message}")

    mode, min_dim, max_dim = get("IMAGE_RESIZE_MODE"), int(get("IMAGE_MIN_DIM") or 0), int(get("IMAGE_MAX_DIM"))
    demand(mode in _MODES, f"IMAGE_RESIZE_MODE is {mode!r}. Use one of: {', '.join(_MODES)}.")
    demand(mode != "pad64" or min_dim % 64 == 0, f"IMAGE_MIN_DIM is {min_dim}. For pad64, make it a multiple of 64.")
    side = min_dim if mode == "crop" else max_dim
    demand(side > 0, "IMAGE_MIN_DIM and IMAGE_MAX_DIM give an empty image. Make them positive.")
    image_shape = getattr(config, "IMAGE_SHAPE", (side, side, 3))
    channels = int(getattr(config, "IMAGE_CHANNEL_COUNT", image_shape[2]))
    mean_pixel = np.ravel(get("MEAN_PIXEL")).astype(float)
    demand(
        mean_pixel.size in (1, channels),
        f"MEAN_PIXEL has {mean_pixel.size} values and IMAGE_CHANNEL_COUNT is {channels}. Give one for each channel.",
    )
    strides, scales = get("BACKBONE_STRIDES"), get("RPN_ANCHOR_SCALES")
    demand(0 < len(scales) <= len(strides), "Give one of RPN_ANCHOR_SCALES for each of BACKBONE_STRIDES.")
    demand(min(strides) > 0 and get("RPN_ANCHOR_STRIDE") > 0, "Make the strides positive.")
    sizes = np.concatenate([*map(np.ravel, scales), get("RPN_ANCHOR_RATIOS")])
    demand(sizes.min() > 0, "Make RPN_ANCHOR_SCALES and RPN_ANCHOR_RATIOS positive.")
    if callable(getattr(config, "BACKBONE", None)):
        shapes = get("COMPUTE_BACKBONE_SHAPE")(image_shape)
    else:
        shapes = [(-(-image_shape[0] // stride), -(-image_shape[1] // stride)) for stride in strides]
    batch_size = int(config.BATCH_SIZE if hasattr(config, "BATCH_SIZE") else get("IMAGES_PER_GPU") * get("GPU_COUNT"))
    demand(batch_size > 0, f"The batch size is {batch_size}. Make IMAGES_PER_GPU and GPU_COUNT positive.")
    mini_shape = tuple(map(int, get("MINI_MASK_SHAPE"))) if get("USE_MINI_MASK") else None
    demand(mini_shape is None or (len(mini_shape) == 2 and min(mini_shape) > 0), "Give MINI_MASK_SHAPE two sides.")
    return Settings(
        batch_size=batch_size,
        num_classes=int(get("NUM_CLASSES")),
        mode=mode,
        min_dim=min_dim,
        max_dim=max_dim,
        min_scale=getattr(config, "IMAGE_MIN_SCALE", 0) or 0,
        channels=channels,
        mean_pixel=np.broadcast_to(mean_pixel, channels),
        mini_mask_shape=None if mini_shape is None else (mini_shape[0], mini_shape[1]),
        max_instances=int(get("MAX_GT_INSTANCES")),
        levels=tuple((scale, (int(hw[0]), int(hw[1])), stride) for scale, hw, stride in zip(scales, shapes, strides)),
        anchor_ratios=get("RPN_ANCHOR_RATIOS"),
        anchor_stride=int(get("RPN_ANCHOR_STRIDE")),
        train_anchors=int(get("RPN_TRAIN_ANCHORS_PER_IMAGE")),
        delta_std=np.array(get("RPN_BBOX_STD_DEV"), float),
    )
