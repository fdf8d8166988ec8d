"""The files in which labelme names the values of a label image: info.yaml and label_names.txt."""

from __future__ import annotations

import re

from ..core import DataError, Json, bad_data
from ..core.labels import IGNORE_LABEL, is_background
from ..io import text
from .discovery import extension_of


def read_names(path: str, encoding: str | None) -> dict[int, str]:
    """The label of each value."""
    content = text.read_text(path, encoding)
    if extension_of(path) not in (".yaml", ".yml") and not content.lstrip().startswith("label_names:"):
        return _numbered(text.lines_of(content), path)
    document = text.parse_yaml(content, path)
    names = document.get("label_names") if isinstance(document, dict) else document
    if isinstance(names, list):
        return _numbered(names, path)
    if not isinstance(names, dict):
        raise _bad(path, "It has no list called `label_names`.")
    table: dict[int, str] = {}
    for label, value in names.items():
        if not (isinstance(label, str) and isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,19}", value)):
            raise _bad(path, f"`label_names` gives {label!r} no whole number.")
        if table.setdefault(int(value), label) != label:
            raise _bad(path, f"`label_names` gives the value {value} to {table[int(value)]!r} and to {label!r}.")
    return table


def _numbered(names: list[Json], path: str) -> dict[int, str]:
    if not names or not all(isinstance(name, str) and name for name in names):
        raise _bad(path, "It is empty, or has an entry that is not a name.")
    # labelme's own label lists start at -1.
    from_ignore = len(names) > 1 and names[0] == IGNORE_LABEL and is_background(names[1])
    return dict(enumerate(names, -1 if from_ignore else 0))


def _bad(path: str, cause: str) -> DataError:
    return bad_data("bad-names-file", path, cause, "List `_background_`, then the label of each value in order.")
