"""The record of one call to `fit`."""

from dataclasses import dataclass, field
from typing import Literal

Ending = Literal["epochs", "patience", "target_loss", "callback"]


@dataclass
class History:
    """One number an epoch. `loss` is the mean over the epoch's batches, each before its update."""

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    stopped_by: Ending | None = None  # None while it runs
    best_epoch: int | None = None  # whose weights early stopping restored, counted from 1

    def epochs_since_best(self) -> int:
        """How many epochs have followed the one with the lowest validation loss."""
        losses = self.validation_loss
        return len(losses) - 1 - losses.index(min(losses))
