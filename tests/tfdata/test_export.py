"""What an export leaves on disk. test_tfdata.py reads it back."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from flawed_pngs import PNGS
from helpers import TWO, add_labelled, blobs, label_config, one_image, photo, write
from PIL import Image

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main
from mrcnn_fastmask.tfdata import export_folder as folder
from mrcnn_fastmask.tfdata import wire, write_tfrecords
from mrcnn_fastmask.tfdata.mask_png import mask_png


@pytest.fixture
def dataset(tmp_path):
    for number in range(6):
        add_labelled(tmp_path, number)
    return fm.load_dataset(label_config(tmp_path))


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


@pytest.mark.parametrize("shape", [(1, 1), (37, 50), (1500, 2100)])
def test_mask_png_is_a_plain_png(shape):
    masks = np.dstack([blobs(np.random.RandomState(0), shape, 3), np.ones(shape, bool)])
    instances = fm.Instances.from_dense(masks, [1] * 4)
    for box, crop, expected in zip(instances.boxes.tolist(), instances.crops, instances.to_dense().transpose(2, 0, 1)):
        with Image.open(io.BytesIO(mask_png(shape, box, crop))) as image:
            assert image.mode == "L"
            assert np.array_equal(image, expected)


def test_repeat_leaves_no_old_shard_and_spares_foreign_files(tmp_path, dataset, monkeypatch):
    out = tmp_path / "out"
    for name in ("notes.txt", "other-00000-of-00001.tfrecord"):
        write(out / name, "mine")
    assert len(write_tfrecords(dataset, out, shards=4).shards) == 4
    monkeypatch.setattr("mrcnn_fastmask.tfdata.writing._SHARD_BYTES", 2500)
    assert write_tfrecords(dataset, out).records == 6
    files = contents(out)
    shards = [f"train-0000{number}-of-00002.tfrecord" for number in range(2)]
    assert sorted(files) == [
        "label_map.pbtxt",
        "notes.txt",
        "other-00000-of-00001.tfrecord",
        *shards,
        "train.fastmask.json",
    ]
    assert files["notes.txt"] == files["other-00000-of-00001.tfrecord"] == b"mine"
    assert b'item {\n  id: 2\n  name: "dog"\n}' in files["label_map.pbtxt"]
    write_tfrecords(dataset, out, n_jobs=1)
    assert contents(out) == files


@pytest.mark.parametrize("name", ["label_map.pbtxt", "train-00000-of-00009.tfrecord"])
def test_foreign_file_in_the_way_is_refused(tmp_path, dataset, name):
    write(tmp_path / "out" / name, "mine")
    with pytest.raises(fm.ConfigError, match=name):
        write_tfrecords(dataset, tmp_path / "out")
    assert contents(tmp_path / "out") == {name: b"mine"}


def test_bad_images_are_all_listed_and_the_old_export_stays(tmp_path, dataset):
    write_tfrecords(dataset, tmp_path / "out")
    before = contents(tmp_path / "out")
    write(tmp_path / "images/1.png", (tmp_path / "images/1.png").read_bytes()[:-40])
    write(tmp_path / "masks/4.png", "junk")
    with pytest.raises(fm.DataError, match="2 errors"):
        write_tfrecords(dataset, tmp_path / "out")
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("step", range(6))
def test_stop_at_any_step_of_publishing_never_looks_complete(tmp_path, dataset, monkeypatch, step):
    out, replace, calls = tmp_path / "out", os.replace, []
    write_tfrecords(dataset, out, shards=3)
    old = contents(out)

    def stop(*paths):
        calls.append(paths)
        if len(calls) > step:
            raise KeyboardInterrupt
        replace(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", stop)
        write_tfrecords(dataset, out, shards=3, seed=1)
    assert contents(out) == old or not folder.read_manifest(str(out), "train").is_complete
    write_tfrecords(dataset, out, shards=3)
    assert contents(out) == old


def test_deep_images_need_a_range_unless_they_fit(tmp_path, dataset):
    write(tmp_path / "images/0.png", np.full((6, 8), 300, np.uint16))
    with pytest.raises(fm.DataError, match=r"0\.png.*300.*image_range"):
        write_tfrecords(dataset, tmp_path / "out")
    assert (
        write_tfrecords(fm.load_dataset(label_config(tmp_path, image_range=[0, 4095])), tmp_path / "out").records == 6
    )


def test_command_exports_each_split_without_tensorflow(tmp_path, dataset, capsys):
    config = label_config(tmp_path, splits={"train": {"fraction": 0.5}, "val": {"fraction": 0.5}})
    assert main(["export", str(config), str(tmp_path / "out")]) == 0
    assert sorted(path.name for path in (tmp_path / "out").glob("*.tfrecord")) == [
        f"{split}-00000-of-00001.tfrecord" for split in ("train", "val")
    ]
    assert "[val]" in capsys.readouterr().out


def test_exports_in_one_folder_keep_one_label_map(tmp_path, dataset):
    splits = {"train": {}, "val": {}}
    assert main(["export", str(label_config(tmp_path, splits=splits)), str(tmp_path / "out")]) == 0
    config = str(label_config(tmp_path, classes=["dog", "cat"], splits=splits))
    assert main(["export", config, str(tmp_path / "out"), "--split", "train"]) == 2
    assert main(["export", config, str(tmp_path / "out")]) == 0


def test_failed_export_of_several_splits_changes_nothing(tmp_path, dataset):
    splits, out = (
        {"train": {"images": "images/[0-2].png"}, "val": {"images": "images/[3-5].png"}},
        str(tmp_path / "out"),
    )
    assert main(["export", str(label_config(tmp_path, splits=splits)), out]) == 0
    before = contents(tmp_path / "out")
    write(tmp_path / "names/4.txt", "_background_\ncat\ndgo")
    assert main(["export", str(label_config(tmp_path, classes=["bird", "cat", "dog"], splits=splits)), out]) == 1
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("name", ["train", "val"])
def test_second_export_leaves_a_running_one_alone(tmp_path, dataset, monkeypatch, name):
    framed, others = wire.framed, [name]

    def after_another_export(record):
        if others:
            write_tfrecords(dataset, tmp_path / "out", others.pop(), shards=2)
        return framed(record)

    monkeypatch.setattr(wire, "framed", after_another_export)
    (shard,) = write_tfrecords(dataset, tmp_path / "out", n_jobs=1).shards
    assert len(contents(tmp_path / "out")) == (3 if name == "train" else 6)
    assert folder.read_manifest(str(tmp_path / "out"), "train") == (
        {os.path.basename(shard): os.path.getsize(shard)},
        True,
    )


def test_export_with_other_classes_that_ends_first_stops_the_running_one(tmp_path, dataset, monkeypatch):
    framed, others = wire.framed, [fm.load_dataset(label_config(tmp_path, classes=["dog", "cat"]))]
    monkeypatch.setattr(
        wire,
        "framed",
        lambda record: (others and write_tfrecords(others.pop(), tmp_path / "out", "val"), framed(record))[1],
    )
    with pytest.raises(fm.ConfigError, match="'val' has other classes"):
        write_tfrecords(dataset, tmp_path / "out", n_jobs=1)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_photo_that_does_not_decode_is_not_copied(tmp_path, kind):
    dataset = one_image(tmp_path, TWO.repeat(20, 0).repeat(20, 1))
    Image.fromarray(photo((120, 160))).save(tmp_path / "images/a.png", kind)
    data = (tmp_path / "images/a.png").read_bytes()
    write(tmp_path / "images/a.png", data[:2000] + (b"\xff\xc4\0\1" if kind == "JPEG" else bytes(4000)) + data[6000:])
    assert not dataset.validate().ok
    with pytest.raises(fm.DataError, match=r"a\.png: The file cannot be read"):
        write_tfrecords(dataset, tmp_path / "out")


@pytest.mark.parametrize("flaw", PNGS)
def test_png_is_copied_only_if_it_has_no_flaw(tmp_path, flaw):
    dataset = one_image(tmp_path, TWO.repeat(8, 0).repeat(8, 1))
    write(tmp_path / "images/a.png", PNGS[flaw])
    (shard,) = write_tfrecords(dataset, tmp_path / "out").shards
    assert (PNGS[flaw] in Path(shard).read_bytes()) == flaw.startswith("none")
