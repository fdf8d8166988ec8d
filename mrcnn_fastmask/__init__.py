"""Fast, validated data preparation for Mask R-CNN, matterport-style and torchvision's."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Each name is imported on first use: `fastmask --help` and pool workers need few of them or none.
_HOMES = {
    "Batches": "matterport.batches",
    "ConfigError": "core.errors",
    "DataError": "core.errors",
    "FastMaskDataset": "dataset.facade",
    "FastMaskError": "core.errors",
    "Finding": "core.errors",
    "Instances": "core.instances",
    "Report": "validation.report",
    "Saved": "saving.run",
    "Scores": "evaluation.scores",
    "Warp": "transforms.warp",
    "accelerate": "dataset.acceleration",
    "ap_callback": "dataset.predictions",
    "cached": "dataset.cached",
    "compare": "validation.comparison",
    "count_pixels": "counting.pixels",
    "evaluate": "evaluation.run",
    "folds": "dataset.views",
    "load_dataset": "dataset.config",
    "normalize": "transforms.normalization",
    "one_hot": "core.label_maps",
    "predict": "dataset.predictions",
    "save": "saving.run",
    "stitch": "dataset.views",
    "subset": "dataset.views",
    "tiled": "dataset.views",
    "unlabelled": "dataset.predictions",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .core.errors import ConfigError as ConfigError
    from .core.errors import DataError as DataError
    from .core.errors import FastMaskError as FastMaskError
    from .core.errors import Finding as Finding
    from .core.instances import Instances as Instances
    from .core.label_maps import one_hot as one_hot
    from .counting.pixels import count_pixels as count_pixels
    from .dataset.acceleration import accelerate as accelerate
    from .dataset.cached import cached as cached
    from .dataset.config import load_dataset as load_dataset
    from .dataset.facade import FastMaskDataset as FastMaskDataset
    from .dataset.predictions import ap_callback as ap_callback
    from .dataset.predictions import predict as predict
    from .dataset.predictions import unlabelled as unlabelled
    from .dataset.views import folds as folds
    from .dataset.views import stitch as stitch
    from .dataset.views import subset as subset
    from .dataset.views import tiled as tiled
    from .evaluation.run import evaluate as evaluate
    from .evaluation.scores import Scores as Scores
    from .matterport.batches import Batches as Batches
    from .saving.run import Saved as Saved
    from .saving.run import save as save
    from .transforms.normalization import normalize as normalize
    from .transforms.warp import Warp as Warp
    from .validation.comparison import compare as compare
    from .validation.report import Report as Report
else:

    def __getattr__(name: str) -> object:
        if name in ("pytorch", "tfdata"):
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
