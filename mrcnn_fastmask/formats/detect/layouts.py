"""Choosing the guesses that make up a config: those of the best format that works, no two with the same files."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import os
from typing import Sequence

from ...io import files
from . import classes, read_back, split_lists, trial, words
from .guess import Guess
from .tree import Tree, folder_of, grouped, name_of, stem_of

# Named label images come first: whoever has exported them is training on them. Outlines come before boxes.
_PREFERRED = """named labelme supervisely coco panoptic cityscapes via geojson imagej voc mask_files data.yaml yolo
label_image csv voc_xml boxes""".split()
BY_CHANCE = ("label_image", "mask_files")  # formats that are often guessed of pictures that are none
_MOST_TRIED = 120  # guesses of one format
_TOLERATED = 0.1  # the share of images that may fail


def best_layout(tree: Tree, guesses: Sequence[Guess]) -> list[Guess]:
    """Formats are tried in turn until one works. If none does, the result is the one that fails least, or nothing."""
    # A panoptic set's PNGs hold stuff too, so they are no label images, whether or not its JSON file can be read.
    panoptic = tuple(f"{g.keys.get('segments', g.where[:-5])}/" for g in guesses if g.format == "panoptic")
    by_kind = grouped((_kind(guess), guess) for guess in guesses if not guess.where.startswith(panoptic))
    covered = {kind: len({photo for guess in own for photo in guess.photos}) for kind, own in by_kind.items()}
    if "label_image" in by_kind:  # the same files fit the photos, their copies and their overlays
        covered["label_image"] = len({path for guess in by_kind["label_image"] for path in guess.annotations})
    most = max((count for kind, count in covered.items() if kind not in ("voc_xml", "boxes")), default=0)
    layouts = []
    for kind in sorted(
        by_kind, key=lambda kind: (kind in ("voc_xml", "boxes"), 2 * covered[kind] < most, _PREFERRED.index(kind))
    ):
        tried = _without_unlikely(tree, by_kind[kind])
        layout = _layout(tree, tried)
        lost = _lost(layout, tried)
        if layout and not any(_flaws(layout[0])) and not lost:
            layout = _unless_merged(tree, layout, by_kind.get("labelme", ())) if kind == "named" else layout
            _ask_about_other_formats(tree, layout, [guess for own in by_kind.values() for guess in own])
            return split_lists.applied(tree, read_back.checked(tree, layout))
        if layout:
            layout[0].problems += (f"{guess.keys.get('images')} is left out. {guess.problems[0]}" for guess in lost)
            layouts.append(layout)
    least = min(layouts, key=lambda layout: (*_flaws(layout[0]), layout[0].failure_rate), default=[])
    return split_lists.applied(tree, read_back.checked(tree, least))


def _ask_about_other_formats(tree: Tree, layout: Sequence[Guess], guesses: Sequence[Guess]) -> None:
    """Most are exports of the same work, which differ by a pixel or in how they join parts. Some are other work."""
    for chosen in layout:
        photos = set(chosen.photos)
        twins = [
            guess
            for guess in guesses
            if guess.format not in (chosen.format, *BY_CHANCE) and _kind(guess) not in ("voc_xml", "boxes")
            if 2 * len(photos.intersection(guess.photos)) >= len(photos) and not words.is_derived(guess.where)
        ]
        for twin in twins[:3] if chosen.format not in BY_CHANCE and "annotations" not in chosen.undecided else ():
            twin = _tried_copy(tree, twin)
            totals = [
                (sum(chosen.outline[p]), sum(areas))
                for p, areas in twin.outline.items()
                if areas and p in chosen.outline
            ]
            apart = sum(abs(ours - theirs) > 0.2 * max(ours, theirs) + 200 for ours, theirs in totals)
            if not any(_flaws(twin)) and 3 * apart > len(totals):
                question = (
                    f"{twin.where} has other objects for the same photos. For those: init --format {twin.format}."
                )
                chosen.ask("annotations", question, [chosen.where])
                break


def _tried_copy(tree: Tree, guess: Guess) -> Guess:
    tried = copy.deepcopy(dataclasses.replace(guess, photos=(), annotations=(), names_files=(), rivals=[]))
    tried.photos, tried.annotations, tried.names_files = guess.photos, guess.annotations, guess.names_files
    trial.attempt(tree, tried)
    return tried


def _lost(layout: Sequence[Guess], tried: Sequence[Guess]) -> list[Guess]:
    """Parts of the data set that fail, and that it cannot do without: much of it, or a split to train with."""
    used = {path for guess in layout for path in (*guess.photos, *guess.annotations)}
    needed = {"train", "val"} - {words.split_of(f"{guess.keys.get('images')}/{guess.where}") for guess in layout}
    much = sum(len(guess.photos) for guess in layout) * (1 if tried and tried[0].format in BY_CHANCE else _TOLERATED)
    return [
        guess
        for guess in tried
        if guess.problems and used.isdisjoint(guess.photos) and used.isdisjoint(guess.annotations)
        if not words.is_derived(f"{guess.keys.get('images')}/{guess.where}")
        if (len(guess.photos) > max(3, much) and guess.split != "test") or words.split_of(guess.where) in needed
    ]


def _unless_merged(tree: Tree, exported: list[Guess], drawn: Sequence[Guess]) -> list[Guess]:
    """labelme's label images join the shapes that share a label, which is meant only where objects are numbered."""
    originals = _layout(tree, drawn)
    if not originals:
        return exported
    ours, theirs = (
        {stem_of(path.replace(os.sep, "/")): len(areas) for guess in layout for path, areas in guess.outline.items()}
        for layout in (exported, originals)
    )
    lost = [theirs[stem] > count for stem, count in ours.items() if stem in theirs]
    stems, covered = (
        {stem_of(photo) for guess in layout for photo in guess.photos} for layout in (exported, originals)
    )
    are_numbered = 2 * sum(lost) <= len(lost) and classes.are_numbered([own for g in exported for own in g.labels])
    is_joined = any(lost) or any("split_parts" in guess.undecided for guess in exported)
    if is_joined and not are_numbered and len(stems & covered) >= 0.9 * len(stems) and not any(_flaws(originals[0])):
        originals[0].remarks.append(f"{exported[0].where} is not used: it joins objects that have the same label.")
        return originals
    if any(lost):
        cause = f"CHECK: some label images join shapes that {originals[0].where} keeps apart."
        exported[0].remarks.append(f"{cause} If those are several objects, run init with --format labelme.")
    return exported


def _kind(guess: Guess) -> str:
    if guess.format == "label_image" and "names" in guess.keys:
        return "named"
    return "data.yaml" if guess.family else "boxes" if "box" in guess.keys.get("columns", ()) else guess.format


def _flaws(guess: Guess) -> tuple[bool, ...]:
    return guess.failure_rate > _TOLERATED, "boxes_as_masks" in guess.keys, words.is_derived(guess.where)


def _without_unlikely(tree: Tree, guesses: Sequence[Guess]) -> list[Guess]:
    """Where the same annotations fit several folders of pictures, only the likeliest is meant. A tie is asked about."""
    kept = sorted(guesses, key=lambda guess: -len(guess.photos))[: 4 * _MOST_TRIED]
    named = [(guess, set(guess.annotations), set(guess.photos)) for guess in kept if guess.likelihood]
    for (guess, paths, photos), (other, its_paths, its_photos) in itertools.permutations(named, 2):
        if guess in kept and other in kept and not paths.isdisjoint(its_paths) and photos.isdisjoint(its_photos):
            if other.likelihood == guess.likelihood and not files.is_copy(
                tree.full(guess.photos[0]), tree.full(other.photos[0])
            ):
                fails = [
                    tree.is_two_toned(one.photos[0]) or _tried_copy(tree, one).failure_rate > 0.5
                    for one in (guess, other)
                ]
                if fails[0] != fails[1]:  # as where the sizes fit only one, or one is thresholded
                    kept.remove(guess if fails[0] else other)
                    continue
                choices = [*other.undecided.get("images", ("", [other.keys["images"]]))[1], guess.keys["images"]]
                other.ask("images", "The annotations fit several folders of pictures. Which are the photos?", choices)
            if other.likelihood >= guess.likelihood:
                kept.remove(guess)
    return kept[:_MOST_TRIED]


def _rank(guess: Guess, has_splits: bool) -> tuple[float, ...]:
    """Lower is better. Two guesses for the same photos are as good as each other if all but the last four agree."""
    labels = guess.table or {label for labels in guess.labels for label in labels}
    return (
        *_flaws(guess),
        -words.instances_or_classes(guess.where) * (guess.format == "label_image"),
        has_splits and words.split_of(guess.where) is None,  # all.json, beside train.json and val.json
        # A file that tells classes apart comes before one that does not, and ids before a mask of all objects.
        -len(labels) * (guess.format in ("via", "coco", "csv")),
        guess.format == "label_image" and not guess.tells_objects_apart,
        -len(guess.photos),
        guess.failure_rate,
    )


def _layout(tree: Tree, guesses: Sequence[Guess]) -> list[Guess]:
    for guess in guesses:
        trial.attempt(tree, guess)
    working = [guess for guess in guesses if guess.failure_rate < 1]
    has_splits = len({words.split_of(guess.where) for guess in working} - {None}) > 1
    if working and working[0].family:
        return _of_families(working)
    working.sort(key=lambda guess: _rank(guess, has_splits))
    layout: list[Guess] = []
    for guess in working:
        if layout and (_is_lone(guess) or _is_lone(layout[0])) and folder_of(guess.where) != folder_of(layout[0].where):
            continue  # a sample that lies elsewhere
        rival = next((one for one in layout if _are_rivals(one, guess)), None)
        is_needed = words.split_of(guess.where) in {"train", "val"} - {one.split for one in layout}
        is_fit = not layout or _flaws(guess)[1 + is_needed :] <= _flaws(layout[0])[1 + is_needed :]
        if rival is None and is_fit:
            layout.append(guess)
        elif rival and _rank(rival, has_splits)[:-4] == _rank(guess, has_splits)[:-4] and _differ(rival, guess):
            rival.rivals.append(guess)
            question = "These annotate the same photos, and differ. Which is meant? To use both, merge them."
            rival.ask("annotations", question, [one.where for one in (rival, *rival.rivals)])
    return layout


def _are_rivals(first: Guess, second: Guess) -> bool:
    """A few photos in two splits are a leak, which validation reports."""
    shared = len(set(first.photos).intersection(second.photos))
    is_leak = first.split != second.split and 2 * shared < len(second.photos)
    return (shared > 0 and not is_leak) or not set(first.annotations).isdisjoint(second.annotations)


def _differ(chosen: Guess, other: Guess) -> bool:
    """Whether the other has other masks for the same photos, and for enough of them to be meant."""
    if 2 * len(other.photos) < len(chosen.photos):
        return False
    pairs = [(chosen.outline.get(photo, areas), areas) for photo, areas in other.outline.items()]
    if other.format == "label_image" and chosen.tells_objects_apart and not other.tells_objects_apart:
        return any(abs(sum(ours) - sum(theirs)) > 0.02 * sum(ours) for ours, theirs in pairs)
    return any(ours != theirs for ours, theirs in pairs)


def _of_families(guesses: Sequence[Guess]) -> list[Guess]:
    """A data.yaml says what belongs together. Several are joined if they have other photos."""
    layout: list[Guess] = []
    for family in sorted(grouped((guess.family, guess) for guess in guesses).values(), key=_family_rank):
        photos = {photo for guess in family for photo in guess.photos}
        rivals = [guess for guess in layout if not photos.isdisjoint(guess.photos)]
        if not rivals and (not layout or not words.is_derived(family[0].family)):
            layout += family
        elif rivals and rivals[0].table != family[0].table and _family_rank(rivals)[:2] == _family_rank(family)[:2]:
            question = "These name the classes, and differ. Which goes with the labels? Then correct `classes`."
            rivals[0].ask("names", question, [rivals[0].family, family[0].family])
    return layout


def _family_rank(family: Sequence[Guess]) -> tuple[int, ...]:
    path = family[0].family
    return words.is_derived(path), name_of(path) != "data.yaml", -sum(len(guess.photos) for guess in family)


def _is_lone(guess: Guess) -> bool:
    return guess.keys.get("images") in guess.photos
