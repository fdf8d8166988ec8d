"""The pages of validation and of evaluation, as a user handles them."""

import numpy as np
import pytest
from box_helpers import Rectangles, lattice
from browser import CHROMIUM, Browser, wait_for
from helpers import TWO, add_labelled, label_config, write
from prediction_helpers import predicted, random_case

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium")

NASTY = '猫"><img src=x onerror="document.title=1"></script>'
LONG = "w" * 200
TRAINER = {"IMAGE_MIN_DIM": 256, "IMAGE_MAX_DIM": 256}


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    chromium.errors.clear()
    yield chromium
    assert chromium.errors == []


@pytest.fixture(scope="module")
def report():
    """25 tiny cats and 2 tiny dogs, in one image that no anchor fits; an empty image; and 21 absent classes."""
    dogs = [(100, 100, 1, 1, 2), (100, 120, 1, 1, 2), (147, 17, 16, 16, 2), (147, 57, 16, 16, 2)]
    classes = ["cat", "dog", LONG, *(f"absent {number}" for number in range(20))]
    return Rectangles([lattice(25, 1) + dogs, []], classes=classes).validate(TRAINER)


@pytest.fixture(scope="module")
def page(report, tmp_path_factory):
    return write(tmp_path_factory.mktemp("page") / "report.html", report.to_html(LONG))


@pytest.fixture
def evaluation_page(tmp_path):
    truth, results = random_case(0)
    truth.class_names[1] = truth.class_info[1]["name"] = LONG
    return write(tmp_path / "evaluation.html", fm.evaluate(truth, predicted(truth, results)).to_html(LONG))


def counts(browser):
    return dict(zip(browser.texts(".group > summary b"), browser.texts(".count")))


def test_users_text_stays_text(browser, tmp_path):
    add_labelled(tmp_path, "照片 $title &amp;", TWO.repeat(9, 0).repeat(9, 1), ["_background_", NASTY, "dog", "cat2"])
    config = label_config(tmp_path, classes=[NASTY, "dog", "cat"], validate={"min_area": 9999})
    assert main(["validate", str(config), "--html", str(tmp_path / "report.html")]) == 0
    browser.open(tmp_path / "report.html")
    assert browser.run("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    browser.choose("class", NASTY)
    assert counts(browser) == {"tiny-instance": "1 of 2"}
    browser.click(".sample .picture")
    assert all(words in browser.texts("#viewer .words")[0] for words in (NASTY[:40], "照片 $title &amp;.png"))
    browser.press("Escape", 27)
    browser.choose("class", "cat")  # whose only label, cat2, has no pixels
    assert list(counts(browser)) == ["absent-class", "empty-instance"]
    assert browser.run("document.title") == "dataset.yaml: validation"


def test_filters_keep_a_class_whole_count_along_and_follow_back(browser, page, tmp_path):
    browser.open(page)
    unfiltered = counts(browser)
    browser.choose("class", "dog")
    of_dogs = {"no-anchor-fits": "1", "tiny-instance": "2 of 27"}  # the first is about a cat, and dogs fare alike
    assert (counts(browser), len(browser.texts(".finding")), browser.texts(".more")) == (of_dogs, 3, [])
    browser.choose("class", "absent 19")
    assert counts(browser) == {"absent-class": "1"}
    browser.back()
    assert counts(browser) == of_dogs
    browser.open(write(tmp_path / "other.html", "<p>Another page"))
    browser.back()
    assert (counts(browser), browser.run("$$('select')[1].selectedOptions[0].text")) == (of_dogs, "dog")
    browser.back()
    assert (counts(browser), browser.run("$$('select').map(menu => menu.value)")) == (unfiltered, [""] * 3)


def test_more_can_be_opened(browser, page, tmp_path):
    browser.open(page)
    for opener, card in ((".finding summary", ".finding:has(details)"), (".plots summary", ".tall")):
        assert "absent 19" not in browser.run(f"$$({card!r})[0].innerText")
        browser.click(opener)
        assert "absent 19" in browser.run(f"$$({card!r})[0].innerText")
    report = Rectangles([lattice(700, 1, step=8, columns=30)], classes=["cat"]).validate()
    report.details = None  # no pictures
    browser.open(write(tmp_path / "many.html", report.to_html()))
    shown = [len(browser.texts(".finding"))]
    while browser.texts(".more"):
        browser.click(".more")
        shown.append(len(browser.texts(".finding")))
    assert shown == [10, 210, 410, 610, 700]


def test_findings_beyond_the_pages_room_still_count(browser, report, tmp_path, monkeypatch):
    monkeypatch.setattr("mrcnn_fastmask.validation.cards._TEXT_BYTES", 3000)
    browser.open(write(tmp_path / "full.html", report.to_html()))
    browser.choose("code", "tiny-instance")
    browser.choose("class", "cat")
    assert counts(browser) == {"tiny-instance": "25 of 27"}
    assert len(browser.texts(".finding")) + int(browser.texts(".unlisted span")[0]) == 25


def test_pictures_are_enlarged_and_nothing_overflows_a_phone(browser, page, evaluation_page):
    for path in (page, evaluation_page):
        browser.open(path)
        small = browser.run("box('.picture img').width")
        browser.click(".picture")
        assert browser.run("box('#viewer img').width") > 3 * small
        first = browser.texts("#viewer .words")
        browser.press("ArrowRight", 39)
        assert browser.texts("#viewer .words") not in ([], first)
        browser.press("Escape", 27)
        assert browser.texts("#viewer") == []
        browser.open(path, width=360)
        browser.run("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert browser.run("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0


def test_samples_name_their_classes_in_their_colours(browser, page):
    browser.open(page)
    assert browser.texts(".legend span") == ["cat \N{MULTIPLICATION SIGN}25", "dog \N{MULTIPLICATION SIGN}4"]
    assert browser.texts(".sample .picture:first-child .name") == ["dog", "cat"]
    inside_dogs = """const image = $$(".sample img")[0], pen = new OffscreenCanvas(256, 256).getContext("2d");
        pen.drawImage(image, 0, 0, 256, 256); [25, 65].map(x => [...pen.getImageData(x, 155, 1, 1).data].slice(0, 3))"""
    colour = np.array(browser.run("$$('.legend i')[1].style.backgroundColor.match(/\\d+/g).map(Number)"))
    np.testing.assert_allclose(browser.run(inside_dogs), [90 + (colour - 90) * 80 / 255] * 2, atol=25)  # JPEG


def test_config_is_copied_in_one_click_also_in_a_notebook(browser, report, page, tmp_path):
    browser.open(page)
    browser.click(".copy")
    wait_for(lambda: browser.texts(".copy") == ["Copied"])
    assert browser.paste() == report.advice["code"] + "\n"
    other = Rectangles([lattice(9, 10)]).validate(TRAINER)
    browser.open(write(tmp_path / "alone.html", other.to_html()))
    place = browser.run("const b = box('.copy'); [b.x + b.width / 2, b.y + b.height / 2]")
    style = "<style>body { margin: 0; overflow: hidden } iframe { border: 0 }</style>"
    browser.open(write(tmp_path / "notebook.html", style + other._repr_html_()))
    # The frame is closed to scripts, so nothing tells when it is ready.
    wait_for(lambda: browser.click_at(*place) or browser.paste().strip() == other.advice["code"])


def test_median_stands_in_its_bar_and_log_axes_say_so(browser, page):
    browser.open(page)
    assert browser.texts(".histogram small") == ["log scale"] * 2
    assert browser.texts(".histogram:nth-of-type(2) .ticks span") == ["1", "3", "10", "30", "100"]
    line, bar = (browser.run(f"box('.histogram {part}').toJSON()") for part in ("line", "rect"))
    assert browser.texts("span.median")[0] == "median 1" and bar["left"] <= line["left"] <= bar["right"]
