"""A folder's files, and which of its pictures are photos."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import re
from typing import Collection, Hashable, Iterable, Iterator, NamedTuple, Sequence, TypeVar

import numpy as np

from ...core import ConfigError, DataError, Photo
from ...core.label_maps import run_starts
from ...io import arrays, images, text
from ...io.photos import shape_of
from .. import discovery, kinds, rasters
from . import words

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)

_MOST_FILES = 3_000_000
_VAST = 1 << 26  # pixels
_LOOKED_AT = 16  # pictures of one kind, up to which each is opened
_MANY_FOLDERS = 30  # side by side. More are numbered or named after their content, and count as one.


def spread(items: Sequence[T], count: int) -> list[T]:
    """Up to `count` items, from all over a sequence."""
    return list(items[:: max(1, -(-len(items) // count))])


def folder_of(path: str) -> str:
    """The folder of a relative path, or "." for the top."""
    return path.rpartition("/")[0] or "."


def name_of(path: str) -> str:
    """The last part of a relative path."""
    return path.rpartition("/")[2]


def stem_of(path: str) -> str:
    """Its name without the last extension."""
    return path.rpartition("/")[2].rpartition(".")[0]


def joined(folder: str, name: str) -> str:
    """A relative path."""
    return name if folder == "." else f"{folder}/{name}"


def grouped(pairs: Iterable[tuple[Key, T]]) -> dict[Key, list[T]]:
    """The values of each key."""
    groups = collections.defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


class Pictures(NamedTuple):
    """The photos, or else the other pictures, of a folder. A `*` in `folder` stands for several that are alike.

    Attributes:
        beside: The other pictures there.
    """

    folder: str
    paths: list[str]
    are_photos: bool
    beside: Sequence[str] = ()


class Tree:
    """The files below a folder, as sorted relative paths with forward slashes.

    Attributes:
        pictures: Every picture, in groups, the largest first.
        label_files: The pictures and arrays that are no photos.
    """

    def __init__(self, root: str, encoding: str | None) -> None:
        self.root, self.encoding = os.path.abspath(root), encoding
        if not os.path.isdir(root):
            raise ConfigError(
                f"{root}: It is not a folder. Give the folder that holds the images and their annotations."
            )
        self._prefix = os.path.join(self.root, "")
        self.paths: list[str] = []
        self._subfolders: collections.Counter[str] = collections.Counter()
        for folder, names in discovery.walk(self.root):
            prefix = self.relative(folder + os.sep) if folder != self.root else ""
            self._subfolders[folder_of(prefix[:-1])] += bool(prefix)
            self.paths += [prefix + name for name in names]
            if len(self.paths) > _MOST_FILES:
                raise ConfigError(f"{root}: It holds over {_MOST_FILES:,} files. Give the data set's own folder.")
        self.paths.sort()
        self.files = frozenset(self.paths)
        self._by_extension = grouped((path[path.rfind(".") :].lower(), path) for path in self.paths)
        self.shape_of = functools.lru_cache(maxsize=None)(self._shape_of)
        self.pictures = sorted(self._pictures(), key=lambda group: -len(group.paths))
        if not all(_is_labelmes_copy(group) for group in self.pictures if group.are_photos):
            self.pictures = [group for group in self.pictures if not _is_labelmes_copy(group)]
        others = (path for group in self.pictures if not group.are_photos for path in group.paths)
        self.label_files = {*others, *self.with_extension(".npz")}

    def full(self, path: str) -> str:
        """The absolute path."""
        return os.path.normpath(os.path.join(self.root, path))

    def relative(self, path: str) -> str:
        """The reverse. A path that is not below the root stays absolute."""
        return (path[len(self._prefix) :] if path.startswith(self._prefix) else path).replace(os.sep, "/")

    def with_extension(self, *extensions: str) -> list[str]:
        """The files that have one of these."""
        return sorted(path for extension in extensions for path in self._by_extension.get(extension, ()))

    def head(self, path: str, size: int = 4000) -> str:
        """The start of a text file, to tell its kind by."""
        with contextlib.suppress(OSError), open(self.full(path), "rb") as file:
            return text.leniently(file.read(size))
        return ""

    def summary(self) -> str:
        """What is there, for a message."""
        counts = collections.Counter(discovery.extension_of(path) or "no extension" for path in self.paths)
        return ", ".join(f"{count:,} {extension}" for extension, count in counts.most_common(8)) or "no files"

    def _shape_of(self, folder: str) -> str:
        """With `*` for each part that is one of very many."""
        if folder == ".":
            return folder
        parent = folder_of(folder)
        return joined(self.shape_of(parent), "*" if self._subfolders[parent] > _MANY_FOLDERS else name_of(folder))

    def _pictures(self) -> Iterator[Pictures]:
        paths = [path for path in self.with_extension(*images.EXTENSIONS, ".npy") if not kinds.is_brush_mask(path)]
        for shape, members in grouped((self._shape_for(path), path) for path in paths).items():
            photos: list[str] = []
            others: list[str] = []
            derived = set(filter(words.is_derived, map(name_of, members)))
            if 0 < len(derived) < len(members) and _have_originals(derived, set(map(name_of, members)) - derived):
                others = [path for path in members if name_of(path) in derived]
                members = [path for path in members if name_of(path) not in derived]
            for (_, hint, _), alike in grouped(zip(_kinds_of(members), members)).items():
                if self._are_photos(alike, shape, hint):
                    photos += alike
                    continue
                # A lone photo among label images shows by its noise.
                is_open = not (hint or words.hint(shape)) and len(alike) <= _LOOKED_AT
                noisy = [path for path in alike if is_open and not self._is_flat(path, lenient=True)]
                photos += noisy
                others += (path for path in alike if path not in noisy)
            if not all(map(arrays.is_array, photos)):  # as in the readers: beside other photos, arrays are none
                others += filter(arrays.is_array, photos)
                photos = [path for path in photos if not arrays.is_array(path)]
            for group, beside, are_photos in ((photos, others, True), (others, photos, False)):
                if group:
                    yield Pictures(shape if len(group) > 1 else folder_of(group[0]), sorted(group), are_photos, beside)

    def _shape_for(self, path: str) -> str:
        """Folders that are named after their one picture, as in ID/images/ID.png, count as one too."""
        folder, _, name = path.rpartition("/")
        shape, stem = self.shape_of(folder or "."), name.rpartition(".")[0]
        return "/".join("*" if part == stem else part for part in shape.split("/")) if stem in shape else shape

    def _are_photos(self, paths: Sequence[str], folder: str, hint: str) -> bool:
        """By name where that speaks, since drawings and renders are as flat as masks; else by a look at a few."""
        hint = hint or words.hint(name_of(folder.rstrip("/*")))
        is_jpeg = paths[0].lower().endswith((".jpg", ".jpeg"))
        if (hint == "photo" and words.hint(name_of(folder)) != "mask") or (is_jpeg and hint != "mask"):
            return True
        lenient = hint == "mask" or words.hint(name_of(folder)) == "mask"
        return 2 * sum(self._is_flat(path, lenient) for path in spread(paths, 3)) <= len(spread(paths, 3)) - 1

    def is_two_toned(self, path: str) -> bool:
        """Whether a picture has no more than two values."""
        with contextlib.suppress(DataError):
            if np.prod(shape_of(Photo(self.full(path), False)), dtype=float) <= _VAST:
                pixels = rasters.read_labels(self.full(path), may_be_lossy=True).pixels
                return bool(((pixels == pixels.min()) | (pixels == pixels.max())).all())
        return False

    def _is_flat(self, path: str, lenient: bool) -> bool:
        with contextlib.suppress(DataError):
            if np.prod(shape_of(Photo(self.full(path), False)), dtype=float) > _VAST and not lenient:
                return False  # it would take long to read, and label images of this size are rare
        with contextlib.suppress(DataError):
            pixels = rasters.read_labels(self.full(path), may_be_lossy=True).pixels
            rows = np.ascontiguousarray(pixels[:: max(1, len(pixels) // 200)])
            return len(run_starts(rows)) - len(rows) < (0.6 if lenient else 0.2) * rows.size
        if arrays.is_array(path):
            with contextlib.suppress(DataError), arrays.opened(self.full(path)) as array:
                return lenient or (len(array.shape) == 3 and len(np.unique(next(array.slabs())[1])) < 3)
            return True
        return lenient


def _have_originals(derived: Collection[str], others: Collection[str]) -> bool:
    """As cellpose's x_flows.tif has x_img.tif. Photos that are only called 7_result.jpg have none."""
    text = "\n".join(others)
    rests = [words.without_derived(stem_of(name)) for name in spread(sorted(derived), 8)]
    return 2 * sum(re.search(rf"(?i)(?<!\d){re.escape(rest)}(?!\d)", text) is not None for rest in rests) >= len(rests)


def _kinds_of(paths: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """For pictures in one folder: the extension, what the name hints at, and its last word where that sets kinds apart.

    It does so if it is added to another picture's name, or is one of a few, as in 1_cells.tif and 1_expert.tif.
    """
    stems = list(map(stem_of, paths))
    pieces = [(start, end.strip("0123456789")) for start, _, end in (stem.rpartition("_") for stem in stems)]
    known, hint = set(stems), functools.lru_cache(maxsize=None)(words.hint)
    are_few = len({end for _, end in pieces}) <= 4
    for path, stem, (start, end) in zip(paths, stems, pieces):
        word = f"{end}_" if start in known else end if start and are_few else ""
        yield path[path.rfind(".") :], hint(stem.strip("0123456789")), word


def _is_labelmes_copy(group: Pictures) -> bool:
    """Its export has the photo once more, as img.png beside label.png."""
    first = group.paths[0]
    return group.are_photos and name_of(first) == "img.png" and joined(folder_of(first), "label.png") in group.beside
