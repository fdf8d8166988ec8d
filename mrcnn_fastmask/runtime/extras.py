"""Late imports of the libraries that are optional, or slow to load."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from types import ModuleType

from ..core import ConfigError

_EXTRAS = {
    "cv2": "opencv",
    "tensorflow": "tensorflow",
    "torch": "torch",
    "torchvision": "torchvision",
    "distributed": "dask",
}


def installed(module: str) -> bool:
    """Whether `module` is there, found without importing it."""
    return importlib.util.find_spec(module) is not None


def is_torch_module(value: object) -> bool:
    """Found without importing torch."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def require(module: str, purpose: str) -> ModuleType:
    """Import an optional library, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"{purpose} needs {module}, which cannot be imported ({error}). "
            f"Install it, for example through the extra mrcnn-fastmask[{_EXTRAS[module]}]."
        ) from error
