"""Finding a source's images, choosing those of a split, and pairing them with their annotations."""

from __future__ import annotations

import collections
import glob
import hashlib
import itertools
import os
from pathlib import Path
from typing import Iterable, Sequence

from ..core import ERROR, WARNING, ConfigError, DataError, Finding, bad_data, did_you_mean, first_few
from ..io import files, images, text
from .keys import SourceKeys

STEM = "{stem}"
_UNSUPPORTED_IMAGES = frozenset(".avif .cr2 .dcm .dng .exr .heic .heif .nef .nii .psd .tga".split())


def extension_of(path: str) -> str:
    """The last extension, in lower case, with its dot."""
    dot = path.rfind(".")
    return path[dot:].lower() if dot > path.rfind(os.sep) else ""


def find_files(source: SourceKeys, pattern: str) -> list[str]:
    """The sorted files that a folder, a file or a glob stands for, without strays."""
    path = source.locate(pattern)
    if os.path.isdir(path):
        prefix = os.path.join(path, "")
        return [prefix + name for name in files.names_in(path)]
    if os.path.exists(path):
        return [path]
    # Brackets are more often part of a name than a character class, so that reading comes first.
    for variant in (pattern.replace("[", "[[]"), pattern):
        full = os.path.join(glob.escape(source.root), os.path.expanduser(variant))
        matches = [os.path.normpath(match) for match in glob.glob(full, recursive=True)]
        if matches:
            fixed = len(os.path.commonpath([path, *matches]))
            return sorted({m for m in matches if not any(map(files.is_stray, m[fixed:].split(os.sep)))})
    return []


def images_in(source: SourceKeys, pattern: str) -> tuple[list[str], list[Finding]]:
    """The images under `pattern`, and a warning for each picture of a kind that cannot be read."""
    paths = find_files(source, pattern)
    cause, fix = "This kind of image cannot be read, so it is left out.", "Convert it to PNG, JPEG or TIFF."
    skipped = [path for path in paths if extension_of(path) in _UNSUPPORTED_IMAGES]
    found = [path for path in paths if extension_of(path) in images.EXTENSIONS]
    return found, [Finding(WARNING, "unsupported-image", path, cause, fix) for path in skipped]


def find_images(source: SourceKeys) -> tuple[list[str], list[Finding]]:
    """`images_in` the source's `images`, of which there must be some."""
    pattern = source.required("images", "photos")
    found, findings = images_in(source, pattern)
    if not found:
        others = [os.path.basename(path) for path in find_files(source, pattern)]
        raise source.error(
            f"`images` finds no image at {source.locate(pattern)}{f', only {first_few(others, 3)}' if others else ''}. "
            "Correct `root` or `images`; for images in subfolders, use a glob such as 'photos/**/*'."
        )
    return found, findings


def outside_images(source: SourceKeys, named: Iterable[str]) -> tuple[set[str], list[Finding]]:
    """Of the images that annotations name, those that are there and that a glob or a file in `images` excludes."""
    if source.images is None or os.path.isdir(source.locate(source.images)):
        return set(), []
    matches = set(find_files(source, source.images))
    others = [path for path in named if path not in matches and os.path.isfile(path)]
    real = set(map(os.path.realpath, matches)) if others else matches
    outside = [path for path in others if real.isdisjoint(map(str, Path(os.path.realpath(path), "_").parents))]
    cause = (
        f"These annotated images do not fit `images`, and are left out: {first_few([*map(os.path.basename, outside)])}."
    )
    fix = "Nothing is needed if they belong to another split; else widen `images`."
    where = source.locate(source.annotations or ".")
    return set(outside), [Finding(WARNING, "unused-annotation", where, cause, fix)] if outside else []


def choose(source: SourceKeys, paths: Sequence[str], other_names: Sequence[str] = ()) -> list[int]:
    """The positions of the images that `list` and `fraction` keep. A list may also use their `other_names`."""
    chosen: Iterable[int] = (
        range(len(paths)) if source.list is None else _listed(source, source.list, paths, other_names)
    )
    if source.fraction is not None:
        low, high = source.fraction
        chosen = (index for index in chosen if low <= _place(files.stem_of(paths[index])) < high)
    return sorted(chosen)


def _place(stem: str) -> float:
    """A number in [0, 1) that depends on the name alone. Changing it would move images between splits."""
    return int.from_bytes(hashlib.sha256(os.fsencode(stem)).digest()[:6], "big") / (1 << 48)


class ImageIndex:
    """Finds images by the names that people and tools write for them."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._has_folders = len({path.rpartition(os.sep)[0] for path in paths}) > 1
        self._by_name: dict[str, list[int]] = collections.defaultdict(list)
        self._by_stem: dict[str, list[int]] = collections.defaultdict(list)
        for index, path in enumerate(paths):
            name = path.rpartition(os.sep)[2]
            self._by_name[name].append(index)
            self._by_stem[name.rpartition(".")[0]].append(index)

    def find(self, entry: str) -> int | None:
        """The position of the image that a name, a stem or a path from any system stands for."""
        entry = entry.replace("\\", "/")
        name = entry.rpartition("/")[2]
        matches = self._by_name.get(name) or self._by_stem.get(name)
        if not matches:
            return None
        parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
        if self._has_folders and len(parts) > 1:  # then b/1.jpg is not a/1.jpg
            matches = [i for i in matches if self._paths[i].split(os.sep)[-2] == parts[-2]]
        for depth in range(3, len(parts) + 1):  # its folders may tell them apart
            if len(matches) > 1:
                matches = [i for i in matches if self._paths[i].split(os.sep)[-depth:][0] == parts[-depth]] or matches
        if len(matches) > 1:
            raise DataError(_same_stem(self._paths[matches[0]], self._paths[matches[1]]))
        return matches[0] if matches else None

    def hint(self, entry: str) -> str:
        """A sentence that offers the nearest name."""
        return did_you_mean(entry, itertools.islice(self._by_name, 5000))


def _listed(source: SourceKeys, list_name: str, paths: Sequence[str], other_names: Sequence[str]) -> set[int]:
    list_path, index = source.locate(list_name), ImageIndex(paths)
    files.once_saved(list_path)
    positions = {line: index.find(line) for line in text.lines_of(text.read_text(list_path, source.encoding))}
    others = ImageIndex(other_names)
    positions = {line: others.find(line) if position is None else position for line, position in positions.items()}
    unknown = [line for line, position in positions.items() if position is None]
    if unknown:
        raise bad_data(
            "unknown-list-entry",
            list_path,
            f"No image of the source is called {first_few(unknown)}.{index.hint(unknown[0])}",
            "Give one image name or stem a line, and remove those that are gone.",
        )
    return {position for position in positions.values() if position is not None}


def _same_stem(first: str, second: str) -> Finding:
    cause = f"It has the same stem as {second}, so a name cannot tell them apart."
    return Finding(ERROR, "ambiguous-stem", first, cause, "Rename or remove one of them, or narrow `images`.")


def fill(source: SourceKeys, template: str, image: str) -> str:
    """The path that a template gives for an image."""
    return source.locate(template).replace(STEM, files.stem_of(image))


def existing(path: str) -> str | None:
    """`path`, or the file that differs from it only by an upper-case extension, if either exists."""
    base, extension = os.path.splitext(path)
    return next(filter(os.path.exists, (path, base + extension.upper())), None)


def templated_images(source: SourceKeys, templates: Sequence[str]) -> tuple[list[str], list[Finding]]:
    """The chosen images of a source whose annotations are named after them by `templates`."""
    found, findings = find_images(source)
    # Masks may lie among the images, as a.png and a_mask.png.
    annotations = {fill(source, template, image) for template in templates for image in found}
    found = [image for image in found if image not in annotations]
    if not found:
        raise source.error("`images` and `annotations` name the same files. Point `images` at the photos.")
    if STEM not in templates[0] and len(found) > 1:
        raise source.error(
            f"`annotations` has no {STEM}, so all {len(found)} images would get the same masks. "
            f"Write it as a template, such as `annotations: {templates[0].rstrip('/')}/{STEM}.EXTENSION`."
        )
    return chosen_by_stem(source, found), findings


def chosen_by_stem(source: SourceKeys, found: Sequence[str]) -> list[str]:
    """The images that the split keeps, each of which its stem alone must identify."""
    chosen = [found[index] for index in choose(source, found)]
    by_stem = collections.defaultdict(list)
    for image in found:
        by_stem[files.stem_of(image)].append(image)
    clashes = [by_stem[stem] for stem in dict.fromkeys(map(files.stem_of, chosen)) if len(by_stem[stem]) > 1]
    if clashes:
        raise DataError(*(_same_stem(*same[:2]) for same in clashes))
    return chosen


def nothing_found(source: SourceKeys, key: str, image: str, tried: str) -> ConfigError:
    """The error for a template that fits no image."""
    return source.error(
        f"`{key}` finds no file for any image. For {image} it tried {tried}. "
        f"Correct `root` or `{key}`; {STEM} stands for the image's name without its last extension."
    )


def paths_for(source: SourceKeys, key: str, template: str, chosen: Sequence[str]) -> list[str]:
    """Each image's file under a template. Some may be missing; if all are, the template is wrong."""
    paths = [fill(source, template, image) for image in chosen]
    present = [existing(path) for path in paths]
    if paths and not any(present):
        raise nothing_found(source, key, chosen[0], paths[0])
    return [found or path for found, path in zip(present, paths)]
