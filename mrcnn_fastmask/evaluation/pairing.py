"""Which image, and which class, of the predictions goes with which of the truth."""

from __future__ import annotations

import collections
import os
from typing import Callable, Hashable, Iterable

import numpy as np

from ..core import ERROR, DataError, Finding, ImageInfo, Source
from ..io import files
from ..sources.predicted import pixels_of


def paired_images(truth: Source, found: Source) -> list[tuple[int, int]]:
    """By path, or by source and id where there is none; else a copy of the same name will do, as `save` makes.

    They come in COCO's order, which is that of the ids where those are numbers, since it decides ties of scores.
    """
    ours, theirs = ({index: source.info(index) for index in source.indices()} for source in (truth, found))
    pairs = _alike(ours, theirs, _place)
    left = [
        {i: info for i, info in side.items() if i not in used}
        for side, used in ((ours, pairs), (theirs, {*pairs.values()}))
    ]
    namesakes = _alike(left[0], left[1], lambda info: files.stem_of(info.name).casefold()) if all(left) else {}
    pairs.update({one: other for one, other in namesakes.items() if _are_copies(truth, one, found, other)})
    errors = [
        *_unpaired((ours[index] for index in sorted(ours.keys() - pairs.keys())), "the labels", "the predictions"),
        *_unpaired(
            (theirs[index] for index in sorted(theirs.keys() - pairs.values())), "the predictions", "the labels"
        ),
    ]
    if errors:
        raise DataError(*errors)
    are_numbers = all(isinstance(info.id, (int, np.integer)) for info in ours.values())
    return sorted(pairs.items(), key=lambda pair: (ours[pair[0]].id, pair[0]) if are_numbers else pair)


def _place(info: ImageInfo) -> Hashable:
    return os.path.abspath(info.path) if info.path else (info.source, str(info.id)), info.window


def _alike(
    ours: dict[int, ImageInfo], theirs: dict[int, ImageInfo], key: Callable[[ImageInfo], Hashable]
) -> dict[int, int]:
    """Several that share a key are paired in their order."""
    waiting: dict[Hashable, collections.deque[int]] = collections.defaultdict(collections.deque)
    for index, info in theirs.items():
        waiting[key(info)].append(index)
    return {index: others.popleft() for index, info in ours.items() for others in [waiting[key(info)]] if others}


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
