"""Checks that need the photos: that they decode, what their channels hold, and that no other split has them."""

from __future__ import annotations

import collections
import contextlib
import hashlib
from typing import Any, Iterator, Mapping

import numpy as np

from ..core import WARNING, DataError, Finding, Floats
from ..io import files
from ..sources import user as access

MEASURED_IMAGES = 200
_MEASURED_PIXELS = 1 << 15  # of each


def look_at(reader: access.Reader, image_id: int, shape: tuple[int, int], measure: bool) -> Floats | None:
    """Decode an image. With `measure`, return `[2, C]`: each channel's mean, and its mean square."""
    photo = reader.photo(image_id)
    if photo is not None and not measure:
        photo.check()
        return None
    with reader.one_turn():
        pixels = reader.image(image_id)
    access.check_sizes(reader.dataset, image_id, pixels.shape, shape)
    # Whole rows, an odd number apart, so that neither stripes nor JPEG's blocks fall in step with them.
    rows = np.atleast_3d(pixels[:: (shape[0] * shape[1] // _MEASURED_PIXELS) | 1])
    channels = np.ascontiguousarray(rows.reshape(-1, rows.shape[2]).T, np.float64)
    return np.array([channels.mean(axis=1), np.einsum("cp,cp->c", channels, channels) / channels.shape[1]])


def leaks(reader: access.Reader, others: Mapping[str, access.Reader]) -> Iterator[Finding]:
    """A warning for each image whose bytes another split has too. Only files of equal size are read."""
    if not others:
        return
    own = _by_size(reader)
    for split, other in others.items():
        for size, candidates in _by_size(other).items():
            if size in own:
                theirs = {_content(other, image_id): image_id for image_id in candidates}
                for image_id in own[size]:
                    twin = theirs.get(_content(reader, image_id))
                    if twin is not None:
                        cause = f"The same image is in the split {split!r}, as {access.name_of(other.dataset, twin)}."
                        fix = "Keep it in one split, or the validation loss will flatter the model."
                        yield Finding(
                            WARNING, "split-leak", access.name_of(reader.dataset, image_id), cause, fix, image_id
                        )


def _by_size(reader: access.Reader) -> dict[int, list[int]]:
    sizes = collections.defaultdict(list)
    for image_id in range(len(reader.dataset.image_info)):
        with contextlib.suppress(DataError):  # reported where the image is examined
            photo = reader.photo(image_id)
            if photo is not None:
                sizes[len(photo.extract()) if photo.extract else files.signature(photo.path)[2]].append(image_id)
    return sizes


def _content(reader: access.Reader, image_id: int) -> Any:
    with contextlib.suppress(DataError):
        photo = reader.photo(image_id)
        if photo is not None:
            return hashlib.sha256(photo.extract()).digest()[:16] if photo.extract else files.digest(photo.path)
    return object()
