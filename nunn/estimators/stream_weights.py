"""Row weights for `partial_fit`, which count against all the rows so far."""

import numpy as np

from nunn.backend import Array


class StreamWeights:
    """Scaling each call's weights to a mean of 1 would erase the weight of a single row."""

    def __init__(self) -> None:
        self._rows = 0
        self._total = 0.0

    def scaled(self, weights: Array | None, rows: int) -> Array | None:
        """The next rows' weights over the mean weight so far. None stands for weights of 1."""
        self._rows += rows
        self._total += rows if weights is None else float(weights.sum())
        mean = self._total / self._rows
        if weights is None and mean == 1:
            return None
        return (np.ones(rows) if weights is None else weights) / (mean or 1)
