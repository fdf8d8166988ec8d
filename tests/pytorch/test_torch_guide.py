"""The manual's guide to the labelling loop, run as it is printed."""

import re
from pathlib import Path

from torch_helpers import noisy_torch

from mrcnn_fastmask.cli import main

GUIDE = Path(__file__).parents[2] / "docs/labelling-loop.md"


@noisy_torch
def test_one_round_of_the_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    names = {}
    for kind, code in re.findall(r"(?s)```(python|yaml)\n(.*?)```", GUIDE.read_text("utf-8")):
        if kind == "yaml":
            Path("both.yaml").write_text(code)
        else:
            exec(code, names)
    assert names["scores"].mask_ap > 0.3 and names["again"].mask_ap > 0.3
    assert names["both"].num_images == names["train"].num_images + 12
    assert names["both"].validate(backend="numpy").ok
