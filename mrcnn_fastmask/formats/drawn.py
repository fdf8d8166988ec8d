"""What the formats of drawn shapes share: checking coordinates, choosing the frame, and joining an instance's parts."""

from __future__ import annotations

import abc
import contextlib
import reprlib
from typing import Callable, Iterator, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from ..core import Floats, Instances, Json, Patch, Rendering, limits, no_pixels, size_text, union
from ..core.errors import WARNING, DataError, Finding, bad_data
from .record import Record

Draw = Callable[[Tuple[int, int]], Optional[Patch]]


class Part(NamedTuple):
    """One shape. `draw(shape_hw)` gives its tight patch; `points_xy` are `[N, 2]` points that it passes through."""

    draw: Draw
    points_xy: Floats | None = None


class Shape(NamedTuple):
    """One instance. `skipped` says why some of what was annotated for it cannot be drawn."""

    label: str
    parts: Sequence[Part]
    is_crowd: bool = False
    skipped: str = ""


class Annotation(NamedTuple):
    """One image's shapes, and the `(height, width)` that their file states for it."""

    shapes: Sequence[Shape]
    stated: tuple[int, int] | None = None
    notes: Sequence[Finding] = ()


class Malformed(Exception):
    """An annotation that cannot be read. The text says what was found."""

    def __init__(self, cause: str, fix: str = "Correct it, or export the file again.", code: str = "bad-annotation"):
        super().__init__(cause)
        self.fix, self.code = fix, code


@contextlib.contextmanager
def parsing(path: str, where: str = "") -> Iterator[None]:
    """Blame `path` for a structure that is not its format's, which surfaces as one of Python's own errors."""
    try:
        yield
    except Malformed as error:
        raise bad_data(error.code, path, f"{where}{error}.", error.fix) from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        found = f"The key {error} is missing" if isinstance(error, KeyError) else f"It cannot be read: {error}"
        raise bad_data("bad-annotation", path, f"{where}{found}.", "Correct it, or export the file again.") from error


def points(values: Json) -> Floats:
    """Numbers, flat or in pairs, as `[N, 2]`."""
    try:
        pairs = np.array(values, np.float64)
        if pairs.ndim > 1 and pairs.shape[1:] != (2,):
            raise ValueError
        pairs = pairs.reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        raise Malformed(f"The coordinates {reprlib.repr(values)} are not pairs of numbers") from None
    if len(pairs) > limits.VERTICES:
        raise Malformed(f"A shape has {len(pairs):,} vertices; the limit is {limits.VERTICES:,}", code="over-limit")
    if np.isnan(pairs).any():
        raise Malformed("A coordinate is nan", code="bad-coordinate")
    return pairs


def stated_size(height: Json, width: Json) -> tuple[int, int] | None:
    """Some tools write 0, or nothing, when they do not know."""
    size = (int(float(height or 0)), int(float(width or 0)))
    return size if min(size) > 0 else None


def label_text(value: Json) -> str:
    """A label from JSON, where tools and scripts also put numbers."""
    if isinstance(value, (list, dict)):
        raise Malformed(f"The label {reprlib.repr(value)} is not a name")
    return "" if value is None else str(value)


class ShapeRecord(Record):
    """A record whose masks are drawn from coordinates."""

    __slots__ = ()
    JOINS_PARTS = True

    @abc.abstractmethod
    def read(self) -> Annotation:
        """Parse, and draw nothing yet."""

    def where(self) -> str:
        """What a message must add to the annotation's path to lead to this image."""
        return ""

    def parsed(self) -> Annotation:
        """`read`, with errors that name the file."""
        with parsing(self.annotation, self.where()):
            return self.read()

    def stated_shape(self) -> tuple[int, int] | None:
        return self.parsed().stated

    def labels(self) -> Sequence[str]:
        return [shape.label for shape in self.parsed().shapes]

    def render(self) -> Rendering:
        shapes, stated, found = self.parsed()
        frame = self.frame(stated)
        limits.check(len(shapes), limits.INSTANCES, "instances", self.annotation)
        notes, patches, pixels = list(found), [], 0
        with parsing(self.annotation, self.where()):
            notes += self._check_points(shapes, frame, stated)
            for index, shape in enumerate(shapes):
                patch = union(list(filter(None, (part.draw(frame) for part in shape.parts))))
                patches.append(patch)
                pixels += 0 if patch is None else patch.pixels.size
                limits.check(pixels, limits.BOX_PIXELS, "pixels in its instances' boxes", self.annotation)
                which = f"Shape {index} ({shape.label!r})" if shape.label else f"Shape {index}"
                if shape.skipped:
                    cause = f"{which} has {shape.skipped}, which has no area and is skipped."
                    notes.append(Finding(WARNING, "skipped-part", "", cause, "Redraw it or remove it."))
                elif patch is None:
                    notes.append(no_pixels(which))
        signs = [-1 if shape.is_crowd else 1 for shape in shapes]
        return Rendering(Instances.from_patches(frame, patches, [shape.label for shape in shapes], signs), notes)

    def _check_points(
        self, shapes: Sequence[Shape], frame: tuple[int, int], stated: tuple[int, int] | None
    ) -> list[Finding]:
        """Refuse coordinates that would crash or stall a rasterizer, and those of another frame."""
        outlines = [part.points_xy for shape in shapes for part in shape.parts if part.points_xy is not None]
        every = np.concatenate([np.zeros((1, 2)), *outlines])
        size = np.array(frame[::-1])
        low, high = every.min(axis=0), every.max(axis=0)
        if not ((low >= -limits.COORDINATE) & (high <= size + limits.COORDINATE)).all():
            worst = every.ravel()[np.abs(every).argmax()]
            raise Malformed(f"A coordinate is {worst:g}, in an image of {size_text(frame)}", code="bad-coordinate")
        if np.abs(np.diff(every, axis=0)).sum() > limits.OUTLINE:
            longest = max(np.abs(np.diff(outline, axis=0)).sum() for outline in outlines)
            limits.check(longest, limits.OUTLINE, "pixels along one outline", self.annotation)
        if len(outlines) * frame[0] * frame[1] > limits.BOX_PIXELS:  # refused now, and not after gigabytes of drawing
            boxes = sum(np.ptp(outline.clip(0, size), axis=0).prod() for outline in outlines)
            limits.check(boxes, limits.BOX_PIXELS, "pixels in its instances' boxes", self.annotation)
        margin = 2 + 0.01 * size
        if (high <= size + margin).all():
            return []
        header = self.header()
        could_be_stored = header is not None and header.shape(False) != frame and (high <= (size + margin)[::-1]).all()
        if could_be_stored and stated is None and self.source.orientation is None:
            raise self._wrong_frame()
        if (high <= 1.25 * size + margin).all():
            return []
        cause = f"Shapes reach x={high[0]:.0f} and y={high[1]:.0f} in an image of {size_text(frame)}, and are clipped."
        return [Finding(WARNING, "outside-image", "", cause, "Check that the image was not resized since.")]

    def _wrong_frame(self) -> DataError:
        return bad_data(
            "ambiguous-orientation",
            self.annotation,
            f"{self.image} has an EXIF rotation, and its shapes fit it only as it is stored, not as it is shown.",
            "Set `orientation: stored` on the source if its tool ignored the rotation, else `orientation: upright`.",
        )
