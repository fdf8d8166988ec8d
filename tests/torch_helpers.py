"""A small Mask R-CNN, and a user's dataset whose images are painted from its masks."""

import numpy as np
import pytest
import torch
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign
from training_helpers import Scenes

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# torch warns of more workers than cores, of forks beside threads, and of its own deprecations.
noisy_torch = pytest.mark.filterwarnings(*(f"ignore::{kind}Warning" for kind in ("User", "Deprecation", "Future")))


def small_model(num_classes=3, seed=0, channels=3, **options):
    torch.manual_seed(seed)
    backbone = torch.nn.Sequential(
        torch.nn.Conv2d(channels, 16, 4, 4), torch.nn.BatchNorm2d(16), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3, 2, 1)
    )
    backbone.out_channels = 16
    options = {"min_size": 100, "max_size": 150, "rpn_post_nms_top_n_train": 100, **options}
    options.setdefault("rpn_anchor_generator", AnchorGenerator(((16, 32, 64),), ((0.5, 1.0, 2.0),)))
    model = MaskRCNN(
        backbone,
        box_roi_pool=MultiScaleRoIAlign(["0"], 4, 2),
        box_head=TwoMLPHead(16 * 4 * 4, 32),
        box_predictor=FastRCNNPredictor(32, num_classes),
        mask_roi_pool=MultiScaleRoIAlign(["0"], 14, 2),
        mask_head=MaskRCNNHeads(16, (8,), 1),
        mask_predictor=MaskRCNNPredictor(8, 8, num_classes),
        **options,
    )
    return model.to(DEVICE)


def losses(model, batch, seed=0):
    """As the manual's loop has it."""
    images = [image.to(DEVICE) for image in batch[0]]
    targets = [{key: value.to(DEVICE) for key, value in target.items()} for target in batch[1]]
    torch.manual_seed(seed)
    return model(images, targets)


def assert_same_losses(ours, theirs, tolerance=1e-3):
    assert len(theirs) == 5
    assert {key: value.item() for key, value in ours.items()} == pytest.approx(
        {key: value.item() for key, value in theirs.items()}, abs=tolerance
    )


def painted(count, shape=None):
    """Each image has one object, in its red channel; every fourth has none."""
    items = []
    for seed in range(count):
        rng = np.random.RandomState(seed)
        masks = np.zeros((*(shape or rng.randint(90, 200, 2)), int(seed % 4 < 3)), bool)
        y, x = rng.randint(15, 35, 2)
        masks[y : y + 40, x : x + 20] = masks[y : y + 18, x : x + 38] = True
        image = rng.randint(0, 60, (*masks.shape[:2], 3)).astype(np.uint8)
        image[masks.any(axis=2), 0] = 255
        items.append((image, masks, [1 + (seed == 0)] * masks.shape[2]))
    return Scenes(items)
