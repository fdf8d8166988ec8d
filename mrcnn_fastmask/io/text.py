"""Text and YAML files. Every scalar stays text, so that the labels `1`, `no` and `010` stay as typed."""

from __future__ import annotations

import csv
import io
import json
import re
from typing import Callable, Iterator, List, Tuple

import yaml

from ..core import DataError, Json, bad_data, limits
from . import files

Rows = Iterator[Tuple[int, List[str]]]


def read_text(path: str, encoding: str | None = None, limit: int = limits.TEXT_BYTES) -> str:
    """The text of a Unicode file, or of another one in the code page `encoding`."""
    with files.reading(path), open(path, "rb") as file:
        limits.check(files.signature(path)[2], limit, "bytes", path)
        data = file.read()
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


def read_json(path: str, encoding: str | None, object_hook: Callable[[Json], Json] | None = None) -> Json:
    """The document in a JSON file."""
    content = read_text(path, encoding, limits.TABLE_BYTES)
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
