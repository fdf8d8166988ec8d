"""Validation against a torchvision model."""

import numpy as np
import pytest
import torch
from box_helpers import Rectangles, lattice
from torch_helpers import losses, noisy_torch, small_model
from torchvision.models.detection import maskrcnn_resnet50_fpn
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import box_iou
from training_helpers import Scenes, scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask.pytorch import models
from mrcnn_fastmask.pytorch.trainer import TorchTrainer

pytestmark = noisy_torch


def test_anchors_are_the_models_and_the_defaults_are_the_published_ones():
    model = maskrcnn_resnet50_fpn(weights_backbone=None, num_classes=3)
    images = ImageList(torch.zeros(1, 3, 512, 512), [(512, 512)])
    [anchors] = model.rpn.anchor_generator(images, [torch.zeros(1, 1, side, side) for side in (128, 64, 32, 16, 8)])
    boxes = np.sort(np.random.RandomState(0).uniform(0, 440, (60, 2, 2)), axis=1).reshape(-1, 4)
    theirs = box_iou(torch.tensor(boxes).float(), anchors).max(dim=1).values
    for trainer in (models.trainer_of(model), TorchTrainer({})):
        np.testing.assert_allclose(trainer.anchors.best_ious(boxes[:, [1, 0, 3, 2]].T), theirs, atol=1e-5)
        assert trainer.resize[1:3] == (800, 1333)


def test_findings_and_advice_speak_of_the_model_and_leave_it_as_it_was(tmp_path):
    masks = np.zeros((600, 600, 2), bool)
    masks[1:4, 1:4, 0] = masks[100:118, 100:118, 1] = True
    image = np.zeros((600, 600, 3), np.uint8)
    model = small_model()
    before = {key: value.clone() for key, value in model.state_dict().items()}
    report = fm.cached(Scenes([(image, masks, [1, 2]), (image, masks[:, :, :0], [])])).validate(model, "numpy")
    codes = {finding.code for finding in report.findings}
    assert {"vanishes-in-resize", "shrinks-in-resize", "no-anchor-fits"} <= codes and "skipped-image" not in codes
    assert "min_size" in str(report) and "IMAGE_" not in str(report) and "RPN_" not in str(report)
    assert sorted(report.advice["config"]) == ["max_size", "min_size"]
    assert "As trained" in report.to_html()
    assert model.training and all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    assert "Set num_classes = 3" in str(fm.cached(scenes(1)).validate(small_model(7), "numpy"))


@pytest.mark.parametrize("resize", [{}, {"min_size": (80, 100)}, {"fixed_size": (120, 96)}, {"_skip_resize": True}])
@pytest.mark.parametrize("boxes", [lattice(9, 8, step=20, columns=3), lattice(4, 9, 200, step=40, columns=1)])
def test_suggested_code_gives_arguments_that_train_and_measure_as_promised(resize, boxes):
    source, names = Rectangles([boxes]), {}
    advice = source.validate(small_model(**resize)).advice
    exec(advice["code"], names)
    model = small_model(**{**resize, **names["suggested"]})
    again = source.validate(model).advice["effects"]
    assert {key: again[key]["before"] for key in again} == {key: advice["effects"][key]["after"] for key in again}
    instances = source.instances(0)
    target = {
        "boxes": torch.tensor(instances.boxes[:, [1, 0, 3, 2]]).float(),
        "labels": torch.tensor(instances.class_ids).long(),
        "masks": torch.tensor(instances.to_dense()).permute(2, 0, 1).byte(),
    }
    assert torch.isfinite(sum(losses(model, ([torch.rand(3, 256, 256)], [target])).values()))
