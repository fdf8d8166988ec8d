"""Datasets of given instances, and a network's outputs without a network."""

import numpy as np
from helpers import blobs
from scipy import ndimage
from training_helpers import Scenes

import mrcnn_fastmask as fm

SHAPE = (48, 64)


def marked_images(count, shape=SHAPE):
    """Each has its number in its first pixel."""
    return [np.full((*shape, 3), number, np.uint8) for number in range(count)]


def predicted(truth, results, **options):
    """`results` has `(masks, class_ids, scores)` for each of `marked_images`."""
    return fm.predict(
        lambda image: dict(zip(("masks", "class_ids", "scores"), results[image[0, 0, 0]])), truth, **options
    )


def random_case(seed, count=6):
    """Labels with crowds and duplicates; and detections near them, with few different scores."""
    rng, items, results = np.random.RandomState(seed), [], []
    for image in marked_images(count):
        masks = blobs(rng, SHAPE, 6)[:, :, rng.randint(0, 6, rng.randint(0, 8))]
        class_ids = rng.randint(1, 3, masks.shape[2]) * rng.choice([1, 1, 1, -1], masks.shape[2])
        items.append((image, masks, class_ids))
        pool = np.concatenate([masks, masks, blobs(rng, SHAPE, 2)], axis=2)
        chosen = rng.randint(0, pool.shape[2], rng.randint(0, 14))
        found = np.zeros((*SHAPE, len(chosen)), bool)
        for at, index in enumerate(chosen):
            found[:, :, at] = np.roll(pool[:, :, index], rng.randint(-2, 3, 2) * rng.randint(2), (0, 1))
        own = np.abs([*class_ids, *class_ids, 1, 2])[chosen]
        results.append((found, np.where(rng.rand(len(own)) < 0.8, own, 3 - own), rng.randint(1, 6, len(own)) / 5))
    return Scenes(items), results


def soft_masks(rng, count, side=28):
    """Smooth ones, with noise among them, and one that is on everywhere."""
    fields = ndimage.gaussian_filter(rng.randn(count, side, side), (0, 3, 3)) * 30
    fields[::5] = rng.randn(*fields[::5].shape)
    fields[1::7] = 0.1 + np.abs(fields[1::7])
    return (1 / (1 + np.exp(-fields))).astype(np.float32)
