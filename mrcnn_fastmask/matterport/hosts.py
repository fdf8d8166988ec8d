"""Finding a model's host module, and reading the call with which its `train()` asks for a generator."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Iterator, MutableMapping, NamedTuple

from ..core import ConfigError
from ..sources.base import MatterportDataset

_FACTORY_NAMES = ("data_generator", "DataGenerator")
_UNDERSTOOD = ("shuffle", "augmentation", "batch_size", "no_augmentation_sources")
_UNSUPPORTED = {
    "augment": "Pass augmentation=imgaug.augmenters.Fliplr(0.5) to train() in its place.",
    "random_rois": "It is meant for debugging the heads; leave it at 0.",
    "detection_targets": "It is meant for debugging the heads; leave it off.",
}
_ABSENT = object()


@contextlib.contextmanager
def replaced(namespace: MutableMapping[str, object], name: str, value: object) -> Iterator[None]:
    """Rebind a name for a while."""
    original = namespace.get(name, _ABSENT)
    namespace[name] = value
    try:
        yield
    finally:
        if original is _ABSENT:
            del namespace[name]
        else:
            namespace[name] = original


class Request(NamedTuple):
    """One call for a generator. `arguments` is the whole call, by parameter name."""

    factory: Factory
    dataset: MatterportDataset
    config: object
    arguments: dict[str, Any]


class Factory(NamedTuple):
    """A module-level `data_generator` or `DataGenerator`, and the globals that hold it."""

    namespace: dict[str, Any]
    name: str
    original: Any  # a function or a class

    def __str__(self) -> str:
        return f"{self.namespace.get('__file__') or self.namespace.get('__name__')}: {self.name}"

    @property
    def home(self) -> dict[str, Any]:
        """The globals of the module that defines it."""
        function = inspect.unwrap(self.original.__init__ if self.name == "DataGenerator" else self.original)
        home: dict[str, Any] = getattr(function, "__globals__", self.namespace)
        return home

    def check_parameters(self) -> None:
        """Refuse a family whose generator is not called as matterport's is."""
        names = list(inspect.signature(self.original).parameters)
        missing = [name for name in ("dataset", "config", "augmentation") if name not in names]
        if missing:
            raise ConfigError(
                f"{self} takes ({', '.join(names)}) and lacks {' and '.join(missing)}, so it is another kind of host, "
                "or matterport's release 2.1 or older, with other resizing and image_meta. Use a later one."
            )

    def read(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Request:
        """What a call asks for. It is refused if that is something which the feed does not do."""
        signature = inspect.signature(self.original)
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        arguments = dict(call.arguments)
        for name, parameter in signature.parameters.items():
            value = arguments[name]
            if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                is_asked = bool(arguments.pop(name))
            else:
                is_asked = bool(value) if name in _UNSUPPORTED else value is not parameter.default
            if is_asked and name not in ("dataset", "config", *_UNDERSTOOD):
                fix = _UNSUPPORTED.get(name, "Remove it, or train without accelerate.")
                raise ConfigError(f"{self} is called with {name}={value!r}, which accelerate cannot follow. {fix}")
        return Request(self, arguments["dataset"], arguments["config"], arguments)

    def sequence_class(self) -> type:
        """The `Sequence` of the Keras that the host uses, of which several may be installed."""
        for base in getattr(self.original, "__mro__", ()):
            if base.__name__ in ("Sequence", "PyDataset"):
                return base  # type: ignore[no-any-return]
        utilities = getattr(self.home.get("keras"), "utils", None) or self.home.get("KU")
        if utilities is None:
            raise ConfigError(f"{self} is in a module that does not import keras. Add that import to it.")
        return utilities.Sequence  # type: ignore[no-any-return]


def factories_of(model: object) -> list[Factory]:
    """Those that the model's classes can see. The host module has many names, so it is found through them."""
    trainers = [vars(kind)["train"] for kind in type(model).__mro__ if "train" in vars(kind)]
    namespaces = {id(space): space for space in (getattr(inspect.unwrap(f), "__globals__", {}) for f in trainers)}
    found = [
        Factory(space, name, space[name]) for space in namespaces.values() for name in _FACTORY_NAMES if name in space
    ]
    if not found:
        lacks = "whose module has no data_generator or DataGenerator" if trainers else "which has no train()"
        raise ConfigError(
            f"accelerate takes a matterport-style MaskRCNN, and got a {type(model).__name__}, {lacks}. "
            "Where your own code calls fit_generator, hand it iter(fm.Batches(dataset, config))."
        )
    for factory in found:
        factory.check_parameters()
    return found
