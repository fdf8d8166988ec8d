"""Keras callbacks, of the Keras that the host uses."""

from __future__ import annotations

import sys
from typing import Any, Callable, Iterator

import numpy as np

from ..core import ConfigError
from . import hosts
from .class_lists import inner_model


def made_for(model: object, behaviour: type, *arguments: object) -> Any:
    """An object of `behaviour` that is also a Keras callback. None if the host's module has no Keras."""
    base = getattr(getattr(_keras_of(model), "callbacks", None), "Callback", None)
    return None if base is None else type(behaviour.__name__, (behaviour, base), {})(*arguments)


class AfterEachEpoch:
    """Calls a function."""

    def __init__(self, function: Callable[[], None]) -> None:
        super().__init__()
        self._function = function

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        self._function()


class Score:
    """Gives the training's weights to an inference model, and puts `measure()` in the logs, the higher the better."""

    model: Any

    def __init__(self, key: str, inference: Any, measure: Callable[[], float], every: int) -> None:
        super().__init__()
        self._key, self._inference, self._measure, self._every = key, inference, measure, every

    def on_train_begin(self, logs: object = None) -> None:
        """The host lists its TensorBoard and its checkpoints before the user's callbacks, so this one moves up."""
        holder: Any = sys._getframe(1).f_locals.get("self")  # Keras's CallbackList
        others = [callback for callback in getattr(holder, "callbacks", ()) if callback is not self]
        for other in others:
            if getattr(other, "monitor", None) == self._key and _takes_the_lowest(other):
                raise ConfigError(f'{type(other).__name__} would look for the lowest {self._key}. Give it mode="max".')
        if others:
            holder.callbacks = [self, *others]

    def on_epoch_end(self, epoch: int, logs: dict[str, object] | None = None) -> None:
        logs = {} if logs is None else logs
        logs[self._key] = np.float64("nan")  # a CSVLogger has only the columns of the first epoch
        if (epoch + 1) % self._every == 0:
            _copy_weights(self.model, self._inference)
            logs[self._key] = self._measure()


def _copy_weights(training: Any, inference: Any) -> None:
    """All in one call: layer by layer, TensorFlow 1 takes a minute."""
    trained = {layer.name: layer.weights for layer in _layers(training)}
    pairs: list[tuple[Any, Any]] = []
    for layer in _layers(inference.keras_model):
        if [list(own.shape) for own in layer.weights] != [list(own.shape) for own in trained.get(layer.name, ())]:
            raise ConfigError(f"The model in training has no layer like {layer.name!r}. Give both one architecture.")
        pairs += zip(layer.weights, trained[layer.name])
    backend = _keras_of(inference).backend
    values = backend.batch_get_value([theirs for _, theirs in pairs])
    backend.batch_set_value([(own, value) for (own, _), value in zip(pairs, values)])


def _keras_of(model: object) -> Any:
    return hosts.factories_of(model)[0].home.get("keras")


def _takes_the_lowest(callback: Any) -> bool:
    compare = getattr(callback, "monitor_op", None)
    return bool(compare(0.0, 1.0)) if callable(compare) else getattr(callback, "mode", "max") != "max"


def _layers(keras_model: Any) -> Iterator[Any]:
    """Those with weights. A nested model lists its weights in an order that depends on which are frozen."""
    for layer in inner_model(keras_model).layers:
        if hasattr(layer, "layers"):
            yield from _layers(layer)
        elif layer.weights:
            yield layer
