"""`predict` and `ap_callback` against the real host that is installed."""

import types
import warnings

import numpy as np
import pytest
from prediction_helpers import soft_masks
from training_helpers import Scenes, scene

import mrcnn_fastmask as fm
from mrcnn_fastmask.matterport import detector

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import hosts

pytestmark = [pytest.mark.skipif(hosts.NAME is None, reason="no host"), pytest.mark.filterwarnings("ignore")]


def backbone(image, stage5, train_bn):
    """It is built in a moment, and its outputs are small enough for a network of random weights to find something."""
    layers = hosts.modellib.KL
    stages = [
        hosts.modellib.BatchNorm(name="bn_conv1")(layers.Lambda(lambda pixels: pixels / 64)(image), training=False)
    ]
    for number in range(5):
        stages.append(layers.Conv2D(8, 3, strides=2, padding="same", name=f"stage{number}")(stages[-1]))
    return stages[1:]


def make_config(**changes):
    sizes = {"NUM_CLASSES": 3, "POST_NMS_ROIS_INFERENCE": 20, "DETECTION_MAX_INSTANCES": 5}
    config = hosts.make_config(**hosts.QUICK, **sizes, **changes)
    config.BACKBONE, config.DETECTION_MIN_CONFIDENCE = backbone, 0
    config.COMPUTE_BACKBONE_SHAPE = lambda shape: np.array([np.array(shape[:2]) // n for n in config.BACKBONE_STRIDES])
    return config


@pytest.fixture(autouse=True)
def old_names(monkeypatch):
    monkeypatch.setattr(np, "bool", getattr(np, "bool", bool), raising=False)


@pytest.mark.parametrize("seed", range(10))
def test_pixels_are_those_of_unmold_detections(seed):
    rng = np.random.RandomState(seed)
    shape, window = (*rng.randint(30, 400, 2).tolist(), 3), np.array([16, 0, 112, 128])
    corners = np.sort(rng.randint((16, 0), (112, 128), (12, 2, 2)), axis=1).reshape(-1, 4) / 127
    detections = np.column_stack([corners, [*rng.randint(1, 3, 10), 0, 2], rng.rand(12)]).astype(np.float32)
    output = detector.Output(
        detections, np.stack([soft_masks(rng, 12) for _ in range(3)], 3), shape, (128, 128, 3), window
    )
    _, class_ids, scores, masks = hosts.modellib.MaskRCNN.unmold_detections(None, *output)
    (ours, count), theirs = detector.unmolded(output), fm.Instances.from_dense(masks, class_ids, scores)
    assert (count, ours.class_ids.tolist(), ours.scores.tolist()) == (
        10,
        theirs.class_ids.tolist(),
        theirs.scores.tolist(),
    )
    np.testing.assert_array_equal(ours.to_dense(), theirs.to_dense())


def seeded(kernel):
    """Glorot's draw, the same on every host and in every run."""
    limit = np.sqrt(6 / (np.prod(kernel.shape[:-2]) * sum(kernel.shape[-2:])))
    return np.random.RandomState(0).uniform(-limit, limit, kernel.shape)


@pytest.fixture(scope="module")
def inference(tmp_path_factory):
    model = hosts.modellib.MaskRCNN("inference", make_config(IMAGES_PER_GPU=2), str(tmp_path_factory.mktemp("logs")))
    model.keras_model.set_weights([seeded(one) if one.ndim > 1 else one for one in model.keras_model.get_weights()])
    for name, bias in (("mrcnn_class_logits", [-30, 0, 0]), ("mrcnn_mask", [30] * 3)):  # an object, with pixels
        layer = model.keras_model.get_layer(name)
        layer.set_weights([layer.get_weights()[0], np.array(bias)])
    return model


def test_predict_gives_what_detect_does(inference, monkeypatch):
    # Nearly square, or else most proposals lie in the padding and end with no area.
    dataset = Scenes([scene(seed, shape) for seed, shape in enumerate([(150, 160), (100, 94), (200, 200)])])
    found = fm.predict(inference, dataset)
    first, second, last = (image for image, *_ in dataset.items)
    # The same batches, since the last bits of a network's output depend on an image's place in its batch.
    results = [*inference.detect([first, second]), inference.detect([last, last])[0]]
    for index, result in enumerate(results):
        theirs, ours = (
            fm.Instances.from_dense(result["masks"], result["class_ids"], result["scores"]),
            found.load_instances(index),
        )
        assert ours.class_ids.tolist() == theirs.class_ids.tolist() != []
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-5)
        assert (ours.to_dense() != theirs.to_dense()).sum() <= 2
    assert "DETECTION_MAX_INSTANCES is 5" in str(fm.evaluate(dataset, found))
    unmold = hosts.utils.unmold_mask
    monkeypatch.setattr(hosts.utils, "unmold_mask", lambda *arguments: ~unmold(*arguments))
    with pytest.raises(fm.ConfigError, match="gives other masks"):
        fm.predict(inference, dataset)


def test_own_detect_is_called_and_has_the_hosts_settings(inference, monkeypatch):
    def detect(images):
        assert len(images) == 2
        masks = np.ones((*images[0].shape[:2], 5), bool)
        return [{"masks": masks, "class_ids": [2] * 5, "scores": [0.5] * 5}] * 2

    monkeypatch.setitem(vars(inference), "detect", detect)
    dataset = Scenes([scene(seed, (90, 100)) for seed in range(3)])
    found = fm.predict(inference, dataset)
    assert [found.load_instances(index).areas.tolist() for index in range(3)] == [[9000] * 5] * 3
    assert "DETECTION_MAX_INSTANCES is 5, and 3 images" in str(fm.evaluate(dataset, found))
    with pytest.raises(fm.ConfigError, match="has 3 classes"):
        fm.predict(inference, dataset, classes=["cat"])


def test_training_logs_its_ap_and_leaves_its_classes(inference, tmp_path):
    keras, dataset = hosts.modellib.keras, Scenes([scene(seed, (90, 100)) for seed in range(3)])
    config = make_config(STEPS_PER_EPOCH=1, VALIDATION_STEPS=1)
    model, seen = hosts.make_model(config, inference.model_dir), []
    with pytest.raises(fm.ConfigError, match='mode="inference"'):
        fm.ap_callback(model, dataset)
    best = str(tmp_path / "best.h5")
    callbacks = [
        keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: seen.append(logs.get("val_mask_ap"))),
        keras.callbacks.ModelCheckpoint(best, "val_mask_ap", save_best_only=True, save_weights_only=True, mode="max"),
        fm.ap_callback(inference, dataset, every=2),
    ]
    if hosts.NAME == "mrcnn":
        hosts.train(fm.accelerate(model), dataset, dataset, 2, custom_callbacks=callbacks)
    else:
        hosts.train(fm.accelerate(model, callbacks=callbacks), dataset, dataset, 2)
    assert np.isnan(seen[0]) and seen[1] == fm.evaluate(dataset, fm.predict(inference, dataset)).mask_ap
    assert (tmp_path / "best.h5").exists()
    for name in ("mrcnn_class_logits", "rpn_model", "bn_conv1"):
        pair = (
            sorted(array.sum() for array in one.keras_model.get_layer(name).get_weights()) for one in (model, inference)
        )
        assert next(pair) == next(pair)

    assert fm.predict(inference, [dataset.load_image(0)]).class_names == ["BG", "cat", "dog"]
    with pytest.raises(fm.ConfigError, match="trained on 'cat', 'dog'"):
        fm.predict(inference, dataset, ["dog", "cat"])
    holder = types.SimpleNamespace(callbacks=[keras.callbacks.EarlyStopping("val_mask_ap"), callbacks[-1]])
    with pytest.raises(fm.ConfigError, match='mode="max"'):
        (lambda self: callbacks[-1].on_train_begin())(holder)
