"""The two kinds of trainer that data is held against."""

from __future__ import annotations

from typing import Union

from ..matterport.trainer import Trainer
from ..pytorch.trainer import TorchTrainer
from ..runtime import extras

AnyTrainer = Union[Trainer, TorchTrainer]


def trainer_of(given: object) -> AnyTrainer:
    """Of a torchvision model, or of the host's `Config`."""
    if extras.is_torch_module(given):
        from ..pytorch import models

        return models.trainer_of(given)
    return given if isinstance(given, TorchTrainer) else Trainer.of(given, fill_in=True)
