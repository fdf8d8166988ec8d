"""Each finding about the set and the trainer: data that raises it, and nearly the same data that does not."""

import json
import pickle

import numpy as np
import pytest
from format_helpers import annotate, load
from helpers import TWO, add_labelled, codes, label_config, one_image, photo, write
from training_helpers import Scenes, config

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main


def boxes(*corners, side=128):
    masks = np.zeros((side, side, len(corners)), bool)
    for index, (y1, x1, y2, x2) in enumerate(corners):
        masks[y1:y2, x1:x2, index] = True
    return masks


def joined(masks):
    return masks.any(axis=2, keepdims=True)


def report_of(masks, class_ids=None, trainer=None):
    ids = [1] * masks.shape[2] if class_ids is None else class_ids
    return fm.cached(Scenes([(np.zeros((*masks.shape[:2], 3), np.uint8), masks, ids)])).validate(trainer)


def grid(count, size):
    return [
        (9 * (i // 12) + 1, 9 * (i % 12) + 1, 9 * (i // 12) + 1 + size, 9 * (i % 12) + 1 + size) for i in range(count)
    ]


RING = np.abs(np.hypot(*np.indices((512, 512, 1))[:2] - 256) - 240) < 0.8
SQUARE = (20, 20, 52, 52)
CASES = {
    "no-instances": ((boxes(),), (boxes(SQUARE),)),
    "duplicate-instance": ((boxes(SQUARE, (20, 20, 52, 53)), [1, 2]), (boxes(SQUARE, (24, 24, 56, 56)),)),
    "inverted-mask": ((~boxes(SQUARE),), (boxes((0, 0, 100, 128)),)),
    "distant-pieces": ((joined(boxes(SQUARE, (70, 70, 100, 100))),), (joined(boxes(SQUARE, (90, 90, 95, 95))),)),
    "absent-class": ((boxes(SQUARE),), (boxes(SQUARE, (70, 70, 100, 100)), [1, 2])),
    "rare-class": ((boxes(*grid(61, 5)), [2] + [1] * 60), (boxes(*grid(61, 5)), [2] * 5 + [1] * 56)),
    "size-outlier": ((boxes(*grid(20, 5), (60, 60, 120, 120)),), (boxes(*grid(20, 5), (60, 60, 68, 68)),)),
    "vanishes-in-resize": ((boxes((3, 3, 5, 5), side=1280), None, config()), (boxes((3, 3, 5, 5)), None, config())),
    "shrinks-in-resize": ((boxes((5, 5, 35, 35), side=1280), None, config()), (boxes((5, 5, 8, 8)), None, config())),
    "mini-mask-ruins": (
        (RING, None, config(IMAGE_MAX_DIM=512)),
        (RING, None, config(IMAGE_MAX_DIM=512, USE_MINI_MASK=False)),
    ),
    "no-anchor-fits": ((boxes((10, 10, 13, 120)), None, config()), (boxes(SQUARE), None, config())),
    "too-many-instances": ((boxes(*grid(13, 8)), None, config()), (boxes(*grid(12, 8)), None, config())),
    "skipped-image": ((boxes(SQUARE), [-1], config()), (boxes(SQUARE), [1], config())),
    "wrong-input-size": (
        (boxes(SQUARE, side=200), None, config(IMAGE_RESIZE_MODE="pad64")),
        (boxes(SQUARE, side=100), None, config(IMAGE_RESIZE_MODE="pad64")),
    ),
}


@pytest.mark.parametrize("code", CASES)
def test_raised_and_not_raised(code):
    raised, spared = ([f for f in report_of(*case).findings if f.code == code] for case in CASES[code])
    assert (len(raised), spared) == (1, [])
    assert raised[0].fix


def test_finding_points_at_its_instance():
    (finding,) = report_of(boxes((70, 70, 100, 100), SQUARE, SQUARE), [1, 1, 2]).findings
    assert finding[:2] + finding[5:] == ("warning", "duplicate-instance", 0, 2, "dog")


def test_outlier_is_named_by_its_label_and_place(tmp_path):
    labels = (boxes(*grid(20, 5), (60, 50, 120, 120)) * np.arange(1, 22)).max(axis=2).astype(np.uint8)
    report = one_image(tmp_path, labels, ["_background_", *(f"cat{number}" for number in range(21))]).validate()
    (finding,) = [finding for finding in report.findings if finding.code == "size-outlier"]
    assert finding.cause.startswith("Instance 20 ('cat20' at x=50, y=60) has 4,200 pixels")


def test_empty_image_gets_one_warning():
    assert [f.code for f in report_of(boxes(), trainer=config()).findings if f.image_id == 0] == ["no-instances"]


@pytest.mark.parametrize("is_copy", [True, False])
def test_same_image_in_two_splits(tmp_path, is_copy):
    add_labelled(tmp_path / "train", "a")
    add_labelled(tmp_path / "val", "b")
    write(tmp_path / "val/images/b.png", photo(TWO.shape, seed=not is_copy))
    report = fm.load_dataset(label_config(tmp_path, splits={s: {"root": s} for s in ("train", "val")})).validate()
    assert [(f.code, "b.png" in f.message) for f in report.findings] == [("split-leak", True)] * is_copy


@pytest.mark.parametrize("kind", ["label_image", "mask_files", "voc", "voc_xml", "yolo"])
def test_annotation_without_an_image(tmp_path, kind):
    keys = annotate(tmp_path, kind)
    assert codes(load(tmp_path, kind, **keys).validate()) == []
    annotate(tmp_path, kind, stem="b")
    assert codes(load(tmp_path, kind, **keys).validate()) == ["unused-annotation"]


@pytest.mark.parametrize("measured", [0, 200])
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_image_that_does_not_decode(tmp_path, monkeypatch, measured, suffix):
    monkeypatch.setattr("mrcnn_fastmask.validation.photos.MEASURED_IMAGES", measured)
    path = write(tmp_path / f"photos/a{suffix}", photo((60, 80)))
    dataset = one_image(tmp_path, TWO.repeat(10, 0).repeat(10, 1), images="photos")
    assert dataset.validate().ok
    write(path, path.read_bytes()[:1500])
    assert (codes(dataset.validate()), dataset.validate(sizes_only=True).ok) == (["unreadable-file"], True)


def test_statistics(tmp_path):
    statistics = one_image(tmp_path).validate().statistics
    assert (statistics["area"]["min"], statistics["area"]["max"], sum(statistics["area"]["counts"])) == (5, 8, 2)
    assert (statistics["aspect_ratio"]["min"], statistics["instances_per_image"]["median"]) == (0.667, 2)
    np.testing.assert_allclose(statistics["channel_mean"], photo(TWO.shape).mean(axis=(0, 1)), atol=0.01)
    np.testing.assert_allclose(statistics["channel_std"], photo(TWO.shape).std(axis=(0, 1)), atol=0.01)


def test_advice_mends_what_validation_found():
    masks = boxes(*grid(130, 8), side=1024)
    report = report_of(masks, trainer={"NUM_CLASSES": 3})
    assert codes(report) == ["no-anchor-fits", "too-many-instances"]
    fitting = report.advice["effects"]["instances with a fitting anchor"]
    assert fitting == {"before": 0, "after": pytest.approx(121 / 130, abs=0.03)}  # measured on a sample of 40
    assert codes(report_of(masks, trainer=report.advice["config"])) == []
    assert "MAX_GT_INSTANCES = 130" in str(pickle.loads(pickle.dumps(report)))


def test_trainer_from_the_config_or_a_file(tmp_path, capsys):
    def found(*options, **keys):
        status = main(["validate", str(label_config(tmp_path, **keys)), "--json", *options])
        return status, status < 2 and {item["code"] for item in json.loads(capsys.readouterr().out)["findings"]}

    add_labelled(tmp_path, "a")
    assert found(trainer={"NUM_CLASSES": 3, "RPN_ANCHOR_SCALES": "(32, 64, 128, 256, 512)", "NAME": "x"}) == (0, set())
    assert found(trainer={"MAX_GT_INSTANCES": 1}) == (0, {"too-many-instances"})
    assert found(trainer={"IMAGE_MAXDIM": 1})[0] == found(trainer={"IMAGE_RESIZE_MODE": "fit"})[0] == 2
    script = write(
        tmp_path / "train.py", "print('loading')\nclass Mine:\n    NUM_CLASSES = 81\nassert __name__ != '__main__'"
    )
    assert found("--trainer", f"{script}:Mine") == (1, {"wrong-num-classes"})
    assert found("--trainer", f"{script}:Mien")[0] == 2


def test_profile(tmp_path, capsys):
    pytest.importorskip("cv2")
    one_image(tmp_path, trainer={"IMAGE_MAX_DIM": 256, "USE_MINI_MASK": False})
    assert main(["profile", str(tmp_path / "dataset.yaml")]) == 0
    out = capsys.readouterr().out
    assert all(words in out for words in ("decode the image", "full-size masks", "Samples per second", "would help"))
