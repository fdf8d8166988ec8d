import itertools
import threading
import time

import numpy as np
import pytest
from helpers import TWO, dense, one_image, photo, write
from training_helpers import (
    NO_SAMPLING,
    VARIANTS,
    Scenes,
    all_anchors,
    anchor_labels,
    assert_same_batch,
    bilinear,
    box_of,
    config,
    image_ids,
    placed_masks,
    scene,
    scenes,
)

import mrcnn_fastmask as fm

pytest.importorskip("cv2")


@pytest.mark.parametrize("variant", VARIANTS)
def test_samples_equal_the_dense_reference(variant):
    c, dataset = config(**VARIANTS[variant], **NO_SAMPLING), scenes(12)
    anchors, batches = all_anchors(c), fm.Batches(dataset, c, shuffle=False)
    for image_id, (image, masks, class_ids) in enumerate(dataset.items):
        pixels, meta, match, deltas, ids, boxes, gt_masks = (array[0] for array in batches[image_id][0])
        assert meta[:7].tolist() == [image_id, *image.shape, *pixels.shape]
        masks = placed_masks(masks, meta)
        kept = masks.any(axis=(0, 1)).nonzero()[0]
        assert ids.tolist() == [*np.array(class_ids)[kept], *[0] * (12 - len(kept))]
        assert not gt_masks[:, :, len(kept) :].any()
        for slot, plane in enumerate(kept):
            y1, x1, y2, x2 = box = box_of(masks[:, :, plane])
            assert boxes[slot].tolist() == box
            if c.USE_MINI_MASK:
                crop = masks[y1:y2, x1:x2, plane]
                expected = bilinear(crop, c.MINI_MASK_SHAPE).clip(min=crop.min())
                assert (np.abs(expected - gt_masks[:, :, slot]) <= 0.5 + 1e-6).all()
            else:
                np.testing.assert_array_equal(gt_masks[:, :, slot], masks[:, :, plane])

        labels, targets = anchor_labels(anchors, boxes[: len(kept)], ids[: len(kept)])
        np.testing.assert_array_equal(match[:, 0], labels)
        start, step = anchors[labels == 1], deltas[: (labels == 1).sum()] * c.RPN_BBOX_STD_DEV
        size = start[:, 2:] - start[:, :2]
        centre, half = start[:, :2] + size * (0.5 + step[:, :2]), size * np.exp(step[:, 2:]) / 2
        np.testing.assert_allclose(np.hstack([centre - half, centre + half]), targets[labels == 1], atol=1e-6)

        y1, x1, y2, x2 = meta[7:11].astype(int)
        grey = pixels[:, :, 1] + c.MEAN_PIXEL[1]
        assert np.abs(grey[y1:y2, x1:x2] - bilinear(image[:, :, 1], (y2 - y1, x2 - x1)))[3:-3, 3:-3].max() < 1
        grey[y1:y2, x1:x2] = 0
        assert np.abs(grey).max() < 1e-4


def test_arrays_are_what_tensorflow_takes_without_a_copy():
    inputs, outputs = fm.Batches(scenes(3), config(IMAGES_PER_GPU=2))[0]
    assert outputs == []
    assert [(array.dtype.name, array.shape) for array in inputs] == [
        ("float32", (2, 128, 128, 3)),
        ("float64", (2, 15)),
        ("int32", (2, 4092, 1)),
        ("float64", (2, 64, 4)),
        ("int32", (2, 12)),
        ("int32", (2, 12, 4)),
        ("bool", (2, 56, 56, 12)),
    ]
    assert all(array.flags.c_contiguous and array.flags.writeable and array.ctypes.data % 64 == 0 for array in inputs)


def test_batch_that_is_held_never_changes():
    batches = fm.Batches(scenes(4), config(USE_MINI_MASK=False), seed=1)
    held = list(itertools.islice(batches, 12))
    for index, batch in enumerate(held):
        assert_same_batch(batch, batches[index])


def test_sampled_anchors_are_uniform_draws_of_the_right_number():
    c, dataset = config(RPN_TRAIN_ANCHORS_PER_IMAGE=6), Scenes([scene(5, (128, 128), 9)])
    labels = fm.Batches(dataset, config(**NO_SAMPLING))[0][0][2].ravel()
    batches = fm.Batches(dataset, c, seed=0)
    draws = np.array([batches[index][0][2].ravel() for index in range(1500)])
    assert ((draws == labels) | (draws == 0)).all()
    for label in (1, -1):
        assert ((draws == label).sum(axis=1) == 3).all()
        counts = (draws == label).sum(axis=0)[labels == label]
        chi_square = ((counts - counts.mean()) ** 2).sum() / counts.mean() / (1 - 3 / len(counts))
        assert abs(chi_square - len(counts)) < 4 * np.sqrt(2 * len(counts))


def test_surplus_instances_are_drawn_after_the_anchors_have_seen_them():
    dataset = Scenes([scene(2, (128, 128), 9)])
    whole = fm.Batches(dataset, config(**NO_SAMPLING))[0][0]
    batches, seen = fm.Batches(dataset, config(MAX_GT_INSTANCES=3, **NO_SAMPLING), seed=0), set()
    for index in range(25):
        inputs = batches[index][0]
        np.testing.assert_array_equal(inputs[2], whole[2])
        origins = [whole[5][0].tolist().index(box) for box in inputs[5][0].tolist()]
        assert len(set(origins)) == 3
        assert inputs[4][0].tolist() == whole[4][0, origins].tolist()
        np.testing.assert_array_equal(inputs[6][0], whole[6][0][:, :, origins])
        seen.update(origins)
    assert len(seen) == 9


@pytest.mark.parametrize("side", [200, 3000])
def test_crop_is_drawn_again_until_it_holds_an_object(side):
    mask = np.zeros((side, side, 1), bool)
    mask[150:153, 5:9] = True
    dataset = Scenes([(np.repeat(mask, 3, axis=2) * np.uint8(255), mask, [1])])
    batches = fm.Batches(dataset, config(IMAGE_RESIZE_MODE="crop", IMAGE_MIN_DIM=64, USE_MINI_MASK=False), seed=0)
    boxes = set()
    for inputs, _ in map(batches.__getitem__, range(10)):
        assert inputs[1][0, 4:12].tolist() == [64, 64, 3, 0, 0, 64, 64, 1]
        np.testing.assert_array_equal(inputs[6][0, :, :, 0], inputs[0][0, :, :, 0] > 0)
        assert inputs[6].any()
        boxes.add(inputs[5].tobytes())
    assert len(boxes) > 5


@pytest.mark.parametrize(("channels", "dtype"), [(1, np.uint16), (4, np.float32), (6, np.int32)])
def test_other_channels_and_depths(channels, dtype):
    dataset = Scenes([(np.full((50, 50, channels), 1000, dtype), *scene(0, (50, 50))[1:])])
    pixels = fm.Batches(dataset, config(IMAGE_CHANNEL_COUNT=channels, MEAN_PIXEL=np.arange(channels)))[0][0][0]
    np.testing.assert_allclose(pixels[0, 60, 60], 1000 - np.arange(channels), rtol=1e-6)
    with pytest.raises(fm.ConfigError, match=r"scene 0: .*IMAGE_CHANNEL_COUNT is 3"):
        fm.Batches(dataset, config())[0]


def test_each_source_activates_its_own_classes():
    batches = fm.Batches(Scenes([scene(0), scene(1)], ["a", "b"]), config(IMAGES_PER_GPU=2), shuffle=False)
    assert batches[0][0][1][:, 12:].tolist() == [[1, 1, 0], [1, 0, 1]]


def test_every_usable_image_comes_once_a_pass_and_the_others_are_counted(caplog):
    image, masks, _ = scene(0, (40, 40), 1)
    speck = np.zeros((1280, 1280, 1), bool)
    speck[3, 3] = True
    useless = [(image, np.empty((0, 0, 0)), []), (image, masks, [-1]), (photo(speck.shape), speck, [1])]
    batches = fm.Batches(Scenes([*map(scene, range(7)), *useless]), config(IMAGES_PER_GPU=2), seed=3)
    passes = np.reshape(image_ids(batches, range(14)), (4, 7))
    assert (len(batches), np.sort(passes).tolist()) == (4, [list(range(7))] * 4)
    assert len(set(map(tuple, passes))) == 4
    assert ["3 of 10" in record.message for record in caplog.records] == [True]


def test_seed_and_index_decide_a_batch_whatever_the_workers():
    dataset, c = scenes(5), config(IMAGES_PER_GPU=2, IMAGE_RESIZE_MODE="crop", IMAGE_MIN_DIM=64)
    expected = [fm.Batches(dataset, c, seed=7)[index] for index in range(8)]
    for workers in (0, 1, 5):
        for want, got in zip(expected, fm.Batches(dataset, c, seed=7, workers=workers)):
            assert_same_batch(want, got)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("fastmask")]
    assert fm.Batches(dataset, c).seed != fm.Batches(dataset, c).seed


@pytest.mark.parametrize("seed", [None, 4])
def test_shards_share_out_each_pass(seed):
    shards = [fm.Batches(scenes(9), config(), seed=seed, shard=(index, 3)) for index in range(3)]
    assert [len(batches) for batches in shards] == [3] * 3
    for indices in (range(3), range(3, 6)):
        assert sorted(image_id for batches in shards for image_id in image_ids(batches, indices)) == list(range(9))


def test_balance_repeats_by_lvis_factors():
    image, masks, _ = scene(0, (40, 40), 1)
    dataset = Scenes([(image, masks, [1 + (index < 2)]) for index in range(20)])
    batches = fm.Batches(dataset, config(), seed=0, balance=0.5)
    passes = np.reshape(image_ids(batches, range(30 * len(batches))), (30, -1))
    counts = np.array([np.bincount(row) for row in passes])
    assert (counts[:, 2:] == 1).all()
    assert set(counts[:, :2].ravel()) <= {2, 3}
    assert len(batches) == round(18 + 2 * np.sqrt(5))
    assert len(fm.Batches(dataset, config(), balance=True)) == 18 + 2 * 3


def test_fractions_of_a_repeat_are_drawn_anew_each_pass():
    image, masks, _ = scene(0, (40, 40), 1)
    batches = fm.Batches(
        Scenes([(image, masks, [1 + (index < 4)]) for index in range(13)]), config(), balance=True, seed=0
    )
    counts = np.bincount(image_ids(batches, range(60 * len(batches)))) / 60
    np.testing.assert_allclose(counts, [1.5] * 4 + [1] * 9, atol=0.2)


@pytest.mark.parametrize(
    ("items", "changes", "options", "words"),
    [
        ([scene(0)], {"NUM_CLASSES": 81}, {}, "NUM_CLASSES is 81, but the dataset has 3"),
        ([(*scene(0, count=1)[:2], [-1])], {}, {}, "None of the 1 images"),
        ([], {}, {}, "no images"),
        ([(*scene(0, count=1)[:2], [7])], {}, {}, "scene 0: .*class id 7"),
        ([scene(0), scene(1)], {"IMAGE_RESIZE_MODE": "none", "IMAGES_PER_GPU": 2}, {}, "a batch needs one size"),
        ([scene(0)], {"IMAGE_RESIZE_MODE": "fit"}, {}, "'fit'"),
        ([scene(0)], {"IMAGE_CHANNEL_COUNT": 4}, {}, "MEAN_PIXEL has 3"),
        ([scene(0)], {}, {"shard": (2, 2)}, "`shard`"),
        ([scene(0)], {}, {"seed": -1}, "`seed`"),
        ([scene(0)], {}, {"cache_images": True}, "`cache_images`"),
        ([scene(0)], {}, {"augmentation": "flip"}, "`augmentation`"),
    ],
)
def test_refusals_come_before_training(items, changes, options, words):
    with pytest.raises(fm.FastMaskError, match=words):
        fm.Batches(Scenes(items), config(**changes), **options)


def test_error_in_a_worker_reaches_the_caller_with_the_images_name():
    dataset = scenes(3)
    batches = iter(fm.Batches(dataset, config(), shuffle=False, workers=2))
    dataset.items[1] = (dataset.items[1][0][1:], *dataset.items[1][1:])
    next(batches)
    with pytest.raises(fm.DataError, match=r"scene 1: The image is .* but its masks are"):
        next(batches)


def test_image_that_loses_its_instances_in_mid_run_gives_way(caplog):
    dataset = scenes(3)
    batches = fm.Batches(dataset, config(), shuffle=False)
    dataset.items[1] = (dataset.items[1][0], np.empty((0, 0, 0)), [])
    assert image_ids(batches, range(6)) == [0, 2, 2] * 2
    assert len(caplog.records) == 1


def test_users_code_runs_on_one_thread_at_a_time():
    class Stateful(Scenes):
        current = None

        def load_image(self, image_id):
            self.current = image_id
            time.sleep(0.002)
            return super().load_image(self.current)

    batches = fm.Batches(Stateful(scenes(5).items), config(), seed=0, workers=4)
    for index, batch in zip(range(15), batches):
        assert_same_batch(batch, fm.Batches(scenes(5), config(), seed=0)[index])


def test_our_dataset_never_goes_dense_and_overrides_are_obeyed(tmp_path, monkeypatch):
    dataset = one_image(tmp_path)
    expected = fm.Batches(Scenes([(photo(TWO.shape), dense(TWO), [1, 2])]), config(), seed=0)[0]
    with monkeypatch.context() as patch:
        patch.delattr(fm.Instances, "to_dense")
        assert_same_batch(fm.Batches(dataset, config(), seed=0)[0], expected)
    dataset.load_mask = lambda image_id: (dense(TWO, [2]), [1])
    dataset.load_image = lambda image_id: np.zeros((6, 8, 3), np.uint8)
    inputs = fm.Batches(dataset, config(), cache_images="memory")[0][0]
    assert (inputs[4][0, :2].tolist(), inputs[0].max() < 0) == ([1, 0], True)


@pytest.mark.parametrize("mode", ["memory", "disk"])
def test_cached_images_are_the_same_and_fresh(tmp_path, monkeypatch, mode):
    dataset = one_image(tmp_path)
    plain, batches = fm.Batches(dataset, config(), seed=0), fm.Batches(dataset, config(), seed=0, cache_images=mode)
    for seed in (1, 2):
        write(tmp_path / "images/a.png", photo(TWO.shape, seed))
        expected = plain[0]
        assert_same_batch(batches[0], expected)
    other = config(IMAGE_MAX_DIM=64)
    assert_same_batch(fm.Batches(dataset, other, seed=0, cache_images=mode)[0], fm.Batches(dataset, other, seed=0)[0])
    monkeypatch.delattr("mrcnn_fastmask.io.images.decode")
    assert_same_batch(batches[0], expected)
    if mode == "disk":
        assert_same_batch(fm.Batches(dataset, config(), seed=0, cache_images=mode)[0], expected)


class Counting(Scenes):
    loads = 0

    def load_image(self, image_id):
        self.loads += 1
        return super().load_image(image_id)


def test_memory_cache_is_bounded():
    dataset = Counting([scene(seed, (128, 128)) for seed in range(5)])
    batches = fm.Batches(dataset, config(), cache_images="memory", cache_bytes=3 * 128 * 128 * 3 + 999)
    image_ids(batches, range(5))
    before = dataset.loads
    image_ids(batches, range(5, 10))
    assert dataset.loads - before == 2


@pytest.mark.parametrize("declared", [False, True])
def test_users_images_outlive_the_run_only_with_declared_inputs(declared):
    loads = []
    for _ in range(2):
        old = Counting(scenes(4).items)
        dataset = fm.cached(old, inputs=(lambda image_id: []) if declared else None)
        batches = fm.Batches(dataset, config(), seed=0, cache_images="disk")
        for index in range(8):
            assert_same_batch(batches[index], fm.Batches(scenes(4), config(), seed=0)[index])
        loads.append(old.loads)
    assert loads == [10, 2 if declared else 10]  # for the masks and for the image; each check adds one


def test_random_load_image_is_not_cached():
    dataset = scenes(1, shape=(40, 40))
    dataset.load_image = lambda image_id: np.random.randint(0, 255, (40, 40, 3), np.uint8)
    with pytest.raises(fm.ConfigError, match="random"):
        fm.Batches(dataset, config(), cache_images="memory")[0]


@pytest.mark.parametrize(("wrap", "cache_images"), [(False, False), (False, "memory"), (True, False)])
def test_masks_that_load_image_hands_over(wrap, cache_images):
    class HandsOver(Scenes):
        def load_image(self, image_id):
            self.last = image_id
            return super().load_image(image_id)

        def load_mask(self, image_id):
            return super().load_mask(self.last)

    dataset = HandsOver(scenes(3).items)
    batches = fm.Batches(fm.cached(dataset) if wrap else dataset, config(), seed=0, cache_images=cache_images)
    for index in range(6):
        assert_same_batch(batches[index], fm.Batches(scenes(3), config(), seed=0)[index])


def test_iterator_refuses_to_be_forked(monkeypatch):
    batches = iter(fm.Batches(scenes(2), config()))
    next(batches)
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(fm.ConfigError, match="workers=0"):
        next(batches)


def test_source_without_classes_is_refused():
    dataset = scenes(1)
    dataset.image_info[0]["source"] = "typo"
    with pytest.raises(fm.DataError, match="'typo', has no classes"):
        fm.Batches(dataset, config())


def test_crop_at_the_origin_leaves_out_what_lies_beyond_it():
    masks = np.zeros((64, 66, 2), bool)
    masks[5:20, 50:66, 0] = masks[30:40, 64:66, 1] = True
    batches = fm.Batches(
        Scenes([(photo(masks.shape), masks, [1, 2])]), config(IMAGE_RESIZE_MODE="crop", IMAGE_MIN_DIM=64), seed=0
    )
    boxes = {tuple(batches[index][0][5][0, :2].ravel().tolist()) for index in range(30)}
    assert boxes == {(5, 50, 20, 64, 0, 0, 0, 0), (5, 49, 20, 64, 30, 63, 40, 64), (5, 48, 20, 64, 30, 62, 40, 64)}


def test_load_image_may_reuse_a_buffer_that_train_and_val_share():
    class Frames(Scenes):
        buffer = np.zeros((128, 128, 3), np.uint8)

        def load_image(self, image_id):
            self.buffer[:] = self.items[image_id][0]
            time.sleep(0.001)
            return self.buffer

    def feed(first):
        items = [(first + index, *scene(0, (128, 128))[1:]) for index in range(10)]
        return fm.Batches(Frames(items), config(MEAN_PIXEL=0), workers=3)

    for _, (train, _), (val, _) in zip(range(30), feed(0), feed(100)):
        assert (np.unique(train[0]).tolist(), np.unique(val[0]).tolist()) == ([train[1][0, 0]], [100 + val[1][0, 0]])


def test_memory_that_an_edited_image_took_is_used_again(tmp_path, monkeypatch):
    dataset = one_image(tmp_path)
    batches = fm.Batches(dataset, config(), seed=0, cache_images="memory", cache_bytes=2 * 128 * 96 * 3 + 999)
    for seed in range(5):
        write(tmp_path / "images/a.png", photo(TWO.shape, seed))
        expected = batches[0]
    monkeypatch.delattr("mrcnn_fastmask.io.images.decode")
    assert_same_batch(batches[0], expected)
