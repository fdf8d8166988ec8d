"""Fast, validated data preparation for matterport-style Mask R-CNN."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Each name is imported on first use: `fastmask --help` and pool workers need few of them or none.
_HOMES = {
    "Batches": "training.batches",
    "ConfigError": "errors",
    "DataError": "errors",
    "FastMaskDataset": "dataset.facade",
    "FastMaskError": "errors",
    "Finding": "errors",
    "Instances": "instances",
    "Report": "validation.report",
    "accelerate": "host.acceleration",
    "cached": "dataset.wrapped",
    "compare": "validation.comparison",
    "count_pixels": "counting.pixels",
    "load_dataset": "dataset.config",
    "normalize": "normalization",
    "one_hot": "label_maps",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .counting.pixels import count_pixels as count_pixels
    from .dataset.config import load_dataset as load_dataset
    from .dataset.facade import FastMaskDataset as FastMaskDataset
    from .dataset.wrapped import cached as cached
    from .errors import ConfigError as ConfigError
    from .errors import DataError as DataError
    from .errors import FastMaskError as FastMaskError
    from .errors import Finding as Finding
    from .host.acceleration import accelerate as accelerate
    from .instances import Instances as Instances
    from .label_maps import one_hot as one_hot
    from .normalization import normalize as normalize
    from .training.batches import Batches as Batches
    from .validation.comparison import compare as compare
    from .validation.report import Report as Report
else:

    def __getattr__(name: str) -> object:
        if name == "tfdata":
            return importlib.import_module(f"{__name__}.tfdata")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
