"""Each annotation format beside the dense loader that its users run today, on one core.

    python tools/bench_formats.py [--coco-images 100000]

It needs the packages of .ci/hosts/tools.txt. The rivals do what matterport's balloon, nucleus and COCO samples,
labelme, Ultralytics, panopticapi and Detectron2's Cityscapes loader do, with the same libraries. Supervisely is read by
its SDK, GeoJSON by rasterio, and ImageJ's ROIs by roifile and scikit-image; for the other formats they are the obvious
NumPy. Annotations that those loaders hold in memory are parsed beforehand. Each timing of dense masks includes one read
of them.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pycocotools.mask
import roifile
import scenes
import skimage.draw
import skimage.io
import supervisely as sly
import timing
import yaml
from bench_masks import read_once
from PIL import Image, ImageDraw
from rasterio.features import rasterize
from timing import ms, versus

import mrcnn_fastmask as fm
from mrcnn_fastmask.sources.user import as_source

DRAWN = ("via", "coco", "labelme", "yolo", "voc_xml", "csv")


def dump(path: Path, document) -> str:
    path.write_text(json.dumps(document))
    return path.name


def via(folder, kind, shapes):
    regions = [
        {"shape_attributes": {"name": "polygon", "all_points_x": x, "all_points_y": y}}
        for x, y in (s.T.round().tolist() for s in shapes)
    ]

    def load():
        masks = np.zeros((kind.height, kind.width, len(regions)), np.uint8)
        for index, shape in enumerate(region["shape_attributes"] for region in regions):
            masks[(*skimage.draw.polygon(shape["all_points_y"], shape["all_points_x"]), index)] = 1
        return masks.astype(bool)

    return {"annotations": dump(folder / "via.json", {"a": {"filename": "a.jpg", "regions": regions}})}, load


def decoded(polygons, kind):
    rles = (pycocotools.mask.merge(pycocotools.mask.frPyObjects([p], kind.height, kind.width)) for p in polygons)
    return np.stack([mask for mask in map(pycocotools.mask.decode, rles) if mask.max()], axis=2).astype(bool)


def coco(folder, kind, shapes):
    polygons = [shape.ravel().tolist() for shape in shapes]
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "height": kind.height, "width": kind.width}],
        "categories": [{"id": 1, "name": "thing"}],
        "annotations": [{"image_id": 1, "category_id": 1, "segmentation": [polygon]} for polygon in polygons],
    }
    return {"annotations": dump(folder / "coco.json", document)}, lambda: decoded(polygons, kind)


def yolo(folder, kind, shapes):
    np.savetxt(folder / "a.txt", [[0, *(shape / kind[:2]).ravel()] for shape in shapes], "%g")

    def load():
        rows = [np.array(line.split()[1:], float) for line in (folder / "a.txt").read_text().splitlines()]
        return fill_poly([row.reshape(-1, 2) * kind[:2] for row in rows], kind)

    return {"annotations": "{stem}.txt"}, load


def fill_poly(outlines, kind):
    """A plane for each, in the memory order that is quickest to fill and to read."""
    masks = np.zeros((len(outlines), kind.height, kind.width), np.uint8)
    for mask, outline in zip(masks, outlines):
        cv2.fillPoly(mask, [np.array(outline, np.int32)], 1)
    return masks.view(bool).transpose(1, 2, 0)


def supervisely(folder, kind, shapes):
    thing = sly.ObjClass("thing", sly.Polygon)
    outlines = (sly.Polygon([sly.PointLocation(y, x) for x, y in shape.round().tolist()]) for shape in shapes)
    dump(
        folder / "a.jpg.json",
        sly.Annotation(kind[1::-1], [sly.Label(outline, thing) for outline in outlines]).to_json(),
    )
    meta = sly.ProjectMeta([thing])

    def load():
        found = sly.Annotation.load_json_file(str(folder / "a.jpg.json"), meta).labels
        masks = np.zeros((len(found), kind.height, kind.width), np.uint8)
        for mask, label in zip(masks, found):
            label.geometry.draw(mask, 1)
        return masks.transpose(1, 2, 0)

    return {"annotations": "{name}.json"}, load


def geojson(folder, kind, shapes):
    rings = ([*shape.round(2).tolist(), shape[0].round(2).tolist()] for shape in shapes)
    dump(
        folder / "a.geojson", [{"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [r]}} for r in rings]
    )

    def load():
        found = json.loads((folder / "a.geojson").read_text())
        return np.stack([rasterize([f["geometry"]], kind[1::-1], dtype="uint8") for f in found]).transpose(1, 2, 0)

    return {"annotations": "{stem}.geojson"}, load


def imagej(folder, kind, shapes):
    roifile.roiwrite(folder / "a.zip", [roifile.ImagejRoi.frompoints(shape.round().astype(int)) for shape in shapes])

    def load():
        found = [roi.coordinates() for roi in roifile.roiread(folder / "a.zip")]
        masks = np.zeros((len(found), kind.height, kind.width), bool)
        for mask, outline in zip(masks, found):
            mask[skimage.draw.polygon(outline[:, 1], outline[:, 0], mask.shape)] = True
        return masks.transpose(1, 2, 0)

    return {"annotations": "{stem}.zip"}, load


def instance_ids(kind, shapes):
    surface = Image.new("I", kind[:2], 7)
    for number, shape in enumerate(shapes):
        ImageDraw.Draw(surface).polygon(shape.ravel().tolist(), fill=26000 + number)
    return np.asarray(surface)


def cityscapes(folder, kind, shapes):
    Image.fromarray(instance_ids(kind, shapes).astype(np.uint16)).save(folder / "a.png")

    def load():
        ids = np.asarray(Image.open(folder / "a.png"))
        values = np.unique(ids)
        return (ids == values[values >= 24, None, None]).transpose(1, 2, 0)

    return {"annotations": "{stem}.png", "aliases": {"car": "thing"}}, load


def panoptic(folder, kind, shapes):
    ids = instance_ids(kind, shapes)
    (folder / "p").mkdir()
    Image.fromarray(np.dstack([ids >> shift & 255 for shift in (0, 8, 16)]).astype(np.uint8)).save(folder / "p/a.png")
    segments = [{"id": value, "category_id": 1 if value > 7 else 2} for value in np.unique(ids).tolist()]
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "height": kind.height, "width": kind.width}],
        "categories": [{"id": 1, "name": "thing", "isthing": 1}, {"id": 2, "name": "road", "isthing": 0}],
        "annotations": [{"image_id": 1, "file_name": "a.png", "segments_info": segments}],
    }

    def load():
        colours = np.asarray(Image.open(folder / "p/a.png"), np.int32)
        ids = colours[:, :, 0] + 256 * colours[:, :, 1] + 256 * 256 * colours[:, :, 2]
        things = np.array([segment["id"] for segment in segments if segment["category_id"] == 1], np.int32)
        return (ids == things[:, None, None]).transpose(1, 2, 0)

    return {"annotations": dump(folder / "p.json", document)}, load


def labelme(folder, kind, shapes):
    dump(
        folder / "a.json", {"imagePath": "a.jpg", "shapes": [{"label": "thing", "points": s.tolist()} for s in shapes]}
    )

    def load():
        classes, instances = np.zeros((2, kind.height, kind.width), np.int32)
        for value, shape in enumerate(json.loads((folder / "a.json").read_text())["shapes"], 1):
            surface = Image.fromarray(np.zeros(classes.shape, np.uint8)).copy()
            ImageDraw.Draw(surface).polygon(list(map(tuple, shape["points"])), fill=1, outline=1)
            inside = np.array(surface, bool)
            classes[inside], instances[inside] = 1, value
        return instances[:, :, None] == np.arange(1, len(shapes) + 1, dtype=np.int32)

    return {"annotations": "a.json"}, load


def boxes_of(shapes):
    return [np.concatenate([shape.min(axis=0), shape.max(axis=0)]).astype(int).tolist() for shape in shapes]


def filled(boxes, kind):
    masks = np.zeros((kind.height, kind.width, len(boxes)), np.uint8)
    for index, (x1, y1, x2, y2) in enumerate(boxes):
        masks[y1:y2, x1:x2, index] = 1
    return masks


def voc_xml(folder, kind, shapes):
    tags = ("xmin", "ymin", "xmax", "ymax")
    boxes = ("".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box)) for box in boxes_of(shapes))
    objects = "".join(f"<object><name>thing</name><bndbox>{box}</bndbox></object>" for box in boxes)
    (folder / "a.xml").write_text(f"<annotation>{objects}</annotation>")

    def load():
        found = ElementTree.parse(folder / "a.xml").findall(".//bndbox")
        return filled([[int(box.findtext(tag)) for tag in tags] for box in found], kind)

    return {"annotations": "{stem}.xml"}, load


def csv(folder, kind, shapes):
    boxes = boxes_of(shapes)
    (folder / "a.csv").write_text("\n".join(["file,a,b,c,d", *("a,{},{},{},{}".format(*box) for box in boxes)]))
    return {"annotations": "a.csv", "columns": {"image": "file", "box": list("abcd")}}, lambda: filled(boxes, kind)


def mask_files(folder, kind, shapes):
    (folder / "a").mkdir()
    for index, shape in enumerate(shapes):
        surface = Image.new("L", kind[:2])
        ImageDraw.Draw(surface).polygon(shape.ravel().tolist(), fill=255)
        surface.save(folder / f"a/{index}.png")

    def load():
        return np.stack([skimage.io.imread(str(path)).astype(bool) for path in (folder / "a").iterdir()], axis=-1)

    return {"annotations": "{stem}/*.png"}, load


def voc(folder, kind, shapes):
    objects = scenes.label_image(kind, shapes[:254])
    objects.save(folder / "objects.png")
    Image.fromarray(np.asarray(objects).clip(max=1)).save(folder / "classes.png")

    def load():
        labels, classes = (np.asarray(Image.open(folder / name)) for name in ("objects.png", "classes.png"))
        values, first = np.unique(labels, return_index=True)
        assert classes.ravel()[first[1:]].all()
        return labels[:, :, None] == values[1:]

    return {"annotations": "objects.png", "class_images": "classes.png"}, load


def loads(top: Path) -> None:
    kinds = scenes.KINDS[:3]
    row = timing.table(
        "Ours, and its gain over the loader: warm `load_mask` / warm `load_instances` / cold", ["Format", *kinds]
    )
    for make in (
        via,
        coco,
        labelme,
        yolo,
        voc_xml,
        csv,
        mask_files,
        voc,
        panoptic,
        cityscapes,
        geojson,
        supervisely,
        imagej,
    ):
        cells = []
        for kind in kinds:
            folder, rng = top / f"{make.__name__} {kind}", np.random.RandomState(2)
            folder.mkdir()
            Image.new("RGB", kind[:2]).save(folder / "a.jpg")
            keys, load = make(folder, kind, scenes.polygons(kind, rng))
            keys.update(format=make.__name__, classes=["thing"], images="a.jpg")
            (folder / "c.yaml").write_text(yaml.safe_dump(keys))
            dataset = fm.load_dataset(folder / "c.yaml", cache_dir=folder / "cache")
            time.sleep(0.15)
            jobs = {
                "theirs": lambda load=load: read_once(load()),
                "cold": lambda d=dataset: (as_source(d).discard(0), d.load_instances(0)),
                "warm": lambda d=dataset: read_once(d.load_mask(0)[0]),
                "compact": lambda d=dataset: d.load_instances(0),
            }
            t = timing.race(jobs, rounds=2, budget=0.04)
            goal = 2 if make.__name__ in DRAWN and kind.objects >= 20 else 1
            cells.append(
                f"{ms(t['warm'])}, {versus(t['theirs'], t['warm'], 10)} / "
                f"{ms(t['compact'])}, {versus(t['theirs'], t['compact'], 10)} / "
                f"{ms(t['cold'])}, {versus(t['theirs'], t['cold'], goal)}"
            )
        row(f"`{make.__name__}`", *cells)


def registration(folder: Path, count: int) -> None:
    rng = np.random.RandomState(0)
    (folder / "images").mkdir()
    for number in range(count):
        (folder / f"images/{number:012}.jpg").touch()
    outlines = [(rng.rand(2 * rng.randint(6, 45)) * 480).round(2).tolist() for _ in range(1000)]
    common = {"area": 702.1057, "iscrowd": 0, "bbox": [473.07, 395.93, 38.65, 28.67]}
    document = {
        "images": [{"id": n, "file_name": f"{n:012}.jpg", "height": 480, "width": 640} for n in range(count)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": n % 80, "segmentation": [outlines[n % 1000]], **common}
            for n, image in enumerate(rng.randint(count, size=7 * count).tolist())
        ],
        "categories": [{"id": n, "name": f"class {n}"} for n in range(80)],
    }
    (folder / "c.yaml").write_text(f"format: coco\nimages: images\nannotations: {dump(folder / 'coco.json', document)}")
    script = (
        "import time, mrcnn_fastmask as fm, pycocotools.coco as theirs; fm.load_dataset; start = time.perf_counter();"
        "kept = {}; print(time.perf_counter() - start, open('/proc/self/status').read().split('VmRSS:')[1].split()[0])"
    )
    ours, theirs = (
        list(map(float, subprocess.check_output([sys.executable, "-c", script.format(call)], cwd=folder).split()[-2:]))
        for call in ("fm.load_dataset('c.yaml')", "theirs.COCO('coco.json')")
    )
    row = timing.table(
        f"Registering {count:,} COCO images with {7 * count:,} annotations", ["", "Ours", "`COCO`", "Gain"]
    )
    row("Time", f"{ours[0]:.1f} s", f"{theirs[0]:.1f} s", versus(theirs[0], ours[0], 3))
    row("Memory afterwards", f"{ours[1] / 1024:,.0f} MB", f"{theirs[1] / 1024:,.0f} MB", versus(theirs[1], ours[1], 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coco-images", type=int, default=100_000, help="0 skips registration")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    timing.describe_machine()
    with tempfile.TemporaryDirectory() as folder, timing.cores(1):
        loads(Path(folder))
        if args.coco_images:
            registration(Path(folder), args.coco_images)


if __name__ == "__main__":
    main()
