"""`accelerate`: the host's unchanged `train()`, fed by `Batches`."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any, Callable, Iterable, Sequence

from ..core import ConfigError, Protocol, bad_data, did_you_mean, first_few
from ..sources.base import MatterportDataset
from ..sources.order import check_options
from ..sources.user import as_source
from . import callbacks, class_lists, host_batch, host_check, hosts
from .batches import Batch, Batches
from .hosts import Factory, Request, replaced


class MaskRCNN(Protocol):
    """What is needed of the host's model class."""

    keras_model: object

    def train(self, *args: Any, **kwargs: Any) -> object: ...


_CHECKED = ("seed", "workers", "shard", "balance", "negatives")
_OPTIONS = (*_CHECKED, "augmentation", "cache_images", "cache_bytes", "thread_safe", "callbacks")
_TRAINING_SAMPLES, _VALIDATION_SAMPLES = 5, 2  # compared with the host's


def accelerate(model: MaskRCNN, options: dict[str, Any]) -> None:
    """Make `model.train(...)` take its batches from `Batches`."""
    for name in options:
        if name not in _OPTIONS:
            hint = did_you_mean(name, _OPTIONS)
            raise ConfigError(f"accelerate has no option {name!r}.{hint} Its options are {', '.join(_OPTIONS)}.")
    check_options(**{name: options[name] for name in _CHECKED if name in options})
    hosts.factories_of(model)
    if getattr(model, "mode", "training") != "training":
        raise ConfigError('The model was not built with mode="training", so it has nothing to accelerate.')
    train: Callable[..., object] = model.train
    vars(model)["train"] = _Train(model, train._train if isinstance(train, _Train) else train, options)


class _Feed:
    """Mixed into the host's Keras `Sequence`. It ignores the index, which Keras shuffles and restarts.

    Attributes:
        position: Of the next batch. Those that were only computed ahead do not count.
    """

    def __init__(self, batches: Batches, position: int) -> None:
        super().__init__()
        self.batches, self.position, self.stream = batches, position, batches.from_index(position)

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Batch:
        return next(self)

    def __next__(self) -> Batch:
        batch = next(self.stream)
        self.position += 1
        return batch


class _Train:
    """Stands in for one model's `train`."""

    def __init__(self, model: MaskRCNN, train: Callable[..., object], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, train)
        self._model, self._train, self._options = model, train, options
        self._feeds: dict[bool, _Feed] = {}  # the last for training and for validation, to go on from

    def __call__(self, *args: object, **kwargs: object) -> object:
        given = inspect.signature(self._train).bind(*args, **kwargs).arguments
        feeds: list[_Feed] = []
        with contextlib.ExitStack() as stack:

            def make_feed(factory: Factory, *args: object, **kwargs: object) -> _Feed:
                request = factory.read(args, kwargs)
                if feeds:
                    _require_same_classes(feeds[0].batches.dataset, request.dataset)
                # The TF2 forks take no_augmentation_sources in train() and forget to pass it on.
                feeds.append(self._feed(request, not feeds, given.get("no_augmentation_sources")))
                stack.callback(feeds[-1].stream.close)
                return feeds[-1]

            # The module is given back as Keras starts, so that a callback finds the host's own generator there.
            names = stack.enter_context(contextlib.ExitStack())
            for factory in hosts.factories_of(self._model):
                names.enter_context(replaced(factory.namespace, factory.name, functools.partial(make_feed, factory)))
            keras_model = self._model.keras_model

            def start() -> list[object]:
                names.close()
                return self._callbacks(as_source(feeds[0].batches.dataset).classes)

            for name in ("fit", "fit_generator"):
                if hasattr(keras_model, name):
                    fit = _without_queue(getattr(keras_model, name), start)
                    stack.enter_context(replaced(vars(keras_model), name, fit))
            return self._train(*args, **kwargs)

    def _callbacks(self, classes: Sequence[str]) -> list[object]:
        """The user's, and one that notes which classes each checkpoint has."""
        class_lists.require_same_order(self._model, classes)
        record = functools.partial(class_lists.record, self._model, classes)
        recorder = callbacks.made_for(self._model, callbacks.AfterEachEpoch, record)
        return [*filter(None, [recorder]), *(self._options.get("callbacks") or ())]

    def _feed(self, request: Request, is_training: bool, plain_sources: Iterable[str] | None) -> _Feed:
        config, arguments = request.config, request.arguments
        if "batch_size" in arguments:
            config = host_batch.with_attributes(config, BATCH_SIZE=arguments["batch_size"])
        earlier = self._feeds.get(is_training)
        earlier = earlier if earlier is not None and earlier.batches.dataset is request.dataset else None
        options = {**self._options, **({} if is_training else {"balance": False, "negatives": 0})}
        options.pop("callbacks", None)
        own, given = options.pop("augmentation", None), arguments["augmentation"]
        # False keeps the config's `augment` from validation, which may be given the training set too.
        augmentation = (given or False) if own is False or not is_training else [own, given]
        if earlier is not None:
            options["seed"] = earlier.batches.seed
        batches = Batches(
            request.dataset,
            config,
            arguments.get("shuffle", True),
            augmentation,
            no_augmentation_sources=arguments.get("no_augmentation_sources")
            or (plain_sources if is_training else None),
            **options,
        )
        with replaced(request.factory.namespace, request.factory.name, request.factory.original):
            host_check.verify(request, batches.image_ids, _TRAINING_SAMPLES if is_training else _VALIDATION_SAMPLES)
        # A run that resumes from a checkpoint does not start with the batches of its first epoch again.
        steps = getattr(config, "STEPS_PER_EPOCH" if is_training else "VALIDATION_STEPS", None) or 0
        position = int(getattr(self._model, "epoch", 0) * steps) if earlier is None else earlier.position
        self._feeds[is_training] = type("Feed", (_Feed, request.factory.sequence_class()), {})(batches, position)
        return self._feeds[is_training]


def _require_same_classes(train: MatterportDataset, val: MatterportDataset) -> None:
    first, second = (list(as_source(dataset).classes[1:]) for dataset in (train, val))
    if first != second:
        cause = f"The classes are {first_few(first, 20)} for training, and {first_few(second, 20)} for validation."
        raise bad_data("classes-differ", "", cause, "List the same classes, in the same order, for both.")


def _without_queue(fit: Callable[..., object], on_start: Callable[[], list[object]]) -> Callable[..., object]:
    """Keras's queue would reorder the batches, compute a hundred for nothing, and copy them between processes.

    `on_start` gives more callbacks.
    """
    parameters = inspect.signature(fit).parameters

    @functools.wraps(fit)
    def in_this_thread(*args: object, **kwargs: object) -> object:
        data = args[0] if args else kwargs.get("generator", kwargs.get("x"))
        if not isinstance(data, _Feed):
            raise ConfigError(
                f"train() hands Keras a {type(data).__name__}, and not what its module's data_generator or "
                "DataGenerator returned. Hand it iter(fm.Batches(dataset, config)) there, in place of accelerate."
            )
        if "workers" in parameters or "workers" in kwargs:
            kwargs.update(workers=0, use_multiprocessing=False)
        added = on_start()
        if added:
            kwargs["callbacks"] = [*(kwargs.get("callbacks") or ()), *added]  # type: ignore[misc]
        return fit(*args, **kwargs)

    return in_this_thread
