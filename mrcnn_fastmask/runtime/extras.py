"""Late imports of the libraries that are optional, or slow to load."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from typing import Any

from ..core import ConfigError
from ..io import files

_EXTRAS = {"cv2": "opencv", "tensorflow": "tensorflow", "torch": "torch", "distributed": "dask"}


def installed(module: str) -> bool:
    """Whether `module` is there, found without importing it."""
    return importlib.util.find_spec(module) is not None


@functools.lru_cache(maxsize=None)
def version_of(module: str) -> str:
    """What tells one release of a rasterizer from another, for cache keys."""
    library = importlib.import_module(module)
    if module == "pycocotools":  # it does not say, so its compiled code speaks for it
        return files.digest(str(importlib.import_module("pycocotools._mask").__file__)).hex()
    return str(library.__version__)


def require(module: str, purpose: str) -> Any:
    """Import an optional library, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"{purpose} needs {module}, which cannot be imported ({error}). "
            f"Install it, for example through the extra mrcnn-fastmask[{_EXTRAS[module]}]."
        ) from error
