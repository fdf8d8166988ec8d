"""Reading a torchvision model's settings."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch
import torchvision
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from ..core import ConfigError
from .trainer import FIT, FIT_IN_FLOAT32, STRETCH, Fit, TorchTrainer

_PROBE_SIDE = 256


def mask_rcnn_in(model: torch.nn.Module) -> MaskRCNN:
    """The model itself, or the one inside a wrapper such as `DistributedDataParallel`."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    found = [module for module in modules if isinstance(module, MaskRCNN)]
    if len(found) != 1:
        raise ConfigError(f"The {type(model).__name__} holds {len(found)} of torchvision's MaskRCNN. Pass one.")
    return found[0]


def fits_of(transform: GeneralizedRCNNTransform) -> tuple[Fit, ...]:
    """The resizes that it draws from in training, the largest last. None if it does not resize, or in its own way."""
    is_stock = all(
        getattr(type(transform), name) is getattr(GeneralizedRCNNTransform, name) for name in ("forward", "resize")
    )
    if not is_stock or getattr(transform, "_skip_resize", False):
        return ()
    if transform.fixed_size is not None:
        return (Fit(STRETCH, transform.fixed_size[1], transform.fixed_size[0], 0),)
    release = tuple(int(part) for part in torchvision.__version__.split(".")[:2])
    mode = FIT if release >= (0, 16) else FIT_IN_FLOAT32
    return tuple(Fit(mode, side, transform.max_size, 0) for side in sorted(transform.min_size))


def num_classes_of(model: MaskRCNN) -> int | None:
    """With the background. None for a predictor of the user's own."""
    return getattr(getattr(model.roi_heads.box_predictor, "cls_score", None), "out_features", None)


def channels_of(model: MaskRCNN) -> int | None:
    """None where one mean stands for any number of them."""
    count = len(model.transform.image_mean)
    return count if count > 1 else None


def trainer_of(wrapped: torch.nn.Module) -> TorchTrainer:
    """It runs the backbone once, since nothing else tells its strides."""
    model = mask_rcnn_in(wrapped)
    fits, generator = fits_of(model.transform), model.rpn.anchor_generator
    first = next(module for module in model.backbone.modules() if isinstance(module, torch.nn.Conv2d))
    channels = channels_of(model) or first.in_channels
    given: dict[str, Any] = {
        "num_classes": num_classes_of(model),
        "channels": channels,
        "anchor_sizes": generator.sizes,
        "aspect_ratios": generator.aspect_ratios,
        "strides": _strides(model.backbone, first.weight.new_zeros((1, channels, _PROBE_SIDE, _PROBE_SIDE))),
    }
    given.update({"min_size": fits[-1].min_dim, "max_size": fits[-1].max_dim} if fits else {})
    return TorchTrainer(given, type(model).__name__, fits[-1].mode if fits else "none")


@contextlib.contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Without gradients, and without batch normalization learning. Afterwards each layer has the mode that it had."""
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        for module, is_training in modes.items():
            module.training = is_training


def _strides(backbone: torch.nn.Module, blank: torch.Tensor) -> list[int]:
    with evaluating(backbone):
        features = backbone(blank)
    levels = [features] if isinstance(features, torch.Tensor) else features.values()
    return [_PROBE_SIDE // level.shape[-1] for level in levels]
