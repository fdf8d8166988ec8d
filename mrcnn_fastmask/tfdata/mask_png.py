"""A full-size PNG of one instance, at the cost of the rows that it touches."""

from __future__ import annotations

import functools
import struct
import zlib
from typing import Sequence

import numpy as np

from ..core import Bools

_ADLER_MODULUS = 65521


def mask_png(shape_hw: tuple[int, int], box: Sequence[int], crop: Bools) -> bytes:
    """8-bit grey, with 0 and 1. The empty rows above and below are pieces that were deflated once."""
    (height, width), (y1, x1, y2, x2) = shape_hw, box
    rows = np.zeros((y2 - y1, 1 + width), np.uint8)  # each starts with its filter type, none
    rows[:, 1 + x1 : 1 + x2] = crop
    above, below = y1 * (1 + width), (height - y2) * (1 + width)
    checksum = _after_zeros(zlib.adler32(rows.data, _after_zeros(1, above)), below)
    stream = [
        b"\x78\x01",
        *_zeros(above),
        _deflated(rows.data),
        *_zeros(below),
        b"\x03\x00",
        struct.pack(">I", checksum),
    ]
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"".join(
        [b"\x89PNG\r\n\x1a\n", _chunk(b"IHDR", header), _chunk(b"IDAT", b"".join(stream)), _chunk(b"IEND", b"")]
    )


def _deflated(data: bytes | memoryview) -> bytes:
    """Blocks that refer to nothing before them and end on a byte, so that they can be joined in any order."""
    deflater = zlib.compressobj(1, zlib.DEFLATED, -15, 8, zlib.Z_RLE)
    return deflater.compress(data) + deflater.flush(zlib.Z_FULL_FLUSH)


def _zeros(count: int) -> list[bytes]:
    """As a sum of powers of two, so that few pieces serve every count."""
    large = [_power_of_zeros(20)] * (count >> 20)
    return large + [_power_of_zeros(bit) for bit in range(20) if count >> bit & 1]


@functools.lru_cache(maxsize=None)
def _power_of_zeros(bit: int) -> bytes:
    return _deflated(bytes(1 << bit))


def _after_zeros(adler: int, count: int) -> int:
    low = adler & 0xFFFF
    return ((adler >> 16) + count * low) % _ADLER_MODULUS << 16 | low


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(data, zlib.crc32(kind)))
