"""A reader whose output changes must get a new `RENDERER`, or users are served the old masks from their cache."""

import base64
import hashlib
import io

import numpy as np
import pycocotools.mask
import pytest
from format_helpers import (
    FORMATS,
    annotate,
    coco,
    dump,
    feature,
    labelme,
    load,
    make_roi,
    polygon_roi,
    supervisely,
    via,
    write_rois,
)
from format_helpers import write_panoptic as panoptic
from helpers import blobs, paletted, photo, random_labels, write
from PIL import Image

SHAPE = (60, 80)
# Never give an old RENDERER a new digest: raise the reader's number, and replace both here.
DIGESTS = {
    "label_image 1": "dc1f22f6986ae51f",
    "mask_files 2": "d2bd242406e27c7e",
    "voc 2": "c49be2addac21eec",
    "voc_xml 2": "3cbfdabedcbb111c",
    "csv 2": "98a7563df654d166",
    "labelme 3": "ce2e74c763a1c441",
    "via 2": "d09240b44888fdea",
    "coco 3": "cf3d5a7887214c99",
    "yolo 2": "44dcce7cb3e991d0",
    "geojson 1": "f4670e173bc8000a",
    "supervisely 1": "aa88ece64e91d4ef",
    "imagej 1": "ec5e88c1ac177b88",
    "panoptic 1": "da241fdb677d64b7",
    "cityscapes 1": "4024f80f16d172ec",
}


def outline(rng):
    """Seven corners around a point, which may reach past the edge. None lies on a pixel's centre or border."""
    angles = (np.arange(7) + rng.rand(7)) * 2 * np.pi / 7
    return rng.uniform(5, 55, 2) + np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(6, 20, (7, 1))


def write_label_image(folder, rng):
    write(folder / "masks/a.png", paletted(random_labels(rng, SHAPE, 4)))
    write(folder / "names/a.txt", "_background_\ncat1\ndog\n__ignore__\ncat2\ndog-5")
    return {"annotations": "masks/{stem}.png", "names": "names/{stem}.txt", "split_parts": True}


def write_mask_files(folder, rng):
    for index, mask in enumerate(blobs(rng, SHAPE, 3).transpose(2, 0, 1)):
        write(folder / f"masks/a_cat{index}.png", [mask, mask * np.uint8(7), paletted(mask * np.uint8(2))][index])
    write(folder / "masks/a_dog.png", np.zeros(SHAPE, np.uint8))
    return {"annotations": "masks/{stem}_*.png"}


def write_voc(folder, rng):
    objects = random_labels(rng, SHAPE, 4)
    objects[30] = 255
    write(folder / "objects/a.png", paletted(objects))
    write(folder / "classes/a.png", paletted(np.where((objects > 2) & (objects < 255), objects - 2, objects)))
    return {"annotations": "objects/{stem}.png", "class_images": "classes/{stem}.png"}


def write_voc_xml(folder, rng):
    keys = annotate(folder, "voc_xml", shape=SHAPE, boxes=[(1, 2, 3, 4), (5, 6, 7, 8)])
    text = (folder / "xml/a.xml").read_text()
    write(folder / "xml/a.xml", text.replace(">3<", ">20.5<").replace(">4<", ">61<").replace(">5<", ">30.49<"))
    return keys


def write_csv(folder, rng):
    write(folder / "a.csv", "f,c,r\na,cat,1 3 58 5 200 130\na,dog,4790 11 70 2\na,dog,")
    return {"annotations": "a.csv", "columns": {"image": "f", "class": "c", "rle": "r"}}


def write_labelme(folder, rng):
    """Slanted edges and curves are Pillow's to draw. They change with its version, which is in the key."""
    file = io.BytesIO()
    Image.fromarray(blobs(rng, (9, 12), 1)[:, :, 0]).save(file, "PNG")
    shapes = [
        {"points": [[3, 4], [30, 4], [30, 20], [15, 20], [15, 70], [3, 70]], "group_id": 0},
        {"points": [[70.6, 30.2], [50.4, 10.7]], "shape_type": "rectangle", "group_id": 0},
        {"points": [[20, 40], [60, 40]], "shape_type": "line"},
        {"points": [[40.5, 20.6], [52, 29]], "shape_type": "mask", "mask": base64.b64encode(file.getvalue()).decode()},
        {"points": [[1, 1], [5, 5]]},
    ]
    dump(folder / "json/a.json", labelme([{"label": "cat", **shape} for shape in shapes], shape=SHAPE))
    return {"annotations": "json"}


def write_via(folder, rng):
    polygons = [dict(zip(("all_points_x", "all_points_y"), outline(rng).T.tolist())) for _ in range(4)]
    shapes = [
        *({"name": "polygon", **polygon} for polygon in polygons),
        {"name": "rect", "x": 3.5, "y": 50.2, "width": 10, "height": 20},
        {"name": "circle", "cx": 30.3, "cy": 20.1, "r": 7.7},
        {"name": "ellipse", "cx": 50.3, "cy": 30.1, "rx": 17.7, "ry": 6.1, "theta": 0.5},
        {"name": "point", "cx": 1, "cy": 1},
    ]
    return {"annotations": dump(folder / "via.json", via([(shape, {"kind": "cat"}) for shape in shapes])).name}


def write_coco(folder, rng):
    rle = pycocotools.mask.encode(np.asfortranarray(blobs(rng, SHAPE, 1)[:, :, 0], np.uint8))
    entries = [
        {"segmentation": [outline(rng).ravel().tolist(), outline(rng).ravel().tolist(), [1, 1, 2, 2]]},
        {"segmentation": {"size": SHAPE, "counts": rle["counts"].decode()}, "iscrowd": 1},
        {"segmentation": {"size": SHAPE, "counts": [100, 90, 4610]}, "category_id": 20},
        {"bbox": [5.5, 6.2, 20, 9.9]},
    ]
    return {
        "annotations": dump(folder / "coco.json", coco(entries, shape=SHAPE)).name,
        "boxes_as_masks": True,
        "crowds": "ignore",
    }


def write_yolo(folder, rng):
    rows = [[index % 2, *(outline(rng) / SHAPE[::-1]).clip(0, 1).ravel().tolist()] for index in range(4)]
    write(folder / "labels/a.txt", "\n".join(" ".join(map(str, row)) for row in [*rows, [1, 0.5, 0.4, 0.21, 0.3]]))
    return {"annotations": "labels/{stem}.txt", "boxes_as_masks": True}


def write_geojson(folder, rng):
    rings = [outline(rng).tolist() for _ in range(4)]
    features = [feature(rings[:2]), feature([rings[2:3], rings[3:]], "MultiPolygon"), feature([1, 1], "Point")]
    dump(folder / "a.geojson", features)
    return {"annotations": "{stem}.geojson", "classes": ["cat"]}


def write_supervisely(folder, rng):
    shapes = [{"exterior": outline(rng).tolist(), "interior": [outline(rng).tolist()]} for _ in range(3)]
    dump(folder / "ann/a.json", supervisely([{"classTitle": "cat", "points": shape} for shape in shapes], SHAPE))
    return {"annotations": "ann"}


def write_imagej(folder, rng):
    box = {"left": 3, "top": 5, "right": 30, "bottom": 21}
    rois = [polygon_roi(outline(rng)), make_roi("OVAL", **box), make_roi("RECT", rounded_rect_arc_size=9, **box)]
    write_rois(folder / "a.zip", [*rois, make_roi("LINE")])
    return {"annotations": "{stem}.zip", "classes": ["cat"]}


def write_panoptic(folder, rng):
    segments = [{"id": 300 * n, "category_id": [10, 20, 99][n % 3], "iscrowd": n == 4} for n in range(1, 7)]
    return {"annotations": panoptic(folder, random_labels(rng, SHAPE, 5).astype(int) * 300, segments).name}


def write_cityscapes(folder, rng):
    write(folder / "ids/a.png", np.array([7, 26000, 26001, 24, 29000, 33002], np.uint16)[random_labels(rng, SHAPE, 5)])
    return {"annotations": "ids/{stem}.png", "classes": None}


@pytest.mark.parametrize("kind", [*FORMATS, "cityscapes"])
def test_output_changes_only_with_the_renderer(tmp_path, kind):
    write(tmp_path / "images/a.png", photo(SHAPE))
    dataset = load(tmp_path, kind, **globals()[f"write_{kind}"](tmp_path, np.random.RandomState(1)))
    record = dataset.image_info[0]["annotation"]
    instances, notes, values, zero_label = record.render()
    stored = [instances.class_ids.tolist(), instances.labels, [note.code for note in notes], list(values), zero_label]
    digest = hashlib.sha256(repr(stored).encode() + instances.to_dense().tobytes()).hexdigest()[:16]
    assert len(instances) > 1
    assert (record.RENDERER, digest) in DIGESTS.items()
