"""What the start of training remembers of blocks of images is never stale."""

import time

import numpy as np
import pytest
from format_helpers import annotate, dump, load
from helpers import TWO, add_labelled, label_config, photo, write, write_rotated
from training_helpers import config

import mrcnn_fastmask as fm
from mrcnn_fastmask.sources import usable
from mrcnn_fastmask.sources.annotated import FileSource

KINDS = "label_image mask_files voc voc_xml csv labelme via coco geojson supervisely imagej panoptic yolo".split()


@pytest.fixture
def start(monkeypatch):
    """Starts a training, once the files are old enough. It gives the usable images, and those that were read."""
    read, instances = [], FileSource.instances
    monkeypatch.setattr(FileSource, "instances", lambda self, index: read.append(index) or instances(self, index))

    def call(dataset, block=1, **changes):
        monkeypatch.setattr(usable, "_BLOCK", block)
        time.sleep(0.11)
        read.clear()
        return fm.Batches(dataset, config(NUM_CLASSES=dataset.num_classes, **changes)).image_ids, list(read)

    return call


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_is_remembered_until_its_files_change(tmp_path, start, kind):
    dataset = load(tmp_path, kind, **annotate(tmp_path, kind))
    assert (start(dataset), start(fm.load_dataset(tmp_path / "dataset.yaml"))) == (([0], [0]), ([0], []))
    write(tmp_path / "images/a.png", photo((7, 9)))
    try:
        assert start(dataset)[1] == [0]
    except fm.DataError as error:
        assert error.findings[0].code in ("size-mismatch", "no-usable-image")
    (tmp_path / "images/a.png").unlink()
    with pytest.raises(fm.DataError, match=r"a\.png"):
        start(dataset)


@pytest.mark.parametrize("kind", KINDS)
def test_an_edited_label_is_seen(tmp_path, start, kind):
    dataset = load(tmp_path, kind, **annotate(tmp_path, kind))
    start(dataset)
    annotate(tmp_path, kind, labels=("cat", "cow"))
    with pytest.raises(fm.FastMaskError, match="cow"):
        start(dataset)


def test_an_edit_reads_only_its_block_again(tmp_path, start):
    for stem in "abcde":
        add_labelled(tmp_path, stem)
    dataset = fm.load_dataset(label_config(tmp_path))
    assert start(dataset, 2) == ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4])
    assert start(dataset, 2) == ([0, 1, 2, 3, 4], [4])
    add_labelled(tmp_path, "d", np.zeros_like(TWO), ["_background_"])
    assert start(dataset, 2) == ([0, 1, 2, 4], [2, 3, 4])
    assert start(fm.subset(dataset, [2, 3, 1, 0]), 2) == ([0, 2, 3], [1, 0])


def test_other_settings_are_not_served_what_was_remembered(tmp_path, start):
    speck = np.zeros((640, 640), np.uint8)
    speck[301, 301] = 1
    add_labelled(tmp_path, "a")
    add_labelled(tmp_path, "b", speck, ["_background_", "dog"])
    dataset, large = fm.load_dataset(label_config(tmp_path)), {"IMAGE_MIN_DIM": 640, "IMAGE_MAX_DIM": 640}
    assert (start(dataset, **large)[0], start(dataset)[0]) == ([0, 1], [0])
    dataset.class_of = lambda label: None if label == "dog" else label
    assert start(dataset, **large)[0] == [0]
    assert start(fm.load_dataset(label_config(tmp_path, classes=["cat"], ignore=["dog"])), **large)[0] == [0]


def test_files_too_young_to_tell_are_not_remembered(tmp_path, start, monkeypatch):
    add_labelled(tmp_path, "a")
    monkeypatch.setattr("mrcnn_fastmask.io.files.is_settled", lambda stamp: False)
    dataset = fm.load_dataset(label_config(tmp_path))
    assert start(dataset) == start(dataset) == ([0], [0])


def test_frame_that_another_photo_proves_is_not_remembered(tmp_path, start):
    box = {"name": "rect", "x": 20, "y": 2, "width": 8, "height": 8}
    write_rotated(tmp_path / "images/a.jpg", photo((30, 30)), 6)
    write_rotated(tmp_path / "images/b.jpg", photo((30, 12)), 6)
    regions = [{"shape_attributes": box, "region_attributes": {}}]
    dump(tmp_path / "via.json", {name: {"filename": name, "regions": regions} for name in ("a.jpg", "b.jpg")})
    assert start(load(tmp_path, "via", annotations="via.json", classes=["cat"]))[0] == [0, 1]
    write(tmp_path / "images/b.jpg", photo((12, 30)))
    with pytest.raises(fm.DataError, match="EXIF rotation"):
        start(fm.load_dataset(tmp_path / "dataset.yaml"))
