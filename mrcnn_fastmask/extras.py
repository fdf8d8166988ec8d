"""Late imports of the libraries that are not installed with the package."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

from .errors import ConfigError

_EXTRAS = {"cv2": "opencv", "tensorflow": "tensorflow"}


def installed(module: str) -> bool:
    """Whether `module` is there, found without importing it."""
    return importlib.util.find_spec(module) is not None


def need(module: str, purpose: str) -> Any:
    """Import an optional library, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"{purpose} needs {module}, which cannot be imported ({error}). "
            f"Install it, for example through the extra mrcnn-fastmask[{_EXTRAS[module]}]."
        ) from error
