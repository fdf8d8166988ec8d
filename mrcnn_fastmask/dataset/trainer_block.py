"""The trainer's settings, from a config's `trainer:` block."""

from __future__ import annotations

import re

from ..core import ConfigError
from ..formats.keys import Parser, as_flag, as_number, as_text, parse_keys
from ..matterport.trainer import DEFAULTS, Trainer
from ..pytorch.trainer import TorchTrainer
from ..validation.trainers import AnyTrainer

# The host's other attributes. They may be pasted into the block, and have no bearing on the data.
_OTHERS = """NAME STEPS_PER_EPOCH VALIDATION_STEPS BACKBONE FPN_CLASSIF_FC_LAYERS_SIZE TOP_DOWN_PYRAMID_SIZE
RPN_NMS_THRESHOLD PRE_NMS_LIMIT POST_NMS_ROIS_TRAINING POST_NMS_ROIS_INFERENCE TRAIN_ROIS_PER_IMAGE ROI_POSITIVE_RATIO
POOL_SIZE MASK_POOL_SIZE MASK_SHAPE BBOX_STD_DEV DETECTION_MAX_INSTANCES DETECTION_MIN_CONFIDENCE
DETECTION_NMS_THRESHOLD LEARNING_RATE LEARNING_MOMENTUM WEIGHT_DECAY LOSS_WEIGHTS USE_RPN_ROIS TRAIN_BN
GRADIENT_CLIP_NORM""".split()


def from_block(block: object, path: str) -> AnyTrainer:
    """The host's attributes are typed as their defaults are. torchvision's arguments are in lower case."""
    if block == "torchvision":
        block = {"model": block}
    if not isinstance(block, dict):
        raise ValueError("a mapping of the Config's attributes, such as {IMAGE_MAX_DIM: 512}")
    if any(str(key).islower() and str(key).upper() not in DEFAULTS for key in block) or block.keys() & _TORCH_KEYS:
        return TorchTrainer(parse_keys(block, {"model": _torchvision, **_TORCH_KEYS}, path), f"{path}: trainer")
    kinds: dict[type, Parser] = {bool: as_flag, str: as_text, int: _whole, float: as_number, tuple: _numbers}
    parsers = {key: kinds[type(value)] for key, value in DEFAULTS.items()}
    given = parse_keys(block, {**parsers, **dict.fromkeys(_OTHERS, bool)}, path)
    try:
        return Trainer({key: value for key, value in given.items() if key in DEFAULTS}, fill_in=True)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _whole(value: object) -> int:
    if as_number(value) % 1 or as_number(value) > 1 << 16:
        raise ValueError("a whole number, up to 65,536")
    return int(as_number(value))


def _numbers(value: object) -> tuple[float, ...]:
    items = value.strip("()").split(",") if isinstance(value, str) else value  # a Python tuple is text to YAML
    if not isinstance(items, list) or not items:
        raise ValueError("a list of numbers")
    return tuple(int(number) if number % 1 == 0 else number for number in map(as_number, items))


def _torchvision(value: object) -> object:
    if value != "torchvision":
        raise ValueError("torchvision, or be left out for a matterport-style trainer")
    return value


def _wholes(value: object) -> tuple[int, ...]:
    return tuple(map(_whole, _numbers(value if isinstance(value, (list, str)) else [value])))


def _by_level(value: object) -> tuple[tuple[float, ...], ...]:
    """A number stands for a level with only that."""
    if isinstance(value, str):  # a Python tuple of tuples
        value = re.findall(r"\(([^()]+)\)", value) if value.count("(") > 1 else value.strip("(),").split(",")
    if not isinstance(value, list) or not value:
        raise ValueError("a list with a number, or a list of numbers, for each level")
    return tuple(
        _numbers(level.rstrip(", ") if isinstance(level, str) else level if isinstance(level, list) else [level])
        for level in value
    )


def _ratios(value: object) -> object:
    is_by_level = (
        value.count("(") > 1 if isinstance(value, str) else isinstance(value, list) and list in map(type, value)
    )
    return _by_level(value) if is_by_level else _numbers(value)


_TORCH_KEYS: dict[str, Parser] = {
    **dict.fromkeys(("num_classes", "channels", "max_size"), _whole),
    **dict.fromkeys(("min_size", "strides"), _wholes),
    "anchor_sizes": _by_level,
    "aspect_ratios": _ratios,
}
