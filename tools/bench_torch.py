"""torchvision's Mask R-CNN on our loader, beside the two ways that torchvision teaches.

On one core: loading, resizing and mask targets; and a forward pass of a network that costs next to nothing.
On a GPU also: training the real network, both ways.

python tools/bench_torch.py [--only cpu|gpu] [--steps 20]
"""

from __future__ import annotations

import argparse
import functools
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import pycocotools.mask
import scenes
import timing
import torch
from PIL import Image
from timing import ms, versus
from torchvision.models import detection
from torchvision.models.detection import faster_rcnn, mask_rcnn, roi_heads
from torchvision.ops import MultiScaleRoIAlign, masks_to_boxes
from torchvision.transforms.functional import pil_to_tensor

import mrcnn_fastmask as fm
from mrcnn_fastmask import pytorch

NUM_CLASSES, ROIS, BATCH_SIZE = len(scenes.CLASSES) + 1, 128, 2
GOALS = {"targets": (7, 15, 100, 12), "forward": (2, 4, 40, 6)}


class Usual(torch.utils.data.Dataset):
    """One scene, read as the tutorial reads label images, or as the references read COCO's polygons."""

    def __init__(self, folder: Path, kind: scenes.Kind, way: str, length: int = 1) -> None:
        rng = np.random.RandomState(0)
        scenes.photo(kind, rng)  # as write_set draws them
        self.polygons = scenes.polygons(kind, rng)
        self.folder, self.kind, self.way, self.length = folder, kind, way, length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[torch.Tensor, dict]:
        image = pil_to_tensor(Image.open(self.folder / "images/000000.jpg")).float().div_(255)
        masks, boxes = self.of_label_image() if self.way == "tutorial" else self.of_polygons()
        kept = (boxes[:, 2:] > boxes[:, :2]).all(dim=1)
        masks, boxes = (masks, boxes) if kept.all() else (masks[kept], boxes[kept])
        return image, {"boxes": boxes, "masks": masks, "labels": torch.ones(len(boxes), dtype=torch.int64)}

    def of_label_image(self) -> tuple[torch.Tensor, torch.Tensor]:
        values = np.array(Image.open(self.folder / "masks/000000.png"))
        labels = torch.from_numpy(values if values.dtype == np.uint8 else values.astype(np.int16))
        masks = (labels == labels.unique()[1:, None, None]).to(torch.uint8)
        return masks, masks_to_boxes(masks)

    def of_polygons(self) -> tuple[torch.Tensor, torch.Tensor]:
        planes = []
        for points in self.polygons:
            runs = pycocotools.mask.frPyObjects([points.ravel().tolist()], self.kind.height, self.kind.width)
            planes.append(torch.as_tensor(pycocotools.mask.decode(runs)).any(dim=2))
        boxes = np.array([[*points.min(axis=0), *points.max(axis=0)] for points in self.polygons], np.float32)
        return torch.stack(planes), torch.from_numpy(boxes)


def trivial_network() -> detection.MaskRCNN:
    """The published resize and sampling around next to no weights."""
    torch.manual_seed(0)
    backbone = torch.nn.Conv2d(3, 2, 1, stride=32)
    backbone.out_channels = 2
    return detection.MaskRCNN(
        backbone,
        rpn_anchor_generator=detection.anchor_utils.AnchorGenerator(((64, 256),), ((1.0,),)),
        rpn_pre_nms_top_n_train=300,
        box_roi_pool=MultiScaleRoIAlign(["0"], 2, 1),
        box_head=faster_rcnn.TwoMLPHead(8, 4),
        box_predictor=faster_rcnn.FastRCNNPredictor(4, NUM_CLASSES),
        mask_roi_pool=MultiScaleRoIAlign(["0"], 14, 1),
        mask_head=torch.nn.Identity(),
        mask_predictor=mask_rcnn.MaskRCNNPredictor(2, 2, NUM_CLASSES),
    )


def mask_targets(model: detection.MaskRCNN, items: torch.utils.data.Dataset) -> None:
    """For RoIs that lie about the boxes, as positive proposals do."""
    _, target = model.transform.resize(*items[0])
    matches = torch.arange(ROIS) % len(target["boxes"])
    boxes = target["boxes"][matches]
    jitter = torch.rand((ROIS, 4), generator=torch.Generator().manual_seed(0)) * 0.2 - 0.1
    roi_heads.project_masks_on_boxes(
        target["masks"], boxes + jitter * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2), matches, 28
    )


def forward(model: detection.MaskRCNN, items: torch.utils.data.Dataset) -> None:
    image, target = items[0]
    torch.manual_seed(0)
    model([image], [target])


def on_one_core(folders: dict[scenes.Kind, Path]) -> None:
    import cv2

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    stock, ours = trivial_network(), fm.accelerate(trivial_network())
    for name, job in (("targets", mask_targets), ("forward", forward)):
        title = "Load, resize and mask targets" if name == "targets" else "A forward pass of a trivial network"
        row = timing.table(title, ["Scene", "Tutorial", "References", "Ours", "Gain", "Without `model=`"])
        for (kind, folder), goal in zip(folders.items(), GOALS[name]):
            dataset = fm.load_dataset(folder / "dataset.yaml")
            jobs = {way: functools.partial(job, stock, Usual(folder, kind, way)) for way in ("tutorial", "references")}
            for way, model in (("ours", ours), ("unsized", None)):
                jobs[way] = functools.partial(job, ours, pytorch.loader(dataset, model=model).dataset)
            with timing.cores(1):
                times = timing.race(jobs)
            best = min(times["tutorial"], times["references"])
            row(
                kind,
                *map(ms, list(times.values())[:3]),
                versus(best, times["ours"], goal),
                versus(best, times["unsized"]),
            )


def as_lists(items: list) -> tuple:
    return tuple(zip(*items))


def train(model: detection.MaskRCNN, loader: torch.utils.data.DataLoader, steps: int) -> tuple[float, float, float]:
    """Images a second, the share of the time in which the GPU ran a kernel, and its peak memory in GB."""
    optimizer, batches = torch.optim.SGD(model.parameters(), 0), iter(loader)

    def run(count: int) -> float:
        start = time.perf_counter()
        for images, targets in itertools.islice(batches, count):
            targets = [{key: value.to("cuda") for key, value in target.items()} for target in targets]
            sum(model([image.to("cuda") for image in images], targets).values()).backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    run(max(2, 2 * loader.num_workers))  # and what the workers had ready
    torch.cuda.reset_peak_memory_stats()
    step = run(steps)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run(2)
    kernels = (event for event in profile.events() if event.device_type.name == "CUDA" and "Memcpy" not in event.name)
    busy = sum(event.time_range.elapsed_us() for event in kernels) / 2e6
    return BATCH_SIZE / step, busy / step, torch.cuda.max_memory_allocated() / 1e9


def on_the_gpu(folders: dict[scenes.Kind, Path], steps: int) -> None:
    model = detection.maskrcnn_resnet50_fpn(weights_backbone=None, num_classes=NUM_CLASSES).cuda()
    ours = fm.accelerate(detection.maskrcnn_resnet50_fpn(weights_backbone=None, num_classes=NUM_CLASSES).cuda())
    ours.load_state_dict(model.state_dict())
    columns = ["Scene", "Workers", "Images/s, stock", "ours", "Gain", "GPU busy, stock", "ours", "GB, stock", "ours"]
    row = timing.table(f"Training on {torch.cuda.get_device_name()}", columns)
    length = BATCH_SIZE * (steps + 20)
    for kind, folder in folders.items():
        usual = [Usual(folder, kind, way, length) for way in ("tutorial", "references")]
        quicker = min(usual, key=lambda items: timing.seconds(lambda: items[0]))
        dataset = fm.subset(fm.load_dataset(folder / "dataset.yaml"), [0] * length)
        for workers in (0, 2, 8):
            options = {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}
            theirs = train(
                model, torch.utils.data.DataLoader(quicker, BATCH_SIZE, collate_fn=as_lists, **options), steps
            )
            mine = train(ours, pytorch.loader(dataset, BATCH_SIZE, model=ours, **options), steps)
            rates, shares, peaks = zip(theirs, mine)
            gain = versus(mine[0], theirs[0], 1)
            row(
                kind,
                workers,
                *map("{:.1f}".format, rates),
                gain,
                *map("{:.0%}".format, shares),
                *map("{:.1f}".format, peaks),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["cpu", "gpu"])
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    timing.describe_machine("torch", "torchvision")
    with tempfile.TemporaryDirectory() as scratch:
        folders = {kind: scenes.write_set(Path(scratch, str(kind.width)), [kind]).parent for kind in scenes.KINDS}
        if args.only != "cpu" and torch.cuda.is_available():
            on_the_gpu(folders, args.steps)
        elif args.only != "cpu":
            print("There is no GPU, so the real network is not trained.")
        if args.only != "gpu":
            on_one_core(folders)


if __name__ == "__main__":
    main()
