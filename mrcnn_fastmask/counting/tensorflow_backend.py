"""Counting with TensorFlow 1.15 or 2, on its first GPU if it has one."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core import Array, Ints
from ..runtime import extras
from .counter import Counter

_CHUNK_PIXELS = 1 << 25  # the kernels index with 32 bits
_SAFE_FLAT_BINS = 1 << 15  # the 1-D GPU kernel has miscounted from about 46,000


class TensorFlowCounter(Counter):
    """Runs a graph and a session of its own, which work whether or not the host has turned eager mode off."""

    threads = 3  # a session uploads for one run while it counts for another

    def __init__(self) -> None:
        self._tf = tf = extras.require("tensorflow", "The tensorflow backend")
        options = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        options.gpu_options.allow_growth = True
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=options)
        has_gpu = any(device.device_type == "GPU" for device in self._session.list_devices())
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

    def _build(self, dtype: str) -> tuple[Any, Any, Any]:
        tf = self._tf
        with self._session.graph.as_default(), tf.device("/GPU:0" if self.is_gpu else "/CPU:0"):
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
