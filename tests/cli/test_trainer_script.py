"""`--trainer` gets the config that the script would have, and runs nothing else."""

import json
import sys
import textwrap

import pytest
from helpers import one_image, write

from mrcnn_fastmask.cli import main

HEAD = """
import os, sys, json
from types import SimpleNamespace
def mark(name): open(name + ".ran", "w").close()
model = SimpleNamespace(train=lambda *args: mark("training"))
"""
TAIL = "\nmark('download')\nmodel.train(Mine)\n"
SCRIPTS = {
    "constants": "HALF = 96\nmark('early')\nSIDE = 2 * HALF\nclass Mine:\n    IMAGE_MAX_DIM = SIDE",
    "second class": "class First:\n    IMAGE_MAX_DIM = 192\nmodel.train(First())\nclass Mine(First): pass",
    "set afterwards": "class Mine:\n    IMAGE_MAX_DIM = 64\nMine.IMAGE_MAX_DIM = 192",
    "instance": "class C: pass\nMine = C()\nMine.IMAGE_MAX_DIM = 192",
    "later constant": "class Mine:\n    def __init__(self): self.IMAGE_MAX_DIM = SIDE\nSIDE = 192",
    "list in a loop": "S = []\nfor n in range(3):\n    S.append(64)\nclass Mine:\n    IMAGE_MAX_DIM = sum(S)",
    "global": "S = 64\ndef setup():\n    global S\n    S = 192\nsetup()\nclass Mine:\n    IMAGE_MAX_DIM = S",
    "argument": "S = {}\ndef fill(d): d['s'] = 192\nfill(S)\nclass Mine:\n    IMAGE_MAX_DIM = S['s']",
    "import path": "sys.path.append('lib')\nfrom trainer_sizes import *\nclass Mine:\n    IMAGE_MAX_DIM = SIDE",
    "file": "with open('s.json') as file:\n    S = json.load(file)\nclass Mine:\n    IMAGE_MAX_DIM = S",
    "method": """
        class Data:
            def load(self): self.side = 192
        data = Data()
        data.load()
        class Mine:
            IMAGE_MAX_DIM = data.side
    """,
    "guard": "class Mine:\n    IMAGE_MAX_DIM = 192\nif __name__ == '__main__':\n    Mine.X = model.train()",
}


@pytest.fixture
def validate(tmp_path, monkeypatch):
    one_image(tmp_path)
    write(tmp_path / "lib/trainer_sizes.py", "SIDE = 192")
    write(tmp_path / "s.json", "192")
    monkeypatch.chdir(tmp_path)

    def run(script):
        write(tmp_path / "train.py", HEAD + textwrap.dedent(script) + TAIL)
        path, status = list(sys.path), main(["validate", "dataset.yaml", "--json", "--trainer", "train.py:Mine"])
        assert (list(tmp_path.glob("*.ran")), sys.path) == ([], path)
        return status

    return run


@pytest.mark.parametrize("name", SCRIPTS)
def test_config_is_built_and_nothing_is_trained(validate, capsys, name):
    assert validate(SCRIPTS[name]) == 0
    assert json.loads(capsys.readouterr().out)["splits"]["train"]["advice"]["current"]["IMAGE_MAX_DIM"] == 192


def test_config_that_depends_on_training_is_refused(validate, capsys):
    assert (
        validate("class Mine: pass\nfor side in (64, 128):\n    Mine.IMAGE_MAX_DIM = side\n    model.train(Mine)") == 2
    )
    assert "would start training" in capsys.readouterr().err
