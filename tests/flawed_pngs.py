"""PNGs of 64x48 that Pillow shows. TensorFlow refuses those with a flaw, or shows something else."""

import struct
import zlib


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(stream, colour=0, before=b"", between=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 64, 48, 8, colour, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + before + header + between + chunk(b"IDAT", stream) + chunk(b"IEND")


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


ROWS = [b"\0" + bytes((row * 37 + x * (row + 1)) % 251 for x in range(64)) for row in range(8)] * 6
STREAM, PALETTE = zlib.compress(b"".join(ROWS)), bytes(range(256)) * 3
PNGS = {
    "none": png(STREAM, between=chunk(b"tEXt", b"a\0b")),
    "none, with a palette": png(STREAM, 3, between=chunk(b"PLTE", PALETTE)),
    "checksum of the pixels": flipped(png(STREAM), -14),
    "checksum of the end": flipped(png(STREAM), -1),
    "too few rows": png(zlib.compress(b"".join(ROWS[:40]))),
    "no end to the stream": png(STREAM[:-4]),
    "window too small": png(b"\x08\x1d" + STREAM[2:]),
    "chunk before the header": png(STREAM, before=chunk(b"tEXt", b"a\0b")),
    "unknown critical chunk": png(STREAM, between=chunk(b"ABCD", b"x")),
    "two palettes": png(STREAM, 3, between=chunk(b"PLTE", PALETTE) * 2),
    "short palette": png(STREAM, 3, between=chunk(b"PLTE", PALETTE[:300])),
    "huge text": png(STREAM, between=chunk(b"tEXt", b"a\0" + b"b" * 9_000_000)),
}
