"""The loader's items, order and draws, in every kind of worker."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import TWO, add_labelled, label_config, write
from torch_helpers import losses, noisy_torch, painted, small_model
from training_helpers import Scenes, config, image_ids, scene, scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask import pytorch

pytestmark = noisy_torch
WARP = fm.Warp(flip=0.5, rotate=30, scale=(0.8, 1.2))


def one_pass(loader):
    return [
        (target["image_id"], round(float(image.double().sum()), 2))
        for images, targets in loader
        for image, target in zip(images, targets)
    ]


def ids(loader):
    return [image_id for image_id, _ in one_pass(loader)]


def assert_on_their_objects(image, target):
    masks = target["masks"] if isinstance(target["masks"], torch.Tensor) else target["masks"].to_dense()
    red, mask = np.asarray(image[0] > 0.6), np.asarray(masks).any(axis=0)
    assert (red & mask).sum() >= 0.75 * (red | mask).sum()
    for box, plane in zip(target["boxes"].tolist(), np.asarray(masks)):
        y, x = plane.nonzero()
        assert box == pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=2)


def test_item():
    pixels, masks, _ = scene(0, count=3)
    dataset = Scenes([(pixels, masks, [2, -1, 1])])
    image, target = pytorch.as_dataset(dataset)[0]
    assert image.dtype == torch.float32
    np.testing.assert_allclose(image.permute(1, 2, 0), pixels / 255, atol=1e-7)
    np.testing.assert_array_equal(target["masks"].permute(1, 2, 0), masks[:, :, [0, 2]])
    y, x = masks[:, :, 0].nonzero()
    assert target["boxes"][0].tolist() == [x.min(), y.min(), x.max() + 1, y.max() + 1]
    assert target["area"].tolist() == masks.sum(axis=(0, 1))[[0, 2]].tolist()
    assert (target["labels"].tolist(), target["iscrowd"].tolist()) == ([2, 1], [0, 0])
    assert (target["masks"].dtype, target["labels"].dtype) == (torch.uint8, torch.int64)
    assert {0: "as an int"}[target["image_id"]] and target["image_id"].to("cpu").item() == 0
    target = pytorch.as_dataset(dataset, crowds=True)[0][1]
    assert (target["labels"].tolist(), target["iscrowd"].tolist()) == ([2, 1, 1], [0, 1, 0])


def flip(image, masks, rng):
    return image[:, ::-1], masks[:, ::-1]


@pytest.mark.parametrize("masks", ["compact", "dense"])
@pytest.mark.parametrize("augmentation", [None, WARP, flip, [WARP, flip]])
@pytest.mark.parametrize(("resizes", "cache_images"), [(False, False), (True, False), (True, "memory")])
def test_masks_lie_on_their_objects(masks, augmentation, resizes, cache_images):
    model = small_model(min_size=(150, 200), max_size=300) if resizes else None
    options = {"masks": masks, "model": model, "augmentation": augmentation, "cache_images": cache_images}
    for images, targets in pytorch.loader(painted(8), seed=0, **options):
        assert_on_their_objects(images[0], targets[0])


@pytest.mark.parametrize("masks", ["compact", "dense"])
def test_v2_transforms_move_the_masks_too(masks):
    pytest.importorskip("torchvision.tv_tensors")
    from torchvision.transforms import v2

    steps = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomZoomOut(), v2.SanitizeBoundingBoxes(), v2.ToPureTensor()])
    model = fm.accelerate(small_model())
    loaders = [pytorch.loader(painted(8), masks=masks, transforms=steps, model=model, seed=0) for _ in range(2)]
    assert one_pass(loaders[0]) == one_pass(loaders[1])
    for images, targets in loaders[0]:
        assert_on_their_objects(images[0], targets[0])
        assert len(losses(model, (images, targets))) == 5
    image, target = v2.RandomHorizontalFlip(1)(*pytorch.as_dataset(painted(1), masks)[0])
    if masks == "compact":
        with pytest.raises(fm.ConfigError, match="moved"):
            losses(model, ([image], [target]))
    else:
        assert_on_their_objects(image, target)


def test_order_is_that_of_batches():
    dataset, options = painted(12), {"seed": 3, "balance": True, "negatives": 0.1}
    loader = pytorch.loader(dataset, **options)
    passes = ids(loader) + ids(loader)
    assert passes == image_ids(fm.Batches(dataset, config(), **options), range(len(passes)))


def test_empty_images_come_once_by_default():
    assert ids(pytorch.loader(painted(8), shuffle=False)) == list(range(8))
    assert sorted(ids(pytorch.loader(painted(8), negatives=0))) == [0, 1, 2, 4, 5, 6]


@pytest.mark.parametrize(("start", "persistent"), [("fork", False), ("fork", True), ("spawn", True)])
def test_each_pass_is_new_and_the_same_in_every_kind_of_worker(start, persistent):
    options = {"batch_size": 2, "seed": 0, "augmentation": WARP, "cache_images": "memory"}
    plain = pytorch.loader(painted(8), **options)
    expected = [one_pass(plain) for _ in range(3)]
    assert len({sample for samples in expected for sample in samples}) == 24
    assert len({tuple(image_id for image_id, _ in samples) for samples in expected}) == 3
    workers = {"num_workers": 2, "multiprocessing_context": start, "persistent_workers": persistent}
    loader = pytorch.loader(painted(8), **options, **workers)
    assert [one_pass(loader) for _ in range(3)] == expected
    loader.sampler.set_epoch(1)
    assert one_pass(loader) == expected[1]


def test_dataset_under_the_users_own_loader_draws_anew():
    dataset = pytorch.as_dataset(painted(4), augmentation=WARP)
    workers = {"num_workers": 2, "multiprocessing_context": "fork", "persistent_workers": True}
    loader = torch.utils.data.DataLoader(dataset, collate_fn=lambda items: tuple(zip(*items)), **workers)
    assert len({*one_pass(loader), *one_pass(loader)}) == 8
    assert ids(pytorch.loader(painted(4), sampler=[2, 0])) == [2, 0]


@pytest.mark.parametrize(("limit", "decodes"), [(None, 0), (1, 3)])
def test_images_in_memory_outlast_the_workers(tmp_path, monkeypatch, limit, decodes):
    from mrcnn_fastmask.io import photos

    for stem in "abc":
        add_labelled(tmp_path, stem)
    dataset, read, log = fm.load_dataset(label_config(tmp_path)), photos.read, tmp_path / "log"
    workers = {"num_workers": 1, "multiprocessing_context": "fork"}
    loader = pytorch.loader(dataset, cache_images="memory", cache_bytes=limit, shuffle=False, **workers)
    expected = one_pass(loader)
    log.write_text("")
    monkeypatch.setattr(photos, "read", lambda photo: log.write_text(log.read_text() + ".") and read(photo))
    assert one_pass(loader) == expected
    assert len(log.read_text()) == decodes


RANK = """
import json, sys, torch, mrcnn_fastmask as fm
from torch_helpers import losses, painted, small_model
rank, model = int(sys.argv[1]), small_model()
torch.manual_seed(rank)
loader = fm.pytorch.loader(painted(9), 2, model=model)
torch.distributed.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)
model, seen = fm.accelerate(torch.nn.parallel.DistributedDataParallel(model)), []
for batch in loader:
    sum(losses(model, batch).values()).backward()
    seen += [target["image_id"] for target in batch[1]]
print(json.dumps([seen, len(loader), sum(p.grad.sum().item() for p in model.parameters())]))
"""


def test_ranks_share_a_pass_and_take_the_same_steps(tmp_path):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"}
    commands = [[sys.executable, "-c", RANK, str(rank), (tmp_path / "meet").as_uri()] for rank in range(2)]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) for command in commands]
    one, other = (json.loads(rank.communicate(timeout=200)[0].splitlines()[-1]) for rank in ranks)
    assert set(one[0] + other[0]) == set(range(9)) and len(one[0]) == len(other[0]) == 5
    assert one[1:] == other[1:] and one[1] == 3


def test_deep_images_need_a_range(tmp_path):
    write(tmp_path / "images/a.png", np.full(TWO.shape, 1000, np.uint16))
    write(tmp_path / "masks/a.png", TWO)
    keys = "format: label_image\nclasses: [cat]\nimages: images\nannotations: masks/{stem}.png\n"
    dataset = fm.load_dataset(write(tmp_path / "c.yaml", keys))
    with pytest.raises(fm.DataError, match="image_range"):
        pytorch.as_dataset(dataset)
    assert next((f.code, f.severity) for f in dataset.validate(small_model(2)).findings) == ("deep-values", "error")
    dataset = fm.load_dataset(write(tmp_path / "c.yaml", keys + "image_range: [0, 5000]\n"))
    assert pytorch.as_dataset(dataset)[0][0].unique().tolist() == pytest.approx([0.2])


def test_error_in_a_worker_keeps_its_kind_and_its_words():
    dataset = scenes(2)
    dataset.items[1] = (dataset.items[1][0] / 255, *dataset.items[1][1:])
    with pytest.raises(fm.DataError, match="scene 1: Its pixels are float64") as caught:
        one_pass(pytorch.loader(dataset, num_workers=1, multiprocessing_context="fork"))
    assert caught.value.findings[0].severity == "error"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"masks": "rle"}, "compact"),
        ({"num_worker": 2}, "num_workers"),
        ({"sampler": [0], "balance": True}, "sampler decides"),
        ({"shard": (2, 2)}, "shard"),
        ({"model": torch.nn.ReLU()}, "holds 0"),
        ({"model": small_model(5)}, "num_classes = 3"),
        ({"model": small_model(channels=4, image_mean=[0] * 4, image_std=[1] * 4)}, "takes 4"),
    ],
)
def test_wrong_options(options, words):
    with pytest.raises(fm.FastMaskError, match=words):
        pytorch.loader(scenes(1), **options)


@pytest.mark.parametrize("in_batches", [False, True])
def test_own_sampler_has_new_draws_for_each_pass_and_rank_and_resumes(in_batches):
    dataset = fm.subset(painted(1), [0] * 4)

    def make(rank):
        sampler = torch.utils.data.DistributedSampler(dataset.image_ids, 2, rank, shuffle=False)
        own = (
            {"batch_sampler": torch.utils.data.BatchSampler(sampler, 2, False)} if in_batches else {"sampler": sampler}
        )
        return pytorch.loader(dataset, augmentation=WARP, seed=0, **own), sampler

    passes = [[one_pass(loader) for _ in range(3)] for loader, _ in map(make, (0, 1))]
    assert len({total for of_rank in passes for samples in of_rank for _, total in samples}) == 12
    loader, sampler = make(0)
    sampler.set_epoch(2)
    assert one_pass(loader) == passes[0][2]


@pytest.mark.parametrize("masks", ["compact", "dense"])
def test_transform_that_leaves_the_masks_behind_is_named(masks):
    with pytest.raises(fm.ConfigError, match="`transforms` gave masks"):
        pytorch.as_dataset(painted(1), masks, transforms=lambda image, target: (image[:, 9:], target))[0]
