"""Row weights for `partial_fit`, which count against all the rows so far."""

from dataclasses import dataclass

import numpy as np

from nunn.backend import Array


@dataclass
class StreamWeights:
    """Scaling each call's weights to a mean of 1 would erase the weight of a single row."""

    rows: int = 0
    total: float = 0.0

    def scaled(self, weights: Array | None, rows: int) -> Array | None:
        """The next rows' weights over the mean weight so far. None stands for weights of 1."""
        self.rows += rows
        self.total += rows if weights is None else float(weights.sum())
        mean = self.total / self.rows
        if weights is None and mean == 1:
            return None
        return (np.ones(rows) if weights is None else weights) / (mean or 1)
