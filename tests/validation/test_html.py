import html
import re

import numpy as np
import pytest
from helpers import TWO, add_labelled, label_config, one_image, photo, write

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main
from mrcnn_fastmask.pages.axes import axis_of

NASTY = '猫"><img src=x onerror="document.title=1">'


@pytest.fixture
def page(tmp_path):
    add_labelled(tmp_path, "照片 $title &amp;", TWO.repeat(9, 0).repeat(9, 1), ["_background_", NASTY, "dog", "cat2"])
    config = label_config(tmp_path, classes=[NASTY, "dog", "cat"], validate={"min_area": 9999})
    assert main(["validate", str(config), "--html", str(tmp_path / "report.html")]) == 0
    return tmp_path / "report.html"


def test_page_needs_nothing_else_and_shows_no_local_folder(page):
    source = page.read_text("utf-8")
    assert {url[:22] for url in re.findall(r'<\w+ [^<>]*?(?:src|href)="([^"]*)', source)} == {"data:image/jpeg;base64"}
    assert source.index("Ready to train") < source.index("tiny-instance") < source.index("As trained")
    assert str(page.parent) not in source


def test_page_stays_under_10_mb(tmp_path):
    labels = np.arange(1, 2501, dtype=np.uint16).reshape(50, 50).repeat(2, 0).repeat(2, 1)
    dataset = one_image(
        tmp_path, labels, ["_background_", *["&" * 3000] * 2500], classes=["&" * 3000], validate={"min_area": 9}
    )
    write(tmp_path / "images/a.png", photo(labels.shape))
    source = dataset.validate().to_html()
    assert len(source.encode()) < 10_000_000
    assert source.count("<article") + int(re.search(r"And <span>([\d,]+)", source)[1].replace(",", "")) == 2500


def test_report_shows_itself_in_a_notebook(tmp_path):
    dataset = one_image(tmp_path)
    for report in (dataset.validate(), fm.compare(dataset, dataset)):
        assert "Ready to train" in html.unescape(
            re.fullmatch(r'<iframe .*?srcdoc="([^"]*)"></iframe>', report._repr_html_())[1]
        )


def test_page_never_replaces_another_kind_of_file(tmp_path):
    one_image(tmp_path)
    assert main(["validate", str(tmp_path / "dataset.yaml"), "--html", str(tmp_path / "dataset.yaml")]) == 2


@pytest.mark.parametrize(
    ("edges", "median", "is_log", "place", "ticks"),
    [
        ([1, 10, 100, 1000, 10000], 10, True, 25, ["1", "10", "100", "1,000", "10,000"]),
        ([0.95, 1, 1.05], 1, True, 50, ["1"]),
        ([0, 0.001, 1], 1, True, 100, ["0.0001", "0.001", "0.01", "0.1", "1"]),
        ([1, 2, 3, 4, 5], 1, False, 12.5, ["1", "2", "3", "4"]),
        ([3, 53, 103], 52.5, False, 50, ["20", "40", "60", "80", "100"]),
    ],
)
def test_axis(edges, median, is_log, place, ticks):
    axis = axis_of({"edges": edges, "median": median, "min": median, "max": median}, is_log)
    assert (axis.median.place, [tick.text for tick in axis.ticks]) == (place, ticks)
