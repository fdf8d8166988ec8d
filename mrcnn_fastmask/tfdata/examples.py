"""One image as a record in the detection schema that the Object Detection API and Model Garden share."""

from __future__ import annotations

import hashlib
import io
import os
from typing import NamedTuple, Sequence

import numpy as np
from PIL import Image

from ..core import Array, Instances, Ints, bad_data
from ..io import images
from ..sources import user as access
from . import wire
from .mask_png import mask_png

# What TensorFlow decodes as Pillow does, and how a whole file of each kind ends.
_COPIED = {"JPEG": (("RGB", "L"), b"\xff\xd9"), "PNG": (("RGB", "RGBA", "L", "LA", "P"), b"IEND")}


class Encoded(NamedTuple):
    """An image file that a decoder sees in the frame of the masks."""

    data: bytes
    format: str
    shape: tuple[int, ...]


def record_for(reader: access.Reader, image_id: int, source_id: int, image_range: tuple[float, float] | None) -> bytes:
    """A serialized Example."""
    dataset, name = reader.dataset, access.name_of(reader.dataset, image_id)
    photo = reader.photo(image_id)
    image = None if photo is None else _copied(photo)
    with reader.one_turn():
        pixels = reader.image(image_id) if image is None else None
        instances = reader.instances(image_id, after_image=image is None)
    if image is None:
        image = as_png(_eight_bits(np.asarray(pixels), image_range or reader.image_range(image_id), name))
    access.check_sizes(dataset, image_id, image.shape, instances.shape)
    names = [str(dataset.class_info[abs(class_id)]["name"]) for class_id in instances.class_ids.tolist()]
    return serialize(image, os.path.basename(name), source_id, instances, names)


def serialize(image: Encoded, filename: str, source_id: int, instances: Instances, names: Sequence[str]) -> bytes:
    """The Example for what is already loaded."""
    ymin, xmin, ymax, xmax = (instances.boxes / (instances.shape * 2)).T
    masks = (mask_png(instances.shape, *pair) for pair in zip(instances.boxes.tolist(), instances.crops))
    return wire.example(
        {
            "image/encoded": wire.strings([image.data]),
            "image/format": wire.strings([image.format]),
            "image/filename": wire.strings([filename]),
            "image/height": wire.integers(instances.shape[:1]),
            "image/width": wire.integers(instances.shape[1:]),
            "image/source_id": wire.strings([str(source_id)]),
            "image/key/sha256": wire.strings([hashlib.sha256(image.data).hexdigest()]),
            "image/object/bbox/xmin": wire.floats(xmin),
            "image/object/bbox/xmax": wire.floats(xmax),
            "image/object/bbox/ymin": wire.floats(ymin),
            "image/object/bbox/ymax": wire.floats(ymax),
            "image/object/class/label": wire.integers(np.abs(instances.class_ids)),
            "image/object/class/text": wire.strings(names),
            "image/object/area": wire.floats(instances.areas),
            "image/object/is_crowd": wire.integers(instances.class_ids < 0),
            "image/object/mask": wire.strings(masks),
        }
    )


def _copied(photo: images.Photo) -> Encoded | None:
    """The file's own bytes, if they will do. TensorFlow's decoders ignore EXIF."""
    with photo.opened() as image:
        kind, header = "JPEG" if image.format == "MPO" else str(image.format), images.header_of(image)
        modes, ending = _COPIED.get(kind, ((), b""))
        if image.mode not in modes or images.has_deep_colour(image) or (photo.upright and header.orientation != 1):
            return None
        data = images.encoded(image)
        if ending not in data[-16:]:  # cut short, or only followed by a camera's notes: decoding tells which
            image.load()
        return Encoded(data, kind.lower(), header.shape(upright=False))


def as_png(pixels: Ints) -> Encoded:
    """`[H, W, 3]` or `[H, W, 1]`, without loss."""
    is_grey = (pixels == pixels[:, :, :1]).all()
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels[:, :, 0] if is_grey else pixels)).save(file, "PNG", compress_level=1)
    return Encoded(file.getvalue(), "png", pixels.shape)


def _eight_bits(pixels: Array, image_range: tuple[float, float] | None, name: str) -> Ints:
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] not in (1, 3):
        cause = f"It has {pixels.shape[2]} channels, and readers of this schema decode 3."
        raise bad_data("not-exportable", name, cause, "Use tfdata.as_dataset, which takes any number.")
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if image_range is not None and not np.isnan(low):
        scaled = (pixels.astype(np.float64) - image_range[0]) * (255 / (image_range[1] - image_range[0]))
        return np.rint(scaled).clip(0, 255).astype(np.uint8)
    if not (low >= 0 and high <= 255) or (pixels % 1).any():
        cause = f"Its values run from {low:g} to {high:g} as {pixels.dtype}, which 8 bits cannot hold."
        raise bad_data("not-exportable", name, cause, "Set `image_range: [low, high]`, which become 0 and 255.")
    return pixels.astype(np.uint8)
