"""Counting with PyTorch, for GPUs that TensorFlow cannot use, such as those of Windows and macOS."""

from __future__ import annotations

import contextlib

import numpy as np

from ..core import Array, Ints
from ..runtime import extras
from .counter import Counter

_FEW_LABELS = 8


class TorchCounter(Counter):
    """Each call has its own pinned buffer and stream, so the calls of several threads overlap copy and count."""

    threads = 4  # one thread cannot fill pinned memory as fast as the bus empties it

    def __init__(self, gpu: int | None) -> None:
        self._torch = torch = extras.require("torch", "The torch backend")
        has_metal = hasattr(torch.backends, "mps") and torch.backends.mps.is_available()
        self._place = f"cuda:{max(gpu or 0, 0)}" if torch.cuda.is_available() else "mps" if has_metal else "cpu"
        self.device = f"{'CPU' if self._place == 'cpu' else 'GPU'} (torch)"
        self.chunk_bytes = 1 << (24 if self.is_gpu else 21)

    def count(self, rows: Array, bins: int) -> Ints:
        torch, is_cuda = self._torch, self._place.startswith("cuda")
        # torch has no arithmetic on uint16, so those bits travel as int16.
        dtype = {1: torch.uint8, 2: torch.int16, 4: torch.int32}[rows.itemsize]
        # The stream makes its GPU the current one, which in a new thread is the first whatever the user has chosen.
        with torch.cuda.stream(torch.cuda.Stream(self._place)) if is_cuda else contextlib.nullcontext():
            staged = torch.empty(rows.shape, dtype=dtype, device="cpu", pin_memory=is_cuda)  # torch recycles these
            np.copyto(staged.numpy().view(rows.dtype), rows)
            pixels = staged.to(self._place, non_blocking=is_cuda)
            if bins <= _FEW_LABELS:  # bincount's atomic adds would all queue for the same few cells
                table = torch.stack([(pixels == value).sum(dim=1, dtype=torch.int32) for value in range(bins)], dim=1)
            else:  # each row gets its own bins, and one for strays
                cells = (pixels.int() & 0xFFFF if rows.itemsize == 2 else pixels.int()).clamp_(max=bins)
                cells += torch.arange(len(rows), dtype=torch.int32, device=self._place)[:, None] * (bins + 1)
                table = torch.bincount(cells.view(-1), minlength=len(rows) * (bins + 1)).view(len(rows), -1)[:, :bins]
            counts: Ints = table.cpu().numpy().astype(np.int64)
        return counts
