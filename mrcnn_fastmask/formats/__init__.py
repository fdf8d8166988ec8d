"""Annotation formats. Each lists light records without opening pixels, and renders one on request."""

from __future__ import annotations

import importlib
from typing import Any, Mapping

from ..errors import ConfigError, did_you_mean
from ..labels import IGNORE_LABEL, fold
from .record import Listing
from .source import Source, is_unset, parse_source

NAMES = ("label_image", "mask_files", "voc", "voc_xml", "csv", "labelme", "via", "coco", "yolo")
_COMMON_KEYS = (
    "format source root images annotations list fraction classes aliases ignore encoding orientation image_range"
)


def _module(name: object, origin: str) -> Any:
    if name not in NAMES:
        found = "`format` is missing." if is_unset(name) else f"Unknown format {name!r}."
        raise ConfigError(f"{origin}: {found}{did_you_mean(str(name), NAMES)} Use one of: {', '.join(NAMES)}.")
    return importlib.import_module(f"{__name__}.{name}")


def keys_of(name: object, origin: str) -> frozenset[str]:
    """The keys that a source in this format may have."""
    return frozenset([*_COMMON_KEYS.split(), *_module(name, origin).KEYS])


def describe(keys: Mapping[str, Any], origin: str, base: str = ".") -> Source:
    """The source that `keys` describe, checked against its format."""
    source = parse_source(keys, origin, base)
    allowed = keys_of(source.format, origin)
    for key, value in keys.items():
        if key not in allowed and not is_unset(value):
            raise source.error(f"`{key}` means nothing to the {source.format} format. Remove it.")
    return source


def register(source: Source) -> Listing:
    """Find the source's images and annotations."""
    listing: Listing = _module(source.format, source.origin).register(source)
    return listing


def categories(source: Source) -> Mapping[Any, str]:
    """`register(source).categories`, without the rest of that work."""
    read = getattr(_module(source.format, source.origin), "categories", None)
    return {} if read is None else dict(read(source))


def default_classes(source: Source, table: Mapping[Any, str]) -> tuple[str, ...]:
    """The distinct names of a category table, after `aliases` and without `ignore` and the background."""
    ignored = {"_background_", "__background__", IGNORE_LABEL, *map(fold, source.ignore)}
    aliases = {fold(label): name for label, name in source.aliases.items()}
    return tuple(dict.fromkeys(aliases.get(fold(name), name) for name in table.values() if fold(name) not in ignored))
