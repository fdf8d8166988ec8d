import gc

import numpy as np
import pytest
from helpers import TWO, blobs, dense, random_labels

import mrcnn_fastmask as fm
from mrcnn_fastmask.core import memory
from mrcnn_fastmask.core.label_maps import LabelMap


@pytest.mark.parametrize("seed", range(40))
def test_one_hot_equals_one_comparison_per_value(seed):
    rng = np.random.RandomState(seed)
    shape = tuple(rng.randint(1, 60, 2))
    labels = random_labels(rng, shape, rng.randint(12)) if seed % 2 else rng.randint(-2, 4, shape)
    labels = [labels, labels.T, labels[::-1, ::2], labels.astype(">i4"), labels.astype(np.float32)][seed % 5]
    masks, values = fm.one_hot(labels)
    assert values.tolist() == [value for value in np.unique(labels) if value]
    assert masks.dtype == bool
    np.testing.assert_array_equal(masks, dense(labels))


def test_one_hot_takes_huge_ids_and_images_of_many_bands():
    labels = np.zeros((700, 900), np.uint64)
    labels[5:600, 7:9], labels[-1, -1] = 2**64 - 1, 2**40
    masks, values = fm.one_hot(labels)
    assert values.tolist() == [2**40, 2**64 - 1]
    np.testing.assert_array_equal(masks, dense(labels))


@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (3, 0)])
def test_one_hot_of_nothing(shape):
    assert fm.one_hot(np.zeros(shape, int))[0].shape == (*shape, 0)


@pytest.mark.parametrize("bad", [np.zeros((2, 2, 3), int), [[0.5]], [[np.nan]], [[np.inf]], [["a"]]])
def test_one_hot_refuses_what_is_no_label_image(bad):
    with pytest.raises(fm.FastMaskError):
        fm.one_hot(bad)


@pytest.mark.parametrize("seed", range(30))
def test_solid_finds_every_two_by_two_block(seed):
    rng = np.random.RandomState(seed)
    labels = rng.randint(0, 3, rng.randint(1, 9, 2))
    blocks = [labels[y : y + 2, x : x + 2] for y, x in np.ndindex(labels.shape)]
    label_map = LabelMap(labels)
    assert label_map.solid().tolist() == [any((b == v).sum() == 4 for b in blocks) for v in label_map.values]


def test_instances_have_tight_boxes_and_cannot_be_changed():
    instances = fm.Instances.from_dense(dense(TWO, [1, 9, 2]) * np.uint8(255), [3, 4, -5])
    assert instances.boxes.tolist() == [[1, 1, 4, 3], [2, 5, 5, 8]]
    assert (instances.areas.tolist(), instances.class_ids.tolist()) == ([5, 8], [3, -5])
    for array in (instances.boxes, instances.areas, instances.class_ids, *instances.crops):
        assert not array.flags.writeable


@pytest.mark.parametrize("order", "CF")
def test_dense_masks_survive_the_compact_form(order):
    masks = np.asarray(blobs(np.random.RandomState(0), (40, 50), 9), order=order)
    np.testing.assert_array_equal(fm.Instances.from_dense(masks, range(9)).to_dense(), masks)


def test_memory_is_not_reused_while_any_view_of_it_lives():
    view = memory.allocate((512, 1024), np.uint8).T[3:, ::2]
    exported = memoryview(memory.allocate((512, 1024), np.uint8))
    gc.collect()
    for _ in range(12):
        memory.allocate((512, 1024), np.uint8).fill(7)
    assert not view.any()
    assert not np.asarray(exported).any()


def test_reused_memory_is_zeroed_and_aligned():
    addresses = set()
    for _ in range(20):
        array = memory.allocate((300, 500), np.float32)
        assert not array.any()
        addresses.add(array.ctypes.data)
        array.fill(1)
    assert len(addresses) < 20
    assert {address % 64 for address in addresses} == {0}
