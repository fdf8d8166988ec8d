"""A suggested config as Python that runs as it is."""

from __future__ import annotations

from typing import Iterator, Mapping

import numpy as np

from ..core import Json
from ..matterport.trainer import DEFAULTS, Trainer
from ..pytorch.trainer import STRETCH, TorchTrainer
from .trainers import AnyTrainer

_ARRAYS = ("MEAN_PIXEL", "RPN_BBOX_STD_DEV")  # the host computes with these


def plain(value: object) -> Json:
    """With Python's own numbers, and tuples for all sequences, whatever a user's config holds."""
    value = value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
    return tuple(map(plain, value)) if isinstance(value, (list, tuple, range)) else value


def is_same(one: object, other: object) -> bool:
    """Whether two settings have one value."""
    return bool(plain(one) == plain(other))


def code(trainer: AnyTrainer, changes: Mapping[str, Json], num_classes: int) -> str:
    """The trainer with these changes, each with its present value in a comment."""
    if isinstance(trainer, TorchTrainer):
        return "\n".join(_torch_lines(trainer, changes))
    return "\n".join(_host_lines(trainer, changes, num_classes))


def _host_lines(trainer: Trainer, changes: Mapping[str, Json], num_classes: int) -> Iterator[str]:
    """The user's own class cannot be imported from here, so what it has set is repeated."""
    kept = {
        key: value
        for key, value in trainer.attributes.items()
        if key not in (*changes, "NUM_CLASSES") and not is_same(value, DEFAULTS[key])
    }
    if any(key in changes or key in kept for key in _ARRAYS):
        yield "import numpy as np"
    yield from ("from mrcnn.config import Config", "", "")
    yield from ("class SuggestedConfig(Config):", '    NAME = "suggested"', f"    NUM_CLASSES = {num_classes}", "")
    yield "    # The changes. If you have a Config, move them into it."
    for key, value in changes.items():
        yield f"    {_assignment(key, value)}  # now {plain(trainer.attributes[key])}"
    if kept:
        yield from ("", "    # As you have them.")
        yield from (f"    {_assignment(key, value)}" for key, value in kept.items())


def _assignment(key: str, value: object) -> str:
    value = plain(value)
    if key in _ARRAYS:
        return f"{key} = np.array({np.ravel(value).tolist()})"
    return f'{key} = "{value}"' if isinstance(value, str) else f"{key} = {value}"


def _torch_lines(trainer: TorchTrainer, changes: Mapping[str, Json]) -> Iterator[str]:
    now = {key: plain(value) for key, value in trainer.attributes.items()}
    new = {**now, **changes}

    def argument(name: str, value: object, present: object) -> str:
        return f"{name}={value}," + f"  # now {present}" * (value != present)

    has_anchors = "anchor_sizes" in changes or "aspect_ratios" in changes
    if has_anchors:
        yield from ("from torchvision.models.detection.anchor_utils import AnchorGenerator", "")
    yield from ("# For MaskRCNN(backbone, ..., **suggested), beside your other arguments.", "suggested = dict(")
    if "min_size" in changes and trainer.resize.mode == STRETCH:
        yield "    " + argument("fixed_size", *((one["max_size"], one["min_size"]) for one in (new, now)))
    elif "min_size" in changes:
        yield from ("    " + argument(key, new[key], now[key]) for key in ("min_size", "max_size"))
    if has_anchors:
        yield "    rpn_anchor_generator=AnchorGenerator("
        yield "        " + argument("sizes", new["anchor_sizes"], now["anchor_sizes"])
        yield "        " + argument("aspect_ratios", _for_each_level(new), _for_each_level(now))
        yield "    ),"
    yield ")"


def _for_each_level(attributes: Mapping[str, Json]) -> str:
    """The aspect ratios, as `AnchorGenerator` takes them."""
    ratios, levels = attributes["aspect_ratios"], len(attributes["anchor_sizes"])
    if np.ndim(ratios[0]) and len(set(ratios)) > 1:
        return str(ratios)
    return f"({ratios[0] if np.ndim(ratios[0]) else ratios},) * {levels}"
