import os
import shutil
import time

import numpy as np
import pytest
from helpers import (
    TWO,
    add_labelled,
    assert_masks,
    assert_refused,
    blobs,
    dense,
    label_config,
    one_image,
    photo,
    run_script,
    write,
)

import mrcnn_fastmask as fm
from mrcnn_fastmask.cache import entry, upkeep
from mrcnn_fastmask.cache.store import Store
from mrcnn_fastmask.core.rendering import Rendering
from mrcnn_fastmask.formats.label_image import LabelImage
from mrcnn_fastmask.io import files


def entries(cache_dir):
    return sorted(cache_dir.glob("*/*.fmc"))


def many(folder, count):
    for number in range(count):
        add_labelled(folder, f"{number:02}", np.pad(TWO, ((number, 0), (0, 0))))
    return label_config(folder)


@pytest.mark.parametrize("count", [0, 1, 12])
def test_entry_round_trip(count):
    masks = blobs(np.random.RandomState(count), (33, 47), count)
    notes = [fm.Finding("warning", "code", "", "猫", "fix")]
    back = entry.decode(entry.encode(Rendering(fm.Instances.from_dense(masks, -np.arange(count)), notes, [2**63], "z")))
    np.testing.assert_array_equal(back.instances.to_dense(), masks)
    assert back.instances.class_ids.tolist() == [-index for index in range(count)]
    assert back.instances.areas.tolist() == masks.sum(axis=(0, 1)).tolist()
    assert back[1:] == (notes, [2**63], "z")


def test_warm_load_renders_nothing_even_after_a_move_and_new_classes(tmp_path, monkeypatch):
    cold = one_image(tmp_path / "old", lines=["_background_", "cat", "dog", "cat2"]).validate()
    shutil.move(str(tmp_path / "old"), str(tmp_path / "new"))
    monkeypatch.setattr(LabelImage, "render", None)
    dataset = fm.load_dataset(label_config(tmp_path / "new", classes=["dog", "cat"]))
    assert_masks(dataset, dense(TWO), [2, 1])
    assert dataset.validate().findings == [cold.findings[0]._replace(path=str(tmp_path / "new/masks/a.png"))]


@pytest.mark.parametrize("age", [0, 0.15])
def test_edit_that_keeps_size_and_mtime_is_noticed(tmp_path, age):
    dataset = one_image(tmp_path, suffix=".npy")
    time.sleep(age)
    dataset.load_mask(0)
    for path, content in ((tmp_path / "masks/a.npy", TWO[::-1]), (tmp_path / "names/a.txt", "_background_\ndog\ncat")):
        before = path.stat()
        os.utime(write(path, content), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_masks(dataset, dense(TWO[::-1]), [2, 1])


def test_edit_within_one_tick_of_a_coarse_clock_is_noticed(tmp_path, monkeypatch):
    tick = int(time.time()) * 10**9
    monkeypatch.setattr(files, "signature", lambda path: (tick, tick, 1, 1))
    dataset = one_image(tmp_path)
    time.sleep(0.15)
    dataset.load_mask(0)
    write(tmp_path / "masks/a.png", TWO[::-1].copy())
    assert_masks(dataset, dense(TWO[::-1]), [1, 2])


def test_resized_photo_is_noticed(tmp_path):
    dataset = one_image(tmp_path)
    dataset.load_mask(0)
    write(tmp_path / "images/a.png", photo((9, 9)))
    assert_refused(dataset, "size-mismatch")


def test_edit_during_a_render_is_not_stored_under_the_old_key(tmp_path, monkeypatch):
    dataset, render, edits = one_image(tmp_path), LabelImage.render, [TWO[::-1].copy()]

    def edited_just_before(record):
        if edits:
            write(tmp_path / "masks/a.png", edits.pop())
        return render(record)

    monkeypatch.setattr(LabelImage, "render", edited_just_before)
    assert_masks(dataset, dense(TWO[::-1]), [1, 2])
    write(tmp_path / "masks/a.png", TWO)
    assert_masks(dataset, dense(TWO), [1, 2])


def test_splits_with_the_same_names_keep_their_own_masks(tmp_path):
    train, val = one_image(tmp_path / "train"), one_image(tmp_path / "val", TWO[::-1].copy())
    assert_masks(train, dense(TWO), [1, 2])
    assert_masks(val, dense(TWO[::-1]), [1, 2])


def test_any_flipped_bit_or_truncation_is_a_miss_with_one_warning(tmp_path, cache_dir, caplog):
    dataset = one_image(tmp_path)
    dataset.load_mask(0)
    (path,) = entries(cache_dir)
    good = path.read_bytes()
    for at in range(len(good)):
        for damaged in (good[:at], good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :]):
            path.write_bytes(damaged)
            assert_masks(dataset, dense(TWO), [1, 2])
            assert path.read_bytes() == good
    assert len(caplog.records) == 1


def test_entry_under_another_name_is_a_miss(tmp_path, cache_dir):
    dataset = fm.load_dataset(many(tmp_path, 2))
    dataset.precache()
    shutil.copy(*entries(cache_dir))
    assert dataset.precache() == (1, 1)


def test_unwritable_cache_warns_once_in_training_and_fails_precache(tmp_path, caplog):
    dataset = fm.load_dataset(many(tmp_path, 2), cache_dir=write(tmp_path / "a file", ""))
    assert [len(dataset.load_instances(i)) for i in (0, 1, 0)] == [2] * 3
    assert dataset.validate().ok
    assert len(caplog.records) == 1
    with pytest.raises(fm.ConfigError, match="Cannot write to the cache"):
        dataset.precache()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_precache_finishes_good_images_lists_bad_ones_and_resumes(tmp_path, cache_dir, eager_pool, n_jobs):
    dataset = fm.load_dataset(many(tmp_path, 12))
    write(tmp_path / "masks/03.png", b"junk")
    write(tmp_path / "names/07.txt", "_background_\ncat\ncow")
    with pytest.raises(fm.DataError, match=r"(?s)2 errors.*03\.png.*07\.txt"):
        dataset.precache(n_jobs)
    assert len(entries(cache_dir)) == 11
    many(tmp_path, 12)
    counts = dataset.precache(n_jobs)
    assert (counts.rendered, counts.reused) == (2, 10)
    assert_masks(dataset, dense(np.pad(TWO, ((11, 0), (0, 0)))), [1, 2], image_id=11)


def test_pool_works_from_a_script_without_a_main_guard_and_leaves_nothing_behind(tmp_path):
    code = """
        import multiprocessing, os, threading, time
        import numpy as np
        import mrcnn_fastmask as fm
        print("started")
        SIDE = 5

        class Slow(fm.FastMaskDataset):
            def render_mask(self, image_id):
                time.sleep(0.25)
                open(f"{os.getpid()}.pid", "w").close()
                return np.ones((SIDE, SIDE + image_id, 1)), [1]

        dataset = Slow()
        dataset.add_class("s", 1, "thing")
        for i in range(14):
            dataset.add_image("s", i, None)
        dataset.prepare()
        print(*dataset.precache(2), *dataset.precache(2), dataset.load_mask(13)[0].shape)
        print(multiprocessing.active_children())
    """
    assert run_script(tmp_path, code).splitlines() == ["started", "14 0 0 14 (5, 18, 1)", "[]"]
    assert len(list(tmp_path.glob("*.pid"))) > 1


def test_prune_and_clear_delete_only_our_own_files(tmp_path, cache_dir):
    store = Store(str(cache_dir))
    keys = [bytes([0, number]) * 8 for number in range(5)]
    for key in keys:
        store.put(key, b"x" * 88)
    old, used, damaged, older, newer = entries(cache_dir)
    abandoned, in_progress = (write(old.with_name(f"{old.name}.{digit * 16}.tmp"), "") for digit in "ab")
    foreign = [write(cache_dir / name, "mine") for name in ("notes.txt", "fm-00/notes.fmc", f"mine/{old.name}")]
    (cache_dir / "fm-ff").symlink_to(cache_dir / "mine")
    damaged.write_bytes(b"junk")
    for path, days in ((old, 40), (used, 40), (older, 2), (abandoned, 1), *((path, 99) for path in foreign)):
        os.utime(path, (time.time() - days * 86400,) * 2)
    store.get(keys[1])

    assert upkeep.prune(str(cache_dir), 30, 1e9).files == 3
    assert all(path.exists() for path in (used, older, newer, in_progress))
    assert upkeep.prune(str(cache_dir), 30, 250) == (1, 100)
    assert not older.exists()
    assert upkeep.clear(str(cache_dir)).files == 3
    assert [path.read_text() for path in foreign] == ["mine"] * 3


def test_small_masks_stay_in_memory_up_to_a_limit_and_never_go_stale(tmp_path, monkeypatch):
    monkeypatch.setattr("mrcnn_fastmask.cache.lookup._RECENT_BYTES", 1)
    add_labelled(tmp_path, "a")
    add_labelled(tmp_path, "b", TWO[::-1])
    dataset, opened, get = fm.load_dataset(label_config(tmp_path)), [], Store.get
    dataset.precache(1)
    monkeypatch.setattr(Store, "get", lambda store, key: opened.append(key) or get(store, key))
    for index in (0, 0, 0, 1, 1):
        dataset.load_mask(index)[0][...] = True
    assert len(opened) == 3
    assert_masks(dataset, dense(TWO), [1, 2])
    add_labelled(tmp_path, "a", TWO[:, ::-1])
    assert_masks(dataset, dense(TWO[:, ::-1]), [1, 2])
