"""Trying a guess: registering it, finding its classes, and rendering some of it."""

from __future__ import annotations

import contextlib
import dataclasses
from dataclasses import dataclass, field
from typing import Sequence

from ... import formats
from ...core import DataError, FastMaskError
from ...core.label_maps import connected_parts
from ...core.labels import IGNORE_LABEL, is_background
from ...io import files, text
from .. import rasters, voc
from ..drawn import ShapeRecord
from ..mask_files import MaskFiles
from ..record import Record
from . import classes
from .guesses import Keys
from .tree import Tree, spread

_RENDERED = 24  # images of each guess
_REMEDIES: dict[str, tuple[Keys, str]] = {
    "semantic-mask": (
        {"split_parts": True},
        "a value lies in separate parts. true makes each an instance; false, one.",
    ),
    "box-without-mask": ({"boxes_as_masks": True}, "some objects have only a box, which becomes a filled mask."),
    "ambiguous-orientation": ({"orientation": "stored"}, "shapes fit rotated photos only as those are stored."),
}


@dataclass
class Trial:
    """What came of a guess.

    Attributes:
        labels: Those of each image, where people typed them.
        table: The class names in order, where the format fixes them.
        problems: Errors that remain.
    """

    keys: Keys
    images: int = 0
    labels: list[Sequence[str]] = field(default_factory=list)
    table: Sequence[str] = ()
    remarks: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    failure_rate: float = 1.0


def attempt(tree: Tree, keys: Keys) -> Trial:
    """Try a guess. Where the reader asks for a choice, make the usual one and say so."""
    trial = Trial({key: value for key, value in {**keys, "encoding": tree.encoding}.items() if value is not None})
    if "class_attribute" in trial.keys:
        trial.remarks.append("CHECK `class_attribute`: the regions have several attributes.")
    if "rle" in trial.keys.get("columns", ()):
        trial.remarks.append("CHECK that the run lengths go down the columns: look at `fastmask validate --html`.")
    try:
        records = _register(tree, trial)
        _find_classes(tree, trial, records)
        for _ in range(len(_REMEDIES) + 1):
            errors = _errors(_register(tree, trial), trial)
            code = next((error.findings[0].code for error in errors if error.findings[0].code in _REMEDIES), None)
            if code is None or _REMEDIES[code][0].keys() <= trial.keys.keys():
                break
            trial.keys.update(_REMEDIES[code][0])
            trial.remarks.append(f"CHECK `{next(iter(_REMEDIES[code][0]))}`: {_REMEDIES[code][1]}")
        trial.problems = [str(error) for error in errors]
    except FastMaskError as error:
        trial.problems = [str(error)]
    return trial


def _register(tree: Tree, trial: Trial) -> Sequence[Record]:
    source = formats.describe({**trial.keys, "root": tree.root}, "init")
    source = dataclasses.replace(source, dataset_classes=tuple(trial.table))
    listing = formats.register(source)
    trial.images = len(listing.records)
    trial.table = formats.default_classes(source, listing.categories) or trial.table
    return listing.records


def _errors(records: Sequence[Record], trial: Trial) -> list[DataError]:
    errors, rendered, failures = [], set(map(id, spread(records, _RENDERED))), 0
    for record in records:
        try:
            list(map(files.signature, record.inputs()))
            if id(record) in rendered:
                record.render()
            elif isinstance(record, ShapeRecord):
                record.parsed()
        except DataError as error:
            errors.append(error)
            failures += id(record) in rendered
    trial.failure_rate = max(failures / len(rendered), len(errors) / len(records)) if records else 1
    return errors


def _find_classes(tree: Tree, trial: Trial, records: Sequence[Record]) -> None:
    kind = trial.keys["format"]
    if trial.table:
        return
    if kind == "mask_files":
        names = (r.glob.without_stem(path) for r in records if isinstance(r, MaskFiles) for path in r.inputs())
        trial.table = classes.words_in(names)
    elif kind == "yolo":
        lines = (
            line for r in records for path in r.inputs() for line in text.lines_of(text.read_text(path, "latin-1"))
        )
        ids = [int(line.split()[0]) for line in lines if line.split()[0].isdecimal()]
        _number_classes(trial, range(min(max(ids, default=0), 10_000) + 1), "class ids, from 0")
    elif kind == "voc":
        _find_voc_classes(tree, trial, records)
    elif kind == "label_image" and "names" not in trial.keys:
        _find_semantic_classes(trial, records)
    else:
        for record in records:
            with contextlib.suppress(DataError):  # _errors reports it
                trial.labels.append(record.labels())


def _number_classes(trial: Trial, numbers: Sequence[int], what: str) -> None:
    trial.table = [f"class_{number}" for number in numbers]
    trial.remarks.append(f"CHECK `classes`: no file names them, so they stand for the {what}. Rename them.")


def _find_voc_classes(tree: Tree, trial: Trial, records: Sequence[Record]) -> None:
    if "names" in trial.keys:
        table, _ = voc.read_labelmap(tree.full(trial.keys["names"]), tree.encoding)
        trial.table = [name for name in table.values() if name != IGNORE_LABEL and not is_background(name)]
        return
    highest = 1
    for path in (record.class_image for record in records if isinstance(record, voc.VocPair) and record.class_image):
        with contextlib.suppress(DataError):
            raster = rasters.read_labels(path)
            values = rasters.patches_by_value(raster.pixels, 0, path)
            indices = [rasters.labelme_index(value) or 0 for value in values] if raster.is_colour else values
            highest = max([highest, *(index for index in indices if index < 255)])
    xml = [text.read_text(tree.full(path), "latin-1") for path in spread(tree.with_extension(".xml"), 5)]
    if highest <= len(classes.PASCAL_VOC) and xml and all("VOC20" in content for content in xml):
        trial.table = classes.PASCAL_VOC
    else:
        _number_classes(trial, range(1, highest + 1), "values of the class images, from 1")


def _find_semantic_classes(trial: Trial, records: Sequence[Record]) -> None:
    """Without names, values are instances, unless they commonly lie in several parts, as classes do."""
    parts: list[int] = []
    found: set[int | str] = set()
    for everything in (False, True):
        for record in records if everything else spread(records, _RENDERED):
            with contextlib.suppress(DataError):
                raster = rasters.read_labels(record.annotation)
                patches = rasters.patches_by_value(raster.pixels, 0, record.annotation)
                found.update(f"#{value:06x}" if raster.is_colour else value for value in patches)
                parts += [] if everything else [len(connected_parts(patch)) for patch in patches.values()]
        if len(found) < 2 or sum(parts) < 1.5 * len(parts):
            return
    keys = sorted(found, key=str if any(isinstance(key, str) for key in found) else None)
    _number_classes(trial, range(1, len(keys) + 1), "values in `names`, which look like classes and not instances")
    trial.keys["names"] = dict(zip(keys, trial.table))
