"""Counting with TensorFlow 1.15 or 2, on the GPU that the user has chosen, else on its first."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..core import Array, Ints
from ..runtime import extras
from . import devices
from .counter import Counter

if TYPE_CHECKING:
    from tensorflow import Tensor

_CHUNK_PIXELS = 1 << 25  # the kernels index with 32 bits
_SAFE_FLAT_BINS = 1 << 15  # the 1-D GPU kernel has miscounted from about 46,000


class TensorFlowCounter(Counter):
    """Runs a graph and a session of its own, which work whether or not the host has turned eager mode off."""

    threads = 3  # a session uploads for one run while it counts for another

    def __init__(self, gpu: int | None) -> None:
        self._tf = tf = extras.require("tensorflow", "The tensorflow backend")
        # With no config, a session has that of tf.config: the user's visible devices, and their memory settings.
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=devices.session_config())
        has_gpu = gpu != devices.NO_GPU and any(device.device_type == "GPU" for device in self._session.list_devices())
        # TensorFlow numbers the GPUs that are visible to it, so its own choice is its first.
        number = gpu if gpu and devices.chosen_in_tensorflow() is None else 0
        self._place = f"/GPU:{number}" if has_gpu else "/CPU:0"
        self.device = f"{'GPU' if has_gpu else 'CPU'} (tensorflow)"
        self.chunk_bytes = 1 << (24 if self.is_gpu else 21)
        self._graphs = {dtype: self._build(dtype) for dtype in ("uint8", "uint16", "int32")}

    def count(self, rows: Array, bins: int) -> Ints:
        pixels, size, counts = self._graphs[rows.dtype.name]
        step = max(1, _CHUNK_PIXELS // max(rows.shape[1], bins))
        if not hasattr(self._tf.raw_ops, "DenseBincount"):
            step = max(1, min(step, _SAFE_FLAT_BINS // (bins + 1)))
        chunks = (rows[top : top + step] for top in range(0, len(rows), step))
        return np.concatenate([self._session.run(counts, {pixels: chunk, size: bins}) for chunk in chunks])

    def _build(self, dtype: str) -> tuple[Tensor, Tensor, Tensor]:
        tf = self._tf
        with self._session.graph.as_default(), tf.device(self._place):
            pixels = tf.compat.v1.placeholder(dtype, [None, None])
            size = tf.compat.v1.placeholder(tf.int32, [])
            no_weights = tf.zeros([0], tf.int32)
            # Apart from the cast, int32 arithmetic "on the GPU" runs in host memory. So does tf.math.bincount.
            if hasattr(tf.raw_ops, "DenseBincount"):
                counts = tf.raw_ops.DenseBincount(input=tf.cast(pixels, tf.int32), size=size, weights=no_weights)
            else:  # 1.15 counts in one dimension: each row gets its own bins, and one for strays
                height, bins = tf.shape(pixels)[0], tf.cast(size, tf.int64)
                offsets = tf.range(tf.cast(height, tf.int64))[:, None] * (bins + 1)
                cells = tf.cast(tf.minimum(tf.cast(pixels, tf.int64), bins) + offsets, tf.int32)
                flat = tf.raw_ops.Bincount(arr=cells, size=height * (size + 1), weights=no_weights)
                counts = tf.reshape(flat, [height, size + 1])[:, :-1]
            return pixels, size, tf.cast(counts, tf.int64)
