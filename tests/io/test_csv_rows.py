import csv
import io
import random

import pytest
from format_helpers import load
from helpers import photo, write

import mrcnn_fastmask as fm
from mrcnn_fastmask.io import text


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_reader_of_long_cells_agrees_with_the_csv_module(delimiter, monkeypatch):
    monkeypatch.setattr(csv, "field_size_limit", lambda: 0)
    rng = random.Random(0)
    for _ in range(5000):
        content = "".join(
            rng.choices([delimiter, delimiter, '"', '"', "a", "b", " ", "\n", "\r\n", "\r"], k=rng.randrange(14))
        )
        reader = csv.reader(io.StringIO(content, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            expected = [(reader.line_num, [cell.strip() for cell in row] or [""]) for row in reader]
        except csv.Error:
            with pytest.raises(fm.DataError, match="cannot be read"):
                list(text.csv_rows(content, delimiter, "a.csv"))
        else:
            assert list(text.csv_rows(content, delimiter, "a.csv")) == expected, repr(content)


@pytest.mark.parametrize("quote", ["", '"'])
def test_long_cell_needs_no_higher_limit_for_the_process(tmp_path, quote):
    write(tmp_path / "images/a.png", photo((300, 300)))
    write(tmp_path / "a.csv", f"f,c,r\na,cat,{quote}{' '.join(f'{start} 1' for start in range(1, 90_000, 2))}{quote}")
    dataset = load(tmp_path, "csv", annotations="a.csv", columns={"image": "f", "class": "c", "rle": "r"})
    assert (dataset.load_instances(0).areas.tolist(), csv.field_size_limit()) == ([45_000], 131_072)
