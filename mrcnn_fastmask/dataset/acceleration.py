"""`accelerate`, for the models of either trainer."""

from __future__ import annotations

from typing import Any, TypeVar

from ..core import ConfigError
from ..matterport import acceleration
from ..runtime import extras

Model = TypeVar("Model")


def accelerate(model: Model, **options: Any) -> Model:
    """Make a matterport-style model's `train()` take its batches from `Batches`, or torchvision's take compact masks.

    Each is first compared with its own way of doing it. For a matterport-style model that happens before the first
    step, on a few samples: if your copy of the host builds anything else, `train()` raises and says what differs.

    Args:
        options: For a matterport-style model, `Batches`' seed, workers, shard, cache_images, cache_bytes and
            thread_safe; and for the training set alone its balance, negatives and augmentation, which comes before the
            one given to `train()`; and `callbacks`, for a `train()` that takes none.
            For torchvision, `pytorch.loader` takes these.

    Returns:
        The same model.

    Raises:
        ConfigError: An option is wrong; the model is neither torchvision's Mask R-CNN nor a matterport-style one in
            training mode; or the installed torchvision makes other mask targets. `train()` then raises what `Batches`
            does, and a `DataError` if the validation set has other classes.

    Example:
        >>> model = fm.accelerate(model, seed=0, cache_images="memory")
        >>> model.train(train, val, config.LEARNING_RATE, epochs=30, layers="heads")  # doctest: +SKIP
    """
    if not extras.is_torch_module(model):
        acceleration.accelerate(model, options)  # type: ignore[arg-type]
        return model
    if options:
        raise ConfigError(f"For torchvision's model, give {', '.join(options)} to pytorch.loader, not to accelerate.")
    extras.require("torchvision", "accelerate")
    from ..pytorch import acceleration as of_torch

    of_torch.accelerate(model)
    return model
