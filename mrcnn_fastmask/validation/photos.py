"""Checks that need the photos: that they decode, what their channels hold, and that no other split has them."""

from __future__ import annotations

import collections
import contextlib
import hashlib
from typing import Iterator, Mapping

import numpy as np

from ..core import WARNING, DataError, Finding, Floats, Inspection, Photo, Source
from ..io import files, images

MEASURED_IMAGES = 200
_MEASURED_PIXELS = 1 << 15  # of each


def look_at(source: Source, inspected: Inspection, measure: bool) -> Floats | None:
    """Decode an image. With `measure`, return `[2, C]`: each channel's mean, and its mean square."""
    photo, shape = source.photo(inspected.image_id), inspected.instances.shape
    if photo is not None and not measure:
        images.check(photo)
        return None
    pixels = np.asarray(inspected.image) if photo is None else images.read(photo)
    # Whole rows, an odd number apart, so that neither stripes nor JPEG's blocks fall in step with them.
    rows = np.atleast_3d(pixels[:: (shape[0] * shape[1] // _MEASURED_PIXELS) | 1])
    channels = np.ascontiguousarray(rows.reshape(-1, rows.shape[2]).T, np.float64)
    return np.array([channels.mean(axis=1), np.einsum("cp,cp->c", channels, channels) / channels.shape[1]])


def leaks(source: Source, others: Mapping[str, Source]) -> Iterator[Finding]:
    """A warning for each image whose bytes another split has too. Only files of equal size are read."""
    own = _by_size(source) if others else {}
    for split, other in others.items():
        for size, candidates in _by_size(other).items():
            theirs = {_content(photo): index for index, photo in candidates if size in own}
            for index, photo in own.get(size, ()):
                twin = theirs.get(_content(photo))
                if twin is not None:
                    cause = f"The same image is in the split {split!r}, as {other.info(twin).name}."
                    fix = "Keep it in one split, or the validation loss will flatter the model."
                    yield Finding(WARNING, "split-leak", source.info(index).name, cause, fix, index)


def _by_size(source: Source) -> dict[int, list[tuple[int, Photo]]]:
    sizes = collections.defaultdict(list)
    for index in range(len(source)):
        with contextlib.suppress(DataError):  # reported where the image is inspected
            photo = source.photo(index)
            if photo is not None:
                sizes[len(photo.extract()) if photo.extract else files.signature(photo.path)[2]].append((index, photo))
    return sizes


def _content(photo: Photo) -> object:
    with contextlib.suppress(DataError):
        return hashlib.sha256(photo.extract()).digest()[:16] if photo.extract else files.digest(photo.path)
    return object()
