"""`tf.train.Example` and the TFRecord framing, as bytes. With these, an export needs no TensorFlow."""

from __future__ import annotations

import struct
from typing import Iterable, Mapping

import google_crc32c
import numpy as np

from ..core import ArrayLike

FRAME_BYTES = 16  # around each record: its length, and a checksum of that and of the record


def _varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    groups = bytearray()
    while value > 127:
        groups.append(value & 127 | 128)
        value >>= 7
    return bytes([*groups, value])


def _field(number: int, payload: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def strings(values: Iterable[bytes | str]) -> bytes:
    """A feature of bytes."""
    encoded = (value.encode(errors="backslashreplace") if isinstance(value, str) else value for value in values)
    return _field(1, b"".join(_field(1, value) for value in encoded))


def floats(values: ArrayLike) -> bytes:
    """A feature of float32."""
    return _field(2, _field(1, np.asarray(values, "<f4").tobytes()))


def integers(values: ArrayLike) -> bytes:
    """A feature of int64."""
    return _field(3, _field(1, b"".join(map(_varint, np.asarray(values, np.int64).tolist()))))


def example(features: Mapping[str, bytes]) -> bytes:
    """A serialized `tf.train.Example`."""
    return _field(1, b"".join(_field(1, _field(1, key.encode()) + _field(2, value)) for key, value in features.items()))


def framed(record: bytes) -> bytes:
    """A record as it stands in a file."""
    length = struct.pack("<Q", len(record))
    return b"".join([length, _checksum(length), record, _checksum(record)])


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
