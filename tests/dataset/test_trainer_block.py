"""torchvision's settings in a config, which need no torch."""

import pytest
from helpers import add_labelled, label_config

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main
from mrcnn_fastmask.dataset.config import DataConfig
from mrcnn_fastmask.pytorch.trainer import DEFAULTS


def with_trainer(folder, block):
    add_labelled(folder, "a")
    path = label_config(folder)
    path.write_text(f"{path.read_text()}\ntrainer: {block}\n")
    return path


@pytest.mark.parametrize(
    "block",
    [
        "torchvision",
        "{model: torchvision}",
        "{min_size: [640, 800], anchor_sizes: [32, 64, 128, 256, 512]}",
        "{anchor_sizes: [[32], [64], [128], [256], [512]], aspect_ratios: [0.5, 1, 2]}",
        "\n  anchor_sizes: ((32,), (64,), (128,), (256,), (512,))\n  aspect_ratios: (0.5, 1.0, 2.0)",
    ],
)
def test_ways_to_write_the_defaults(tmp_path, block):
    trainer = DataConfig(with_trainer(tmp_path, block)).trainer
    assert trainer.resize.placement((480, 640)).scaled == (800, 1066)
    assert all(trainer.attributes[key] == DEFAULTS[key] for key in ("anchor_sizes", "aspect_ratios"))


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ("{model: yolo}", "must be torchvision"),
        ("{min_size: 0}", "positive"),
        ("{anchor_sizes: [8, 16]}", "for each of `strides`"),
        ("{min_size: 512, IMAGE_MAX_DIM: 512}", "Unknown key 'IMAGE_MAX_DIM'"),
    ],
)
def test_wrong_blocks(tmp_path, block, words):
    with pytest.raises(fm.ConfigError, match=words):
        fm.load_dataset(with_trainer(tmp_path, block))


def test_command_validates_against_it(tmp_path, capsys):
    path = with_trainer(tmp_path, "{min_size: 2, max_size: 2, num_classes: 9}")
    assert main(["validate", str(path), "--html", str(tmp_path / "page.html")]) == 1
    printed = capsys.readouterr().out
    assert "Set num_classes = 3" in printed and "Raise min_size and max_size" in printed
