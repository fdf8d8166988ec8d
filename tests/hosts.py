"""Whichever real Mask R-CNN host is installed, behind one way to configure, build and train it."""

import importlib.util
import os

import numpy as np

NAME = next((name for name in ("mrcnn", "pixellib") if importlib.util.find_spec(name)), None)

if NAME == "mrcnn":
    from mrcnn import model as modellib
    from mrcnn import utils
    from mrcnn.config import Config
elif NAME == "pixellib":
    if importlib.util.find_spec("tf_keras"):
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
        from tensorflow import keras

        keras.optimizers.SGD = keras.optimizers.legacy.SGD
    from pixellib.instance import mask_rcnn as modellib
    from pixellib.instance import utils
    from pixellib.instance.config import Config

QUICK = {
    "BACKBONE": "resnet50",
    "IMAGE_MIN_DIM": 128,
    "IMAGE_MAX_DIM": 128,
    "RPN_ANCHOR_SCALES": (8, 16, 32, 64, 128),
    "TRAIN_ROIS_PER_IMAGE": 8,
    "POST_NMS_ROIS_TRAINING": 100,
    "TOP_DOWN_PYRAMID_SIZE": 32,
    "FPN_CLASSIF_FC_LAYERS_SIZE": 64,
}


def make_config(**attributes):
    kind = type("TestConfig", (Config,), {"NAME": "test", "IMAGES_PER_GPU": 1, "GPU_COUNT": 1, **attributes})
    if NAME == "mrcnn":
        return kind()
    defaults = {"BACKBONE": "resnet101", "IMAGE_MAX_DIM": 1024, "IMAGE_MIN_DIM": 800, "IMAGE_RESIZE_MODE": "square"}
    backbone, most, least, mode = (attributes.get(key, value) for key, value in defaults.items())
    return kind(backbone, kind.NUM_CLASSES, [], kind.IMAGES_PER_GPU, most, least, 0.7, mode, 1)


def generator_inputs(dataset, config, image_id):
    """The first row of each array that the host's own generator gives for one image."""
    every = dataset._image_ids
    dataset._image_ids = np.array([image_id])
    try:
        if NAME == "mrcnn":
            inputs = next(modellib.data_generator(dataset, config, shuffle=False))[0]
        else:
            inputs = modellib.DataGenerator(dataset, config, shuffle=False)[0][0]
    finally:
        dataset._image_ids = every
    return [array[0] for array in inputs]


def make_model(config, folder):
    if NAME == "mrcnn":
        return modellib.MaskRCNN("training", config, str(folder))
    return modellib.MaskRCNN(mode="training", config=config, model_dir=str(folder))


def train(model, train_set, val_set, epochs, layers="heads", **options):
    if NAME == "mrcnn":
        model.train(train_set, val_set, model.config.LEARNING_RATE, epochs, layers, **options)
    else:
        model.train(train_set, val_set, epochs, layers, models="checkpoints", **options)


__all__ = ["Config", "modellib", "utils"]
