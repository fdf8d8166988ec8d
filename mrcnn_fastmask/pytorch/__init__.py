"""Data for torchvision's Mask R-CNN: a dataset, a loader, and masks that stay compact all the way to the loss."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from ..runtime import extras

# Each name is imported on first use: validation needs `trainer`, which needs no torch.
_HOMES = {"CompactMasks": "masks", "as_dataset": "loading", "loader": "loading"}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .loading import as_dataset as as_dataset
    from .loading import loader as loader
    from .masks import CompactMasks as CompactMasks
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        extras.require("torchvision", f"pytorch.{name}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
