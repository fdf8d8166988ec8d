"""`labelme`: a JSON file for each image, which may hold the image too."""

from __future__ import annotations

import base64
import collections
import contextlib
import dataclasses
import functools
import os
import posixpath
import re
from typing import NamedTuple, Sequence

from ..core import INFO, WARNING, ConfigError, DataError, Finding, Floats, Json, Patch, Photo, bad_data
from ..core.labels import fold
from ..io import files, images, photos, text
from . import choosing, discovery, embedded, kinds, writing
from .drawn import Annotation, Part, Shape, ShapeRecord, label_text, parsing, score_of, stated_size, without
from .keys import SourceKeys
from .labelme_shapes import Canvas
from .record import Listing, version_of

KEYS = ()
_X_ANYLABELING_KEYS = frozenset({"attributes", "difficult", "direction", "kie_linking"})
_HOLES = ("_background_", "__background__")


class _Summary(NamedTuple):
    """All of a file but its shapes and its image."""

    image_path: str
    embeds_image: bool
    stated: tuple[int, int] | None
    usual_frame: str | None


def _document(path: str, encoding: str | None) -> Json:
    document: Json = text.read_json(path, encoding)
    kinds.require(document, "labelme", path)
    return document


@files.cached_until_changed
def _summary_of(path: str, encoding: str | None) -> _Summary:
    document = _document(path, encoding)
    with parsing(path):
        return _Summary(
            str(document.get("imagePath") or "").replace("\\", "/"),
            bool(document.get("imageData")),
            stated_size(document.get("imageHeight"), document.get("imageWidth")),
            _usual_frame(document),
        )


def _usual_frame(document: Json) -> str | None:
    """Three tools write this format, and their version numbers overlap.

    AnyLabeling (0.x) shows photos upright, and so does labelme from 3.7. X-AnyLabeling stopped doing so in 2.3.5.
    """
    version = [int(number) for number in re.findall(r"[0-9]{1,9}", str(document.get("version") or ""))]
    is_x = any(not _X_ANYLABELING_KEYS.isdisjoint(shape) for shape in document["shapes"] or ())
    if version >= [2, 3, 5]:
        return "stored" if is_x or version < [3, 7] else "upright"
    return "upright" if [0, 1] <= version < [1] and not is_x else None


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    pattern = source.required("annotations", "labels")
    found = discovery.find_files(source, pattern) if source.sample is None else sorted(source.sample)
    paths = [path for path in found if discovery.extension_of(path) == ".json"]
    if not paths:
        raise source.error(f"`annotations` finds no JSON file at {source.locate(pattern)}. Correct it or `root`.")
    finder = _Finder(source)
    records, errors = [], []
    for path in paths:
        try:
            summary = _summary_of(path, source.encoding)
            image = finder.image_for(path, summary)
            records.append(LabelmeFile(source, image, path, (), finder.namesakes.get(path), summary.image_path))
        except DataError as error:  # it comes up again when this file is loaded, and the others go on
            errors.append(error)
            if error.findings[0].code == "wrong-format":
                finder.findings.append(error.findings[0]._replace(severity=WARNING, fix="It is left out."))
                continue
            records.append(LabelmeFile(source, os.path.splitext(path)[0] + ".jpg", path, error.findings))
    if errors and not finder.claims:
        raise errors[0]
    records = sorted(map(finder.unless_shared, records), key=lambda record: record.image)
    findings = finder.findings + finder.unannotated({record.file for record in records}, source.locate(pattern))
    records = [record for record in records if record.image not in finder.of_neighbours]
    outside = discovery.outside_images(source, (record.image for record in records))
    records = [record for record in records if record.image not in outside]
    # A list may name the JSON files, whose stems stay right when imagePath does not.
    chosen = choosing.choose(source, [record.image for record in records], [record.annotation for record in records])
    below = [f"{pattern}/*/{discovery.FOLDER}/{discovery.STEM}.json"] * os.path.isdir(source.locate(pattern))
    findings += discovery.left_outside(source, outside)
    return Listing([records[position] for position in chosen], findings, templates=below)


class _Finder:
    """imagePath is relative to the JSON file and often stale, so it is also tried under `images` or beside it."""

    def __init__(self, source: SourceKeys) -> None:
        has_photos = any(discovery.extension_of(path) != ".json" for path in source.sample or ())
        self._source = source if has_photos else dataclasses.replace(source, sample=None)
        self._bases = [discovery.base_of(source, pattern) for pattern in source.images]
        self.findings: list[Finding] = []
        self.claims: dict[str, list[str]] = collections.defaultdict(list)  # the files that annotate each image
        self.namesakes: dict[str, str] = {}  # by JSON file, for those that embed an image whose own file is gone
        self.of_neighbours: set[str] = set()  # images that another source of the config has
        self._find_at_neighbours = choosing.neighbours_finder(source)
        self._folders: dict[Sequence[str], tuple[list[str], choosing.ImageIndex]] = {}
        if source.images:
            self._remember(source.images, *discovery.find_pictures(self._source))

    def _remember(self, patterns: Sequence[str], pictures: Sequence[discovery.Picture], found: list[Finding]) -> None:
        paths = [picture.path for picture in pictures]
        self._folders[patterns] = paths, choosing.ImageIndex(paths)
        self.findings += found

    def _look_up(self, folder: str, name: str) -> str | None:
        patterns = self._source.images or (folder,)
        if patterns not in self._folders:
            self._remember(patterns, *discovery.pictures_in(self._source, patterns))
        found, index = self._folders[patterns]
        try:
            position = index.find(name)
        except DataError:  # several have that name: the folders may mirror those of the JSON files
            position = index.find(f"{folder}/{name.rpartition('/')[2]}")
            if position is None:
                raise
        return None if position is None else found[position]

    def image_for(self, path: str, summary: _Summary) -> str:
        image = self._find(path, summary)
        self.claims[path if summary.embeds_image else image].append(path)
        return image

    def _find(self, path: str, summary: _Summary) -> str:
        folder, stem = os.path.dirname(path), files.stem_of(path)
        stated = os.path.normpath(os.path.join(folder, summary.image_path or f"{stem}.jpg"))
        if self._bases and not os.path.isfile(stated):
            tops = [*self._bases, *map(os.path.dirname, self._bases)]
            stated = (
                discovery.by_end_of_path(tops, summary.image_path) if "/" in summary.image_path else None
            ) or stated
            home = os.path.join(os.path.dirname(stated), "")
            is_lost = "/" in summary.image_path and os.path.isdir(home) and not os.path.isfile(stated)
            if is_lost and any(home.startswith(os.path.join(base, "")) and home[:-1] != base for base in self._bases):
                return stated  # its folder is one of `images`, so a namesake in another is another photo
        exists = os.path.isfile(stated)
        named = self._look_up(folder, stated) if exists else None
        named = named or self._look_up(folder, summary.image_path)
        if exists and named and self._source.images and named != stated and not files.is_copy(named, stated):
            cause = f"Its imagePath leads to {stated}, but `images` has another picture of that name, {named}."
            raise bad_data("ambiguous-image", path, cause, "Correct imagePath, or `images`.")
        if self._source.images and named is None and self._look_up(folder, stem) is None:
            theirs = self._find_at_neighbours(stated) or self._find_at_neighbours(stem)
            if theirs is not None and (not exists or files.is_copy(theirs, stated)):
                self.of_neighbours.add(theirs)
                return theirs
        named = (named if self._source.images else None) or (stated if exists else named)
        if named is None:
            cause = f"Its imagePath, {summary.image_path!r}, leads to no file."
            fix = "Nothing is needed if it holds the image, or if one has its name."
            self.findings.append(Finding(INFO, "stale-image-path", path, cause, fix))
        if summary.embeds_image:
            with contextlib.suppress(DataError):  # several have that stem
                self.namesakes[path] = named or self._look_up(folder, stem) or stated
            return named or stated
        namesake = None if named and fold(files.stem_of(named)) == fold(stem) else self._look_up(folder, stem)
        if named and namesake:
            cause = f"Its imagePath leads to {named}, but its own name to {namesake}."
            raise bad_data("ambiguous-image", path, cause, "Correct imagePath, or rename the JSON file.")
        return named or namesake or stated

    def unless_shared(self, record: LabelmeFile) -> LabelmeFile:
        """The record, with an error if another file annotates its image too, since each would then lack objects."""
        others = [path for path in self.claims.get(record.image, ()) if path != record.annotation]
        if not others or record.annotation not in self.claims[record.image] or not os.path.isfile(record.image):
            return record
        cause = f"It annotates {record.image}, and so does {others[0]}."
        error = bad_data(
            "duplicate-entry", record.annotation, cause, "Correct its imagePath, or remove one of the two."
        )
        return LabelmeFile(record.source, record.image, record.annotation, error.findings)

    def unannotated(self, used: set[str], annotations: str) -> list[Finding]:
        stems = set(map(files.stem_of, used))
        found = (image for paths, _ in self._folders.values() for image in paths)
        return discovery.unannotated([image for image in found if files.stem_of(image) not in stems], annotations)


class LabelmeFile(ShapeRecord):
    """One JSON file. Its imageData is what was annotated, so a file is used only if it shows the same."""

    __slots__ = ("_errors", "_image_path", "file")
    RENDERER = "labelme 3"

    def __init__(
        self,
        source: SourceKeys,
        image: str,
        annotation: str,
        errors: Sequence[Finding] = (),
        namesake: str | None = None,
        image_path: str = "",
    ) -> None:
        super().__init__(source, image, annotation, files.stem_of(annotation))
        self._errors, self.file, self._image_path = errors, namesake or image, image_path

    def _summary(self) -> _Summary:
        if self._errors:  # which image it belongs to was never settled
            raise DataError(*self._errors)
        summary = _summary_of(self.annotation, self.source.encoding)
        if (
            summary.image_path != self._image_path
            and not summary.embeds_image
            and not self._is_named(summary.image_path)
        ):
            cause = f"It was edited, and its imagePath is now {summary.image_path!r}, not {self.image}."
            raise bad_data("ambiguous-image", self.annotation, cause, "Load the dataset again.")
        return summary

    def _is_named(self, image_path: str) -> bool:
        """Whether a new imagePath still means this photo, as when labelme has corrected a stale one."""
        stated = os.path.join(os.path.dirname(self.annotation), image_path)
        if os.path.isfile(stated):
            return files.is_copy(stated, self.image)
        return fold(files.stem_of(stated)) == fold(files.stem_of(self.image))

    def settings(self) -> object:
        return self.source.encoding, version_of("PIL")

    def dependencies(self) -> tuple[object, Sequence[str]]:
        settings, paths = super().dependencies()
        return (settings, self._errors, self._image_path), (*paths, self.file)

    def described_photo(self) -> object:
        return None if self._image_file()[1] else self.header()  # else the file's digest covers it

    def header(self) -> images.Header:
        path, extract = self._image_file()
        return photos.header(path, extract) if extract else photos.header(path)

    def _image_file(self) -> tuple[str, _Embedded | None]:
        summary, copy = self._summary(), _Embedded(self.annotation, self.source.encoding)
        if not summary.embeds_image:
            return self.image, None
        if summary.stated is not None and os.path.isfile(self.file):
            with contextlib.suppress(DataError):  # a script that resizes the photo and the shapes forgets the copy
                sizes = [
                    sorted(header[:2]) for header in (photos.header(self.file), photos.header(self.annotation, copy))
                ]
                if sizes[0] == sorted(summary.stated) != sizes[1]:
                    return self.file, None
        return self.annotation, copy

    def stated_shape(self) -> tuple[int, int] | None:
        return self._summary().stated

    def usual_frame(self) -> str | None:
        return self._summary().usual_frame

    def photo(self) -> Photo:
        path, extract = self._image_file()
        header = self.header()
        upright = self.is_upright(header, self.stated_shape()) if extract or header.orientation != 1 else True
        photo = Photo(path, upright, extract, self.source.photo_bands)
        return (extract and embedded.original_of(photo, self.file)) or photo

    def read(self) -> Annotation:
        stated, canvas = self.stated_shape(), Canvas(self.annotation)
        groups: dict[tuple[str, object], list[tuple[Part | None, int]]] = collections.defaultdict(list)
        holes: list[Part] = []  # labelme paints shapes in their order, so `_background_` erases the earlier ones
        notes: dict[str, Finding] = {}
        scores: dict[tuple[str, object], float | None] = {}
        for index, shape in enumerate(_document(self.annotation, self.source.encoding)["shapes"] or ()):
            label, group, part = label_text(shape["label"]), shape.get("group_id"), canvas.part(shape)
            if fold(label) in _HOLES and part is not None:
                holes.append(part._replace(draw=functools.lru_cache(maxsize=1)(part.draw)))
                continue
            if isinstance(group, str) and group.lower() in ("null", "none", ""):
                cause = f"A group_id is the text {group!r}. It is read as no group, where labelme would join them."
                notes[group], group = Finding(WARNING, "text-group-id", "", cause, "Write null, without quotes."), None
            key: tuple[str, object] = (label, index if group is None else str(group))
            groups[key].append((part, len(holes)))
            scores.setdefault(key, score_of(shape.get("score")))
        found = []
        for key, members in groups.items():
            parts = [without(part, holes[earlier:]) for part, earlier in members if part is not None]
            skipped = "a shape of loose or too few points" * (len(parts) < len(members))
            found.append(Shape(key[0], parts, skipped=skipped, score=scores[key]))
        return Annotation(found, stated, list(notes.values()), holes)


@dataclasses.dataclass(frozen=True)
class _Embedded:
    """A function that gives a file's imageData. Two for one file are equal, so its header is read once."""

    path: str
    encoding: str | None

    def __call__(self) -> bytes:
        document = _document(self.path, self.encoding)
        with parsing(self.path, "imageData: "):
            return base64.b64decode(document["imageData"].rpartition(",")[2])  # web tools write a data: URL


class Writer(writing.Writer):
    """Each file lies in `images`, where labelme looks for it. The parts of an instance share a `group_id`."""

    HAS_SCORES = HAS_SHAPES = True

    def add(self, image: writing.Annotated) -> object:
        instances, canvas, shapes = image.instances, Canvas(image.photo), []

        def draw(ring: Floats) -> Patch | None:
            part = canvas.part({"points": ring})
            return part and part.draw(instances.shape)

        columns = (self.names(instances), instances.patches(), self.outlines(image, draw), writing.scores_of(instances))
        for number, (label, patch, drawn, score) in enumerate(zip(*columns), 1):
            if fold(label) in _HOLES:
                raise ConfigError(f"To labelme, {label!r} means no object. Rename the class, or save another format.")
            rings = drawn or self.traced(patch, draw)
            group = number if len(rings) > 1 else None
            shapes += [
                {
                    "label": label,
                    **score,
                    "points": writing.numbers(ring),
                    "group_id": group,
                    "shape_type": "polygon",
                    "flags": {},
                }
                for ring in rings
            ]
        document: Json = {
            "version": "5.0.1",
            "flags": {},
            "shapes": shapes,
            "imagePath": image.photo if os.path.isabs(image.photo) else posixpath.relpath(image.photo, "images"),
            "imageData": None,
            "imageHeight": instances.shape[0],
            "imageWidth": instances.shape[1],
        }
        self.put(f"images/{image.stem}.json", writing.json_bytes(document))
        return None

    def finish(self, rows: Sequence[Json], has_photos: bool) -> dict[str, Json]:
        return {"annotations": "images"}
