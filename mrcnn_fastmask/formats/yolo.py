"""`yolo`: a text file for each image, with a class id and a normalised polygon on each line."""

from __future__ import annotations

import os
from typing import Sequence

import numpy as np

from ..core import bad_data, first_few, limits
from ..io import files, text
from . import discovery, runs
from .drawn import Annotation, Malformed, Shape, ShapeRecord, parsing, points
from .keys import SourceKeys
from .record import Listing, version_of

KEYS = ("names", "boxes_as_masks")
_PAST_THE_EDGE = 1  # in image sizes; further out, the numbers are pixels


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    template = source.required("annotations", "labels/{stem}.txt")
    chosen, findings = discovery.templated_images(source, [template])
    paths = discovery.paths_for(source, "annotations", template, chosen)
    return Listing([YoloFile(source, *pair) for pair in zip(chosen, paths)], findings, categories(source))


def categories(source: SourceKeys) -> dict[int, str]:
    """The ids and names in `names`: a data.yaml, a file of one name a line, or a mapping."""
    if not isinstance(source.names, str):
        return {key: name for key, name in sorted((source.names or {}).items()) if isinstance(key, int)}
    return _names_in(source.locate(source.names), source.encoding)


@files.cached_until_changed
def _names_in(path: str, encoding: str | None) -> dict[int, str]:
    content = text.read_text(path, encoding)
    if discovery.extension_of(path) not in (".yaml", ".yml"):
        return dict(enumerate(text.lines_of(content)))
    document = text.parse_yaml(content, path)
    with parsing(path):
        if not isinstance(document, dict) or "names" not in document:
            raise Malformed("It has no `names`", "List the classes under it.", "bad-names-file")
        if "kpt_shape" in document:
            raise Malformed("It describes keypoints, whose rows would be read as outlines", "Use a segmentation set.")
        names = document["names"]
        table = dict(enumerate(names)) if isinstance(names, list) else {int(k): v for k, v in names.items()}
    if not all(isinstance(name, str) and name for name in table.values()):
        raise bad_data("bad-names-file", path, "`names` has an entry that is not a name.", "Correct that entry.")
    return dict(sorted(table.items()))


class YoloFile(ShapeRecord):
    """One image's file. Where there is none, the image has no objects."""

    __slots__ = ()
    RENDERER = "yolo 1"
    NUMBERED_LABELS = False

    def inputs(self) -> Sequence[str]:
        names = [self.source.locate(self.source.names)] if isinstance(self.source.names, str) else []
        return [*names, self.annotation] if os.path.exists(self.annotation) else names

    def settings(self) -> object:
        source = self.source
        table = None if isinstance(source.names, str) else source.names or source.class_names
        return table, source.encoding, source.boxes_as_masks, version_of("pycocotools")

    def read(self) -> Annotation:
        if not os.path.exists(self.annotation):
            return Annotation([])
        table = categories(self.source) or dict(enumerate(self.source.class_names))
        found = []
        for number, line in enumerate(text.read_text(self.annotation, self.source.encoding).splitlines(), 1):
            if line.strip():
                with parsing(self.annotation, f"Line {number}: "):
                    found.append(self._shape([float(word) for word in line.split()], table))
        return Annotation(found)

    def _shape(self, row: list[float], table: dict[int, str]) -> Shape:
        key, *numbers = row
        if key not in table:
            fix = "Correct it, or point `names` at the data.yaml that goes with these files."
            raise Malformed(f"The class id {key:g} is none of {first_few(list(table))}", fix, "unknown-label")
        if len(numbers) == 4:
            if not self.source.boxes_as_masks:
                raise runs.needs_boxes_as_masks("A row of five numbers")
            x, y, width, height = numbers
            numbers = runs.corners(x - width / 2, y - height / 2, width, height)
        if len(numbers) % 2 or len(numbers) < 6:
            fix = "Give a class id and three or more pairs of x and y, with no confidence."
            raise Malformed(f"The row has {len(row)} numbers", fix)
        outline = points(numbers)
        if not (np.abs(outline - 0.5) <= 0.5 + _PAST_THE_EDGE).all():
            fix = "Give coordinates as fractions of the image's width and height."
            raise Malformed(f"A coordinate is {outline.flat[np.abs(outline).argmax()]:g}", fix, "bad-coordinate")
        length = np.abs(np.diff(outline, axis=0)).sum() * max(self.frame(None))
        limits.check(length, limits.OUTLINE, "pixels along one outline", self.annotation)
        return Shape(table[int(key)], [runs.polygon(outline, is_normalised=True)])
