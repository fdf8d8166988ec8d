import importlib.util
import io
import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from flawed_pngs import PNGS
from helpers import (
    REAL_CONFIGS,
    TWO,
    add_labelled,
    label_config,
    noisy_imports,
    one_image,
    photo,
    run_script,
    write,
    write_rotated,
)
from PIL import Image
from training_helpers import assert_same_batch, config, scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask import tfdata

pytestmark = [noisy_imports, pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="no TensorFlow")]
TOP = Path(__file__).parents[2]


@pytest.fixture
def tf():
    """In a graph of its own, since the hosts turn eager mode off for the whole process."""
    import tensorflow

    with tensorflow.Graph().as_default():
        yield tensorflow


def take(tf, dataset, count=10**9):
    element, found = tf.compat.v1.data.make_initializable_iterator(dataset), []
    with tf.compat.v1.Session() as session:
        session.run(element.initializer)
        element = element.get_next()
        try:
            while len(found) < count:
                found.append(session.run(element))
        except tf.errors.OutOfRangeError:
            pass
    return found


def ids(tf, dataset):
    return [int(example["source_id"]) for example in take(tf, dataset)]


def assert_round_trip(tf, dataset, folder):
    tfdata.write_tfrecords(dataset, folder, shards=2)
    examples = {example["filename"].decode(): example for example in take(tf, tfdata.read_tfrecords(folder))}
    assert len(examples) == dataset.num_images
    for image_id, info in enumerate(dataset.image_info):
        example, (masks, class_ids) = examples[os.path.basename(info["path"])], dataset.load_mask(image_id)
        assert np.array_equal(example["image"], dataset.load_image(image_id))
        assert np.array_equal(example["masks"], masks.transpose(2, 0, 1))
        assert (example["class_ids"] * np.where(example["is_crowd"], -1, 1)).tolist() == class_ids.tolist()
        np.testing.assert_allclose(example["boxes"], dataset.load_instances(image_id).boxes, atol=1e-2)


@pytest.mark.parametrize(("changes", "side"), [({"IMAGES_PER_GPU": 2}, 128), ({"IMAGE_RESIZE_MODE": "none"}, None)])
def test_as_dataset_is_the_batches_in_order_with_static_shapes(tf, changes, side):
    batches = fm.Batches(scenes(5), config(**changes), workers=3)
    dataset = tfdata.as_dataset(batches)
    shapes = [spec.shape.as_list() for spec in dataset.element_spec[0]]
    assert (shapes[0][1:], shapes[6][1:]) == ([side, side, 3], [56, 56, 12])
    for index, batch in enumerate(take(tf, dataset, 12)):
        assert_same_batch(batch, batches[index])


def test_each_of_two_workers_loads_only_its_own_shard(tf, tmp_path):
    if tf.__version__.startswith("1."):
        pytest.skip("needs TensorFlow 2")
    tfdata.write_tfrecords(scenes(8), tmp_path / "out", shards=2)
    script = f"""
import json, sys
sys.path.insert(0, {str(TOP / "tests")!r})
import tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
import mrcnn_fastmask as fm
from training_helpers import config, scenes
dataset, loaded = scenes(8), set()
load_image = dataset.load_image
dataset.load_image = lambda image_id: loaded.add(int(image_id)) or load_image(image_id)
batches = fm.Batches(dataset, config(IMAGES_PER_GPU=2), shuffle=False)
loaded.clear()
steps = iter(strategy.experimental_distribute_dataset(fm.tfdata.as_dataset(batches)))
seen = [int(i) for _ in range(4) for i in strategy.experimental_local_results(next(steps)[0][1])[0][:, 0]]
records = [int(example["source_id"]) for example in fm.tfdata.read_tfrecords("out")]
strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), None)
print(json.dumps([seen, sorted(loaded), records]))
"""
    with socket.socket() as first, socket.socket() as second:
        addresses = [f"127.0.0.1:{(s.bind(('127.0.0.1', 0)), s.getsockname())[1][1]}" for s in (first, second)]
    settings = [{"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env={**os.environ, "TF_CONFIG": json.dumps(setting)},
            stdout=subprocess.PIPE,
        )
        for setting in settings
    ]
    try:
        results = [json.loads(worker.communicate(timeout=200)[0].splitlines()[-1]) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [result[:2] for result in results] == [[[0, 2, 4, 6]] * 2, [[1, 3, 5, 7]] * 2]
    assert sorted(results[0][2] + results[1][2]) == list(range(8))


@pytest.mark.parametrize("name", REAL_CONFIGS)
def test_round_trip_of_published_sets(tf, real, tmp_path, name):
    assert_round_trip(tf, fm.load_dataset(real / f"{name}.yaml"), tmp_path)


@pytest.mark.parametrize(
    ("name", "mode", "is_copied"),
    [
        ("a.jpg", "RGB", True),
        ("a.jpg", "L", True),
        ("a.png", "P", True),
        ("a.png", "RGBA", True),
        ("a.jpg", "CMYK", False),
        ("a.tif", "RGB", False),
        ("a.jpg", 3, False),
    ],
)
def test_bytes_are_copied_where_a_decoder_sees_the_same(tf, tmp_path, name, mode, is_copied):
    path = tmp_path / "photos" / name
    write_rotated(path, photo((6, 8)), 3) if mode == 3 else write(path, Image.fromarray(photo((6, 8))).convert(mode))
    assert_round_trip(tf, one_image(tmp_path, images="photos", orientation="upright"), tmp_path / "out")
    assert (path.read_bytes() in next((tmp_path / "out").glob("*.tfrecord")).read_bytes()) == is_copied


def test_image_range(tf, tmp_path):
    dataset = one_image(tmp_path, image_range=[100, 610])
    write(tmp_path / "images/a.png", np.array([0, 300, 999], np.uint16)[TWO])
    tfdata.write_tfrecords(dataset, tmp_path / "out")
    assert np.array_equal(
        take(tf, tfdata.read_tfrecords(tmp_path / "out"))[0]["image"][:, :, 1], np.array([0, 100, 255])[TWO]
    )


@pytest.mark.skipif(not importlib.util.find_spec("official"), reason="no Model Garden")
def test_model_gardens_decoder_reads_our_export(tf, real, tmp_path):
    decoder = runpy.run_path(str(TOP / "tools/model_garden.py"))["load"]("tf_example_decoder").TfExampleDecoder(True)
    dataset = fm.load_dataset(real / "coco/dataset.yaml")
    examples = take(tf, tf.data.TFRecordDataset(tfdata.write_tfrecords(dataset, tmp_path).shards).map(decoder.decode))
    assert (len(examples), sum(example["groundtruth_is_crowd"].sum() for example in examples)) == (9, 2)
    for example in examples:
        masks, class_ids = dataset.load_mask(dataset.image_from_source_map[f"coco.{example['source_id'].decode()}"])
        assert np.array_equal(example["groundtruth_instance_masks"], masks.transpose(2, 0, 1))
        assert example["groundtruth_classes"].tolist() == abs(class_ids).tolist()
        assert example["groundtruth_is_crowd"].tolist() == (class_ids < 0).tolist()


def foreign_record(tf, **changes):
    """As the Object Detection API's tools write it: no is_crowd, and here a mask of 0 and 255."""

    def png(pixels):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "PNG")
        return [file.getvalue()]

    values = {"encoded": png(photo((6, 8))), "object/mask": png((TWO == 1) * np.uint8(255)), "object/class/label": [7]}
    values.update({f"object/bbox/{side}": [0.5] for side in ("xmin", "xmax", "ymin", "ymax")}, **changes)
    example = tf.train.Example()
    for key, value in values.items():
        if value:
            kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(value[0])]
            getattr(example.features.feature[f"image/{key}"], kind).value.extend(value)
    return example.SerializeToString()


def write_records(tf, path, records):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)


def test_foreign_records(tf, tmp_path):
    write_records(tf, tmp_path / "pets.record-00000-of-00001", [foreign_record(tf)])
    (example,) = take(tf, tfdata.read_tfrecords(tmp_path))
    assert np.array_equal(example["masks"], [TWO == 1])
    assert (example["class_ids"].tolist(), example["is_crowd"].tolist()) == ([7], [False])
    write_records(tf, tmp_path / "boxes.record", [foreign_record(tf, **{"object/mask": []})])
    assert take(tf, tfdata.read_tfrecords(tmp_path, name="boxes", masks=False))[0]["boxes"].tolist() == [[3, 4, 3, 4]]
    with pytest.raises(fm.ConfigError, match="'boxes', 'pets'"):
        tfdata.read_tfrecords(tmp_path)


@pytest.mark.parametrize("damage", ["bit", "cut", "not an example", "bad image", "no mask", "no label"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_damaged_record_names_its_file(tf, tmp_path, damage, shuffle):
    changes = {
        "bad image": {"encoded": [b"junk"]},
        "no mask": {"object/mask": []},
        "no label": {"object/class/label": []},
    }
    last = b"\xff" * 9 if damage == "not an example" else foreign_record(tf, **changes.get(damage, {}))
    write_records(tf, tmp_path / "part-0.tfrecord", [foreign_record(tf)] * 2)
    write_records(tf, tmp_path / "part-1.tfrecord", [foreign_record(tf), last])
    data = (tmp_path / "part-1.tfrecord").read_bytes()
    write(tmp_path / "part-1.tfrecord", {"bit": data[:40] + b"?" + data[41:], "cut": data[:-9]}.get(damage, data))
    with pytest.raises(tf.errors.OpError, match=r"part-1\.tfrecord: A record is damaged"):
        take(tf, tfdata.read_tfrecords(tmp_path, shuffle=shuffle))


def test_missing_shard_is_refused(tf, tmp_path):
    os.remove(tfdata.write_tfrecords(scenes(4), tmp_path, shards=3).shards[1])
    for _ in ("with the manifest", "without"):
        with pytest.raises(fm.DataError, match="train-00001-of-00003"):
            tfdata.read_tfrecords(tmp_path)
        for manifest in tmp_path.glob("*.json"):
            manifest.unlink()


def test_interrupted_export_is_refused_however_it_is_named(tf, tmp_path):
    shards = tfdata.write_tfrecords(scenes(4), tmp_path, shards=3).shards
    [manifest] = tmp_path.glob("*.json")
    manifest.write_text(manifest.read_text().replace('"complete": true', '"complete": false'))
    for where in (tmp_path, tmp_path / "*.tfrecord", shards[:2]):
        with pytest.raises(fm.DataError, match="interrupted"):
            tfdata.read_tfrecords(where)


@pytest.mark.parametrize("cache", [False, True])
def test_order_differs_in_each_pass(tf, tmp_path, cache):
    tfdata.write_tfrecords(scenes(12), tmp_path, shards=3)
    passes = np.reshape(ids(tf, tfdata.read_tfrecords(tmp_path, shuffle=True, seed=1, cache=cache).repeat(3)), (3, 12))
    assert np.sort(passes).tolist() == [list(range(12))] * 3
    assert len(set(map(tuple, passes))) == 3


@pytest.mark.parametrize("files", [1, 2, 3])
def test_shards_are_disjoint_and_even(tf, tmp_path, files):
    tfdata.write_tfrecords(scenes(12), tmp_path, shards=files)
    first, second = (ids(tf, tfdata.read_tfrecords(tmp_path, shuffle=True, shard=(index, 2))) for index in (0, 1))
    assert (len(first), sorted(first + second)) == (6, list(range(12)))


def test_padded_batches_count_their_instances(tf, tmp_path):
    add_labelled(tmp_path, "a")
    add_labelled(tmp_path, "b", np.zeros((9, 4), np.uint8), ["_background_"])
    tfdata.write_tfrecords(fm.load_dataset(label_config(tmp_path)), tmp_path / "out")
    (batch,) = take(tf, tfdata.read_tfrecords(tmp_path / "out", batch_size=2))
    assert (batch["image"].shape, batch["masks"].shape) == ((2, 9, 8, 3), (2, 2, 9, 8))
    assert sorted(zip(batch["num_instances"], batch["masks"].sum(axis=(1, 2, 3)), batch["image_size"].tolist())) == [
        (0, 0, [9, 4]),
        (2, 13, [6, 8]),
    ]


def test_the_manuals_examples_run(tf, tmp_path):
    if tf.__version__.startswith("1."):
        pytest.skip("needs TensorFlow 2")
    code = f"""
        import sys
        sys.path.insert(0, {str(TOP / "tests")!r})
        import manual, training_helpers
        names = manual.run("tfdata.md", {{**manual.demo_names(), "config": training_helpers.config(NUM_CLASSES=4)}})
        print(list(names["model"].history.history), len(next(iter(names["stream"]))[0]), len(list(names["records"])))
    """
    assert run_script(tmp_path, code) == "['loss'] 7 2"  # in a process of its own, for eager mode


def test_shard_cut_between_records_is_refused(tf, tmp_path):
    write(Path(tfdata.write_tfrecords(scenes(2), tmp_path, shards=2).shards[1]), b"")
    with pytest.raises(fm.DataError, match=r"00001-of-00002\.tfrecord: It was written with"):
        tfdata.read_tfrecords(tmp_path)


@pytest.mark.parametrize("flaw", PNGS)
def test_png_with_a_flaw_is_read_as_pillow_shows_it(tf, tmp_path, flaw):
    dataset = one_image(tmp_path, TWO.repeat(8, 0).repeat(8, 1))
    write(tmp_path / "images/a.png", PNGS[flaw])
    tfdata.write_tfrecords(dataset, tmp_path / "out")
    (example,) = take(tf, tfdata.read_tfrecords(tmp_path / "out"))
    np.testing.assert_array_equal(example["image"], dataset.load_image(0))
