"""Which files a glob template finds for one image, among images whose stems may begin alike."""

from __future__ import annotations

import bisect
import collections
import os
import re
import unicodedata
from typing import Collection, Iterator, Sequence

from ..core import Finding, bad_data
from ..io import files
from . import discovery, templates
from .discovery import FOLDER, NAME, STEM, Picture
from .keys import SourceKeys

_FEW_NAMES, _PIECE = 256, 4


class MaskGlob:
    """`*` and `?` are wildcards within one name, and all else is literal, since stems hold brackets too.

    Args:
        rivals: Longer stems that contain this one. A file that fits one of them too belongs to that.
    """

    __slots__ = ("_folder", "_parts", "_rivals", "_stem")

    def __init__(self, folder: str, parts: Sequence[str], stem: str, rivals: Collection[str]) -> None:
        self._folder, self._parts, self._stem, self._rivals = folder, parts, stem, rivals

    @classmethod
    def for_stems(
        cls, source: SourceKeys, template: str, stems: Sequence[str], others: Sequence[str]
    ) -> list[MaskGlob]:
        """One for each stem. A template that is a folder stands for the files in it. `others` may be rivals too."""
        parts = source.locate(template).split(os.sep)
        if not re.search(r"[*?.]", parts[-1]):
            parts.append("*")
        given = len(discovery.base_of(source, template).split(os.sep))  # a folder that exists is no pattern
        fixed = next((i for i in range(given, len(parts)) if re.search(r"[*?]", parts[i])), len(parts) - 1)
        folder, rest = os.sep.join(parts[:fixed]) or os.sep, tuple(parts[fixed:])
        rivals = _rivals([*stems, *others]) if any(STEM in part and "*" in part for part in rest) else {}

        def glob_for(stem: str) -> MaskGlob:
            """macOS stores an accent apart from its letter, so a photo and its masks may differ in that."""
            forms = (
                [stem]
                if stem.isascii()
                else [stem, unicodedata.normalize("NFC", stem), unicodedata.normalize("NFD", stem)]
            )
            globs = [cls(folder, rest, form, rivals.get(stem, ())) for form in forms]
            return globs[0] if len(globs) == 1 else next((glob for glob in globs if glob.names()), globs[0])

        return list(map(glob_for, stems))

    @property
    def template(self) -> str:
        """The part that has the wildcards."""
        return "/".join(self._parts)

    @property
    def pattern(self) -> str:
        """As a person would type it for this image."""
        return os.path.join(self._folder, *self._parts).replace(STEM, self._stem)

    def _base(self) -> str:
        return self._folder.replace(STEM, self._stem)

    def names(self) -> list[str]:
        """The sorted files, relative to the last folder that has no wildcard."""
        base, names = self._base(), [""]
        for part in self._parts:
            names = [
                name + os.sep + child if name else child
                for name in names
                for child in self._fitting(os.path.join(base, name), part)
            ]
        return [name for name in names if not self._is_a_rivals(name)] if self._rivals else names

    def paths(self) -> list[str]:
        """The sorted files."""
        prefix = os.path.join(self._base(), "")
        return [prefix + name for name in self.names()]

    def could_match(self, sorted_paths: Sequence[str]) -> bool:
        """Whether any of these lies where the glob looks."""
        prefix = os.path.join(self._base(), "")
        at = bisect.bisect_left(sorted_paths, prefix)
        return at < len(sorted_paths) and sorted_paths[at].startswith(prefix)

    def name_of(self, path: str) -> str:
        """One of `paths` as it is in `names`."""
        return path[len(os.path.join(self._base(), "")) :]

    def without_stem(self, path: str) -> str:
        """What is left of a file's name to tell its class by."""
        name = os.path.splitext(self.name_of(path))[0]
        match = _regex(os.sep.join(self._parts), self._stem).fullmatch(self.name_of(path))
        for start, end in reversed(match.regs[1:] if match else ()):
            name = f"{name[:start]} {name[end:]}"
        return name if match and match.groups() else re.sub(rf"^{re.escape(self._stem)}(?![^\W_])", "", name)

    def wild_part(self, path: str) -> str:
        """`without_stem`, less the words that the template itself spells out."""
        name = self.without_stem(path)
        for word in re.findall(r"[^\W\d_]+", self.template.replace(STEM, " ")):
            name = re.sub(rf"(?<![^\W\d_]){word}(?![^\W\d_])", " ", name, count=1)
        return name

    def require_folder(self) -> None:
        """An image may have no mask files, but a folder that is missing is more likely to be lost than empty."""
        if not os.path.isdir(self._base()):
            cause, fix = "The folder of an image's masks does not exist.", "Restore it; for no objects, leave it empty."
            raise bad_data("missing-file", self._base(), cause, fix)

    def _fitting(self, folder: str, part: str) -> Iterator[str]:
        if not os.path.isdir(folder):
            return
        names: Sequence[str] = files.names_in(os.path.normpath(folder))
        pattern = _regex(part, self._stem)
        prefix = re.split(r"[*?]|\.[^.]*$", part)[0].replace(STEM, self._stem)  # a flat folder may hold millions
        if STEM in part and self._stem not in prefix and len(names) > _FEW_NAMES and len(self._stem) >= _PIECE:
            by_piece = _by_piece(os.path.normpath(folder))
            names = min((by_piece.get(piece, ()) for piece in _pieces(self._stem)), key=len)
        for index in range(bisect.bisect_left(names, prefix), len(names)):
            if not names[index].startswith(prefix):
                break
            if self._stem in names[index] or STEM not in part:
                yield from filter(pattern.fullmatch, names[index : index + 1])

    def _is_a_rivals(self, name: str) -> bool:
        pieces = (
            name[start:end] for start in range(len(name)) for end in range(start + len(self._stem) + 1, len(name))
        )
        template = os.sep.join(self._parts)
        return any(piece in self._rivals and _regex(template, piece).fullmatch(name) for piece in pieces)


@files.cached_until_changed
def _by_piece(folder: str) -> dict[str, list[str]]:
    """The sorted names that hold each of their `_pieces`, to find a stem that does not stand at the start."""
    found = collections.defaultdict(list)
    for name in files.names_in(folder):
        for piece in _pieces(name):
            found[piece].append(name)
    return found


def _pieces(name: str) -> set[str]:
    return {name[start : start + _PIECE] for start in range(len(name) - _PIECE + 1)}


def globbed(source: SourceKeys, template: str) -> tuple[list[tuple[str, MaskGlob, str]], list[Finding]]:
    """The path, the glob and the id of each of the split's images."""
    found, findings = discovery.find_pictures(source, nested=FOLDER in template)
    globs, paths = _globs_of(source, template, found), [picture.path for picture in found]
    masks = {path for glob in globs.values() if glob.could_match(paths) for path in glob.paths()}
    if masks.intersection(paths):  # they lie among the photos, and must not take each other's files
        found = [picture for picture in found if picture.path not in masks]
        globs = _globs_of(source, template, found)
    chosen = templates.chosen(source, template, found)
    if source.skip_unannotated:
        chosen, notes = templates.annotated(source, {picture: bool(globs[picture].paths()) for picture in chosen})
        findings += notes
    if chosen and not any(globs[picture].paths() for picture in chosen):
        raise templates.nothing_found(source, "annotations", chosen[0].path, globs[chosen[0]].pattern)
    return [(p.path, globs[p], templates.id_of(p) if FOLDER in template else p.stem) for p in chosen], findings


def _globs_of(source: SourceKeys, template: str, found: Sequence[Picture]) -> dict[Picture, MaskGlob]:
    by_folder: dict[str, list[Picture]] = collections.defaultdict(list)
    for picture in found:
        by_folder[picture.folder if FOLDER in template else ""].append(picture)
    globs: dict[Picture, MaskGlob] = {}
    for folder, pictures in by_folder.items():
        stems = [os.path.basename(picture.path) if NAME in template else picture.stem for picture in pictures]
        own = template.replace(FOLDER, folder or ".").replace(NAME, STEM)
        globs.update(
            zip(
                pictures,
                MaskGlob.for_stems(
                    source, own, stems, [] if FOLDER in template else _other_stems(source, template, pictures)
                ),
            )
        )
    return globs


def _other_stems(source: SourceKeys, template: str, own: Sequence[Picture]) -> list[str]:
    """Those of photos outside `images`, beside these or in another split, whose masks may lie with theirs."""
    if source.sample is not None or not own:
        return []
    others = discovery.neighbours_pictures(source)
    folders = {os.path.dirname(picture.path) for picture in own}
    if len(folders) == 1 and STEM not in "".join(source.images):
        extensions = {discovery.extension_of(picture.path) for picture in own}
        others += (
            p for p in discovery.pictures_in(source, list(folders))[0] if discovery.extension_of(p.path) in extensions
        )
    masks = discovery.base_of(source, template)
    return [picture.stem for picture in others if os.path.dirname(picture.path) != masks]


def _regex(template: str, stem: str) -> re.Pattern[str]:
    """The stem is a group. A wildcard never lengthens its number or its word: img1* does not take img10's files."""
    body, extension = os.path.splitext(template)
    if re.search(r"[*?{]", extension):
        body, extension = template, ""
    pieces = re.split(r"(\*|\?|\{stem\})", re.sub(r"\*+", "*", body))
    meanings = {"*": r"[^/\\]*", "?": r"[^/\\]", STEM: f"({re.escape(stem)})"}
    pattern = "".join(meanings.get(piece) or re.escape(piece) for piece in pieces)
    before, after = (r"\d" if char.isdigit() else "[a-z]" if char.isalpha() else "[/]" for char in (stem[0], stem[-1]))
    pattern = pattern.replace(meanings["*"] + meanings[STEM], f"{meanings['*']}(?<!{before}){meanings[STEM]}")
    pattern = pattern.replace(meanings[STEM] + meanings["*"], f"{meanings[STEM]}(?!{after}){meanings['*']}")
    return re.compile(f"{pattern}(?i:{re.escape(extension)})")


def _rivals(stems: Sequence[str]) -> dict[str, frozenset[str]]:
    known = set(stems)
    lengths = set(map(len, known))
    rivals = collections.defaultdict(set)
    for stem in known:
        for length in (length for length in lengths if length < len(stem)):
            for start in range(len(stem) - length + 1):
                piece = stem[start : start + length]
                splits_a_number = any(
                    at and stem[at - 1 : at + 1].isdigit() and at < len(stem) for at in (start, start + length)
                )
                if piece in known and not splits_a_number:
                    rivals[piece].add(stem)
    return {stem: frozenset(longer) for stem, longer in rivals.items()}
