"""Outputs for the validation rows that the choice of the best epoch does not flatter."""

from collections.abc import Callable

import numpy as np

from nunn.backend import Array


class FairOutputs:
    """Each row's outputs from the epoch that was best for the rows of all the other groups.

    Of many epochs, one will suit a few rows by luck, and a score on those same rows would find
    a pattern in pure noise.
    """

    def __init__(self, groups: Array, width: int, row_losses: Callable[[Array], Array]) -> None:
        """`groups` has each row's. `row_losses` gives each row's loss, from [rows, width]."""
        self.outputs = np.zeros((len(groups), width))
        self._least_losses = np.full(len(groups), np.finfo(float).max)  # of the other groups
        self._groups = groups
        self._row_losses = row_losses

    def after_epoch(self, outputs: Array) -> None:
        """Take in the network's outputs for the rows."""
        by_group = np.bincount(self._groups, self._row_losses(outputs))
        of_others = (by_group.sum() - by_group)[self._groups]
        is_best = of_others <= self._least_losses  # so a group that is alone gets the last epoch
        self.outputs[is_best] = outputs[is_best]
        self._least_losses[is_best] = of_others[is_best]

    def state(self) -> Array:
        """For a checkpoint: each row's least loss, and then its outputs."""
        return np.column_stack([self._least_losses, self.outputs])

    def restore(self, state: Array) -> None:
        """Go on from a checkpoint."""
        self._least_losses[:] = state[:, 0]
        self.outputs[:] = state[:, 1:]
