"""Which GPU the user has chosen in TensorFlow or torch, found without starting either."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tensorflow.compat.v1 import ConfigProto

NO_GPU = -1
_KERAS_BACKENDS = "keras.backend.tensorflow_backend keras.backend tf_keras.src.backend tensorflow.python.keras.backend"


def has_gpu_driver() -> bool:
    """Whether a GPU may be there. Asking a library takes seconds, which is too much where there is none."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    return bool(shutil.which("nvidia-smi")) or any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))


def chosen_gpu(library: str) -> int | None:
    """CUDA's number of the GPU, `NO_GPU` if all are hidden, or None if nothing was chosen.

    A choice in `library` comes before one in the other. Ask on the user's thread: torch's is one for each thread.
    """
    choices = [chosen_in_tensorflow, _chosen_in_torch][:: -1 if library == "torch" else 1]
    return next((gpu for gpu in (choice() for choice in choices) if gpu is not None), None)


def visible_name(gpu: int) -> str:
    """The value of CUDA_VISIBLE_DEVICES under which another process sees this GPU alone."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    return names.split(",")[gpu] if names and gpu != NO_GPU else str(gpu)


def session_config() -> ConfigProto | None:
    """That of the user's default session, or Keras's. Two sessions that number the GPUs differently clash."""
    held = [getattr(sys.modules.get(name), "__dict__", {}).get("_SESSION") for name in _KERAS_BACKENDS.split()]
    sessions = [sys.modules["tensorflow"].compat.v1.get_default_session(), *(getattr(s, "session", s) for s in held)]
    return next(
        (config for config in (getattr(session, "_config", None) for session in sessions) if config is not None), None
    )


def chosen_in_tensorflow() -> int | None:
    """As `chosen_gpu`, going by TensorFlow alone."""
    tf = sys.modules.get("tensorflow")
    if tf is None:
        return None
    config = session_config()
    if config is not None and config.gpu_options.visible_device_list and config.device_count.get("GPU", 1):
        return int(config.gpu_options.visible_device_list.split(",")[0])
    every, visible = (
        tf.config.experimental.list_physical_devices("GPU"),
        tf.config.experimental.get_visible_devices("GPU"),
    )
    if every and (not visible or (config is not None and not config.device_count.get("GPU", 1))):
        return NO_GPU
    return None if visible == every else int(every.index(visible[0]))


def _chosen_in_torch() -> int | None:
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    default = torch.get_default_device() if hasattr(torch, "get_default_device") else None
    if default is not None and default.type == "cuda" and default.index is not None:
        return int(default.index)
    return int(torch.cuda.current_device()) if torch.cuda.is_initialized() else None
