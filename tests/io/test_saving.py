"""Files that are saved while training runs, a full disk, and outputs that the user names."""

import itertools
import os
import stat
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from format_helpers import annotate, load
from helpers import TWO, add_labelled, label_config, photo, run_script, write
from training_helpers import assert_same_batch, config

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main

posix = pytest.mark.skipif(sys.platform == "win32", reason="links, pipes and limits")
SAVED = {
    "csv": "boxes.csv",
    "coco": "coco.json",
    "yolo": "labels/a.txt",
    "labelme": "json/a.json",
    "voc": "images/a.png",
}


@pytest.mark.parametrize("kind", SAVED)
@pytest.mark.parametrize("by_renaming", [False, True])
def test_training_waits_for_a_file_that_is_being_saved(tmp_path, monkeypatch, kind, by_renaming):
    """The first half of the CSV and of the YOLO file is a good file with one object too few."""
    pytest.importorskip("cv2")
    monkeypatch.setattr("mrcnn_fastmask.io.files._QUIET_SECONDS", 1)
    monkeypatch.setattr("mrcnn_fastmask.io.files._PATIENCE_SECONDS", 5)
    dataset, path = load(tmp_path, kind, **annotate(tmp_path, kind)), tmp_path / SAVED[kind]
    time.sleep(0.15)
    batches, data = fm.Batches(dataset, config(), seed=0), path.read_bytes()
    expected = batches[0]
    path.unlink() if by_renaming else write(path, data[: data.rfind(b"\r\n") if kind in ("csv", "yolo") else 90])
    saver = threading.Timer(0.05, write, [path, data])
    saver.start()
    assert_same_batch(batches[0], expected)
    saver.join()


@pytest.fixture
def waits(monkeypatch):
    pytest.importorskip("cv2")
    monkeypatch.setattr("mrcnn_fastmask.io.files._QUIET_SECONDS", 1)


def saved_slowly(path, first):
    """Leaves that much of the file, or none, and gives the thread that restores it."""
    saver = threading.Timer(0.2, write, [path, path.read_bytes()])
    write(path, first) if first else path.unlink()
    saver.start()
    return saver


def test_file_that_was_new_at_the_start_is_waited_for_too(tmp_path, monkeypatch, waits):
    monkeypatch.setattr("mrcnn_fastmask.io.files.is_settled", lambda stamp: False)
    dataset, path = load(tmp_path, "yolo", **annotate(tmp_path, "yolo")), tmp_path / "labels/a.txt"
    dataset.load_mask(0)
    saver = saved_slowly(path, path.read_bytes().splitlines()[0])
    assert dataset.load_mask(0)[1].tolist() == [1, 2]
    saver.join()


def test_mask_file_that_is_moved_away_to_be_saved_is_waited_for(tmp_path, waits):
    dataset = load(tmp_path, "mask_files", **annotate(tmp_path, "mask_files"))
    saver = saved_slowly(tmp_path / "masks/a_0_cat.png", None)
    assert dataset.load_mask(0)[1].tolist() == [1, 2]
    saver.join()


@pytest.mark.parametrize("name", ["boxes.csv", "list.txt"])
def test_loading_waits_for_a_file_that_lists_the_images(tmp_path, waits, name):
    for stem in "ab":
        write(tmp_path / f"images/{stem}.png", photo((20, 30)))
    keys = annotate(tmp_path, "csv")
    write(tmp_path / "boxes.csv", (tmp_path / "boxes.csv").read_text() + "\nb,cat,1,1,9,9")
    write(tmp_path / "list.txt", "a\nb")
    time.sleep(name == "list.txt")
    saver = saved_slowly(tmp_path / name, (tmp_path / name).read_bytes().rpartition(b"\n")[0])
    assert load(tmp_path, "csv", list="list.txt" if name == "list.txt" else None, **keys).num_images == 2
    saver.join()


def test_image_whose_last_row_is_deleted_gives_way(tmp_path, caplog):
    pytest.importorskip("cv2")
    for stem in "ab":
        write(tmp_path / f"images/{stem}.png", photo((20, 30)))
    keys, rows = annotate(tmp_path, "csv"), (tmp_path / "boxes.csv").read_text()
    write(tmp_path / "boxes.csv", rows + "\nb,cat,1,1,9,9")
    batches = fm.Batches(load(tmp_path, "csv", **keys), config())
    write(tmp_path / "boxes.csv", rows)
    assert [inputs[1][0, 0] for inputs, _ in itertools.islice(batches, 4)] == [0] * 4
    assert "b.png has no instance any more" in caplog.text


@posix
def test_training_starts_on_a_full_disk(tmp_path):
    """No file may grow: not the cache, a temporary one, or the log."""
    pytest.importorskip("cv2")
    for number in range(40):
        add_labelled(tmp_path, number)
    code = """
        import os, resource, sys, time
        import mrcnn_fastmask as fm
        sys.path.insert(0, sys.argv[2])
        from training_helpers import config
        sys.dont_write_bytecode, sys.stderr = True, open("log", "w")
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        dataset = fm.load_dataset(sys.argv[1])
        slow = fm.load_dataset(sys.argv[1])
        slow.load_mask = lambda image_id: time.sleep(0.05) or dataset.load_mask(image_id)
        for one in (dataset, fm.cached(slow)):
            print(fm.Batches(one, config(), cache_images="disk")[0][0][4][0, :2], flush=True)
        os._exit(0)
    """
    tests = os.path.dirname(os.path.dirname(__file__))
    assert run_script(tmp_path, code, str(label_config(tmp_path)), tests).splitlines() == ["[1 2]"] * 2


@pytest.fixture
def count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.npy", TWO)
    return lambda output, *more: main(["count", "a.npy", *more, "-o", output])


TABLE = "file,frame,label_0,label_1,label_2\na.npy,0,35,5,8\n"


@posix
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_table_goes_through_a_link_and_keeps_its_mode(tmp_path, count, link):
    write(tmp_path / "real.csv", "old").chmod(0o600)
    link("real.csv", "link.csv")
    assert count("link.csv") == 0
    assert ((tmp_path / "real.csv").read_text(), os.path.samefile("real.csv", "link.csv")) == (TABLE, True)
    assert stat.S_IMODE(os.stat("real.csv").st_mode) == 0o600


@posix
def test_table_goes_into_a_pipe(count):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert (count("pipe"), pipe.read(), stat.S_ISFIFO(os.stat("pipe").st_mode)) == (0, TABLE, True)


@posix
@pytest.mark.parametrize("mode", ["a", "w"])
def test_table_on_a_redirected_stdout_takes_its_place_in_the_log(tmp_path, count, mode):
    os.symlink("/dev/fd/1", "stdout")
    with open("log", mode) as log:
        print("before", file=log, flush=True)
        subprocess.run(
            [sys.executable, "-m", "mrcnn_fastmask", "count", "a.npy", "-o", "stdout"], stdout=log, check=True
        )
        print("after", file=log)
    assert (tmp_path / "log").read_text() == f"before\n{TABLE}after\n"


def test_table_that_lacks_a_file_replaces_no_other(tmp_path, count):
    assert (count("new.csv", "typo.npy"), (tmp_path / "new.csv").read_text()) == (1, TABLE)
    write(tmp_path / "old.csv", "precious")
    assert (count("old.csv", "typo.npy"), (tmp_path / "old.csv").read_text()) == (1, "precious")


@posix
def test_table_never_goes_through_a_link_into_frames(tmp_path, count):
    os.symlink(write(tmp_path / "b.npy", TWO), "link.csv")
    assert count("link.csv") == 2
    np.testing.assert_array_equal(np.load("b.npy"), TWO)
