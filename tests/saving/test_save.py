"""What `save` writes reads back, and it spoils nothing."""

import csv
import json
import os
import shutil

import numpy as np
import pytest
import yaml
from format_helpers import coco, dump, labelme
from helpers import blobs, photo, write, write_config, write_rotated
from prediction_helpers import predicted, random_case
from scipy import ndimage
from training_helpers import Scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main
from mrcnn_fastmask.cli.demo import write_demo
from mrcnn_fastmask.formats import WRITTEN

pytest.importorskip("cv2")
TRACED, SHAPE = ("labelme", "via", "yolo"), (150, 190)


def apart(seed):
    """Three objects that do not overlap: with holes, in parts, and along the edge."""
    rng, (y, x) = np.random.RandomState(seed), np.mgrid[: SHAPE[0], : SHAPE[1]]
    field = ndimage.gaussian_filter(rng.randn(*SHAPE), 7) > 0
    ring = np.abs(np.hypot(y - rng.uniform(35, 45), x - 150) - 20) < rng.uniform(4.5, 9)
    return np.dstack([field & (x < 110), ring, (x >= 115) & (y > 90 + rng.rand() * (x - 115) / 3)])


def dataset_of(*masks):
    return Scenes([(photo(one.shape[:2], n), one, [1, 2, 1, 2, 1, 2][: one.shape[2]]) for n, one in enumerate(masks)])


def ious(first, second):
    return (first & second).sum(axis=(0, 1)) / (first | second).sum(axis=(0, 1))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", WRITTEN)
def test_masks_and_images_read_back(tmp_path, kind):
    full, specks = np.ones((*SHAPE, 1), bool), np.zeros((*SHAPE, 3), bool)
    specks[0, 0, 0] = specks[-1, -1, 1] = specks[5, 5:9, 2] = True
    dataset = dataset_of(*map(apart, range(6)), full[:, :, :0], full, specks)
    saved = fm.save(dataset, tmp_path / "out", kind)
    back = fm.load_dataset(shutil.move(str(tmp_path / "out"), str(tmp_path / "moved")) + "/dataset.yaml")
    assert (saved.images, saved.instances, back.class_names) == (9, 22, dataset.class_names) and back.validate(
        backend="numpy"
    ).ok
    assert set(saved.lost) == ({"instances whose parts a line now joins"} if kind == "yolo" else set())
    for index, (image, masks, class_ids) in enumerate(dataset.items):
        np.testing.assert_array_equal(back.load_image(index), image)
        assert back.load_mask(index)[1].tolist() == class_ids
        assert ious(back.load_mask(index)[0], masks).min(initial=1) >= (0.97 if kind in TRACED else 1)


@pytest.mark.parametrize("kind", TRACED)
@pytest.mark.parametrize("radius", [18, 30, 70])
def test_traced_outlines_have_few_vertices(tmp_path, kind, radius):
    disc = np.hypot(*(np.indices(SHAPE).T - 74.3).T) < radius
    config = fm.save(dataset_of(disc[:, :, None]), tmp_path, kind).config
    [[ring]] = fm.load_dataset(config).image_info[0]["annotation"].render_with_outlines()[1]
    assert len(ring) <= 40 and ious(fm.load_dataset(config).load_mask(0)[0], disc[:, :, None]) >= 0.97


@pytest.mark.parametrize("kind", ["coco", *TRACED])
def test_drawn_shapes_keep_their_vertices(tmp_path, kind):
    ring = [[3.25, 4], [40, 6.5], [33.125, 41], [20, 20], [5, 38.75]]
    write(tmp_path / "images/a.png", photo(SHAPE))
    shapes = [("cat", [[900, 900], [990, 900], [990, 990]]), ("bird", ring[:3]), ("dog", ring)]
    dump(
        tmp_path / "json/a.json", labelme([{"label": label, "points": points} for label, points in shapes], shape=SHAPE)
    )
    config = write_config(tmp_path, format="labelme", annotations="json", classes=["cat", "dog"], ignore=["bird"])
    back = fm.load_dataset(fm.save(fm.load_dataset(config), tmp_path / "out", kind).config)
    [[kept]] = back.image_info[0]["annotation"].render_with_outlines()[1]
    np.testing.assert_allclose(kept, ring, atol=0.01 if kind == "yolo" else 0)


@pytest.mark.parametrize("kind", WRITTEN)
def test_what_a_format_cannot_hold_is_counted(tmp_path, kind, caplog):
    masks = np.zeros((*SHAPE, 4), bool)
    masks[:20, :20, 0] = masks[10:30, :20, 1] = masks[12:15, 2:5, 2] = masks[50:60, :9, 3] = True
    saved = fm.save(Scenes([(photo(SHAPE), masks[:, :, ::-1], [-1, 1, 2, 1])]), tmp_path, kind)
    expected = {} if kind == "coco" else {"crowds, which are left out": 1}
    covered = {"instances that lose pixels to an overlap": 1, "instances that others cover, and that are lost": 1}
    assert saved.lost == {**expected, **(covered if kind == "label_image" else {})}
    assert ("Crowds" in caplog.text) == (kind != "coco")
    truth, results = random_case(2)
    saved, scores = fm.save(predicted(truth, results), tmp_path, kind, min_score=0.6), [own for *_, own in results]
    assert saved.instances == (np.concatenate(scores) >= 0.6).sum()
    assert saved.lost.get("scores, which are not written") == (None if kind in ("coco", "labelme") else saved.instances)
    if kind in ("coco", "labelme"):
        back = fm.load_dataset(saved.config).load_instances(0).scores
        assert back.tolist() == scores[0][scores[0] >= 0.6].astype(np.float32).tolist() != []


@pytest.mark.parametrize("kind", WRITTEN)
@pytest.mark.parametrize(
    "names", [["=1+1", "a/b, c: #d"], ["m8", "m"], ["猫", "no"], ["2", "1"], ["Cat", "cat"], ["class2", "class 1"]]
)
def test_awkward_names(tmp_path, kind, names):
    dataset = dataset_of(*[apart(0)] * 5)
    for info, name in zip(dataset.class_info[1:], names):
        info["name"] = name
    for info, path in zip(dataset.image_info, ["x/a.png", "y/A.jpg", "x_a.png", "=b [1] {c}.d.png", None]):
        info["path"] = path
    back = fm.load_dataset(fm.save(dataset, tmp_path, kind).config)
    assert [info["name"] for info in back.class_info[1:]] == names and back.num_images == 5
    assert all(back.load_mask(index)[1].tolist() == [1, 2, 1] for index in range(5))
    for path in tmp_path.glob("*.csv"):
        assert not any(cell.startswith("=") for row in csv.reader(path.read_text("utf-8").splitlines()) for cell in row)


@pytest.mark.parametrize("kind", WRITTEN)
@pytest.mark.parametrize("images", [True, False])
@pytest.mark.parametrize("case", ["stored", "upright", "deep", "bands"])
def test_photos_read_back_as_they_were_loaded(tmp_path, kind, images, case):
    keys = {"deep": {"image_range": [0, 999]}, "bands": {"bands": "all"}}.get(case, {"orientation": case})
    for stem in ("a", "b", "other"):
        if "orientation" in keys:
            write_rotated(tmp_path / f"in/images/{stem}.jpg", photo(SHAPE), 3)
        else:
            write(
                tmp_path / f"in/images/{stem}.npy",
                photo(SHAPE)[:, :, [0, 1, 2, 0, 1][: 3 + 2 * (case == "bands")]] * np.uint16(3),
            )
        write(tmp_path / f"in/masks/{stem}.png", apart(0)[:, :, 1].astype(np.uint8))
    config = write_config(
        tmp_path / "in", format="label_image", classes=["cat"], images="images", annotations="masks/{stem}.png", **keys
    )
    dataset = fm.subset(fm.load_dataset(config), [0, 1])
    if (kind, images, case) == ("yolo", False, "stored"):
        with pytest.raises(fm.ConfigError, match="Save the images too"):
            fm.save(dataset, tmp_path / "out", kind, images=images)
        return
    back = fm.load_dataset(fm.save(dataset, tmp_path / "out", kind, images=images).config)
    assert back.num_images == 2 and ("/in/" in back.image_info[0]["path"]) != images
    np.testing.assert_array_equal(back.load_image(0), dataset.load_image(0))
    assert ious(back.load_mask(0)[0], dataset.load_mask(0)[0]) >= 0.97


def test_tiles_are_saved_as_images(tmp_path):
    tiles = fm.tiled(dataset_of(blobs(np.random.RandomState(0), SHAPE, 5)), 100, 10, 0)
    back = fm.load_dataset(fm.save(tiles, tmp_path / "out", "mask_files").config)
    by_name = {os.path.basename(info["path"]): index for index, info in enumerate(back.image_info)}
    np.testing.assert_array_equal(back.load_mask(by_name["scene 0_y50_x90.png"])[0], tiles.load_mask(3)[0])
    with pytest.raises(fm.ConfigError, match="tiles"):
        fm.save(tiles, tmp_path / "other", "coco", images=False)


EDITS = {
    "corrected": lambda out: write(
        out / "images/scene 0.json", (out / "images/scene 0.json").read_text().replace("cat", "dog")
    ),
    "removed": lambda out: (out / "images/scene 0.json").unlink(),
    "added": lambda out: write(out / "images/mine.json", "{}"),
    "in the way": lambda out: write(out / "annotations.json", "mine"),
    "unknown": lambda out: (out / ".fastmask-saved.json").unlink(),
}


@pytest.mark.parametrize("edit", EDITS)
def test_work_of_others_is_never_replaced(tmp_path, edit):
    fm.save(dataset_of(apart(0)), tmp_path, "labelme")
    EDITS[edit](tmp_path)
    before = contents(tmp_path)
    with pytest.raises(fm.ConfigError, match="Give a new folder"):
        fm.save(dataset_of(apart(1)), tmp_path, "coco")
    assert contents(tmp_path) == before


def test_own_files_are_replaced_whole_and_others_stay(tmp_path):
    write(tmp_path / "notes.txt", "mine")
    saved = fm.save(dataset_of(apart(0), apart(1)), tmp_path, "yolo")
    with pytest.raises(fm.ConfigError, match="own images are there"):
        fm.save(fm.load_dataset(saved.config), tmp_path, "coco")
    fm.save(dataset_of(apart(0)), tmp_path, "coco")
    assert sorted(contents(tmp_path)) == [
        ".fastmask-saved.json",
        "annotations.json",
        "dataset.yaml",
        "images/scene 0.png",
        "notes.txt",
    ]


@pytest.mark.parametrize("renames", range(7))
def test_run_that_stops_leaves_a_whole_set_or_no_config_and_can_be_repeated(tmp_path, monkeypatch, renames):
    fm.save(dataset_of(apart(0)), tmp_path, "coco")
    rename, left = os.rename, iter(range(renames))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):

        def stopping(*paths):
            if next(left, None) is None:
                raise KeyboardInterrupt
            rename(*paths)

        patch.setattr(os, "rename", stopping)
        fm.save(dataset_of(apart(0), apart(1)), tmp_path, "yolo")
    assert not (tmp_path / "dataset.yaml").exists() or fm.load_dataset(tmp_path / "dataset.yaml").num_images == 1
    assert fm.load_dataset(fm.save(dataset_of(apart(0), apart(1)), tmp_path, "via").config).num_images == 2


def test_bad_image_leaves_nothing(tmp_path):
    dataset = dataset_of(apart(0), apart(1))
    dataset.items[1] = (photo((5, 5)), *dataset.items[1][1:])
    with pytest.raises(fm.DataError, match="scene 1"):
        fm.save(dataset, tmp_path / "out", "coco")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [["--to", "yolo"], ["--to", "coco", "--no-images"]])
def test_convert_gives_each_split_a_folder(tmp_path, options):
    config, out = write_demo(str(tmp_path / "demo")), tmp_path / "out"
    assert main(["convert", config, str(out), *options]) == 0
    for split in ("train", "val"):
        for back in (fm.load_dataset(out / "dataset.yaml", split), fm.load_dataset(out / split / "dataset.yaml")):
            assert fm.evaluate(fm.load_dataset(config, split), back).mask_ap == pytest.approx(1)
    if "yolo" in options:
        assert yaml.safe_load((out / "data.yaml").read_text())["val"] == "val/images"
    else:
        assert len(json.loads((out / "val/annotations.json").read_text())["images"]) == 3
    assert main(["convert", config, str(out), "--to", "voc"]) == 2


@pytest.mark.parametrize("kind", WRITTEN)
@pytest.mark.parametrize("name", ["coco/dataset", "labelme-examples/primitives", "balloon/dataset", "nuclei/dataset"])
def test_real_sets(real, tmp_path, name, kind):
    dataset = fm.load_dataset(real / f"{name}.yaml")
    saved = fm.save(dataset, tmp_path, kind)
    scores = fm.evaluate(dataset, fm.load_dataset(saved.config))
    assert scores.mask_ap == pytest.approx(1) if kind in ("mask_files", "csv") else scores.mask_ap50 > 0.9


def test_coco_keeps_its_ids_and_one_split_does_not_replace_two(tmp_path, capsys):
    document = coco([{"segmentation": [[1, 1, 9, 1, 9, 9]]}])
    document["images"][0]["id"] = document["annotations"][0]["image_id"] = 0
    write(tmp_path / "a.png", photo((20, 30)))
    dump(tmp_path / "in.json", document)
    keys = {"format": "coco", "images": ".", "annotations": "in.json", "augment": {"flip": 0.5}}
    command = [
        "convert",
        str(write_config(tmp_path, **keys, splits={"train": {}, "test": {}})),
        str(tmp_path / "out"),
        "--to",
        "coco",
    ]
    assert main(command) == 0 and "lacks 'augment'" in capsys.readouterr().out
    [written] = json.loads((tmp_path / "out/train/annotations.json").read_text())["annotations"]
    assert (written["image_id"], written["category_id"]) == (0, 10)
    assert main([*command, "--split", "test"]) == 2 and (tmp_path / "out/train/annotations.json").exists()


@pytest.mark.parametrize(("kind", "count"), [("label_image", 9), ("mask_files", 0)])
def test_what_would_not_read_back_is_refused(tmp_path, kind, count):
    lines = np.broadcast_to(np.arange(SHAPE[1])[:, None] == 3 * np.arange(count), (*SHAPE, count))
    with pytest.raises(fm.DataError, match=r"format|coco"):
        fm.save(Scenes([(photo(SHAPE), lines, [1] * count)]), tmp_path / "out", kind)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["_background_", "__Background__", "__ignore__"])
def test_class_that_labelme_reserves_is_refused(tmp_path, name):
    dataset = dataset_of(apart(0))
    dataset.class_info[2]["name"] = name
    dataset.prepare()
    with pytest.raises(fm.ConfigError, match=f"{name}.*Rename"):
        fm.save(dataset, tmp_path / "out", "labelme")
    assert not contents(tmp_path / "out")


@pytest.mark.parametrize("kind", WRITTEN)
@pytest.mark.parametrize("names", [("__ignore__", "dog"), (" a", "a ")])
def test_classes_that_no_config_reads_back_are_refused(tmp_path, kind, names):
    dataset = dataset_of(apart(0))
    dataset.class_info[1]["name"], dataset.class_info[2]["name"] = names
    with pytest.raises(fm.ConfigError, match="classes are"):
        fm.save(dataset, tmp_path / "out", kind)


@pytest.mark.parametrize("second", ["coco", *TRACED])
@pytest.mark.parametrize("first", TRACED)
def test_thin_shapes_survive_another_formats_rule(tmp_path, first, second):
    masks = np.zeros((*SHAPE, 4), bool)
    masks[5, 5, 0] = masks[20, 10:40, 1] = masks[40:43, 10:40, 2] = masks[60:140, 60:140, 3] = True
    drawn = fm.load_dataset(fm.save(dataset_of(masks), tmp_path / "first", first).config)
    saved = fm.save(drawn, tmp_path / "second", second)
    found = ious(drawn.load_mask(0)[0], fm.load_dataset(saved.config).load_mask(0)[0])
    assert found.min() >= 0.5
    assert np.count_nonzero(found < 0.75) == sum(count for what, count in saved.lost.items() if "IoU" in what)


def test_mask_that_no_outline_holds_is_counted(tmp_path):
    masks = np.zeros((*SHAPE, 1), bool)
    masks[10:18, 10:18, 0] = np.indices((8, 8)).sum(axis=0) % 2
    saved = fm.save(dataset_of(masks), tmp_path, "via")
    [iou] = ious(masks, fm.load_dataset(saved.config).load_mask(0)[0])
    assert sum(saved.lost.values()) == (iou < 0.75)


def predicted_on(*paths):
    def model(image):
        return {"masks": np.ones((*image.shape[:2], 1), bool), "class_ids": [1], "scores": [1]}

    for path in paths:
        write(path, photo((20, 30)))
    return fm.predict(model, paths, ["cat"])


@pytest.mark.parametrize("kind", WRITTEN)
@pytest.mark.parametrize(
    ("saved", "others"),
    [("x/a.png y/b.png", "y/a.png"), ("x/a.png", "x/a.jpg"), ("x/.a.png x/b.png", ""), ("x/a\\b.png x/b.png", "")],
)
def test_originals_read_back_or_are_refused(tmp_path, kind, saved, others):
    found = predicted_on(*(tmp_path / name for name in saved.split()))
    predicted_on(*(tmp_path / name for name in ["elsewhere.png", *others.split()]))
    if others == "x/a.jpg" and kind in ("coco", "labelme", "via", "csv"):
        back = fm.load_dataset(fm.save(found, tmp_path / "out", kind, images=False).config)
        assert [info["path"] for info in back.image_info] == [str(tmp_path / saved)]
    else:
        with pytest.raises(fm.ConfigError, match="Save the images too"):
            fm.save(found, tmp_path / "out", kind, images=False)


@pytest.mark.parametrize("images", [True, False])
def test_photo_that_changed_its_size_since_the_prediction_is_refused(tmp_path, images):
    found = predicted_on(tmp_path / "a.png")
    write(tmp_path / "a.png", photo((40, 60)))
    with pytest.raises(fm.DataError, match="60x40"):
        fm.save(found, tmp_path / "out", "via", images=images)
