"""Outputs for the validation rows that the choice of the best epoch does not flatter."""

from collections.abc import Callable

import numpy as np

from nunn.backend import Array


class FairOutputs:
    """Each row's outputs from the epoch that was best for all the other rows.

    Of many epochs, one will suit a few rows by luck, and a score on those same rows would find
    a pattern in pure noise.
    """

    def __init__(self, shape: tuple[int, int], row_losses: Callable[[Array], Array]) -> None:
        """`row_losses` gives each row's loss, from outputs of this shape."""
        self.outputs = np.zeros(shape)
        self._least_losses = np.full(shape[0], np.finfo(float).max)  # of all the rows but each
        self._row_losses = row_losses

    def after_epoch(self, outputs: Array) -> None:
        """Take in the network's outputs for the rows."""
        losses = self._row_losses(outputs)
        of_others = losses.sum() - losses
        is_best = of_others < self._least_losses
        self.outputs[is_best] = outputs[is_best]
        self._least_losses[is_best] = of_others[is_best]

    def state(self) -> Array:
        """For a checkpoint: each row's least loss, and then its outputs."""
        return np.column_stack([self._least_losses, self.outputs])

    def restore(self, state: Array) -> None:
        """Go on from a checkpoint."""
        self._least_losses[:] = state[:, 0]
        self.outputs[:] = state[:, 1:]
