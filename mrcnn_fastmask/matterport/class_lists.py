"""The file beside the checkpoints that says which classes their weights were trained on.

A host keeps no trace of the checkpoint that it has loaded, so weights are known by a digest of the classifier's.
"""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
from typing import Any, Sequence

from ..core import ConfigError, Json, first_few, log
from ..io import files

FILE_NAME = "fastmask_classes.json"


def inner_model(keras_model: Any) -> Any:
    """The one with the layers, also where several GPUs share it."""
    return getattr(keras_model, "inner_model", keras_model)


def record(model: Any, classes: Sequence[str]) -> None:
    """Note the present weights. A full disk must not end the training."""
    folder = os.path.dirname(getattr(model, "checkpoint_path", "")) or getattr(model, "log_dir", None)
    if folder is None:
        return
    path = os.path.join(folder, FILE_NAME)
    runs = _runs_in(path)
    runs += [] if runs and runs[-1]["classes"] == list(classes) else [{"classes": list(classes), "weights": []}]
    runs[-1]["weights"] += filter(None, [_digest(model)])
    try:
        os.makedirs(folder, exist_ok=True)
        with files.replacing(path) as file:
            file.write(json.dumps({"version": 1, "runs": runs}, indent=1).encode())
    except OSError as error:
        log.warning("The list of classes cannot be written beside the checkpoints: %s", error)


def classes_of(model: Any) -> list[str] | None:
    """Those of its present weights, with the background: from any such file near `model_dir`, or that in `log_dir`."""
    own = _runs_in(os.path.join(getattr(model, "log_dir", "") or os.devnull, FILE_NAME))
    return _by_weights(model, own) or (own[-1]["classes"] if own else None)


def require_same_order(model: Any, classes: Sequence[str]) -> None:
    """Refuse to go on training weights whose classes are these in another order."""
    known = _by_weights(model, [])
    if known is not None and known[1:] != list(classes[1:]) and sorted(known[1:]) == sorted(classes[1:]):
        raise ConfigError(
            f"The weights were trained on {first_few(known[1:], 20)}, and not on {first_few(classes[1:], 20)}. "
            "List the classes in that order, or load the weights without the heads."
        )


def _by_weights(model: Any, first: list[Json]) -> list[str] | None:
    top, digest = glob.escape(os.fspath(getattr(model, "model_dir", None) or os.devnull)), _digest(model)
    paths = (path for below in ("", "*", "*/*") for path in sorted(glob.glob(os.path.join(top, below, FILE_NAME))))
    runs = [*first[::-1], *(run for path in paths for run in _runs_in(path))]
    return next((run["classes"] for run in runs if digest in run["weights"]), None)


def _digest(model: Any) -> str | None:
    with contextlib.suppress(AttributeError, ValueError):  # a fork may call it otherwise
        weights = inner_model(model.keras_model).get_layer("mrcnn_class_logits").get_weights()
        return hashlib.sha256(b"".join(array.tobytes() for array in weights)).hexdigest()[:16]
    return None


def _runs_in(path: str) -> list[Json]:
    if not os.path.isfile(path):
        return []
    with files.reading(path), open(path, "rb") as file:
        return [{"classes": list(run["classes"]), "weights": list(run["weights"])} for run in json.load(file)["runs"]]
