"""The short cuts for very many vertices and files give what the plain ways give."""

import numpy as np
import pytest
import skimage.draw
from helpers import write, write_config

import mrcnn_fastmask as fm
from mrcnn_fastmask.formats import shapes


@pytest.mark.parametrize("seed", range(12))
def test_long_outline_that_is_asked_about_by_halves(monkeypatch, seed):
    monkeypatch.setattr(shapes, "_PAIRS_AT_ONCE", 50)
    rng = np.random.RandomState(seed)
    points = (30 + np.cumsum(rng.randn(150, 2) * 3, axis=0)).round(seed % 3)
    expected, found = np.zeros((2, 60, 70), bool)
    expected[skimage.draw.polygon(points[:, 1], points[:, 0], expected.shape)] = True
    y, x, pixels = shapes.polygon(points).draw(expected.shape)
    found[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
    np.testing.assert_array_equal(found, expected)


def test_stems_are_found_in_the_middle_of_many_names(tmp_path, monkeypatch):
    monkeypatch.setattr("mrcnn_fastmask.formats.mask_globs._FEW_NAMES", 1)
    stems = ["0001", "00010", "0010", "7", "site a"]
    for count, stem in enumerate(stems, 1):
        write(tmp_path / f"images/{stem}.png", np.zeros((8, 8), np.uint8))
        for number in range(count):
            write(tmp_path / f"masks/cat-{number}_{stem}.png", np.full((8, 8), 255, np.uint8))
    keys = {"format": "mask_files", "classes": ["cat"], "images": "images", "annotations": "masks/cat*_{stem}.png"}
    dataset = fm.load_dataset(write_config(tmp_path, **keys))
    assert [len(dataset.load_instances(index)) for index in range(5)] == [1, 2, 3, 4, 5]
    write(tmp_path / "masks/cat-9_0001.png", np.full((8, 8), 255, np.uint8))
    assert len(dataset.load_instances(0)) == 2
