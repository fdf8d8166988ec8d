"""`csv`: a row for each instance, with a box or with Kaggle's run lengths."""

from __future__ import annotations

import collections
import contextlib
import csv
import functools
import io
import operator
import re
from typing import Sequence

import numpy as np

from ..core import Array, Json, bad_data, first_few, limits
from ..core.labels import fold
from ..io import files, text
from . import attributes, kinds, runs, shapes, tables, writing
from .drawn import Annotation, Malformed, Part, Shape, stated_size
from .keys import Columns, SourceKeys
from .record import Listing

KEYS = ("columns", "rle_order")
_NAME_AND_CLASS = re.compile(r"(?i)(.+\.(?:jpe?g|png|tiff?|bmp))_([^./\\]+)")  # as in Severstal's ImageId_ClassId
_NO_OBJECT = frozenset({"", "-1", "nan", "NaN"})
_NOT_READ = ("angle", "rotation", "theta", "iscrowd", "is_crowd")
_SIZE_HEADERS = [(f"{prefix}height", f"{prefix}width") for prefix in ("image_", "img_", "image", "")]


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    if source.sample is None:  # else it is an excerpt that `init` has just written
        files.once_saved(tables.table_file(source, "annotations.csv")[0])
    path, digest = tables.table_file(source, "annotations.csv")
    content = text.read_text(path, source.encoding, limits.TABLE_BYTES)
    kinds.refuse_foreign(content, path)
    if source.columns is None:
        raise source.error("The csv format needs `columns`, as in {image: file, class: label, box: [x1, y1, x2, y2]}.")
    if fold(source.columns.shape[-1]) in ("h", "height") and len(source.columns.shape) > 1:
        raise source.error("`box` takes two corners, and not a width and a height. Add columns for xmax and ymax.")
    if source.rle_order and len(source.columns.shape) > 1:
        raise source.error("`rle_order` means nothing to boxes. Remove it.")
    by_image = _rows_by_image(source, source.columns, content, path)
    pairs, findings = tables.pair_images(source, path, by_image.items(), operator.add)
    return Listing([CsvImage(source, image, path, digest, tables.pack(rows)) for image, rows in pairs], findings)


def _rows_by_image(source: SourceKeys, columns: Columns, content: str, path: str) -> dict[str, list[list[str]]]:
    """Each row as its label, its height and width or "", and the cells of its shape."""
    image, label, shape = columns
    table = text.Table(content, [image, label or image, *shape], path)
    unread = [name for name in table.header if name not in map(fold, (image, label or "", *shape))]
    size = next((pair for pair in _SIZE_HEADERS if set(pair) <= set(unread)), ())
    others = [name for name in unread if name in _NOT_READ or (label is None and attributes.is_class_word(name))]
    table.positions += map(table.header.index, [*size, *others])
    by_image = collections.defaultdict(list)
    seen: set[tuple[str, str]] = set()
    for line, row in table.rows:
        name, its_label, *cells = table.wanted(line, row)
        if label is None or fold(label) == fold(image):
            joined = _NAME_AND_CLASS.fullmatch(name)
            name, its_label = joined.groups() if joined else (name, "") if label is None else name.rpartition("_")[::2]
        if not name:
            raise bad_data("bad-annotation", path, f"Line {line} has no {image!r}.", "Name the image in every row.")
        by_image[name].append([its_label, *(cells[len(shape) :][:2] if size else ("", "")), *cells[: len(shape)]])
        seen.update(zip(others, cells[len(shape) + len(size) :]))
    for header in others:  # one that is passed over may not hold the class and others too
        labels = {fold(value) for name, value in seen if name == header and value}
        if header in _NOT_READ and not all(re.fullmatch(r"-?0([.,]0*)?|false", value) for value in labels):
            cause = f"Its column {header!r} is in use, and is not read, so the masks would be wrong."
            raise bad_data("bad-annotation", path, cause, "Convert it to COCO; or rename the column to pass over it.")
        if len(labels) > 1 and not labels.isdisjoint(map(fold, source.class_names)):
            raise source.error(
                f"The column {header!r} of {path} holds {first_few(sorted(labels))}. Add it to `columns` as `class`."
            )
    return by_image


class CsvImage(tables.TableRecord):
    """The rows of one image."""

    __slots__ = ()
    RENDERER = "csv 2"

    def settings(self) -> object:
        return self.source.rle_order

    def read(self) -> Annotation:
        rows = self.content()
        filled = [(label, cells) for label, _, _, *cells in rows if not _NO_OBJECT.issuperset(cells)]
        if self.source.columns and len(self.source.columns.shape) > 1:
            boxes = [list(map(_number, cells)) for _, cells in filled]
            found = [Shape(label, [shapes.box(*box)]) for (label, _), box in zip(filled, boxes)]
            return Annotation(found, _size_in(rows, boxes))
        masks, stated = self.masks(), _size_in(rows)
        if masks:
            self._check_order(masks, self.frame(stated))
        decode = runs.along_rows if self.source.rle_order == "rows" else runs.patch_of
        parts = (Part(functools.partial(decode, *mask)) for mask in masks)
        return Annotation([Shape(label, [part]) for (label, _), part in zip(filled, parts)], stated)

    def labels(self) -> Sequence[str]:
        return [label for label, _, _, *cells in self.content() if not _NO_OBJECT.issuperset(cells)]

    def masks(self) -> list[tuple[Array, Array]]:
        """The starts and the ends of each mask's runs."""
        return [_runs(row[3]) for row in self.content() if row[3] not in _NO_OBJECT]

    def _check_order(self, masks: Sequence[tuple[Array, Array]], shape_hw: tuple[int, int]) -> None:
        """An order that was set is overruled only by stronger signs than the default is."""
        other, step = ("columns", -1) if self.source.rle_order == "rows" else ("rows", 1)
        ours, theirs = (runs.raggedness(masks, shape_hw) or (0, 0))[::step]
        if theirs < 0.5 and ours > (max(0.75, 2 * theirs) if self.source.rle_order else 1.6 * theirs):
            cause = f"Its runs plainly go along the {other}: read the other way, the masks fall into stripes"
            raise Malformed(cause, f"Set `rle_order: {other}`.", "wrong-rle-order")


def _size_in(rows: Sequence[Sequence[str]], boxes: Sequence[Sequence[float]] = ()) -> tuple[int, int] | None:
    """The image's, unless those columns hold the size of each box, or something else."""
    sizes = {(height, width) for _, height, width, *_ in rows}
    with contextlib.suppress(Malformed, ValueError, OverflowError):
        ((height, width),) = {(_number(height), _number(width)) for height, width in sizes}
        if all(abs(abs(x2 - x1) - width) > 1 or abs(abs(y2 - y1) - height) > 1 for x1, y1, x2, y2 in boxes):
            return stated_size(height, width)
    return None


def _number(cell: str) -> float:
    """With a decimal point or a decimal comma. 1,234 could be either of two numbers."""
    try:
        if not re.fullmatch(r"-?[1-9][0-9]{0,2},[0-9]{3}", cell):
            return float(cell.replace(",", "."))
    except ValueError:
        pass
    raise Malformed(f"A box has {cell!r} for a coordinate", "Give all four as plain numbers, such as 1234 or 12.5.")


def _runs(cell: str) -> tuple[Array, Array]:
    numbers = cell.split()
    if len(numbers) % 2 or not "".join(numbers).isdecimal():
        raise Malformed(f"The RLE {cell[:30]!r} is not pairs of a start and a length", "Leave it empty for no object.")
    pairs = np.array(list(map(int, numbers)), np.int64).reshape(-1, 2)
    starts, lengths = pairs[pairs[:, 0].argsort()].T
    return starts - 1, starts - 1 + lengths


class Writer(writing.Writer):
    """Kaggle's runs. An image without objects has one row without any."""

    def add(self, image: writing.Annotated) -> object:
        instances, file = image.instances, io.StringIO()
        name = image.name if _as_text(image.name) == image.name else f"./{image.name}"
        cells = []
        for edges in runs.down_columns(instances):
            pairs = np.column_stack([edges[::2] + 1, edges[1::2] - edges[::2]])
            cells.append(" ".join(map(str, pairs.ravel().tolist())))
        rows = list(zip(map(_as_text, self.names(instances)), cells)) or [("", "")]
        csv.writer(file).writerows((name, label, *instances.shape, cell) for label, cell in rows)
        return file.getvalue().encode(errors="surrogateescape")

    def finish(self, rows: Sequence[Json], has_photos: bool) -> dict[str, Json]:
        self.put("annotations.csv", b"".join([b"ImageId,ClassId,Height,Width,EncodedPixels\r\n", *rows]))
        aliases = {_as_text(name): name for name in self.classes if _as_text(name) != name}
        columns = {"image": "ImageId", "class": "ClassId", "rle": "EncodedPixels"}
        return {
            "annotations": "annotations.csv",
            "columns": columns,
            "rle_order": "columns",
            **({"aliases": aliases} if aliases else {}),
        }


def _as_text(cell: str) -> str:
    """So that no spreadsheet runs it as a formula."""
    return f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell
