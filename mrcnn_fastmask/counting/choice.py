"""Choosing a backend, and keeping a GPU library out of a process that is yet to train."""

from __future__ import annotations

import logging
import os
import platform
import shutil
import sys
from typing import Callable, Sequence

import numpy as np

from ..core import Array, ConfigError, Ints, did_you_mean
from ..runtime import extras, pool
from . import BACKENDS
from .counter import Counter
from .numpy_backend import NumpyCounter
from .tensorflow_backend import TensorFlowCounter
from .torch_backend import TorchCounter

_LIBRARIES: dict[str, type[Counter]] = {"tensorflow": TensorFlowCounter, "torch": TorchCounter}
# The CPU counts some ten billion pixels a second. Loading a library and starting a GPU takes several seconds.
_REPAYS_A_START, _REPAYS_AN_UPLOAD = 1 << 35, 1 << 26

log = logging.getLogger("mrcnn_fastmask")
_started: dict[str, Counter] = {}


def has_gpu_driver() -> bool:
    """Whether a GPU may be there. Asking a library takes seconds, which is too much where there is none."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    devices = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
    return bool(shutil.which("nvidia-smi")) or any(map(os.path.exists, devices))


def isolated(backend: str) -> Counter:
    """A counter that leaves this process as it is, to be closed after use. `auto` takes a GPU whenever one works."""
    return _choose(backend, _Remote, list(_LIBRARIES))


def for_job(backend: str, pixels: int) -> Counter:
    """A counter in this process, which is kept for later jobs. `auto` takes a GPU if `pixels` repay it."""
    # torch first: it pins its uploads, and does not take the whole GPU or spoil the process for forking.
    names = ("torch", "tensorflow")
    worth = [name for name in names if pixels >= (_REPAYS_AN_UPLOAD if _is_running(name) else _REPAYS_A_START)]
    return _choose(backend, _start, worth)


def _is_running(name: str) -> bool:
    torch = sys.modules.get("torch")
    return name in _started or (name == "torch" and torch is not None and torch.cuda.is_initialized())


def _choose(backend: str, start: Callable[[str], Counter], candidates: Sequence[str]) -> Counter:
    if backend not in BACKENDS:
        hint = did_you_mean(str(backend), BACKENDS)
        raise ConfigError(f"Unknown backend {backend!r}.{hint} Use one of: {', '.join(BACKENDS)}.")
    if backend in _LIBRARIES:
        return start(backend)
    if backend == "auto" and candidates and has_gpu_driver():
        for name in filter(extras.installed, candidates):
            try:
                counter = start(name)
            except Exception as error:  # a worker that a driver crashes raises loky's own kind
                log.warning("Not counting with %s: %s", name, error)
                continue
            if counter.is_gpu:
                return counter
            counter.close()
    return NumpyCounter()


def _start(name: str) -> Counter:
    if name not in _started:
        counter = _LIBRARIES[name]()
        try:  # a GPU that is full, or op determinism, which the kernels refuse, shows while there is still a choice
            counter.count(np.zeros((1, 1), np.uint8), 1)
        except Exception as error:
            raise ConfigError(f'{counter.device} cannot count ({error}). Use backend="numpy".') from error
        _started[name] = counter
    return _started[name]


class _Remote(Counter):
    """A backend in a fresh process.

    TensorFlow never gives GPU memory back, and once it has run, a forked child that uses it hangs.
    """

    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._process = pool.start_processes(1)
        try:
            self.device = self._process.submit(_device, backend).result()
        except BaseException:
            self.close()
            raise

    def count(self, rows: Array, bins: int) -> Ints:
        counts: Ints = self._process.submit(_count, self._backend, rows, bins).result()
        return counts

    def close(self) -> None:
        self._process.shutdown(kill_workers=True)


def _start_afresh(backend: str) -> Counter:
    """Asked on every call, since loky replaces a worker whose memory has grown."""
    os.environ.pop("TF_DETERMINISTIC_OPS", None)  # sums of integers are exact in any order
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    return _start(backend)


def _device(backend: str) -> str:
    return _start_afresh(backend).device


def _count(backend: str, rows: Array, bins: int) -> Ints:
    return _start_afresh(backend).count(rows, bins)
