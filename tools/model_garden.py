"""Model Garden's modules from `pip install --no-deps tf-models-official`, without the rest of that library."""

import importlib
import importlib.util
import sys
import types
from pathlib import Path
from unittest import mock


def load(name: str):
    """A module of `official.vision.dataloaders`."""
    top = Path(importlib.util.find_spec("official").origin).parent
    if "official.vision" not in sys.modules:
        sys.modules["official.vision"] = package = types.ModuleType("official.vision")
        package.__path__ = [str(top / "vision")]
        sys.modules["official.vision.configs"] = mock.MagicMock()  # only named in annotations
    return importlib.import_module(f"official.vision.dataloaders.{name}")
