"""An optimizer, traced: its formula of one parameter, its rule for whole matrices, and the
numbers that change from step to step."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nunn.errors import FormulaError
from nunn.formulas.expression import Expression, Value
from nunn.formulas.formula import flatten, formula_of
from nunn.formulas.kinds import Optimizer, Step
from nunn.formulas.matrices import (
    Shape,
    TracedMatrix,
    in_order,
    require_shape,
    same_computation,
    variable,
)
from nunn.formulas.operations import OPERATIONS
from nunn.formulas.tracing import tracing

_IS_WEIGHT = np.array([[1.0], [0.0]])


class MatrixUpdate(NamedTuple):
    """An optimizer's rule for matrices of one shape."""

    inputs: list[TracedMatrix]  # the gradient, the weights and each moment
    outputs: list[TracedMatrix]  # the weights and each moment
    scalars: dict[Expression, int]  # what it uses of the step, with its place among the scalars


class Update:
    """`formula` is (gradient, parameter, *state) -> (parameter, *state).

    With `average`, the state ends with the moving average of the parameter.
    """

    def __init__(
        self, optimizer: Optimizer, average: float | None = None, matrices: Iterable[Shape] = ()
    ) -> None:
        """`matrices` are the shapes that the optimizer may update whole."""
        self._optimizer = optimizer
        self.average = average
        self._shapes = list(dict.fromkeys(matrices))
        self._step = Step(*map(Expression, Step._fields))
        self._names = "gradient", "parameter", *optimizer.state, *(["average"] if average else [])
        with tracing(optimizer):
            inputs = list(map(Expression, self._names))
            outputs = self._outputs(optimizer.update, inputs)
            if outputs is None:
                raise self._wrong_result("update")
            self.formula, self._scalars = flatten(inputs, outputs)
            traced = {shape: self._trace_matrix(shape) for shape in self._shapes}
        self.matrices = {shape: rule for shape, rule in traced.items() if rule}
        self._of_step = formula_of(self._step, self._scalars)

    @property
    def scalar_count(self) -> int:
        """The formula's scalars come first, and then those of the rules for matrices."""
        return len(self._scalars)

    def with_optimizer(self, optimizer: Optimizer) -> "Update":
        """The update of the same parameters by another optimizer."""
        return Update(optimizer, self.average, self._shapes)

    def differs_only_in_scalars(self, other: "Update") -> bool:
        """Whether a program that was compiled for the other can take this one's steps."""
        own, theirs = (
            [output for rule in each.matrices.values() for output in rule.outputs]
            for each in (self, other)
        )
        return self.formula.structure == other.formula.structure and same_computation(own, theirs)

    def scalars(self, rates: NDArray[Any], first: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        """The scalars for steps from number `first`: [step, weights or biases, scalar]."""
        numbers = np.arange(first, first + len(rates), dtype=np.float64)
        step = Step(rate=rates, number=numbers, is_weight=_IS_WEIGHT)  # type: ignore[arg-type]
        table = np.empty((len(rates), 2, self.scalar_count), dtype)
        with np.errstate(all="ignore"):
            values = self._of_step.evaluate(OPERATIONS, [*step, *self._of_step.scalars])
            for column, value in zip(table.T, values, strict=True):
                column[...] = value
        return table

    def _outputs(self, method: Any, inputs: Sequence[Expression]) -> list[Value] | None:
        """The new parameter and state, by `update` or `update_matrix`."""
        gradient, parameter, *state = inputs
        moments = tuple(state[: len(self._optimizer.state)])
        result = method(parameter, gradient, moments, self._step)
        if result is None:
            return None
        is_whole = isinstance(result, tuple) and len(result) == 2 and len(result[1]) == len(moments)
        if not is_whole:
            raise self._wrong_result(method.__name__)
        outputs = [result[0], *result[1]]
        if self.average:
            outputs.append(moving_average(state[-1], outputs[0], self.average, self._step))
        return outputs

    def _wrong_result(self, method: str) -> FormulaError:
        moments = ", ".join(self._optimizer.state)
        return FormulaError(f"{method} must return (parameter, [{moments}])")

    def _trace_matrix(self, shape: Shape) -> MatrixUpdate | None:
        inputs = [variable(shape) for _ in self._names]
        results = self._outputs(self._optimizer.update_matrix, inputs)
        if results is None:
            return None
        outputs = [require_shape("each result of update_matrix", each, shape) for each in results]
        scalars: dict[Expression, int] = {}
        for matrix in in_order(outputs):
            for operand in matrix.operands:
                if type(operand) is Expression and operand not in scalars:
                    scalars[operand] = len(self._scalars)
                    self._scalars.append(operand)
        return MatrixUpdate(inputs, outputs, scalars)


def moving_average(average: Value, parameter: Value, decay: float, step: Step) -> Value:
    """An exponential moving average, with Adam's correction: the first weights have no share."""
    share = (1 - decay) / (1 - decay**step.number)
    return average + share * (parameter - average)
