"""What is particular to each format of shapes, against its tool's library on a whole image."""

import io
import json
import pickle

import numpy as np
import pycocotools.mask
import pytest
import skimage.draw
from format_helpers import BOXES, SHAPE, annotate, coco, dump, embedded, filled, labelme, load, outline, ring, via
from helpers import assert_masks, assert_refused, blobs, codes, photo, write, write_config
from PIL import Image, ImageDraw

import mrcnn_fastmask as fm

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools's decode
BOX = {"name": "rect", "x": 2, "y": 3, "width": 10, "height": 6}


def polygons(count=150):
    """Concave, self-crossing and past the edge; with whole, half and arbitrary coordinates."""
    rng = np.random.RandomState(0)
    for index in range(count):
        points = (rng.rand(rng.randint(3, 9), 2) * 1.3 - 0.15) * SHAPE[::-1]
        yield [points.round(), (points * 2).round() / 2, points][index % 3]


def assert_drawn(dataset, masks):
    masks = [mask for mask in masks if mask.any()]
    assert_masks(dataset, np.dstack(masks), [1] * len(masks))


def load_via(folder, document, **keys):
    return load(folder, "via", annotations=dump(folder / "via.json", document).name, **keys)


def load_coco(folder, document, **keys):
    return load(folder, "coco", annotations=dump(folder / "coco.json", document).name, **keys)


def load_labelme(folder, document, **keys):
    return load(folder, "labelme", annotations=dump(folder / "json/a.json", document).parent.name, **keys)


def test_via_polygons_are_scikit_images(tmp_path):
    regions, masks = [], []
    for x, y in (points.T for points in polygons()):
        regions.append(({"name": "polygon", "all_points_x": x.tolist(), "all_points_y": y.tolist()}, {}))
        masks.append(np.zeros(SHAPE, bool))
        masks[-1][skimage.draw.polygon(y, x, SHAPE)] = True
    assert_drawn(load_via(tmp_path, via(regions), classes=["cat"]), masks)


def test_via_circles_and_turned_ellipses(tmp_path):
    circle = {"name": "circle", "cx": 27, "cy": 4, "r": 5.5}
    ellipse = {"name": "ellipse", "cx": 14, "cy": 9, "rx": 9.3, "ry": 3.1, "theta": 0.6}
    y, x = np.indices(SHAPE)
    turned = ((x - 14) + 1j * (y - 9)) * np.exp(-0.6j)
    masks = [np.hypot(x - 27, y - 4) < 5.5, np.hypot(turned.real / 9.3, turned.imag / 3.1) < 1]
    dataset = load_via(
        tmp_path, via([(circle, {}), ({"name": "point", "cx": 1, "cy": 1}, {}), (ellipse, {})]), classes=["cat"]
    )
    assert_drawn(dataset, masks)
    assert codes(dataset.validate()) == ["skipped-part"]


@pytest.mark.parametrize("form", ["dict", "project", "list"])
def test_via_containers(tmp_path, form):
    document = via([(BOX, {"kind": {"dog": True, "cat": False}})])
    (entry,) = document.values()
    entry["regions"] = {"0": entry["regions"][0]} if form == "dict" else entry["regions"]
    document = {"project": {"_via_settings": {}, "_via_img_metadata": document}, "list": [entry]}.get(form, document)
    assert_masks(load_via(tmp_path, document), filled(BOXES[:1]), [2])


def test_via_class_attribute_is_needed_only_where_ambiguous(tmp_path):
    assert load_via(tmp_path, via([(BOX, {"note": "blurry", "kind": "Dog", "x": ""})])).load_mask(0)[1] == [2]
    document = via([(BOX, {"seen": "cat", "kind": "dog"})])
    with pytest.raises(fm.ConfigError, match=r"'seen' has 'cat'.*class_attribute"):
        load_via(tmp_path, document)
    assert load_via(tmp_path, document, class_attribute="seen").load_mask(0)[1] == [1]
    assert_refused(load_via(tmp_path, via([(BOX, {})])), "no-labels")


@pytest.mark.parametrize(
    ("loader", "document", "words"),
    [(load_via, coco([]), "looks like COCO"), (load_coco, via([]), "looks like VIA"), (load_labelme, coco([]), "COCO")],
)
def test_json_of_another_format(tmp_path, loader, document, words):
    with pytest.raises(fm.DataError, match=words):
        loader(tmp_path, document)


def test_coco_polygons_and_rles_are_pycocotools(tmp_path):
    flat = [points.ravel().tolist() for points in polygons()]
    outlines = [flat[index : index + 1 + index % 2] for index in range(len(flat))]
    rles = [pycocotools.mask.merge(pycocotools.mask.frPyObjects(parts, *SHAPE)) for parts in outlines]
    rles += pycocotools.mask.encode(
        np.asfortranarray(blobs(np.random.RandomState(0), SHAPE, 20) ^ [0, 1] * 10, np.uint8)
    )
    outlines += [{"size": SHAPE, "counts": rle["counts"].decode()} for rle in rles[len(outlines) :]]
    dataset = load_coco(tmp_path, coco([{"segmentation": outline} for outline in outlines]))
    assert_drawn(dataset, [pycocotools.mask.decode(rle) > 0 for rle in rles])


def test_coco_crowd_flat_polygon_and_part_of_two_points(tmp_path):
    crowd = {"iscrowd": 1, "category_id": "20", "segmentation": {"size": SHAPE, "counts": [0, 40, 560]}}
    entries = [crowd, {"segmentation": outline(*BOXES[0])}, {"segmentation": [[1, 1, 9, 9], outline(*BOXES[1])]}]
    dataset = load_coco(tmp_path, coco(entries), crowds="ignore")
    assert_masks(dataset, filled([(0, 0, 2, 20), *BOXES]), [-2, 1, 1])
    assert codes(dataset.validate()) == ["skipped-part"]


@pytest.mark.parametrize(
    ("entry", "code"),
    [
        ({"segmentation": [], "bbox": [2, 3, 10, 6]}, "box-without-mask"),
        ({"segmentation": {"size": [5, 5], "counts": [25]}}, "size-mismatch"),
        ({"segmentation": {"size": SHAPE, "counts": [5, 10**6]}}, "bad-annotation"),
        ({"segmentation": {"size": SHAPE, "counts": "~~"}}, "bad-annotation"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "bad-annotation"),
        ({"segmentation": [outline(*BOXES[0])], "category_id": 3}, "bad-annotation"),
    ],
)
def test_coco_refusals(tmp_path, entry, code):
    assert_refused(load_coco(tmp_path, coco([entry])), code, "coco.json")


def test_boxes_as_masks(tmp_path):
    assert_masks(load_coco(tmp_path, coco([{"bbox": [2, 3, 10, 6]}]), boxes_as_masks=True), filled(BOXES[:1]), [1])
    write(tmp_path / "labels/a.txt", f"1 {7 / 30} 0.3 {10 / 30} 0.3\n")
    assert_refused(
        load(tmp_path, "yolo", annotations="labels/{stem}.txt"), "box-without-mask", "Line 1", "boxes_as_masks"
    )
    assert_masks(load(tmp_path, "yolo", annotations="labels/{stem}.txt", boxes_as_masks=True), filled(BOXES[:1]), [2])


def test_coco_default_classes_and_ids(tmp_path):
    document = coco([{"category_id": 50, "segmentation": [outline(*BOXES[0])]}], ["_background_", "b2", "a", "x", "b2"])
    document["categories"].reverse()
    dataset = load_coco(tmp_path, document, classes=None, ignore=["x"])
    assert (dataset.class_names, dataset.load_mask(0)[1].tolist()) == (["BG", "b2", "a"], [1])
    assert (
        dataset.image_info[0]["id"],
        dataset.map_source_class_id("coco.30"),
        dataset.get_source_class_id(2, "coco"),
    ) == (7, 2, 30)
    assert_refused(load_coco(tmp_path, document, classes=["b", "a"]), "unknown-label", "'b2'")


def test_coco_splits_that_disagree_need_classes(tmp_path):
    dump(tmp_path / "val.json", coco([], ["dog", "cat"]))
    splits = {"train": {}, "val": {"annotations": "val.json"}}
    with pytest.raises(fm.ConfigError, match="List `classes`"):
        load_coco(tmp_path, coco([]), classes=None, splits=splits)


def test_coco_edit_renders_one_image_and_records_travel_alone(tmp_path):
    document = coco([{"image_id": n, "segmentation": [outline(1, 1, 5 + n % 20, 5 + n // 20)]} for n in range(200)])
    document["images"] = [{"id": n, "file_name": f"C:\\photos\\{n:03}.png"} for n in range(200)]
    for n in range(200):
        write(tmp_path / f"images/{n:03}.png", photo(SHAPE))
    dataset = load_coco(tmp_path, document)
    dataset.precache()
    assert len(pickle.dumps(dataset.image_info[0]["annotation"])) < 1500
    document["annotations"][5]["category_id"] = 20
    document["annotations"] = [{**entry, "id": entry["id"] + 1} for entry in reversed(document["annotations"])]
    assert load_coco(tmp_path, document).precache() == (1, 199)


def test_images_and_annotations_that_lack_each_other_are_reported(tmp_path):
    document = coco([{"image_id": 99, "segmentation": [outline(*BOXES[0])]}])
    document["images"].append({"id": 8, "file_name": "gone.png"})
    for stem in ("a", "extra"):
        write(tmp_path / f"images/{stem}.png", photo(SHAPE))
    assert {"missing-file", "orphan-annotation", "unannotated-image"} <= set(
        codes(load_coco(tmp_path, document).validate())
    )


def test_yolo_ids_with_gaps_and_a_missing_file(tmp_path):
    keys = annotate(tmp_path, "yolo")
    write(tmp_path / "data.yaml", "names:\n  7: bird\n  1: dog\n  0: cat2\n")
    for stem in "ab":
        write(tmp_path / f"images/{stem}.png", photo(SHAPE))
    dataset = load(tmp_path, "yolo", **keys, classes=None)
    assert (dataset.class_names, len(dataset.load_instances(1))) == (["BG", "cat2", "dog", "bird"], 0)
    write(tmp_path / "labels/b.txt", "7 0 0 1 0 1 1 0 1")
    assert_masks(dataset, np.ones((*SHAPE, 1), bool), [3], image_id=1)


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("5 0 0 1 0 1 1", "unknown-label"),
        ("0 0 0 1 0 1 1 0.9", "bad-annotation"),
        ("0 2 3 12 3 12 9", "bad-coordinate"),
    ],
)
def test_yolo_refusals(tmp_path, row, code):
    write(tmp_path / "labels/a.txt", f"\n{row}")
    assert_refused(load(tmp_path, "yolo", annotations="labels/{stem}.txt"), code, "a.txt", "Line 2")


def test_labelme_shapes_are_pillows(tmp_path):
    shapes, masks = [], []
    kinds = ["polygon", None, "linestrip", "line", "circle", "point", "rectangle", "oriented_rectangle"]
    for index, points in enumerate(polygons(240)):
        kind, surface = kinds[index % 8], Image.new("L", SHAPE[::-1])
        points = points[: {"line": 2, "circle": 2, "rectangle": 2, "point": 1}.get(kind)]
        pen, flat = ImageDraw.Draw(surface), points.ravel().tolist()
        if kind in ("circle", "point"):
            radius = 5 if kind == "point" else np.sqrt(((points[0] - points[1]) ** 2).sum())
            pen.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=1, outline=1)
        elif kind == "rectangle":
            pen.rectangle([*points.min(axis=0), *points.max(axis=0)], fill=1, outline=1)
        elif kind in ("line", "linestrip"):
            pen.line(flat, fill=1, width=10)
        else:
            pen.polygon(flat, fill=1, outline=1)
        shapes.append({"label": "cat", "points": points.tolist(), **({"shape_type": kind} if kind else {})})
        masks.append(np.array(surface) > 0)
    assert_drawn(load_labelme(tmp_path, labelme(shapes)), masks)


def test_labelme_mask_is_pasted_at_its_rounded_first_point(tmp_path):
    patch = write(tmp_path / "patch.png", np.array([[1, 0, 1], [1, 1, 1]], np.uint8))
    shape = {"label": "cat", "shape_type": "mask", "points": [[-1.4, 18.6], [1, 20]], "mask": embedded(patch)}
    assert_masks(load_labelme(tmp_path, labelme([shape])), filled([(1, 19, 2, 20)]), [1])


@pytest.mark.parametrize(
    ("groups", "count"), [((None, None), 2), ((0, 0), 1), ((0, 1), 2), ((1, None), 2), (("null", "null"), 2)]
)
def test_labelme_groups(tmp_path, groups, count):
    annotate(tmp_path, "labelme", ["cat", "cat"])
    shapes = json.loads((tmp_path / "json/a.json").read_text())["shapes"]
    dataset = load_labelme(tmp_path, labelme([{**shape, "group_id": group} for shape, group in zip(shapes, groups)]))
    assert_masks(dataset, filled() if count == 2 else filled().any(axis=2, keepdims=True), [1] * count)


def test_labelme_embedded_image_comes_first_and_is_not_held(tmp_path):
    original = write(tmp_path / "original.png", photo((200, 300), seed=5))
    dataset = load_labelme(tmp_path, {"shapes": [], "imagePath": "..\\images\\a.png", "imageData": embedded(original)})
    assert dataset.image_info[0]["path"] == str(tmp_path / "images/a.png")
    np.testing.assert_array_equal(dataset.load_image(0), photo((200, 300), seed=5))
    assert dataset.load_mask(0)[0].shape == (200, 300, 0)
    assert len(pickle.dumps(dataset)) < 5000


def test_labelme_finds_its_image(tmp_path):
    assert load_labelme(tmp_path, labelme([]), images=None).load_image(0).shape[:2] == SHAPE
    write(tmp_path / "json/a.png", photo(SHAPE))
    dataset = load_labelme(tmp_path, labelme([], imagePath="D:\\old\\1534.jpg"), images=None)
    assert (dataset.image_info[0]["path"], codes(dataset.validate(), ["info"])) == (
        str(tmp_path / "json/a.png"),
        ["stale-image-path"],
    )
    write(tmp_path / "json/b.png", photo(SHAPE))
    with pytest.raises(fm.DataError, match=r"b\.png.*a\.png"):
        load_labelme(tmp_path, labelme([], imagePath="b.png"), images=None)


def test_one_broken_labelme_file_spares_the_others(tmp_path):
    keys = annotate(tmp_path, "labelme")
    write(tmp_path / "json/b.json", "{")
    dataset = load(tmp_path, "labelme", **keys)
    with pytest.raises(fm.DataError, match=r"b\.json: It is not valid JSON"):
        dataset.precache()
    assert_masks(dataset, filled(), [1, 2])


def test_voc_xml_parts_fractions_and_unknown_size(tmp_path):
    box = "<bndbox><xmin>12</xmin><ymin>2.6</ymin><xmax> 2.0 </xmax><ymax>9</ymax></bndbox>"
    part = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    body = f"<size><width>0</width><height>0</height></size><object>{part}<name>cat</name>{box}</object>"
    write(tmp_path / "a.xml", f'\n<?xml version="1.0" encoding="GB2312"?><annotation>{body}</annotation>')
    dataset = load(tmp_path, "voc_xml", annotations="{stem}.xml")
    assert_masks(dataset, filled(BOXES[:1]), [1])
    write(tmp_path / "a.xml", '<!DOCTYPE a [<!ENTITY x "y">]><annotation/>')
    assert_refused(dataset, "bad-annotation", "entities")


def load_csv(folder, content, **columns):
    columns = {"image": "file", "class": "label", **(columns or {"box": ["x1", "y1", "x2", "y2"]})}
    return load(folder, "csv", annotations=write(folder / "t.csv", content).name, columns=columns)


@pytest.mark.parametrize(
    "content",
    [
        "My boxes;;\n\nFILE; Label ;x2;x1;y1;y2;;\n;;;;;\na;cat;12,0;2;3;9;;\na.png;dog;28;8;6;15\n",
        'sep=\t\r\nfile\tlabel\tx1\ty1\tx2\ty2\r\n"images\\a.png"\tcat\t2\t3\t12.2\t9\r\na\t"dog"\t8\t6\t28\t15',
        'file, label, x1, y1, x2, y2, note\na, cat, 2, 3, 12, 9, "two\nlines"\n'
        "file,label,x1,y1,x2,y2,note\na,dog,8,6,28,15",
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, content):
    assert_masks(load_csv(tmp_path, content), filled(), [1, 2])


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("a,cat,2,3,,9", "''"),
        ('a,cat,2,3,"1,234",9', "1,234"),
        ("a,cat,2,5,3,0,12,9", "Line 2 .* 8 cells"),
        ("a,cat,0.1,0.1,0.5,0.5", "fractions"),
        (",cat,2,3,12,9", "Line 2 has no 'file'"),
        ("b,cat,2,3,12,9", r"images.b was tried"),
    ],
)
def test_csv_refusals(tmp_path, rows, words):
    with pytest.raises(fm.FastMaskError, match=words):
        load_csv(tmp_path, f"file,label,x1,y1,x2,y2\n{rows}").load_mask(0)


def test_csv_missing_column_shows_the_header(tmp_path):
    with pytest.raises(fm.DataError, match="'y2' once, and has 'file', 'label'"):
        load_csv(tmp_path, "title\nfile;label;x1;y1;x2;ymax")


def test_csv_run_lengths_are_kaggles(tmp_path):
    masks, table = np.random.RandomState(0).rand(400, 500, 2) < [0.5, 0.001], io.StringIO("file,label,rle\n")
    table.seek(0, io.SEEK_END)
    for plane in masks.T:
        edges = np.diff(np.pad(plane.ravel(), 1)).nonzero()[0] + 1
        edges[1::2] -= edges[::2]
        print("a,dog,", *edges, file=table)
    write(tmp_path / "images/a.png", photo(masks.shape))
    assert_masks(load_csv(tmp_path, table.getvalue() + "a,cat,\n", rle="rle"), masks, [2, 2])
    for cell in ("0 5", "199999 5", "5 9 7 2", "5"):
        assert_refused(load_csv(tmp_path, f"file,label,rle\na,cat,{cell}", rle="rle"), "bad-annotation", "t.csv")


def test_key_of_another_format_is_refused(tmp_path):
    with pytest.raises(fm.ConfigError, match="`split_parts` means nothing"):
        fm.load_dataset(write_config(tmp_path, format="coco", split_parts=True))


def test_photo_of_the_same_name_in_another_folder_is_not_taken(tmp_path):
    for name in ("a/1.png", "b/2.png"):
        write(tmp_path / "images" / name, photo(SHAPE))
    document = coco([], stem="b/1")
    document["images"].append({"id": 8, "file_name": "b/2.png"})
    assert "missing-file" in codes(load_coco(tmp_path, document, images="images/**/*").validate())


def test_via_notes_do_not_stand_in_for_the_only_class(tmp_path):
    assert_masks(load_via(tmp_path, via([(BOX, {"occluded": "yes"})]), classes=["cat"]), filled(BOXES[:1]), [1])
    assert_refused(load_via(tmp_path, via([(BOX, {"name": "dog"})]), classes=["cat"]), "unknown-label")


def test_other_json_beside_labelmes_is_only_a_warning(tmp_path):
    dump(tmp_path / "json/settings.json", {"zoom": 2})
    report = load(tmp_path, "labelme", **annotate(tmp_path, "labelme")).validate()
    assert (report.ok, codes(report), len(report.areas)) == (True, ["wrong-format"], 1)


@pytest.mark.parametrize("count", [1, 600])
def test_coco_polygons_that_are_drawn_together(tmp_path, count):
    whole, outside = np.array([[-2, -2], [99, -2], [99, 99], [-2, 99]]), np.array([[-9, -9], [-5, -9], [-5, -5]])
    outlines = [one.ravel().tolist() for one in (whole, *polygons(count), outside, whole / 9, outside)]
    dataset = load_coco(tmp_path, coco([{"segmentation": [outline]} for outline in outlines]))
    assert_drawn(
        dataset, pycocotools.mask.decode(pycocotools.mask.frPyObjects(outlines, *SHAPE)).transpose(2, 0, 1) > 0
    )


@pytest.mark.parametrize("kind", ["coco", "labelme"])
def test_shapes_far_into_a_photo_past_the_limit_of_pixels(tmp_path, kind):
    shape, corners = (70_000, 70_000), np.array([[2, 3], [20, 5], [9, 17]])
    patches = []
    for folder, size, shift in ((tmp_path / "small", SHAPE, 0), (tmp_path / "vast", shape, 69_000)):
        (folder / "images").mkdir(parents=True)
        np.lib.format.open_memmap(folder / "images/a.npy", "w+", np.uint8, size)
        points = (corners + shift).tolist()
        if kind == "coco":
            document = coco([{"segmentation": [np.ravel(points).tolist()]}], shape=size)
            document["images"][0]["file_name"] = "a.npy"
            dataset = load_coco(folder, document)
        else:
            dataset = load_labelme(folder, labelme([{"label": "cat", "points": points}], shape=size))
        ((y, x, pixels),) = dataset.load_instances(0).patches()
        patches.append((y - shift, x - shift, pixels.tolist()))
    assert patches[0] == patches[1]


@pytest.mark.parametrize("place", ["deleted_annotations", "scene_annotations", "previous", "attributes"])
def test_only_cocos_own_list_holds_annotations(tmp_path, place):
    document = coco([{"category_id": 10, "segmentation": [outline(*BOXES[0])]}])
    [own] = document["annotations"]
    other = {"image_id": own["image_id"]} if place in ("scene_annotations", "attributes") else dict(own)
    if place.endswith("annotations"):
        document[place] = [other]
    else:
        own[place] = other
    assert_masks(load_coco(tmp_path, document), filled(BOXES[:1]), [1])


def test_labelme_file_that_comes_to_name_another_photo(tmp_path):
    def annotate_as(stem, name):
        dump(
            tmp_path / f"json/{stem}.json",
            {**labelme([{"label": "cat", "points": ring(*BOXES[0])}]), "imagePath": name},
        )

    for stem in "ab":
        write(tmp_path / f"images/{stem}.png", photo(SHAPE, ord(stem)))
        annotate_as(stem, f"C:\\gone\\{stem}.png")
    dataset = load(tmp_path, "labelme", annotations="json")
    annotate_as("a", "../images/a.png")
    assert len(dataset.load_instances(0)) == 1
    annotate_as("a", "../images/b.png")
    assert_refused(dataset, "ambiguous-image", "Load the dataset again")
