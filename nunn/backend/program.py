"""Level 2 of the backend interface: a compiled network that runs whole epochs."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from nunn.backend.plan import Plan
from nunn.errors import NotFiniteError
from nunn.network.algebra import Array

SMALLEST_MOMENT = 1e-30  # a program may set an optimizer's state to zero below this
MAX_STEPS_A_CALL = 4**7


class Rows(NamedTuple):
    """Examples, C-contiguous and in the plan's dtype."""

    x: Array  # [rows, inputs]
    y: Array  # [rows, outputs]
    weights: Array | None  # [rows]: multiplies each row's loss


class Steps(NamedTuple):
    """The numbers that change from one update to the next."""

    first: int  # the number of the first update, counted from 1
    rates: Array  # [step]
    scalars: Array  # [step, weights or biases, scalar] for `plan.update.formula`


class Program(ABC):
    """Holds a network's state on a device. Only one thread at a time calls it."""

    path: str  # which code runs, in a few words
    is_on_host = False  # if so, data that needs converting comes in blocks, to save a whole copy

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @property
    def takes_sparse(self) -> bool:
        """Whether `x` may be a `SparseMatrix`. Otherwise sparse rows come as dense blocks."""
        return False

    @abstractmethod
    def read(self) -> Array:
        """A copy of the state, of shape `plan.state_shape`."""

    @abstractmethod
    def write(self, state: Array) -> None:
        """Replace the state."""

    @abstractmethod
    def load(self, rows: Rows) -> Any:
        """Put examples on the device. On `MemoryError` they are offered again in blocks."""

    @abstractmethod
    def train(self, data: Any, order: Array, batch_size: int, steps: Steps) -> Array:
        """Update once for each `batch_size` row numbers in `order`; the last batch may be short.

        Returns each batch's summed loss before its update. This or `load` must raise
        `NotFiniteError` for NaN or infinity in the rows.
        """

    @abstractmethod
    def predict(self, x: Array) -> Array:
        """Output activations, [rows, outputs]. Raises `NotFiniteError` for NaN or infinity."""

    @abstractmethod
    def cost(self, data: Any) -> float:
        """The summed loss of loaded examples."""

    @abstractmethod
    def gradients(self, data: Any) -> Array:
        """The gradient of the mean loss of loaded examples, laid out as a row of the state."""

    def predict_row(self, row: Array) -> Array:
        """`predict` for one row, [inputs] to [outputs]. Override it to save microseconds."""
        return self.predict(row[None]).reshape(-1)

    def try_step(self, rows: Rows, steps: Steps) -> float:
        """One update on all the rows, and their summed loss. If anything is not finite, the
        update is undone and the result is NaN. Override it to save microseconds."""
        before = self.checkpoint()
        size = len(rows.x)
        try:
            loss = float(self.train(self.load(rows), np.arange(size), size, steps)[0])
        except NotFiniteError:
            loss = math.nan
        if math.isfinite(loss) and self.is_finite():
            return loss
        self.rollback(before)
        return math.nan

    def checkpoint(self) -> Any:
        """A copy of the state in any form, for `rollback`."""
        return self.read()

    def rollback(self, checkpoint: Any) -> None:
        """Return to a checkpoint."""
        self.write(checkpoint)

    def is_finite(self) -> bool:
        """Whether the state is free of NaN and infinity."""
        return bool(np.isfinite(self.read()).all())


def require_finite(*arrays: Array | None) -> None:
    """Raise `NotFiniteError` for NaN or infinity, without making a large temporary."""
    block = 1 << 18
    for flat in (array.reshape(-1) for array in arrays if array is not None):
        for start in range(0, len(flat), block):
            if not np.isfinite(flat[start : start + block]).all():
                raise NotFiniteError
