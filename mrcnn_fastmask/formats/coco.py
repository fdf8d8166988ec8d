"""`coco`: one JSON file of images, categories and annotations, with masks as pycocotools defines them."""

from __future__ import annotations

import collections
import contextlib
import functools
import hashlib
import json
import marshal
import math
import re
from typing import Callable, Collection, Iterable, NamedTuple, Sequence

import numpy as np

from ..core import ERROR, Finding, Instances, Json, Patch, bad_data, first_few, limits, size_text, union
from ..io import text
from . import kinds, runs, shapes, tables, writing
from .coco_polygons import Polygons
from .drawn import Annotation, Malformed, Part, Shape, label_text, parsing, points, score_of, stated_size
from .keys import SourceKeys
from .record import CategoryId, Listing, version_of

KEYS = ("boxes_as_masks", "crowds")
_NOT_A_CROWD = (None, 0, "0", "", "false", "False")


class Categories(NamedTuple):
    """Shared by a file's records. The keys are those of `id_text`."""

    names: dict[str, str]
    digest: str

    @classmethod
    def of(cls, table: dict[CategoryId, str]) -> Categories:
        """From a `category_table`."""
        names = {id_text(key): name for key, name in table.items()}
        return cls(names, hashlib.sha256(ascii(names).encode()).hexdigest())

    def label(self, category: Json) -> str:
        """The name of a category. Without a table, or with one of a single name, an annotation needs none."""
        if category is None and len(self.names) < 2:
            return next(iter(self.names.values()), "")
        if id_text(category) not in self.names:
            raise Malformed(f"An annotation has the category id {category!r}, which `categories` lacks")
        return self.names[id_text(category)]


def id_text(key: object) -> str:
    """An id as it compares: some tools write 1 in one place, and 1.0 or "1" in another."""
    return str(int(key)) if isinstance(key, float) and key.is_integer() else str(key)


def is_crowd(flag: Json) -> bool:
    """What `iscrowd` says."""
    return flag not in _NOT_A_CROWD


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    path, digest = tables.table_file(source, "annotations/instances_train.json")
    document = text.read_json(path, source.encoding, _packed_if_plain, as_text="segmentation")
    kinds.require(document, "coco", path)
    by_image: dict[str, list[bytes]] = collections.defaultdict(list)
    crowds = 0
    with parsing(path):
        for entry in filter(None, document.pop("annotations", ())):
            if not isinstance(entry, tuple) and "image_id" not in entry:
                raise Malformed("An annotation has no `image_id`")
            key, is_a_crowd, packed = entry if isinstance(entry, tuple) else _packed(entry)
            by_image[key].append(packed)
            crowds += is_a_crowd
        _require_few_crowds(source, crowds, sum(map(len, by_image.values())), path)
        table = category_table(document.get("categories", ()))
        shared = Categories.of(table)
        pairs, findings = pair_images(source, path, document["images"], by_image.keys(), name_of)
        records = []
        for image, entry in pairs:
            packed = tables.pack((entry.get("height"), entry.get("width"), by_image.pop(id_text(entry["id"]), [])))
            records.append(CocoImage(source, image, path, digest, packed, entry["id"], shared))
    return Listing(records, findings, table)


def _packed_if_plain(entry: Json) -> Json:
    """For each object as it is parsed, wherever it lies: held as dicts and lists, COCO's annotations take gigabytes."""
    is_plain = "segmentation" in entry and "image_id" in entry and "file_name" not in entry and "coco_url" not in entry
    return _packed(entry) if is_plain else entry


def _packed(entry: Json) -> tuple[str, bool, bytes]:
    """An annotation's image, whether it is a crowd, and all that drawing it needs."""
    outline, flag = entry.get("segmentation"), entry.get("iscrowd")
    outline = None if outline == [[]] else outline
    box = None if outline else (entry.get("bbox"), entry.get("attributes"), entry.get("bbox_mode"))
    packed = tables.pack((entry.get("category_id"), flag, outline, box, entry.get("score")))
    return id_text(entry["image_id"]), bool(flag) and is_crowd(flag), packed


def are_many_crowds(crowds: int, annotations: int) -> bool:
    """CVAT and supervision call every RLE a crowd, and nothing would be learnt from those."""
    return 5 * crowds > annotations


def _require_few_crowds(source: SourceKeys, crowds: int, annotations: int, path: str) -> None:
    if source.crowds is None and are_many_crowds(crowds, annotations):
        raise bad_data(
            "ambiguous-crowds",
            path,
            f"{crowds:,} of its {annotations:,} annotations have `iscrowd: 1`, as some tools give every RLE.",
            "Set `crowds: objects` to train on them, or `crowds: ignore` if each is really a group of objects.",
        )


def pair_images(
    source: SourceKeys, path: str, images: Sequence[Json], annotated: Collection[str], name: Callable[[Json], str]
) -> tuple[list[tuple[str, Json]], list[Finding]]:
    """The path of each of the split's entries of `images`. `annotated` are the ids that annotations have."""
    ids = {id_text(image["id"]) for image in images}
    if len(ids) < len(images):
        raise Malformed("Two images have one `id`, so their annotations cannot be told apart")

    def merge(first: Json, second: Json) -> Json:
        if id_text(first["id"]) in annotated and id_text(second["id"]) in annotated:
            raise tables.listed_twice(path, name(first))
        return second if id_text(second["id"]) in annotated else first

    pairs, findings = tables.pair_images(source, path, ((name(image), image) for image in images), merge)
    strays = sorted(set(annotated) - ids)
    if strays:
        cause = f"Annotations belong to the image id {first_few(strays)}, which `images` lacks."
        fix = "Add those images, or remove the annotations."
        findings.append(Finding(ERROR, "orphan-annotation", path, cause, fix))
    return pairs, findings


def categories(source: SourceKeys) -> dict[CategoryId, str]:
    """The category table, without parsing the annotations if it can be found by its key."""
    path, _ = tables.table_file(source, "annotations/instances_train.json")
    entries = list_under("categories", text.read_text(path, source.encoding, limits.TABLE_BYTES))
    with contextlib.suppress(LookupError, TypeError, Malformed):
        if entries is not None:
            return category_table(entries)
    return dict(register(source).categories)


def list_under(key: str, content: str) -> list[Json] | None:
    """The list under a key that stands once in a JSON text, without parsing the rest."""
    at = content.find(f'"{key}"')
    opening = re.compile(r'"\s*:\s*\[').match(content, at + len(key) + 1)
    if at >= 0 and opening and content.find(f'"{key}"', at + 1) < 0:
        with contextlib.suppress(ValueError, RecursionError):
            return list(json.JSONDecoder().raw_decode(content, opening.end() - 1)[0])
    return None


def category_table(entries: Iterable[Json]) -> dict[CategoryId, str]:
    """The name of each id, in the order of the ids."""
    table: dict[CategoryId, str] = {}
    names: dict[str, str] = {}
    for entry in sorted(entries, key=lambda entry: _by_number(id_text(entry["id"]))):
        key, name = id_text(entry["id"]), label_text(entry["name"])
        if names.setdefault(key, name) != name:
            raise Malformed(f"The category id {key} is both {names[key]!r} and {name!r}")
        table[int(key) if isinstance(entry["id"], float) and key.isdecimal() else entry["id"]] = name
    return table


def _by_number(key: str) -> float:
    return int(key) if re.fullmatch(r"-?[0-9]+", key) else float("inf")


def name_of(image: Json) -> str:
    """The file that an entry of `images` names."""
    return str(image["coco_url" if "coco_url" in image and "file_name" not in image else "file_name"])  # LVIS


class CocoImage(tables.TableRecord):
    """One entry of `images`, with its annotations."""

    __slots__ = ("_categories",)
    RENDERER = "coco 3"
    NUMBERED_LABELS = False

    def __init__(
        self, source: SourceKeys, image: str, path: str, digest: bytes, packed: bytes, key: object, shared: Categories
    ) -> None:
        super().__init__(source, image, path, digest, packed, key)
        self._categories = shared

    def settings(self) -> object:
        source = self.source
        return self._categories.digest, source.boxes_as_masks, source.crowds == "objects", version_of("pycocotools")

    def read(self) -> Annotation:
        height, width, packed = self.content()
        polygons = Polygons()
        return Annotation([self._shape(polygons, *marshal.loads(one)) for one in packed], stated_size(height, width))

    def _shape(self, polygons: Polygons, category: Json, flag: Json, outline: Json, box: Json, score: Json) -> Shape:
        label, crowd = self._categories.label(category), is_crowd(flag) and self.source.crowds != "objects"
        if not outline:
            if not (self.source.boxes_as_masks and box[0]):
                raise runs.needs_boxes_as_masks(f"An annotation of {label!r}")
            outline = _corners(*box)
        parts = _parts(polygons, json.loads(outline) if isinstance(outline, str) else outline)
        skipped = "a part of fewer than three points" * (None in parts)
        return Shape(label, list(filter(None, parts)), crowd, skipped, score_of(score))


def _parts(polygons: Polygons, outline: Json) -> list[Part | None]:
    """Some exports leave out the list around a single polygon, be it flat or in pairs."""
    is_bare = isinstance(outline, dict) or not isinstance(outline[0], (list, dict))
    is_bare = is_bare or (len(outline) > 2 and all(_is_a_pair(piece) for piece in outline))
    return [_part(polygons, piece) for piece in ([outline] if is_bare else outline)]


def patches_of(segmentations: Sequence[Json], shape_hw: tuple[int, int]) -> list[Patch | None]:
    """The pixels of each."""
    polygons = Polygons()
    shapes = [list(filter(None, _parts(polygons, outline))) for outline in segmentations]
    if not all(
        np.abs(ring).max() <= limits.COORDINATE + max(shape_hw)
        for parts in shapes
        for part in parts
        for ring in part.rings
    ):
        raise Malformed("A coordinate lies far outside the image", code="bad-coordinate")
    return [union(list(filter(None, (part.draw(shape_hw) for part in parts)))) for parts in shapes]


def _is_a_pair(piece: Json) -> bool:
    return isinstance(piece, list) and len(piece) == 2 and not isinstance(piece[0], list)


def _corners(box: Json, attributes: Json, mode: Json) -> list[float]:
    """CVAT gives a turned box as the upright one, and its `rotation` in degrees."""
    if len(box) != 4 or mode not in (None, 0, 1):
        raise Malformed(f"The box {box} is not x, y, width and height")
    left, top, width, height = map(float, box)
    if mode == 0:  # Detectron2's for two corners
        width, height = width - left, height - top
    angle = math.radians(float(attributes.get("rotation") or 0)) if isinstance(attributes, dict) else 0
    if not angle:
        return [left, top, left + width, top, left + width, top + height, left, top + height]
    return list(shapes.turned_box([left + width / 2, top + height / 2], [width, height], angle).ravel())


def _part(polygons: Polygons, piece: Json) -> Part | None:
    if isinstance(piece, dict):
        return Part(functools.partial(_decode, piece["counts"], piece["size"]))
    outline = points(piece)
    return polygons.part(outline) if len(outline) > 2 else None


def _decode(counts: Json, size: Json, shape_hw: tuple[int, int]) -> Patch | None:
    if tuple(size) != shape_hw:
        cause = f"An RLE is {size_text(size)}, but the image is {size_text(shape_hw)}"
        raise Malformed(cause, "Export it again, from the image at its present size.", "size-mismatch")
    return runs.from_counts(counts, shape_hw)


class Writer(writing.Writer):
    """What was drawn as polygons stays so. All else is an RLE, which keeps every pixel."""

    HAS_CROWDS = HAS_SCORES = HAS_SHAPES = True

    def add(self, image: writing.Annotated) -> object:
        instances, (height, width) = image.instances, image.instances.shape
        outlines = self.outlines(image, lambda ring: patches_of([ring.ravel().tolist()], instances.shape)[0])
        are_polygons = [bool(rings) and key > 0 for rings, key in zip(outlines, instances.class_ids.tolist())]
        encoded = iter(_rles(instances.select([at for at, is_polygon in enumerate(are_polygons) if not is_polygon])))
        columns = (instances.class_ids.tolist(), instances.boxes.tolist(), instances.areas.tolist())
        annotations = [
            {
                "image_id": image.number,
                "category_id": self.category_ids[abs(class_id) - 1],
                "iscrowd": int(class_id < 0),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": area,
                **score,
                "segmentation": [writing.numbers(ring.ravel()) for ring in rings or ()]
                if is_polygon
                else next(encoded),
            }
            for class_id, (y1, x1, y2, x2), area, score, rings, is_polygon in zip(
                *columns, writing.scores_of(instances), outlines, are_polygons
            )
        ]
        entry = {"id": image.number, "file_name": image.name, "height": height, "width": width}
        return entry, list(map(writing.json_bytes, annotations))  # as text they take a tenth of the memory

    def finish(self, rows: Sequence[Json], has_photos: bool) -> dict[str, Json]:
        head = {
            "info": {},
            "licenses": [],
            "categories": [
                {"id": key, "name": name, "supercategory": ""} for key, name in zip(self.category_ids, self.classes)
            ],
            "images": [entry for entry, _ in rows],
        }
        every = enumerate((annotation for _, own in rows for annotation in own), 1)
        annotations = b",\n".join(b'{"id":%d,%s' % (key, annotation[1:]) for key, annotation in every)
        self.put("annotations.json", b'%s,"annotations":[\n%s]}' % (writing.json_bytes(head)[:-1], annotations))
        return {"annotations": "annotations.json", "crowds": "ignore"}


def _rles(instances: Instances) -> list[Json]:
    """COCO's text. pycocotools counts in 32 bits, so the runs of a larger image stay numbers."""
    import pycocotools.mask

    size, pixels = list(instances.shape), instances.shape[0] * instances.shape[1]
    counts = (np.diff(edges[edges < pixels], prepend=0, append=pixels) for edges in runs.down_columns(instances))
    plain = [{"size": size, "counts": own.tolist()} for own in counts]
    if not plain or pixels > limits.PIXELS:
        return plain
    return [{"size": size, "counts": rle["counts"].decode()} for rle in pycocotools.mask.frPyObjects(plain, *size)]
