"""What the formats share in which one file annotates many images."""

from __future__ import annotations

import marshal
import os
from typing import Callable, Iterable, Sequence, TypeVar

from ..core import WARNING, DataError, Finding, Json, bad_data, first_few, limits
from ..io import files
from . import discovery
from .drawn import ShapeRecord
from .keys import SourceKeys

Item = TypeVar("Item")


def pack(value: Json) -> bytes:
    """Parsed JSON in a quarter of the memory. Version 2 of marshal gives equal values equal bytes, on any Python."""
    return marshal.dumps(value, 2)


class TableRecord(ShapeRecord):
    """An image with its own part of the file, so that a worker needs no more, and an edit renders it alone."""

    __slots__ = ("_digest", "_packed")

    def __init__(self, source: SourceKeys, image: str, annotation: str, digest: bytes, packed: bytes) -> None:
        super().__init__(source, image, annotation)
        self._digest, self._packed = digest, packed

    @property
    def path(self) -> str:
        return self.image

    @property
    def table_digest(self) -> bytes:
        return self._digest

    def inputs(self) -> Sequence[str]:
        return ()

    def fingerprint(self) -> bytes:
        return super().fingerprint() + self._packed

    def where(self) -> str:
        return f"For {os.path.basename(self.image)}: "

    def content(self) -> Json:
        """What was packed."""
        return marshal.loads(self._packed)


def table_file(source: SourceKeys, example: str) -> tuple[str, bytes]:
    """The one annotation file, and its digest. That comes first, so that an edit during the read is noticed."""
    pattern = source.required("annotations", example)
    path = source.locate(pattern)
    found = [path] if os.path.isdir(path) else discovery.find_files(source, pattern)
    if len(found) != 1 or not os.path.isfile(found[0]):
        raise source.error(f"`annotations` must be one file, and there is none such at {path}. Correct it or `root`.")
    limits.check(files.signature(found[0])[2], limits.TABLE_BYTES, "bytes", found[0])
    return found[0], files.digest(found[0])


def kind_of(document: Json) -> str | None:
    """The format that a JSON document looks like."""
    keys = document if isinstance(document, dict) else {}
    if "images" in keys and ("annotations" in keys or "categories" in keys):
        return "coco"
    if "shapes" in keys:
        return "labelme"
    entries = document if isinstance(document, list) else keys.values()
    is_via = "_via_img_metadata" in keys or any(isinstance(entry, dict) and "regions" in entry for entry in entries)
    return "via" if is_via else None


def require_kind(document: Json, wanted: str, path: str) -> None:
    """Refuse a JSON document of another format."""
    kind = kind_of(document)
    if kind == wanted:
        return
    names = {"coco": "COCO", "labelme": "labelme", "via": "VIA"}
    if kind is not None:
        cause, fix = f"It looks like {names[kind]}, not {names[wanted]}.", f"Set `format: {kind}`."
    else:
        has = (
            f"the keys {first_few(list(document), 5)}" if isinstance(document, dict) else f"a {type(document).__name__}"
        )
        cause, fix = f"It is not a {names[wanted]} file: it has {has}.", "Point `annotations` at the annotations."
        if isinstance(document, dict) and {"project", "metadata", "file"} <= document.keys():
            cause, fix = "It is a project of VIA 3, which is not read.", "Export it as COCO, or use VIA 2."
    raise bad_data("wrong-format", path, cause, fix)


def pair_images(
    source: SourceKeys, path: str, named: Iterable[tuple[str, Item]], merge: Callable[[Item, Item], Item]
) -> tuple[list[tuple[str, Item]], list[Finding]]:
    """The split's `(image path, item)`, sorted, for the file's `(image name, item)`.

    `merge` joins the items of an image that is named twice. An image that is not found keeps the path where it
    was expected, so that loading it, and validation, report it.
    """
    pattern = source.images or os.path.dirname(path)
    given = source.locate(pattern)
    found, findings = discovery.images_in(source, pattern)
    index, folder = discovery.ImageIndex(found), os.path.dirname(found[0]) if found else given
    items: dict[str, Item] = {}
    missing = []
    for name, item in named:
        image = _below(given if os.path.isdir(given) else folder, name) if "/" in name or "\\" in name else None
        if image is None:
            position = index.find(name)
            image = os.path.join(folder, name.replace("\\", "/")) if position is None else found[position]
            missing += [name] if position is None else []
        items[image] = merge(items[image], item) if image in items else item
    if not items:
        raise source.error(f"{path} names no image. Export it again, or correct `annotations`.")
    if len(missing) >= len(items) and not any(map(os.path.exists, items)):
        tried = f"It names {missing[0]!r}, and {next(iter(items))} was tried.{index.hint(missing[0])}"
        raise source.error(f"No image that {path} names is under `images`. {tried} Correct `root` or `images`.")
    outside, notes = discovery.outside_images(source, sorted(items))
    paths = sorted(items.keys() - outside)
    findings += notes + unannotated([image for image in found if image not in items], path)
    return [(paths[position], items[paths[position]]) for position in discovery.choose(source, paths)], findings


def _below(folder: str, name: str) -> str | None:
    path = os.path.normpath(os.path.join(folder, name.replace("\\", "/")))
    return path if os.path.isfile(path) else None


def unannotated(images: Sequence[str], annotations: str) -> list[Finding]:
    """One warning for the images that no annotation names."""
    cause = f"These images have no annotation there, and are left out: {first_few([*map(os.path.basename, images)])}."
    fix = "Nothing is needed if they belong to another split; else annotate them."
    return [Finding(WARNING, "unannotated-image", annotations, cause, fix)] if images else []


def listed_twice(path: str, name: str) -> DataError:
    """The error for an image with two sets of annotations."""
    cause = f"It annotates the image {name!r} twice."
    return bad_data("duplicate-entry", path, cause, "Remove one entry, or rename one of two images with that name.")
