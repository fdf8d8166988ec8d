"""Making one torchvision model take compact masks. Only its transform's `resize` is replaced."""

from __future__ import annotations

import copy
from typing import Any, Dict, Optional, Tuple

import numpy as np
import torch
import torchvision
from torchvision.models.detection import roi_heads
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from ..core import ConfigError, Instances
from .landmarks import Landmarks
from .masks import CompactMasks
from .models import fits_of, mask_rcnn_in
from .rectangles import Rectangles
from .roi_targets import MasksForRois

Target = Optional[Dict[str, Any]]
Resized = Tuple[torch.Tensor, Target]

_TOLERANCE = 1e-3


def accelerate(model: torch.nn.Module) -> None:
    """Raises unless compact masks give the targets that the installed torchvision makes of dense ones."""
    transform = mask_rcnn_in(model).transform
    try:
        error = _largest_error(transform)
        cause = f"its mask targets differ by {error:.2g}"
    except Exception as failure:  # whatever another version does
        error, cause = np.inf, f"the check fails with {failure!r}"
    if not error <= _TOLERANCE:
        raise ConfigError(
            f"This model, with torchvision {torchvision.__version__}, reads masks in a way that compact ones do not "
            f'match: {cause}. Leave it as it is, and pass masks="dense" to the loader.'
        )
    transform.resize = _Resize(transform)


class _Resize:
    """Stands in for one transform's `resize`. A deep copy or a pickle of the model gets its own."""

    def __init__(self, transform: GeneralizedRCNNTransform) -> None:
        self._transform = transform

    def __call__(self, image: torch.Tensor, target: Target = None) -> Resized:
        transform, masks = self._transform, None if target is None else target.get("masks")
        stock = type(transform).resize
        if target is None or not isinstance(masks, CompactMasks):
            resized: Resized = stock(transform, image, target)
            return resized
        rectangles = masks._checked(image, target["boxes"], list(map(float, transform.image_std)))
        rest = {key: value for key, value in target.items() if key != "masks"}
        if not masks._fits or masks._fits != fits_of(transform):
            image, rest = stock(transform, image, rest)
        elif transform.training:  # the loader has resized them, but all later draws are to be the stock model's
            transform.torch_choice(transform.min_size)
        height, width = image.shape[-2:]
        return image, {**rest, "masks": MasksForRois(rectangles.resized((height, width)), image.device)}


def _largest_error(original: GeneralizedRCNNTransform) -> float:
    """On noise, through the installed transform and loss, with RoIs that are tiny, large and past the edges."""
    transform, rng = copy.copy(original), np.random.default_rng(0)
    transform.training, transform.min_size, transform.max_size, transform.fixed_size = False, (83,), 130, None
    dense = rng.random((3, 61, 90)) < 0.5
    image, boxes = torch.zeros((1, 61, 90)), torch.tensor([[0.0, 0, 90, 61]] * 3)
    rectangles = Rectangles.of(Instances.from_dense(dense.transpose(1, 2, 0), [1, 1, 1]))
    compact = CompactMasks(rectangles, boxes.numpy(), Landmarks.of(image), ())
    rois = torch.tensor([[0, 0, 122, 83], [3.3, 4.6, 3.9, 9.2], [40.5, 20.25, 101, 70], [100, 60, 130, 90.0]])
    matches, labels = torch.tensor([2, 0, 1, 1]), torch.zeros(3, dtype=torch.int64)
    gradients = []
    for masks in (torch.from_numpy(dense).byte(), compact):
        resized = _Resize(transform)(image, {"boxes": boxes, "masks": masks})[1] or {}
        with torch.enable_grad():  # the loss's gradient shows each pixel of the targets
            logits = torch.zeros((4, 1, 28, 28), requires_grad=True)
            loss = roi_heads.maskrcnn_loss(logits, [rois], [resized["masks"]], [labels], [matches])
            gradients += torch.autograd.grad(loss, logits)
    return float((gradients[0] - gradients[1]).abs().max() / gradients[0].abs().max())
