import tracemalloc

import numpy as np
import pytest
from helpers import (
    PALETTE,
    TWO,
    add_labelled,
    assert_masks,
    assert_refused,
    blobs,
    codes,
    dense,
    label_config,
    one_image,
    paletted,
    write,
)
from PIL import Image

import mrcnn_fastmask as fm

ONE_CLASS = {"classes": ["cat"], "names": None}
BOTH = (TWO > 0)[:, :, None]
COLOURED = np.array([[255, 255, 255], [255, 0, 0], [0, 0, 255]], np.uint8)[TWO]


@pytest.mark.parametrize(
    ("labels", "suffix"),
    [
        (TWO, ".png"),
        (TWO.astype(np.uint16), ".png"),
        (paletted(TWO), ".png"),
        (paletted(TWO).convert("RGB"), ".png"),
        (paletted(TWO).convert("RGBA"), ".png"),
        (Image.fromarray(TWO).convert("RGB"), ".png"),
        (Image.fromarray(TWO).convert("LA"), ".png"),
        (TWO.astype(np.uint16), ".tif"),
        (TWO.astype(np.float32), ".tif"),
        (TWO.astype(">i4"), ".npy"),
        (np.asfortranarray(TWO), ".npz"),
        (dense(TWO), ".npz"),
        (dense(TWO).astype(np.uint8) * 255, ".npy"),
        (dense(TWO).transpose(2, 0, 1).copy(), ".npz"),
        (np.asfortranarray(dense(TWO)), ".npz"),
    ],
)
def test_every_way_to_store_labels_reads_the_same(tmp_path, labels, suffix):
    dataset = one_image(tmp_path, labels, suffix=suffix, shape=TWO.shape)
    assert_masks(dataset, dense(TWO), [1, 2])
    report = dataset.validate()
    assert (codes(report), report.areas[0].tolist()) == ([], [5, 8])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", b"label_names:\n- _background_\n- dog\n- cat\n"),
        ("a.yaml", b"label_names: [background, dog, cat]"),
        ("a.yaml", b"label_names:\r\n  cat: 2\r\n  _background_: 0\r\n  dog: 1"),
        ("a.yaml", b"label_names:\n- _background_\n- !!python/unicode 'dog'\n- cat\n"),
        ("a.txt", b"\xef\xbb\xbf_background_\r\n\r\ndog  \r\ncat\r\n\r\n"),
        ("a.txt", "_background_\ndog\ncat".encode("utf-16")),
        ("a.txt", b"__ignore__\n_background_\ndog\ncat"),
        ("a.txt", "背景\ndog\ncat".encode()),
    ],
)
def test_every_form_of_names_file(tmp_path, name, content):
    write(tmp_path / "other" / name, content)
    assert_masks(one_image(tmp_path, names="other/{stem}" + name[1:]), dense(TWO), [2, 1])


def test_names_are_per_image_and_stay_text(tmp_path):
    for stem, lines in (("a", "no\n- 010"), ("b", "010\n- 1.0")):
        add_labelled(tmp_path, stem)
        write(tmp_path / f"names/{stem}.yaml", f"label_names:\n- _background_\n- {lines}")
    dataset = fm.load_dataset(label_config(tmp_path, classes=["no", "010", "1.0"], names="names/{stem}.yaml"))
    assert [dataset.load_mask(i)[1].tolist() for i in (0, 1)] == [[1, 2], [2, 3]]
    assert "name-order-varies" in codes(dataset.validate(), ["info"])


def test_code_page_is_named_and_never_guessed(tmp_path):
    add_labelled(tmp_path, "a")
    add_labelled(tmp_path, "b", lines=["_background_", "狗", "猫"])
    write(tmp_path / "names/a.txt", "_background_\n猫\n狗".encode("gbk"))
    assert_refused(fm.load_dataset(label_config(tmp_path, classes=["猫", "狗"])), "wrong-encoding", "a.txt", "encoding")
    dataset = fm.load_dataset(label_config(tmp_path, classes=["猫", "狗"], encoding="gbk"))
    assert [dataset.load_mask(i)[1].tolist() for i in (0, 1)] == [[1, 2], [2, 1]]


def test_numbered_labels_are_instances_and_are_reported(tmp_path):
    dataset = one_image(tmp_path, lines=["_background_", "cat-0", "cat-1"])
    assert_masks(dataset, dense(TWO), [1, 1])
    assert "Read as 'cat': 'cat-0' (1), 'cat-1' (1)" in str(dataset.validate())


def test_ignored_labels_are_left_out_and_reported(tmp_path):
    dataset = one_image(
        tmp_path, lines=["_background_", "collar", "kitten"], ignore=["collar"], aliases={"kitten": "cat"}
    )
    assert_masks(dataset, dense(TWO, [2]), [1])
    report = dataset.validate()
    assert (codes(report, ["info"]), report.areas[0].tolist()) == (["folded-label", "ignored-label"], [8])


def test_name_without_pixels_is_left_out_with_its_id(tmp_path):
    dataset = one_image(tmp_path, TWO * 2, ["_background_", "typo", "dog", "dog", "cat"])
    assert_masks(dataset, dense(TWO), [2, 1])
    assert codes(dataset.validate()) == ["empty-instance"]


def test_image_without_objects(tmp_path):
    assert_masks(one_image(tmp_path, TWO * 0, ["_background_"]), np.zeros((6, 8, 0), bool), [])


def test_512_objects(tmp_path):
    labels = np.arange(1, 513, dtype=np.uint16).reshape(16, 32).repeat(2, 0).repeat(2, 1)
    dataset = one_image(tmp_path, labels, ["_background_", *(f"cat{i}" for i in range(512))])
    assert_masks(dataset, dense(labels), [1] * 512)
    assert dataset.validate().areas[0].tolist() == [4] * 512


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"lines": ["_background_", "cat", "dgo"]}, "unknown-label", ["a.txt", "'dgo'", "Did you mean 'dog'"]),
        ({"lines": ["_background_", "cat"]}, "unnamed-value", ["a.png", "a.txt", "value 2"]),
        ({"lines": ["cat", "dog", "cat"]}, "no-background-name", ["a.txt", "_background_"]),
        ({"lines": ["cat", "dog"]}, "unnamed-value", ["a.txt", "_background_"]),
        ({"lines": []}, "bad-names-file", ["a.txt"]),
        ({"suffix": ".jpg"}, "lossy-label-image", ["a.jpg", "PNG"]),
        ({"shape": (12, 16)}, "size-mismatch", ["masks", "images", "8x6", "16x12"]),
        ({"labels": COLOURED}, "unknown-colour", ["(255, 0, 0)", "names"]),
        ({"names": None}, "no-labels", ["names"]),
        ({"labels": TWO / 3, "suffix": ".npy"}, "not-labels", ["whole numbers"]),
        ({"labels": np.dstack([TWO] * 3), "suffix": ".npy"}, "not-labels", ["several values"]),
        ({"labels": np.array([[{}]]), "suffix": ".npy", "shape": (1, 1)}, "not-labels", ["object"]),
        ({"labels": b"\x89PNG", "shape": (6, 8)}, "unreadable-file", ["a.png"]),
        ({"labels": TWO.astype(int) - 1, "suffix": ".npy", **ONE_CLASS}, "unnamed-value", ["-1"]),
        ({"labels": paletted(np.where(TWO == 2, 255, TWO).astype(np.uint8)), **ONE_CLASS}, "unnamed-value", ["voc"]),
    ],
)
def test_refusals(tmp_path, options, code, words):
    assert_refused(one_image(tmp_path, **options), code, *words)


def test_jpeg_is_refused_whatever_it_is_called(tmp_path):
    dataset = one_image(tmp_path)
    Image.fromarray(TWO).save(tmp_path / "masks/a.png", format="JPEG")
    assert_refused(dataset, "lossy-label-image")


def test_volume_is_refused(tmp_path):
    dataset = one_image(tmp_path, suffix=".tif")
    Image.fromarray(TWO).save(tmp_path / "masks/a.tif", save_all=True, append_images=[Image.fromarray(TWO)])
    assert_refused(dataset, "not-labels", "2 pages")


def test_smoothed_label_image_is_refused(tmp_path):
    smoothed = Image.fromarray(blobs(np.random.RandomState(1), (60, 60), 1)[:, :, 0] * np.uint8(200))
    assert_refused(one_image(tmp_path, smoothed.resize((47, 47), Image.BILINEAR), **ONE_CLASS), "smoothed-label-image")


def test_labelme_ignore_value_is_left_out(tmp_path):
    labels = np.where(TWO == 1, -1, TWO.astype(np.int32))
    assert_masks(one_image(tmp_path, labels, suffix=".npy"), dense(TWO, [2]), [2])


@pytest.mark.parametrize("keys", [ONE_CLASS, {"lines": ["_background_", "cat"]}])
def test_one_object_saved_as_0_and_255(tmp_path, keys):
    assert_masks(one_image(tmp_path, (TWO == 1) * np.uint8(255), **keys), dense(TWO, [1]), [1])


@pytest.mark.parametrize(
    ("labels", "keys"),
    [
        ((TWO > 0) * np.uint8(255), ONE_CLASS),
        ((TWO > 0) * np.uint8(255), {"lines": ["_background_", "cat"]}),
        ((TWO > 0) * np.uint8(1), ONE_CLASS),
        (TWO > 0, ONE_CLASS),
        ((TWO > 0) * np.uint8(7), {"names": {7: "cat", 8: "dog"}}),
        ((TWO > 0) * np.uint8(1), {"names": "names/a.txt"}),
    ],
)
def test_semantic_mask_needs_split_parts(tmp_path, labels, keys):
    assert_refused(one_image(tmp_path, labels, **keys), "semantic-mask", "split_parts")
    assert_masks(one_image(tmp_path, labels, split_parts=False, **keys), BOTH, [1])
    dataset = one_image(tmp_path, labels, split_parts=True, **keys)
    assert_masks(dataset, dense(TWO), [1, 1])
    report = dataset.validate()
    assert (codes(report), report.areas[0].tolist()) == ([], [5, 8])


def test_one_label_in_two_parts_is_one_instance_under_its_own_names(tmp_path):
    assert_masks(one_image(tmp_path, (TWO > 0) * np.uint8(1), ["_background_", "cat"]), BOTH, [1])


@pytest.mark.parametrize("labels", [COLOURED, Image.fromarray(COLOURED).quantize(3)])
def test_names_may_map_colours(tmp_path, labels):
    dataset = one_image(tmp_path, labels, names={"#ff0000": "cat", "0, 0, 255": "dog"}, background=[255, 255, 255])
    assert_masks(dataset, dense(TWO, [2, 1]), [2, 1])
    assert dataset.validate().areas[0].tolist() == [8, 5]


def test_background_may_be_another_value(tmp_path):
    labels = np.array([255, 0, 1], np.uint8)[TWO]
    assert_masks(one_image(tmp_path, labels, background=255, names={0: "dog", 1: "cat"}), dense(TWO), [2, 1])


def test_transparent_pixels_are_background(tmp_path):
    rgba = np.dstack([np.reshape(PALETTE, (-1, 3))[np.where(TWO, TWO, 3)], (TWO > 0) * 255]).astype(np.uint8)
    assert_masks(one_image(tmp_path, rgba), dense(TWO), [1, 2])


@pytest.mark.parametrize("order", "CF")
def test_stack_keeps_overlaps_and_is_never_in_memory_whole(tmp_path, order):
    masks = np.zeros((500, 400, 300), bool, order=order)
    for plane in range(300):
        masks[plane : plane + 60, plane : plane + 30, plane] = True
    dataset = one_image(tmp_path, masks, suffix=".npz", **ONE_CLASS)
    tracemalloc.start()
    dataset.load_instances(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < masks.nbytes / 3
    assert np.array_equal(dataset.load_mask(0)[0], masks)


def test_rendering_never_holds_a_plane_per_instance(tmp_path):
    labels = np.arange(400, dtype=np.uint16).reshape(20, 20).repeat(50, 0).repeat(50, 1)
    dataset = one_image(tmp_path, labels, **ONE_CLASS)
    tracemalloc.start()
    assert len(dataset.load_instances(0)) == 399
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * labels.nbytes


@pytest.mark.parametrize("dtype", [bool, np.int64, float])
def test_tiffs_as_numpy_users_save_them(tmp_path, dtype):
    dataset = one_image(tmp_path, suffix=".tif", **ONE_CLASS)
    pytest.importorskip("tifffile").imwrite(tmp_path / "masks/a.tif", (TWO == 1).astype(dtype))
    assert_masks(dataset, dense(TWO, [1]), [1])
    assert fm.count_pixels(tmp_path / "masks/a.tif").tolist() == [[43, 5]]
