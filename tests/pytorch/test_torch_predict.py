"""`predict` against torchvision's own pasting."""

import numpy as np
import pytest
import torch
from prediction_helpers import soft_masks
from torch_helpers import DEVICE, noisy_torch, small_model
from torchvision.models.detection.roi_heads import paste_masks_in_image
from training_helpers import scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask.pytorch.detector import TorchDetector

pytestmark = noisy_torch


@pytest.mark.parametrize("seed", range(10))
def test_pixels_are_those_of_torchvisions_pasting(seed):
    rng, shape = np.random.RandomState(seed), (150, 200)
    masks = torch.tensor(soft_masks(rng, 20))[:, None]
    corners = np.sort(rng.uniform(-0.1, 1.1, (20, 2, 2)), axis=1).clip(0, 1) * shape[::-1]
    corners[:3, 1] = corners[:3, 0] + rng.rand(3, 2)
    boxes = torch.tensor(corners.reshape(-1, 4).clip(0, (199, 149) * 2)).float()
    ours, count = TorchDetector(small_model()).finish(([masks, boxes, torch.arange(20), torch.ones(20)], shape))
    theirs = paste_masks_in_image(masks, boxes, shape)[:, 0].permute(1, 2, 0).numpy()
    dense = np.zeros(theirs.shape, bool)
    dense[:, :, ours.class_ids] = ours.to_dense()
    assert count == 20 and dense.sum() > 5000
    assert (np.abs(theirs - 0.5)[dense != (theirs > 0.5)] < 1e-5).all()  # where its float32 is in doubt


def test_model_is_left_as_it_was_and_its_limits_are_told():
    model, dataset = small_model(box_detections_per_img=7, box_score_thresh=0.2), scenes(3)
    model.backbone[1].eval()
    found = fm.predict(model, dataset)
    assert model.training and not model.backbone[1].training
    for index, (image, *_) in enumerate(dataset.items):
        [theirs] = model.eval()([torch.tensor(image).permute(2, 0, 1).float().mul(1 / 255).to(DEVICE)])
        masks, labels, scores = (theirs[key].detach().cpu().numpy() for key in ("masks", "labels", "scores"))
        expected, ours = (
            fm.Instances.from_dense(masks[:, 0].transpose(1, 2, 0) > 0.5, labels, scores),
            found.load_instances(index),
        )
        assert ours.class_ids.tolist() == expected.class_ids.tolist() != []
        np.testing.assert_allclose(ours.scores, expected.scores, atol=1e-5)
        assert (ours.to_dense() != expected.to_dense()).sum() <= 2
    printed = str(fm.evaluate(dataset, found))
    assert "box_detections_per_img is 7, and 3 images reached it" in printed and "box_score_thresh is 0.2" in printed
    with pytest.raises(fm.ConfigError, match="has 3 classes"):
        fm.predict(model, dataset, ["cat"])
