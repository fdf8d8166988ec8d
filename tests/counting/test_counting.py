"""One suite for every backend. Each library counts on its GPU where it has one, and else on its CPU device."""

import csv
import importlib.util
import logging
import tracemalloc

import numpy as np
import pytest
from helpers import TWO, noisy_imports, paletted, photo, random_labels, write
from PIL import Image

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main
from mrcnn_fastmask.counting import choice
from mrcnn_fastmask.counting.numpy_backend import NumpyCounter

pytestmark = noisy_imports


@pytest.fixture(params=["numpy", "tensorflow", "torch"])
def backend(request):
    if not importlib.util.find_spec(request.param):
        pytest.skip(f"no {request.param}")
    return request.param


@pytest.fixture
def small_chunks(backend, monkeypatch):
    counter = choice.for_job(backend, 0)
    monkeypatch.setattr(NumpyCounter if backend == "numpy" else counter, "chunk_bytes", 700)


def by_sum(frames, labels=None):
    labels = labels or int(frames.max()) + 1
    return [np.bincount(frame.ravel().astype(int), minlength=labels).tolist() for frame in frames]


def stack(seed, labels, shape=(5, 37, 41)):
    rng = np.random.RandomState(seed)
    if seed % 2:
        return rng.randint(0, labels, shape)
    return np.array([rng.randint(0, labels, 10)[random_labels(rng, shape[1:], 9)] for _ in range(shape[0])])


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("labels", [1, 2, 3, 7, 9, 200, 256, 40_000, 70_000])
@pytest.mark.parametrize("shape", [(5, 37, 41), (3, 128, 128), (300, 1, 3)])
def test_counts_equal_bincount(backend, seed, labels, shape):
    frames = stack(seed, labels, shape if labels < 999 else (3, *shape[1:]))
    for given in (None, labels + 2):
        counts = fm.count_pixels(frames.astype(np.min_scalar_type(labels - 1)), given, backend)
        assert (counts.dtype, counts.tolist()) == (np.int64, by_sum(frames, given))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">u2", "i2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8"])
def test_every_type_and_layout(backend, dtype):
    frames = stack(0, 100).astype(dtype)
    frames.setflags(write=False)
    for view in (frames, frames.T, frames[::-1, ::2]):
        assert fm.count_pixels(view, backend=backend).tolist() == by_sum(view)
    assert fm.count_pixels(frames[0], backend=backend).tolist() == by_sum(frames[:1])


def test_frames_larger_than_a_block_with_one_label_everywhere(backend):
    frames = np.ones((2, 1500, 1501), np.uint8)
    frames[1, -1, -1] = 2
    assert fm.count_pixels(frames, backend=backend).tolist() == [[0, 1500 * 1501, 0], [0, 1500 * 1501 - 1, 1]]


def test_higher_labels_that_turn_up_in_late_chunks(backend, small_chunks):
    frames = (stack(0, 2, (40, 20, 20)) * np.arange(40)[:, None, None]).astype(np.uint8)
    assert fm.count_pixels(frames, backend=backend).tolist() == by_sum(frames)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("u1", 3),
        ("u1", 255),
        ("u2", 256),
        ("u2", 65535),
        ("i1", -1),
        ("i8", 2**32),
        ("f4", 0.5),
        ("f4", np.nan),
        ("f8", np.inf),
    ],
)
@pytest.mark.parametrize("labels", [3, 20])
def test_value_out_of_range_is_an_error(backend, small_chunks, dtype, value, labels):
    frames = stack(0, 3).astype(dtype)
    frames[3, 30, 7] = labels if value == 3 else value
    with pytest.raises(fm.DataError, match=f"Frame 3 has the value {frames[3, 30, 7]}.* 0 to {labels - 1}"):
        fm.count_pixels(frames, labels, backend)


@pytest.mark.parametrize("shape", [(0, 4, 4), (2, 0, 4)])
def test_nothing_to_count(backend, shape):
    assert np.array_equal(fm.count_pixels(np.zeros(shape, int), 3, backend), np.zeros((shape[0], 3)))


@pytest.mark.parametrize("name", ["c.npy", "f.npy", "c.npz", "f.npz", "a.tif", "lzw.tif"])
def test_files_stream_through(tmp_path, backend, small_chunks, name):
    frames = stack(0, 300).astype(np.uint16)
    if name.endswith(".tif"):
        first, *rest = map(Image.fromarray, frames)
        first.save(
            tmp_path / name, save_all=True, append_images=rest, compression="tiff_lzw" if "lzw" in name else None
        )
    else:
        write(tmp_path / name, np.asarray(frames, order=name[0].upper()))
    assert fm.count_pixels(tmp_path / name, backend=backend).tolist() == by_sum(frames)


def test_png_gives_its_indices(tmp_path):
    for content, counts in ((paletted(TWO), [35, 5, 8]), (TWO > 0, [35, 13])):
        assert fm.count_pixels(write(tmp_path / "a.png", content)).tolist() == [counts]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.jpg", TWO, "lossy"),
        ("a.png", photo((4, 4)), "colours"),
        ("a.npy", np.zeros((2,) * 4), "shape"),
        ("a.npy", b"x", "read"),
    ],
)
def test_bad_files(tmp_path, name, content, words):
    with pytest.raises(fm.DataError, match=f"{name}.*{words}"):
        fm.count_pixels(write(tmp_path / name, content))


def test_truncated_file_and_absurd_label(tmp_path):
    path = write(tmp_path / "a.npy", stack(0, 3))
    with pytest.raises(fm.DataError, match="shorter"):
        fm.count_pixels(write(path, path.read_bytes()[:-1]))
    with pytest.raises(fm.DataError, match="Number the labels from 0"):
        fm.count_pixels([[2**40]])


def test_file_is_never_in_memory_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("mrcnn_fastmask.runtime.prefetch.cores", lambda: 2)
    path = write(tmp_path / "a.npy", np.ones((400, 256, 256), np.int64))
    tracemalloc.start()
    assert fm.count_pixels(path).sum() == 400 * 256 * 256
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3


def test_backend_that_loses_pixels_is_an_error(monkeypatch):
    monkeypatch.setattr(NumpyCounter, "count", lambda self, rows, bins: np.zeros((len(rows), bins), int))
    with pytest.raises(fm.FastMaskError, match="do not add up"):
        fm.count_pixels(TWO)


@pytest.mark.parametrize("name", ["tensorflow", "torch"])
def test_missing_backend_names_its_extra(monkeypatch, name):
    monkeypatch.setattr(choice, "_started", {})
    monkeypatch.setitem(importlib.sys.modules, name, None)
    with pytest.raises(fm.ConfigError, match=rf"mrcnn-fastmask\[{name}\]"):
        fm.count_pixels(TWO, backend=name)


def test_auto_starts_a_gpu_only_for_a_job_that_repays_it(monkeypatch, caplog):
    gpu = type("Gpu", (NumpyCounter,), {"device": "GPU (stand-in)", "threads": 1, "__init__": lambda self, gpu: None})
    monkeypatch.setattr(choice, "_started", {})
    monkeypatch.setattr(choice, "_is_running", lambda name: (name, None) in choice._started)
    monkeypatch.setattr(choice, "_LIBRARIES", {"tensorflow": gpu, "torch": gpu})
    monkeypatch.setattr(choice.devices, "has_gpu_driver", lambda: True)
    monkeypatch.setattr(choice.extras, "installed", lambda name: True)
    assert [choice.for_job("auto", pixels).is_gpu for pixels in (10**9, 10**12, 10**9, 10**4)] == [
        False,
        True,
        True,
        False,
    ]
    with caplog.at_level(logging.INFO):
        fm.count_pixels(TWO)
    assert "Counting on CPU (numpy)" in caplog.text


@pytest.mark.skipif(not choice.devices.has_gpu_driver(), reason="no GPU")
def test_long_stack_on_a_gpu(backend):
    if not choice.for_job(backend, 0).is_gpu:
        pytest.skip(f"{backend} has no GPU here")
    for labels in (3, 200, 5000):
        frames = np.tile(stack(1, labels, (20, 256, 256)).astype(np.min_scalar_type(labels)), (100, 1, 1))
        assert fm.count_pixels(frames, labels, backend).tolist() == by_sum(frames[:20], labels) * 100


def test_command_writes_good_files_and_reports_bad_ones(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / '=cmd, "100%".npy', np.array([TWO > 0, TWO > 1]))
    write(tmp_path / "b.png", TWO)
    assert main(["count", "*.npy", "gone.npy", "b.png"]) == 1
    out, err = capsys.readouterr()
    assert list(csv.reader(out.splitlines())) == [
        ["file", "frame", "label_0", "label_1", "label_2"],
        ['./=cmd, "100%".npy', "0", "35", "13", "0"],
        ['./=cmd, "100%".npy', "1", "40", "8", "0"],
        ["b.png", "0", "35", "5", "8"],
    ]
    assert all(words in err for words in ("gone.npy", "Counting on CPU"))
    assert main(["count", "*.npy", "b.png", "-o", "out.csv"]) == 0
    assert (tmp_path / "out.csv").read_text() == out
    assert main(["count", "-o", "b.png", "*.npy"]) == 2
    assert main(["count", "b.png", "--num-labels", "2"]) == 1


def test_count_replaces_its_own_table_and_no_other_kind_of_file(tmp_path, capsys):
    np.save(tmp_path / "frames.npy", np.zeros((1, 2, 2), np.uint8))
    (tmp_path / "data.yaml").write_text("classes: [cat]\n")
    for name, status in [("counts.txt", 0), ("counts.txt", 0), ("data.yaml", 2)]:
        assert main(["count", str(tmp_path / "frames.npy"), "-o", str(tmp_path / name)]) == status
    assert "no table" in capsys.readouterr().err
    assert (tmp_path / "data.yaml").read_text() == "classes: [cat]\n"
