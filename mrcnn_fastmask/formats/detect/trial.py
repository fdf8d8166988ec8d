"""Trying a guess with the real reader: registering some of it, finding its classes, and rendering a few images."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
from typing import Callable, FrozenSet, Optional, Sequence

from ... import formats
from ...core import DataError, FastMaskError, Finding, Instances, bad_data, first_few
from ...io import text
from .. import frames, geojson, mask_files
from ..csv import CsvImage
from ..record import Record
from . import classes, label_values, pairing, photo_keys, voc_classes
from .guess import Guess
from .tree import Tree, spread, stem_of

Sample = Optional[FrozenSet[str]]

_RENDERED, _PIXELS = 24, 40_000_000  # images of each guess, or fewer once they have this many pixels
_SCANNED_BYTES, _FILE_BYTES = 1 << 28, 1 << 18
_MOST_PARSED = 2000
_MOST_SEARCHED = 60  # images, for one with an object
# What could be a label, in formats with a file for each image. A file in which a new one shows is parsed.
_LABELS = {
    "labelme": rb'"label"\s*:\s*("[^"]*|[0-9]+)',
    "voc_xml": rb"<name>([^<]*)",
    "yolo": rb"(?m)^\s*([0-9]+)",
    "supervisely": rb'"classTitle"\s*:\s*"([^"]*)',
    "geojson": rb':\s*("[^"]{1,40}")',
    "label_image": rb"[^\r\n]+",
}
_QUESTIONS: dict[str, tuple[str, str, Sequence[object]]] = {
    "semantic-mask": (
        "split_parts",
        "A value lies in separate parts. true makes each part an object; false makes them one.",
        [True, False],
    ),
    "box-without-mask": (
        "boxes_as_masks",
        "Some objects have a box and no outline. true trains on the filled boxes; else export the outlines.",
        [True],
    ),
    "ambiguous-orientation": (
        "orientation",
        "Some photos have an EXIF rotation. Were they annotated as they are shown, or as they are stored?",
        ["upright", "stored"],
    ),
    "ambiguous-coordinates": ("coordinates", "They fit the photos both as pixels and on the map.", ["map", "pixels"]),
}


def attempt(tree: Tree, guess: Guess) -> None:
    """Fill in what came of it. A key that the files do not settle is asked for, and never chosen."""
    guess.keys.update({"encoding": tree.encoding} if tree.encoding else {})
    try:
        sample = _sample(tree, guess)
        _find_classes(tree, guess, sample)
        for _ in _QUESTIONS:
            records = _register(tree, guess, sample)
            # A few photos may prove the frame of all, and need not be in the sample.
            proofs = functools.lru_cache(None)(lambda: frames.proofs(_many(tree, guess, sample)))
            errors = _errors(records, guess, proofs)
            codes = [error.findings[0].code for error in errors]
            key, question, values = next((_QUESTIONS[code] for code in codes if code in _QUESTIONS), ("format", "", ()))
            if key in guess.keys:
                break
            if key == "orientation" and set().union(*proofs().values()) == {"stored"}:
                guess.settle(key, "stored", "the shapes fit rotated photos only as those are stored.")
            else:
                guess.ask(key, question + _such_as(records) * (key == "orientation"), values)
        guess.problems = [*map(str, errors), *guess.problems]
    except FastMaskError as error:
        guess.problems, guess.failure_rate = [str(error)], 1
    for stand_in in filter(os.path.isabs, map(str, guess.stand_ins.values())):
        guess.problems = [problem.replace(stand_in, tree.full(guess.where)) for problem in guess.problems]


def _such_as(records: Sequence[Record]) -> str:
    """A sentence with some of the rotated photos."""
    rotated = []
    for record in records:
        with contextlib.suppress(DataError):
            header = record.header()
            rotated += [os.path.basename(record.image)] if header and header.orientation != 1 else []
        if len(rotated) == 3:
            break
    return f" Look at {first_few(rotated)}."


def _sample(tree: Tree, guess: Guess) -> Sample:
    """Photos, or labelme's files: a few from all over, and each in which a label is first seen."""
    if guess.format in ("coco", "panoptic", "via", "csv"):
        return frozenset(map(tree.full, guess.excerpt)) or None
    units = guess.annotations if guess.format == "labelme" else guess.photos
    scanned, chosen = guess.annotations, [*units[:2], *spread(units, _RENDERED)]
    if guess.format == "label_image":
        scanned = guess.names_files
    if guess.format == "imagej":  # its labels are in archives
        chosen += spread(units, _MOST_PARSED)
    if guess.format in _LABELS and not (guess.format == "yolo" and "names" in guess.keys):
        pattern, budget, prefix = re.compile(_LABELS[guess.format]), _SCANNED_BYTES, os.path.join(tree.root, "")
        seen: set[bytes] = set()
        for unit, path in zip(units, scanned):
            content = _start_of(prefix + path)
            labels, budget = pattern.findall(content), budget - len(content)
            if not seen.issuperset(labels) or (not labels and content[1:3].count(0)):  # or it is UTF-16
                seen.update(labels)
                chosen.append(unit)
            if budget < 0 or len(chosen) > _MOST_PARSED:
                guess.remarks.append(
                    "Not every file was searched for labels. Validation names any that `classes` lacks."
                )
                break
    if guess.format == "labelme" and len(units) > _MOST_PARSED:  # else all photos are listed, to find stale ones too
        stems = set(map(stem_of, chosen))
        chosen += (photo for photo in guess.photos if stem_of(photo) in stems and not photo.endswith(".json"))
    return frozenset(map(tree.full, chosen))


def _start_of(path: str) -> bytes:
    """Up to the image that labelme embeds, which comes after the shapes."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))  # half the time of `open`
    except OSError:
        return b""
    try:
        content = os.read(descriptor, 8192)
        is_enough = len(content) < 8192 or 0 <= content.find(b'"shapes"') < content.find(b'"imageData"')
        return content if is_enough else content + os.read(descriptor, os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)


def _register(tree: Tree, guess: Guess, sample: Sample) -> Sequence[Record]:
    source = formats.describe({**guess.keys, **guess.stand_ins, "root": tree.root}, "init")
    listing = formats.register(dataclasses.replace(source, dataset_classes=tuple(guess.table), sample=sample))
    guess.table = guess.table or formats.default_classes(source, listing.categories)
    return listing.records


def _many(tree: Tree, guess: Guess, sample: Sample) -> Sequence[Record]:
    more = frozenset(
        map(tree.full, spread(guess.annotations if guess.format == "labelme" else guess.photos, _MOST_PARSED))
    )
    return _register(tree, guess, sample if guess.excerpt or sample is None else sample | more)


def _errors(records: Sequence[Record], guess: Guess, proofs: Callable[[], frames.Proofs]) -> list[DataError]:
    """Also sets the share of images that fail."""
    errors, pixels = [], 0
    rendered: list[Instances] = []
    notes: list[Finding] = []
    guess.outline = {}
    for record in _spread_out(records):
        try:
            instances, its_notes, *_ = frames.settled(record, proofs).render()
        except DataError as error:
            errors.append(error)
            continue
        rendered.append(instances)
        notes += its_notes
        guess.outline[record.image] = sorted(instances.areas.tolist())
        guess.boxes[record.image] = [patch.box for patch in spread(instances.patches(), 8)]
        guess.labels += [] if guess.table else [[""]] * (not all(instances.labels))
        pixels += instances.shape[0] * instances.shape[1] * (len(instances) if guess.format == "mask_files" else 1)
        if pixels > _PIXELS and len(rendered) > 2:
            break
    guess.failure_rate = len(errors) / (len(errors) + len(rendered)) if records else 1
    rests = (mask_files.split_class_number(part)[1] for part in _wild_parts(records))
    if guess.format == "mask_files" and not any(re.search(r"\d", rest) for rest in rests):
        label_values.look_at_class_masks(guess, rendered)
    if guess.names_files:
        label_values.look_at_named(guess, rendered)
    seems_empty = not errors and not any(one.has_object for one in rendered) and "crowds" not in guess.stand_ins
    if seems_empty and len(records) <= _MOST_SEARCHED and not any(map(_may_have_an_object, records)):
        cause = f"It annotates no object with an area. {notes[0].cause}" if notes else "It annotates no object."
        raise bad_data("no-usable-image", guess.where, cause, "Give the folder of the images with outlines.")
    return errors


def _may_have_an_object(record: Record) -> bool:
    with contextlib.suppress(DataError):
        return record.render().instances.has_object
    return True


def _spread_out(records: Sequence[Record]) -> list[Record]:
    """A few, in an order in which the first are from all over too."""
    few = spread(records, _RENDERED)
    return [record for start in range(4) for record in few[start::4]]


def _wild_parts(records: Sequence[Record]) -> list[str]:
    return [r.glob.wild_part(path) for r in records if isinstance(r, mask_files.MaskFiles) for path in r.inputs()]


def _find_classes(tree: Tree, guess: Guess, sample: Sample) -> None:
    records, kind = _register(tree, guess, sample), guess.format
    if "rle" in guess.keys.get("columns", ()):
        photo_keys.rle_order(guess, [record for record in _spread_out(records) if isinstance(record, CsvImage)])
    if kind == "geojson":
        features = []
        for record in records:
            with contextlib.suppress(DataError):
                features += geojson.read_features(record.annotation, tree.encoding)[0]
        classes.choose_attribute(guess, geojson.attribute_values(features), [one.properties for one in features])
    if guess.table:
        return
    if kind == "mask_files":
        _find_file_classes(tree, guess, records)
    elif kind == "yolo":
        lines = (line for record in records for line in text.lines_of(tree.head(record.annotation, _FILE_BYTES)))
        ids = [int(line.split()[0]) for line in lines if line.split()[0].isdecimal()]
        classes.number_classes(guess, range(min(max(ids, default=0), 10_000) + 1), "class ids, from 0")
    elif kind == "voc":
        voc_classes.find(tree, guess, records)
    elif kind == "label_image" and "names" not in guess.keys:
        label_values.look_at(guess, [record.annotation for record in _spread_out(records)[: _few_enough(records)]])
    else:
        for record in _register(tree, guess, sample) if kind in ("csv", "geojson") else records:
            with contextlib.suppress(DataError):  # rendering reports it
                guess.labels.append(record.labels())


def _few_enough(records: Sequence[Record]) -> int:
    with contextlib.suppress(DataError):
        height, width = records[0].stated_shape() or (1, 1)
        return max(4, _PIXELS // (height * width))
    return _RENDERED


def _find_file_classes(tree: Tree, guess: Guess, records: Sequence[Record]) -> None:
    """From the names of all files that the glob could find, since a class may be rare."""
    globs = [record.glob for record in records if isinstance(record, mask_files.MaskFiles)]
    if records and all(mask_files.split_class_number(part)[0] for part in _wild_parts(records) or [""]):
        every = _register(tree, guess, None) if len(records) < len(guess.photos) else records
        numbered = {mask_files.split_class_number(part)[0] for part in _wild_parts(every)} - {""}
        guess.table = sorted(numbered, key=lambda name: (len(name), name))
        guess.remarks.append("`classes`: the files' names only number them. Give them names through `aliases`.")
        return
    found = set(map(mask_files.label_in, _wild_parts(records)))
    if globs and found != {""} and len(records) < len(guess.photos):
        known = re.compile("|".join(re.escape(word) for label in found for word in label.split("_") if word))
        folder = guess.where.partition("{")[0].partition("*")[0]
        rare = [
            path
            for path in tree.label_files
            if path.startswith(folder) and not known.search(path[len(folder) :].lower())
        ]
        stems = {stem_of(photo): photo for photo in guess.photos}
        owners = {stems[piece] for path in rare[:_MOST_PARSED] for piece in pairing.pieces(path) if piece in stems}
        if owners:
            found.update(
                map(mask_files.label_in, _wild_parts(_register(tree, guess, frozenset(map(tree.full, owners)))))
            )
    guess.table = sorted(found - {""}) or ["object"]
    guess.remarks += [classes.UNNAMED] if found <= {""} else []
    if len(found) == 2 and "" in found:
        guess.remarks.append(f"CHECK: only some files are called {guess.table[0]!r}, and all are given that class.")
    example = next(filter(None, (_two_counters(_wild_parts([record])) for record in records)), None)
    if example and len(guess.table) == 1:
        question = (
            f"The files' names have several numbers, as in {example!r}. If one is the class, rename them with a word "
            "for each class, and list those. If all objects are of one class, name it."
        )
        guess.undecided["classes"] = question, [guess.table]


def _two_counters(names: Sequence[str]) -> str | None:
    """One of an image's file names, if two numbers in them vary. Only one is needed to count its objects."""
    numbers = [re.findall(r"\d+", mask_files.without_hashes(name)) for name in names]
    varying = sum(len(set(column)) > 1 for column in zip(*numbers))
    return names[0].strip() if varying > 1 else None
