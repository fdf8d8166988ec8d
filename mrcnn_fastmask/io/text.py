"""Text and YAML files. Every scalar stays text, so that the labels `1`, `no` and `010` stay as typed."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import json
import re
from typing import Callable, Iterator, List, Mapping, Sequence, Tuple

import yaml

from ..core import DataError, Json, bad_data, first_few, limits
from ..core.labels import fold
from . import files

Rows = Iterator[Tuple[int, List[str]]]
DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines
_NUMBERS = r"\[[\[\s]*[-0-9][-+.,0-9eE\[\] \t\r\n]*\]"  # in JSON lists of any depth


def read_text(path: str, encoding: str | None = None, limit: int = limits.TEXT_BYTES) -> str:
    """The text of a Unicode file, or of another one in the code page `encoding`."""
    with files.reading(path), open(path, "rb") as file:
        limits.check(files.signature(path)[2], limit, "bytes", path)
        data = file.read()
    if data.startswith(files.LFS_POINTER):
        raise files.not_fetched(path)
    for codec in filter(None, (json.detect_encoding(data), encoding)):
        try:
            return data.decode(codec)
        except UnicodeError as error:
            reason = str(error)
    raise bad_data(
        "wrong-encoding",
        path,
        f"The text cannot be decoded ({reason}).",
        "Save it as UTF-8, or name its code page on the source, as in `encoding: gbk`.",
    )


def leniently(data: bytes) -> str:
    """Some of a file as text, to look at and not to read: what does not decode is replaced."""
    return data.decode(json.detect_encoding(data), "replace")


def lines_of(text: str) -> list[str]:
    """The lines that hold something, without outer spaces."""
    return [line for line in map(str.strip, text.splitlines()) if line]


def csv_rows(content: str, delimiter: str, path: str) -> Rows:
    """The number of each row's last line, and its cells without outer spaces."""
    lines = io.StringIO(content, newline=None).readlines()
    if max(map(len, lines), default=0) >= csv.field_size_limit():
        yield from _rows_with_long_cells("".join(lines), delimiter, path)
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from ((reader.line_num, list(map(str.strip, row or [""]))) for row in reader)
    except csv.Error as error:
        raise bad_row(path, reader.line_num, str(error)) from error


def _rows_with_long_cells(content: str, delimiter: str, path: str) -> Rows:
    """The csv module refuses a large mask's run lengths, unless its limit is raised for the whole process."""
    cell = re.compile(rf' *(?:"([^"]*(?:""[^"]*)*)"|(?![ "])([^{delimiter}\n]*))([{delimiter}\n]|\Z)')
    cells: list[str] = []
    start, line = 0, 1
    while start < len(content) or cells:
        match = cell.match(content, start)
        if match is None:
            raise bad_row(path, line, "a quote is not closed, or text follows it")
        cells.append((match[2] if match[1] is None else match[1].replace('""', '"')).strip())
        start, line = match.end(), line + (match[1] or "").count("\n")
        if match[3] != delimiter:
            yield line, cells
            cells, line = [], line + 1


def bad_row(path: str, line: int, reason: str) -> DataError:
    """The error for a line of a CSV file."""
    fix = "Put quotes around a cell that holds the delimiter, and close each quote."
    return bad_data("bad-annotation", path, f"Line {line} cannot be read: {reason}.", fix)


class Table:
    """A CSV text, as a program or a spreadsheet saved it. The wanted headers tell its delimiter and its title's length.

    Attributes:
        header: Its folded cells.
        positions: Those of the wanted headers.
        rows: Those below the header that hold something.
    """

    def __init__(self, content: str, headers: Sequence[str], path: str) -> None:
        self._path, wanted, nearest = path, list(map(fold, headers)), [""]
        for delimiter in DELIMITERS:
            rows = csv_rows(content, delimiter, path)
            with contextlib.suppress(DataError):
                for _, cells in itertools.islice(rows, _HEADER_WITHIN):
                    self.header = list(map(fold, cells))
                    if all(self.header.count(name) == 1 for name in wanted):
                        self.positions = [self.header.index(name) for name in wanted]
                        self.rows: Rows = (row for row in rows if any(row[1]) and not self._is_header(row[1]))
                        return
                    nearest = max(nearest, self.header, key=lambda cells: (len(set(cells) & set(wanted)), len(cells)))
        if all(name.isdecimal() and int(name) for name in wanted) and self._read_by_position(content, wanted):
            return
        lacking = [name for name in dict.fromkeys(headers) if nearest.count(fold(name)) != 1]
        cause = f"Its header must have {first_few(lacking)} once, and has {first_few(nearest, 12)}."
        is_vias = "region_shape_attributes" in nearest and "region_shape_attributes" not in wanted
        fix = "It is VIA's export: set `format: via`." if is_vias else "Correct `columns`, or the header."
        raise bad_data("missing-column", path, cause, fix)

    def _read_by_position(self, content: str, numbers: Sequence[str]) -> bool:
        """For a file without a header. The first row that has enough cells tells the delimiter, and ends any title."""
        for delimiter in DELIMITERS:
            rows = csv_rows(content, delimiter, self._path)
            with contextlib.suppress(DataError):
                for line, cells in itertools.islice(rows, _HEADER_WITHIN):
                    if any(cells) and len(cells) >= max(map(int, numbers)):
                        self.header = [str(number) for number in range(1, len(cells) + 1)]
                        self.positions = [int(number) - 1 for number in numbers]
                        self.rows = itertools.chain([(line, cells)], (row for row in rows if any(row[1])))
                        return True
        return False

    def _is_header(self, cells: Sequence[str]) -> bool:
        """Files that were joined repeat it."""
        return fold(cells[0]) == self.header[0] and list(map(fold, cells)) == self.header

    def wanted(self, line: int, cells: Sequence[str]) -> list[str]:
        """A row's cells under the wanted headers."""
        if any(cells[len(self.header) :]):
            raise bad_row(self._path, line, f"it has {len(cells)} cells, and the header has {len(self.header)}")
        return [cells[position] if position < len(cells) else "" for position in self.positions]


def read_json(
    path: str, encoding: str | None, object_hook: Callable[[Json], Json] | None = None, as_text: str = ""
) -> Json:
    """The document in a JSON file.

    Lists of numbers under the key `as_text` are given as their text, to parse when needed: they take most of the time.
    """
    content = read_text(path, encoding, limits.TABLE_BYTES)
    if as_text:
        with contextlib.suppress(ValueError, RecursionError):  # the file's own text says where it is wrong
            quoted = re.sub(rf'"{as_text}"\s*:\s*({_NUMBERS})', rf'"{as_text}":"\1"', content)
            return json.loads(quoted, object_hook=object_hook, strict=False)
    try:
        return json.loads(content, object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        cause = "It is nested too deeply." if isinstance(error, RecursionError) else f"It is not valid JSON: {error}."
        raise bad_data("bad-json", path, cause, "Export it again; it may have been cut short or edited.") from error


class _TextLoader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[object, Json]:
        """As PyYAML's, but a repeated key is an error and a list, such as a colour, may be a key."""
        mapping: dict[object, Json] = {}
        for key_node, value_node in node.value:
            key = self.construct_object(key_node, deep=True)
            if isinstance(key, list) and all(isinstance(part, str) for part in key):
                key = tuple(key)
            if not isinstance(key, (str, tuple)):
                raise yaml.MarkedYAMLError(problem="a { opens a mapping", problem_mark=key_node.start_mark)
            if key in mapping:
                raise yaml.MarkedYAMLError(problem=f"{key!r} is given twice", problem_mark=key_node.start_mark)
            mapping[key] = self.construct_object(value_node, deep=True)
        merged = mapping.pop("<<") if isinstance(mapping.get("<<"), dict) else {}
        return {**merged, **mapping}


def _check_size(text: str, path: str) -> None:
    """Deep nesting would overflow libyaml's stack, and aliases of aliases can stand for billions of values."""
    total, open_at = 0, []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _TextLoader):
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_at.append((event.anchor, total))
            limits.check(len(open_at), limits.NESTING, "levels of nesting", path)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_at.pop()
            sizes[anchor] = total - start
        limits.check(total, limits.YAML_VALUES, "values", path)


def parse_yaml(text: str, path: str) -> Json:
    """Nested lists and dicts of strings."""
    try:
        _check_size(text, path)
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise bad_data(
            "bad-yaml",
            path,
            f"It is not valid YAML{where}: {getattr(error, 'problem', None) or error}.",
            "Indent with spaces, and put single quotes around a value that starts with {, * or #, "
            "or that holds a colon or a backslash.",
        ) from error


def yaml_text(document: Mapping[str, Json]) -> str:
    """With its keys in their order."""
    return yaml.safe_dump(dict(document), allow_unicode=True, sort_keys=False)
