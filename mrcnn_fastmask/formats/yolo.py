"""`yolo`: a text file for each image, with a class id and a normalised polygon on each line."""

from __future__ import annotations

import itertools
import os
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from ..core import WARNING, DataError, Finding, Floats, Json, Patch, bad_data, first_few, limits
from ..core.labels import fold
from ..io import files, text
from . import discovery, kinds, polygons, runs, shapes, templates, tracing, writing
from .discovery import FOLDER, STEM
from .drawn import Annotation, Malformed, Part, Shape, ShapeRecord, parsing, points
from .keys import SourceKeys, is_unset
from .record import Listing

KEYS = ("names", "boxes_as_masks")
_SLACK, _PAST_THE_EDGE = 0.01, 0.25  # in image sizes: Ultralytics drops an image past the first, and we clip
_SPECK = 0.02  # in image sizes
_NUDGE = 0.005  # pixels, by which a whole coordinate is written larger, since Ultralytics cuts off fractions
_TRACED = 0.1  # in pixels: how far a few decimals may move a vertex of an outline that was traced from a mask


class Names(NamedTuple):
    """The name of each id. A data.yaml with only `nc` has the names that Ultralytics makes up."""

    table: dict[int, str]
    is_made_up: bool = False


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    table = categories(source)
    if source.annotations is None:
        return _in_ultralytics_layout(source)._replace(categories=table)
    pairs = templates.Pairs(source, [source.annotations])
    records = [
        YoloFile(source, *row) for row in zip(pairs.images, pairs.paths("annotations", source.annotations), pairs.ids)
    ]
    _require_same_order(source, records)
    return Listing(records, pairs.findings, table, [source.annotations])


def labels_of(path: str, separator: str = os.sep) -> str:
    """As Ultralytics has it: the last folder called `images` becomes `labels`."""
    return f"{separator}labels{separator}".join(path.rsplit(f"{separator}images{separator}", 1))


def _in_ultralytics_layout(source: SourceKeys) -> Listing:
    found, findings = discovery.find_pictures(source, nested=True)
    mirrored = [discovery.Picture(path, stem, os.path.dirname(labels_of(path))) for path, stem, _ in found]
    chosen, ids = (
        templates.chosen(source, f"{FOLDER}/{STEM}.txt", mirrored),
        {p.path: templates.id_of(p) for p in found},
    )
    claimed, paths = (templates.fill(source, f"{FOLDER}/{STEM}.txt", pictures) for pictures in (mirrored, chosen))
    present = list(map(templates.existing, paths, [set(claimed)] * len(paths)))
    if paths and not any(present):
        raise templates.nothing_found(source, "annotations", chosen[0].path, paths[0])
    records = [YoloFile(source, p.path, one or path, ids[p.path]) for p, one, path in zip(chosen, present, paths)]
    _require_same_order(source, records)
    tops = (labels_of(os.path.join(discovery.base_of(source, pattern), "")) for pattern in source.images)
    return Listing(records, findings, templates=[f"{top}{FOLDER}/{STEM}.txt".replace(os.sep, "/") for top in tops])


def _require_same_order(source: SourceKeys, records: Sequence[YoloFile]) -> None:
    """Without `names`, an id is a position in `classes`. A file of names that lies beside the labels must agree."""
    if source.names is not None or not records:
        return
    folder, classes = os.path.dirname(records[0].annotation), list(map(fold, source.class_names))
    for at in (folder, os.path.dirname(folder), os.path.dirname(os.path.dirname(folder))):
        for path in filter(
            os.path.isfile, (os.path.join(at, name) for name in ("classes.txt", "data.yaml", "obj.names"))
        ):
            try:
                table = names_in(path, source.encoding).table
            except DataError:  # no key names it, so it need not be readable
                continue
            moved = [
                key for key, name in table.items() if fold(name) in classes and classes[key : key + 1] != [fold(name)]
            ]
            if moved:
                raise source.error(
                    f"In {path}, {table[moved[0]]!r} has the id {moved[0]}, but not in `classes`, which count from 0. "
                    "Point `names` at that file, so that ids mean what they meant to the tool."
                )


def categories(source: SourceKeys) -> dict[int, str]:
    """The ids and names in `names`: a data.yaml, a file of one name a line, or a mapping."""
    if not isinstance(source.names, str):
        if not all(isinstance(key, int) for key in source.names or ()):
            raise source.error("For the yolo format, `names` maps class ids to labels. It cannot hold colours.")
        return {key: name for key, name in sorted((source.names or {}).items()) if isinstance(key, int)}
    table, is_made_up = names_in(source.locate(source.names), source.encoding)
    is_renamed = (
        is_made_up and len(source.classes or ()) == len(table) and set(table.values()).isdisjoint(source.vocabulary)
    )
    return dict(enumerate(source.class_names)) if is_renamed else table


@files.cached_until_changed
def names_in(path: str, encoding: str | None) -> Names:
    """What a data.yaml or a list of names says."""
    content = text.read_text(path, encoding)
    if discovery.extension_of(path) not in (".yaml", ".yml"):
        return Names(dict(enumerate(text.lines_of(content))))
    document = text.parse_yaml(content, path)
    with parsing(path):
        if not isinstance(document, dict) or not {"names", "nc"} & document.keys():
            raise Malformed("It has no `names`", "List the classes under it.", "bad-names-file")
        if not is_unset(document.get("kpt_shape")):
            raise Malformed("It describes keypoints, whose rows would be read as outlines", "Use a segmentation set.")
        names, count = document.get("names"), int(float(document["nc"])) if document.get("nc") else None
        if count is not None and is_unset(names):
            limits.check(count, limits.INSTANCES, "classes", path)
            return Names({key: f"class_{key}" for key in range(count)}, is_made_up=True)
        if isinstance(names, str):
            raise Malformed(f"Its `names` is {names!r}, and no list", "List the classes there.", "bad-names-file")
        pairs = enumerate(names) if isinstance(names, list) else document["names"].items()
        table = {int(key): name for key, name in pairs}
    if not all(isinstance(name, str) and name for name in table.values()):
        raise bad_data("bad-names-file", path, "`names` has an entry that is not a name.", "Correct that entry.")
    if count not in (None, len(table), max(table, default=0) + 1):
        cause = f"`nc` is {count}, and `names` has {len(table)}, so ids may stand for the wrong names."
        raise bad_data("bad-names-file", path, cause, "List every class, or correct `nc`.")
    return Names(dict(sorted(table.items())))


class YoloFile(ShapeRecord):
    """One image's file. Where there is none, the image has no objects."""

    __slots__ = ()
    RENDERER = "yolo 2"
    NUMBERED_LABELS = False
    FRAME = "upright"  # Ultralytics reads photos with OpenCV

    def inputs(self) -> Sequence[str]:
        names = [self.source.locate(self.source.names)] if isinstance(self.source.names, str) else []
        return [*names, self.annotation] if os.path.exists(self.annotation) else names

    def settings(self) -> object:
        source = self.source
        if not isinstance(source.names, str):
            return source.names or source.class_names, source.encoding, source.boxes_as_masks
        is_made_up = names_in(source.locate(source.names), source.encoding).is_made_up
        table = categories(source) if is_made_up else discovery.extension_of(source.names)
        return table, source.encoding, source.boxes_as_masks

    def read(self) -> Annotation:
        if not os.path.exists(self.annotation):
            return Annotation([])
        table = categories(self.source) or dict(enumerate(self.source.class_names))
        content, size = text.read_text(self.annotation, self.source.encoding), np.array(self.frame(None)[::-1])
        kinds.refuse_foreign(content[:200], self.annotation)
        found, outlines = [], []
        for number, line in enumerate(content.splitlines(), 1):
            if line.strip():
                with parsing(self.annotation, f"Line {number}: "):
                    key, *numbers = map(float, line.split())
                    label = _label(key, table)
                    if _is_a_speck(numbers, self.source.boxes_as_masks):
                        found.append(Shape(label, [], skipped="fewer than three points"))
                        continue
                    outline = self._outline(numbers)
                part = shapes.box(*(outline * size).ravel()) if len(outline) == 2 else _polygon(outline * size)
                found.append(Shape(label, [part]))
                outlines.append(outline)
        has_yaml = isinstance(self.source.names, str) and self.source.names.lower().endswith((".yaml", ".yml"))
        if outlines and _start_with_boxes(outlines, tightly=has_yaml):
            raise _keypoints()
        is_past = outlines and np.abs(np.concatenate(outlines) - 0.5).max() > 0.5 + _SLACK
        cause = "Shapes reach past the edge, and are clipped. Ultralytics would leave this image out."
        return Annotation(found, notes=[Finding(WARNING, "outside-image", "", cause, "Check them.")] if is_past else ())

    def _outline(self, numbers: list[float]) -> Floats:
        """The vertices of a polygon, or two corners of a box."""
        if len(numbers) == 4:
            if not self.source.boxes_as_masks:
                raise runs.needs_boxes_as_masks("A row of five numbers")
            x, y, width, height = numbers
            numbers = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        elif (
            len(numbers) % 3 == 1
            and {0, 1, 2} >= set(numbers[6::3]) != set()
            and (2 in numbers[6::3] or len(numbers) % 2)
        ):
            raise _keypoints()
        elif len(numbers) % 2 or len(numbers) < 6:
            fix = "Give a class id and three or more pairs of x and y, with no confidence."
            raise Malformed(f"The row has {len(numbers) + 1} numbers", fix)
        outline = points(numbers)
        if not np.abs(outline - 0.5).max() <= 0.5 + _PAST_THE_EDGE:
            fix = "Give coordinates as fractions of the image's width and height."
            raise Malformed(f"A coordinate is {outline.flat[np.abs(outline - 0.5).argmax()]:g}", fix, "bad-coordinate")
        return outline


def _is_a_speck(numbers: Sequence[float], has_boxes: bool) -> bool:
    """Tracing a stray pixel of a mask gives one point, or two side by side. As a box, those would be a wide one."""
    is_close = len(numbers) == 4 and max(abs(numbers[0] - numbers[2]), abs(numbers[1] - numbers[3])) <= _SPECK
    return len(numbers) == 2 or (is_close and not has_boxes)


def _polygon(points_xy: Floats) -> Part:
    """Ultralytics cuts off fractions, which would move a traced vertex at 40.9998 by a whole pixel."""
    whole = points_xy.round()
    return polygons.with_outline(whole if np.abs(points_xy - whole).max() <= _TRACED else points_xy + 1e-9)


def _label(key: float, table: dict[int, str]) -> str:
    if key not in table:
        fix = "Correct it, or point `names` at the data.yaml that goes with these files."
        raise Malformed(f"The class id {key:g} is none of {first_few(list(table))}", fix, "unknown-label")
    return table[int(key)]


def _start_with_boxes(outlines: Sequence[Floats], tightly: bool) -> bool:
    """Whether the first four numbers of each are the centre and size of a box around the rest, tight or wider."""
    is_tight, is_around, is_far = True, not tightly, False
    for centre, size, rest in ((outline[0], outline[1], outline[2:]) for outline in outlines):
        rest = rest[rest.any(axis=1)]  # a keypoint that is hidden is 0 0
        if len(rest) < 2:
            return False
        low, high = centre - size / 2, centre + size / 2
        gaps = np.array([rest.min(axis=0) - low, high - rest.max(axis=0)])
        is_tight = is_tight and len(rest) > 2 and bool((np.abs(gaps) <= 0.002 + 0.02 * size).all())
        is_around = is_around and bool(gaps.min() >= -_SLACK and low.min() >= -_SLACK and high.max() <= 1 + _SLACK)
        if not (is_tight or is_around):
            return False
        # A polygon's second vertex lies by its first. A size, taken for a vertex, lies far off.
        is_far = is_far or bool((np.abs(size - centre) > size / 2).any())
    return is_tight or is_far


def _keypoints() -> Malformed:
    cause = "Its rows are a box followed by keypoints or an outline, and would be drawn as one polygon"
    return Malformed(cause, "Use a segmentation set, whose rows hold a class id and an outline alone.", "wrong-format")


class Writer(writing.Writer):
    """Ultralytics' layout. A row is one polygon, so the parts of an instance are joined by lines."""

    HAS_SHAPES = True

    def add(self, image: writing.Annotated) -> object:
        instances, size, rings = image.instances, np.array(image.instances.shape[::-1]), []

        def draw(ring: Floats) -> Patch | None:
            return _polygon(ring).draw(instances.shape)

        def is_inside(points_xy: Floats) -> bool:
            """Ultralytics drops an image for a vertex outside it, and moving that inside would bend the shape."""
            return bool((np.abs(points_xy - size / 2) <= size / 2 + 1).all())

        outlines = self.outlines(image, draw)
        are_inside = is_inside(np.concatenate([[size], *(drawn[0] for drawn in outlines if drawn)]))
        for patch, drawn in zip(instances.patches(), outlines):
            if not (drawn and len(drawn) == 1 and (are_inside or is_inside(drawn[0]))):
                self.count("instances whose parts a line now joins", len(tracing.parts_of(patch.pixels)) > 1)
                drawn = self.traced(patch, draw, in_one=True)
            rings.append(drawn[0])
        every = np.concatenate([np.zeros((0, 2)), *rings])
        values = iter(((every + _NUDGE * (every % 1 == 0)) / size).clip(0, 1).ravel().tolist())
        rows = (
            f"{class_id - 1}{' %.8f' * ring.size % tuple(itertools.islice(values, ring.size))}\n"
            for class_id, ring in zip(instances.class_ids.tolist(), rings)
        )
        self.put(f"labels/{image.stem}.txt", "".join(rows).encode())
        return None

    def finish(self, rows: Sequence[Json], has_photos: bool) -> dict[str, Json]:
        self.put("data.yaml", data_yaml(self.classes, {"train": "images"}))
        return {"names": "data.yaml", **({} if has_photos else {"annotations": "labels/{stem}.txt"})}


def data_yaml(classes: Sequence[str], splits: Mapping[str, str]) -> bytes:
    """Ultralytics wants a `val` in any case."""
    lacks_val = "val" not in splits
    note = "# There is no validation split, so `val` names images that are trained on.\n" * lacks_val
    first = next(iter(splits.values()))
    document = {"train": first, "val": splits.get("train", first), **splits, "names": dict(enumerate(classes))}
    return (note + text.yaml_text(document)).encode()
