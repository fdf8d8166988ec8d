"""`predict` with a function for a model, and the pasting of small masks against a dense resize."""

import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import photo, write, write_rotated
from prediction_helpers import SHAPE, marked_images, predicted, random_case, soft_masks
from scipy import ndimage
from training_helpers import Scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask.transforms import pasting


@pytest.mark.parametrize("seed", range(20))
def test_pasting_is_a_bilinear_resize_with_zeros_outside(seed):
    rng, shape = np.random.RandomState(seed), (150, 200)
    small, corners = soft_masks(rng, 12), rng.randint(-20, 150, (12, 2))
    boxes = np.hstack([corners, corners + rng.choice([0, 1, 2, 14, 28, *rng.randint(3, 190, 9)], (12, 2))])
    small[3] = 0.2
    dense = np.zeros((500, 500, 12), bool)
    for index, (y1, x1, y2, x2) in enumerate(boxes + 20):
        places = np.meshgrid(*((np.arange(n) + 0.5) * 28 / max(n, 1) + 0.5 for n in (y2 - y1, x2 - x1)), indexing="ij")
        values = ndimage.map_coordinates(np.pad(small[index].astype(float), 1, "constant"), places, order=1)
        dense[y1:y2, x1:x2, index] = values.clip(small[index].min()) >= 0.5
    expected = fm.Instances.from_dense(dense[20:170, 20:220], range(1, 13), np.arange(12))
    found = pasting.pasted(small, boxes, range(1, 13), np.arange(12), shape, pasting.MATTERPORT)
    np.testing.assert_array_equal(found.to_dense(), expected.to_dense())
    for key in ("boxes", "areas", "class_ids", "scores"):
        assert getattr(found, key).tolist() == getattr(expected, key).tolist()


def bright_parts(image):
    values, count = ndimage.label(image[:, :, 0] > 128)
    return {"masks": values[:, :, None] == np.arange(1, count + 1), "class_ids": [1] * count, "scores": [0.9] * count}


def test_result_is_a_dataset_like_any_other():
    truth, results = random_case(0)
    found = pickle.loads(pickle.dumps(predicted(truth, results)))
    assert found.class_names == truth.class_names
    for index, (masks, class_ids, scores) in enumerate(results):
        np.testing.assert_array_equal(found.load_mask(index)[0], masks)
        np.testing.assert_array_equal(found.load_image(index), truth.load_image(index))
        assert found.load_mask(index)[1].tolist() == class_ids.tolist()
        assert found.load_instances(index).scores.tolist() == scores.astype(np.float32).tolist()
    assert found.validate(backend="numpy").ok


def test_folders_globs_files_and_arrays(tmp_path):
    image = np.zeros((*SHAPE, 3), np.uint8)
    image[8:24, 8:16] = 255
    paths = [write(tmp_path / "in/a.png", image), write_rotated(tmp_path / "in/b.jpg", image, 3)]
    for images in (tmp_path / "in", f"{tmp_path}/*/*.*", paths, [image, image[::-1, ::-1, 0]]):
        found = fm.predict(bright_parts, images, classes=["cat"])
        assert [found.load_instances(index).boxes.tolist() for index in (0, 1)] == [
            [[8, 8, 24, 16]],
            [[24, 48, 40, 56]],
        ]
        assert found.class_names == ["BG", "cat"] and found.load_image(1)[30, 50, 0] > 128
    for images, words in [(paths, "classes="), (tmp_path, "No image"), (image, "list of images")]:
        with pytest.raises(fm.ConfigError, match=words):
            fm.predict(bright_parts, images)


@pytest.mark.parametrize("has_classes", [True, False])
def test_tiles_give_tiles_that_stitch(tmp_path, has_classes):
    image = np.zeros((100, 130, 3), np.uint8)
    image[10:20, 5:120] = image[40:70, 45:75] = 255
    tiles = fm.tiled(fm.unlabelled([write(tmp_path / "a.png", image)], ["cat"] * has_classes), 60, 20)
    whole = fm.stitch(fm.predict(bright_parts, tiles, ["cat"]))
    assert sorted(whole.load_instances(0).areas.tolist()) == [900, 1150] and whole.class_names == ["BG", "cat"]
    assert fm.load_dataset(fm.save(whole, tmp_path / "out", "coco").config).load_instances(
        0
    ).scores.tolist() == pytest.approx([0.9] * 2)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ((np.ones((*SHAPE, 1)), [3], [1]), "class id 3"),
        ((np.ones((*SHAPE, 1)), [0], [1]), "class id 0"),
        ((np.ones((*SHAPE, 1)), [1], [np.nan]), "no number"),
        ((np.ones((1, *SHAPE)), [1], [1]), "Give .height, width, N. masks"),
        ((np.ones((5, 5, 1)), [1], [1]), "model's masks are"),
    ],
)
def test_wrong_results_name_the_image(result, words):
    with pytest.raises(fm.DataError, match=f"scene 0: .*{words}"):
        predicted(Scenes([(*marked_images(1), np.ones((*SHAPE, 1)), [1])]), [result])


def test_masks_without_a_pixel_are_counted(caplog):
    truth, _ = random_case(0, 1)
    assert len(predicted(truth, [(np.full((*SHAPE, 2), [0.4, 0.6]), [1, 1], [1, 1])]).load_instances(0)) == 1
    assert "no pixel: 1 detection" in caplog.text


def test_no_image_is_held(tmp_path):
    path = write(tmp_path / "a.bmp", photo((300, 400)))
    result = {"masks": np.ones((300, 400, 1), bool), "class_ids": [1], "scores": [1]}
    fm.predict(lambda image: result, [path], ["cat"])
    tracemalloc.start()
    found = fm.predict(lambda image: result, [path] * 200, ["cat"])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert found.num_images == 200 and held < 3e6  # of 72 MB of pixels
