"""Choosing a backend, and keeping a GPU library out of a process that is yet to train."""

from __future__ import annotations

import functools
import logging
import os
import shutil
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import extras
from ..errors import ConfigError, did_you_mean
from . import BACKENDS
from .base import Counter
from .numpy_backend import NumpyCounter
from .tensorflow_backend import TensorFlowCounter

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LIBRARIES: dict[str, type[Counter]] = {"tensorflow": TensorFlowCounter}

log = logging.getLogger("mrcnn_fastmask")


def has_gpu_driver() -> bool:
    """Whether a GPU may be there. Asking a library takes seconds, which is too much where there is none."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return bool(shutil.which("nvidia-smi")) or any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))


def isolated(backend: str) -> Counter:
    """A counter that leaves this process as it is. `auto` takes a GPU whenever one works."""
    if backend not in BACKENDS:
        hint = did_you_mean(str(backend), BACKENDS)
        raise ConfigError(f"Unknown backend {backend!r}.{hint} Use one of: {', '.join(BACKENDS)}.")
    if backend in _LIBRARIES:
        return _Remote(backend)
    if backend == "auto" and has_gpu_driver():
        for name in filter(extras.installed, _LIBRARIES):
            try:
                counter = _Remote(name)
            except Exception as error:
                log.warning("Not counting with %s, which failed to start: %s", name, error)
                continue
            if counter.is_gpu:
                return counter
            counter.close()
    return NumpyCounter()


class _Remote(Counter):
    """A backend in a fresh process.

    TensorFlow never gives GPU memory back, and once it has run, a forked child that uses it hangs.
    """

    def __init__(self, backend: str) -> None:
        from joblib.externals import loky

        self._backend = backend
        self._process = loky.ProcessPoolExecutor(max_workers=1)
        try:
            self.device = self._process.submit(_device, backend).result()
        except BaseException:
            self.close()
            raise

    def count(self, rows: NDArray[Any], bins: int) -> NDArray[np.int64]:
        counts: NDArray[np.int64] = self._process.submit(_count, self._backend, rows, bins).result()
        return counts

    def close(self) -> None:
        self._process.shutdown(kill_workers=True)


@functools.lru_cache(maxsize=None)  # not set up once: loky replaces a worker whose memory has grown
def _started(backend: str) -> Counter:
    os.environ.pop("TF_DETERMINISTIC_OPS", None)  # the GPU kernels refuse it, though integer sums are exact
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    return _LIBRARIES[backend]()


def _device(backend: str) -> str:
    _count(backend, np.zeros((1, 1), np.uint8), 1)  # a full GPU fails here, while there is still a choice
    return _started(backend).device


def _count(backend: str, rows: NDArray[Any], bins: int) -> NDArray[np.int64]:
    return _started(backend).count(rows, bins)
