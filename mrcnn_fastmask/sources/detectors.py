"""Running any model over a source's images. While its network runs, the next are prepared and the last unpacked."""

from __future__ import annotations

import collections
import contextlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable, ContextManager, Hashable, Mapping, Sequence

import numpy as np

from ..core import Array, ConfigError, Instances, Protocol, Source, bad_data, first_few, log, plural, user_errors
from ..runtime import prefetch, progress
from .predicted import Predicted, packed, pixels_of, require_size

_THREADS = 4
_MOST_WAITING = 32  # images, for others of their size to fill a batch
_USUAL_THRESHOLD = 0.05


class Detector(Protocol):
    """A model in three steps, of which only `run` is held to the caller's thread.

    Attributes:
        num_classes: With the background, if it says.
        most, threshold: The most detections that it gives for an image, and their lowest score.
        settings: What it calls those two.
    """

    batch_size: int = 1
    num_classes: int | None = None
    most: int | None = None
    threshold: float = 0
    settings: tuple[str, str] = ("", "")

    def prepare(self, image: Array, name: str) -> tuple[Hashable, Any]:
        """What the images of a batch must share, and the network's input."""

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """The network's output for each of up to `batch_size` inputs."""

    def finish(self, output: Any) -> tuple[Instances, int]:
        """The instances, and how many detections there were, with those that have no pixel."""

    def known_classes(self) -> Sequence[str] | None:
        """Those that its weights were trained on, with the background, if that was recorded."""
        return None

    def in_use(self) -> ContextManager[object]:
        """Around all of a pass."""
        return contextlib.nullcontext()


class FunctionDetector(Detector):
    """A function from an image to the dict that the host's `detect` gives for it."""

    def __init__(self, function: Callable[[Array], Mapping[str, Any]]) -> None:
        self._function = function

    def prepare(self, image: Array, name: str) -> tuple[Hashable, Any]:
        return None, (np.array(image, order="C"), name)

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        [(image, name)] = inputs
        with user_errors(name, "The model"):
            result = self._function(image)
        if not (isinstance(result, Mapping) and {"masks", "class_ids", "scores"} <= result.keys()):
            raise ConfigError("The model's function must give a dict of masks, class_ids and scores for one image.")
        masks, class_ids, scores = (np.asarray(result[key]) for key in ("masks", "class_ids", "scores"))
        masks = masks if masks.size or class_ids.size else np.zeros((*image.shape[:2], 0), bool)
        if masks.ndim != 3 or not class_ids.shape == scores.shape == masks.shape[2:]:
            cause = f"The model gave masks of shape {masks.shape}, {class_ids.size} class ids and {scores.size} scores."
            raise bad_data("bad-user-result", name, cause, "Give [height, width, N] masks, N ids and N scores.")
        require_size(name, image.shape, (masks.shape[0], masks.shape[1]))
        masks = masks >= 0.5 if masks.dtype.kind == "f" else masks  # probabilities
        return [(Instances.from_dense(masks, class_ids, scores), len(scores))]  # now: it may reuse its arrays

    def finish(self, output: Any) -> tuple[Instances, int]:
        instances, count = output
        return instances, count


def detect_all(detector: Detector, images: Source, classes: Sequence[str]) -> Predicted:
    """`classes` begin with the background."""
    results = [b""] * len(images)
    tally: collections.Counter[str] = collections.Counter()
    waiting: dict[Hashable, list[tuple[int, Any]]] = {}
    finishing: collections.deque[Future[None]] = collections.deque()

    def prepare(index: int) -> tuple[Hashable, Any]:
        return detector.prepare(pixels_of(images, index), images.info(index).name)

    def finish(indices: Sequence[int], outputs: Sequence[Any]) -> None:
        for index, output in zip(indices, outputs):
            instances, count = detector.finish(output)
            _check(instances, len(classes), images.info(index).name)
            results[index] = packed(instances)
            tally.update(empty=count - len(instances), full=count == detector.most)

    def run(key: Hashable) -> None:
        indices, inputs = zip(*waiting.pop(key))
        finishing.append(pool.submit(finish, indices, detector.run(inputs)))
        while len(finishing) > 2:
            finishing.popleft().result()
        advance(len(indices))

    ahead = prefetch.in_order(prepare, range(len(images)), min(_THREADS, prefetch.cores()))
    with contextlib.ExitStack() as stack:
        stack.enter_context(detector.in_use())
        advance, pool = (
            stack.enter_context(progress.bar("Predicting", len(images))),
            stack.enter_context(ThreadPoolExecutor(1)),
        )
        for index, (key, prepared) in enumerate(stack.enter_context(contextlib.closing(ahead))):
            waiting.setdefault(key, []).append((index, prepared))
            if len(waiting[key]) == detector.batch_size:
                run(key)
            elif sum(map(len, waiting.values())) > _MOST_WAITING + detector.batch_size:
                run(next(iter(waiting)))
        for key in list(waiting):
            run(key)
        for future in finishing:
            future.result()
    if tally["empty"]:
        log.warning("Left out, since their masks have no pixel: %s.", plural(tally["empty"], "detection"))
    return Predicted(images, classes, results, _limits(detector, tally["full"]))


def _check(instances: Instances, classes: int, name: str) -> None:
    strangers = sorted(set(instances.class_ids.tolist()).difference(range(1, classes)))
    if strangers:
        cause = f"The model gave the class id {first_few(strangers)}, but the classes have the ids 1 to {classes - 1}."
        raise bad_data("bad-class-id", name, cause, "Give the classes that it was trained on; 0 is the background.")
    if instances.scores is not None and not np.isfinite(instances.scores).all():
        raise bad_data("bad-user-result", name, "The model gave a score that is no number.", "Check its weights.")


def _limits(detector: Detector, full_images: int) -> list[str]:
    notes, (most, threshold) = [], detector.settings
    if full_images:
        notes.append(f"{most} is {detector.most}, and {plural(full_images, 'image')} reached it. Raise it.")
    if detector.threshold > _USUAL_THRESHOLD + 1e-6:
        notes.append(f"{threshold} is {detector.threshold:g}, which understates AP. Lower it to {_USUAL_THRESHOLD}.")
    return notes
