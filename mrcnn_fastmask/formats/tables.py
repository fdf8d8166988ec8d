"""What the formats share in which one file annotates many images."""

from __future__ import annotations

import hashlib
import marshal
import os
import zlib
from typing import Callable, Iterable, Sequence, TypeVar

from ..core import DataError, Finding, Json, bad_data, limits
from ..io import files
from . import choosing, discovery
from .choosing import folders_of
from .discovery import STEM
from .drawn import ShapeRecord
from .keys import SourceKeys

Item = TypeVar("Item")

_LARGE_BYTES = 1 << 16


def pack(value: Json) -> bytes:
    """Parsed JSON in a quarter of the memory. Version 2 of marshal gives equal values equal bytes, on any Python."""
    return marshal.dumps(value, 2)


class TableRecord(ShapeRecord):
    """An image with its own part of the file, so that a worker needs no more, and an edit renders it alone."""

    __slots__ = ("_digest", "_packed", "_packed_digest")

    def __init__(
        self, source: SourceKeys, image: str, annotation: str, digest: bytes, packed: bytes, image_id: object = None
    ) -> None:
        super().__init__(source, image, annotation, image_id)
        self._digest, self._packed = digest, packed
        # Each tile of a crowded image asks for the fingerprint, and must not pay for all the others.
        self._packed_digest = hashlib.sha256(packed).digest() if len(packed) > _LARGE_BYTES else b""

    @property
    def path(self) -> str:
        return self.image

    @property
    def table_digest(self) -> bytes:
        return self._digest

    def inputs(self) -> Sequence[str]:
        return ()

    def fingerprint(self) -> bytes:
        return super().fingerprint() + (self._packed_digest or self._packed)

    def dependencies(self) -> tuple[object, Sequence[str]]:
        settings, paths = super().dependencies()
        return (settings, zlib.crc32(self._packed)), (*paths, self.annotation)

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


def pair_images(
    source: SourceKeys, path: str, named: Iterable[tuple[str, Item]], merge: Callable[[Item, Item], Item]
) -> tuple[list[tuple[str, Item]], list[Finding]]:
    """The split's `(image path, item)`, sorted, for the file's `(image name, item)`.

    `merge` joins the items of an image that is named twice. An image that is not found keeps the path where it
    was expected, so that loading it, and validation, report it.
    """
    entries = list(named)
    if not entries:
        raise source.error(f"{path} names no image. Export it again, or correct `annotations`.")
    places = _Places(source, path, [name for name, _ in entries])
    items: dict[str, Item] = {}
    for name, item in entries:
        image = places.of_name[name]
        items[image] = merge(items[image], item) if image in items else item
    outside = places.elsewhere | discovery.outside_images(source, items)
    paths = sorted(items.keys() - outside - places.of_neighbours)
    if places.found.isdisjoint(paths) and not any(map(os.path.exists, paths)):
        name = entries[0][0]
        tried = f"It names {name!r}, and {places.of_name[name]} was tried.{places.index.hint(name)}"
        tried = f"It names {name!r}, which is {places.of_name[name]}." if places.of_name[name] in outside else tried
        raise source.error(f"No image that {path} names is under `images`. {tried} Correct `root` or `images`.")
    findings = places.findings + discovery.left_outside(source, outside - places.of_neighbours)
    findings += discovery.unannotated(sorted(places.found - items.keys()), path)
    return [(paths[position], items[paths[position]]) for position in choosing.choose(source, paths)], findings


class _Places:
    """Where the images are that a file names. Folders in a name are often stale, and must never lead to another image.

    Attributes:
        of_name: The path of each name; where it was expected, if there is no such file.
        elsewhere: Those paths that are there, and are not under `images`.
        of_neighbours: Those that another source of the config has.
    """

    def __init__(self, source: SourceKeys, path: str, names: Sequence[str]) -> None:
        patterns = source.images or [os.path.dirname(path)]
        pictures, self.findings = discovery.pictures_in(source, patterns)
        self._paths = [picture.path for picture in pictures]
        self._stems = {picture.stem: picture.path for picture in pictures} if STEM in "".join(patterns) else {}
        self.found, self.index = set(self._paths), choosing.ImageIndex(self._paths)
        self._bases = [discovery.base_of(source, pattern) for pattern in patterns]
        self._others = [source.root, os.path.dirname(path), *map(os.path.dirname, self._bases)]
        self._home = os.path.dirname(self._paths[0]) if self._paths else source.locate(patterns[0])
        self.elsewhere: set[str] = set()
        self.of_neighbours: set[str] = set()
        self._find_at_neighbours = choosing.neighbours_finder(source)
        self._stale: dict[str, str] = {}  # names that were found although their folders lead nowhere
        self._are_folders_meant = False
        self.of_name = {name: self._place(name.replace("\\", "/")) for name in names}
        spellings: dict[str, str] = {}
        for name in names if self._stale else ():
            image = self._stale.get(name.replace("\\", "/"))
            if image is not None and self._are_folders_meant:
                self.of_name[name] = os.path.join(self._home, name.replace("\\", "/"))
            elif image is not None and folders_of(spellings.setdefault(image, name))[-1] != folders_of(name)[-1]:
                cause = f"It names both {spellings[image]!r} and {name!r}, and `images` has only {image}."
                raise bad_data("ambiguous-image", path, cause, "Point `images` at the folder that holds those folders.")

    def _place(self, name: str) -> str:
        folders = folders_of(name) if "/" in name else ()
        below = self._first(self._bases, name) if "/" in name else None
        if below is not None:
            self._are_folders_meant |= bool(folders)
            return below
        position = self.index.find(name)
        image = self._stems.get(name) if position is None else self._paths[position]
        if folders:
            named = self._first(self._others, name)
            if named is not None and not (image and files.is_copy(named, image)):
                self.elsewhere.add(named)
                return named
            if image is not None and folders[-1:] != folders_of(image)[-1:] and named is None:
                self._stale[name] = image
            self._are_folders_meant |= image is not None and folders[-1:] == folders_of(image)[-1:]
        return image or self._at_neighbours(name) or os.path.join(self._home, name)

    def _at_neighbours(self, name: str) -> str | None:
        path = self._find_at_neighbours(name)
        self.of_neighbours.update(filter(None, [path]))
        return path

    def _first(self, folders: Sequence[str], name: str) -> str | None:
        return discovery.by_end_of_path(folders, name, self.found)


def listed_twice(path: str, name: str) -> DataError:
    """The error for an image with two sets of annotations."""
    cause = f"It annotates the image {name!r} twice."
    return bad_data("duplicate-entry", path, cause, "Remove one entry, or rename one of two images with that name.")
