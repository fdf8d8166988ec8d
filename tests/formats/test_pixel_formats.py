"""mask_files and voc."""

import numpy as np
import pytest
from format_helpers import BOXES, SHAPE, annotate, expected, filled, load
from helpers import assert_masks, assert_refused, codes, paletted, photo, write
from PIL import Image

MASK = filled()[:, :, 0]
ONE = filled(BOXES[:1])


def with_files(folder, names, stems=("a",), glob="masks/{stem}_*.png", content=MASK, **keys):
    for stem in stems:
        write(folder / f"images/{stem}.png", photo(SHAPE))
    for name in names:
        write(folder / name, content)
    return load(folder, "mask_files", annotations=glob, **keys)


def inverted_palette():
    image = Image.fromarray(~MASK * np.uint8(1))
    image.putpalette([255, 255, 255, 0, 0, 0])
    return image


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (MASK * np.uint8(1), "PNG"),
        (np.dstack([MASK * 255, MASK * 0, MASK * 0, MASK * 0 + 255]).astype(np.uint8), "png"),
        (np.dstack([MASK * 0] * 3 + [MASK * 255]).astype(np.uint8), "png"),
        (inverted_palette(), "png"),
        (MASK * np.uint8(255), "jpg"),
        (MASK, "npy"),
    ],
)
def test_every_way_to_store_one_mask(tmp_path, content, suffix):
    glob = "masks/{stem}_*." + suffix.lower()
    assert_masks(with_files(tmp_path, [f"masks/a_1.{suffix}"], glob=glob, content=content, classes=["cat"]), ONE, [1])


@pytest.mark.parametrize("glob", ["masks/{stem}_*.png", "masks/{stem}*.png", "masks/*{stem}*"])
def test_file_belongs_to_the_longer_stem_even_of_another_split(tmp_path, glob):
    names = [f"masks/{name}_cat.png" for name in ("img1", "img1_2", "img1_2_0", "img1_3", "img10")]
    write(tmp_path / "list.txt", "img1")
    assert [len(with_files(tmp_path, names, ["img1", "img1_2"], glob).load_instances(i)) for i in (0, 1)] == [2, 2]
    assert len(with_files(tmp_path, [], [], glob, list="list.txt").load_instances(0)) == 2


@pytest.mark.parametrize(
    ("name", "class_id"),
    [("cat_hot_dog_1", 3), ("cat_Dog2", 2), ("cat_0-cat", 1), ("cat_hot-dog", 3), ("cat_puppy", 2)],
)
def test_class_is_the_longest_whole_word_outside_the_stem(tmp_path, name, class_id):
    keys = {"classes": ["cat", "dog", "hot dog"], "aliases": {"puppy": "dog"}}
    assert_masks(with_files(tmp_path, [f"masks/{name}.png"], ["cat"], **keys), ONE, [class_id])


@pytest.mark.parametrize(("name", "code"), [("a_bobcat", "unknown-label"), ("a_cat_dog", "ambiguous-label")])
def test_no_class_or_two(tmp_path, name, code):
    assert_refused(with_files(tmp_path, [f"masks/{name}.png"]), code, name)


def test_class_folders_and_a_file_that_is_added_later(tmp_path):
    dataset = with_files(tmp_path, ["a/dog/1.png"], glob="{stem}/*/*.png")
    assert dataset.load_mask(0)[1].tolist() == [2]
    write(tmp_path / "a/cat/1.png", filled()[:, :, 1])
    write(tmp_path / "a/cat/2.png", MASK & False)
    assert (dataset.load_mask(0)[1].tolist(), codes(dataset.validate())) == ([1, 2], ["empty-instance"])


def test_masks_among_the_photos(tmp_path):
    assert with_files(tmp_path, ["images/a_cat.png"], glob="images/{stem}_*.png").num_images == 1


def test_lost_folder_is_not_an_empty_image(tmp_path):
    assert_refused(with_files(tmp_path, ["b/masks/cat.png"], "ab", "{stem}/masks"), "missing-file")


def test_label_image_is_not_one_mask(tmp_path):
    labels = (filled() * [1, 2]).max(axis=2).astype(np.uint8)
    assert_refused(with_files(tmp_path, ["masks/a_cat.png"], content=labels), "not-labels", "label_image")


@pytest.mark.parametrize("mode", ["P", "RGB"])
def test_voc_values_index_the_classes_and_255_is_void(tmp_path, mode):
    keys = {**annotate(tmp_path, "voc"), "names": None}
    masks = expected("voc")
    masks[3] = False
    for template, values in ((keys["annotations"], [2, 3]), (keys["class_images"], [2, 1])):
        pixels = (masks * values).sum(axis=2).astype(np.uint8)
        pixels[3] = 255
        write(tmp_path / template.format(stem="a"), paletted(pixels).convert(mode))
    dataset = load(tmp_path, "voc", **keys)
    assert_masks(dataset, masks, [2, 1])
    assert dataset.validate().ok
    assert_refused(load(tmp_path, "voc", classes=["cat"], **keys), "unnamed-value", "SegmentationClass")


def test_voc_object_on_two_classes(tmp_path):
    keys = annotate(tmp_path, "voc")
    write(tmp_path / "SegmentationObject/a.png", filled().any(axis=2) * np.uint8(1))
    assert_refused(load(tmp_path, "voc", **keys), "ambiguous-class", "'cat', 'dog'")
