import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import TWO, add_labelled, label_config, one_image, photo, write

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main

NASTY = '猫"><img src=x onerror="document.title=1">'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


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


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium")
def test_filters_and_text_in_a_browser(page, tmp_path):
    probe = """<script>addEventListener("load", () => {
      const shown = () => [...document.querySelectorAll(".finding")].filter(card => card.checkVisibility()).length;
      const pick = (name, value) => {
        form.elements[name].value = value; form.dispatchEvent(new Event("change")); return shown()
      };
      const result = {
        counts: [shown(), pick("code", "tiny-instance"), pick("class", %s), pick("severity", "")],
        text: document.body.innerText, title: document.title,
        widths: [...document.images].map(image => image.naturalWidth),
      };
      document.body.textContent = JSON.stringify(result);
    })</script>"""
    write(page, page.read_text("utf-8") + probe % json.dumps(NASTY))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/b", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, timeout=120, check=True).stdout.decode()
    result = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert result["counts"] == [4, 2, 1, 1]
    assert (NASTY in result["text"], "照片 $title &amp;.png" in result["text"]) == (True, True)
    assert result["title"] == "dataset.yaml: validation"
    assert len(result["widths"]) == 5
    assert min(result["widths"]) > 0


def test_page_stays_under_10_mb(tmp_path):
    labels = np.arange(1, 2501, dtype=np.uint16).reshape(50, 50).repeat(2, 0).repeat(2, 1)
    dataset = one_image(
        tmp_path, labels, ["_background_", *["&" * 3000] * 2500], classes=["&" * 3000], validate={"min_area": 9}
    )
    write(tmp_path / "images/a.png", photo(labels.shape))
    source = dataset.validate().to_html()
    assert len(source.encode()) < 10_000_000
    assert "And 1,900 more" in source


def test_report_shows_itself_in_a_notebook(tmp_path):
    dataset = one_image(tmp_path)
    for report in (dataset.validate(), fm.compare(dataset, dataset)):
        assert "Ready to train" in html.unescape(
            re.fullmatch(r'<iframe .*?srcdoc="([^"]*)"></iframe>', report._repr_html_())[1]
        )


def test_page_never_replaces_another_kind_of_file(tmp_path):
    one_image(tmp_path)
    assert main(["validate", str(tmp_path / "dataset.yaml"), "--html", str(tmp_path / "dataset.yaml")]) == 2
