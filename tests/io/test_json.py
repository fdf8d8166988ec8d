"""Lists of numbers that are left as text mean what they meant."""

import json

import pytest
from helpers import write

import mrcnn_fastmask as fm
from mrcnn_fastmask.io import text

OUTLINES = [
    [[1, 2.5, -3e-7]],
    [4, 5],
    [[[1, 2], [3, 4]]],
    [[], [1]],
    [],
    [[]],
    {"counts": [1]},
    [{"counts": [1]}],
    None,
]


@pytest.mark.parametrize("options", [{}, {"indent": "\t"}, {"separators": (" ,", " : ")}])
def test_lists_as_text_hold_the_same_values(tmp_path, options):
    document = [{"note": '"outline": [1]', "outline": outline} for outline in OUTLINES]
    write(tmp_path / "a.json", json.dumps(document, **options).replace("\n", "\r\n").encode())
    found = text.read_json(str(tmp_path / "a.json"), None, as_text="outline")
    assert [isinstance(entry["outline"], str) for entry in found] == [True] * 3 + [False] * 6
    for entry in found[:3]:
        entry["outline"] = json.loads(entry["outline"])
    assert found == document


def test_an_error_has_its_place_in_the_file(tmp_path):
    write(tmp_path / "a.json", '[{"outline":    [1]}, x]')
    with pytest.raises(fm.DataError, match="column 23"):
        text.read_json(str(tmp_path / "a.json"), None, as_text="outline")
