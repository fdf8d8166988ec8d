"""`coco`: one JSON file of images, categories and annotations, with masks as pycocotools defines them."""

from __future__ import annotations

import collections
import contextlib
import functools
import hashlib
import json
import marshal
import re
from typing import NamedTuple

from ..core import ERROR, Finding, Json, Patch, first_few, limits, size_text
from ..io import text
from . import runs, tables
from .drawn import Annotation, Malformed, Part, Shape, label_text, parsing, points, stated_size
from .keys import SourceKeys
from .record import CategoryId, Listing, version_of

KEYS = ("boxes_as_masks",)


class _Categories(NamedTuple):
    """Shared by a file's records. Ids are text here, since some tools write 1 in one place and "1" in another."""

    names: dict[str, str]
    digest: str


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    path, digest = tables.table_file(source, "annotations/instances_train.json")
    by_image: dict[str, list[bytes]] = collections.defaultdict(list)

    def take_annotation(entry: Json) -> Json:
        """Packs each as it is parsed: held as lists and floats, COCO's take gigabytes."""
        if "image_id" not in entry or "segments_info" in entry or ("file_name" in entry and "category_id" not in entry):
            return entry
        outline = None if entry.get("segmentation") == [[]] else entry.get("segmentation")
        kept = (entry.get("category_id"), entry.get("iscrowd"), outline, None if outline else entry.get("bbox"))
        by_image[str(entry["image_id"])].append(tables.pack(kept))
        return None

    document = text.read_json(path, source.encoding, take_annotation)
    tables.require_kind(document, "coco", path)
    with parsing(path):
        if any(document.get("annotations", ())):
            raise Malformed("An annotation has no `image_id`, or is panoptic", "Use a file of instances.")
        table = _table(document.get("categories", ()))
        names = {str(key): name for key, name in table.items()}
        shared = _Categories(names, hashlib.sha256(ascii(names).encode()).hexdigest())
        if len({str(image["id"]) for image in document["images"]}) < len(document["images"]):
            raise Malformed("Two images have one `id`, so their annotations cannot be told apart")

        def merge(first: Json, second: Json) -> Json:
            if str(first["id"]) in by_image and str(second["id"]) in by_image:
                raise tables.listed_twice(path, _name(first))
            return second if str(second["id"]) in by_image else first

        pairs, findings = tables.pair_images(source, path, ((_name(i), i) for i in document["images"]), merge)
        strays = sorted(by_image.keys() - {str(image["id"]) for image in document["images"]})
        records = []
        for image, entry in pairs:
            packed = tables.pack((entry.get("height"), entry.get("width"), by_image.pop(str(entry["id"]), [])))
            records.append(CocoImage(source, image, path, digest, packed, entry["id"], shared))
    if strays:
        cause = f"Annotations belong to the image id {first_few(strays)}, which `images` lacks."
        findings.append(
            Finding(ERROR, "orphan-annotation", path, cause, "Add those images, or remove the annotations.")
        )
    return Listing(records, findings, table)


def categories(source: SourceKeys) -> dict[CategoryId, str]:
    """The category table, without parsing the annotations if it can be found by its key."""
    path, _ = tables.table_file(source, "annotations/instances_train.json")
    content = text.read_text(path, source.encoding, limits.TABLE_BYTES)
    at = content.find('"categories"')
    if at >= 0 and content.find('"categories"', at + 1) < 0:
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError, Malformed):
            return _table(json.JSONDecoder().raw_decode(content, content.index("[", at))[0])
    return dict(register(source).categories)


def _table(entries: Json) -> dict[CategoryId, str]:
    table: dict[CategoryId, str] = {}
    for entry in sorted(entries, key=lambda entry: _by_number(entry["id"])):
        name = label_text(entry["name"])
        if table.setdefault(entry["id"], name) != name:
            raise Malformed(f"The category id {entry['id']} is both {table[entry['id']]!r} and {name!r}")
    return table


def _by_number(key: object) -> float:
    return int(str(key)) if re.fullmatch(r"-?[0-9]+", str(key)) else float("inf")


def _name(image: Json) -> str:
    return str(image["coco_url" if "coco_url" in image and "file_name" not in image else "file_name"])  # LVIS


class CocoImage(tables.TableRecord):
    """One entry of `images`, with its annotations."""

    __slots__ = ("_categories", "_id")
    RENDERER = "coco 1"
    NUMBERED_LABELS = False

    def __init__(
        self, source: SourceKeys, image: str, path: str, digest: bytes, packed: bytes, key: object, shared: _Categories
    ) -> None:
        super().__init__(source, image, path, digest, packed)
        self._id, self._categories = key, shared

    @property
    def id(self) -> object:
        return self._id

    def settings(self) -> object:
        return self._categories.digest, self.source.boxes_as_masks, version_of("pycocotools")

    def read(self) -> Annotation:
        height, width, packed = self.content()
        return Annotation([self._shape(*marshal.loads(one)) for one in packed], stated_size(height, width))

    def _shape(self, category: Json, is_crowd: Json, outline: Json, box: Json) -> Shape:
        label = "" if category is None else self._categories.names.get(str(category))
        if label is None:
            raise Malformed(f"An annotation has the category id {category!r}, which `categories` lacks")
        is_crowd = is_crowd not in (None, 0, "0")
        if isinstance(outline, dict) and outline:
            return Shape(label, [Part(functools.partial(_decode, outline["counts"], outline["size"]))], is_crowd)
        if not outline:
            if not (self.source.boxes_as_masks and box):
                raise runs.needs_boxes_as_masks(f"An annotation of {label!r}")
            outline = [runs.corners(*map(float, box))]
        # Some exports leave out the list around a single polygon.
        polygons = [points(part) for part in (outline if isinstance(outline[0], list) else [outline])]
        parts = [runs.polygon(polygon) for polygon in polygons if len(polygon) > 2]
        return Shape(label, parts, is_crowd, "a part of fewer than three points" * (len(parts) < len(polygons)))


def _decode(counts: Json, size: Json, shape_hw: tuple[int, int]) -> Patch | None:
    if tuple(size) != shape_hw:
        cause = f"An RLE is {size_text(size)}, but the image is {size_text(shape_hw)}"
        raise Malformed(cause, "Export it again, from the image at its present size.", "size-mismatch")
    return runs.from_counts(counts, shape_hw)
