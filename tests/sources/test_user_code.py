import copy
import datetime
import gc
import json
import os
import pickle
import sys
import threading
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import TWO, assert_masks, assert_refused, codes, dense, photo, run_script, write

import mrcnn_fastmask as fm
from mrcnn_fastmask.sources.catalog import Catalog

SHIFT = 0


def shifted(labels, by):
    return np.roll(labels, by + SHIFT, axis=1)


class Old(Catalog):
    """A user's dataset, with habits that are seen in the wild."""

    def __init__(self, folder, count=3, name="train"):
        super(self.__class__, self).__init__(self)
        self.folder, self.name, self.calls, self.options = folder, name, 0, {"by": 0}
        self.add_class("s", 1, "cat")
        self.add_class("s", 2, "dog")
        for index in range(count):
            if not self.file(index).exists():
                write(self.file(index), np.roll(TWO, index, axis=0))
            self.add_image("s", 0, None)
        self.prepare()

    def file(self, image_id):
        return self.folder / f"{image_id}.npy"

    def load_image(self, image_id):
        return photo(TWO.shape)

    def load_mask(self, image_id):
        self.calls += 1
        by = self.options["by"] + int(os.environ.get("UNSEEN_SHIFT", 0)) + (self.name == "val")
        return dense(shifted(np.load(self.file(image_id)), by)) * 255.0, np.array([1, -2])


def declared(old, **options):
    return fm.cached(old, inputs=lambda image_id: [old.file(image_id)], **options)


def expect(dataset, by=0):
    for image_id in dataset.image_ids:
        assert_masks(dataset, dense(np.roll(TWO, (image_id, by), (0, 1))), [1, -2], image_id)


def test_declared_results_outlive_the_run_and_one_image_is_checked(tmp_path):
    assert declared(Old(tmp_path)).precache() == (3, 0)
    old = Old(tmp_path)
    dataset = declared(old)
    assert dataset.precache() == (0, 3)
    expect(dataset)
    assert old.calls == 1
    assert declared(Old(tmp_path), version=2).precache() == (3, 0)


def test_undeclared_results_last_for_the_run_and_say_so_once(tmp_path, cache_dir, caplog):
    dataset = fm.cached(Old(tmp_path))
    assert (dataset.precache(), dataset.precache()) == ((3, 0), (0, 3))
    assert ["inputs=" in record.message for record in caplog.records] == [True]
    assert not list(cache_dir.iterdir())
    folder = dataset._fastmask.run_store.folder
    del dataset
    gc.collect()
    assert not os.path.exists(folder)


def test_edited_input_renders_that_image_alone(tmp_path):
    dataset = declared(Old(tmp_path))
    dataset.precache()
    write(dataset.file(1), TWO[::-1])
    assert declared(Old(tmp_path)).precache() == (1, 2)
    write(dataset.file(2), TWO[:, ::-1])
    assert_masks(dataset, dense(TWO[:, ::-1]), [1, -2], image_id=2)


def test_file_added_to_a_declared_folder_is_noticed(tmp_path):
    dataset = fm.cached(Old(tmp_path), inputs=lambda image_id: tmp_path)
    dataset.precache()
    write(tmp_path / "deeper/new.txt", "")
    assert dataset.precache() == (3, 0)


def test_mistyped_input_is_an_error(tmp_path):
    assert_refused(fm.cached(Old(tmp_path), inputs=lambda image_id: [tmp_path / "typo"]), "missing-file", "typo")


def test_attributes_constants_and_helpers_are_followed_within_a_run(tmp_path, monkeypatch):
    dataset = declared(Old(tmp_path))
    expect(dataset)
    dataset.options["by"] = 1
    expect(dataset, 1)
    dataset.name = "val"
    expect(dataset, 2)
    monkeypatch.setattr(sys.modules[__name__], "SHIFT", 1)
    expect(dataset, 3)
    monkeypatch.setattr(sys.modules[__name__], "shifted", lambda labels, by: labels)
    expect(dataset, 0)


def test_train_and_val_with_equal_entries_keep_their_own_masks(tmp_path):
    expect(declared(Old(tmp_path)))
    expect(declared(Old(tmp_path, name="val")), 1)
    assert declared(Old(tmp_path)).precache() == (0, 3)


def test_change_that_no_key_covers_discards_the_entries(tmp_path, monkeypatch, caplog):
    declared(Old(tmp_path)).precache()
    for by in (1, 0):
        monkeypatch.setenv("UNSEEN_SHIFT", str(by))
        expect(declared(Old(tmp_path)), by)
        assert declared(Old(tmp_path)).precache() == (0, 3)
    assert ["discarded" in record.message for record in caplog.records] == [True, True]


def test_random_code_is_refused(tmp_path):
    old = Old(tmp_path)
    old.load_mask = lambda image_id: (np.random.rand(6, 8, 1) > 0.5, [1])
    with pytest.raises(fm.ConfigError, match="random"):
        fm.cached(old).load_mask(0)


def test_keys_are_stable_across_processes_and_follow_the_code(tmp_path):
    code = """
        import numpy as np
        import mrcnn_fastmask as fm
        KINDS = {"a", "b", "c", "d"}
        def side(image_id):
            return len(KINDS) + (image_id == 30) * %d

        class Mine(fm.FastMaskDataset):
            def render_mask(self, image_id):
                return np.ones((side(image_id), 2, 1)), [1]
            def mask_inputs(self, image_id):
                return []

        dataset = Mine()
        dataset.add_class("s", 1, "thing")
        for i in range(40):
            dataset.add_image("s", i, None, tags=KINDS)
        dataset.prepare()
        print(*dataset.precache(), dataset.load_instances(30).shape[0])
    """
    runs = [run_script(tmp_path, text) for text in (code % 1, "\n\n        # moved\n" + code % 1, code % 2)]
    assert runs == ["40 0 5", "0 40 5", "40 0 6"]


def test_pool_renders_a_users_dataset(tmp_path, eager_pool, caplog):
    old = Old(tmp_path, 6)
    dataset = declared(old)
    assert dataset.precache(2) == (6, 0)
    expect(dataset)
    assert old.calls < 7  # all six, and the first one twice
    assert not caplog.records


@pytest.mark.parametrize("obstacle", ["handle", "global"])
def test_dataset_that_workers_cannot_rebuild_is_rendered_here(tmp_path, eager_pool, monkeypatch, caplog, obstacle):
    old = Old(tmp_path, 6)
    if obstacle == "handle":
        old.handle = threading.Lock()
    else:
        monkeypatch.setattr(sys.modules[__name__], "SHIFT", 1)
    dataset = declared(old)
    assert dataset.precache(2) == (6, 0)
    expect(dataset, SHIFT)
    assert "one core" in caplog.text
    assert ("'SHIFT'" if obstacle == "global" else "pickled") in caplog.text


def test_wrapper_is_the_dataset_in_all_else_and_can_be_pickled(tmp_path):
    dataset = pickle.loads(pickle.dumps(fm.cached(Old(tmp_path))))
    assert (dataset.num_images, dataset.map_source_class_id("s.2"), dataset.name) == (3, 2, "train")
    expect(dataset)
    assert dataset.validate().ok


def returning(tmp_path, result):
    old = Old(tmp_path, 1)
    old.load_mask = lambda image_id: result()
    return fm.cached(old)


def test_empty_result_gets_the_images_size(tmp_path):
    assert_masks(returning(tmp_path, lambda: (np.empty((0, 0, 0)), [])), np.zeros((6, 8, 0), bool), [])


@pytest.mark.parametrize(
    ("result", "code"),
    [
        (lambda: (dense(TWO), [1]), "bad-user-result"),
        (lambda: (TWO, [1]), "bad-user-result"),
        (lambda: (dense(TWO), [1, 3]), "bad-class-id"),
        (lambda: (dense(TWO), [1, 1.5]), "bad-class-id"),
        (lambda: None, "user-code-failed"),
        (lambda: next(iter([])), "user-code-failed"),
    ],
)
def test_bad_results_name_the_image(tmp_path, result, code):
    assert_refused(returning(tmp_path, result), code, "image 0")


def test_masks_of_the_wrong_size_fail_validation(tmp_path):
    assert codes(returning(tmp_path, lambda: (dense(TWO.T), [1, 2])).validate()) == ["size-mismatch"]


def test_empty_plane_is_left_out_with_its_id_and_reported(tmp_path):
    dataset = returning(tmp_path, lambda: (dense(TWO, [9, 2]), [1, 2]))
    assert_masks(dataset, dense(TWO, [2]), [2])
    assert codes(dataset.validate()) == ["empty-instance"]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (lambda: (dense(TWO, [1, 9, 2]).astype(np.uint8), [1, 1, -2]), []),
        (lambda: (dense(TWO, [1, 2, 8, 9]), [1, -2]), []),
        (lambda: (dense(TWO, [2, 1]), [-2, 1]), ["order-changed"]),
        (lambda: (dense(TWO), [1, 2]), ["class-changed"]),
        (lambda: (dense(TWO, [1]), [1]), ["mask-changed"]),
        (
            lambda: (dense(TWO) | (np.indices((6, 8, 2)) == [[[[3]]], [[[2]]], [[[0]]]]).all(0), [1, -2]),
            ["mask-changed"],
        ),
    ],
)
def test_compare(tmp_path, result, expected):
    report = fm.compare(Old(tmp_path, 1), returning(tmp_path, result))
    assert [finding.code for finding in report.findings] == expected
    assert report.ok == (expected in ([], ["order-changed"]))


def test_compare_says_which_side_failed(tmp_path):
    (finding,) = fm.compare(returning(tmp_path, lambda: 1 / 0), Old(tmp_path, 1)).findings
    assert finding.cause.startswith("In the old dataset: ")


def test_compare_sees_other_images_and_classes(tmp_path):
    new = Old(tmp_path, 2)
    new.class_names.reverse()
    assert {"classes-changed", "images-changed"} <= set(codes(fm.compare(Old(tmp_path), new)))


class Lazy(Catalog):
    """It reads its one file on first use, and keeps that."""

    def __init__(self, path):
        super().__init__()
        self.path, self.sides = path, None
        self.add_class("s", 1, "cat")
        for index in range(30):
            self.add_image("s", index, None)
        self.prepare()

    def load_mask(self, image_id):
        if self.sides is None:
            self.sides = json.loads(self.path.read_text())
        self.image_info[image_id]["note"] = "seen"
        return np.ones((self.sides[image_id], 1, 1)), [1]


def test_code_that_outlasts_an_edit_does_not_poison_later_runs(tmp_path):
    path = write(tmp_path / "sides.json", json.dumps([1] * 30))
    dataset = fm.cached(Lazy(path), inputs=lambda image_id: np.array([str(path)]))
    dataset.precache()
    assert fm.cached(Lazy(path), inputs=lambda image_id: [path]).precache() == (0, 30)
    write(path, json.dumps([1] * 29 + [2]))
    dataset.precache()
    assert fm.cached(Lazy(path), inputs=lambda image_id: [path]).load_instances(29).shape == (2, 1)
    dataset.sides = [3] * 30
    assert dataset.load_instances(29).shape == (3, 1)


class Slotted:
    __slots__ = ("side",)

    def __init__(self, side):
        self.side = side


@pytest.mark.parametrize(
    "make", [Slotted, lambda n: ElementTree.fromstring(f"<a><b>{n}</b></a>"), lambda n: datetime.date(2000, 1, n)]
)
def test_objects_without_a_dict_are_part_of_the_key(tmp_path, make):
    for number, expected in ((1, (3, 0)), (1, (0, 3)), (2, (3, 0))):
        old = Old(tmp_path)
        old.extra = make(number)
        assert declared(old).precache() == expected


def test_edit_inside_a_table_of_hundreds_is_seen_at_once(tmp_path):
    old = Old(tmp_path)
    old.options.update({index: {"side": index} for index in range(400)})
    dataset = declared(old)
    expect(dataset)
    old.options["by"] = 1
    expect(dataset, 1)


def test_wrapper_can_be_copied_pickled_and_patched(tmp_path):
    dataset = fm.cached(Old(tmp_path), inputs=lambda image_id: [])
    expect(pickle.loads(pickle.dumps(dataset)))
    part = copy.copy(dataset)
    part.image_info = dataset.image_info[:1]
    part.prepare()
    load_image = dataset.load_image
    dataset.load_image = lambda image_id: load_image(image_id)[:, :, :1]
    assert (part.num_images, dataset.num_images, dataset.load_image(0).shape) == (1, 3, (6, 8, 1))


def test_compare_says_how_many_images_it_skipped(tmp_path):
    report = fm.compare(Old(tmp_path, 30), Old(tmp_path, 30))
    assert ("in 20 of 30 images" in str(report), "10 of the 30 images were not compared" in report.to_html()) == (
        True,
        True,
    )
    assert "in 30 images" in str(fm.compare(Old(tmp_path, 30), Old(tmp_path, 30), limit=None))
