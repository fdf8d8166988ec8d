"""The pages of the manual that need torchvision."""

import manual
import pytest
from torch_helpers import noisy_torch

pytestmark = noisy_torch


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_one_round_of_the_loop():
    """As it is printed, since the model has to learn."""
    names = manual.run("labelling-loop.md")
    assert names["scores"].mask_ap > 0.3 and names["again"].mask_ap > 0.3
    assert names["both"].num_images == names["train"].num_images + 12
    assert names["both"].validate(backend="numpy").ok


def test_topic_page():
    small = r"\g<0>, min_size=64, max_size=64, box_batch_size_per_image=4, rpn_post_nms_top_n_train=4"
    shorter = {
        r"weights_backbone=None": small,
        r"loader\(train, batch_size": "loader(fm.subset(train, [0, 1]), batch_size",
    }
    names = manual.run("torchvision.md", manual.demo_names(), shorter)
    assert next(iter(names["data_loader"]))[0][0].shape[1:] == (48, 64)
    assert next(iter(names["data_loader_test"]))[1][0]["masks"].shape[1:] == (240, 320)
