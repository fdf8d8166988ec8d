"""What every format's writer shares."""

from __future__ import annotations

import abc
import io
import json
from typing import Callable, ClassVar, NamedTuple, Sequence, SupportsInt

import numpy as np
from PIL import Image

from ..core import Array, Floats, Instances, Json, Outlines, Patch
from ..io import files
from . import tracing

_SAME_OBJECT, _GOOD_OUTLINE = 0.5, 0.75  # IoUs
_THIN = 2  # pixels for each of the outline's, above which it cannot cost a good outline
_POOR = f"thin instances that read back with an IoU below {_GOOD_OUTLINE}"


class Annotated(NamedTuple):
    """One image to write.

    Attributes:
        number: Its id, for a format that has ids.
        photo: The path of its file from the data set's folder, with forward slashes. No other has that stem.
        outlines: For each instance, its polygons if it was drawn as such.
    """

    number: int
    photo: str
    photo_bytes: int
    instances: Instances
    outlines: Outlines

    @property
    def name(self) -> str:
        """That of its file."""
        return self.photo.rpartition("/")[2]

    @property
    def stem(self) -> str:
        """Its `name` without the extension."""
        return files.stem_of(self.name)


class Writer(abc.ABC):
    """Writes one data set.

    Args:
        classes: Without the background.
        category_ids: Theirs, for a format that has ids.
        put: Writes a file, given its path from the data set's folder.
        count: Adds to the tally of something that the format cannot hold, given what it is and how many.
    """

    HAS_CROWDS: ClassVar[bool] = False
    HAS_SCORES: ClassVar[bool] = False
    HAS_SHAPES: ClassVar[bool] = False

    def __init__(
        self,
        classes: Sequence[str],
        category_ids: Sequence[int],
        put: Callable[[str, bytes], None],
        count: Callable[[str, SupportsInt], None],
    ) -> None:
        self.classes, self.category_ids, self.put, self.count = classes, category_ids, put, count

    @abc.abstractmethod
    def add(self, image: Annotated) -> object:
        """On any thread. Write the image's own files, and give what `finish` needs of it."""

    @abc.abstractmethod
    def finish(self, rows: Sequence[Json], has_photos: bool) -> dict[str, Json]:
        """Write the files of all images, and give the keys that read everything. The photos may lie elsewhere."""

    def outlines(self, image: Annotated, draw: tracing.Draw) -> Outlines:
        """The image's, without those that this format's rasterizer would turn into another object, or into none.

        Rasterizers differ only in the pixels on the outline, so just the thin shapes are tried.
        """
        outlines, instances = list(image.outlines), image.instances
        for index, (rings, patch, area) in enumerate(zip(outlines, instances.patches(), instances.areas.tolist())):
            if rings and area < _THIN * _length(rings):
                iou = tracing.iou_as_drawn(patch, rings, draw)
                outlines[index] = rings if iou >= _SAME_OBJECT else None
                self.count(_POOR, _SAME_OBJECT <= iou < _GOOD_OUTLINE)
        return outlines

    def traced(self, patch: Patch, draw: tracing.Draw, **options: bool) -> list[Floats]:
        """As `tracing.traced`."""
        polygons, iou = tracing.traced(patch, draw, **options)
        self.count(_POOR, iou < _GOOD_OUTLINE)
        return polygons

    def names(self, instances: Instances) -> list[str]:
        """The class of each."""
        return instances.names(["", *self.classes])


def _length(rings: Sequence[Floats]) -> float:
    """In steps down and across, and so no less than the pixels that the outline touches."""
    return float(sum(np.abs(ring[1:] - ring[:-1]).sum() + np.abs(ring[0] - ring[-1]).sum() + 4 for ring in rings))


def json_bytes(value: Json, indent: int | None = None) -> bytes:
    """In ASCII, since many tools read JSON in the machine's code page."""
    return json.dumps(value, indent=indent, separators=None if indent else (",", ":")).encode()


def png_bytes(pixels: Array) -> bytes:
    """Of 8 or 16 bits."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


def numbers(values: Array) -> Json:
    """Coordinates as short lists: without the noise of arithmetic, and whole ones without a point."""
    rounded = values.round(6)
    return (rounded if (rounded % 1).any() else rounded.astype(int)).tolist()


def scores_of(instances: Instances) -> list[dict[str, float]]:
    """For each, the key to add, if it has a score. Nine digits give the same float32 back."""
    scores = instances.scores
    return [{}] * len(instances) if scores is None else [{"score": float(f"{score:.9g}")} for score in scores.tolist()]
