"""From a network's outputs to instances and to AP, and `convert`; each beside the usual way, on one core.

It needs hotcoco, supervision and a host: pixellib's, as in .ci/hosts/current.txt. With faster-coco-eval, it also times
that library's matcher on our instances.

python tools/bench_predictions.py
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import io
import json
import shutil
import tempfile
from pathlib import Path

import hotcoco
import numpy as np
import pycocotools.mask
import scenes
import supervision
import timing
from PIL import Image
from pixellib.instance.mask_rcnn import MaskRCNN
from scipy import ndimage
from timing import ms, versus

import mrcnn_fastmask as fm
from mrcnn_fastmask.cache import entry
from mrcnn_fastmask.dataset.view import SourceDataset
from mrcnn_fastmask.formats import coco
from mrcnn_fastmask.matterport.detector import Output, unmolded
from mrcnn_fastmask.matterport.trainer import Trainer
from mrcnn_fastmask.sources.predicted import Predicted, packed
from mrcnn_fastmask.sources.user import as_source

GOALS = {"instances": (5, 10, 50, 10), "ap": (3, 10, 50, 10), "convert": (3, 5, 20, 5)}
IMAGES = (20, 4, 2, 2)  # of each scene


def network_output(instances: fm.Instances, rng: np.random.RandomState) -> Output:
    """Of a good network: each object's box, a little off, and its mask, blurred."""
    placement, count = Trainer({}, fill_in=True).resize.placement(instances.shape), len(instances)
    boxes = instances.boxes * placement.scale + np.tile(placement.window[:2], 2) + rng.uniform(-1, 1, (count, 4))
    boxes = boxes.clip(np.tile(placement.window[:2], 2), np.tile(placement.window[2:], 2))
    detections = np.column_stack([(boxes - (0, 0, 1, 1)) / 1023, instances.class_ids, rng.rand(count)])
    small = [Image.fromarray(crop.astype(np.float32)).resize((28, 28), Image.BILINEAR) for crop in instances.crops]
    masks = ndimage.gaussian_filter(np.array(small), (0, 0.7, 0.7))[..., None].repeat(len(scenes.CLASSES) + 1, axis=3)
    return Output(
        detections.astype(np.float32), masks, (*instances.shape, 3), (1024, 1024, 3), np.array(placement.window)
    )


def rows(number: int, segmentations: list, class_ids: np.ndarray, scores: np.ndarray) -> list[dict]:
    return [
        {"image_id": number, "category_id": int(class_id), "score": float(score), "segmentation": rle}
        for rle, class_id, score in zip(segmentations, class_ids, scores)
    ]


def ap_by(library: object, truth: object, found: list[dict], evaluator: str = "COCOeval") -> float:
    """Of masks alone."""
    with contextlib.redirect_stdout(io.StringIO()):
        run = getattr(library, evaluator)(truth, truth.loadRes(found), "segm")
        run.evaluate()
        run.accumulate()
        run.summarize()
    return run.stats[0]


def usual_ap(truth: hotcoco.COCO, outputs: list[Output]) -> float:
    found = []
    for number, output in enumerate(outputs, 1):
        _, class_ids, scores, masks = MaskRCNN.unmold_detections(None, *output)
        encoded = pycocotools.mask.encode(np.asfortranarray(masks.view(np.uint8)))
        found += rows(number, [{**rle, "counts": rle["counts"].decode()} for rle in encoded], class_ids, scores)
    return ap_by(hotcoco, truth, [row for row in found if pycocotools.mask.area(row["segmentation"])])  # as we do


def our_ap(dataset: fm.FastMaskDataset, outputs: list[Output]) -> float:
    """As `predict` holds them, and with the labels read from the cache."""
    source = as_source(dataset)
    found = Predicted(source, source.classes, [packed(unmolded(output)[0]) for output in outputs], ())
    return fm.evaluate(dataset, SourceDataset(found, dataset), 100).mask_ap


def by_their_matcher(library: object, dataset: fm.FastMaskDataset, outputs: list[Output]) -> None:
    """The AP of masks and of boxes from the same inputs as ours, but no confusion matrix and no disagreements."""
    found, labels, images = [], [], []
    for index, output in enumerate(outputs):
        detections = entry.decode(packed(unmolded(output)[0])).instances
        for side, instances in ((found, detections), (labels, dataset.load_instances(index))):
            scores = np.ones(len(instances)) if instances.scores is None else instances.scores
            own = rows(index + 1, coco._rles(instances), instances.class_ids, scores)
            for row, (y1, x1, y2, x2), area in zip(own, instances.boxes.tolist(), instances.areas.tolist()):
                side.append(
                    {**row, "id": len(side) + 1, "bbox": [x1, y1, x2 - x1, y2 - y1], "area": area, "iscrowd": 0}
                )
        images.append({"id": index + 1, "height": output.shape[0], "width": output.shape[1]})
    categories = [{"id": key, "name": name} for key, name in enumerate(scenes.CLASSES, 1)]
    truth, results = (
        library.COCO({"images": images, "categories": categories, "annotations": side}) for side in (labels, found)
    )
    for kind in ("segm", "bbox"):
        run = library.COCOeval_faster(truth, results, kind, print_function=lambda *words: None)
        run.evaluate()
        run.accumulate()


def as_polygons(folder: Path, kind: scenes.Kind, count: int) -> Path:
    """The scene's photos with a COCO file of polygons."""
    rng, names = np.random.RandomState(1), sorted(path.name for path in (folder / "images").iterdir())
    images = [{"id": n, "file_name": name, "height": kind.height, "width": kind.width} for n, name in enumerate(names)]
    shapes = [(n, points) for n in range(count) for points in scenes.polygons(kind, rng)]
    annotations = [
        {
            "id": key,
            "image_id": n,
            "category_id": 1 + key % 3,
            "segmentation": [points.ravel().tolist()],
            "iscrowd": 0,
            "bbox": [*points.min(axis=0), *np.ptp(points, axis=0)],
            "area": 1,
        }
        for key, (n, points) in enumerate(shapes, 1)
    ]
    categories = [{"id": key, "name": name} for key, name in enumerate(scenes.CLASSES, 1)]
    (folder / "coco.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    (folder / "coco.yaml").write_text("format: coco\nimages: images\nannotations: coco.json\n")
    return folder / "coco.yaml"


def usual_convert(folder: Path, out: Path, kind: str) -> None:
    shutil.rmtree(out, ignore_errors=True)
    if kind == "yolo":
        dataset = supervision.DetectionDataset.from_coco(str(folder / "images"), str(folder / "coco.json"), True)
        dataset.as_yolo(str(out / "images"), str(out / "labels"), str(out / "data.yaml"))
        return
    annotations = {}
    for path in sorted((folder / "images").iterdir()):  # it has no reader of label images
        values = np.asarray(Image.open(folder / f"masks/{path.stem}.png"))
        masks = values == np.unique(values)[1:, None, None]
        class_ids = np.zeros(len(masks), int)
        annotations[str(path)] = supervision.Detections(supervision.mask_to_xyxy(masks), masks, class_id=class_ids)
    dataset = supervision.DetectionDataset(list(scenes.CLASSES), list(annotations), annotations)
    dataset.as_coco(str(out / "images"), str(out / "coco.json"))


def our_convert(config: Path, out: Path, kind: str) -> None:
    """With a cold cache."""
    shutil.rmtree(out, ignore_errors=True)
    fm.save(fm.load_dataset(config, cache_dir=out / "cache"), out / "saved", kind)


def main() -> None:
    timing.describe_machine("supervision")
    peer = importlib.util.find_spec("faster_coco_eval") and importlib.import_module("faster_coco_eval")
    row = timing.table("For one image", ["Work", "Scene", "The usual way", "Ours", "Gain"])
    with tempfile.TemporaryDirectory() as scratch, timing.cores(1):
        for at, (kind, count) in enumerate(zip(scenes.KINDS, IMAGES)):
            config, out = scenes.write_set(Path(scratch, str(at)), [kind] * count), Path(scratch, "out")
            dataset, rng = fm.load_dataset(config, cache_dir=Path(scratch, "cache")), np.random.RandomState(0)
            outputs = [network_output(dataset.load_instances(index), rng) for index in range(count)]
            labels = str(Path(fm.save(dataset, config.parent / "saved", "coco").config).with_name("annotations.json"))
            usual = functools.partial(usual_ap, hotcoco.COCO(labels), outputs)
            assert abs(usual() - our_ap(dataset, outputs)) < 1e-6
            races = {
                "To instances": (
                    "instances",
                    lambda outputs=outputs: [MaskRCNN.unmold_detections(None, *output)[0] for output in outputs],
                    lambda outputs=outputs: [unmolded(output)[1] for output in outputs],
                ),
                "To AP": ("ap", usual, functools.partial(our_ap, dataset, outputs)),
                **{
                    title: (
                        "convert",
                        functools.partial(usual_convert, config.parent, out, to),
                        functools.partial(our_convert, source, out, to),
                    )
                    for title, source, to in (
                        ("COCO to YOLO", as_polygons(config.parent, kind, count), "yolo"),
                        ("Label images to COCO", config, "coco"),
                    )
                },
            }
            if peer:
                races["To AP, with faster-coco-eval's matcher"] = (
                    "ap",
                    usual,
                    functools.partial(by_their_matcher, peer, dataset, outputs),
                )
            for title, (goal, theirs, ours) in races.items():
                times = timing.race({"theirs": theirs, "ours": ours}, rounds=3)
                row(
                    title,
                    kind,
                    *(ms(time / count) for time in times.values()),
                    versus(*times.values(), GOALS[goal][at]),
                )


if __name__ == "__main__":
    main()
