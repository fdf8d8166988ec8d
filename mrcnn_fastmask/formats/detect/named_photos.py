"""Where the photos are that a file of annotations names."""

from __future__ import annotations

import os
import posixpath
from typing import Any, Iterable

from ...core.labels import fold
from . import words
from .guess import Guess
from .tree import Pictures, Tree, folder_of, name_of, spread, stem_of


def photos_for(tree: Tree, path: str, names: Iterable[str]) -> tuple[str | list[str], list[str]]:
    """The value of `images` under which most of these names are found, as near to `path` as may be; and the photos."""
    spelled = list(dict.fromkeys(name.replace("\\", "/") for name in names))
    for name in [posixpath.normpath(name) for name in spread(spelled, 3) if "/" in name.lstrip("./")]:
        bases = [found[: -len(name)] for found in tree.paths if found == name or found.endswith(f"/{name}")]
        if bases:  # the names are paths from some folder
            base = max(bases, key=lambda base: (words.originality(base), words.nearness(path, base)))
            return base.rstrip("/") or ".", [
                p for p in (posixpath.normpath(base + n) for n in spelled) if p in tree.files
            ]
    wanted = {fold(name_of(name)) if not name.isascii() else name_of(name).lower() for name in spelled}

    def hits(group: Pictures) -> dict[str, str]:
        named = zip((name.lower() if name.isascii() else fold(name) for name in map(name_of, group.paths)), group.paths)
        return {
            key: p
            for name, p in named
            for key in [name if name in wanted else name.rpartition(".")[0]]
            if key in wanted
        }

    found = [(group, hit) for group in tree.pictures for hit in [hits(group)] if hit]
    found.sort(key=lambda pair: (*_likeness(pair[0], path, 2 * len(pair[1]) > len(wanted)), len(pair[1])), reverse=True)
    if found and not found[0][0].are_photos:  # masks have the photos' names, if those were saved in another format
        stems = set(map(stem_of, found[0][1].values()))
        for group in tree.pictures:
            twins = [photo for photo in group.paths if stem_of(photo) in stems]
            if group.are_photos and 2 * len(twins) > len(stems) and not words.is_derived(group.folder):
                return group.folder + "/*" * ("*" in group.folder), twins
    patterns: list[str] = []
    photos: list[str] = []
    for group, hit in found:
        is_fit = not patterns or (group.are_photos and not words.is_derived(group.folder))
        if is_fit and wanted.issuperset(hit):  # a file's images may lie in several folders
            patterns.append(f"{group.folder}/*" if "*" in group.folder else group.folder)
            photos += hit.values()
            wanted.difference_update(hit)
    return (patterns if len(patterns) > 1 else patterns[0] if patterns else folder_of(path)), photos


def _likeness(group: Pictures, path: str, has_most: bool) -> tuple[int, ...]:
    split, *others = words.nearness(f"{path.rpartition('.')[0]}/", group.paths[0])  # site1.json is nearest to site1/
    return (group.are_photos, words.originality(group.folder), split, has_most, *others)


def guess_for(tree: Tree, kind: str, path: str, names: Iterable[str], **keys: Any) -> Guess:
    """The guess that the file at `path` annotates the photos with these names."""
    pattern, photos = photos_for(tree, path, names)
    return Guess({"format": kind, "images": pattern, "annotations": path, **keys}, photos, [path])


def use_excerpt(tree: Tree, guess: Guess, scratch: str, content: str, names: Iterable[str], count: int) -> None:
    """Have a large file tried by an excerpt, which names these photos. The whole names `count`."""
    guess.stand_ins["annotations"] = os.path.join(
        scratch, f"{len(os.listdir(scratch))}{os.path.splitext(guess.where)[1]}"
    )
    with open(guess.stand_ins["annotations"], "w", encoding="utf-8", newline="") as file:
        file.write(content)
    wanted = {name_of(name.replace("\\", "/")) for name in names}
    guess.excerpt = [photo for photo in guess.photos if name_of(photo) in wanted or stem_of(photo) in wanted]
    if count > len(guess.photos):
        cause = f"It names {count:,} images, and only {len(guess.photos):,} are here. Validation lists the others."
        guess.problems.append(f"{tree.full(guess.where)}: {cause}")
