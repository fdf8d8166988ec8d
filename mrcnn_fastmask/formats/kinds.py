"""Which tool's format a file looks like, and what to export instead where that format is not read."""

from __future__ import annotations

import re

from ..core import DataError, Json, bad_data, first_few

_TITLES = {
    "coco": "COCO",
    "panoptic": "COCO panoptic",
    "labelme": "labelme",
    "via": "VIA",
    "geojson": "GeoJSON",
    "supervisely": "Supervisely",
}
# What each is, and the way out.
FOREIGN = {
    "via3": ("a project or an export of VIA 3", "Use VIA 2, whose JSON and CSV are read, or convert it to COCO."),
    "cvat": ("CVAT's own XML", 'Export it from CVAT as "COCO 1.0", or as "Segmentation mask 1.1".'),
    "dota": (
        "DOTA's oriented boxes",
        "Convert it to YOLO's oriented boxes or to COCO, as Ultralytics and datumaro do.",
    ),
    "label studio": ("Label Studio's JSON", 'Export it from Label Studio as "COCO", or as "Brush labels to COCO".'),
    "brush": (
        "one of Label Studio's brush masks, whose names do not say which image they belong to",
        'Export it from Label Studio as "Brush labels to COCO".',
    ),
    "isat": ("ISAT's own JSON", "Convert it in ISAT to COCO or to labelme."),
    "cityscapes polygons": ("Cityscapes' polygons", "Use its instanceIds images, with `format: cityscapes`."),
}
_GEOMETRIES = ("Feature", "FeatureCollection", "Polygon", "MultiPolygon", "GeometryCollection")
_FOREIGN_TEXTS = {
    "cvat": re.compile(r"<annotations>\s*<(version|meta|image|track)\b"),
    "dota": re.compile(r"(?m)\A\s*(imagesource|gsd):|^\s*(-?[0-9.]+[ \t]+){8}[^\W\d][\w-]*([ \t]+\d)?\s*$"),
    "via3": re.compile(r"# CSV_HEADER ="),
}
_BRUSH_NAME = re.compile(r"task-\d+-annotation-\d+-by-")


def of_json(document: Json) -> str | None:
    """A format's name, or a key of `FOREIGN`."""
    keys = document if isinstance(document, dict) else {}
    entries = [
        entry for entry in (document if isinstance(document, list) else keys.values()) if isinstance(entry, dict)
    ]
    first = entries[0] if entries and isinstance(document, list) else keys
    annotations = keys.get("annotations")
    one = annotations[0] if isinstance(annotations, list) and annotations else None
    if isinstance(one, dict) and "segments_info" in one:
        return "panoptic"
    if "images" in keys and ("annotations" in keys or "categories" in keys):
        return "coco"
    if "shapes" in keys:
        return "labelme"
    if first.get("type") in _GEOMETRIES:
        return "geojson"
    if "objects" in keys and ("size" in keys or "imgHeight" in keys):
        return "supervisely" if "size" in keys else "cityscapes polygons"
    if "objects" in keys and isinstance(keys.get("info"), dict) and keys["info"].get("description") == "ISAT":
        return "isat"
    if "_via_img_metadata" in keys or any("regions" in entry for entry in entries):
        return "via"
    if {"project", "metadata", "file"} <= keys.keys():
        return "via3"
    is_task = "data" in first and not first.keys().isdisjoint(("annotations", "completions", "predictions"))
    return "label studio" if is_task or {"annotator", "annotation_id"} <= first.keys() else None


def is_brush_mask(path: str) -> bool:
    """Whether a file is named as Label Studio names its masks."""
    return "-annotation-" in path and _BRUSH_NAME.search(path) is not None


def not_read(kind: str, path: str) -> DataError:
    """The error for a file of one of the `FOREIGN` kinds."""
    what, fix = FOREIGN[kind]
    return bad_data("wrong-format", path, f"It is {what}. That format is not read.", fix)


def refuse_foreign(content: str, path: str) -> None:
    """Raise for a text that is of one of the `FOREIGN` kinds."""
    kind = next((kind for kind, pattern in _FOREIGN_TEXTS.items() if pattern.search(content[:4000])), None)
    if kind is not None:
        raise not_read(kind, path)


def require(document: Json, wanted: str, path: str) -> None:
    """Refuse a JSON document of another format."""
    kind = of_json(document)
    if kind == wanted:
        return
    if kind in FOREIGN:
        raise not_read(str(kind), path)
    if kind is not None:
        cause, fix = f"It looks like {_TITLES[kind]}, not {_TITLES[wanted]}.", f"Set `format: {kind}`."
    else:
        has = (
            f"the keys {first_few(list(document), 5)}" if isinstance(document, dict) else f"a {type(document).__name__}"
        )
        cause, fix = f"It is not a {_TITLES[wanted]} file: it has {has}.", "Point `annotations` at the annotations."
    raise bad_data("wrong-format", path, cause, fix)
