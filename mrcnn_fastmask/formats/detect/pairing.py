"""The templates that lead from photos to files that are named after them."""

from __future__ import annotations

import itertools
import os
import posixpath
import re
from typing import Collection, Iterator, NamedTuple, Sequence

from ..discovery import FOLDER, NAME, STEM
from . import split_lists, words
from .tree import Pictures, Tree, folder_of, grouped, joined, name_of, spread, stem_of

_PROBES = 8  # photos whose stems are looked for
_MOST_HITS = 400  # files for each of them
_WORD_EDGE = re.compile(r"(?<![^\W_])|(?![^\W_])|(?<=\d)(?=\D)|(?<=\D)(?=\d)")
_PHOTO_AFFIX = re.compile(r"(?i)((?:image|img|raw|rgb)[-_ ]?)?(.+?)([-_ .]?(?:leftimg8bit|image|img|raw|rgb))?")


class Naming(NamedTuple):
    """One way to read a group of photos: the value of `images`, and each one's `{stem}` and `{folder}`."""

    group: Pictures
    images: str
    stems: Sequence[str]
    folders: Sequence[str]

    def fill(self, template: str, positions: Sequence[int] | None = None) -> list[str]:
        """The path that a template gives for each photo, or for some."""
        at = range(len(self.stems)) if positions is None else positions
        paths = [template.replace(STEM, self.stems[i]) for i in at]
        if NAME in template:
            paths = [path.replace(NAME, name_of(self.group.paths[i])) for path, i in zip(paths, at)]
        if FOLDER in template:
            paths = [posixpath.normpath(path.replace(FOLDER, self.folders[i] or ".")) for path, i in zip(paths, at)]
        return paths


def groups_of(tree: Tree) -> list[Pictures]:
    """The tree's groups; and each set of folders of photos that differ in one part, such as a city or a day."""
    alike = grouped(
        ("/".join([*parts[:at], "*", *parts[at + 1 :]]), (parts[at], group))
        for group in tree.pictures
        for parts in [group.folder.split("/")]
        for at in range(len(parts))
        if parts[at] != "."
    )
    lists = "\n".join(split_lists.lists_in(tree))
    merged = [
        Pictures(
            folder, sorted(p for _, g in members for p in g.paths), True, [p for _, g in members for p in g.beside]
        )
        for folder, every in alike.items()
        for members in [[(part, group) for part, group in every if group.are_photos]]
        if len(members) > 1
        and len(members) == len({part for part, _ in every})
        and not any(words.split_of(part) or words.is_derived(part) for part, _ in members)
        and not any(f"{folder.partition('*')[0]}{part}/" in lists for part, _ in members)  # each has its own splits
    ]
    return sorted([*merged, *tree.pictures], key=lambda group: (not group.are_photos, -len(group.paths)))


def namings(group: Pictures) -> Iterator[Naming]:
    """With whole stems; then without what they all end or begin with, as in x_img.tif or sample_1.png."""
    stems, base = list(map(stem_of, group.paths)), f"{group.folder}/".partition("*")[0]
    folders = [folder_of(path)[len(base) :] for path in group.paths] if "*" in group.folder else [""] * len(stems)
    extensions = {path[path.rfind(".") :] for path in group.paths}
    extension = min(extensions) if len(extensions) == 1 else ".*"
    is_apart = group.beside and extension != ".*" and not any(path.endswith(extension) for path in group.beside)
    every = f"*{extension}" if is_apart else "*" if "*" in group.folder else None
    if group.beside and len(stems) > 1 and len(set(stems)) == 1:  # as in case1/image.png beside case1/mask.png
        every = stems[0] + extension
    yield Naming(group, joined(group.folder, every) if every else group.folder, stems, folders)
    prefix, suffix = _affixes(stems)
    match = _PHOTO_AFFIX.fullmatch(f"{prefix}0{suffix}")
    least = (match[1] or "", match[3] or "") if match else ("", "")
    for start, end in dict.fromkeys([least, ("", suffix), (prefix, ""), (prefix, suffix)]):
        cores = [stem[len(start) : len(stem) - len(end)] for stem in stems] if start or end else []
        if cores and all(cores) and not re.search(r"[*?\[{]", start + end):
            yield Naming(group, joined(group.folder, f"{start}{STEM}{end}{extension}"), cores, folders)
    most = max(grouped((path[path.rfind(".") :], path) for path in group.paths).values(), key=len)
    if len(extensions) > 1 and 4 * len(most) >= 3 * len(stems) and not (prefix or suffix):  # a figure lies among them
        yield from itertools.islice(namings(group._replace(paths=most)), 1, None)


def _affixes(stems: Sequence[str]) -> tuple[str, str]:
    """What all begin and end with, in whole words and numbers. For a single name, the words that say "photo"."""
    first = stems[0]
    if len(set(stems)) == 1:
        match = _PHOTO_AFFIX.fullmatch(first)
        return (match[1] or "", match[3] or "") if match else ("", "")

    def shared(texts: Sequence[str]) -> int:
        low, high = min(texts), max(texts)
        length = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(low, high))))
        return max(at for at in range(length + 1) if all(_WORD_EDGE.match(text, at) for text in (low, high)))

    return first[: shared(stems)], first[len(first) - shared([stem[::-1] for stem in stems]) :]


class Finder:
    """Finds the files that have a stem in their path."""

    def __init__(self, paths: Collection[str]) -> None:
        self.paths = frozenset(paths)
        self._text = "\n" + "\n".join(sorted(paths)) + "\n"

    def templates(self, naming: Naming, taken: Collection[str]) -> dict[str, int]:
        """Each template that some of a few photos have a file under, and for how many of a larger sample it has one.

        Those that lead to files which are `taken` are left out.
        """
        count = len(naming.stems)
        sample = spread(range(count), 200)
        probes = sorted(sample, key=lambda at: -len(naming.stems[at]))[:: max(1, len(sample) // _PROBES)]
        found = dict.fromkeys(template for at in probes for template in self._templates_for(naming, at))
        if not found and count > len(probes):  # few may be annotated, so the search starts from their files
            by_stem = {stem: at for at, stem in enumerate(naming.stems)}
            parts = (piece for path in spread(sorted(self.paths), 40) for piece in pieces(stem_of(path)))
            sample = list(dict.fromkeys(by_stem[piece] for piece in parts if piece in by_stem))
            found = dict.fromkeys(template for at in sample[:_PROBES] for template in self._templates_for(naming, at))
        # Where there are very many, as with a file for each object, a few photos tell enough.
        sample = sample if len(found) < 100 else probes
        hits = {template: self.paths.intersection(naming.fill(template, sample)) for template in found}
        return {template: len(paths) for template, paths in hits.items() if not any(path in taken for path in paths)}

    def _templates_for(self, naming: Naming, position: int) -> Iterator[str]:
        stem, photo = naming.stems[position], naming.group.paths[position]
        before, after = (
            r"\d" if char.isdigit() else r"[^\W\d_]" if char.isalpha() else "\0" for char in (stem[0], stem[-1])
        )
        whole = re.compile(rf"{re.escape(stem)}(?<!{before}{re.escape(stem)})(?!{after})")
        folder = naming.folders[position]
        if folder and naming.stems[0] == naming.stems[-1] == stem:  # then only its folder tells one photo from another
            for path in re.findall(rf"\n({re.escape(folder_of(photo))}/[^/\n]*)(?=\n)", self._text)[:20]:
                yield from itertools.islice(_with_folder(path, folder), 1, None)
        hits = itertools.islice(whole.finditer(self._text), _MOST_HITS)
        lines = (
            self._text[self._text.rfind("\n", 0, hit.start()) + 1 : self._text.find("\n", hit.end())] for hit in hits
        )
        for path in dict.fromkeys(lines):
            body, extension = os.path.splitext(path)
            spans = [match.span() for match in whole.finditer(body)]
            each = [f"{body[:start]}{STEM}{body[end:]}" for start, end in spans]
            for template in dict.fromkeys([whole.sub(STEM, body), *each] if spans and path != photo else ()):
                if extension.lower() in (".json", ".geojson", ".zip", ".roi", ".xml", ".txt", ".png"):
                    template = template.replace(name_of(photo).replace(stem, STEM), NAME)
                yield from _with_folder(template + extension, folder) if name_of(template).count(STEM) < 2 else ()


def pieces(name: str) -> Iterator[str]:
    """Each run of whole words and numbers in a name."""
    edges = sorted({match.start() for match in _WORD_EDGE.finditer(name)})[-40:]
    return (name[start:end] for start, end in itertools.combinations(edges, 2))


def _with_folder(template: str, folder: str) -> Iterator[str]:
    """The template; and the same with `{folder}`, where its path repeats the photo's folder or the start of it."""
    yield template
    parts = folder.split("/") if folder else []
    for kept in range(len(parts), 0, -1):
        head, match, tail = f"/{template}".rpartition(f"/{'/'.join(parts[:kept])}/")
        if match:
            yield f"{head}/{FOLDER}{'/..' * (len(parts) - kept)}/{tail}"[1:]
            return
