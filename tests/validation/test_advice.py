"""The verdict, and the suggested config. tests/matterport and tests/pytorch run its code on the real trainers."""

import json
import pickle
import sys
import types

import numpy as np
import pytest
from box_helpers import Rectangles, lattice
from helpers import one_image, write
from training_helpers import config

import mrcnn_fastmask as fm
from mrcnn_fastmask.core import Instances, Patch
from mrcnn_fastmask.transforms.resize import Resize
from mrcnn_fastmask.validation import crowding, effects, text
from mrcnn_fastmask.validation.sampling import Layout, ObjectSample

UNSCALED = {"IMAGE_MIN_DIM": 256, "IMAGE_MAX_DIM": 256}
CROPS = {"IMAGE_RESIZE_MODE": "crop", "IMAGE_MIN_DIM": 128}
GOOD, SMALL = (200, 200, 32, 32), lattice(47, 10)


def fitted(count, class_id=1):
    return lattice(count, 32, step=36, columns=6, class_id=class_id)


@pytest.mark.parametrize(
    ("images", "trainer", "level", "words"),
    [
        ([fitted(3)], UNSCALED, "info", "Ready to train"),
        ([fitted(3), SMALL], UNSCALED, "error", "Not ready: your trainer would lose or poorly fit 94% of the objects"),
        ([fitted(8), SMALL[:2]], UNSCALED, "warning", "Trainable, but your trainer would lose or poorly fit 20%"),
        ([fitted(30), fitted(30), lattice(3, 10, class_id=2)], UNSCALED, "warning", "most of one class"),
        ([fitted(30)], {**UNSCALED, "MAX_GT_INSTANCES": 6}, "error", "80% of the objects are dropped"),
        ([lattice(9, 3)], UNSCALED, "error", "100% of the objects have fewer than 16 pixels"),
        ([lattice(9, 3)], None, "error", "Not ready: matterport's default would"),
        ([fitted(3)], {"IMAGE_MIN_DIM": 256, "IMAGE_MAX_DIM": 300}, "error", "a multiple of 64"),
        ([fitted(3)], {"IMAGE_RESIZE_MODE": "none"}, "error", "a size that it cannot train on"),
    ],
)
def test_verdict_weighs_what_the_trainer_would_lose(images, trainer, level, words):
    classes = ("cat", "dog")[: images[-1][0][4]]
    report = Rectangles(images, classes=classes).validate(trainer)
    assert (report.ok, report.verdict.level) == (True, level)
    assert words in str(report) and words in report.to_html().replace("&#39;", "'")
    assert json.loads(json.dumps(report.to_dict()))["verdict"] == report.verdict._asdict()
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_one_crowded_image_among_many_is_weighed_by_its_objects():
    images = [[GOOD]] * 151 + [lattice(900, 5, step=8, columns=30)] + [[GOOD]] * 148
    losses = Rectangles(images).validate({**UNSCALED, "MAX_GT_INSTANCES": 1000}).losses
    assert losses["share"] == pytest.approx(900 / 1199, abs=0.03)


@pytest.mark.parametrize("filled", [range(2000), range(7, 2000, 400), range(1900, 2000)])
def test_sample_stays_small_and_stands_for_all_objects(filled):
    sample, one = ObjectSample(2000, 100), Patch(0, 0, np.ones((2, 2), bool))
    for index in range(2000):
        sample.add(Instances.from_patches((4, 4), [one] * (index in filled) * (1 + index % 3)))
    assert len(sample.images) <= 110
    total = sum(1 + index % 3 for index in filled)
    assert sum(image.size * image.weight for image in sample.images) == pytest.approx(total, rel=0.05)


def test_nothing_is_suggested_where_nothing_is_gained():
    report = Rectangles([fitted(3)]).validate(UNSCALED)
    assert (report.advice["config"], report.advice["code"]) == ({}, "")
    assert "Suggested" not in str(report) + report.to_html()


@pytest.mark.parametrize("seed", range(12))
def test_suggestion_is_never_worse_and_measures_as_it_promised(seed):
    rng, shape = np.random.RandomState(seed), [(256, 256), (600, 900), (1500, 1400)][seed % 3]
    sizes = np.exp(rng.uniform(*np.sort(rng.uniform(1, 5, 2)), (20, 1)) + rng.normal(0, 0.2, (20, 2))).clip(1, 150)
    boxes = np.hstack([rng.randint(0, 100, (20, 2)), sizes.astype(int)]).tolist()
    side = [256, 1024, 2048, 128][seed % 4]
    trainer = {"IMAGE_MIN_DIM": side, "IMAGE_MAX_DIM": side, "MAX_GT_INSTANCES": [8, 100][seed % 2]}
    source = Rectangles([boxes[:10], boxes[10:]], shape)
    advice = source.validate(trainer).advice
    gains = [effect["after"] - effect["before"] for effect in advice["effects"].values()]
    assert min(gains) >= 0 and (max(gains) > 0) == bool(advice["config"])
    assert not [key for key, value in advice["config"].items() if value == advice["current"][key]]
    again = source.validate({**trainer, **advice["config"]}).advice["effects"]
    assert {key: again[key]["before"] for key in again} == {key: advice["effects"][key]["after"] for key in again}


def test_a_large_input_that_serves_small_objects_is_not_shrunk():
    advice = Rectangles([lattice(20, 3)]).validate({"IMAGE_MIN_DIM": 2048, "IMAGE_MAX_DIM": 2048}).advice
    assert (advice["config"], advice["effects"][effects.SERVED]["before"]) == ({}, 1)


def test_long_objects_get_other_ratios():
    advice = Rectangles([lattice(5, 10, 200, step=30, columns=1)]).validate(UNSCALED).advice
    assert len(advice["config"]["RPN_ANCHOR_RATIOS"]) == 3 and advice["effects"][effects.FITTING]["after"] == 1


def test_tiles_are_not_offered_beside_a_config_that_does_far_better():
    advice = Rectangles([lattice(4, 260, 2400, step=400, columns=1)], (1920, 2560)).validate().advice
    assert advice["effects"][effects.FITTING]["after"] == 1 and "tiles" not in advice


def test_suggested_tiles_can_be_pasted_into_the_config(tmp_path):
    labels = np.zeros((400, 400), np.uint8)
    labels[20:52, 20:52], labels[300:332, 200:232] = 1, 2
    tiles = one_image(tmp_path, labels, trainer={"IMAGE_MIN_DIM": 128, "IMAGE_MAX_DIM": 128}).validate().advice["tiles"]
    path = write(tmp_path / "dataset.yaml", (tmp_path / "dataset.yaml").read_text() + tiles["code"])
    again = fm.load_dataset(path).validate().advice["effects"]
    assert again[effects.FITTING]["before"] == tiles["effects"][effects.FITTING]["after"] > 0.5


def test_limit_in_crop_mode_is_that_of_a_crop():
    source = Rectangles([lattice(1600, 12, columns=40)], (650, 650))  # a crop of 128 meets up to 9 x 9
    assert source.validate({**CROPS, "MAX_GT_INSTANCES": 50}).advice["config"]["MAX_GT_INSTANCES"] == 90
    report = source.validate({**CROPS, "MAX_GT_INSTANCES": 100})
    assert "MAX_GT_INSTANCES" not in report.advice["config"] and report.losses["causes"]["limit"] == 0


def test_crowds_take_up_places_too():
    source = Rectangles([[*fitted(10), (200, 200, 30, 30, -1)]])
    assert source.validate({**UNSCALED, "MAX_GT_INSTANCES": 10}).advice["config"]["MAX_GT_INSTANCES"] == 20


@pytest.mark.parametrize("seed", range(3))
def test_crops_are_counted_as_by_trying_each(seed):
    rng = np.random.RandomState(seed)
    corners = rng.randint(0, 60, (40, 2))
    layout, resize = (
        Layout((70, 90), np.hstack([corners, corners + rng.randint(1, 10, (40, 2))])),
        Resize("crop", 32, 0, 0),
    )
    y1, x1, y2, x2 = layout.boxes.T
    counts = np.array([((y1 < y + 32) & (y2 > y) & (x1 < x + 32) & (x2 > x)).sum() for y, x in np.ndindex(39, 59)])
    assert crowding.fullest([layout], resize) == counts.max()
    assert crowding.kept_share(layout, resize, 5) == pytest.approx(np.minimum(counts, 5).sum() / counts.sum())


def test_code_has_its_imports_the_present_values_and_the_users_other_settings(monkeypatch):
    monkeypatch.setitem(sys.modules, "mrcnn.config", types.SimpleNamespace(Config=object))
    given = config(**CROPS, RPN_ANCHOR_SCALES=[np.int64(64), 128, 256, 512, 1024], RPN_BBOX_STD_DEV=np.ones(4))
    report, names = Rectangles([SMALL]).validate(given), {}
    code = report.advice["code"]
    assert code in str(report) and "  # now (64, 128, 256, 512, 1024)" in code
    json.dumps(report.to_dict())
    exec(code, names)
    made = names["SuggestedConfig"]
    assert (made.IMAGE_RESIZE_MODE, made.NUM_CLASSES, made.RPN_BBOX_STD_DEV.shape) == ("crop", 3, (4,))
    assert (made.RPN_ANCHOR_SCALES, made.MEAN_PIXEL.tolist()) == (
        report.advice["config"]["RPN_ANCHOR_SCALES"],
        [90] * 3,
    )


def test_all_splits_get_one_verdict_and_the_suggestion_of_training():
    reports = {"val": Rectangles([lattice(5, 20)]).validate(UNSCALED), "train": Rectangles([SMALL]).validate(UNSCALED)}
    printed = text.of_splits(reports)
    assert reports["val"].advice["code"] not in ("", reports["train"].advice["code"])
    assert (printed.count("Not ready"), printed.count("class Suggested")) == (1, 1)
    assert printed.endswith(reports["train"].advice["code"])
