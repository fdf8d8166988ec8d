import copy
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import TWO, add_labelled, assert_masks, assert_refused, codes, dense, photo, run_script, write_rotated

import mrcnn_fastmask as fm


class Pets(fm.FastMaskDataset):
    def load(self, folder, stems="a", **extra):
        self.add_class("pets", 1, "cat")
        self.add_class("pets", 2, "dog, the domestic one")
        for stem in stems:
            paths = {"mask_path": folder / f"masks/{stem}.png", "yaml_path": folder / f"names/{stem}.txt"}
            self.add_image("pets", image_id=stem, path=str(folder / f"images/{stem}.png"), **{**paths, **extra})
        self.prepare()
        return self


@pytest.fixture
def folder(tmp_path):
    add_labelled(tmp_path, "a")
    add_labelled(tmp_path, "b", TWO[::-1].copy(), ["_background_", "Kitty", "cat2"])
    return tmp_path


def test_tutorial_class_gives_new_writable_arrays(folder):
    dataset = Pets().load(folder)
    for _ in range(3):
        assert_masks(dataset, dense(TWO), [1, 2], np.int64(0))
        for array in dataset.load_mask(0):
            array.fill(1)
    assert dataset.load_instances(0).boxes.tolist() == [[1, 1, 4, 3], [2, 5, 5, 8]]


def test_wrong_declared_size_is_only_a_warning(folder):
    dataset = Pets().load(folder, width=6, height=8)
    assert_masks(dataset, dense(TWO), [1, 2])
    report = dataset.validate()
    assert (report.ok, codes(report)) == (True, ["wrong-declared-size"])
    assert codes(Pets().load(folder, width=8, height=6).validate()) == []


def test_image_without_a_source_of_masks_is_an_error(folder):
    dataset = Pets().load(folder, mask_path=None)
    assert dataset.load_image(0).shape == (6, 8, 3)
    assert_refused(dataset, "no-mask-source", "a.png", "mask_path")


def test_aliases_are_followed_when_they_change(folder):
    dataset = Pets().load(folder, "b")
    assert_refused(dataset, "unknown-label", "Kitty")
    dataset.aliases = {"kitty": "cat"}
    assert dataset.load_mask(0)[1].tolist() == [1, 1]
    dataset.aliases["cat2"] = "dog"
    assert dataset.load_mask(0)[1].tolist() == [1, 2]


def test_class_of_hook_is_obeyed_with_a_warm_cache(folder):
    class Hooked(Pets):
        def class_of(self, label):
            return None if label == "Kitty" else "dog" if label == "cat" else super().class_of(label)

    Pets().load(folder).precache()
    dataset = Hooked().load(folder, "ab")
    assert [dataset.load_mask(i)[1].tolist() for i in (0, 1)] == [[2, 2], [1]]
    dataset.class_of = lambda label: "cow"
    assert_refused(dataset, "unknown-label", "returned 'cow'")
    dataset.class_of = lambda label: 1 / 0
    assert_refused(dataset, "user-code-failed", "a.png", "ZeroDivisionError")


def test_labels_resolve_within_the_images_own_source(folder):
    dataset = Pets()
    dataset.add_class("other", 1, "cat")
    assert_masks(dataset.load(folder), dense(TWO), [2, 3])


def test_overridden_load_mask_is_obeyed_everywhere(folder):
    class OnlyFirst(Pets):
        def load_mask(self, image_id):
            masks, class_ids = super().load_mask(image_id)
            return masks[:, :, :1], class_ids[:1]

    dataset = OnlyFirst().load(folder)
    assert dataset.precache().rendered == 1
    assert dataset.load_instances(0).areas.tolist() == dataset.validate().areas[0].tolist() == [5]


def test_overridden_load_image_sets_the_size(folder):
    class Generated(Pets):
        shape = TWO.shape

        def load_image(self, image_id):
            return photo(self.shape)

    dataset = Generated().load(folder)
    (folder / "images/a.png").write_bytes(b"a format that only the user reads")
    assert_masks(dataset, dense(TWO), [1, 2])
    assert dataset.validate().ok
    dataset.shape = (9, 9)
    assert codes(dataset.validate()) == ["size-mismatch"]


def test_render_mask_gets_the_stored_frame_and_may_build_on_the_default(folder):
    class Flipped(Pets):
        def render_mask(self, image_id):
            masks, class_ids = super().render_mask(image_id)
            return masks[::-1], class_ids

    write_rotated(folder / "images/a.png", photo((6, 8)), 3)
    dataset = Flipped().load(folder)
    assert_masks(dataset, dense(TWO)[::-1], [1, 2])
    np.testing.assert_array_equal(dataset.load_image(0), photo((6, 8)))


def test_copies_follow_their_own_image_info(folder):
    dataset = Pets().load(folder, "ba")
    for clone in (copy.copy(dataset), copy.deepcopy(dataset), pickle.loads(pickle.dumps(dataset))):
        clone.image_info = clone.image_info[1:]
        clone.prepare()
        assert_masks(clone, dense(TWO), [1, 2])


def test_threads_fill_one_cache(folder):
    dataset = Pets().load(folder)
    with ThreadPoolExecutor(8) as pool:
        assert all(np.array_equal(masks, dense(TWO)) for masks, _ in pool.map(dataset.load_mask, [0] * 64))


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers(folder):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert all(ids.tolist() == [1, 2] for _, ids in pool.map(Pets().load(folder).load_mask, [0] * 4))


def test_wrong_order_of_bases_is_refused():
    host = type("Dataset", (), {"prepare": None, "load_mask": None})
    with pytest.raises(fm.ConfigError, match="Put FastMaskDataset first"):
        type("Mine", (host, fm.FastMaskDataset), {})


def test_using_the_package_loads_no_heavy_library(tmp_path):
    code = """
        import sys
        import mrcnn_fastmask as fm
        from mrcnn_fastmask.cli.demo import write_demo
        [getattr(fm, name) for name in fm.__all__]
        dataset = fm.load_dataset(write_demo("demo"))
        dataset.load_mask(0), dataset.load_image(0), dataset.validate()
        print(sorted({"tensorflow", "keras", "torch", "cv2", "mrcnn", "imgaug"} & set(sys.modules)))
    """
    assert run_script(tmp_path, code) == "[]"
