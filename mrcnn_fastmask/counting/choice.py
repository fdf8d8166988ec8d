"""Choosing a backend, and keeping a GPU library out of a process that is yet to train."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Callable, Iterator, Sequence

import numpy as np

from ..core import Array, ConfigError, Ints, did_you_mean, log
from ..runtime import extras, pool
from . import BACKENDS, devices
from .counter import Counter, narrowest
from .numpy_backend import NumpyCounter
from .tensorflow_backend import TensorFlowCounter
from .torch_backend import TorchCounter

_LIBRARIES: dict[str, Callable[[int | None], Counter]] = {"tensorflow": TensorFlowCounter, "torch": TorchCounter}
# The CPU counts some ten billion pixels a second. Loading a library and starting a GPU takes several seconds.
_REPAYS_A_START, _REPAYS_AN_UPLOAD = 1 << 35, 1 << 26
_PROBED_BINS = (3, 200, 1000, 70_000)  # each takes another kernel, or another type of pixel

_started: dict[tuple[str, int | None], Counter] = {}


@contextlib.contextmanager
def isolated(backend: str) -> Iterator[Counter]:
    """A counter that leaves this process as it is. `auto` takes a GPU whenever one works."""
    with contextlib.ExitStack() as processes:
        yield _choose(
            backend, functools.partial(_Remote, processes), sorted(_LIBRARIES, key=lambda n: n not in sys.modules)
        )


def for_job(backend: str, pixels: int) -> Counter:
    """A counter in this process, which is kept for later jobs. `auto` takes a GPU if `pixels` repay it."""
    # torch first: it pins its uploads, and does not take the whole GPU or spoil the process for forking.
    names = ("torch", "tensorflow")
    worth = [name for name in names if pixels >= (_REPAYS_AN_UPLOAD if _is_running(name) else _REPAYS_A_START)]
    return _choose(backend, _start, worth)


def _is_running(name: str) -> bool:
    torch = sys.modules.get("torch")
    return name in dict(_started.keys()) or (name == "torch" and torch is not None and torch.cuda.is_initialized())


def _choose(backend: str, start: Callable[[str, int | None], Counter], candidates: Sequence[str]) -> Counter:
    if backend not in BACKENDS:
        hint = did_you_mean(str(backend), BACKENDS)
        raise ConfigError(f"Unknown backend {backend!r}.{hint} Use one of: {', '.join(BACKENDS)}.")
    if backend in _LIBRARIES:
        return start(backend, devices.chosen_gpu(backend))
    if backend == "auto" and candidates and devices.has_gpu_driver():
        for name in filter(extras.installed, candidates):
            try:
                gpu = devices.chosen_gpu(name)
                counter = NumpyCounter() if gpu == devices.NO_GPU else start(name, gpu)
                if counter.is_gpu:
                    return counter
            except Exception as error:  # a worker that a driver crashes raises loky's own kind
                log.warning("Not counting with %s: %s", name, error)
    return NumpyCounter()


def _start(name: str, gpu: int | None) -> Counter:
    """A GPU that is full, or op determinism, which the kernels refuse, must show while there is still a choice."""
    if (name, gpu) not in _started:
        counter = _LIBRARIES[name](gpu)
        try:
            for bins in _PROBED_BINS:
                rows = np.array([[0, 1, 1, bins - 1], [2, 2, 2, 0]], narrowest(bins))
                if not np.array_equal(counter.count(rows, bins), [np.bincount(row, minlength=bins) for row in rows]):
                    raise ValueError(f"its counts of {bins:,} labels are wrong")
        except Exception as error:
            raise ConfigError(f'{counter.device} cannot count ({error}). Use backend="numpy".') from error
        _started[name, gpu] = counter
    return _started[name, gpu]


class _Remote(Counter):
    """A backend in a fresh process, which ends with `processes`.

    TensorFlow never gives GPU memory back, and once it has run, a forked child that uses it hangs.
    """

    def __init__(self, processes: contextlib.ExitStack, name: str, gpu: int | None) -> None:
        # Sums of integers are exact in any order, so they need no determinism.
        env = {"TF_DETERMINISTIC_OPS": "0", "TF_FORCE_GPU_ALLOW_GROWTH": "true", "TF_CPP_MIN_LOG_LEVEL": "3"}
        if gpu is not None and (gpu, name) != (devices.NO_GPU, "torch"):
            env["CUDA_VISIBLE_DEVICES"] = devices.visible_name(gpu)
        self._name, self._process = name, processes.enter_context(pool.processes(1, env))
        self.device = self._process.submit(_device, name).result()

    def count(self, rows: Array, bins: int) -> Ints:
        return self._process.submit(_count, self._name, rows, bins).result()


def _device(name: str) -> str:
    return _start(name, None).device


def _count(name: str, rows: Array, bins: int) -> Ints:
    return _start(name, None).count(rows, bins)  # asked each time: loky replaces a worker whose memory has grown
