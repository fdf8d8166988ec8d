"""Annotation formats. Each lists light records without opening pixels, and renders one on request."""

from __future__ import annotations

import dataclasses
import importlib
import os
import re
from types import ModuleType
from typing import Mapping, cast

from ..core import WARNING, ConfigError, FastMaskError, Finding, did_you_mean
from ..core.labels import IGNORE_LABEL, fold
from ..io import files
from .discovery import STEM, find_files
from .keys import SourceKeys, is_unset, parse_source
from .record import CategoryId, Listing

_IS_A_LIST = re.compile(r"(classes|train|val|test)\.txt$")
NAMES = ("label_image", "mask_files", "voc", "voc_xml", "csv", "labelme", "via", "coco", "yolo")
_COMMON_KEYS = (
    "format source root images annotations list fraction classes aliases ignore encoding orientation image_range"
)


def _module(name: object, origin: str) -> ModuleType:
    if name not in NAMES:
        found = "`format` is missing." if is_unset(name) else f"Unknown format {name!r}."
        raise ConfigError(f"{origin}: {found}{did_you_mean(str(name), NAMES)} Use one of: {', '.join(NAMES)}.")
    return importlib.import_module(f"{__name__}.{name}")


def keys_of(name: object, origin: str) -> frozenset[str]:
    """The keys that a source in this format may have."""
    return frozenset([*_COMMON_KEYS.split(), *_module(name, origin).KEYS])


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


def unused_annotations(source: SourceKeys) -> list[Finding]:
    """A warning for each file that fits the template of `annotations`, and that no image of any split asks for."""
    if STEM not in (source.annotations or "") or source.format in ("labelme", "via", "coco", "csv"):
        return []
    try:
        records = register(dataclasses.replace(source, list=None, fraction=None)).records
    except FastMaskError:  # its images have gone since, which their own errors say
        return []
    used = {path for record in records for path in (record.image, *record.inputs())}
    pattern = re.sub(r"\*+", "*", str(source.annotations).replace(STEM, "*"))
    others = [path for path in find_files(source, pattern) if path not in used and not os.path.isdir(path)]
    cause, fix = "It belongs to no image, so it is not used.", "Restore the image, or give the two the same stem."
    return [Finding(WARNING, "unused-annotation", path, cause, fix) for path in others if not _IS_A_LIST.search(path)]


def default_classes(source: SourceKeys, table: Mapping[CategoryId, str]) -> tuple[str, ...]:
    """The distinct names of a category table, after `aliases` and without `ignore` and the background."""
    ignored = {"_background_", "__background__", IGNORE_LABEL, *map(fold, source.ignore)}
    aliases = {fold(label): name for label, name in source.aliases.items()}
    return tuple(dict.fromkeys(aliases.get(fold(name), name) for name in table.values() if fold(name) not in ignored))
