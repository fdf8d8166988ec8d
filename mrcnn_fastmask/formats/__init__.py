"""Annotation formats. Each lists light records without opening pixels, and renders one on request."""

from __future__ import annotations

import functools
import importlib
import os
from types import ModuleType
from typing import Mapping, Sequence, cast

from ..core import ConfigError, DataError, FastMaskError, Finding, did_you_mean
from ..core.labels import IGNORE_LABEL, fold
from ..io import files
from . import choosing, leftovers
from .keys import SourceKeys, is_unset, parse_source
from .record import CategoryId, Listing
from .writing import Writer

NAMES = (
    *("label_image", "mask_files", "voc", "voc_xml", "csv", "labelme", "via", "coco", "yolo"),
    *("panoptic", "cityscapes", "geojson", "supervisely", "imagej"),
)
WRITTEN = ("coco", "labelme", "via", "yolo", "label_image", "mask_files", "csv")
NAMING_THEIR_IMAGES = ("labelme", "via", "coco", "csv", "panoptic")
_COMMON_KEYS = (
    "format source root images annotations list fraction classes aliases ignore encoding orientation bands image_range"
)


def _module(name: object, origin: str) -> ModuleType:
    if name not in NAMES:
        found = "`format` is missing." if is_unset(name) else f"Unknown format {name!r}."
        raise ConfigError(f"{origin}: {found}{did_you_mean(str(name), NAMES)} Use one of: {', '.join(NAMES)}.")
    return importlib.import_module(f"{__name__}.{name}")


def keys_of(name: object, origin: str) -> frozenset[str]:
    """The keys that a source in this format may have."""
    return frozenset([*_COMMON_KEYS.split(), *_module(name, origin).KEYS])


def writer_of(name: str) -> type[Writer]:
    """That of one of `WRITTEN`."""
    return cast("type[Writer]", _module(name, "save").Writer)


def describe(keys: Mapping[str, object], origin: str, base: str = ".") -> SourceKeys:
    """The source that `keys` describe, checked against its format."""
    source = parse_source(keys, origin, base)
    allowed = keys_of(source.format, origin)
    for key, value in keys.items():
        if key not in allowed and not is_unset(value):
            raise source.error(f"`{key}` means nothing to the {source.format} format. Remove it.")
    return source


def register(source: SourceKeys) -> Listing:
    """Find the source's images and annotations."""
    module, path = _module(source.format, source.origin), source.locate(source.annotations or ".")
    table = [path] if os.path.isfile(path) else []  # a file of many images may be saved while it is read
    return files.unchanged_during(lambda: cast(Listing, module.register(source)), bytes, path, lambda: table)[1]


def categories(source: SourceKeys) -> Mapping[CategoryId, str]:
    """`register(source).categories`, without the rest of that work."""
    read = getattr(_module(source.format, source.origin), "categories", None)
    return {} if read is None else dict(read(source))


def unused_files(sources: Sequence[SourceKeys], others: Sequence[SourceKeys]) -> list[Finding]:
    """Warnings for the annotations and the images in subfolders that these sources pass over, and `others` do too."""

    @functools.lru_cache(maxsize=None)
    def whole(source: SourceKeys) -> Listing:
        try:
            return register(source.whole())
        except FastMaskError:  # its images have gone since, which their own errors say
            return Listing([])

    def find(source: SourceKeys, users: Sequence[SourceKeys]) -> list[Finding]:
        return list(
            leftovers.findings(source, whole(source).templates, [r for user in users for r in whole(user).records])
        )

    suspects = [
        source
        for source in sources
        if source.format not in NAMING_THEIR_IMAGES or _has_subfolders(source)
        if whole(source).records and find(source, [source])
    ]
    return [finding for source in suspects for finding in find(source, [*sources, *others])]


def _has_subfolders(source: SourceKeys) -> bool:
    paths = map(source.locate, (*source.images, source.annotations or "."))
    return any(next(os.walk(path), ("", [], []))[1] for path in paths)


def require_own_annotations(source: SourceKeys, listing: Listing, others: Sequence[SourceKeys]) -> None:
    """Refuse an annotation that reaches a photo of this source, and another of that name in one of `others`."""
    if source.annotations is None or source.format in ("csv", "via"):  # those have no ids to tell entries apart by
        return
    for other in (other for other in others if (other.root, other.images) != (source.root, source.images)):
        try:
            theirs = {(record.annotation, record.id): record.image for record in register(other).records}
        except FastMaskError:  # loading that split says why
            continue
        for record in listing.records:
            twin = theirs.get((record.annotation, record.id), record.image)
            is_shared = twin != record.image and not files.is_copy(twin, record.image)
            if is_shared and (os.path.exists(record.annotation) or (source.format != "yolo" and record.inputs())):
                raise DataError(choosing.same_stem(record.image, twin))


def default_classes(source: SourceKeys, table: Mapping[CategoryId, str]) -> tuple[str, ...]:
    """The distinct names of a category table, after `aliases` and without `ignore` and the background."""
    ignored = {"_background_", "__background__", IGNORE_LABEL, *map(fold, source.ignore)}
    aliases = {fold(label): name for label, name in source.aliases.items()}
    return tuple(dict.fromkeys(aliases.get(fold(name), name) for name in table.values() if fold(name) not in ignored))
