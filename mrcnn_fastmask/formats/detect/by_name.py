"""Guesses of the formats whose annotations are named after their photos."""

from __future__ import annotations

import collections
import contextlib
import fnmatch
import itertools
import posixpath
import re
import zipfile
from typing import Any, Iterator, Mapping, Sequence

from ...core import DataError
from ...io import images
from .. import discovery, rasters, templates
from ..discovery import FOLDER, NAME, STEM, extension_of
from . import name_lists, pairing, several, words
from .guess import Guess
from .pairing import Finder, Naming
from .tree import Pictures, Tree, folder_of, grouped, joined, name_of, spread, stem_of

_MOST_GROUPS = 200
_TEXTS = (".txt", ".xml", ".yaml", ".yml", ".json", ".geojson", ".zip", ".roi")
_HAS_FILE_FOR_EMPTY = ("label_image", "voc", "voc_xml", "cityscapes", "geojson", "supervisely", "imagej", "mask_files")


def guesses(tree: Tree) -> Iterator[Guess]:
    """For each group of pictures, from each way to read their names that leads to other files than the ways before."""
    finders = Finder(tree.label_files), Finder(tree.with_extension(*_TEXTS))
    groups = pairing.groups_of(tree)[:_MOST_GROUPS]
    for group in groups:
        taken: set[str] = set()
        has_outlines = False
        for naming in itertools.islice(pairing.namings(group), None if group.are_photos else 1):
            pictures = finders[0].templates(naming, taken) if group.are_photos else {}
            pairs = _Pairs(tree, naming, pictures, finders[1].templates(naming, taken))
            for guess in (*pairs.of_pictures(), *pairs.of_texts()):
                taken.update(guess.annotations if 2 * len(guess.photos) >= len(group.paths) else ())
                has_outlines |= guess.format in ("geojson", "imagej")
                yield guess
            if pairs.has_several_lists and group in tree.pictures and len(groups) < 10 * _MOST_GROUPS:
                folders = grouped((folder_of(path), path) for path in group.paths)
                groups += (Pictures(folder, paths, True) for folder, paths in folders.items() if len(folders) > 1)
                break
        yield from _singles(tree, group, has_outlines) if group.are_photos else ()


class _Pairs:
    """One way to read a group's names, and the templates of the label images and of the texts that it leads to."""

    def __init__(self, tree: Tree, naming: Naming, pictures: Mapping[str, int], texts: Mapping[str, int]) -> None:
        self._tree, self._naming, self._pictures = tree, naming, pictures
        self._texts = _best(texts)
        self.has_several_lists = False  # of names, so that each folder needs a guess of its own

    def of_pictures(self) -> Iterator[Guess]:
        numbered: set[str] = set()
        for glob, members in several.globs(self._tree, self._naming, self._pictures).items():
            yield from self._guess("mask_files", glob, members)
            numbered.update(members if any(map(several.is_numbered, members)) else ())
        names = [template for template in self._texts if self._is_names_file(template)]
        best = _best({template: count for template, count in self._pictures.items() if template not in numbered})
        for template in best:
            twin = template.replace("Object", "Class")
            if twin != template and twin in self._pictures:
                yield from self._guess("voc", template, class_images=twin)
            elif template.lower().endswith((".jpg", ".jpeg")) and all(
                map(self._is_black_and_white, self._existing(template)[:4])
            ):
                yield from self._guess("mask_files", template)
            elif re.search(r"(?i)instanceIds|gtFine_inst", template):
                yield from self._guess("cityscapes", template)
            elif "gtFine" not in template and template.replace("Class", "Object") not in best.keys() - {template}:
                for table in sorted(names, key=lambda name: words.nearness(name, template))[-2:] or [""]:
                    yield from self._guess("label_image", template, names=table or None)

    def of_texts(self) -> Iterator[Guess]:
        rois = {template: count for template, count in self._texts.items() if template.endswith(".roi")}
        for glob, members in several.globs(self._tree, self._naming, rois).items():
            yield from self._guess("imagej", glob, members)
        for template in self._texts:
            kind = kind_of_texts(self._tree, spread(self._existing(template), 20))
            if kind is not None and not (template in rois and several.is_numbered(template)):
                yield from self._guess(kind, template)

    def _existing(self, template: str) -> list[str]:
        sample = spread(range(len(self._naming.stems)), 200)
        found = [path for path in self._naming.fill(template, sample) if path in self._tree.files]
        return found or [path for path in self._naming.fill(template) if path in self._tree.files]

    def _is_black_and_white(self, path: str) -> bool:
        with contextlib.suppress(DataError):
            pixels = rasters.read_labels(self._tree.full(path), may_be_lossy=True).pixels
            return bool(((pixels > 48) & (pixels < 208)).sum() <= 0.2 * (pixels >= 208).sum())
        return False

    def _is_names_file(self, template: str) -> bool:
        is_listed = any(
            re.match(r"\s*(label_names|_*background)", self._tree.head(p)) for p in self._existing(template)[:1]
        )
        return is_listed or template.endswith("label_names.txt")

    def _guess(self, kind: str, template: str, members: Sequence[str] = (), **keys: Any) -> Iterator[Guess]:
        """`members` are templates of some of the files that a glob finds."""
        group, tree = self._naming.group, self._tree
        if members:
            if FOLDER not in template and len(set(self._naming.stems)) < len(group.paths):
                return  # photos would share their files
            sample = spread(range(len(group.paths)), 24)
            own = [path for member in members[:200] for path in self._naming.fill(member, sample) if path in tree.files]
            photos = group.paths
            own = sorted(set(own))
        else:
            found = [
                (photo, path) for photo, path in zip(group.paths, self._naming.fill(template)) if _is_in(tree, path)
            ]
            users = collections.Counter(path for _, path in found)
            if 10 * len(users) < 9 * len(found):
                return  # the template is wrong
            if len(users) < len(found):  # as a.jpg beside a.png. They come first, so that the trial names them.
                found.sort(key=lambda pair: (users[pair[1]] < 2, pair[1]))
                if folder_of(found[0][0]) != folder_of(found[1][0]):
                    return  # then too
            photos, own = [photo for photo, _ in found], [path for _, path in found]
            if 2 * len(photos) < len(group.paths) and not self._are_most_of_their_kind(own):
                return
            if "*" in group.folder and len(photos) < len(group.paths) and len(set(map(folder_of, photos))) == 1:
                return  # the template is that of one folder, which has its own guess
        if not own or words.nearness(photos[0], own[0])[0] < 0:
            return
        keys = {"format": kind, "images": self._naming.images, "annotations": template, **keys}
        likelihood = (
            group.are_photos,
            words.originality(self._naming.images),
            *words.nearness(photos[0], own[0]),
            len(photos),
            words.hint(self._naming.images) == "photo",
        )
        guess = Guess(keys, photos, own, likelihood)
        if kind in ("yolo", "voc") and not name_lists.set_names(tree, guess):
            self.has_several_lists = True
            return
        if kind == "label_image" and keys.get("names"):
            covered = set(photos)
            guess.names_files = [
                p for photo, p in zip(group.paths, self._naming.fill(keys["names"])) if photo in covered
            ]
        if kind == "yolo":  # an image without a file has no objects, and is looked at last
            guess.photos = [*photos, *sorted(set(group.paths) - set(photos))]
        elif len(photos) < len(group.paths) and kind in _HAS_FILE_FOR_EMPTY:
            left = len(group.paths) - len(photos)
            guess.settle(
                "skip_unannotated", True, f"photos without an annotation are left out: {left:,} in {group.folder}/."
            )
        elif self._has_strangers(guess):
            guess.keys["skip_unannotated"] = True
        yield guess

    def _are_most_of_their_kind(self, paths: Sequence[str]) -> bool:
        """Else their names fit by chance."""
        shape, extension = self._tree.shape_of(folder_of(paths[0])), extension_of(paths[0])
        alike = [p for p in self._tree.with_extension(extension) if self._tree.shape_of(folder_of(p)) == shape]
        return 2 * len(paths) >= len(set(alike) - set(self._naming.group.paths))

    def _has_strangers(self, guess: Guess) -> bool:
        """Whether its `images` also finds pictures that are neither photos nor their annotations."""
        pattern, group = self._naming.images, self._naming.group
        claimed = {*guess.annotations, *self._naming.fill(guess.keys.get("class_images", ""))} if group.beside else ()
        others = [path for path in group.beside if path not in claimed and extension_of(path) in images.EXTENSIONS]
        if STEM in pattern:
            return any(map(discovery.stem_finder(pattern).search, others))
        return any(pattern == group.folder or fnmatch.fnmatchcase(name_of(path), name_of(pattern)) for path in others)


def _is_in(tree: Tree, path: str) -> bool:
    """Also as the readers find it: in another Unicode form, or with its extension in capitals."""
    if path in tree.files:
        return True
    stem, extension = posixpath.splitext(path)
    return stem + extension.upper() in tree.files or (
        not path.isascii() and templates.existing(tree.full(path)) is not None
    )


def _best(counts: Mapping[str, int]) -> dict[str, int]:
    """Those that fit many photos. Of templates that give the same files, the plainest comes first and stays."""
    by_kind = grouped((extension_of(template), template) for template in counts)
    best = {}
    for members in by_kind.values():
        most = max(counts[template] for template in members)
        members.sort(key=lambda template: (-counts[template], FOLDER in template, NAME not in template))
        best.update(
            {
                template: counts[template]
                for template in members[:40]
                if counts[template] > 1 or most == 1 or _is_plain(template)
            }
        )
    return best


def _is_plain(template: str) -> bool:
    return stem_of(template) in (STEM, NAME)


def kind_of_texts(tree: Tree, paths: Sequence[str]) -> str | None:
    """The format that some files of one kind look like, if it is one that names them after their photos."""
    for path in paths:
        extension = extension_of(path)
        if extension == ".zip":
            with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(tree.full(path)) as archive:
                return "imagej" if any(name.lower().endswith(".roi") for name in archive.namelist()) else None
        elif extension in (".roi", ".xml", ".geojson"):
            return {".roi": "imagej", ".xml": "voc_xml", ".geojson": "geojson"}[extension]
        elif extension == ".txt" and re.match(r"\s*(imagesource:|[\d.]+(\s+[-\d.e]+){4,})", tree.head(path)):
            return "yolo"
        elif extension == ".json" and re.search(r'"classTitle"|"objects"\s*:\s*\[\s*\]', tree.head(path, 1 << 16)):
            return "supervisely"
        elif extension == ".json" and re.search(r'"type"\s*:\s*"(Feature|(Multi)?Polygon)', tree.head(path)):
            return "geojson"
    return None


def _singles(tree: Tree, group: Pictures, has_outlines: bool) -> Iterator[Guess]:
    """A photo that is named apart from its annotation: as img2d.tif from mask2d.tif, or alone with it in a folder."""
    for photo in group.paths if len(group.paths) <= 8 else ():
        for twin in {re.sub(r"(image|img)(?=[^/]*$)", word, photo) for word in ("mask", "label")} & tree.label_files:
            yield Guess({"format": "label_image", "images": photo, "annotations": twin}, [photo], [twin])
    if len(group.paths) == 1 and not has_outlines:
        is_alone = sum(other.are_photos for other in tree.pictures) == 1
        near = [
            path
            for path in tree.with_extension(".geojson", ".zip", ".roi")
            if is_alone or folder_of(path) == group.folder
        ]
        kind = (
            kind_of_texts(tree, near) if len(near) == 1 or {extension_of(path) for path in near} == {".roi"} else None
        )
        if kind is not None:
            pattern = near[0] if len(near) == 1 else joined(folder_of(near[0]), "*.roi")
            yield Guess({"format": kind, "images": group.paths[0], "annotations": pattern}, group.paths, near)
