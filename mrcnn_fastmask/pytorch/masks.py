"""`CompactMasks`: what stands in a target for the dense `[N, H, W]` masks."""

from __future__ import annotations

from typing import Any, NoReturn, Sequence

import numpy as np
import torch

from ..core import ConfigError, Floats, size_text
from .landmarks import Landmarks
from .rectangles import Rectangles
from .trainer import Fit

_DENSE = 'For dense masks, call .to_dense(), or pass masks="dense" to the loader.'
_MOVED = (
    "Compact masks do not follow a transform that is applied after loading. "
    'Give it to the loader as `transforms=` or `augmentation=`, or pass masks="dense".'
)
_BOX_TOLERANCE = 0.01  # pixels


class NoTensor(ConfigError, AttributeError):
    """Compact masks were used as a tensor. `hasattr` takes that for a no."""


class CompactMasks:
    """An image's N masks, in memory that follows their outlines and not the image's area.

    A model takes them after `fm.accelerate(model)`. They remember their image and their boxes, and the model raises
    if either has been moved since. `masks[keep]` chooses some, as it does of a tensor.

    Example:
        >>> _, target = pytorch.as_dataset(val, masks="compact")[0]
        >>> target["masks"].shape == target["masks"].to_dense().shape
        True
    """

    def __init__(self, rectangles: Rectangles, boxes_xyxy: Floats, landmarks: Landmarks, fits: tuple[Fit, ...]) -> None:
        """`fits` are those of the model for which the loader has resized them, if it has."""
        self._rectangles, self._boxes, self._landmarks, self._fits = rectangles, boxes_xyxy, landmarks, fits

    @property
    def shape(self) -> torch.Size:
        """`[N, H, W]`."""
        return torch.Size((len(self), *self._rectangles.shape))

    def to(self, *args: object, **kwargs: object) -> CompactMasks:
        """The same masks, whatever the arguments: the model moves them to its own device."""
        return self

    cpu = cuda = to

    def to_dense(self) -> torch.Tensor:
        """A new uint8 `[N, H, W]` tensor of 0 and 1, on the CPU."""
        return torch.from_numpy(self._rectangles.to_dense())

    def __len__(self) -> int:
        return len(self._boxes)

    def __repr__(self) -> str:
        return f"<{len(self)} compact masks of {size_text(self._rectangles.shape)}>"

    def __getitem__(self, chosen: Any) -> CompactMasks:
        if isinstance(chosen, tuple) and len(chosen) and all(part is ... for part in chosen[1:]):  # as of torch.where
            chosen = chosen[0]
        if isinstance(chosen, tuple):  # as a stock model's first step is
            raise NoTensor(f"These masks are compact. For a model to take them, call fm.accelerate(model). {_DENSE}")
        indices = torch.arange(len(self))[chosen.cpu() if isinstance(chosen, torch.Tensor) else chosen].numpy()
        if np.ndim(indices) != 1:
            raise NoTensor(f"Compact masks are chosen from by a slice, a list of indices or a list of flags. {_DENSE}")
        return CompactMasks(self._rectangles.select(indices), self._boxes[indices], self._landmarks, self._fits)

    def __getattr__(self, name: str) -> NoReturn:
        raise NoTensor(f"These masks are compact, and have no `{name}`. {_DENSE}")

    @classmethod
    def __torch_function__(cls, function: Any, *args: object, **kwargs: object) -> NoReturn:
        raise NoTensor(
            f"These masks are compact, which {getattr(function, '__name__', function)} does not take. {_DENSE}"
        )

    def _checked(self, image: torch.Tensor, boxes_xyxy: torch.Tensor, std: Sequence[float]) -> Rectangles:
        """Their pixels, if these are still the image and the boxes that they were made with. See `are_in` for `std`."""
        shape, boxes = self._rectangles.shape, boxes_xyxy.detach().float().cpu().numpy()
        if tuple(image.shape[-2:]) != shape:
            raise ConfigError(f"The image is {size_text(image.shape[-2:])}, and its masks {size_text(shape)}. {_MOVED}")
        if len(boxes) != len(self):
            raise ConfigError(f"There are {len(boxes)} boxes and {len(self)} masks. Choose from both, as masks[keep].")
        if not (np.abs(boxes - self._boxes) <= _BOX_TOLERANCE).all():
            raise ConfigError(f"The boxes have been moved or reordered, and their masks have not. {_MOVED}")
        if not self._landmarks.are_in(image, std):
            raise ConfigError(f"The image has been moved or replaced, and its masks have not. {_MOVED}")
        return self._rectangles
