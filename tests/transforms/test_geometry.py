"""At random sizes, modes, offsets, settings and augmenters, each box lies in the input and each mask on its object.

Each of three instances is painted into its own channel, so the image shows where its mask must be.
"""

import importlib.util
import warnings

import numpy as np
import pytest
from helpers import noisy_imports
from scipy import ndimage
from training_helpers import Scenes, box_of, config

import mrcnn_fastmask as fm

pytest.importorskip("cv2")
pytestmark = noisy_imports


def augmenters(monkeypatch):
    found = [None, None, lambda image, masks, rng: (image[::-1], masks[::-1])]
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if importlib.util.find_spec("imgaug"):
            from imgaug import augmenters as iaa

            found += [
                iaa.Fliplr(0.5),
                iaa.Affine(rotate=(-30, 30), mode="reflect"),
                iaa.CropAndPad(percent=(-0.2, 0.2)),
            ]
        if importlib.util.find_spec("albumentations"):
            import albumentations as albu

            found += [albu.HorizontalFlip(), albu.Compose([albu.Rotate(30, border_mode=2, p=1)])]
    return found


def random_case(rng):
    """Sides are often the config's own or one off, and boxes often end at the image's edge."""
    mode = rng.choice(["square", "crop", "crop", "pad64", "none"])
    least = int(rng.choice([64, 128] if mode in ("crop", "pad64") else [0, 64, 100, 128]))
    most = int(rng.choice([128, 192]))
    near = [least or 64, (least or 64) + 1, (least or 64) + 2, most - 1, most, most + 1, 2 * most]
    shape = [int(rng.choice([*near, *rng.randint(40, 300, 3)])) for _ in range(2)]
    masks = np.zeros((*shape, 3), bool)
    for plane in range(3):
        sides = [rng.choice([side, rng.randint(12, side), 12]) for side in shape]
        y, x = (rng.choice([0, full - side, rng.randint(full - side + 1)]) for full, side in zip(shape, sides))
        masks[y : y + sides[0], x : x + sides[1], plane] = True
        masks[y : y + sides[0] // 3, x : x + sides[1] // 3, plane] = False  # so that a flip shows
    settings = {"IMAGE_RESIZE_MODE": str(mode), "IMAGE_MIN_DIM": least, "IMAGE_MAX_DIM": most, "NUM_CLASSES": 4}
    settings.update(IMAGE_MIN_SCALE=rng.choice([0, 0, 0, 1, 1.5]), USE_MINI_MASK=rng.rand() < 0.5, MEAN_PIXEL=0)
    dataset = Scenes([(masks * np.uint8(255), masks, [1, 2, 3])])
    dataset.add_class("s", 3, "bird")
    dataset.prepare()
    return dataset, config(**settings, IMAGES_PER_GPU=int(rng.choice([1, 2])))


def check(image, meta, class_ids, boxes, gt_masks, is_mini):
    masks = np.zeros(image.shape, bool)
    for slot in class_ids.nonzero()[0]:
        (y1, x1, y2, x2), mask = boxes[slot], gt_masks[:, :, slot]
        assert 0 <= y1 < y2 <= image.shape[0] and 0 <= x1 < x2 <= image.shape[1]
        if is_mini:
            at = [(np.arange(side) + 0.5) * old / side for old, side in zip(mask.shape, (y2 - y1, x2 - x1))]
            masks[y1:y2, x1:x2, class_ids[slot] - 1] = mask[np.ix_(*(axis.astype(int) for axis in at))]
        else:
            assert box_of(mask) == [y1, x1, y2, x2]
            masks[:, :, class_ids[slot] - 1] = mask
    edge = 2 + int(np.ceil(meta[11])) + is_mini * (max(image.shape) // 56)  # only edges may differ
    assert not ndimage.binary_erosion((image > 127) != masks, np.ones((edge, edge, 1))).any()


@pytest.mark.parametrize("seed", range(150))
def test_every_box_lies_in_the_input_and_every_mask_on_its_object(seed, monkeypatch):
    rng, choices = np.random.RandomState(seed), augmenters(monkeypatch)
    dataset, trainer = random_case(rng)
    batches = fm.Batches(dataset, trainer, augmentation=choices[rng.randint(len(choices))], seed=seed)
    for index in range(6 if trainer.IMAGE_RESIZE_MODE == "crop" else 2):
        for image, meta, match, _, *truth in zip(*batches[index][0]):
            check(image, meta, *truth, trainer.USE_MINI_MASK)
            assert (match == -1).any()


@pytest.mark.parametrize("mode", ["pad64", "none"])
def test_objects_beyond_the_anchors_claim_none_and_are_named(mode, caplog):
    masks = np.zeros((512, 512, 2), bool)
    masks[10:26, 10:26, 0] = masks[400:420, 400:420, 1] = True

    def labels(planes):
        dataset = Scenes([(np.zeros((512, 512, 3), np.uint8), masks[:, :, planes], [1] * len(planes))])
        return fm.Batches(dataset, config(IMAGE_RESIZE_MODE=mode), seed=0)[0][0][2]

    np.testing.assert_array_equal(labels([0, 1]), labels([0]))
    assert np.bincount(labels([1]).ravel() + 1)[::2].tolist() == [64]
    assert "scene 0 becomes 512x512, but training's anchors are for 128x128" in caplog.text
