"""The batch feed beside matterport's generator, which reads the tutorials' .npz cache. Run it where `mrcnn` imports.

python tools/bench_feed.py
"""

from __future__ import annotations

import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import scenes
import timing
from imgaug import augmenters
from mrcnn import model as modellib
from mrcnn import utils
from mrcnn.config import Config
from PIL import Image
from timing import ms, versus

import mrcnn_fastmask as fm

GOALS = {"default": (45, 36, 650, 13), "memory": (80, 120, 850, 170), "augmented": (10, 12, 200, 6)}
IMAGES = 4


class Default(Config):
    NAME = "bench"
    NUM_CLASSES = 1 + len(scenes.CLASSES)


class NpzDataset(utils.Dataset):
    """The usual remedy for slow masks."""

    def __init__(self, ours: fm.FastMaskDataset, folder: Path) -> None:
        super().__init__()
        for number, name in enumerate(scenes.CLASSES, 1):
            self.add_class("s", number, name)
        for i, info in enumerate(ours.image_info):
            masks, class_ids = ours.load_mask(i)
            np.savez_compressed(folder / f"{i}.npz", masks)
            self.add_image("s", i, info["path"], npz=folder / f"{i}.npz", class_ids=class_ids)
        self.prepare()

    def load_mask(self, image_id):
        info = self.image_info[image_id]
        with np.load(info["npz"]) as archive:
            return archive["arr_0"], info["class_ids"]


def pipeline():
    return augmenters.Sequential([augmenters.Fliplr(0.5), augmenters.Affine(rotate=(-15, 15), scale=(0.8, 1.2))])


def one_pass(batches, images):
    """A job that takes the next batches, as many as hold these images."""
    stream = iter(batches)
    return lambda: [next(stream) and None for _ in range(images // Default().BATCH_SIZE)]


def limit(dataset):
    """What no feed can avoid: one JPEG decode and one write of the float32 image."""
    out = np.zeros((IMAGES, 1024, 1024, 3), np.float32)

    def job():
        for slot, info in enumerate(dataset.image_info):
            with Image.open(info["path"]) as image:
                image.load()
            out[slot].fill(1)

    return job


def samples(sets) -> None:
    header = [
        "Scene",
        "Host",
        "Default",
        "Gain",
        "Over its limit",
        '"memory"',
        "Gain",
        "Host, augmented",
        "Augmented",
        "Gain",
    ]
    row, config = timing.table("One sample, one core", header), Default()
    for index, (kind, (ours, theirs)) in enumerate(sets.items()):
        streams = {
            "host": modellib.data_generator(theirs, config, batch_size=config.BATCH_SIZE),
            "host augmented": modellib.data_generator(
                theirs, config, augmentation=pipeline(), batch_size=config.BATCH_SIZE
            ),
            "default": fm.Batches(ours, config, workers=0),
            "memory": fm.Batches(ours, config, workers=0, cache_images="memory"),
            "augmented": fm.Batches(ours, config, workers=0, augmentation=pipeline()),
        }
        # The host takes many seconds for each crowded image.
        images = {name: 2 if kind.objects > 99 and "host" in name else IMAGES for name in ("limit", *streams)}
        jobs = {"limit": limit(ours), **{name: one_pass(stream, images[name]) for name, stream in streams.items()}}
        t = {name: duration / images[name] for name, duration in timing.race(jobs, 2, 0.3).items()}
        gains = {
            name: versus(t["host augmented" if name == "augmented" else "host"], t[name], goals[index])
            for name, goals in GOALS.items()
        }
        over = f"{t['default'] / t['limit']:.1f}x"
        row(
            kind,
            ms(t["host"]),
            ms(t["default"]),
            gains["default"],
            over,
            ms(t["memory"]),
            gains["memory"],
            ms(t["host augmented"]),
            ms(t["augmented"]),
            gains["augmented"],
        )


def through_train(sets, folder: Path) -> None:
    """Keras's own loop, with a stand-in for the training step that takes no time. Both sides get every core."""
    config = Default()
    config.BACKBONE, config.VALIDATION_STEPS = "resnet50", 1
    model, stamps = modellib.MaskRCNN("training", config, str(folder)), []
    model.compile(0.001, 0.9)
    model.compile = lambda *args: None
    model.set_trainable = lambda *args: None
    modellib.log = lambda *args: None
    modellib.keras.callbacks.TensorBoard = modellib.keras.callbacks.ModelCheckpoint = lambda *a, **k: (
        modellib.keras.callbacks.Callback()
    )
    keras_model, fit = model.keras_model, model.keras_model.fit_generator
    losses = [0.0] * len(keras_model.metrics_names)
    keras_model.train_on_batch = lambda *args, **options: stamps.append(time.perf_counter()) or losses
    keras_model.test_on_batch = lambda *args, **options: losses
    # The host's workers outlive train() until they have filled its queue of 100, and would slow the next run. A step
    # that takes no time keeps the queue empty, so a short one costs the host nothing.
    queue = {"verbose": 0, "max_queue_size": 2 * multiprocessing.cpu_count()}
    keras_model.fit_generator = lambda *args, **options: fit(*args, **{**options, **queue})

    def per_sample(dataset, steps):
        config.STEPS_PER_EPOCH, model.epoch, stamps[:] = steps, 0, []
        model.train(dataset, dataset, 0.001, 1, "heads")
        for worker in multiprocessing.active_children():
            worker.join(60)
        return (stamps[-1] - stamps[1]) / (steps - 2) / config.BATCH_SIZE

    host = {kind: per_sample(theirs, 8) for kind, (_, theirs) in sets.items()}
    fm.accelerate(model)
    row = timing.table("One sample through `model.train`, every core", ["Scene", "Host", "Accelerated", "Gain"])
    for kind, (ours, _) in sets.items():
        fast = per_sample(ours, 60)
        row(kind, ms(host[kind]), ms(fast), versus(host[kind], fast))


def peak_memory(configs) -> None:
    script = """
import itertools, sys, types, cv2, scipy.ndimage, numpy as np, mrcnn_fastmask as fm
from mrcnn.config import Config
def megabytes(key): return int(open("/proc/self/status").read().split(key + ":")[1].split()[0]) / 1024
batches = fm.Batches(fm.load_dataset(sys.argv[1], cache_dir=sys.argv[2]), type("C", (Config,), {"NUM_CLASSES": 4})())
before = megabytes("VmRSS")
for inputs, _ in itertools.islice(batches, 40): size = sum(array.nbytes for array in inputs) / 2**20
print(megabytes("VmHWM") - before - size * (batches.workers + 2))
"""
    row = timing.table("Peak memory above the batches in flight (goal: 300 MB)", ["Scene", "MB"])
    for kind, config in configs.items():
        command = [sys.executable, "-c", script, str(config), str(config.parent / "cache")]
        row(kind, round(float(subprocess.check_output(command, stderr=subprocess.DEVNULL))))


def main() -> None:
    timing.describe_machine()
    with tempfile.TemporaryDirectory() as name:
        configs = {kind: scenes.write_set(Path(name, str(kind)), [kind] * IMAGES, seed=1) for kind in scenes.KINDS}
        ours = {kind: fm.load_dataset(config, cache_dir=config.parent / "cache") for kind, config in configs.items()}
        sets = {kind: (dataset, NpzDataset(dataset, configs[kind].parent)) for kind, dataset in ours.items()}
        cv2.setNumThreads(0)
        with timing.cores(1):
            samples(sets)
        peak_memory(configs)
        through_train({kind: sets[kind] for kind in scenes.KINDS[:2]}, Path(name))


if __name__ == "__main__":
    main()
