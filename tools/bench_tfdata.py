"""tf.data and TFRecords beside Model Garden, on every core.

pip install --no-deps tf-models-official && python tools/bench_tfdata.py
"""

from __future__ import annotations

import hashlib
import io
import multiprocessing
import tempfile
from pathlib import Path

import model_garden
import numpy as np
import scenes
import tensorflow as tf
import timing
from PIL import Image
from timing import ms, versus

import mrcnn_fastmask as fm
from mrcnn_fastmask import tfdata
from mrcnn_fastmask.matterport.trainer import Trainer

IMAGES = 8


def garden_example(task) -> bytes:
    """The way of Model Garden's converter: one full-size PNG for each mask, through Pillow."""
    dataset, image_id = task
    data, (masks, class_ids) = Path(dataset.image_info[image_id]["path"]).read_bytes(), dataset.load_mask(image_id)
    example = tf.train.Example()
    features = example.features.feature
    features["image/encoded"].bytes_list.value.append(data)
    features["image/key/sha256"].bytes_list.value.append(hashlib.sha256(data).hexdigest().encode())
    features["image/object/class/label"].int64_list.value.extend(class_ids)
    for plane in masks.transpose(2, 0, 1):
        file = io.BytesIO()
        Image.fromarray(plane.view(np.uint8)).save(file, "PNG")
        features["image/object/mask"].bytes_list.value.append(file.getvalue())
    return example.SerializeToString()


def garden_export(pool, dataset, path: Path) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in pool.imap(garden_example, [(dataset, i) for i in dataset.image_ids]):
            writer.write(record)


def drain(endless, steps: int):
    iterator = iter(endless)
    return lambda: [next(iterator) and None for _ in range(steps)]


def main() -> None:
    pool = multiprocessing.get_context("fork").Pool()  # before TensorFlow has started, and outside the timing
    timing.describe_machine("tensorflow")
    decoder = model_garden.load("tf_example_decoder").TfExampleDecoder(include_mask=True)
    parser = model_garden.load("maskrcnn_input").Parser([1024, 1024], 2, 6, 1, [0.5, 1, 2], 8, include_mask=True)
    header = [
        "Scene",
        "`as_dataset`",
        "`Batches`",
        "Garden's parser",
        "Export",
        "Garden's way",
        "Read",
        "Garden's decoder",
    ]
    row, auto = timing.table("Time for one image, and the gain over each rival", header), tf.data.AUTOTUNE
    for kind in scenes.KINDS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            dataset = fm.load_dataset(scenes.write_set(folder, [kind] * IMAGES, seed=3), cache_dir=folder / "cache")
            dataset.precache()
            exports = {
                "export": lambda d=dataset, f=folder: tfdata.write_tfrecords(d, f / "out"),
                "pillow": lambda d=dataset, f=folder: garden_export(pool, d, f / "garden.tfrecord"),
            }
            t = timing.race(exports, rounds=1)
            batches = fm.Batches(dataset, Trainer({"NUM_CLASSES": 4}, fill_in=True))
            records = tf.data.TFRecordDataset(list(map(str, folder.glob("out/*.tfrecord"))))
            slow = 64 if kind == scenes.KINDS[0] else 4  # images, for the streams that decode full-size masks
            # Each stream starts anew, so that none fills its buffers while another is timed.
            streams = {
                "ours": (tfdata.as_dataset(batches), 2, 80),
                "batches": (batches, 2, 80),
                "parser": (
                    records.repeat().map(decoder.decode, auto).map(parser.parse_fn(True), auto).batch(2).prefetch(1),
                    2,
                    16 if kind == scenes.KINDS[0] else 2,
                ),
                "read": (tfdata.read_tfrecords(folder / "out").repeat(), 1, 2 * slow),
                "decoder": (records.repeat().map(decoder.decode, auto).prefetch(1), 1, 2 * slow),
            }
            jobs = {
                key: lambda s=stream, n=count // size: drain(s, n)() for key, (stream, size, count) in streams.items()
            }
            t.update(
                {key: duration * IMAGES / streams[key][2] for key, duration in timing.race(jobs, rounds=1).items()}
            )
            row(
                kind,
                ms(t["ours"] / IMAGES),
                versus(t["batches"], t["ours"], 0.8),
                versus(t["parser"], t["ours"], 5),
                ms(t["export"] / IMAGES),
                versus(t["pillow"], t["export"], 2),
                ms(t["read"] / IMAGES),
                versus(t["decoder"], t["read"], 1.5 if kind == scenes.KINDS[0] else 1),
            )
    pool.terminate()


if __name__ == "__main__":
    main()
