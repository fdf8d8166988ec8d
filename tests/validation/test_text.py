"""The printed report."""

import re

from box_helpers import Rectangles, lattice
from helpers import TWO, add_labelled, label_config

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main


def test_demo_has_nothing_to_remark(tmp_path, capsys):
    assert main(["demo", str(tmp_path)]) == main(["validate", str(tmp_path / "dataset.yaml")]) == 0
    out = capsys.readouterr().out
    assert not re.search(r"^(info|warning) |Suggested", out, re.MULTILINE) and out.endswith("\nReady to train.\n")


def test_escape_codes_in_names_are_harmless(tmp_path):
    name = "猫\x1b[2J\x9b\u202e"
    add_labelled(tmp_path, "a\x1b]0;title\x07\n", TWO, ["_background_", "cat", "dog"])
    keys = {"classes": [name, "dog"], "aliases": {"cat": name}, "validate": {"min_area": 99}}
    printed = str(fm.load_dataset(label_config(tmp_path, **keys)).validate())
    assert printed.replace("\n", "").isprintable()
    assert r"Instances: 猫\x1b[2J\x9b\u202e (1)" in printed and r"a\x1b]0;title\x07\n.png" in printed


def test_long_lists_are_cut_short():
    boxes = [(*box[:4], number) for number, box in enumerate(lattice(200, 9), 1)]
    classes = ["x" * 5000, *(f"class {number}" for number in range(2, 201))]
    report = Rectangles([boxes, boxes[-1:]], classes=classes, channels=60).validate()
    report.label_counts = {(f"{name} {number}", name): 1 for name in classes for number in range(50)}
    printed = str(report)
    assert "Instances: class 200 (2), xxx" in printed and " and 188 more\n" in printed and " and 48 more]" in printed
    assert max(map(len, printed.partition("Suggested")[0].splitlines())) < 1200 and len(printed.splitlines()) < 70
