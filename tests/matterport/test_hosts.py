"""Against the real host that is installed. `.ci/run` builds an environment for each."""

import inspect
import random
import textwrap
import types
import warnings
from pathlib import Path

import manual
import numpy as np
import pytest
import tifffile
import yaml
from format_helpers import dump, feature, ring
from helpers import TWO, add_labelled, assert_masks, dense, run_script, write_config
from training_helpers import NO_SAMPLING, SMALL, VARIANTS, Scenes, scene, scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main
from mrcnn_fastmask.cli.demo import write_demo
from mrcnn_fastmask.matterport import host_check
from mrcnn_fastmask.matterport.hosts import factories_of

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import hosts

pytestmark = [pytest.mark.skipif(hosts.NAME is None, reason="no host"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def working_mini_masks(monkeypatch):
    """On scikit-image 0.19 and later the host's step raises. Given floats, it does what it meant to."""
    resize = hosts.utils.resize
    monkeypatch.setattr(
        hosts.utils, "resize", lambda image, *a, **k: resize(image * 1.0 if image.dtype == bool else image, *a, **k)
    )


def assert_same_as_host(dataset, config, monkeypatch):
    if not config.USE_MINI_MASK:  # pixellib ignores the setting
        monkeypatch.setattr(hosts.utils, "minimize_mask", lambda boxes, masks, shape: masks)
    batches, mask_pixels, wrong_pixels = fm.Batches(dataset, config, shuffle=False), 0, 0
    for index, image_id in enumerate(batches.image_ids):
        ours, theirs = [array[0] for array in batches[index][0]], hosts.generator_inputs(dataset, config, image_id)
        assert [array.shape for array in ours] == [array.shape for array in theirs]
        for position in (1, 4, 5):
            np.testing.assert_array_equal(ours[position], theirs[position])
        if (theirs[2] == 1).all():  # an object lies beyond the anchors, and for the host they all tie as its best
            assert config.IMAGE_RESIZE_MODE in ("pad64", "none") and (ours[2] == -1).any()
        else:
            np.testing.assert_array_equal(ours[2], theirs[2])
            np.testing.assert_allclose(ours[3], theirs[3], atol=1e-4)
        (y1, x1, y2, x2), rim = ours[1][7:11].astype(int), int(ours[1][11] / 2) + 1
        apart = np.abs(ours[0] - theirs[0])
        assert apart[y1 + rim : y2 - rim, x1 + rim : x2 - rim].max(initial=0) < 1.001
        apart[y1:y2, x1:x2] = 0
        assert apart.max() < 1e-4
        mask_pixels += ours[6][:, :, ours[4] != 0].size
        wrong_pixels += np.count_nonzero(ours[6] != theirs[6])
    assert wrong_pixels <= (0.002 * mask_pixels if config.USE_MINI_MASK else 0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_same_batches_on_generated_sizes(variant, working_mini_masks, monkeypatch):
    dataset = Scenes([*scenes(15).items, scene(1, (480, 100)), scene(2, (128, 128)), scene(3, (1, 90))])
    assert_same_as_host(dataset, hosts.make_config(**{**SMALL, **VARIANTS[variant], **NO_SAMPLING}), monkeypatch)


@pytest.mark.parametrize("name", ["parts/dataset", "defects/dataset", "labelme-exports/2020-01", "nuclei-tiff/dataset"])
def test_same_batches_on_real_data_with_the_default_config(real, name, working_mini_masks, monkeypatch):
    dataset = fm.load_dataset(real / f"{name}.yaml")
    dataset.image_info = dataset.image_info[-3:]
    dataset.prepare()
    changes = {"NUM_CLASSES": dataset.num_classes, "RPN_TRAIN_ANCHORS_PER_IMAGE": 600_000, "MAX_GT_INSTANCES": 130}
    assert_same_as_host(dataset, hosts.make_config(**changes), monkeypatch)


def test_same_numbers_of_anchors_are_sampled(working_mini_masks):
    dataset, config = scenes(10), hosts.make_config(**{**SMALL, "RPN_TRAIN_ANCHORS_PER_IMAGE": 24})
    batches = fm.Batches(dataset, config, shuffle=False)
    for image_id in dataset.image_ids:
        ours, theirs = batches[image_id][0][2], hosts.generator_inputs(dataset, config, image_id)[2]
        np.testing.assert_array_equal(np.sort(ours, axis=None), np.sort(theirs, axis=None))


def test_dataset_contract():
    ours, theirs = fm.FastMaskDataset(), hosts.utils.Dataset()
    assert set(dir(theirs)) <= set(dir(ours))
    for dataset in (ours, theirs):
        for source, class_id, name in [("a", 4, "x, long"), ("b", 4, "x"), ("a", 4, "again"), ("a", "z", "y")]:
            dataset.add_class(source, class_id, name)
            dataset.add_image(source, class_id, f"{name}.png", extra=1)
        dataset.prepare()
    for name, value in vars(theirs).items():
        assert (
            sorted(ours.sources) == sorted(value) if name == "sources" else np.array_equal(getattr(ours, name), value)
        )
    for name, args in [("map_source_class_id", ["b.4"]), ("get_source_class_id", [3, "a"]), ("source_image_link", [1])]:
        assert getattr(ours, name)(*args) == getattr(theirs, name)(*args)


def test_true_subclass_of_the_hosts_dataset(tmp_path):
    class Mine(fm.FastMaskDataset, hosts.utils.Dataset):
        pass

    add_labelled(tmp_path, "a")
    dataset = Mine()
    dataset.add_class("s", 1, "cat")
    dataset.add_image("s", 0, str(tmp_path / "images/a.png"), mask_path=tmp_path / "masks/a.png")
    dataset.prepare()
    assert_masks(dataset, dense(TWO), [1, 1])
    np.testing.assert_array_equal(dataset.load_image(0), hosts.utils.Dataset.load_image(dataset, 0))


def check_host(**changes):
    """What accelerate does before the first step."""
    (factory,) = factories_of(hosts.modellib.MaskRCNN.__new__(hosts.modellib.MaskRCNN))
    host_check.verify(factory.read((scenes(6), hosts.make_config(**{**SMALL, **changes})), {}), range(6), 5)


@pytest.mark.parametrize("variant", [*VARIANTS.values(), {"IMAGE_RESIZE_MODE": "crop", "IMAGE_MIN_DIM": 64}])
def test_stock_host_passes_the_check_and_global_generators_are_left_alone(variant):
    if hosts.NAME == "pixellib" and variant.get("USE_MINI_MASK") is False:
        pytest.skip("this host always builds mini-masks")
    state = random.getstate()
    check_host(**variant)
    assert random.getstate() == state


@pytest.mark.parametrize(
    ("module", "function", "old", "new", "words"),
    [
        ("modellib", "mold_image", "- config.MEAN_PIXEL", "/ 255", "images differs"),
        ("modellib", "build_rpn_targets", ">= 0.7", ">= 0.5", "rpn_match differs"),
        ("modellib", "build_rpn_targets", "< 0.3", "< 0.4", "rpn_match differs"),
        ("modellib", "build_rpn_targets", "// 2", "// 64", "count of negative, neutral and positive anchors"),
        ("modellib", "load_image_gt", "(0, 1)) > 0", "(0, 1)) > 10**6", "the host skips it"),
        ("modellib", "mold_image", "- config", "* (np.random.rand() > 0.001) - config", "draws random numbers"),
        ("utils", "extract_bboxes", "x2 += 1", "x2 += 2", "gt_boxes differs"),
        ("utils", "resize", "order=1", "order=0", "images differs"),
    ],
)
def test_edited_host_is_caught(monkeypatch, module, function, old, new, words):
    module = getattr(hosts, module)
    source = inspect.getsource(getattr(module, function))
    assert old in source
    edited = {}
    exec(source.replace(old, new), vars(module), edited)
    monkeypatch.setattr(module, function, edited[function])
    with pytest.raises(fm.ConfigError, match=words):
        check_host()


def test_masks_of_0_and_255_pass_the_check():
    (factory,) = factories_of(hosts.modellib.MaskRCNN.__new__(hosts.modellib.MaskRCNN))
    image, masks, class_ids = scene(0)
    config = hosts.make_config(**{**SMALL, "USE_MINI_MASK": hosts.NAME == "pixellib"})
    dataset = Scenes([(image, masks * np.uint8(255), class_ids)])
    assert host_check.verify(factory.read((dataset, config), {}), [0], 1) is None


def test_model_of_another_kind_is_refused():
    with pytest.raises(fm.ConfigError, match="no train"):
        fm.accelerate(types.SimpleNamespace())


SCRIPT = """
    import os, sys
    sys.path.insert(0, sys.argv[1])
    import numpy as np
    import hosts
    import mrcnn_fastmask as fm

    def spy_on(model):
        seen, step = [], model.keras_model.train_on_batch
        def train_on_batch(inputs, *args, **kwargs):
            seen.append(int(inputs[1][0, 0]))
            result = step(inputs, *args, **kwargs)
            assert np.isfinite(result).all()
            return result
        model.keras_model.train_on_batch = train_on_batch
        return seen
"""


def train_script(folder, code, *args):
    return run_script(folder, SCRIPT + code, str(Path(hosts.__file__).parent), *map(str, args)).splitlines()[-1]


@pytest.mark.skipif(hosts.NAME != "mrcnn", reason="matterport's own workers")
def test_unchanged_train_runs_on_the_tutorials_class_after_validation(tmp_path):
    write_demo(str(tmp_path / "demo"))
    code = """
    class Shapes(fm.FastMaskDataset):
        def load_shapes(self, names):
            for number, name in enumerate(["circle", "square", "triangle"], 1):
                self.add_class("shapes", number, name)
            for i, n in enumerate(names):
                self.add_image("shapes", image_id=i, path=f"demo/images/{n}.jpg", width=320, height=240,
                               mask_path=f"demo/masks/{n}.png", yaml_path=f"demo/names/{n}.yaml")

    dataset = Shapes()
    dataset.load_shapes(["000", "001", "002"])
    dataset.prepare()
    config = hosts.make_config(NUM_CLASSES=4, STEPS_PER_EPOCH=3, VALIDATION_STEPS=1, **hosts.QUICK)
    assert dataset.validate(config, backend="tensorflow").ok
    model = hosts.make_model(config, "logs")
    seen = spy_on(model)
    hosts.train(model, dataset, dataset, 1)
    print(len(seen))
    """
    assert train_script(tmp_path, code) == "3"


def test_one_line_trains_on_each_image_once_a_pass(tmp_path, request):
    try:  # two sources in different formats
        real = request.getfixturevalue("real")
        sources = [
            {**yaml.safe_load((real / f"{name}/dataset.yaml").read_text()), "classes": None, "root": str(real / root)}
            for name, root in (("balloon", "balloon/datasets/balloon_original/train"), ("parts", "parts/train_data"))
        ]
        sources[1]["aliases"] = {"1": "thing", "2": "thing"}
        config = write_config(tmp_path, splits={"train": [{**source, "classes": ["thing"]} for source in sources]})
    except pytest.skip.Exception:
        config = write_demo(str(tmp_path / "demo"))
    code = """
    dataset = fm.load_dataset(sys.argv[2])
    dataset.image_info = dataset.image_info[:5]
    dataset.prepare()
    config = hosts.make_config(NUM_CLASSES=dataset.num_classes, STEPS_PER_EPOCH=3, VALIDATION_STEPS=2, **hosts.QUICK)
    model = hosts.make_model(config, "logs")
    before = dict(vars(hosts.modellib))
    fm.accelerate(model, seed=1)
    seen = spy_on(model)
    hosts.train(model, dataset, dataset, 2)
    config.STEPS_PER_EPOCH = 9
    hosts.train(model, dataset, dataset, 3, augmentation=lambda image, masks, rng: (image[::-1], masks[::-1]))
    expected = fm.Batches(dataset, config, seed=1)
    assert seen == [int(expected[index][0][1][0, 0]) for index in range(15)], seen
    assert np.sort(np.reshape(seen, (3, 5))).tolist() == [[0, 1, 2, 3, 4]] * 3

    def broken(image, masks, rng):
        raise StopIteration
    try:
        hosts.train(model, dataset, dataset, 4, augmentation=broken)
    except fm.DataError as error:
        assert ".jpg" in str(error) and vars(hosts.modellib) == before

        def flat(inputs, *args, **kwargs):  # a fork without train()
            seen.append(int(inputs[1][0, 0]))
            return [0.0] * len(model.keras_model.metrics_names)
        model.keras_model.train_on_batch = flat
        model.keras_model.fit_generator(iter(expected), steps_per_epoch=5, workers=0, verbose=0)
        print(seen[15:] == seen[:5])
    """
    assert train_script(tmp_path, code, config) == "True"


@pytest.mark.parametrize("seed", range(6))
def test_vanishes_in_the_resize_agrees_with_the_host(seed, working_mini_masks):
    rng = np.random.RandomState(seed)
    shape = tuple(rng.randint(200, 700, 2))
    masks = np.zeros((*shape, 40), bool)
    masks[:50, :50, 0] = True
    for plane in range(1, 40):
        (y, x), (height, width) = (rng.rand(2) * shape).astype(int), rng.randint(1, 5, 2)
        masks[y : y + height, x : x + width, plane] = True
    dataset = Scenes([(np.zeros((*shape, 3), np.uint8), masks, [1] * 40)])
    for plane in range(3, 41):  # a class for each, to tell which ones the host keeps
        dataset.add_class("s", plane, str(plane))
    dataset.items[0] = (*dataset.items[0][:2], range(1, 41))
    dataset.prepare()
    config = hosts.make_config(**{**SMALL, "NUM_CLASSES": 41, "MAX_GT_INSTANCES": 40})
    lost = set(range(40)) - set(hosts.generator_inputs(dataset, config, 0)[4] - 1)
    assert lost
    assert {f.instance for f in fm.cached(dataset).validate(config).findings if f.code == "vanishes-in-resize"} == lost


def test_hosts_own_generator_takes_tiles(working_mini_masks, monkeypatch):
    assert_same_as_host(fm.tiled(scenes(2), 100, 20), hosts.make_config(**{**SMALL, **NO_SAMPLING}), monkeypatch)


def test_large_deep_geotiffs_from_init_to_training_with_the_manuals_code(tmp_path):
    """With tiles, negatives and a Warp; from three-band weights; and on to stitched results."""
    place = [(33550, "d", 3, (0.5, 0.5, 0)), (33922, "d", 6, (0, 0, 0, 500_000, 4_000_000, 0))]
    place.append((34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)))
    for seed, split in enumerate(("train", "val")):
        rng, folder = np.random.RandomState(seed), tmp_path / "data" / split
        pixels, features = rng.randint(200, 900, (2200, 2200, 4)).astype(np.uint16), []
        for x, y in rng.randint(0, 800, (12, 2)).tolist():
            pixels[y : y + 30, x : x + 30] += 2000
            features.append(feature([(np.array(ring(x, y, x + 30, y + 30)) * (0.5, -0.5) + place[1][3][3:5]).tolist()]))
        dump(folder / "a.geojson", {"type": "FeatureCollection", "features": features})
        tifffile.imwrite(
            folder / "a.tif", pixels, tile=(256, 256), photometric="minisblack", planarconfig="contig", extratags=place
        )
    path = tmp_path / "data.yaml"
    assert main(["init", str(tmp_path / "data"), "-o", str(path)]) == 0
    assert yaml.safe_load(path.read_text())["tiles"] == {"size": 1024}
    path.write_text(path.read_text() + "augment: {flip: 0.5, rot90: true}\n")
    assert main(["validate", str(path)]) == 0
    printed = [block.code for block in manual.blocks("large.md")]
    weights, stitching = (
        textwrap.indent(next(code for code in printed if word in code), "    ") for word in ("h5py", "def detected")
    )
    code = f"""
    train, val = (fm.load_dataset(sys.argv[2], split) for split in ("train", "val"))
    colour = hosts.make_model(hosts.make_config(NUM_CLASSES=5, **hosts.QUICK), "logs").keras_model
    colour.save_weights("mask_rcnn_coco.h5")
    filters = colour.get_layer("conv1").get_weights()[0]
    hosts.modellib.K.clear_session()
    advice = train.validate().advice["config"]
    advice = {{"IMAGE_CHANNEL_COUNT": advice["IMAGE_CHANNEL_COUNT"], "MEAN_PIXEL": np.array(advice["MEAN_PIXEL"])}}
    steps = {{"STEPS_PER_EPOCH": 6, "VALIDATION_STEPS": 1, "DETECTION_MIN_CONFIDENCE": 0, "DETECTION_MAX_INSTANCES": 3}}
    config = hosts.make_config(NUM_CLASSES=2, **advice, **steps, **hosts.QUICK, POST_NMS_ROIS_INFERENCE=20)
    model = hosts.make_model(config, "logs")
{weights}
    loaded = model.keras_model.get_layer("conv1").get_weights()[0]
    assert np.allclose(loaded.sum(axis=2), filters.sum(axis=2), atol=1e-6)
    fm.accelerate(model, seed=0, negatives=0.5)
    seen = spy_on(model)
    hosts.train(model, train, val, 1)
    assert {{len(train.load_instances(index)) > 0 for index in seen}} == {{True, False}}, seen
    detector, tiles = hosts.modellib.MaskRCNN("inference", config, "logs"), val
{stitching}
    print(found.shape, len(found.scores) == len(found))
    """
    assert train_script(tmp_path, code, path) == "(2200, 2200) True"
