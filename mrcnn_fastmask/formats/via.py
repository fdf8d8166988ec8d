"""`via`: an export or a project of the VGG Image Annotator, versions 1 and 2."""

from __future__ import annotations

import collections
from typing import Iterable

from ..core import Json, did_you_mean, first_few
from ..core.labels import fold, without_number
from ..io import text
from . import shapes, tables
from .drawn import Annotation, Malformed, Shape, label_text, parsing, points
from .keys import SourceKeys
from .record import Listing, version_of

KEYS = ("class_attribute",)
CLASS_WORDS = frozenset("class classes label name names category type object kind".split())


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    path, digest = tables.table_file(source, "via_region_data.json")
    document = text.read_json(path, source.encoding)
    tables.require_kind(document, "via", path)

    def merge(first: tuple[str, list[Json]], second: tuple[str, list[Json]]) -> tuple[str, list[Json]]:
        if first[1] and second[1] and first != second:  # VIA tells files apart by their size, too
            raise tables.listed_twice(path, first[0])
        return first if first[1] else second

    with parsing(path):
        entries = regions_by_image(document)
        key = _class_attribute(source, path, attributes(entries))
        pairs, findings = tables.pair_images(source, path, ((entry[0], entry) for entry in entries), merge)
        records = []
        for image, (_, regions) in pairs:
            kept = [(_label(_attributes_of(region).get(key)), region["shape_attributes"]) for region in regions]
            records.append(ViaImage(source, image, path, digest, tables.pack(kept)))
    return Listing(records, findings)


def regions_by_image(document: Json) -> list[tuple[str, list[Json]]]:
    """Each entry's file name and regions. Version 1 keeps those in a dict, and version 2 in a list."""
    entries = _values(document.get("_via_img_metadata", document) if isinstance(document, dict) else document)
    return [(str(entry["filename"]), list(filter(None, _values(entry.get("regions") or ())))) for entry in entries]


def attributes(entries: Iterable[tuple[str, list[Json]]]) -> dict[str, set[str]]:
    """The values that each region attribute takes, for those that are in use."""
    values = collections.defaultdict(set)
    for _, regions in entries:
        for region in regions:
            for key, value in _attributes_of(region).items():
                if _label(value):
                    values[key].add(_label(value))
    return dict(values)


def _values(container: Json) -> Json:
    return container.values() if isinstance(container, dict) else container


def _attributes_of(region: Json) -> Json:
    return region.get("region_attributes") or {}


def _label(value: Json) -> str:
    """Text, a choice, or the boxes that are ticked."""
    if isinstance(value, dict):
        return " and ".join(key for key, is_ticked in value.items() if is_ticked)
    return label_text(value).strip()


def _class_attribute(source: SourceKeys, path: str, values: dict[str, set[str]]) -> str | None:
    """The one that was named, else the only one, else the only one that holds classes."""
    key = source.class_attribute
    if key is not None and key not in values:
        hint = did_you_mean(key, values)
        raise source.error(
            f"No region of {path} has the `class_attribute` {key!r}.{hint} They have {first_few(list(values))}."
        )
    known = set(map(fold, source.vocabulary))
    fitting = [key for key in values if any(known & {fold(v), without_number(fold(v))} for v in values[key])]
    if key is None and len(source.class_names) == 1 and not fitting and not CLASS_WORDS.intersection(map(fold, values)):
        return None  # one class, and notes such as `occluded`
    if key is not None or len(values) < 2:
        return key or next(iter(values), None)
    if len(fitting) != 1:
        seen = "; ".join(f"{key!r} has {first_few(sorted(values[key]), 4)}" for key in fitting or values)
        raise source.error(f"The class could be in several attributes of {path}: {seen}. Set `class_attribute`.")
    return fitting[0]


class ViaImage(tables.TableRecord):
    """One image's regions, drawn with scikit-image as matterport's balloon sample does."""

    __slots__ = ()
    RENDERER = "via 1"

    def settings(self) -> object:
        return version_of("skimage")

    def read(self) -> Annotation:
        return Annotation([_shape(label, shape) for label, shape in self.content()])


def _shape(label: str, shape: Json) -> Shape:
    kind = shape["name"]
    if kind in ("polygon", "polyline"):  # people outline objects with either
        if len(shape["all_points_x"]) != len(shape["all_points_y"]):
            raise Malformed(f"A {kind} has more coordinates along one axis than along the other")
        outline = points(list(zip(shape["all_points_x"], shape["all_points_y"])))
        if len(outline) < 3:
            return Shape(label, [], skipped="fewer than three points")
        return Shape(label, [shapes.polygon(outline)])
    if kind == "rect":
        x, y, width, height = (float(shape[key]) for key in ("x", "y", "width", "height"))
        return Shape(label, [shapes.box(x, y, x + width, y + height)])
    if kind in ("circle", "ellipse"):
        radii = [shape["r"]] * 2 if kind == "circle" else [shape["rx"], shape["ry"]]
        return Shape(label, [shapes.ellipse([shape["cx"], shape["cy"]], radii, float(shape.get("theta") or 0))])
    if kind == "point":
        return Shape(label, [], skipped="a single point")
    raise Malformed(f"A region has the shape {kind!r}, which is none of VIA's")
