"""The trainer's `Config`, from a config's `trainer:` block or from the user's own Python file."""

from __future__ import annotations

import os
import runpy
import sys
from typing import Any

from ..core import ConfigError, did_you_mean
from ..formats.keys import as_flag, as_number, as_text, parse_keys
from ..matterport.trainer import DEFAULTS, read_settings, with_defaults

# The host's other attributes. They may be pasted into the block, and have no bearing on the data.
_OTHERS = """NAME STEPS_PER_EPOCH VALIDATION_STEPS BACKBONE FPN_CLASSIF_FC_LAYERS_SIZE TOP_DOWN_PYRAMID_SIZE
RPN_NMS_THRESHOLD PRE_NMS_LIMIT POST_NMS_ROIS_TRAINING POST_NMS_ROIS_INFERENCE TRAIN_ROIS_PER_IMAGE ROI_POSITIVE_RATIO
POOL_SIZE MASK_POOL_SIZE MASK_SHAPE BBOX_STD_DEV DETECTION_MAX_INSTANCES DETECTION_MIN_CONFIDENCE
DETECTION_NMS_THRESHOLD LEARNING_RATE LEARNING_MOMENTUM WEIGHT_DECAY LOSS_WEIGHTS USE_RPN_ROIS TRAIN_BN
GRADIENT_CLIP_NORM""".split()


def from_block(block: object, path: str) -> dict[str, Any]:
    """The attributes that the block gives, typed as their defaults are."""
    if not isinstance(block, dict):
        raise ValueError("a mapping of the Config's attributes, such as {IMAGE_MAX_DIM: 512}")
    kinds = {bool: as_flag, str: as_text, int: _whole, float: as_number, tuple: _numbers}
    parsers: dict[str, Any] = {key: kinds[type(value)] for key, value in DEFAULTS.items()}
    given = parse_keys(block, {**parsers, **dict.fromkeys(_OTHERS, bool)}, path)
    attributes = {key: value for key, value in given.items() if key in DEFAULTS}
    try:
        read_settings(with_defaults(attributes))
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return attributes


def _whole(value: object) -> int:
    if as_number(value) % 1 or as_number(value) > 1 << 16:
        raise ValueError("a whole number, up to 65,536")
    return int(as_number(value))


def _numbers(value: object) -> tuple[float, ...]:
    items = value.strip("()").split(",") if isinstance(value, str) else value  # a Python tuple is text to YAML
    if not isinstance(items, list) or not items:
        raise ValueError("a list of numbers")
    return tuple(int(number) if number % 1 == 0 else number for number in map(as_number, items))


def from_file(spec: str) -> Any:
    """An instance of CLASS, for FILE.py:CLASS. The file is run, but not as `__main__`."""
    path, _, name = spec.rpartition(":")
    if not os.path.isfile(path):
        raise ConfigError(f"--trainer {spec}: Give an existing file and a class in it, as in train.py:MyConfig.")
    sys.path[:0] = [os.path.dirname(os.path.abspath(path)), os.getcwd()]  # as when it is run as a script
    try:
        names = runpy.run_path(path)
        if name in names:
            return names[name]() if isinstance(names[name], type) else names[name]
    except (Exception, SystemExit) as error:
        fix = "Mend it, or copy the attributes into a `trainer:` block of the config."
        raise ConfigError(f"{path}: It raised {type(error).__name__}: {error}. {fix}") from error
    raise ConfigError(f"{path}: It defines no {name!r}.{did_you_mean(name, names)}")
