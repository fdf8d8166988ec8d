"""A config, an in-memory dataset, and a slow, dense statement of what a training sample is."""

import itertools
import types

import numpy as np
from helpers import blobs
from scipy import ndimage

from mrcnn_fastmask.sources.catalog import Catalog

NO_SAMPLING = {"RPN_TRAIN_ANCHORS_PER_IMAGE": 100_000}
SMALL = {
    "NUM_CLASSES": 3,
    "IMAGES_PER_GPU": 1,
    "GPU_COUNT": 1,
    "IMAGE_RESIZE_MODE": "square",
    "IMAGE_MIN_DIM": 128,
    "IMAGE_MAX_DIM": 128,
    "IMAGE_MIN_SCALE": 0,
    "IMAGE_CHANNEL_COUNT": 3,
    "MEAN_PIXEL": np.array([123.7, 116.8, 103.9]),
    "USE_MINI_MASK": True,
    "MINI_MASK_SHAPE": (56, 56),
    "MAX_GT_INSTANCES": 12,
    "BACKBONE": "resnet50",
    "BACKBONE_STRIDES": [4, 8, 16, 32, 64],
    "RPN_ANCHOR_SCALES": (8, 16, 32, 64, 128),
    "RPN_ANCHOR_RATIOS": [0.5, 1, 2],
    "RPN_ANCHOR_STRIDE": 1,
    "RPN_TRAIN_ANCHORS_PER_IMAGE": 64,
    "RPN_BBOX_STD_DEV": np.array([0.1, 0.1, 0.2, 0.2]),
}
# Each differs from SMALL in a way that takes another path through the resize or the anchors.
VARIANTS = {
    "square": {},
    "wide limits": {"IMAGE_MIN_DIM": 64, "IMAGE_MAX_DIM": 192, "MINI_MASK_SHAPE": (20, 33)},
    "min scale": {"IMAGE_MIN_DIM": 0, "IMAGE_MAX_DIM": 256, "IMAGE_MIN_SCALE": 1.6},
    "pad64": {"IMAGE_RESIZE_MODE": "pad64", "IMAGE_MIN_DIM": 64},
    "none": {"IMAGE_RESIZE_MODE": "none"},
    "full masks": {"USE_MINI_MASK": False},
    "anchors": {"RPN_ANCHOR_RATIOS": [0.3, 1.7], "RPN_ANCHOR_STRIDE": 2, "RPN_ANCHOR_SCALES": (5, (11, 19), 40)},
}


def config(**changes):
    return types.SimpleNamespace(**{**SMALL, **changes})


class Scenes(Catalog):
    """A user's own dataset: `items` are `(image, masks, class_ids)`."""

    def __init__(self, items, sources=("s",)):
        super().__init__()
        self.items = items
        self.add_class(sources[0], 1, "cat")
        self.add_class(sources[-1], 2, "dog")
        for index in range(len(items)):
            self.add_image(sources[index % len(sources)], index, f"scene {index}")
        self.prepare()

    def load_image(self, image_id):
        return self.items[image_id][0]

    def load_mask(self, image_id):
        return self.items[image_id][1], np.array(self.items[image_id][2], np.int32)


def scene(seed, shape=None, count=None, channels=3):
    """Overlapping blobs, one in four of them a crowd, on noise."""
    rng = np.random.RandomState(seed)
    shape, count = shape or tuple(rng.randint(40, 300, 2)), count or rng.randint(1, 10)
    class_ids = [1, *(rng.randint(1, 3, count - 1) * rng.choice([1, 1, 1, -1], count - 1))]
    return rng.randint(0, 256, (*shape, channels)).astype(np.uint8), blobs(rng, shape, count), class_ids


def scenes(count, **options):
    return Scenes([scene(seed, **options) for seed in range(count)])


def image_ids(batches, indices):
    return [int(image_id) for index in indices for image_id in batches[index][0][1][:, 0]]


def assert_same_batch(first, second):
    for one, other in zip(first[0], second[0]):
        np.testing.assert_array_equal(one, other)


def all_anchors(c):
    """`[A, 4]`, one at a time."""
    side = c.IMAGE_MIN_DIM if c.IMAGE_RESIZE_MODE == "crop" else c.IMAGE_MAX_DIM
    rows = []
    for scales, stride in zip(c.RPN_ANCHOR_SCALES, c.BACKBONE_STRIDES):
        centres = range(0, side, stride * c.RPN_ANCHOR_STRIDE)
        for y, x, ratio, scale in itertools.product(centres, centres, c.RPN_ANCHOR_RATIOS, np.ravel(scales)):
            down, across = scale / np.sqrt(ratio) / 2, scale * np.sqrt(ratio) / 2
            rows.append((y - down, x - across, y + down, x + across))
    return np.array(rows)


def anchor_labels(anchors, boxes, class_ids):
    """Every anchor's label, from the whole table of IoUs; and the box that it would be regressed to."""
    a, b = anchors[:, None], boxes[None].astype(float)
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(min=0).prod(axis=2)
    table = shared / ((b[..., 2:] - b[..., :2]).prod(axis=2) + (a[..., 2:] - a[..., :2]).prod(axis=2) - shared)
    objects, crowds = table[:, class_ids > 0], table[:, class_ids < 0]
    positive = (objects >= 0.7).any(axis=1) | ((objects == objects.max(axis=0)) & (objects > 0)).any(axis=1)
    negative = (objects < 0.3).all(axis=1) & (crowds < 0.001).all(axis=1)
    return np.where(positive, 1, -negative.astype(int)), boxes[class_ids > 0][objects.argmax(axis=1)]


def placed_masks(masks, meta):
    """Dense masks, zoomed and padded as an image_meta row says."""
    (y1, x1, y2, x2), scale = meta[7:11].astype(int), meta[11]
    out = np.zeros((int(meta[4]), int(meta[5]), masks.shape[2]), bool)
    out[y1:y2, x1:x2] = ndimage.zoom(masks, (scale, scale, 1), order=0)
    return out


def box_of(mask):
    y, x = mask.nonzero()
    return [y.min(), x.min(), y.max() + 1, x.max() + 1]


def bilinear(plane, shape):
    """With pixel centres aligned, and zeros outside."""
    axes = [(np.arange(new) + 0.5) * old / new + 0.5 for old, new in zip(plane.shape, shape)]
    return ndimage.map_coordinates(np.pad(plane.astype(float), 1), np.meshgrid(*axes, indexing="ij"), order=1)


def dense_inputs(dataset, image_id, c):
    """A batch of one image in square mode, built slowly and without the package. Its sampling is not random."""
    image, (masks, class_ids) = dataset.load_image(image_id), dataset.load_mask(image_id)
    size, side, most = np.array(image.shape[:2]), c.IMAGE_MAX_DIM, c.RPN_TRAIN_ANCHORS_PER_IMAGE
    scale = max(1, c.IMAGE_MIN_DIM / size.min())
    scale = side / size.max() if round(size.max() * scale) > side else scale
    scaled = np.rint(size * scale).astype(int)
    (y1, x1), (y2, x2) = (side - scaled) // 2, (side - scaled) // 2 + scaled
    active = np.isin(range(c.NUM_CLASSES), dataset.source_class_ids[dataset.image_info[image_id]["source"]])
    meta = np.array([image_id, *image.shape, side, side, 3, y1, x1, y2, x2, scale, *active])
    pixels = np.zeros((side, side, 3))
    pixels[y1:y2, x1:x2] = np.dstack([bilinear(plane, scaled) for plane in image.transpose(2, 0, 1)])

    masks = placed_masks(masks, meta)
    kept = masks.any(axis=(0, 1)).nonzero()[0]
    ids, boxes = np.zeros(c.MAX_GT_INSTANCES, int), np.zeros((c.MAX_GT_INSTANCES, 4), int)
    minis = np.zeros((*c.MINI_MASK_SHAPE, c.MAX_GT_INSTANCES), bool)
    for slot, plane in enumerate(kept):
        top, left, bottom, right = boxes[slot] = box_of(masks[:, :, plane])
        ids[slot], crop = class_ids[plane], masks[top:bottom, left:right, plane]
        minis[:, :, slot] = bilinear(crop, c.MINI_MASK_SHAPE).clip(min=crop.min()) > 0.5

    anchors = all_anchors(c)
    labels, targets = anchor_labels(anchors, boxes[: len(kept)], ids[: len(kept)])
    labels[(labels == 1).nonzero()[0][most // 2 :]] = 0
    labels[(labels == -1).nonzero()[0][most - (labels == 1).sum() :]] = 0
    deltas = np.zeros((most, 4))
    for row, (start, end) in enumerate(zip(anchors[labels == 1], targets[labels == 1])):
        sizes, shift = start[2:] - start[:2], (end[:2] + end[2:] - start[:2] - start[2:]) / 2
        deltas[row] = [*(shift / sizes), *np.log((end[2:] - end[:2]) / sizes)] / c.RPN_BBOX_STD_DEV
    return [array[None] for array in (pixels - c.MEAN_PIXEL, meta, labels[:, None], deltas, ids, boxes, minis)]
