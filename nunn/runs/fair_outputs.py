"""Outputs for the validation rows that the choice of the best epoch does not flatter."""

from collections.abc import Callable

import numpy as np

from nunn.backend import Array


class FairOutputs:
    """The rows are in parts. Each part's outputs are from the epoch that was best for the others.

    Of many epochs, one will suit the rows by luck, and a score on those same rows would find
    a pattern in pure noise.
    """

    def __init__(
        self, parts: Array, width: int, row_losses: Callable[[Array], Array], good_loss: float
    ) -> None:
        """`parts` has each row's. `row_losses` gives each row's loss, from [rows, width].

        Once their sum is under `good_loss`, luck no longer shows, and it saves the work.
        """
        self.outputs = np.zeros((len(parts), width))
        self._least_losses = np.full(len(parts), np.finfo(float).max)  # of the other parts
        self._parts = parts
        self._row_losses = row_losses
        self._good_loss = good_loss
        self.is_needed = True

    def after_epoch(self, predict: Callable[[], Array]) -> None:
        """Take in the network's outputs for the rows."""
        if not self.is_needed:
            return
        outputs = predict()
        by_part = np.bincount(self._parts, self._row_losses(outputs))
        of_others = (by_part.sum() - by_part)[self._parts]
        is_best = of_others <= self._least_losses  # so a part that is alone gets the last epoch
        self.outputs[is_best] = outputs[is_best]
        self._least_losses[is_best] = of_others[is_best]
        self.is_needed = not by_part.sum() < self._good_loss

    def state(self) -> Array:
        """For a checkpoint: each row's least loss and then its outputs, while it is needed."""
        return (
            np.column_stack([self._least_losses, self.outputs]) if self.is_needed else np.zeros(0)
        )

    def restore(self, state: Array) -> None:
        """Go on from a checkpoint."""
        self.is_needed = len(state) > 0
        if self.is_needed:
            self._least_losses[:] = state[:, 0]
            self.outputs[:] = state[:, 1:]
