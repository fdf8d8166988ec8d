"""What init makes of a folder: right, or a question, or a refusal that names the cause."""

import json
import os

import numpy as np
import pytest
import tifffile
import yaml
from format_helpers import (
    BOXES,
    SHAPE,
    annotate,
    coco,
    dump,
    embedded,
    feature,
    filled,
    labelme,
    load,
    outline,
    ring,
    supervisely,
    via,
)
from helpers import photo, write, write_rotated
from PIL import Image

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main
from mrcnn_fastmask.formats.detect import words, yaml_text
from mrcnn_fastmask.formats.detect.tree import Tree
from mrcnn_fastmask.formats.keys import as_path
from mrcnn_fastmask.io import text


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def init(folder, status=0):
    path = folder.parent / "c.yaml"
    assert main(["init", str(folder), "-o", str(path)]) == status
    return path


def found(config, folder, split="train"):
    dataset = fm.load_dataset(config, split)
    assert dataset.validate().ok
    paths = [os.path.relpath(info["path"], folder) for info in dataset.image_info]
    return {path: dataset.load_instances(index).areas.tolist() for index, path in enumerate(paths)}


def asked(folder, key, answer):
    """The config does not load until the key is set."""
    path = init(folder, 1)
    assert key not in yaml.safe_load(path.read_text())
    with pytest.raises(fm.ConfigError, match=f"`{key}` is not set"):
        fm.load_dataset(path)
    return write(path, f"{path.read_text()}{key}: {answer}\n")


def labels(*boxes, values=None):
    return (filled(boxes) * (values or np.arange(1, len(boxes) + 1))).max(axis=2).astype(np.uint8)


@pytest.mark.parametrize(
    ("image", "mask", "other"),
    [
        ("x{n}_img.tif", "x{n}_masks.tif", "x{n}_flows.tif"),
        ("sample_{n}.png", "sample_mask_{n}.png", None),
        ("raw/t00{n}.tif", "gt/seg00{n}.tif", None),
        ("images/day{n}/0.jpg", "masks/day{n}/0.png", None),
        ("scene{n}/rgb/0.jpg", "scene{n}/masks/0.png", "scene{n}/depth/0.png"),
        ("pics/{n}.jpg", "masks/{n}.png", "overlay/{n}.jpg"),
        ("images/{n}_img.png", "masks/{n}_gt.png", "results/{n}_img_seg.png"),
        ("case{n}/image.png", "case{n}/mask.png", None),
        ("{n}.bmp", "{n}_anno.bmp", None),
        ("{n}_cells.tif", "{n}_expert.tif", None),
        ("~ [a]/{n}.jpg", "null/{n}.png", None),
    ],
)
@pytest.mark.parametrize("count", [3, 35])
def test_each_photo_gets_its_own_mask(data, image, mask, other, count):
    for n in range(count):
        write(data / image.format(n=n), photo(SHAPE, n))
        write(data / mask.format(n=n), labels((0, 0, 2 + n % 20, 2 + n // 20)))
        if other:
            write(data / other.format(n=n), photo(SHAPE, 99 + n))
    assert found(init(data), data) == {image.format(n=n): [(2 + n % 20) * (2 + n // 20)] for n in range(count)}


def test_ids_of_which_some_are_cut_in_two_make_no_classes(data):
    boxes = [(2, 2, 20, 6), (8, 0, 12, 9), (0, 12, 5, 18), (10, 12, 15, 18), (20, 12, 25, 18)]
    for n in (3, 4, 5):
        write(data / f"images/{n}.png", photo(SHAPE))
        write(data / f"masks/{n}.png", labels(*boxes[:n]))
    config = init(data)
    assert fm.load_dataset(config).class_names == ["BG", "object"]
    assert found(config, data)["images/3.png"] == [56, 36, 30]


@pytest.mark.parametrize("values", [[255, 255, 255], [1, 1, 2], [1, 2, 255]])
def test_values_that_may_be_classes(data, values):
    write(data / "images/a.png", photo(SHAPE))
    write(data / "masks/a.png", labels((1, 1, 5, 5), (9, 9, 14, 14), (20, 1, 26, 7), values=values))
    assert sorted(found(asked(data, "split_parts", "true"), data)["images/a.png"]) == [16, 25, 36]


def test_white_background(data):
    write(data / "images/a.png", photo(SHAPE))
    write(data / "masks/a.png", 255 - labels(BOXES[0], values=[255]))
    assert found(asked(data, "background", 255), data) == {"images/a.png": [60]}


def test_two_sets_of_masks_and_two_of_photos(data):
    write(data / "images/a.png", photo(SHAPE))
    for name, box in zip(("ann", "bob"), BOXES):
        write(data / f"{name}/a.png", labels(box))
    assert found(asked(data, "annotations", "'bob/{stem}.png'"), data) == {"images/a.png": [180]}
    (data / "ann/a.png").unlink()
    (data / "images").rename(data / "left")
    (data.parent / "c.yaml").unlink()
    write(data / "right/a.png", photo(SHAPE, 1))
    assert found(asked(data, "images", "right"), data) == {"right/a.png": [180]}


@pytest.mark.parametrize("template", ["masks/{}/a.png", "masks/a_{}.png", "{}_masks/a.png"])
def test_a_mask_for_each_class(data, template):
    write(data / "images/a.png", photo(SHAPE))
    write(data / template.format("cat"), labels((1, 1, 5, 5), (9, 9, 14, 14), values=[255, 255]))
    write(data / template.format("dog"), labels((20, 1, 26, 7), values=[255]))
    instances = fm.load_dataset(asked(data, "split_parts", "true")).load_instances(0)
    assert (instances.labels, instances.areas.tolist()) == (("cat", "cat", "dog"), [16, 25, 36])


def test_batches_with_their_own_lists_of_names(data):
    for day, names in (("day1", "cat\ndog"), ("day2", "dog\ncat")):
        write(data / f"{day}/images/{day}.png", photo(SHAPE))
        write(data / f"{day}/labels/{day}.txt", "0 0 0 1 0 1 1")
        write(data / f"{day}/classes.txt", names)
    dataset = fm.load_dataset(init(data))
    assert [dataset.load_instances(index).labels for index in (0, 1)] == [("cat",), ("dog",)]


def test_files_of_splits_come_before_that_of_all(data):
    documents = {name: coco([{"segmentation": [outline(*BOXES[0])]}], stem=name) for name in ("train", "val")}
    for name, document in documents.items():
        write(data / f"images/{name}.png", photo(SHAPE, len(name)))
        dump(data / f"{name}.json", document)
    dump(
        data / "all.json",
        {**documents["train"], "images": [*documents["train"]["images"], {"id": 8, "file_name": "val.png"}]},
    )
    assert list(found(init(data), data, "val")) == ["images/val.png"]


@pytest.mark.parametrize(
    ("path", "split"),
    [
        ("TrainImages/a", "train"),
        ("x/valdata", "val"),
        ("imagesTs", "test"),
        ("验证集", "val"),
        ("contest/interval", None),
    ],
)
def test_words_for_splits(path, split):
    assert words.split_of(path) == split


def test_instance_images_come_before_class_images(data):
    write(data / "images/a.png", photo(SHAPE))
    write(data / "class_masks/a.png", labels(*BOXES, values=[1, 1]))
    write(data / "instance_masks/a.png", labels(*BOXES))
    assert found(init(data), data) == {"images/a.png": [48, 180]}


@pytest.mark.parametrize(
    ("entry", "key", "answer"),
    [
        ({"bbox": [2, 3, 10, 6]}, "boxes_as_masks", "true"),
        ({"segmentation": [outline(*BOXES[0])], "iscrowd": 1}, "crowds", "objects"),
    ],
)
@pytest.mark.parametrize("large", [0, 10**9])
def test_questions_about_coco(data, monkeypatch, entry, key, answer, large):
    monkeypatch.setattr("mrcnn_fastmask.formats.detect.coco_files.LARGE", large)
    write(data / "a.png", photo(SHAPE))
    dump(data / "coco.json", coco([entry]))
    assert found(asked(data, key, answer), data) == {"a.png": [60]}


@pytest.mark.parametrize(("used", "classes"), [(10, ["cat", "dog"]), (0, ["pets", "cat", "dog"])])
def test_roboflows_category_0(data, used, classes):
    write(data / "a.png", photo(SHAPE))
    document = coco([{"segmentation": [outline(*BOXES[0])], "category_id": used}])
    document["categories"] = [
        {"id": 0, "name": "pets"},
        *({**one, "supercategory": "pets"} for one in document["categories"]),
    ]
    dump(data / "coco.json", document)
    assert fm.load_dataset(init(data)).class_names[1:] == classes


@pytest.mark.parametrize("others", [("cat", "dog"), ("dog", "cat")])
def test_two_attributes_with_the_same_values_are_one_only_if_they_always_agree(data, others):
    write(data / "a.png", photo(SHAPE))
    box = {"name": "rect", "x": 1, "y": 1, "width": 5, "height": 5}
    dump(data / "via.json", via((box, {"label": one, "name": two}) for one, two in zip(("cat", "dog"), others)))
    config = init(data) if others[0] == "cat" else asked(data, "class_attribute", "label")
    assert fm.load_dataset(config).load_instances(0).labels == ("cat", "dog")


def test_via_with_two_likely_attributes(data):
    write(data / "a.png", photo(SHAPE))
    boxes = [{"name": "rect", "x": x, "y": 3, "width": 4, "height": 6} for x in (1, 9)]
    dump(data / "via.json", via(zip(boxes, [{"animal": "cat", "pose": "up"}, {"animal": "dog", "pose": "down"}])))
    assert fm.load_dataset(asked(data, "class_attribute", "animal")).load_instances(0).labels == ("cat", "dog")


@pytest.mark.parametrize(
    "kind", ["labelme", "voc_xml", "geojson", "supervisely", "label_image", "mask_files", "imagej"]
)
def test_class_that_one_image_in_many_has(data, kind):
    for n in range(90):
        write(data / f"images/{n:02}.png", photo(SHAPE))
        annotate(data, kind, ["dog" if n == 77 else "cat"], BOXES[:1], f"{n:02}")
    assert fm.load_dataset(init(data)).class_names == ["BG", "cat", "dog"]


def test_labels_that_are_awkward_read_back(data):
    names = ["BG", "no", "a, b", "x: #y", "010", "m8", "m10", "m8", "m10"]
    write(data / "images/a.png", photo(SHAPE))
    dump(data / "json/a.json", labelme([{"label": name, "points": [[1, 1], [9, 1], [9, 9]]} for name in names]))
    dataset = fm.load_dataset(init(data))
    assert [dataset.class_names[i] for i in dataset.load_mask(0)[1]] == ["BG", "no", "a", *names[3:]]


def test_every_text_reads_back():
    rng, pieces = np.random.RandomState(0), [*"a 1.-~#:,[]{}*&!|>'\"%@`?/\t\n\x85\u2028猫", "null", "no", ": ", " #"]
    for _ in range(500):
        value = "".join(rng.choice(pieces, rng.randint(1, 5)))
        lines = [yaml_text.entry("a", value), yaml_text.comment(value), yaml_text.entry("b", [value] * 40)]
        assert text.parse_yaml("\n".join(lines), "") == {"a": value, "b": [value] * 40}
    for name in ("~", "null", " a "):
        assert os.path.normpath(as_path(yaml.safe_load(yaml_text.entry("root", name))["root"])) == name


@pytest.mark.parametrize(
    "content",
    [
        "train: images/train\nval: images/val\nnc: 1",
        "path: /content/drive/pets\ntrain: images/train\nvalidation: images/val\ntest:\nnames: {0: cat}",
        "train: ../images/train\nval: ../images/val\ntest: ../images/test\nnames: [cat]",
        "train: [images/train/a, images/train/b]\nval: val.txt\nnames: [cat]",
        "path: C:\\sets\\pets\ntrain: train.txt\nval: [val.txt]\nnames: [cat]",
    ],
)
def test_data_yaml(data, content):
    sides = {"train/a/1": 3, "train/b/1": 4, "train/b/2": None, "val/1": 5}
    for name, side in sides.items():
        write(data / f"images/{name}.png", photo(SHAPE))
        if side:
            write(
                data / f"labels/{name}.txt",
                "0 " + " ".join(map(str, np.divide(outline(1, 1, side, side), [30, 20] * 4))),
            )
    for split in ("train", "val"):
        write(data / f"{split}.txt", "\n".join(f"./images/{name}.png" for name in sides if name.startswith(split)))
    write(data / "data.yaml", content)
    config = init(data)
    expected = {f"images/{name}.png": [side**2] if side else [] for name, side in sides.items()}
    assert {**found(config, data), **found(config, data, "val")} == expected
    assert len(found(config, data, "val")) == 1


def test_data_yaml_whose_list_is_longer_than_the_sample(data):
    for number in range(60):
        write(data / f"images/{number}.png", photo(SHAPE, number))
        write(data / f"labels/{number}.txt", "0 .1 .1 .8 .1 .8 .8")
    write(data / "some.txt", "\n".join(f"./images/{number}.png" for number in range(55)))
    write(data / "data.yaml", "train: some.txt\nnames: [cat]")
    assert len(found(init(data), data)) == 55


def test_bands_and_range_come_from_the_photos(data):
    (data / "images").mkdir(parents=True)
    pixels = np.random.RandomState(0).randint(100, 3000, (*SHAPE, 4)).astype(np.uint16)
    tifffile.imwrite(data / "images/a.tif", pixels, photometric="rgb")
    annotate(data, "geojson")
    image = fm.load_dataset(init(data)).load_image(0)
    assert (image.shape[2], image.dtype, image.max() > 250, (image == 255).mean() < 0.01) == (4, np.uint8, True, True)


@pytest.mark.parametrize("is_visible", [True, False])
def test_runs_in_a_square_image(data, is_visible):
    write(data / "images/a.png", photo((30, 30)) // 4 + filled(BOXES[1:], (30, 30)) * np.uint8(150 * is_visible))
    write(data / "t.csv", "id,rle\na," + " ".join(f"{y * 30 + 9} 20" for y in range(6, 15)))
    config = init(data) if is_visible else asked(data, "rle_order", "rows")
    assert fm.load_dataset(config).load_instances(0).boxes.tolist() == [[6, 8, 15, 28]]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("labelTxt/1.txt", "1 1 9 1 9 9 1 9 plane 0", "DOTA"),
        ("annotations.xml", "<annotations>\n<version>1.1</version></annotations>", "COCO 1.0"),
        ("export.json", json.dumps([{"id": 1, "data": {}, "annotations": []}]), "Label Studio"),
        ("task-1-annotation-1-by-1-tag-cat-0.png", labels(BOXES[0]), "Brush labels to COCO"),
        ("p.json", json.dumps({"project": {}, "metadata": {}, "file": {}}), "VIA 3"),
        ("masks/other.png", labels(BOXES[0]), "do not pair up"),
        ("coco.json", json.dumps(coco([{"bbox": [1, 1, 2, 2]}], stem="gone")), "'gone.png'"),
        ("readme.md", "", "no file looks like their annotations"),
    ],
)
def test_what_came_nearest(data, capsys, name, content, said):
    write(data / "images/1.png", photo(SHAPE))
    write(data / name, content)
    assert not init(data, 1).exists()
    assert said in capsys.readouterr().err


def test_numbered_frames_of_numbered_clips(data):
    for clip, frame in np.ndindex(32, 3):
        write(data / f"frames/clip{clip}/{frame}.png", photo(SHAPE))
        write(data / f"masks/clip{clip}/{frame}.png", labels((0, 0, 2 + clip % 8, 2 + frame)))
    assert found(init(data), data)["frames/clip3/1.png"] == [15]


def test_large_csv_is_tried_by_an_excerpt(data, monkeypatch, capsys):
    monkeypatch.setattr("mrcnn_fastmask.formats.detect.by_content._MOST_ROWS", 9)
    rows = [f"{n % 5}.png,{'dog' if n == 77 else 'cat'},1,1,{2 + n % 20},{2 + n // 20}" for n in range(300)]
    write(data / "t.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))
    for n in range(4):
        write(data / f"images/{n}.png", photo(SHAPE))
    assert fm.load_dataset(init(data, 1)).class_names == ["BG", "cat", "dog"]
    assert "t.csv: It names 5 images, and only 4 are here" in capsys.readouterr().err


@pytest.mark.parametrize(("names", "kind"), [(["cat1", "cat2"], "label_image"), (["cat", "cat"], "labelme")])
def test_labelmes_export_beside_its_json_files(data, names, kind):
    for n in range(32):
        for name in (f"images/{n}.png", f"export/{n}_json/img.png"):
            write(data / name, photo(SHAPE, n))
        write(data / f"export/{n}_json/label.png", labels(*BOXES, values=[1, len(set(names))]))
        write(data / f"export/{n}_json/label_names.txt", "\n".join(["_background_", *sorted(set(names))]))
        annotate(data, "labelme", names, stem=str(n))
    dataset = fm.load_dataset(init(data))
    assert (dataset.num_images, dataset.image_info[0]["source"], len(dataset.load_instances(0))) == (32, kind, 2)


def entry_for(number, box=(0, 0, 9, 9), category=1):
    return {"image_id": number, "category_id": category, "segmentation": [outline(*box)]}


def coco_of(names, entries, categories=("cat",)):
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    table = [{"id": number, "name": name} for number, name in enumerate(categories, 1)]
    return {"images": images, "annotations": entries, "categories": table}


@pytest.mark.parametrize("kind", ["coco", "labelme", "embedded"])
def test_one_set_of_annotations_for_the_folders_of_two_splits(data, kind):
    paths = ["images/train/a.png", "images/train/b.png", "images/val/c.png"]
    for number, path in enumerate(paths):
        write(data / path, photo(SHAPE, number))
        extra = {"imageData": embedded(data / path)} if kind == "embedded" else {}
        if kind != "coco":
            shape = {"label": "cat", "points": [[0, 0], [9, 0], [9, 9]]}
            dump(data / f"labels/{path[-5]}.json", labelme([shape], path[-5], **extra))
    if kind == "coco":
        dump(data / "all.json", coco_of([path[-5:] for path in paths], list(map(entry_for, range(3)))))
    config = init(data)
    assert [list(found(config, data, split)) for split in ("train", "val")] == [paths[:2], paths[2:]]


def test_annotations_with_other_classes_for_the_same_photos(data):
    for split in ("train", "val"):
        write(data / split / "a.png", photo(SHAPE, len(split)))
        dump(data / split / "damage.json", coco_of(["a.png"], [entry_for(0)], ["dent"]))
        dump(data / split / "parts.json", coco_of(["a.png"], [entry_for(0, (2, 2, 5, 5), 2)], ["door", "hood"]))
    path = init(data, 1)
    for key in ("annotations: train/damage", "annotations: val/damage", "classes: [dent]"):
        with pytest.raises(fm.ConfigError):
            fm.load_dataset(path, "val")
        write(path, path.read_text().replace(f"# {key}", key))
    assert found(path, data, "val") == {"val/a.png": [81]}


def test_split_that_fails_is_not_left_out_quietly(data, capsys):
    for split, count in (("train", 12), ("test", 2)):
        for number in range(count):
            write(data / f"{split}/{number}.png", photo(SHAPE, number))
            annotate(data / "spare", "voc_xml", stem=str(number))
            next(data.glob("spare/**/*.xml")).rename(data / f"{split}/{number}.xml")
    write(data / "train/3.jpg", photo(SHAPE))
    init(data, 1).unlink()
    assert "3.jpg: It has the same stem" in capsys.readouterr().err
    for split, count in (("train", 12), ("test", 2)):
        rows = [f"{number}.png,cat,1,1,5,5" for number in range(count)]
        write(data / f"{split}.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))
    assert len(found(init(data), data)) == 12


def test_masks_with_the_names_of_photos_that_were_converted_are_no_photos(data, capsys):
    write(data / "train/a.jpg", photo(SHAPE))
    write(data / "semantic/a.png", labels(*BOXES))
    dump(data / "train.json", coco_of(["a.png"], [entry_for(0)]))
    assert main(["init", str(data), "--format", "coco"]) == 1
    assert "Did you mean 'a.jpg'" in capsys.readouterr().err


@pytest.mark.parametrize("said_by", ["itself", "panoptic"])
def test_stuff_in_a_file_of_instances(data, said_by):
    write(data / "a.jpg", photo(SHAPE))
    document = coco_of(["a.jpg"], [entry_for(0), entry_for(0, (0, 10, 30, 20), 2)], ["cat", "grass"])
    categories = [{**entry, "isthing": int(entry["name"] == "cat")} for entry in document["categories"]]
    if said_by == "panoptic":
        segments = [{"image_id": 0, "file_name": "a.png", "segments_info": []}]
        dump(data / "panoptic.json", {**document, "annotations": segments, "categories": categories})
    dump(data / "instances.json", {**document, "categories": categories} if said_by == "itself" else document)
    assert found(init(data), data) == {"a.jpg": [81]}


def test_ids_come_before_a_mask_of_the_same_objects_and_their_centres(data):
    for number in range(3):
        ids = labels((0, 0, 5, 5), (5, 0, 9 + number, 5))
        write(data / f"{number}_rgb.png", photo(SHAPE, number))
        for name, pixels in (("fg", ids.clip(0, 1)), ("label", ids), ("centers", labels((2, 2, 3, 3)))):
            write(data / f"{number}_{name}.png", pixels)
    assert found(init(data), data)["0_rgb.png"] == [25, 20]


def test_exported_labels_that_join_objects(data):
    for stem in "abc":
        write(data / f"pic/{stem}.png", photo(SHAPE))
        write(data / f"mask/{stem}.png", labels((0, 0, 4, 4), (20, 0, 24, 4), (0, 9, 5, 14), values=[1, 1, 2]))
        write(data / f"names/{stem}.txt", "_background_\nkind1\nkind2")
    path = asked(data, "split_parts", "true\nclasses: [kind1, kind2]")
    assert "# classes: [kind1, kind2]\n# classes: [kind]" in path.read_text()
    assert fm.load_dataset(path).load_instances(0).class_ids.tolist() == [1, 1, 2]


def test_mask_files_in_whose_names_a_number_may_be_the_class(data):
    for stem in "ab":
        write(data / f"images/{stem}.png", photo(SHAPE))
        for number, name in enumerate(("7_0", "7_1", "9_2")):
            write(data / f"masks/{stem}_{name}.png", labels((5 * number, 0, 5 * number + 4, 4)))
    assert found(asked(data, "classes", "[cat]"), data)["images/a.png"] == [16] * 3


def test_only_mask_of_a_photo_with_a_longer_name_is_not_one_of_several(data):
    for stem in ("s_0", "s_0_01", "s_0_02", "s_1", "s_1_01"):
        write(data / f"images/{stem}.png", photo(SHAPE))
        write(data / f"masks/{stem}.png", labels((0, 0, len(stem), 2)))
    assert found(init(data), data)["images/s_0.png"] == [6]


def test_record_in_text_is_no_class(data):
    write(data / "a.png", photo(SHAPE))
    dump(data / "via.json", via([({"name": "rect", "x": 1, "y": 1, "width": 5, "height": 5}, {"tags": '"a"=>"b"'})]))
    assert fm.load_dataset(init(data)).class_names == ["BG", "object"]


def test_flat_pictures_among_the_photos_make_no_second_source(data):
    pictures = {"a.jpg": photo(SHAPE), "b.jpg": photo(SHAPE, 1), "c.jpeg": photo(SHAPE, 2)}
    for name, pixels in {**pictures, "d.png": labels(*BOXES), "e.PNG": labels(*BOXES)}.items():
        write(data / name, pixels)
        annotate(data.parent / "spare", "voc_xml", stem=name[0])
        next(data.parent.glob("spare/**/*.xml")).rename(data / f"{name[0]}.xml")
    assert fm.load_dataset(init(data)).num_images == 5


def test_photos_that_are_only_called_results_are_counted(data):
    names = ["a.jpg", "7_result.jpg", "8_result.jpg"]
    for name in names:
        write(data / name, photo(SHAPE))
    dump(data / "all.json", coco_of(names, list(map(entry_for, range(3)))))
    assert [group.paths for group in Tree(str(data), None).pictures] == [sorted(names)]
    assert "Images: 3." in init(data).read_text()


def test_results_of_the_cell_tracking_challenge_are_no_split(data):
    for photos, masks in (("train", "train_GT/SEG"), ("test", "test_RES")):
        for number in range(3):
            write(data / f"{photos}/t00{number}.tif", photo(SHAPE, number + len(photos)))
            write(data / f"{masks}/mask00{number}.tif", labels(*BOXES))
    assert "splits" not in yaml.safe_load(init(data).read_text())


def test_exports_of_cvat_with_their_own_colours_and_lists(data):
    colours = {"fox": (160, 96, 64), "wolf": (102, 178, 138)}
    for name, colour in colours.items():
        for stem in "abc":
            write(data / f"{name}/JPEGImages/{stem}.jpg", photo(SHAPE, ord(stem) + len(name)))
            write(data / f"{name}/SegmentationObject/{stem}.png", labels(*BOXES))
            write(data / f"{name}/SegmentationClass/{stem}.png", (labels(*BOXES)[:, :, None] > 0) * np.uint8(colour))
        for split, stems in {"train": "ab" if name == "fox" else "bc", "val": "c" if name == "fox" else "a"}.items():
            write(data / f"{name}/ImageSets/Segmentation/{split}.txt", "\n".join(stems))
    config = init(data)
    assert list(found(config, data, "val")) == ["fox/JPEGImages/c.jpg", "wolf/JPEGImages/a.jpg"]
    val = fm.load_dataset(config, "val")
    assert [val.load_instances(i).names(val.class_names)[0] for i in (0, 1)] == ["colour_a06040", "colour_66b28a"]


def test_csv_without_a_header(data):
    for name in "ab":
        write(data / f"{name}.png", photo(SHAPE))
    write(data / "boxes.csv", "a.png,9,1,12,5,cat\na.png,2,3,4,9,dog\nb.png,,,,,\n")
    assert found(init(data), data) == {"a.png": [12, 12], "b.png": []}


def test_column_of_a_gis_table_is_not_the_class_for_want_of_another(data):
    write(data / "a.png", photo(SHAPE))
    rows = [{"type": "None", "QAStatus": status, "osm_id": "1", "version": "2"} for status in ("New", "Original")]
    features = [feature([ring(1, 1, 5, 5)], **row) for row in rows]
    dump(data / "a.geojson", {"type": "FeatureCollection", "features": features})
    asked(data, "class_attribute", "none")


def test_project_without_objects(data, capsys):
    for number in range(40):
        write(data / f"ds/img/{number}.png", photo(SHAPE))
        dump(data / f"ds/ann/{number}.png.json", supervisely([]))
    init(data, 1)
    assert "It annotates no object" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "names"), [([1001, 2001], ["class_1", "class_2"]), ([24000, 26000], ["person", "car"])]
)
def test_ids_that_count_within_thousands(data, values, names):
    for stem in "ab":
        write(data / f"images/{stem}.png", photo(SHAPE))
        write(data / f"masks/{stem}.png", (filled(BOXES) * values).max(axis=2).astype("u2"))
    dataset = fm.load_dataset(init(data))
    assert dataset.load_instances(0).names(dataset.class_names) == names


def test_split_of_boxes_beside_splits_of_outlines(data):
    for split in ("train", "val", "test"):
        write(data / split / "a.png", photo(SHAPE, len(split)))
        box = {"segmentation": [], "bbox": [0, 0, 4, 4]} if split == "train" else {}
        dump(data / split / "instances.json", coco_of(["a.png"], [{**entry_for(0), **box}]))
    assert found(asked(data, "boxes_as_masks", "true"), data) == {"train/a.png": [16]}


def test_label_that_is_typed_with_a_space_and_with_an_underscore(data):
    for folder, label in (("mip_train", "oil can"), ("mip_validate", "Oil_can")):
        write(data / folder / "a.png", photo(SHAPE, len(folder)))
        regions = [({"name": "rect", "x": 1, "y": 1, "width": 5, "height": 5}, {"name": label})]
        dump(data / folder / "via.json", via(regions * (1 + label.islower())))
    val = fm.load_dataset(init(data), "val")
    assert (val.class_names, val.load_instances(0).class_ids.tolist()) == (["BG", "oil can"], [1])


@pytest.mark.parametrize("side", [1000, 2400])
def test_range_holds_the_objects_however_few_they_are(data, side):
    pixels = np.random.RandomState(0).randint(90, 110, (side, side)).astype(np.uint16)
    pixels[700:710, 900:910] = 2000
    data.mkdir()
    tifffile.imwrite(data / "a.tif", pixels, tile=(256, 256))
    dump(data / "a.geojson", {"type": "FeatureCollection", "features": [feature([ring(900, 700, 910, 710)])]})
    assert yaml.safe_load(init(data).read_text())["image_range"][1] == 2000


@pytest.mark.parametrize("name", ["a_class_{}_{}.png", "a__png##Class##{}##IsThing##1IDNum{}.png", "a_cls{}_{}.png"])
def test_mask_files_that_number_their_classes(data, name):
    write(data / "images/a.png", photo(SHAPE))
    for index, number in enumerate([12, 3, 3]):
        write(data / "masks" / name.format(number, index), labels((9 * index, 0, 9 * index + 5, 3 + index)))
    dataset = fm.load_dataset(init(data))
    instances = dataset.load_instances(0)
    assert [name.lstrip("clas_") for name in dataset.class_names[1:]] == ["3", "12"]
    assert dict(zip(instances.areas.tolist(), instances.class_ids.tolist())) == {15: 2, 20: 1, 25: 1}


def test_sizes_settle_which_folder_has_the_photos(data):
    write(data / "left/a.png", photo((40, 50)))
    write(data / "right/a.png", photo(SHAPE, 1))
    annotate(data, "voc_xml")
    assert list(found(init(data), data)) == ["right/a.png"]


@pytest.mark.parametrize("is_same", [True, False])
def test_other_work_in_another_format_is_asked_about(data, is_same):
    write(data / "images/a.png", photo((80, 90)))
    annotate(data, "coco", boxes=[(2, 3, 30, 30), (40, 40, 80, 70)], shape=(80, 90))
    annotate(data, "via", boxes=[(2, 3, 30, 30), (40, 40, 80, 70) if is_same else (40, 4, 45, 9)], shape=(80, 90))
    config = init(data, 0 if is_same else 1)
    assert ("init --format via" in " ".join(config.read_text().replace("#", "").split())) != is_same


def test_outlines_come_before_a_class_export_that_fits_several_folders(data):
    for n, folder in enumerate(("images", "voc/JPEGImages", "voc/Views")):
        write(data / folder / "a.png", photo(SHAPE, n))
    annotate(data, "labelme")
    write(data / "voc/SegmentationClassPNG/a.png", labels(*BOXES))
    assert yaml.safe_load(init(data).read_text())["format"] == "labelme"


def test_thresholded_copies_are_not_the_photos(data):
    for n in range(2):
        write(data / f"img/t{n}.png", photo(SHAPE, n))
        write(data / f"imageJ/t{n}.png", labels(BOXES[0], values=[255]))
        write(data / f"gt/seg{n}.png", labels((1, 1, 5, 5), (9, 9, 14, 14), (20, 1, 26, 7)))
    assert list(found(init(data), data)) == ["img/t0.png", "img/t1.png"]


def test_figure_among_photos_does_not_hide_what_their_names_share(data):
    for n in range(4):
        write(data / f"images/slide x{n}.jpg", photo(SHAPE, n))
        write(data / f"masks/cells{n}.png", labels((0, 0, 2 + n, 2)))
    write(data / "images/figure.png", photo(SHAPE, 9))
    assert found(init(data), data) == {f"images/slide x{n}.jpg": [4 + 2 * n] for n in range(4)}


def test_attribute_that_only_numbers_the_class_is_no_choice(data):
    write(data / "a.png", photo(SHAPE))
    box = {"name": "rect", "x": 1, "y": 1, "width": 5, "height": 5}
    dump(data / "via.json", via((box, {"class_id": n, "label": name}) for n, name in [(1, "cat"), (2, "dog")] * 2))
    assert fm.load_dataset(init(data)).class_names == ["BG", "cat", "dog"]


def test_frame_may_be_proved_by_a_photo_outside_the_sample(data):
    for n in range(90):
        exif = Image.Exif()
        exif[0x0112] = 6 if n == 77 else 3
        (data / "img").mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo(SHAPE[::-1] if n == 77 else SHAPE)).save(data / f"img/{n:02}.jpg", exif=exif)
        shape = {"classTitle": "cat", "geometryType": "polygon", "points": {"exterior": [[1, 1], [9, 1], [9, 9]]}}
        dump(data / f"ann/{n:02}.jpg.json", {"size": {"height": SHAPE[0], "width": SHAPE[1]}, "objects": [shape]})
    assert len(found(init(data), data)) == 90


def test_photos_in_a_programs_output_are_not_its_overlays_and_make_no_split(data):
    for n, folder in enumerate(("AnnotationsVisualization", "JPEGImages")):
        write(data / f"test_output/{folder}/a.png", photo(SHAPE, n))
    annotate(data, "labelme")
    write(data / "other/b.png", photo(SHAPE))
    dump(data / "other/b.json", labelme([{"label": "cat", "points": [[1, 1], [9, 1], [9, 9]]}], "b", imagePath="b.png"))
    assert sorted(found(init(data), data)) == ["other/b.png", "test_output/JPEGImages/a.png"]


def test_file_of_nothing_but_crowds_means_objects(data):
    write(data / "a.png", photo(SHAPE))
    dump(data / "coco.json", coco([{"segmentation": [outline(*box)], "iscrowd": 1} for box in BOXES * 10]))
    assert fm.load_dataset(init(data)).load_mask(0)[1].tolist() == [1] * 20


def test_ids_by_name_are_asked_about_if_255_marks_a_void(data):
    for n in range(5):
        write(data / f"img/{n}.png", photo(SHAPE, n))
        write(data / f"inst/{n}.png", labels(*BOXES, values=[100 + n, 255]))
    assert "what to ignore" in " ".join(asked(data, "split_parts", "false").read_text().replace("#", "").split())


def test_question_about_the_frame_names_a_rotated_photo(data):
    write_rotated(data / "turned.jpg", photo((40, 40)), 6)
    dump(
        data / "via.json",
        json.loads(
            json.dumps(via([({"name": "rect", "x": 1, "y": 1, "width": 9, "height": 5}, {})])).replace(
                "a.png", "turned.jpg"
            )
        ),
    )
    assert "'turned.jpg'" in asked(data, "orientation", "stored").read_text()


@pytest.mark.parametrize(
    ("document", "words"),
    [({"info": {"description": "ISAT"}, "objects": []}, "ISAT's own"), ({"mine": []}, "in no format that is read")],
)
def test_refusal_names_the_files_beside_the_photos(data, capsys, document, words):
    write(data / "a.png", photo(SHAPE))
    dump(data / "a.json", document)
    init(data, 1)
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("name", ["images/a.png", "labels/a.txt"])
def test_lfs_pointer_is_named(data, name):
    dataset = load(data, "yolo", **annotate(data, "yolo"))
    write(data / name, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n")
    with pytest.raises(fm.DataError, match="git lfs pull"):
        dataset.load_mask(0)


def test_also_found_gives_labels_their_own_photos(data):
    for n in range(4):
        write(data / f"all/{n}.png", photo(SHAPE, n))
        dump(data / f"all/{n}.json", labelme([{"label": "cat", "points": ring(*BOXES[0])}], str(n)))
    for n in range(3):
        write(data / f"yolo/images/{n}.png", photo(SHAPE, n))
        annotate(data / "yolo", "yolo", ["cat"], BOXES[:1], str(n))
    others = init(data).read_text().partition("Also found")[2]
    assert ("(3 images)" in others, "(4 images)" in others) == (True, False)
