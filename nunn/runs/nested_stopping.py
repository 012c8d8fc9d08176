"""Nested early stopping: held-out predictions that the choice of the best epoch does not bias."""

from collections.abc import Callable

import numpy as np

from nunn.backend import Array


class NestedStopping:
    """Cuts the validation rows into parts, and predicts each at the best epoch for the others.

    Of many epochs, one will suit the rows by luck, and a score on those same rows would find
    a pattern in pure noise.
    """

    def __init__(
        self, parts: Array, width: int, row_losses: Callable[[Array], Array], good_loss: float
    ) -> None:
        """`parts` has each row's part. `row_losses` maps [rows, width] to each row's loss.

        Once the total loss is under `good_loss`, the bias is negligible, and the work is skipped.
        """
        self.parts = parts
        self._shape = len(parts), width
        count = parts.max() + 1
        self._least_losses = np.full(count, np.finfo(float).max)  # of the other parts
        self._best = [np.zeros(self._shape)] * count  # each part's epoch's outputs, for every row
        self._row_losses = row_losses
        self._good_loss = good_loss
        self.is_needed = True

    def after_epoch(self, predict: Callable[[], Array]) -> None:
        """Take in the network's outputs for the rows."""
        if not self.is_needed:
            return
        outputs = predict()
        by_part = np.bincount(self.parts, self._row_losses(outputs))
        of_others = by_part.sum() - by_part
        # A part that is alone gets the last epoch.
        for part in np.flatnonzero(of_others <= self._least_losses).tolist():
            self._best[part], self._least_losses[part] = outputs, of_others[part]
        self.is_needed = not by_part.sum() < self._good_loss

    def outputs(self) -> Array:
        """The outputs for all the rows at each part's epoch, [parts, rows, width]."""
        return np.array(self._best, float)

    def state(self) -> Array:
        """A vector for a checkpoint: the least losses, each part's choice of outputs, and those."""
        if not self.is_needed:
            return np.zeros(0)
        identities = list(map(id, self._best))
        _, firsts, places = np.unique(identities, return_index=True, return_inverse=True)
        distinct = [self._best[first].ravel() for first in firsts]
        return np.concatenate([self._least_losses, places, *distinct])

    def restore(self, state: Array) -> None:
        """Go on from a checkpoint."""
        self.is_needed = len(state) > 0
        if self.is_needed:
            count = len(self._best)
            self._least_losses, places, rest = np.split(state, [count, 2 * count])
            distinct = list(rest.reshape(-1, *self._shape))
            self._best = [distinct[int(place)] for place in places]
