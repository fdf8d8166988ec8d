"""Compact masks against torchvision's own code on dense ones."""

import copy
import pickle

import numpy as np
import pytest
import torch
from helpers import blobs, photo
from torch_helpers import DEVICE, assert_same_losses, losses, noisy_torch, painted, small_model
from torchvision.models import detection
from torchvision.models.detection import roi_heads
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.transforms import functional
from training_helpers import Scenes, scene, scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask import pytorch
from mrcnn_fastmask.pytorch import models, roi_targets
from mrcnn_fastmask.pytorch.rectangles import Rectangles

pytestmark = noisy_torch


def first(dataset, **options):
    return next(iter(pytorch.loader(dataset, **{"batch_size": 2, "shuffle": False, **options})))


@pytest.mark.parametrize("seed", range(40))
def test_resize_and_targets_are_torchvisions(seed):
    rng = np.random.RandomState(seed)
    shape, size = (tuple(rng.choice([1, 2, 28, *rng.randint(3, 300, 7)], 2).tolist()) for _ in range(2))
    masks = rng.rand(*shape, 4) < [0.5, 0.01, 1, 0.9]
    masks[:, :, 3] &= blobs(rng, shape, 1)[:, :, 0] if min(shape) > 28 else True
    masks[-1, -1] = True
    rectangles = Rectangles.of(fm.Instances.from_dense(masks, [1] * 4)).resized(size)
    dense = torch.nn.functional.interpolate(torch.tensor(masks).permute(2, 0, 1)[:, None].float(), size)[:, 0].byte()
    np.testing.assert_array_equal(rectangles.to_dense(), dense)
    corners = np.sort(rng.uniform(-0.1, 1.1, (30, 2, 2)), axis=1) * size[::-1]
    corners[:5, 1] = corners[:5, 0] + rng.rand(5, 2)
    corners[5], corners[6:9] = [(0, 0), size[::-1]], corners[6:9].round()
    rois, matches = torch.tensor(corners.reshape(-1, 4), device=DEVICE).float(), torch.tensor(rng.randint(0, 4, 30))
    side = (28, 14, 56)[seed % 3]
    ours, theirs = (
        roi_heads.project_masks_on_boxes(one, rois, matches, side)
        for one in (roi_targets.MasksForRois(rectangles, DEVICE), dense.to(DEVICE))
    )
    np.testing.assert_allclose(ours.cpu(), theirs.cpu(), atol=2e-4)


def test_sizes_are_torchvisions():
    rng = np.random.RandomState(0)
    for shape in [(1080, 1920), *rng.randint(200, 3000, (300, 2)).tolist()]:
        transform = GeneralizedRCNNTransform(int(rng.choice([800, 333])), 1333, [0], [1]).eval()
        resized = transform.resize(torch.empty((1, *shape), device="meta"))[0]
        assert models.fits_of(transform)[0].placement(shape).scaled == resized.shape[1:]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("in_workers", [False, True])
def test_losses_are_the_stock_models(seed, in_workers):
    dataset = Scenes([scene(seed), scene(seed + 50), (photo((50, 70)), np.zeros((50, 70, 0), bool), [])])
    options = [{}, {"fixed_size": (90, 120)}, {"min_size": 30}, {"min_size": 200, "max_size": 250}][seed % 4]
    model = fm.accelerate(small_model(**options))
    ours = losses(model, first(dataset, batch_size=3, model=model if in_workers else None))
    assert_same_losses(ours, losses(small_model(**options), first(dataset, batch_size=3, masks="dense")))


def test_sizes_are_drawn_by_the_model_or_by_the_loader():
    dataset, options = scenes(2, shape=(80, 90)), {"min_size": (60, 100, 120)}
    model = fm.accelerate(small_model(**options))
    for seed in range(4):
        theirs = losses(small_model(**options), first(dataset, masks="dense"), seed)
        assert_same_losses(losses(model, first(dataset), seed), theirs)
    heights = set()
    for seed in range(12):
        images, targets = first(dataset, model=model, seed=seed)
        assert model.transform(images, targets)[0].image_sizes == [image.shape[1:] for image in images]
        heights.add(images[0].shape[1])
    assert heights == {60, 100, 120}


def test_model_whose_size_has_changed_since_resizes_again():
    model = fm.accelerate(small_model())
    batch = first(scenes(2, shape=(80, 80)), model=model)
    model.transform.min_size = (50,)
    assert model.transform(*batch)[0].image_sizes == [(50, 50)] * 2


@pytest.mark.parametrize("name", ["balloon/dataset", "coco/dataset", "nuclei/dataset", "blood-cells/dataset"])
def test_losses_on_real_data(real, name):
    dataset = fm.subset(fm.load_dataset(real / f"{name}.yaml"), [0, 1])
    model, stock = fm.accelerate(small_model(dataset.num_classes)), small_model(dataset.num_classes)
    for options in ({}, {"model": model}):
        assert_same_losses(losses(model, first(dataset, **options)), losses(stock, first(dataset, masks="dense")))


@pytest.mark.parametrize("build", [detection.maskrcnn_resnet50_fpn, detection.maskrcnn_resnet50_fpn_v2])
def test_published_models(build):
    sizes = {"min_size": 64, "max_size": 64, "box_batch_size_per_image": 16}
    model, dataset = build(weights_backbone=None, num_classes=3, **sizes).to(DEVICE), scenes(2)
    with torch.no_grad():
        keys, theirs = list(model.state_dict()), losses(model, first(dataset, masks="dense"))
        assert fm.accelerate(model) is model and list(model.state_dict()) == keys
        assert_same_losses(losses(model, first(dataset)), theirs)
        assert_same_losses(losses(model, first(dataset, masks="dense")), theirs, 1e-6)


def test_copies_are_their_own_and_other_models_stay_stock():
    batch, model, stock = first(scenes(2)), small_model(), small_model()
    state = torch.get_rng_state()
    fm.accelerate(fm.accelerate(model))
    assert torch.equal(state, torch.get_rng_state())
    expected = losses(model, batch)
    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    model.transform.min_size = (40,)
    for other in copies:
        assert_same_losses(losses(other, pickle.loads(pickle.dumps(batch))), expected, 1e-6)
    with pytest.raises(fm.ConfigError, match=r"fm.accelerate\(model\)"):
        losses(stock, batch)


def test_autocast():
    dataset, kind = scenes(2), torch.float16 if DEVICE.type == "cuda" else torch.bfloat16
    with torch.autocast(DEVICE.type, dtype=kind):
        try:
            theirs = losses(small_model(), first(dataset, masks="dense"))
        except RuntimeError:
            pytest.skip("the stock model has no autocast on this device")
        assert_same_losses(losses(fm.accelerate(small_model()), first(dataset)), theirs)


def test_own_loss_on_torchvisions_targets_is_followed_and_other_targets_are_refused(monkeypatch):
    stock, dataset = roi_heads.maskrcnn_loss, scenes(2)
    monkeypatch.setattr(roi_heads, "maskrcnn_loss", lambda *arguments: stock(*arguments) * 3)
    theirs = losses(small_model(), first(dataset, masks="dense"))
    assert_same_losses(losses(fm.accelerate(small_model()), first(dataset)), theirs)
    align = roi_heads.roi_align
    monkeypatch.setattr(roi_heads, "roi_align", lambda *arguments: align(*arguments, aligned=True))
    with pytest.raises(fm.ConfigError, match='masks="dense"'):
        fm.accelerate(small_model())


def test_transform_that_resizes_masks_otherwise_is_refused():
    class Shifted(GeneralizedRCNNTransform):
        def resize(self, image, target=None):
            image, target = super().resize(image, target)
            return image, {key: value.roll(1, -1) if key == "masks" else value for key, value in target.items()}

    model = small_model()
    model.transform = Shifted(100, 150, [0] * 3, [1] * 3)
    with pytest.raises(fm.ConfigError, match="mask targets differ"):
        fm.accelerate(model)


MOVES = {
    "flip": functional.hflip,
    "vflip": functional.vflip,
    "turn": lambda image: image.transpose(1, 2),
    "shift": lambda image: image.roll(5, 2),
    "rotate": lambda image: functional.rotate(image, 10),
    "zoom": lambda image: functional.resize(image[:, 10:-10, 10:-10], [120, 120]),
    "crop": lambda image: image[:, 1:],
}
COLOURS = {
    "darker": lambda image: functional.adjust_brightness(image, 0.4),
    "gamma": lambda image: functional.adjust_gamma(image, 2),
    "hue": lambda image: functional.adjust_hue(image, 0.1),
    "grey": lambda image: functional.rgb_to_grayscale(image, 3),
    "blur": lambda image: functional.gaussian_blur(image, 5),
    "noise": lambda image: image + 0.05 * torch.randn(image.shape),
}


@pytest.mark.parametrize("name", [*MOVES, *COLOURS])
def test_image_may_change_its_colours_and_not_its_place(name):
    model = fm.accelerate(small_model())
    for images, targets in pytorch.loader(painted(3, (120, 120))):
        changed = [{**MOVES, **COLOURS}[name](images[0])], targets
        if name in COLOURS:
            assert len(losses(model, changed)) == 5
        else:
            with pytest.raises(fm.ConfigError, match="transforms="):
                losses(model, changed)


def test_black_frame_does_not_hide_a_flip():
    model = fm.accelerate(small_model())
    for images, targets in pytorch.loader(painted(3, (120, 120)), augmentation=fm.Warp(scale=(0.7, 0.7))):
        with pytest.raises(fm.ConfigError, match="moved"):
            losses(model, ([images[0].flip(-1)], targets))


def test_boxes_must_stay_with_their_masks():
    model, dataset = fm.accelerate(small_model()), Scenes([(*scene(0, count=4)[:2], [1, 2, 1, 2])])
    (images, [target]), (_, [dense]) = first(dataset), first(dataset, masks="dense")
    for boxes in (target["boxes"] + 1, target["boxes"].flip(0), target["boxes"][1:]):
        with pytest.raises(fm.ConfigError, match="boxes"):
            losses(model, (images, [{**target, "boxes": boxes}]))
    for keep in (
        torch.tensor([True, False, True, True]),
        [3, 0],
        (torch.tensor([1]),),
        slice(1, 3),
        torch.zeros(4, dtype=torch.bool),
    ):
        ours, theirs = ([{key: one[key][keep] for key in ("boxes", "labels", "masks")}] for one in (target, dense))
        assert torch.equal(ours[0]["masks"].to_dense(), theirs[0]["masks"])
        assert_same_losses(losses(model, (images, ours)), losses(small_model(), (images, theirs)))
    for use in (lambda masks: masks.flip(-1), lambda masks: torch.flip(masks, [-1]), lambda masks: masks[:, 2:]):
        with pytest.raises(fm.ConfigError, match='masks="dense"'):
            use(target["masks"])


def test_small_model_learns():
    model = fm.accelerate(small_model())
    optimizer, history = torch.optim.Adam(model.parameters(), 0.01), []
    loader = pytorch.loader(painted(4), 4, model=model, augmentation=fm.Warp(flip=0.5), seed=0)
    for step in range(40):
        found = losses(model, next(iter(loader)), step)
        optimizer.zero_grad()
        sum(found.values()).backward()
        optimizer.step()
        history.append(found["loss_mask"].item())
    assert np.mean(history[-5:]) < 0.6 * history[0]
