"""`evaluate` against pycocotools, and what it says of disagreements."""

import json
import pickle

import numpy as np
import pycocotools.mask
import pytest
from format_helpers import dump, embedded, filled, labelme
from helpers import photo, write, write_config, write_rotated
from prediction_helpers import SHAPE, marked_images, predicted, random_case
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from training_helpers import Scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of pycocotools, on NumPy 2


def rle(mask):
    encoded = pycocotools.mask.encode(np.asfortranarray(mask.astype(np.uint8)))
    return {**encoded, "counts": encoded["counts"].decode()}


def as_coco(truth, results, ids):
    labels = [
        {"image_id": key, "category_id": abs(int(class_id)), "iscrowd": int(class_id < 0), "segmentation": rle(mask)}
        for key, (_, masks, class_ids) in zip(ids, truth.items)
        for mask, class_id in zip(masks.transpose(2, 0, 1), class_ids)
    ]
    for key, label in enumerate(labels, 1):
        label.update(id=key, area=1, bbox=pycocotools.mask.toBbox(label["segmentation"]).tolist())
    images = [{"id": key, "file_name": f"{n}.png", "height": SHAPE[0], "width": SHAPE[1]} for n, key in enumerate(ids)]
    found = [
        {"image_id": key, "category_id": int(class_id), "score": float(score), "segmentation": rle(mask)}
        for key, (masks, *columns) in zip(ids, results)
        for mask, class_id, score in zip(masks.transpose(2, 0, 1), *columns)
    ]
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    return {"info": {}, "images": images, "annotations": labels, "categories": categories}, found


def their_figures(document, found, most):
    coco, figures = COCO(), []
    coco.dataset = json.loads(json.dumps(document))
    coco.createIndex()
    for kind in ("segm", "bbox"):
        run = COCOeval(coco, coco.loadRes(json.loads(json.dumps(found))), kind)
        run.params.maxDets, run.params.areaRng, run.params.areaRngLbl = [most], [[0, 1e10]], ["all"]
        run.evaluate()
        run.accumulate()
        precision = run.eval["precision"][:, :, run.eval["precision"][0, 0, :, 0, 0] > -1]
        figures += [precision.mean(), precision[0].mean(), precision[5].mean()]
    return figures[:4]


@pytest.mark.parametrize("seed", range(40))
def test_figures_are_those_of_pycocotools(seed):
    (truth, results), most = random_case(seed), (100, 2)[seed % 2]
    scores = fm.evaluate(truth, predicted(truth, results), most)
    expected = their_figures(*as_coco(truth, results, range(6)), most)
    assert [scores.mask_ap, scores.mask_ap50, scores.mask_ap75, scores.box_ap] == pytest.approx(expected, abs=1e-9)
    assert np.mean(list(scores.per_class.values())) == pytest.approx(scores.mask_ap)
    hits, confusion = np.trace(scores.confusion), scores.confusion
    assert (hits / confusion[1:].sum(), hits / confusion[:, 1:].sum()) == pytest.approx(
        (scores.recall, scores.precision)
    )


@pytest.mark.parametrize("seed", range(5))
def test_command_on_a_results_file(tmp_path, capsys, seed):
    """The ids are in another order than the files, which matters to ties; and one detection has no pixel."""
    truth, results = random_case(seed)
    document, found = as_coco(truth, results, [50, 7, 31, 8, 90, 2])
    found.append({"image_id": 7, "category_id": 1, "score": 1.0, "segmentation": rle(np.zeros(SHAPE))})
    for number in range(6):
        write(tmp_path / f"images/{number}.png", photo(SHAPE))
    dump(tmp_path / "coco.json", document)
    dump(tmp_path / "found.json", found)
    config = write_config(tmp_path, format="coco", images="images", annotations="coco.json", crowds="ignore")
    command = ["evaluate", str(config), str(tmp_path / "found.json"), "--html", str(tmp_path / "page.html")]
    assert main([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    figures = [printed[key] for key in ("mask_ap", "mask_ap50", "mask_ap75", "box_ap")]
    assert figures == pytest.approx(their_figures(document, found, 100), abs=1e-9)
    assert "data:image/jpeg" in (tmp_path / "page.html").read_text()
    for wrong, words in [
        ({"image_id": 3}, "image id '3'"),
        ({"category_id": 9}, "category id 9"),
        ({"segmentation": None}, "boxes"),
    ]:
        dump(tmp_path / "found.json", [{**found[0], **wrong}])
        assert main(command) == 1 and words in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["coco", "labelme"])
def test_command_on_saved_predictions(tmp_path, capsys, kind):
    truth, results = random_case(1)
    truth = fm.load_dataset(fm.save(truth, tmp_path / "truth", "coco").config)
    found = predicted(truth, results)
    saved = fm.save(found, tmp_path / "found", kind)
    assert main(["evaluate", str(tmp_path / "truth/dataset.yaml"), saved.config, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["mask_ap"] == pytest.approx(fm.evaluate(truth, found).mask_ap, abs=0 if kind == "coco" else 0.03)
    assert printed["notes"] == []


def one_of_each():
    labels = [(0, 0, 10, 10), (12, 0, 22, 10), (24, 0, 34, 10), (36, 0, 46, 10), (0, 20, 20, 40), (50, 0, 60, 10)]
    boxes = [*labels[:2], (24, 0, 34, 3), labels[0], (30, 30, 40, 40), (2, 22, 8, 28), labels[5], (50, 30, 60, 40)]
    truth = Scenes([(*marked_images(1), filled(labels, SHAPE), [1, 1, 1, 2, -1, 2])])
    result = filled(boxes, SHAPE), [1, 2, 1, 1, 2, 1, 2, 1], [0.9, 0.8, 0.8, 0.7, 0.99, 0.9, 0.6, 0.1]
    return truth, [result]


def test_kinds_of_disagreement():
    truth, results = one_of_each()
    truth.class_info[2]["name"] = "<b>dog"
    scores = fm.evaluate(truth, predicted(truth, results))
    assert scores.best_threshold == pytest.approx(0.6)
    assert scores.confusion.tolist() == [[0, 2, 1], [1, 1, 1], [1, 0, 1]]
    counts = scores.to_dict()["disagreements"]
    assert list(counts.items()) == [
        (kind, 1) for kind in ("unlabelled", "missed", "wrong class", "poor outline", "false")
    ]
    page = scores.to_html()
    assert page.count("data:image/jpeg") == 5 and "<b>dog" not in page
    assert page.index("Found &lt;b&gt;dog at 0.99; x=30, y=30") < page.index("Labelled &lt;b&gt;dog; x=36, y=0")
    assert str(pickle.loads(pickle.dumps(scores))).splitlines()[1].split()[0] == "cat"


def test_classes_go_by_name_and_images_by_path():
    truth, results = random_case(0)
    expected = fm.evaluate(truth, predicted(truth, results)).mask_ap
    swapped = [(masks, 3 - class_ids, scores) for masks, class_ids, scores in results]
    found = predicted(truth, swapped, classes=["dog", "cat"])
    assert fm.evaluate(truth, fm.subset(found, range(5, -1, -1))).mask_ap == expected > 0
    for one, other in [(truth, fm.subset(found, range(5))), (fm.subset(truth, range(5)), found)]:
        with pytest.raises(fm.DataError, match="scene 5: It is among"):
            fm.evaluate(one, other)
    with pytest.raises(fm.DataError, match="'Dog' is none of"):
        fm.evaluate(truth, predicted(truth, results, classes=["cat", "Dog"]))


def test_photo_of_the_same_name_is_not_the_same_photo(tmp_path):
    truth, _ = random_case(0)
    first, second = (fm.load_dataset(fm.save(truth, tmp_path / name, "coco").config) for name in "ab")
    assert fm.evaluate(first, second).mask_ap > 0.9
    write(tmp_path / "b/images/scene 2.png", photo(SHAPE))
    with pytest.raises(fm.DataError, match=r"scene 2\.png"):
        fm.evaluate(first, second)


def test_no_detections_score_nothing_and_no_labels_are_an_error():
    truth, _ = random_case(0)
    nothing = predicted(truth, [(np.empty((*SHAPE, 0)), [], [])] * 6)
    scores = fm.evaluate(truth, nothing)
    assert (scores.mask_ap, scores.f1, scores.confusion[:, 1:].sum()) == (0, 0, 0) and "Missed" in scores.to_html()
    with pytest.raises(fm.DataError, match="labels first"):
        fm.evaluate(nothing, truth)


def test_saved_tiles_are_paired_though_they_have_other_names(tmp_path):
    tiles = fm.tiled(Scenes([(photo(SHAPE), filled(shape=SHAPE), [1, 2])]), 32, 8, 0)
    assert fm.evaluate(tiles, fm.load_dataset(fm.save(tiles, tmp_path, "coco").config)).mask_ap == pytest.approx(1)


def test_one_photo_in_two_frames_is_refused(tmp_path):
    write_rotated(tmp_path / "images/a.jpg", photo(SHAPE), 3)
    write(tmp_path / "masks/a.png", filled(shape=SHAPE)[:, :, 0].astype(np.uint8))
    keys = {"format": "label_image", "classes": ["cat"], "images": "images", "annotations": "masks/{stem}.png"}
    truth = fm.load_dataset(write_config(tmp_path, **keys, orientation="stored"))
    with pytest.raises(fm.DataError, match="EXIF"):
        fm.evaluate(truth, fm.unlabelled(tmp_path / "images", ["cat"]))


def test_results_count_classes_from_one_for_yolo_labels_too(tmp_path, capsys):
    write(tmp_path / "images/a.png", photo(SHAPE))
    write(tmp_path / "labels/a.txt", "0 0 0 1 0 1 1 0 1")
    config = write_config(tmp_path, format="yolo", images="images", names={0: "cat", 1: "dog"})
    dump(
        tmp_path / "found.json", [{"image_id": "a", "category_id": 1, "score": 1, "segmentation": rle(np.ones(SHAPE))}]
    )
    assert main(["evaluate", str(config), str(tmp_path / "found.json"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mask_ap"] == pytest.approx(1)


def by_first_pixel(image):
    """A model that finds another place in each of `marked_images`."""
    masks = np.zeros((*image.shape[:2], 1), bool)
    masks[:5, 5 * image[0, 0, 0] :][:, :5] = True
    return {"masks": masks, "class_ids": [1], "scores": [0.9]}


def crops(numbers, path):
    dataset = Scenes([(image, by_first_pixel(image)["masks"], [1]) for image in np.array(marked_images(6))[numbers]])
    for info in dataset.image_info:
        info["path"] = path
    return dataset


@pytest.mark.parametrize("path", [None, "one file.png"])
def test_images_that_no_path_tells_apart_are_paired_by_their_pixels(path):
    truth = crops([0, 1, 2], path)
    found = fm.predict(by_first_pixel, truth)
    assert fm.evaluate(truth, fm.subset(found, [2, 0, 1])).mask_ap == pytest.approx(1)
    with pytest.raises(fm.DataError, match="among the labels"):
        fm.evaluate(fm.subset(truth, [0]), fm.subset(found, [1]))


def test_arrays_are_not_paired_by_position():
    images = marked_images(6)
    truth, turned, others = (
        fm.predict(by_first_pixel, some, ["cat"]) for some in (images[:3], images[2::-1], images[3:])
    )
    assert fm.evaluate(truth, turned).mask_ap == pytest.approx(1)
    with pytest.raises(fm.DataError, match="among the labels"):
        fm.evaluate(truth, others)


def test_images_that_are_drawn_anew_on_each_load_are_paired_by_id():
    truth, noise = crops([0, 1], None), iter(range(250))
    load = truth.load_image
    truth.load_image = lambda index: np.dstack([load(index)[:, :, :2], np.full(SHAPE, next(noise), np.uint8)])
    assert fm.evaluate(truth, fm.predict(by_first_pixel, truth)).mask_ap == pytest.approx(1)


def test_embedded_pictures_of_one_name_are_told_apart(tmp_path):
    for number, image in enumerate(marked_images(2)):
        write(tmp_path / "picture.png", image)
        shapes = [{"label": "cat", "shape_type": "rectangle", "points": [[5 * number, 0], [5 * number + 4, 4]]}]
        document = labelme(shapes, "img", SHAPE, imageData=embedded(tmp_path / "picture.png"))
        dump(tmp_path / f"json/{number}.json", document)
    truth = fm.load_dataset(write_config(tmp_path, format="labelme", classes=["cat"], annotations="json"))
    found = fm.predict(by_first_pixel, truth)
    assert fm.evaluate(truth, fm.subset(found, [1, 0])).mask_ap == pytest.approx(1)
    with pytest.raises(fm.DataError, match="among the labels"):
        fm.evaluate(fm.subset(truth, [0]), fm.subset(found, [1]))


def test_class_names_that_the_host_cuts_at_a_comma():
    truth = crops([0, 1], "a.png")
    truth.class_info[1]["name"], truth.class_info[2]["name"] = "bolt, M6", "nut, M8"
    truth.prepare()
    assert fm.evaluate(truth, fm.predict(by_first_pixel, marked_images(2), truth.class_names)).mask_ap == pytest.approx(
        1
    )
    truth.class_info[2]["name"] = "bolt, M8"
    truth.prepare()
    assert fm.evaluate(truth, fm.predict(by_first_pixel, truth, truth.class_names)).per_class.keys() == {"bolt, M6"}
    with pytest.raises(fm.DataError, match="'bolt' is none of"):
        fm.evaluate(truth, fm.predict(by_first_pixel, marked_images(2), ["bolt"]))


def test_first_class_called_background():
    truth = crops([0], "a.png")
    with pytest.raises(fm.ConfigError, match="'background' may be"):
        fm.predict(by_first_pixel, marked_images(1), ["background", "dog"])
    assert fm.predict(by_first_pixel, truth, ["background", "cat", "dog"]).class_names == ["BG", "cat", "dog"]
    truth.class_info[1]["name"] = "background"
    truth.prepare()
    assert fm.predict(by_first_pixel, truth, ["background", "dog"]).class_names == ["BG", "background", "dog"]
