"""`labelme`: a JSON file for each image, which may hold the image too."""

from __future__ import annotations

import base64
import collections
import dataclasses
import os
import re
from typing import NamedTuple, Sequence

from ..core import INFO, WARNING, DataError, Finding, Json, Photo, bad_data
from ..io import files, images, text
from . import discovery, tables
from .drawn import Annotation, Shape, ShapeRecord, label_text, parsing, stated_size
from .keys import SourceKeys
from .labelme_shapes import Canvas
from .record import Listing, version_of

KEYS = ()


class _Summary(NamedTuple):
    """All of a file but its shapes and its image."""

    image_path: str
    embeds_image: bool
    stated: tuple[int, int] | None
    usual_frame: str


def _document(path: str, encoding: str | None) -> Json:
    document: Json = text.read_json(path, encoding)
    tables.require_kind(document, "labelme", path)
    return document


@files.cached_until_changed
def _summary_of(path: str, encoding: str | None) -> _Summary:
    document = _document(path, encoding)
    with parsing(path):
        version = [int(number) for number in re.findall(r"[0-9]{1,9}", str(document.get("version") or ""))]
        return _Summary(
            str(document.get("imagePath") or "").replace("\\", "/"),
            bool(document.get("imageData")),
            stated_size(document.get("imageHeight"), document.get("imageWidth")),
            "upright" if version >= [3, 7] else "stored",
        )


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    pattern = source.required("annotations", "labels")
    paths = [path for path in discovery.find_files(source, pattern) if discovery.extension_of(path) == ".json"]
    if not paths:
        raise source.error(f"`annotations` finds no JSON file at {source.locate(pattern)}. Correct it or `root`.")
    finder = _Finder(source)
    records, errors = [], []
    for path in paths:
        try:
            records.append(LabelmeFile(source, finder.image_for(path, _summary_of(path, source.encoding)), path))
        except DataError as error:  # it comes up again when this file is loaded, and the others go on
            errors.append(error)
            if error.findings[0].code == "wrong-format":
                finder.findings.append(error.findings[0]._replace(severity=WARNING, fix="It is left out."))
                continue
            records.append(LabelmeFile(source, os.path.splitext(path)[0] + ".jpg", path, error.findings))
    if len(errors) == len(paths):
        raise errors[0]
    records.sort(key=lambda record: record.image)
    findings = finder.findings + finder.unannotated({record.image for record in records}, source.locate(pattern))
    outside, notes = discovery.outside_images(source, (record.image for record in records))
    records = [record for record in records if record.image not in outside]
    # A list may name the JSON files, whose stems stay right when imagePath does not.
    chosen = discovery.choose(source, [record.image for record in records], [record.annotation for record in records])
    return Listing([records[position] for position in chosen], findings + notes)


class _Finder:
    """imagePath is relative to the JSON file and often stale, so it is also tried under `images` or beside it."""

    def __init__(self, source: SourceKeys) -> None:
        self._source = source
        self.findings: list[Finding] = []
        self._folders: dict[str, tuple[list[str], discovery.ImageIndex]] = {}
        if source.images is not None:
            discovery.find_images(source)

    def _look_up(self, folder: str, name: str) -> str | None:
        pattern = self._source.images or folder
        if pattern not in self._folders:
            found, findings = discovery.images_in(self._source, pattern)
            self._folders[pattern] = found, discovery.ImageIndex(found)
            self.findings += findings
        found, index = self._folders[pattern]
        position = index.find(name)
        return None if position is None else found[position]

    def image_for(self, path: str, summary: _Summary) -> str:
        folder, stem = os.path.dirname(path), files.stem_of(path)
        stated = os.path.normpath(os.path.join(folder, summary.image_path or f"{stem}.jpg"))
        exists = os.path.isfile(stated)
        named = self._look_up(folder, summary.image_path)
        named = (named or (stated if exists else None)) if self._source.images else (stated if exists else named)
        if named is None:
            cause = f"Its imagePath, {summary.image_path!r}, leads to no file."
            fix = "Nothing is needed if it holds the image, or if one has its name."
            self.findings.append(Finding(INFO, "stale-image-path", path, cause, fix))
        if summary.embeds_image:
            return named or stated
        namesake = None if named and files.stem_of(named) == stem else self._look_up(folder, stem)
        if named and namesake:
            cause = f"Its imagePath leads to {named}, but its own name to {namesake}."
            raise bad_data("ambiguous-image", path, cause, "Correct imagePath, or rename the JSON file.")
        return named or namesake or stated

    def unannotated(self, used: set[str], annotations: str) -> list[Finding]:
        stems = set(map(files.stem_of, used))
        found = (image for paths, _ in self._folders.values() for image in paths)
        return tables.unannotated([image for image in found if files.stem_of(image) not in stems], annotations)


class LabelmeFile(ShapeRecord):
    """One JSON file. Its imageData is what was annotated, so that comes before any file."""

    __slots__ = ("_errors",)
    RENDERER = "labelme 1"

    def __init__(self, source: SourceKeys, image: str, annotation: str, errors: Sequence[Finding] = ()) -> None:
        super().__init__(source, image, annotation)
        self._errors = errors

    @property
    def id(self) -> object:
        return files.stem_of(self.annotation)

    def _summary(self) -> _Summary:
        if self._errors:  # which image it belongs to was never settled
            raise DataError(*self._errors)
        return _summary_of(self.annotation, self.source.encoding)

    def settings(self) -> object:
        return self.source.encoding, version_of("PIL")

    def described_photo(self) -> object:
        return None if self._summary().embeds_image else self.header()  # else the file's digest covers it

    def header(self) -> images.Header:
        path, extract = self._image_file()
        return images.header(path, extract) if extract else images.header(path)

    def _image_file(self) -> tuple[str, _Embedded | None]:
        is_embedded = self._summary().embeds_image
        return (
            (self.annotation, _Embedded(self.annotation, self.source.encoding)) if is_embedded else (self.image, None)
        )

    def stated_shape(self) -> tuple[int, int] | None:
        return self._summary().stated

    def usual_frame(self) -> str:
        return self._summary().usual_frame

    def photo(self) -> Photo:
        path, extract = self._image_file()
        return Photo(path, self.is_upright(self.header(), self.stated_shape()), extract) if extract else super().photo()

    def read(self) -> Annotation:
        stated, canvas = self.stated_shape(), Canvas(self.annotation)
        groups: dict[tuple[str, object], list[Json]] = collections.defaultdict(list)
        notes = {}
        for index, shape in enumerate(_document(self.annotation, self.source.encoding)["shapes"] or ()):
            group = shape.get("group_id")
            if isinstance(group, str) and group.lower() in ("null", "none", ""):
                cause = f"A group_id is the text {group!r}. It is read as no group, where labelme would join them."
                notes[group], group = Finding(WARNING, "text-group-id", "", cause, "Write null, without quotes."), None
            groups[label_text(shape["label"]), index if group is None else str(group)].append(shape)
        found = []
        for (label, _), members in groups.items():
            parts = list(filter(None, map(canvas.part, members)))
            found.append(Shape(label, parts, skipped="a shape with too few points" * (len(parts) < len(members))))
        return Annotation(found, stated, list(notes.values()))


@dataclasses.dataclass(frozen=True)
class _Embedded:
    """A function that gives a file's imageData. Two for one file are equal, so its header is read once."""

    path: str
    encoding: str | None

    def __call__(self) -> bytes:
        document = _document(self.path, self.encoding)
        with parsing(self.path, "imageData: "):
            return base64.b64decode(document["imageData"].rpartition(",")[2])  # web tools write a data: URL
