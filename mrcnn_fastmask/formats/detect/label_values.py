"""What the values of label images without names stand for: objects, classes, or something that only the user knows."""

from __future__ import annotations

import collections
import contextlib
import itertools
from typing import NamedTuple, Sequence

import numpy as np

from ...core import DataError, Instances, Patch, bad_data, first_few
from ...core.label_maps import connected_parts
from .. import cityscapes, rasters
from . import words
from .guess import Guess
from .tree import grouped

_MOST_CLASSES = 32  # more distinct values than this are ids, as a rule
_PIECES_SHARE = 0.35  # of objects that others cut in two. Classes lie in pieces more often.
_JOINED_SHARE = 0.2  # of named values. More in pieces than this are likelier joined than cut.
_CROWDED = 6  # values in an image. That many classes would not each lie in one piece.
_MOTS_IGNORED = 10_000
_SPECK = 0.05  # of a value's pixels


class _Image(NamedTuple):
    values: list[int]  # a colour of labelme's as its index
    shown: list[int | str]  # as `names` takes them
    in_pieces: int
    rim: int | str | None  # the value that fills its edge


def is_in_pieces(patch: Patch) -> bool:
    """Whether it has two parts that do not touch and are more than specks."""
    areas = sorted(np.count_nonzero(part.pixels) for part in connected_parts(patch))
    return len(areas) > 1 and bool(sum(areas[:-1]) > _SPECK * sum(areas))


def look_at(guess: Guess, paths: Sequence[str]) -> None:
    """Ask for the keys that these label images leave open."""
    images = []
    for path in paths:
        with contextlib.suppress(DataError):  # rendering reports it
            images.append(_read(path))
    rims = collections.Counter(image.rim for image in images if image.rim is not None)
    for rim, count in rims.most_common(1):
        if rim not in (0, "#000000") and 2 * count > len(images):
            guess.ask(
                "background", f"The value {rim} fills the edge of most label images. Which is the background?", [rim, 0]
            )
            return
    shown = sorted(
        {value for image in images for value in image.shown}, key=lambda value: (isinstance(value, str), value)
    )
    if _take_as_thousands(guess, [value for value in shown if isinstance(value, int)]):
        return
    if len(shown) > 1 and not _are_ids(
        [image for image in images if image.values], words.instances_or_classes(guess.where)
    ):
        names = ", ".join(f"{value!r}: class_{number}" for number, value in enumerate(shown[:_MOST_CLASSES], 1))
        question = (
            f"The values {first_few(shown)} could each be an object, or a class. For objects, set false. For classes, "
            f"set true, so that each part is an object, and list them in `classes` and in `names: {{{names}}}`."
        )
        if _has_void(images):
            question += (
                " 255 seems to mark what to ignore. If objects and classes are mixed, neither fits: convert them."
            )
        guess.ask("split_parts", question, [False, True])


def _take_as_thousands(guess: Guess, values: Sequence[int]) -> bool:
    """Make it a `cityscapes` source, if each value is 1,000 times a class plus a count that starts at 0 or 1."""
    counts = grouped(divmod(value, 1000) for value in values)
    stuff = counts.pop(0, [])
    is_own = counts.keys() <= cityscapes.THINGS.keys() and max(stuff, default=0) <= max(cityscapes.THINGS)
    is_other = 1 < len(counts) <= _MOST_CLASSES and not stuff and _MOTS_IGNORED not in values
    if not counts or not (is_own or is_other) or any(min(own) > 1 or max(own) > 500 for own in counts.values()):
        return False
    guess.keys["format"] = "cityscapes"
    if not is_own:
        guess.settle("names", {key: f"class_{key}" for key in counts}, "each thousand is a class. Rename them.")
    return True


def look_at_named(guess: Guess, images: Sequence[Instances]) -> None:
    """labelme gives all shapes with one label one value, so where people did not number them, values lie in pieces."""
    patches = [patch for instances in images for patch in instances.patches()[:20]]
    if "split_parts" not in guess.keys and sum(map(is_in_pieces, patches)) > max(1, _JOINED_SHARE * len(patches)):
        question = "Many labels lie in separate parts. true makes each part an object; false makes them one."
        guess.ask("split_parts", question, [True, False])


def look_at_class_masks(guess: Guess, images: Sequence[Instances]) -> None:
    """Mask files without numbers are one for each class, unless they show the same objects, as two people's do."""
    ious = [one.iou(*pair) for one in images for pair in itertools.combinations(range(min(len(one), 6)), 2)]
    if 2 * sum(iou > 0.5 for iou in ious) > len(ious):
        raise bad_data("duplicate-instance", guess.where, "Its files show the same objects.", "Choose one of them.")
    if "split_parts" not in guess.keys and any(is_in_pieces(p) for one in images for p in one.patches()[:20]):
        question = "A mask file holds separate parts. true makes each part an object; false makes them one."
        guess.ask("split_parts", question, [True, False])


def _read(path: str) -> _Image:
    raster = rasters.read_labels(path)
    pixels, patches = raster.pixels, rasters.patches_by_value(raster.pixels, 0, path)

    def show(value: int) -> int | str:
        return f"#{value:06x}" if raster.is_colour else value

    edge, counts = np.unique(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), return_counts=True)
    rim = show(int(edge[counts.argmax()])) if counts.max() > 0.6 * counts.sum() else None
    values = sorted((rasters.labelme_index(value) or value) if raster.is_colour else value for value in patches)
    step = len(patches) // 50 + 1
    return _Image(values, list(map(show, patches)), step * sum(map(is_in_pieces, list(patches.values())[::step])), rim)


def _has_void(images: Sequence[_Image]) -> bool:
    """Whether 255 stands apart from the other values: far above them, or in most images, which have far fewer."""
    distinct = {value for image in images for value in image.values}
    with_it = sum(255 in image.values and len(image.values) < 128 for image in images)
    return 255 in distinct and (max(distinct - {255}, default=0) < 64 or 2 * with_it > max(len(images), 4))


def _are_ids(images: Sequence[_Image], by_name: int) -> bool:
    total, distinct = sum(len(image.values) for image in images), {value for image in images for value in image.values}
    pieces = sum(image.in_pieces for image in images) / total
    if _has_void(images):
        return False
    if by_name:
        return by_name > 0
    are_counted = all(image.values == list(range(1, len(image.values) + 1)) for image in images)
    do_not_recur = len(distinct) > _MOST_CLASSES or (len(images) > 2 and len(distinct) > max(8, 0.7 * total))
    if do_not_recur or (are_counted and len({len(image.values) for image in images}) > 2):
        return pieces < _PIECES_SHARE
    # Ids are handed out in order, so an image with more objects has those of one with fewer. Classes come and go.
    sets = sorted((set(image.values) for image in images), key=len)
    is_nested = all(fewer <= more for fewer, more in zip(sets, sets[1:]))
    return not pieces and (is_nested or total >= _CROWDED * len(images))
