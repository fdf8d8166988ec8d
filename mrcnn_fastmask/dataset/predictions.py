"""`predict`, `unlabelled` and `ap_callback`: a model's results as a dataset."""

from __future__ import annotations

import os
from typing import Any, Iterable, Sequence, Union

import numpy as np

from ..core import Array, ConfigError, Source, first_few, log
from ..core.labels import fold, is_background
from ..evaluation.run import evaluate_sources
from ..formats import discovery
from ..formats.keys import parse_source
from ..matterport import callbacks
from ..matterport.detector import HostDetector, OwnDetect, has_own_detect
from ..runtime import extras
from ..sources import gate
from ..sources.base import MatterportDataset, require_prepared
from ..sources.detectors import Detector, FunctionDetector, detect_all
from ..sources.predicted import Unlabelled
from ..sources.subset import chosen_images
from ..sources.user import as_source
from .facade import FastMaskDataset
from .view import SourceDataset

Path = Union[str, "os.PathLike[str]"]
Images = Union[Path, Iterable[Union[Path, Array]]]


def predict(model: Any, images: MatterportDataset | Images, classes: Sequence[str] | None = None) -> FastMaskDataset:
    """What a model finds in each image, with the pixels that its own `detect` or pasting gives.

    Args:
        model: A matterport-style model in inference mode, torchvision's Mask R-CNN, or a function from an image to a
            dict of `masks` (`[H, W, N]`), `class_ids` and `scores`.
        images: A prepared dataset, or what `unlabelled` takes. Tiles give tiles, which `stitch` joins.
        classes: The model's, without the background. The default is the dataset's, or else those that `accelerate`
            left beside the checkpoints.

    Returns:
        A prepared dataset of the same images, whose `load_instances` has `scores`. It holds no image.

    Raises:
        ConfigError: The classes are not known, or not those of the weights; or the model is none of the above.
        DataError: An image cannot be read, or the model's result does not fit it.

    Example:
        >>> def everything(image):
        ...     return {"masks": np.ones((*image.shape[:2], 1), bool), "class_ids": [1], "scores": [0.5]}
        >>> fm.predict(everything, val).load_instances(0).scores.tolist()
        [0.5]
    """
    dataset: Any = images if hasattr(images, "image_info") else unlabelled(images)
    require_prepared(dataset)
    detector, source = _detector(model), chosen_images(as_source(dataset))
    names = _classes(detector, source, classes)
    found = detect_all(detector, source, names)
    return SourceDataset(found, dataset if names == list(source.classes) else None)


def unlabelled(
    images: Images, classes: Sequence[str] = (), bands: object = None, image_range: object = None
) -> FastMaskDataset:
    """Images without annotations, as a dataset to tile or to predict on.

    Args:
        images: A folder, a glob, or a list of files or of `[H, W, C]` arrays.
        classes: Without the background.
        bands, image_range: As a config's keys, for files.

    Returns:
        A prepared dataset, in which photos are as viewers show them.

    Raises:
        ConfigError: There is no image, or an argument is wrong.

    Example:
        >>> fm.unlabelled("fastmask-demo/images").num_images
        48
    """
    keys = parse_source({"bands": bands, "image_range": image_range}, "unlabelled")
    if isinstance(images, (str, os.PathLike)):
        pictures, findings = discovery.pictures_in(keys, [os.path.expanduser(images)])
        for finding in findings:
            log.warning("%s", finding)
        listed: list[str | Array] = [picture.path for picture in pictures]
        if not listed:
            raise ConfigError(
                f"{images}: No image is there. For those in subfolders, give a glob such as 'photos/**/*'."
            )
    elif isinstance(images, np.ndarray) and images.ndim < 4:
        raise ConfigError(f"`images` is one array of shape {images.shape}. Give a list of images: [image].")
    else:
        listed = [os.path.abspath(one) if isinstance(one, (str, os.PathLike)) else np.asarray(one) for one in images]
    if not listed or any(isinstance(one, np.ndarray) and (one.ndim not in (2, 3) or not one.size) for one in listed):
        raise ConfigError(
            "Give `images` as a folder, a glob, or a list of files or of [height, width, channels] arrays."
        )
    return SourceDataset(Unlabelled(listed, _with_background(classes, None), keys.photo_bands))


def ap_callback(model: Any, dataset: MatterportDataset, every: int = 1) -> Any:
    """A Keras callback that puts `val_mask_ap` in the logs, before any other callback reads them.

    Args:
        model: A matterport-style model in inference mode. It is given the weights of the one in training.
        dataset: What to evaluate on.
        every: Do it after every so many epochs. In the others it is NaN.

    Returns:
        A callback for `train(custom_callbacks=...)`, or for `accelerate(callbacks=...)`.

    Raises:
        ConfigError: An argument is wrong. As training starts: another callback would seek the lowest `val_mask_ap`.
        DataError: The dataset has an error.

    Example:
        >>> callback = fm.ap_callback(inference_model, val)  # doctest: +SKIP
        >>> model.train(train, val, config.LEARNING_RATE, 30, "heads", custom_callbacks=[callback])  # doctest: +SKIP
    """
    if isinstance(every, bool) or not (isinstance(every, (int, np.integer)) and every > 0):
        raise ConfigError(f"`every` is {every!r}. Give a number of epochs, from 1.")
    require_prepared(dataset)
    if not hasattr(model, "keras_model"):
        raise ConfigError(
            "ap_callback takes a matterport-style model. For others, call evaluate(val, predict(model, val))."
        )
    detector, source = _detector(model), chosen_images(as_source(dataset))
    gate.raise_errors(gate.setup_findings(source, int(model.config.NUM_CLASSES), "The inference model"))

    def measure() -> float:
        scores = evaluate_sources(source, detect_all(detector, source, source.classes), None)
        for note in set(scores.notes) - said:
            log.warning("val_mask_ap: %s", note)
        said.update(scores.notes)
        return np.float64(scores.mask_ap)

    said: set[str] = set()
    callback = callbacks.made_for(model, callbacks.Score, "val_mask_ap", model, measure, every)
    if callback is None:
        raise ConfigError("The model's module does not import keras. Add that import to it.")
    return callback


def _detector(model: Any) -> Detector:
    if extras.is_torch_module(model):
        extras.require("torchvision", "predict")
        from ..pytorch.detector import TorchDetector

        return TorchDetector(model)
    if hasattr(model, "detect") and hasattr(model, "config"):
        return OwnDetect(model) if has_own_detect(model) else HostDetector(model)
    if not callable(model):
        raise ConfigError(
            f"predict takes a matterport-style model, torchvision's, or a function; not a {type(model).__name__}."
        )
    return FunctionDetector(model)


def _with_background(classes: Sequence[str], num_classes: int | None) -> list[str]:
    """The host's `class_names`, which have it already, will do too."""
    if (
        isinstance(classes, str)
        or not all(isinstance(name, str) for name in classes)
        or len(set(classes)) < len(classes)
    ):
        raise ConfigError(f"`classes` is {classes!r}. Give a list of different names.")
    if num_classes is None and [fold(name) for name in classes[:1]] == ["background"]:
        raise ConfigError(
            f"In `classes`, {classes[0]!r} may be the background or a class of objects. "
            "If it is the background, leave it out; if not, put 'BG' before it."
        )
    has_it = len(classes) > 0 and is_background(classes[0]) and num_classes in (None, len(classes))
    return list(classes) if has_it else ["BG", *classes]


def _stand_for(given: Sequence[str], classes: Sequence[str]) -> bool:
    """With or without the background, and in full or as the host's `class_names` cuts them at a comma."""
    has_background = len(given) == len(classes) and is_background(str(given[0]))
    return list(given[has_background:]) in (classes[1:], [name.partition(",")[0] for name in classes[1:]])


def _classes(detector: Detector, source: Source, given: Sequence[str] | None) -> list[str]:
    known = detector.known_classes()
    lists = [list(own) for own in (known or (), source.classes) if len(own) > 1]
    meant = next((own for own in lists if given is not None and _stand_for(given, own)), None)
    names = meant or (list(source.classes) if given is None else _with_background(given, detector.num_classes))
    names = list(known or ()) if len(names) < 2 else names
    if not names:
        raise ConfigError("Nothing says which classes the model has. Pass classes=[...], in the order of its training.")
    if known is not None and list(known[1:]) != names[1:]:
        raise ConfigError(
            f"The weights were trained on {first_few(known[1:], 20)}, and not on {first_few(names[1:], 20)}. "
            "Pass those as classes=[...]; evaluate pairs classes by name."
        )
    if detector.num_classes not in (None, len(names)):
        raise ConfigError(
            f"The model has {detector.num_classes} classes with the background, and {first_few(names, 20)} are "
            f"{len(names)}. Pass those of its training as classes=[...]."
        )
    return names
