"""From a folder to its config, or to the reason why there is none."""

from __future__ import annotations

import contextlib
import os
import tempfile
from typing import Any, Iterator, NamedTuple, Sequence

from ... import formats
from ...core import DataError, bad_data, first_few, plural
from ...core.labels import IGNORE_LABEL, LabelRule, is_background, without_number
from .. import kinds
from . import by_content, by_name, classes, coco_files, layouts, photo_keys, split_lists, words
from .guess import Guess
from .tree import Tree, grouped, name_of, spread, stem_of
from .yaml_text import choice, comment, entry

_QUPATH_REGIONS = ("annotation", "tile", "tmaCore", "tma_core")  # labels of what lies around cells
_PATHS = ("images", "annotations")


class Proposal(NamedTuple):
    """A commented config, the keys that it leaves to the user, the errors that it showed, and notes on what it left."""

    text: str
    undecided: Sequence[str]
    problems: Sequence[str]
    notes: Sequence[str]


def config_for(folder: str, output: str | None, only: str | None, encoding: str | None) -> Proposal:
    """`root` is relative to `output`, if there is one."""
    if only is not None:
        formats.keys_of(only, "--format")
    formats.describe({"format": "coco", "encoding": encoding}, "--encoding")
    tree = Tree(folder, encoding)
    unread: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        every = [*by_content.guesses(tree, scratch, unread), *by_name.guesses(tree)]
        guesses = [guess for guess in every if only in (None, guess.format)]
        layout = layouts.best_layout(tree, guesses)
    if not layout:
        raise _nothing_recognised(tree, every, unread)
    coco_files.leave_out_stuff(layout, every)
    photos = [photo for guess in layout for photo in guess.photos if not photo.endswith(".json")]
    photo_keys.bands_and_range(layout, list(map(tree.full, spread(photos, 12))))
    root = tree.root
    with contextlib.suppress(ValueError):  # on Windows, two drives have no relative path
        root = (
            root
            if output is None
            else os.path.relpath(os.path.realpath(root), os.path.dirname(os.path.realpath(output)))
        )
    top, remarks = _classes(layout)
    _ask_for_classes(layout, top["classes"])
    tiles = photo_keys.tiles(layout)
    if tiles is not None:
        top["tiles"] = tiles
        remarks.append("`tiles`: shrunk to the trainer's input, these photos would lose their objects. Give its size.")
    problems = list(dict.fromkeys(problem for guess in layout for problem in guess.problems[:3]))
    left_out = list(_left_out(tree, layout, guesses, unread))
    if words.is_derived(layout[0].where):
        remarks.append(f"CHECK: {layout[0].where} is named as a program's output. Nothing else annotates the photos.")
    doubts = [remark for remark in (*remarks, *layout[0].remarks) if remark.startswith("CHECK")]
    remarks = [*(f"PROBLEM: {problem}" for problem in problems), *remarks, *left_out]
    lines = [
        *_heading(layout, remarks),
        *_keys(layout, {**top, "root": root.replace(os.sep, "/")}),
        *_others(layout, guesses),
    ]
    return Proposal(
        "\n".join(lines) + "\n",
        list({key: None for guess in layout for key in guess.undecided}),
        problems,
        [*left_out, *doubts],
    )


def _classes(layout: Sequence[Guess]) -> tuple[dict[str, Any], list[str]]:
    """`classes`, and whatever else it takes for each label to become the class that is meant; and remarks on them."""
    tables = sorted((guess.table for guess in layout), key=len, reverse=True)  # numbered ones must stay in order
    labels = [labels for guess in layout for labels in guess.labels]
    typed, remarks = classes.classes_of(labels)
    names = list(dict.fromkeys([*(name for table in tables for name in table), *typed]))
    ignore = [name for name in names if is_background(name) and name.startswith("_")]
    ignore += [name for name in names if name in _QUPATH_REGIONS and layout[0].format == "geojson"]
    names = sorted((name for name in names if name not in ignore), key="BG".__eq__)  # which may not be the first
    if not names:
        names, remarks = ["object"], [classes.UNNAMED]
    spellings = {classes.spelling(name): name for name in names}
    aliases, rule = {}, LabelRule(names, {}, ignore, numbered=True)
    for label in sorted({label for own in labels for label in own if not is_background(label)}):
        try:
            if label or len(names) > 1:
                rule.class_of(label)
        except DataError:
            name = without_number(label.strip())
            alike = (spellings.get(classes.spelling(form)) for form in (label, name))
            name = name if name in names else next(filter(None, alike), "")
            if name:
                aliases[label] = name
            else:
                cause = f"The label {label!r} fits no class." if label else "Some shapes have no label, and others do."
                layout[0].problems.insert(0, f"{layout[0].where}: {cause} Validation lists the files.")
    return {
        key: value for key, value in (("classes", names), ("aliases", aliases), ("ignore", ignore)) if value
    }, remarks


def _ask_for_classes(layout: Sequence[Guess], names: Sequence[str]) -> None:
    """They are open too where they depend on another answer."""
    choices, why = [list(names)], "Take those that go with your choice of `annotations`, in the same order."
    for at in range(max(len(guess.rivals) for guess in layout)):
        choices.append(_classes([guess.rivals[at] for guess in layout if at < len(guess.rivals)])[0]["classes"])
    if len(choices) == 1 and any("split_parts" in guess.undecided and guess.names_files for guess in layout):
        typed = {label for guess in layout for labels in guess.labels for label in labels if not is_background(label)}
        choices.insert(0, sorted(typed - {"", IGNORE_LABEL}))
        why = "Do the numbers in the labels tell classes apart, or only objects?"
    if any(choice != choices[0] for choice in choices):
        layout[0].undecided["classes"] = why, choices


def _left_out(tree: Tree, layout: Sequence[Guess], guesses: Sequence[Guess], unread: Sequence[str]) -> Iterator[str]:
    used = {photo for guess in layout for photo in guess.photos}
    left = {g.folder: len(set(g.paths) - used) for g in tree.pictures if g.are_photos and not used.issuperset(g.paths)}
    if left:
        folders = ", ".join(f"{count:,} in {folder}/" for folder, count in list(left.items())[:8])
        yield f"Pictures that these annotations do not cover are left out: {folders}{', and more' * (len(left) > 8)}."
    failed = [
        f"{guess.keys.get('images')} is left out. {guess.problems[0]}"
        for guess in guesses
        if guess.problems and guess.format == layout[0].format and used.isdisjoint(guess.photos)
    ]
    yield from [line for line in failed if line not in layout[0].problems][:3]
    yield from split_lists.unused(tree, layout)
    others = (g for g in guesses if g.problems and g.format != layout[0].format and not used.isdisjoint(g.photos))
    yield from [
        f"As {guess.format}, it fails: {guess.problems[0]}" for guess in others if guess.format not in layouts.BY_CHANCE
    ][:2]
    untried = (g for g in guesses if not g.outline and not g.problems and g.format not in layouts.BY_CHANCE)
    twins = [g.where for g in untried if g.format != layout[0].format and not used.isdisjoint(g.photos)]
    if twins:
        yield f"The photos have annotations in another format too, which are not used: {first_few(twins, 3)}."
    yield from (f"Not read: {problem}" for problem in unread[:2] if "That format is not read" not in problem)


def _heading(layout: Sequence[Guess], remarks: Sequence[str]) -> Iterator[str]:
    counts = {split: sum(len(g.photos) for g in own) for split, own in grouped((g.split, g) for g in layout).items()}
    images = ", ".join(f"{count:,} in {split}" if len(counts) > 1 else f"{count:,}" for split, count in counts.items())
    yield comment(f"Written by `fastmask init`. Images: {images}. Check them all with `fastmask validate`.")
    yield from map(comment, dict.fromkeys([*remarks, *(remark for guess in layout for remark in guess.remarks)]))


def _keys(layout: Sequence[Guess], top: dict[str, Any]) -> Iterator[str]:
    undecided = {key: asked for guess in reversed(layout) for key, asked in guess.undecided.items()}
    # Where paths are in doubt, each source's own are; any other question is about all.
    sources = [
        {k: v for k, v in g.keys.items() if k not in (g.undecided if k in _PATHS else undecided)} for g in layout
    ]
    shared = {key: value for key, value in sources[0].items() if all(keys.get(key) == value for keys in sources)}
    top = {key: value for key, value in top.items() if key not in undecided}
    yield from (entry(key, value) for key, value in {"format": layout[0].format, **top, **shared}.items())
    is_one = len(layout) == 1
    if is_one:
        yield "# All images are in `train`. To hold some out:\n# splits: {train: {fraction: 0.9}, val: {fraction: 0.1}}"
    else:
        yield from _splits(layout, [{k: v for k, v in keys.items() if k not in shared} for keys in sources])
    for key, (question, values) in undecided.items():
        is_here = is_one or key not in _PATHS
        yield "\n" + comment(f"CHOOSE `{key}`{'' if is_here else ' in the splits above'}. {question}")
        yield from (choice(key, value) for value in values if is_here)
    if undecided:
        yield "# The config does not load until these are set:\n" + entry("undecided", list(undecided))


def _splits(layout: Sequence[Guess], own_keys: Sequence[dict[str, Any]]) -> Iterator[str]:
    by_split = grouped((guess.split, (guess, keys)) for guess, keys in zip(layout, own_keys))
    yield "splits:"
    for split in sorted(by_split, key=("train", "val", "test").index):
        yield f"  {split}:"
        for guess, keys in by_split[split]:
            indent = "    " if len(by_split[split]) == 1 else "      "
            lines = [entry(key, value, indent) for key, value in keys.items()]
            if len(by_split[split]) > 1:
                lines[:1] = [f"    - {lines[0].lstrip()}" if lines else "    -"]
            yield from lines
            for key in filter(guess.undecided.get, _PATHS):
                yield from (choice(key, value, indent) for value in guess.undecided[key][1])


def _others(layout: Sequence[Guess], guesses: Sequence[Guess]) -> Iterator[str]:
    used, taken = {guess.where for guess in layout}, {path for guess in layout for path in guess.annotations}
    used.update(rival.where for guess in layout for rival in guess.rivals)
    guesses = [g for g in guesses if taken.isdisjoint(g.annotations) and not words.is_derived(name_of(g.where))]
    guesses = [g for g in guesses if not (g.format in layouts.BY_CHANCE and "skip_unannotated" in g.keys)]
    guesses = [g for g in guesses if words.is_derived(g.where) or not words.is_derived(str(g.keys.get("images")))]
    others = {  # of those that share their annotations, the one that leaves the fewest photos without any
        max(g.annotations, default=g.where): g
        for g in sorted(guesses, key=lambda guess: len(guess.photos) * (guess.format == "yolo"))[::-1]
        if g.where not in used and g.photos and not (g.problems and g.failure_rate == 1)
    }
    if others:
        yield "\n# Also found. To use one, put its keys above and check `classes`, or run init with --format."
    for guess in sorted(others.values(), key=lambda guess: -len(guess.photos))[:5]:
        keys = ", ".join(f"{key}: {value}" for key, value in guess.keys.items() if key not in guess.undecided)
        yield comment(f"- {keys[:300]} ({plural(len(guess.photos), 'image')})")


def _nothing_recognised(tree: Tree, guesses: Sequence[Guess], unread: Sequence[str]) -> DataError:
    """It says what came nearest, and why that failed."""
    brushes = list(filter(kinds.is_brush_mask, tree.paths))
    reasons = [str(kinds.not_read("brush", tree.full(path))) for path in brushes[:1]]
    reasons += sorted(unread, key=lambda problem: "That format is not read" not in problem)[:3]
    for guess in sorted(guesses, key=lambda guess: -len(guess.photos)):
        reasons += [
            f"As {guess.format}: {guess.problems[0]}" if guess.problems else f"{guess.where} looks like {guess.format}."
        ]
    cause = f"No layout was recognised among {tree.summary()}. What came nearest:"
    lines = [cause, *list(dict.fromkeys(reasons or _unpaired(tree)))[:5]]
    fix = f"\nChoose one of {', '.join(formats.NAMES)}, and write a config. For a code page: --encoding."
    return bad_data("no-layout", tree.root, "\n  ".join(lines), fix)


def _unpaired(tree: Tree) -> Iterator[str]:
    photos = [group for group in tree.pictures if group.are_photos]
    texts = grouped(
        (path.rpartition(".")[2], path)
        for path in tree.with_extension(".txt", ".xml", ".json", ".geojson", ".roi", ".zip")
    )
    others = [("label images", sorted(tree.label_files))] * bool(tree.label_files)
    others += [(by_name.kind_of_texts(tree, spread(paths, 20)) or "", paths) for paths in texts.values()]
    for kind, paths in others:
        if kind and photos:
            names = first_few(list(map(name_of, photos[0].paths)), 2)
            yield f"{first_few(paths, 2)} look like {kind}, but do not pair up by name with the photos, {names}."
        elif kind:
            yield f"{first_few(paths, 2)} look like {kind}, but there are no photos. Give the folder that holds both."
    if not any(kind for kind, _ in others):
        where = (
            f"There are photos in {first_few([group.folder for group in photos], 3)}"
            if photos
            else "There are no photos"
        )
        stems = {stem_of(path) for group in photos for path in group.paths}
        namesakes = [path for paths in texts.values() for path in paths if stem_of(path) in stems]
        if namesakes:
            yield f"{first_few(namesakes, 2)} are named as the photos, but are in no format that is read."
            return
        yield f"{where}, and no file looks like their annotations. Give the folder that holds both; unpack any archive."
