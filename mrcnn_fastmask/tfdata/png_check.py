"""Whether a PNG follows its standard. TensorFlow's libpng refuses many flaws that Pillow lets pass."""

from __future__ import annotations

import re
import struct
import zlib

# The order of the chunks, in which "." is one that a decoder may skip.
_ORDER = re.compile(rb"IHDR\.*(PLTE\.*)?(IDAT)+\.*IEND")
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_MOST_EXTRA_BYTES = 1 << 20  # in one such chunk; libpng's own limit varies with its version
_LAST_FILTER = 4


def is_flawless(data: bytes) -> bool:
    """An interlaced file counts as flawed. One that cannot be parsed raises."""
    chunks: list[tuple[bytes, memoryview]] = []
    view, at = memoryview(data), 8
    while data[at + 4 : at + 8] and (not chunks or chunks[-1][0] != b"IEND"):
        length, kind = struct.unpack_from(">I4s", data, at)
        (checksum,) = struct.unpack_from(">I", data, at + 8 + length)
        if zlib.crc32(view[at + 4 : at + 8 + length]) != checksum or not kind.isalpha():
            return False
        chunks.append((kind if kind[:1].isupper() else b".", view[at + 8 : at + 8 + length]))
        at += 12 + length
    if not _ORDER.fullmatch(b"".join(kind for kind, _ in chunks)) or chunks[-1][1]:
        return False
    width, height, depth, colour, *methods = struct.unpack(">IIBBBBB", chunks[0][1])
    palette = [len(body) for kind, body in chunks if kind == b"PLTE"]
    if any(methods) or any(size % 3 or not 0 < size <= 768 for size in palette) or (colour == 3 and not palette):
        return False
    if any(len(body) > _MOST_EXTRA_BYTES for kind, body in chunks if kind == b"."):
        return False
    stream, row = (
        b"".join(body for kind, body in chunks if kind == b"IDAT"),
        1 + (width * _CHANNELS[colour] * depth + 7) // 8,
    )
    inflater = zlib.decompressobj()
    rows = inflater.decompress(stream, height * row + 1)
    has_window = 256 << (stream[0] >> 4) >= min(len(rows), 1 << zlib.MAX_WBITS)
    return (
        inflater.eof
        and not inflater.unused_data
        and len(rows) == height * row
        and has_window
        and max(rows[::row]) <= _LAST_FILTER
    )
