"""A folder's files, and which of its pictures are photos."""

from __future__ import annotations

import collections
import contextlib
import os
import re
from typing import Iterable, NamedTuple, Sequence, TypeVar

import numpy as np

from ...core import ConfigError, DataError
from ...core.label_maps import run_starts
from ...io import files, images
from .. import arrays, rasters
from ..discovery import STEM, extension_of

T = TypeVar("T")

_MOST_FILES = 3_000_000
_MOST_GROUPS = 30
_PHOTO_WORDS = re.compile(r"image|img|pic|photo|rgb|jpeg|frame", re.IGNORECASE)
_MASK_WORDS = re.compile(r"mask|label|annot|segment|instance|truth|(?<![a-z])(gt|seg)(?![a-z])", re.IGNORECASE)


def spread(items: Sequence[T], count: int) -> list[T]:
    """Up to `count` items, from all over a sequence."""
    return list(items[:: max(1, -(-len(items) // count))])


def folder_of(path: str) -> str:
    """The folder of a relative path, or "." for the top."""
    return path.rpartition("/")[0] or "."


class Photos(NamedTuple):
    """Photos that one value of `images` selects."""

    pattern: str
    paths: list[str]


class Tree:
    """The files below a folder, as sorted relative paths with forward slashes."""

    def __init__(self, root: str, encoding: str | None) -> None:
        self.root, self.encoding = os.path.abspath(root), encoding
        if not os.path.isdir(root):
            raise ConfigError(
                f"{root}: It is not a folder. Give the folder that holds the images and their annotations."
            )
        self.paths: list[str] = []
        visited = set()
        for folder, subfolders, names in os.walk(self.root, followlinks=True):
            is_new = os.path.realpath(folder) not in visited
            visited.add(os.path.realpath(folder))
            subfolders[:] = sorted(name for name in subfolders if is_new and not files.is_stray(name))
            prefix = os.path.join(folder, "")[len(os.path.join(self.root, "")) :].replace(os.sep, "/")
            self.paths += [prefix + name for name in names if is_new and not files.is_stray(name)]
            if len(self.paths) > _MOST_FILES:
                raise ConfigError(f"{root}: It holds over {_MOST_FILES:,} files. Give the data set's own folder.")
        self.paths.sort()
        self.photos = self._photos()

    def full(self, path: str) -> str:
        """The absolute path."""
        return os.path.join(self.root, path)

    def with_extension(self, *extensions: str) -> list[str]:
        """The files that have one of these."""
        return [path for path in self.paths if extension_of(path) in extensions]

    def summary(self) -> str:
        """What is there, for a message."""
        counts = collections.Counter(extension_of(path) or "no extension" for path in self.paths)
        return ", ".join(f"{count:,} {extension}" for extension, count in counts.most_common(8)) or "no files"

    def _photos(self) -> list[Photos]:
        """By folder. Folders named after their one photo, as in ID/images/ID.png, count as one."""
        pictures = self.with_extension(*images.EXTENSIONS)
        kinds = _grouped(
            ((_shape_of(folder_of(path), path), extension_of(path), _hint(path)), path) for path in pictures
        )
        photos = {
            path
            for (folder, _, hint), paths in kinds.items()
            if self._are_photos(paths, folder, hint)
            for path in paths
        }
        groups = []
        for folder, paths in _grouped((_shape_of(folder_of(path), path), path) for path in pictures).items():
            chosen = [path for path in paths if path in photos]
            if not chosen or folder.endswith("_json"):  # labelme's export has a copy of the photo, always img.png
                continue
            folder = folder if len(chosen) > 1 else folder_of(chosen[0])
            extensions = {os.path.splitext(path)[1] for path in chosen}
            pattern = folder.replace(STEM, "*")
            if (len(chosen) < len(paths) or STEM in folder) and len(extensions) == 1:
                pattern = f"{pattern}/*{extensions.pop()}"
            groups.append(Photos(pattern[2:] if pattern.startswith("./") else pattern, chosen))
        return sorted(groups, key=lambda group: -len(group.paths))[:_MOST_GROUPS]

    def _are_photos(self, paths: Sequence[str], folder: str, hint: str) -> bool:
        """By name where that speaks, since drawings and renders are as flat as masks; else by a look at a few."""
        hint = hint or _hint(folder.rpartition("/")[2])
        if hint == "photo" or (extension_of(paths[0]) in (".jpg", ".jpeg") and hint != "mask"):
            return True
        return not any(self._is_flat(path, lenient=hint == "mask") for path in spread(paths, 2))

    def _is_flat(self, path: str, lenient: bool) -> bool:
        with contextlib.suppress(DataError), images.opened(self.full(path)) as image:
            pixels = np.ascontiguousarray(rasters.decode(image, path).pixels)
            return len(run_starts(pixels)) - len(pixels) < (0.6 if lenient else 0.2) * pixels.size
        return lenient

    def label_files(self) -> list[str]:
        """Pictures that are not photos, and arrays."""
        photos = {path for group in self.photos for path in group.paths}
        return [
            p for p in self.paths if arrays.is_array(p) or (extension_of(p) in images.EXTENSIONS and p not in photos)
        ]


def _hint(name: str) -> str:
    name = name.rpartition("/")[2]
    return "mask" if _MASK_WORDS.search(name) else "photo" if _PHOTO_WORDS.search(name) else ""


def _shape_of(folder: str, path: str) -> str:
    stem = files.stem_of(path)
    return "/".join(STEM if part == stem else part for part in folder.split("/"))


def _grouped(pairs: Iterable[tuple[T, str]]) -> dict[T, list[str]]:
    groups = collections.defaultdict(list)
    for key, path in pairs:
        groups[key].append(path)
    return groups
