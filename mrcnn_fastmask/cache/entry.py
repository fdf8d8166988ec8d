"""A `Rendering` as bytes. docs/cache.md describes the layout."""

from __future__ import annotations

import json
import struct
import zlib

import numpy as np

from ..core import Finding, Instances, Rendering

DECODE_ERRORS = (zlib.error, struct.error, ValueError, TypeError)
_SIZES = struct.Struct("<4I")  # height, width, instances, bytes of JSON
_LARGE_BYTES = 1 << 20  # above which tight compression would take as long as the drawing
_COLUMNS = 6  # y1, x1, y2, x2, class id, area


def encode(rendering: Rendering, level: int = 6) -> bytes:
    """The payload of a cache entry. Equal renderings give equal bytes."""
    instances = rendering.instances
    table = np.column_stack([instances.boxes, instances.class_ids, instances.areas]).astype("<i4")
    fields = [instances.labels, [note[:5] for note in rendering.notes], rendering.values, rendering.zero_label]
    fields += [] if instances.scores is None else [instances.scores.tolist()]
    text = json.dumps(fields, separators=(",", ":")).encode()
    # Each row starts on a byte, so that deflate finds it in the row above.
    bits = (np.packbits(crop, axis=1).tobytes() for crop in instances.crops)
    sizes = _SIZES.pack(*instances.shape, len(instances), len(text))
    data = b"".join([sizes, table.tobytes(), text, *bits])
    return zlib.compress(data, min(level, 1) if len(data) > _LARGE_BYTES else level)


def decode(payload: bytes) -> Rendering:
    """The rendering in a payload. Raises one of `DECODE_ERRORS` if it holds something else."""
    data = zlib.decompress(payload)
    height, width, count, text_size = _SIZES.unpack_from(data)
    table = np.frombuffer(data, "<i4", count * _COLUMNS, _SIZES.size).reshape(count, _COLUMNS)
    text_at = _SIZES.size + table.nbytes
    labels, notes, values, zero_label, *rest = json.loads(data[text_at : text_at + text_size].decode())
    pixels = np.unpackbits(np.frombuffer(data, np.uint8)[text_at + text_size :]).view(bool)
    pixels.setflags(write=False)
    crops = []
    end = 0
    for y1, x1, y2, x2, _, _ in table.tolist():
        if not (0 <= y1 < y2 <= height and 0 <= x1 < x2 <= width):
            raise ValueError("a box lies outside the image")
        padded_width = (x2 - x1 + 7) & ~7
        start, end = end, end + (y2 - y1) * padded_width
        crops.append(pixels[start:end].reshape(y2 - y1, padded_width)[:, : x2 - x1])
    if end != pixels.size or len(labels) != count:
        raise ValueError("the parts disagree in length")
    areas, scores = table[:, 5].astype(np.int64), np.array(rest[0], np.float32) if rest else None
    instances = Instances((height, width), table[:, :4], tuple(crops), areas, table[:, 4], tuple(labels), scores)
    return Rendering(instances, [Finding(*note) for note in notes], values, zero_label)
