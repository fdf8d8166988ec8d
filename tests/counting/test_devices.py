"""The choice of GPU, with stand-ins for what a machine with two would answer."""

import contextlib
import importlib.util
import sys
import threading
import types

import numpy as np
import pytest
from helpers import TWO, noisy_imports, run_script

import mrcnn_fastmask as fm
from mrcnn_fastmask.counting import choice, devices
from mrcnn_fastmask.counting.numpy_backend import NumpyCounter

pytestmark = noisy_imports
Stub = types.SimpleNamespace


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(choice, "_started", {})


def tensorflow_with(visible, session=None):
    config = Stub(list_physical_devices=lambda kind: ["a", "b"], get_visible_devices=lambda kind: visible)
    return Stub(config=Stub(experimental=config), compat=Stub(v1=Stub(get_default_session=lambda: session)))


def session_with(visible_device_list="", **device_count):
    return Stub(_config=Stub(gpu_options=Stub(visible_device_list=visible_device_list), device_count=device_count))


@pytest.mark.parametrize(
    ("tensorflow", "torchs", "expected"),
    [
        (None, None, [None, None]),
        (tensorflow_with(["a", "b"]), None, [None, None]),
        (tensorflow_with(["b"]), None, [1, 1]),
        (tensorflow_with([]), None, [devices.NO_GPU] * 2),
        (tensorflow_with(["a", "b"], session_with("1,0")), None, [1, 1]),
        (tensorflow_with(["a", "b"], session_with(GPU=0)), None, [devices.NO_GPU] * 2),
        (tensorflow_with(["a", "b"]), 1, [1, 1]),
        (tensorflow_with(["a"]), 1, [0, 1]),
    ],
)
def test_chosen_gpu(monkeypatch, tensorflow, torchs, expected):
    monkeypatch.setattr(devices, "_KERAS_BACKENDS", "")
    monkeypatch.setitem(sys.modules, "tensorflow", tensorflow)
    monkeypatch.setitem(
        sys.modules, "torch", Stub(cuda=Stub(is_initialized=lambda: torchs, current_device=lambda: torchs))
    )
    assert [devices.chosen_gpu(name) for name in ("tensorflow", "torch")] == expected


def test_process_of_validation_sees_only_the_chosen_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    monkeypatch.setattr(devices, "chosen_gpu", lambda library: 1)
    monkeypatch.setattr(choice, "_device", lambda name: __import__("os").environ["CUDA_VISIBLE_DEVICES"])
    with choice.isolated("torch") as counter:
        assert counter.device == "7"


def test_every_thread_counts_on_torchs_current_gpu(monkeypatch):
    torch, places, main = pytest.importorskip("torch"), [], threading.current_thread()
    empty, arange, to = torch.empty, torch.arange, torch.Tensor.to
    answers = {"is_available": lambda: True, "is_initialized": lambda: True, "stream": contextlib.nullcontext}
    answers.update(
        current_device=lambda: int(threading.current_thread() is main), Stream=lambda at="cuda": places.append(at)
    )
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(torch, "empty", lambda *args, pin_memory, **options: empty(*args, **options))
    monkeypatch.setattr(
        torch, "arange", lambda *args, device, **options: places.append(device) or arange(*args, **options)
    )
    monkeypatch.setattr(torch.Tensor, "to", lambda self, place, **options: places.append(place) or to(self, "cpu"))
    assert fm.count_pixels(np.ones((80, 256, 256), np.uint8), 20, "torch")[:, 1].tolist() == [65536] * 80
    assert set(places) == {"cuda:1"}


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="no TensorFlow")
@pytest.mark.parametrize("how", ["tf.config", "session"])
def test_tensorflows_session_has_the_users_config(tmp_path, how):
    """A number of CPU devices stands in for a choice among GPUs: both are in the session's config."""
    code = """
        import sys
        import tensorflow as tf
        from mrcnn_fastmask.counting import choice
        if sys.argv[1] == "session":
            tf.compat.v1.disable_eager_execution()
            session = tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(device_count={"CPU": 3})).__enter__()
        else:
            api = tf.config.experimental
            (cpu,) = api.list_physical_devices("CPU")
            api.set_virtual_device_configuration(cpu, [api.VirtualDeviceConfiguration()] * 3)
        print(sum(device.device_type == "CPU" for device in choice.for_job("tensorflow", 0)._session.list_devices()))
    """
    assert run_script(tmp_path, code, how) == "3"


def test_probe_runs_torchs_bincount(monkeypatch):
    def refuse(*args, **options):
        raise RuntimeError("not deterministic")

    monkeypatch.setattr(pytest.importorskip("torch"), "bincount", refuse)
    with pytest.raises(fm.ConfigError, match=r"cannot count \(not deterministic"):
        choice.for_job("torch", 0)


def test_auto_passes_over_a_gpu_that_miscounts_many_labels(monkeypatch, caplog):
    class Faulty(NumpyCounter):
        device, threads = "GPU (stand-in)", 1

        def __init__(self, *gpu):
            pass

        def count(self, rows, bins):
            return super().count(rows, bins) * (bins < 46_000)

    monkeypatch.setattr(choice, "_LIBRARIES", {"tensorflow": Faulty, "torch": Faulty})
    monkeypatch.setattr(devices, "has_gpu_driver", lambda: True)
    monkeypatch.setattr(choice.extras, "installed", lambda name: True)
    assert choice.for_job("auto", 1 << 40).count(TWO.reshape(1, -1), 70_000)[0, :3].tolist() == [35, 5, 8]
    assert "70,000 labels are wrong" in caplog.text
