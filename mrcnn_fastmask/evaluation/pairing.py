"""Which image, and which class, of the predictions goes with which of the truth."""

from __future__ import annotations

import collections
import hashlib
import os
from typing import Callable, Hashable, Iterable

import numpy as np

from ..core import ERROR, DataError, Finding, ImageInfo, Photo, Source
from ..io import files, photos
from ..sources.predicted import pixels_of


def paired_images(truth: Source, found: Source) -> list[tuple[int, int]]:
    """By their files; and by their pixels where no file tells, or where one is a copy, as `save` makes.

    They come in COCO's order, which is that of the ids where those are numbers, since it decides ties of scores.
    """
    ours, theirs = ({index: source.info(index) for index in source.indices()} for source in (truth, found))
    pairs: dict[int, int] = {}

    def keys_of_the_rest(key: Callable[[Source, int], Hashable]) -> list[dict[int, Hashable]]:
        sides = ((truth, ours, set(pairs)), (found, theirs, set(pairs.values())))
        return [{index: key(source, index) for index in infos if index not in used} for source, infos, used in sides]

    for one, other in _alike(*keys_of_the_rest(_entry)).items():
        if ours[one].path or _are_copies(truth, one, found, other) or not _are_copies(truth, one, truth, one):
            pairs[one] = other  # in the last case the image is drawn anew on each load
    for one, other in _alike(*keys_of_the_rest(_place)).items():
        if truth.photo(one) or found.photo(other) or _are_copies(truth, one, found, other):
            pairs[one] = other
    namesakes = _alike(*keys_of_the_rest(lambda source, index: files.stem_of(source.info(index).name).casefold()))
    pairs.update({one: other for one, other in namesakes.items() if _are_copies(truth, one, found, other)})
    if len(ours) == len(theirs):  # `save` gives other names to tiles, and to photos that share one
        pairs.update(_alike(*keys_of_the_rest(_digest)))
    errors = [
        *filter(None, (_other_frame(truth.photo(one), found.photo(other)) for one, other in pairs.items())),
        *_unpaired((ours[index] for index in sorted(ours.keys() - pairs.keys())), "the labels", "the predictions"),
        *_unpaired(
            (theirs[index] for index in sorted(theirs.keys() - pairs.values())), "the predictions", "the labels"
        ),
    ]
    if errors:
        raise DataError(*errors)
    are_numbers = all(isinstance(info.id, (int, np.integer)) for info in ours.values())
    return sorted(pairs.items(), key=lambda pair: (ours[pair[0]].id, pair[0]) if are_numbers else pair)


def _place(source: Source, index: int) -> Hashable:
    """The file that its pixels come from, which for an embedded photo is the annotation."""
    info, photo = source.info(index), source.photo(index)
    path = photo.path if photo else info.path
    return path and os.path.abspath(path), info.window


def _entry(source: Source, index: int) -> Hashable:
    info = source.info(index)
    return _place(source, index), info.source, str(info.id)


def _alike(ours: dict[int, Hashable], theirs: dict[int, Hashable]) -> dict[int, int]:
    """By their keys. Several that share one are paired in their order."""
    waiting: dict[Hashable, collections.deque[int]] = collections.defaultdict(collections.deque)
    for index, key in theirs.items():
        waiting[key].append(index)
    return {index: waiting[key].popleft() for index, key in ours.items() if waiting[key]}


def _digest(source: Source, index: int) -> Hashable:
    pixels = pixels_of(source, index)
    return pixels.shape, hashlib.sha256(pixels.tobytes()).digest()


def _other_frame(first: Photo | None, second: Photo | None) -> Finding | None:
    if not (first and second) or first.upright == second.upright or first.extract or second.extract:
        return None
    if 1 in (photos.header(first.path).orientation, photos.header(second.path).orientation):
        return None
    cause = "It has an EXIF rotation, which one side obeys and the other does not."
    return Finding(
        ERROR, "images-differ", first.path, cause, "Predict on the dataset that has the labels, not on its folder."
    )


def _are_copies(truth: Source, one: int, found: Source, other: int) -> bool:
    first, second = truth.photo(one), found.photo(other)
    if first and second and not (first.window or second.window) and files.is_copy(first.path, second.path):
        return True
    return bool(np.array_equal(pixels_of(truth, one), pixels_of(found, other)))


def _unpaired(infos: Iterable[ImageInfo], has: str, lacks: str) -> list[Finding]:
    fix = "Predict on the very dataset that has the labels, or take a subset; stitch tiles to compare whole images."
    return [
        Finding(ERROR, "images-differ", info.name, f"{_what(info)} is among {has}, and not among {lacks}.", fix)
        for info in infos
    ]


def _what(info: ImageInfo) -> str:
    return "It" if info.window is None else f"Its tile at x={info.window[1]}, y={info.window[0]}"
