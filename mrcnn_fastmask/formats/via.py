"""`via`: an export or a project of the VGG Image Annotator, versions 1 and 2, as JSON or CSV."""

from __future__ import annotations

import json
import os
import re
from typing import Iterable, Iterator, NamedTuple, Sequence

from ..core import WARNING, Finding, Floats, Json, Patch, did_you_mean, first_few, limits
from ..io import text
from . import attributes, kinds, shapes, tables, writing
from .drawn import Annotation, Malformed, Shape, parsing, points, stated_size
from .keys import SourceKeys
from .record import Listing, version_of

KEYS = ("class_attribute",)


class Entry(NamedTuple):
    """One image's."""

    name: str
    regions: list[Json]
    file_attributes: Json


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    path, digest = tables.table_file(source, "via_region_data.json")

    def merge(first: Entry, second: Entry) -> Entry:
        if first.regions and second.regions and first != second:  # VIA tells files apart by their size, too
            raise tables.listed_twice(path, first.name)
        return first if first.regions else second

    entries = read_entries(path, source.encoding)
    with parsing(path):
        values = attributes.values_of(region_attributes(entries))
        label = attributes.labeller(source, values, _class_attribute(source, path, values))
        pairs, findings = tables.pair_images(source, path, ((entry.name, entry) for entry in entries), merge)
        records = []
        for image, (_, regions, about) in pairs:
            if not regions and not os.path.exists(image):  # VIA lists every file that was ever opened
                cause = f"It has no regions in {path}, and is not there, so it is left out."
                findings.append(Finding(WARNING, "unused-annotation", image, cause, "Nothing is needed."))
                continue
            kept = [(label(_attributes_of(region)), region["shape_attributes"]) for region in regions]
            size = [str(about.get(side, "")) for side in ("height", "width")]  # which scripts add, as for matterport
            records.append(ViaImage(source, image, path, digest, tables.pack((kept, size))))
    return Listing(records, findings)


def read_entries(path: str, encoding: str | None) -> list[Entry]:
    """Version 1 keeps regions in a dict, and version 2 in a list."""
    with parsing(path):
        if path.lower().endswith((".csv", ".tsv")):
            by_file: dict[tuple[str, str], list[Json]] = {}
            for name, size, region in _rows(path, encoding):
                by_file.setdefault((name, size), []).extend([region] if region["shape_attributes"] else [])
            return [Entry(name, regions, {}) for (name, _), regions in by_file.items()]
        document = text.read_json(path, encoding)
        kinds.require(document, "via", path)
        return [
            Entry(
                str(entry["filename"]),
                list(filter(None, _values(entry.get("regions") or ()))),
                entry.get("file_attributes") or {},
            )
            for entry in _values(
                document.get("_via_img_metadata", document) if isinstance(document, dict) else document
            )
        ]


def _rows(path: str, encoding: str | None) -> Iterator[tuple[str, str, Json]]:
    """The file name, the file size and the region of each row of VIA's CSV export."""
    content = text.read_text(path, encoding, limits.TABLE_BYTES)
    kinds.refuse_foreign(content, path)
    content = re.sub(r"(?im)^(\W*)#(?=filename)", r"\1", content, count=1)  # version 1's
    headers = ["filename", "file_size", "region_shape_attributes", "region_attributes"]
    table = text.Table(content, headers, path)
    for line, cells in table.rows:
        while len(cells) > len(table.header) and cells[-1] and table.positions[0] == 0:
            cells[:2] = [f"{cells[0]},{cells[1]}"]  # VIA does not quote a name that holds a comma
        name, size, shape, labels = table.wanted(line, cells)
        labels = re.sub(r'(?<=":)undefined(?=[,}])', "null", labels)  # VIA writes JavaScript's word for no value
        with parsing(path, f"Line {line}: "):
            yield (
                name,
                size,
                {"shape_attributes": json.loads(shape), "region_attributes": json.loads(labels or "{}")},
            )


def region_attributes(entries: Iterable[Entry]) -> list[Json]:
    """Those of each region."""
    return [_attributes_of(region) for entry in entries for region in entry.regions]


def _values(container: Json) -> Json:
    return container.values() if isinstance(container, dict) else container


def _attributes_of(region: Json) -> Json:
    return region.get("region_attributes") or {}


def _class_attribute(source: SourceKeys, path: str, values: attributes.Values) -> str | None:
    try:
        key = attributes.class_attribute(source, values)
    except Malformed as error:
        raise source.error(f"{path}: {error}. {error.fix}") from None
    if key is not None and key not in values and values:
        hint = did_you_mean(key, values)
        raise source.error(
            f"No region of {path} has the `class_attribute` {key!r}.{hint} They have {first_few(list(values))}."
        )
    return key


class ViaImage(tables.TableRecord):
    """One image's regions, drawn with scikit-image as matterport's balloon sample does."""

    __slots__ = ()
    RENDERER = "via 2"

    def settings(self) -> object:
        return version_of("skimage")

    def read(self) -> Annotation:
        regions, size = self.content()
        return Annotation(
            [_shape(*region) for region in regions], stated_size(*size) if all(map(str.isdecimal, size)) else None
        )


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


class Writer(writing.Writer):
    """VIA 2's export. It has no groups, so the parts of an instance are joined by cuts of no width."""

    HAS_SHAPES = True

    def add(self, image: writing.Annotated) -> object:
        instances, regions = image.instances, []

        def draw(ring: Floats) -> Patch | None:
            return shapes.polygon(ring).draw(instances.shape)

        for label, patch, drawn in zip(self.names(instances), instances.patches(), self.outlines(image, draw)):
            if not drawn or len(drawn) > 1:  # parts that overlap would cancel out
                drawn = self.traced(patch, draw, in_one=True, between_pixels=True)
            x, y = writing.numbers(drawn[0].T)
            outline = {"name": "polygon", "all_points_x": x, "all_points_y": y}
            regions.append({"shape_attributes": outline, "region_attributes": {"class": label}})
        entry = {"filename": image.name, "size": image.photo_bytes, "regions": regions, "file_attributes": {}}
        return writing.json_bytes({f"{image.name}{image.photo_bytes}": entry})[1:-1]  # VIA finds a file by both

    def finish(self, rows: Sequence[Json], has_photos: bool) -> dict[str, Json]:
        self.put("via_region_data.json", b"{%s}" % b",\n".join(rows))
        return {"annotations": "via_region_data.json", "class_attribute": "class"}
