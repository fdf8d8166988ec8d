"""What the formats of drawn shapes share: checking coordinates, choosing the frame, and joining an instance's parts."""

from __future__ import annotations

import abc
import contextlib
import reprlib
from typing import Callable, Iterator, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from ..core import (
    Floats,
    Instances,
    Json,
    Outlines,
    Patch,
    Rendering,
    limits,
    no_pixels,
    size_text,
    tight_patch,
    union,
    within_limit,
)
from ..core.errors import WARNING, Finding, bad_data
from . import crossings
from .record import Record

Draw = Callable[[Tuple[int, int]], Optional[Patch]]


class Part(NamedTuple):
    """One shape. `draw(shape_hw)` gives its tight patch; `points_xy` are `[N, 2]` points that it passes through.

    `rings` are its closed outlines, to look for one that crosses itself.
    """

    draw: Draw
    points_xy: Floats | None = None
    rings: Sequence[Floats] = ()
    has_holes: bool = False


def without(part: Part, holes: Sequence[Part]) -> Part:
    """A part less the pixels of some others."""
    if not holes:
        return part

    def draw(shape_hw: tuple[int, int]) -> Patch | None:
        patch = part.draw(shape_hw)
        if patch is None:
            return None
        (top, left, bottom, right), pixels = patch.box, patch.pixels.copy()
        for hole in filter(None, (hole.draw(shape_hw) for hole in holes)):
            y1, x1, y2, x2 = np.clip(hole.box, (top, left) * 2, (bottom, right) * 2).tolist()
            if y2 > y1 and x2 > x1:
                inside = hole.pixels[y1 - hole.y : y2 - hole.y, x1 - hole.x : x2 - hole.x]
                pixels[y1 - top : y2 - top, x1 - left : x2 - left] &= ~inside
        return tight_patch(pixels, top, left)

    return part._replace(draw=draw, has_holes=True)


class Shape(NamedTuple):
    """One instance. `skipped` says why some of what was annotated for it cannot be drawn."""

    label: str
    parts: Sequence[Part]
    is_crowd: bool = False
    skipped: str = ""
    score: float | None = None  # a model's


class Annotation(NamedTuple):
    """One image's shapes, and the `(height, width)` that their file states for it."""

    shapes: Sequence[Shape]
    stated: tuple[int, int] | None = None
    notes: Sequence[Finding] = ()
    holes: Sequence[Part] = ()  # those that shapes were made `without`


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


def score_of(value: Json) -> float | None:
    """Tools also write null, or text, where there is none."""
    return float(value) if isinstance(value, (int, float)) and np.isfinite(value) else None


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

    def reach(self) -> tuple[float, float] | None:
        x, y = np.concatenate([np.zeros((1, 2)), *_outlines(self.parsed().shapes)]).max(axis=0).tolist()
        return y, x

    def render(self) -> Rendering:
        return self.render_with_outlines()[0]

    def render_with_outlines(self) -> tuple[Rendering, Outlines]:
        """An instance has no outlines if it has a hole, or a part that is no polygon."""
        shapes, stated, found, holes = self.parsed()
        frame = self.frame(stated)
        limits.check(len(shapes), limits.INSTANCES, "instances", self.annotation)
        with parsing(self.annotation, self.where()):
            notes = [*found, *self._check_points([*shapes, *(Shape("", [hole]) for hole in holes)], frame)]
            patches = within_limit(lambda: (_drawn(shape, frame) for shape in shapes), self.annotation)
        owners = [index for index, shape in enumerate(shapes) for part in shape.parts for _ in part.rings]
        rings = [ring for shape in shapes for part in shape.parts for ring in part.rings]
        crossed = {owners[ring] for ring in crossings.crossed(rings)}
        for index, (shape, patch) in enumerate(zip(shapes, patches)):
            which = f"Shape {index} ({shape.label!r})" if shape.label else f"Shape {index}"
            if shape.skipped:
                cause = f"{which} has {shape.skipped}, which has no area and is skipped."
                notes.append(Finding(WARNING, "skipped-part", "", cause, "Redraw it or remove it."))
            elif patch is None:
                notes.append(no_pixels(which))
            if index in crossed:
                fix = "Check the order of its vertices: what the outline goes round twice is left empty."
                notes.append(
                    Finding(WARNING, "crossed-outline", "", f"The outline of s{which[1:]} crosses itself.", fix)
                )
        signs = [-1 if shape.is_crowd else 1 for shape in shapes]
        has_scores = any(shape.score is not None for shape in shapes)  # one that a person has added since is certain
        scores = [1 if shape.score is None else shape.score for shape in shapes] if has_scores else None
        instances = Instances.from_patches(frame, patches, [shape.label for shape in shapes], signs, scores)
        return Rendering(instances, notes), [_polygons(shape) for shape, patch in zip(shapes, patches) if patch]

    def _check_points(self, shapes: Sequence[Shape], frame: tuple[int, int]) -> list[Finding]:
        """Refuse coordinates that would crash or stall a rasterizer, and those that are not pixels."""
        outlines = _outlines(shapes)
        every = np.concatenate([np.zeros((1, 2)), *outlines])
        size = np.array(frame[::-1])
        low, high = every.min(axis=0), every.max(axis=0)
        if not ((low >= -limits.COORDINATE) & (high <= size + limits.COORDINATE)).all():
            worst = every.ravel()[np.abs(every).argmax()]
            raise Malformed(f"A coordinate is {worst:g}, in an image of {size_text(frame)}", code="bad-coordinate")
        if high.max() <= 1.01 and size.min() > 2 and (every % 1).any():
            raise Malformed("Its coordinates are fractions of the image", "Give them in pixels.", "bad-coordinate")
        if np.abs(np.diff(every, axis=0)).sum() > limits.OUTLINE:
            longest = max(np.abs(np.diff(outline, axis=0)).sum() for outline in outlines)
            limits.check(float(longest), limits.OUTLINE, "pixels along one outline", self.annotation)
        if len(shapes) * frame[0] * frame[1] > limits.BOX_PIXELS:  # refused now, and not after gigabytes of drawing
            joined = (np.concatenate(parts) for parts in (_outlines([shape]) for shape in shapes) if parts)
            limits.check_boxes(sum(np.ptp(xy.clip(0, size), axis=0).prod() for xy in joined), self.annotation)
        if (high <= 1.26 * size + 2).all():
            return []
        cause = f"Shapes reach x={high[0]:.0f} and y={high[1]:.0f} in an image of {size_text(frame)}, and are clipped."
        return [Finding(WARNING, "outside-image", "", cause, "Check that the image was not resized since.")]


def _outlines(shapes: Sequence[Shape]) -> list[Floats]:
    return [part.points_xy for shape in shapes for part in shape.parts if part.points_xy is not None]


def _polygons(shape: Shape) -> list[Floats] | None:
    rings = [part.rings[0] for part in shape.parts if len(part.rings) == 1 and not part.has_holes]
    return rings if len(rings) == len(shape.parts) else None


def _drawn(shape: Shape, frame: tuple[int, int]) -> Patch | None:
    """Its parts are joined a few at a time, so that many large ones are never in memory together."""
    patches: list[Patch] = []
    for patch in filter(None, (part.draw(frame) for part in shape.parts)):
        patches = [*patches, patch] if len(patches) < 16 else list(filter(None, [union([*patches, patch])]))
    return union(patches)
