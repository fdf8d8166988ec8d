"""`csv`: a row for each instance, with a box or with Kaggle's run lengths."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import operator
import re
from typing import Iterator, Sequence

import numpy as np

from ..core import DataError, Patch, bad_data, first_few, limits
from ..core.labels import fold
from ..io import files, text
from . import runs, shapes, tables
from .drawn import Annotation, Malformed, Part, Shape
from .keys import SourceKeys
from .record import Listing

KEYS = ("columns",)
DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines


def register(source: SourceKeys) -> Listing:
    """The source's records."""
    files.once_saved(tables.table_file(source, "annotations.csv")[0])
    path, digest = tables.table_file(source, "annotations.csv")
    if source.columns is None:
        raise source.error("The csv format needs `columns`, as in {image: file, class: label, box: [x1, y1, x2, y2]}.")
    image, label, shape = source.columns
    by_image: dict[str, list[list[str]]] = collections.defaultdict(list)
    for line, (name, *cells) in _rows(path, source.encoding, [image, *shape, *filter(None, [label])]):
        if not name:
            raise bad_data("bad-annotation", path, f"Line {line} has no {image!r}.", "Name the image in every row.")
        by_image[name].append(cells)
    pairs, findings = tables.pair_images(source, path, by_image.items(), operator.add)
    return Listing([CsvImage(source, image, path, digest, tables.pack(rows)) for image, rows in pairs], findings)


def _rows(path: str, encoding: str | None, headers: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """The line number and the wanted cells of each row below the one that has these headers."""
    rows, header, positions = _below_header(text.read_text(path, encoding, limits.TABLE_BYTES), headers, path)
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise text.bad_row(path, line, f"it has {len(cells)} cells, and the header has {len(header)}")
        if any(cells) and list(map(fold, cells)) != header:  # files that were joined repeat their header
            yield line, [cells[position] if position < len(cells) else "" for position in positions]


def _below_header(content: str, headers: Sequence[str], path: str) -> tuple[text.Rows, list[str], list[int]]:
    """The wanted headers tell both the delimiter and how many lines of title there are."""
    wanted, nearest = list(map(fold, headers)), [""]
    for delimiter in DELIMITERS:
        rows = text.csv_rows(content, delimiter, path)
        with contextlib.suppress(DataError):
            for _, cells in itertools.islice(rows, _HEADER_WITHIN):
                header = list(map(fold, cells))
                if all(header.count(name) == 1 for name in wanted):
                    return rows, header, [header.index(name) for name in wanted]
                nearest = max(nearest, header, key=lambda cells: (len(set(cells) & set(wanted)), len(cells)))
    lacking = [name for name in headers if nearest.count(fold(name)) != 1]
    cause = f"Its header must have {first_few(lacking)} once, and has {first_few(nearest, 12)}."
    raise bad_data("missing-column", path, cause, "Correct `columns`, or the header.")


class CsvImage(tables.TableRecord):
    """The rows of one image."""

    __slots__ = ()
    RENDERER = "csv 1"

    def settings(self) -> object:
        return self._width()

    def _width(self) -> int:
        return len(self.source.columns.shape) if self.source.columns else 0

    def read(self) -> Annotation:
        found = []
        for row in self.content():
            cells, label = row[: self._width()], "".join(row[self._width() :])
            if any(cells):
                part = (
                    Part(functools.partial(_decode, cells[0])) if len(cells) == 1 else shapes.box(*map(_number, cells))
                )
                found.append(Shape(label, [part]))
        return Annotation(found)


def _number(cell: str) -> float:
    """With a decimal point or a decimal comma. 1,234 could be either of two numbers."""
    try:
        if not re.fullmatch(r"-?[1-9][0-9]{0,2},[0-9]{3}", cell):
            return float(cell.replace(",", "."))
    except ValueError:
        pass
    raise Malformed(f"A box has {cell!r} for a coordinate", "Give all four as plain numbers, such as 1234 or 12.5.")


def _decode(cell: str, shape_hw: tuple[int, int]) -> Patch | None:
    numbers = cell.split()
    if len(numbers) % 2 or not "".join(numbers).isdecimal():
        raise Malformed(f"The RLE {cell[:30]!r} is not pairs of a start and a length", "Leave it empty for no object.")
    pairs = np.array(list(map(int, numbers)), np.int64).reshape(-1, 2)
    starts, lengths = pairs[pairs[:, 0].argsort()].T
    return runs.patch_of(starts - 1, starts - 1 + lengths, shape_hw)
