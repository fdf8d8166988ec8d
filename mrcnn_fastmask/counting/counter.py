"""The interface of a backend."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np

from ..core import Array, Ints


def narrowest(bins: int) -> type[np.integer[Any]]:
    """The smallest of the types that backends take, for values below `bins`."""
    return np.uint8 if bins <= 1 << 8 else np.uint16 if bins <= 1 << 16 else np.int32


class Counter(abc.ABC):
    """A bincount of each row of an array.

    Attributes:
        device: Where it counts, in words: "CPU (numpy)", "GPU (tensorflow)".
        chunk_bytes: The size of `rows` that suits it.
        threads: How many threads should call `count` at once to keep it busy.
    """

    device: str
    chunk_bytes: int
    threads: int

    @property
    def is_gpu(self) -> bool:
        """Whether it counts on a GPU."""
        return self.device.startswith("GPU")

    @abc.abstractmethod
    def count(self, rows: Array, bins: int) -> Ints:
        """`[F, bins]` counts of a C-contiguous `[F, P]` array of uint8, uint16 or non-negative int32.

        Neither F nor P is 0. Values of `bins` or more are left out, so a caller checks the row sums.
        """
