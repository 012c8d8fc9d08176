"""Level 1 of the backend interface: eight array methods that know nothing of networks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from nunn.backend.plan import DENSE_CHAIN, Plan
from nunn.backend.program import Program
from nunn.backend.replay import Replay
from nunn.backend.routine import Predictor, Routine
from nunn.formulas import Formula
from nunn.formulas.matrices import Reduction, Shape
from nunn.network.algebra import Array
from nunn.settings import Settings

INTERFACE_VERSION = 1
DTYPES = ("float32", "float64")

Matrix = TypeVar("Matrix")


class Declined(Exception):  # noqa: N818 (an answer, not an error)
    """Raised by `compile` or by a `Replay`, with the reason, to leave work to the level below."""


class ComputeBackend(ABC, Generic[Matrix]):
    """A device that stores and computes matrices: two-dimensional, row-major and never empty."""

    Options: ClassVar[type[Settings]] = Settings
    Replay: ClassVar[type[Replay]] = Replay  # runs the plans that `compile` does not

    name: str = ""  # set from the backend's entry
    device: str = "CPU"
    is_on_host = False  # whether its matrices take the host's memory
    dtypes: tuple[str, ...] = DTYPES
    compiles: Set[str] = DENSE_CHAIN  # `compile` gets only plans whose `needs` are among these

    def __init__(self, options: Any = None) -> None:
        self.options: Any = options or self.Options()

    @abstractmethod
    def allocate(self, shape: Shape, dtype: np.dtype[Any]) -> Matrix:
        """A new matrix with any contents."""

    @abstractmethod
    def view(self, matrix: Matrix, offset: int, shape: Shape) -> Matrix:
        """The elements from `offset` on, in row-major order, as a matrix that shares them."""

    @abstractmethod
    def write(self, matrix: Matrix, values: Array) -> None:
        """Copy in a NumPy array of the same shape and dtype."""

    @abstractmethod
    def read(self, matrix: Matrix) -> Array:
        """Copy out to a new NumPy array."""

    @abstractmethod
    def matmul(
        self,
        a: Matrix,
        b: Matrix,
        out: Matrix,
        transpose_a: bool = False,
        transpose_b: bool = False,
    ) -> None:
        """out = a b, in full precision. `out` overlaps neither factor."""

    @abstractmethod
    def map(self, formula: Formula, inputs: Sequence[Matrix], outputs: Sequence[Matrix]) -> None:
        """Apply a formula to each element. An input with one row or column is repeated to fit.

        An output may be one of the inputs. All are computed from the inputs as they were.
        """

    @abstractmethod
    def reduce(self, reduction: Reduction, matrix: Matrix, axis: int, out: Matrix) -> None:
        """Reduce to one row (axis 0) or one column (axis 1). Both reductions keep a NaN."""

    @abstractmethod
    def gather(self, matrix: Matrix, rows: Array, out: Matrix) -> None:
        """out[i] = matrix[rows[i]], for a NumPy vector of valid int64 row numbers."""

    def compile(self, plan: Plan) -> Program:
        """Level 2: a faster program than the default one, which is built from the methods above."""
        raise Declined("this backend has no program of its own")

    def compile_routine(self, routine: Routine) -> Predictor:
        """A table model's whole prediction. It is called only if `compiles` has "routine"."""
        raise Declined("this backend runs no routine")

    def adopt(self, array: object) -> Any:
        """A NumPy-like view of a user's array that is already on this device, or else None."""
        return None

    def upload(self, values: Array) -> Matrix:
        """A matrix with these values, to be read only. A host backend need not copy."""
        matrix = self.allocate((values.shape[0], values.shape[1]), values.dtype)
        self.write(matrix, values)
        return matrix
