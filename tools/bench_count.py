"""`count_pixels` on every backend and device that this machine has, each beside the plain code for it.

python tools/bench_count.py [--frames 3000]
"""

from __future__ import annotations

import argparse
import functools
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import scenes
import timing
from timing import ms, versus

import mrcnn_fastmask as fm
from mrcnn_fastmask.counting import choice
from mrcnn_fastmask.runtime import extras


def blobs(frames: int, labels: int) -> np.ndarray:
    kind, rng = scenes.Kind(256, 256, labels - 1), np.random.RandomState(0)
    distinct = [np.asarray(scenes.label_image(kind, scenes.polygons(kind, rng))) for _ in range(50)]
    return np.array([distinct[index % 50] for index in range(frames)])


def noise(frames: int, labels: int) -> np.ndarray:
    return np.random.default_rng(0).integers(labels, size=(frames, 256, 256), dtype=np.min_scalar_type(labels - 1))


def per_frame(stack: np.ndarray, labels: int) -> np.ndarray:
    return np.array([np.bincount(frame.ravel(), minlength=labels) for frame in stack])


def two_sums(stack: np.ndarray, labels: int) -> list[np.ndarray]:
    return [np.sum(stack == label, axis=(1, 2)) for label in range(1, labels)]


def on_the_cpu(frames: int) -> None:
    row = timing.table(
        f"{frames:,} frames of 256x256, numpy backend", ["Frames", "Time", "Against", "Gain", "One read", "MB above"]
    )
    cases = [("blobs", blobs, 3, two_sums, 8), ("blobs", blobs, 200, per_frame, 4)]
    cases += [("noise", noise, labels, per_frame, goal) for labels, goal in ((3, 1), (200, 1), (1000, 1.8))]
    for name, make, labels, rival, goal in cases:
        stack = make(frames, labels)
        jobs = {
            "ours": lambda s=stack, n=labels: fm.count_pixels(s, n, "numpy"),
            "theirs": lambda s=stack, n=labels, rival=rival: rival(s, n),
            "read": stack.max,
        }
        t = timing.race(jobs, rounds=3)
        tracemalloc.start()
        counts = jobs["ours"]()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert np.array_equal(counts, per_frame(stack, labels))
        against = "two `np.sum`" if rival is two_sums else "`np.bincount`"
        row(
            f"{labels} labels, {name}",
            ms(t["ours"]),
            against,
            versus(t["theirs"], t["ours"], goal),
            ms(t["read"]),
            peak >> 20,
        )


def plain_torch(stack: np.ndarray, labels: int) -> dict:
    import torch

    place = "cuda" if torch.cuda.is_available() else "cpu"

    def upload():
        pixels = torch.from_numpy(stack.view(np.int16) if stack.itemsize == 2 else stack).to(place)
        return pixels, pixels[-1, -1, -1].item()

    def sums():
        pixels = upload()[0]
        return [(pixels == label).sum(dim=(1, 2)).cpu() for label in range(1, labels)]

    def bincount():
        offsets = labels * torch.arange(len(stack), device=place, dtype=torch.int32)[:, None]
        return torch.bincount((upload()[0].flatten(1).int() + offsets).flatten()).cpu()

    return {"upload": upload, "bincount": bincount, **({"sums": sums} if labels < 9 else {})}


def plain_tensorflow(stack: np.ndarray, labels: int) -> dict:
    import tensorflow as tf

    with tf.Graph().as_default():
        pixels = tf.compat.v1.placeholder(tf.uint8, stack.shape)
        wide = tf.cast(pixels, tf.int32)
        outputs = {
            "upload": tf.cast(pixels[-1, -1], tf.float32),
            "sums": [tf.math.count_nonzero(tf.equal(wide, label), (1, 2)) for label in range(1, labels)],
        }
        options = tf.compat.v1.ConfigProto()
        options.gpu_options.allow_growth = True
        session = tf.compat.v1.Session(config=options)
    return {name: lambda output=output: session.run(output, {pixels: stack}) for name, output in outputs.items()}


def on_library(name: str, plain, frames: int) -> None:
    counter = choice.for_job(name, 0)
    header = ["Frames", "Time", "Best plain code", "Gain", "Bare uploads (goal: 1.5)", "`numpy`"]
    row = timing.table(f"From host memory, on {counter.device}", header)
    cases = [("blobs", blobs, 3, frames)]
    if counter.is_gpu and name == "torch":
        cases += [("blobs", blobs, 200, frames), ("noise", noise, 200, frames), ("noise", noise, 1000, frames)]
        cases += [("blobs", blobs, labels, count) for count in (1024, 256, 32) for labels in (3, 200)]
    for kind, make, labels, count in cases:
        stack = make(count, labels)
        assert np.array_equal(fm.count_pixels(stack, labels, name), per_frame(stack, labels))
        jobs = {backend: functools.partial(fm.count_pixels, stack, labels, backend) for backend in (name, "numpy")}
        t = timing.race({**plain(stack, labels), **jobs}, rounds=5)
        ours, upload, on_cpu = t.pop(name), t.pop("upload"), t.pop("numpy")
        gain = versus(min(t.values()), ours, 2 if counter.is_gpu and count == frames else None)
        uploads = f"{ours / upload:.2f}" if counter.is_gpu else "no GPU"
        row(f"{count:,} of {labels} labels, {kind}", ms(ours), ms(min(t.values())), gain, uploads, ms(on_cpu))
    code = "import sys, mrcnn_fastmask as fm; fm.count_pixels([[0]], backend=sys.argv[1])"
    jobs = {b: functools.partial(subprocess.check_call, [sys.executable, "-c", code, b]) for b in (name, "numpy")}
    t = timing.race(jobs, rounds=2)
    print(f"\nStarting it takes {t[name] - t['numpy']:.1f} s.")


def the_command(frames: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "a.npy"), blobs(frames, 3))
        paths = [str(Path(folder, "a.npy"))] * 20
        command = [sys.executable, "-m", "mrcnn_fastmask", "count", *paths, "-o", str(Path(folder, "out.csv"))]
        ours = timing.seconds(lambda: subprocess.run(command, check=True, stderr=subprocess.DEVNULL)) / len(paths)
        theirs = timing.seconds(lambda: two_sums(np.load(paths[0]), 3))
    print(
        f"\n`fastmask count` on 20 such .npy files: {ms(ours)} a file, {versus(theirs, ours)} `np.load` and two sums."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=3000)
    frames = parser.parse_args().frames
    timing.describe_machine()
    on_the_cpu(frames)
    the_command(frames)
    for name, plain in (("torch", plain_torch), ("tensorflow", plain_tensorflow)):
        if extras.installed(name):
            on_library(name, plain, frames)


if __name__ == "__main__":
    main()
