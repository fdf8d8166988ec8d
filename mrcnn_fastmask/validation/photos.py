"""Checks that need the photos: that they decode, and what their channels hold."""

from __future__ import annotations

import collections
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from ..core import ERROR, WARNING, Array, Finding, Floats, Inspection, Source, plural
from ..io import photos
from ..matterport.trainer import Trainer
from ..pytorch.trainer import TorchTrainer
from . import likeness
from .trainers import AnyTrainer

MEASURED_IMAGES = 200
_MEASURED_PIXELS = 1 << 15  # of each


class Extent(NamedTuple):
    """An image's lowest and highest number."""

    low: float
    high: float
    has_nan: bool


class Look(NamedTuple):
    """What a decoded image showed.

    Attributes:
        extent: Its lowest and highest value, if it is deeper than 8 bits.
        moments: `[2, C]`, if they were asked for: each channel's mean, and its mean square.
    """

    channels: int
    extent: Extent | None = None
    moments: Floats | None = None


def look_at(source: Source, inspected: Inspection, measure: bool, sketch: bool) -> Look:
    """Decode an image. With `measure`, take its moments; with `sketch`, leave one for the search for leaks."""
    photo, shape = None if inspected.image is not None else source.photo(inspected.image_id), inspected.instances.shape
    if photo is None:
        pixels = np.asarray(inspected.image)
    else:
        pixels = photos.read(photo) if measure else photos.reduced(photo, likeness.LEAST_SIDE if sketch else 1)
        if sketch:
            likeness.sketch(photo, pixels)
    pixels = np.atleast_3d(pixels)
    extent = None if pixels.dtype == np.uint8 else _extent(pixels)
    if not measure:
        return Look(pixels.shape[2], extent)
    # Whole rows, an odd number apart, so that neither stripes nor JPEG's blocks fall in step with them.
    rows = pixels[:: (shape[0] * shape[1] // _MEASURED_PIXELS) | 1]
    channels = np.array(rows.reshape(-1, rows.shape[2]).T, np.float64, order="C")
    is_known = np.isfinite(channels)
    channels[~is_known] = 0
    sums = np.array([channels.sum(axis=1), np.einsum("cp,cp->c", channels, channels)])
    moments = sums / is_known.sum(axis=1) if is_known.any(axis=1).all() else None
    return Look(pixels.shape[2], extent, moments)


def _extent(pixels: Array) -> Extent:
    with np.errstate(invalid="ignore"):
        low, high = float(np.fmin.reduce(pixels, axis=None)), float(np.fmax.reduce(pixels, axis=None))
        return Extent(low, high, pixels.dtype.kind == "f" and bool(np.isnan(pixels.min())))


class Looks:
    """The bands and the depth of all images, gathered one at a time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._by_channels: dict[int, list[int]] = collections.defaultdict(list)
        self._deep: dict[int, Extent] = {}

    def add(self, index: int, look: Look | None) -> None:
        """Take one image in, if it was decoded."""
        if look is not None:
            self._by_channels[look.channels].append(index)
            self._deep.update({} if look.extent is None else {index: look.extent})

    def findings(self, trainer: AnyTrainer | None) -> Iterator[Finding]:
        """Channels that the trainer or the other images do not have, and values that 8 bits would not hold."""
        counts = self._by_channels
        usual = trainer.channels if trainer else max(counts, key=lambda count: len(counts[count]), default=3)
        for count, indices in counts.items():
            if count != usual:
                other = f"{trainer.CHANNELS} is {usual}" if trainer else f"most images have {usual}"
                cause = f"It has {plural(count, 'channel')}{_and_others(indices)}, but {other}."
                key = (trainer or Trainer).CHANNELS
                fix = f"Choose {usual} with `bands`" + f", or set {key} = {count}" * (len(counts) == 1)
                yield Finding(ERROR, "wrong-channel-count", self._name(indices), cause, f"{fix}.", indices[0])
        if isinstance(trainer, TorchTrainer) and self._deep:
            cause = f"Its pixels are not 8-bit{_and_others(list(self._deep))}, and nothing says which are 0 and 1."
            fix = "Set `image_range: [low, high]`; `fastmask init` proposes them. From your own code, return uint8."
            yield Finding(ERROR, "deep-values", self._name(list(self._deep)), cause, fix, next(iter(self._deep)))
            return
        beyond = [index for index, (low, high, has_nan) in self._deep.items() if has_nan or low < -255 or high > 255]
        # Values up to 1 are a fault of files. A user's own load_image gives them on purpose.
        if not beyond and all(high <= 1 for _, high, _ in self._deep.values()):
            beyond = [index for index in self._deep if self._source.photo(index)]
        if beyond:
            low, high, has_nan = self._deep[beyond[0]]
            cause = (
                f"Its values run from {low:g} to {high:g}{', with NaN' * has_nan}{_and_others(beyond)}. "
                "The host expects 0 to 255: "
                "larger values, and NaN, train to NaN, and far smaller ones look black."
            )
            fix = "Set `image_range: [low, high]`, which become 0 and 255; `fastmask init` proposes them."
            yield Finding(WARNING, "deep-values", self._name(beyond), cause, fix, beyond[0])

    def _name(self, indices: Sequence[int]) -> str:
        return self._source.info(indices[0]).name


def _and_others(indices: Sequence[int]) -> str:
    return f" (and {len(indices) - 1:,} more alike)" * (len(indices) > 1)
