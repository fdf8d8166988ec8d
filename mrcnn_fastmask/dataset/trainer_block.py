"""The trainer's `Config`, from a config's `trainer:` block."""

from __future__ import annotations

from ..core import ConfigError
from ..formats.keys import Parser, as_flag, as_number, as_text, parse_keys
from ..matterport.trainer import DEFAULTS, Trainer

# The host's other attributes. They may be pasted into the block, and have no bearing on the data.
_OTHERS = """NAME STEPS_PER_EPOCH VALIDATION_STEPS BACKBONE FPN_CLASSIF_FC_LAYERS_SIZE TOP_DOWN_PYRAMID_SIZE
RPN_NMS_THRESHOLD PRE_NMS_LIMIT POST_NMS_ROIS_TRAINING POST_NMS_ROIS_INFERENCE TRAIN_ROIS_PER_IMAGE ROI_POSITIVE_RATIO
POOL_SIZE MASK_POOL_SIZE MASK_SHAPE BBOX_STD_DEV DETECTION_MAX_INSTANCES DETECTION_MIN_CONFIDENCE
DETECTION_NMS_THRESHOLD LEARNING_RATE LEARNING_MOMENTUM WEIGHT_DECAY LOSS_WEIGHTS USE_RPN_ROIS TRAIN_BN
GRADIENT_CLIP_NORM""".split()


def from_block(block: object, path: str) -> Trainer:
    """Its attributes are typed as their defaults are."""
    if not isinstance(block, dict):
        raise ValueError("a mapping of the Config's attributes, such as {IMAGE_MAX_DIM: 512}")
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
