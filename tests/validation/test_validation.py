import importlib.util
import types

import numpy as np
import pytest
from helpers import TWO, add_labelled, assert_masks, codes, dense, label_config, one_image, random_labels, run_script

import mrcnn_fastmask as fm
from mrcnn_fastmask.cache import entry, lookup
from mrcnn_fastmask.cache.store import Store
from mrcnn_fastmask.counting import choice
from mrcnn_fastmask.counting.numpy_backend import NumpyCounter

needs_tensorflow = pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="no TensorFlow")
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no torch")


@pytest.fixture
def varied(tmp_path):
    """Images of many sizes, with small, sparse and huge values, and each one's areas."""
    rng, areas = np.random.RandomState(0), []
    for number, factor in enumerate([1, 20, 700, 2**40] * 3):
        labels = random_labels(rng, tuple(rng.randint(20, 300, 2)), number) * np.int64(factor)
        add_labelled(tmp_path, f"{number:02}", labels, suffix=".npy")
        areas.append(dense(labels).sum(axis=(0, 1)).tolist())
    return fm.load_dataset(label_config(tmp_path, ".npy", classes=["cat"], names=None, split_parts=False)), areas


@pytest.mark.parametrize(
    "backend", ["numpy", pytest.param("tensorflow", marks=needs_tensorflow), pytest.param("torch", marks=needs_torch)]
)
def test_areas_equal_dense_sums_and_the_device_is_named(varied, backend):
    dataset, areas = varied
    report = dataset.validate(backend=backend)
    assert report.ok, report
    assert [array.tolist() for array in report.areas] == areas
    assert backend in report.device
    assert report.device in str(report)


def test_many_images_go_to_the_counter_in_one_call(varied, monkeypatch):
    calls, count = [], NumpyCounter.count
    monkeypatch.setattr(NumpyCounter, "count", lambda *args: calls.append(1) or count(*args))
    varied[0].validate(backend="numpy")
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("thresholds", "expected"),
    [
        ({}, []),
        ({"min_area": 5}, []),
        ({"min_area": 6}, ["tiny-instance"]),
        ({"max_area_fraction": 0.15}, ["huge-instance"]),
    ],
)
def test_thresholds(tmp_path, thresholds, expected):
    report = one_image(tmp_path, validate=thresholds).validate()
    assert (report.ok, codes(report)) == (True, expected)


@pytest.mark.parametrize("suffix", [".png", ".npz"])
def test_entry_with_a_good_checksum_and_wrong_sizes_is_caught_and_discarded(tmp_path, suffix):
    dataset = one_image(tmp_path, TWO if suffix == ".png" else dense(TWO), suffix=suffix)
    record, store = dataset.image_info[0]["annotation"], Store(dataset.cache_dir)
    key, rendering = lookup.key_of(record.fingerprint()), record.render()
    object.__setattr__(rendering.instances, "areas", np.array([5, 9]))
    store.put(key, entry.encode(rendering))
    assert codes(dataset.validate()) == ["cache-mismatch"]
    assert dataset.validate().ok
    assert_masks(dataset, dense(TWO), [1, 2])


def test_entry_with_right_areas_and_wrong_pixels_is_caught(tmp_path):
    dataset = one_image(tmp_path)
    record, store = dataset.image_info[0]["annotation"], Store(dataset.cache_dir)
    key, rendering = lookup.key_of(record.fingerprint()), record.render()
    object.__setattr__(rendering.instances, "crops", tuple(map(np.ones_like, rendering.instances.crops)))
    store.put(key, entry.encode(rendering))
    assert codes(dataset.validate()) == ["cache-mismatch"]


def test_num_classes(tmp_path):
    dataset = one_image(tmp_path)
    assert dataset.validate(types.SimpleNamespace(NUM_CLASSES=3)).ok
    (finding,) = dataset.validate(types.SimpleNamespace(NUM_CLASSES=81)).findings
    assert (finding.code, "81" in finding.message, "= 3" in finding.message) == ("wrong-num-classes", True, True)


def test_empty_dataset_is_not_ok():
    assert codes(fm.FastMaskDataset().validate()) == ["no-images"]


def test_backend_that_is_unknown_or_missing(tmp_path):
    dataset = one_image(tmp_path)
    with pytest.raises(fm.ConfigError, match="Did you mean 'numpy'"):
        dataset.validate(backend="nunpy")
    if not importlib.util.find_spec("tensorflow"):
        with pytest.raises(fm.ConfigError, match=r"mrcnn-fastmask\[tensorflow\]"):
            dataset.validate(backend="tensorflow")


@pytest.mark.parametrize("device", ["GPU (stand-in)", "CPU (stand-in)", None])
def test_auto_takes_a_library_only_if_it_has_a_working_gpu(tmp_path, monkeypatch, device):
    class Remote(NumpyCounter):
        def __init__(self, processes, name, gpu):
            if device is None:
                raise RuntimeError("out of memory")
            self.device = device

    monkeypatch.setattr(choice, "_Remote", Remote)
    monkeypatch.setattr(choice.devices, "has_gpu_driver", lambda: True)
    monkeypatch.setattr(choice.extras, "installed", lambda name: True)
    assert one_image(tmp_path).validate().device == (device if device == "GPU (stand-in)" else "CPU (numpy)")


@needs_tensorflow
def test_tensorflow_stays_out_of_the_calling_process(tmp_path):
    one_image(tmp_path)
    code = """
        import multiprocessing, sys
        import mrcnn_fastmask as fm
        report = fm.load_dataset("dataset.yaml").validate(backend="tensorflow")
        print(report.ok, "tensorflow" in sys.modules, multiprocessing.active_children())
    """
    assert run_script(tmp_path, code) == "True False []"
