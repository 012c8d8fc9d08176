"""Runs a plugin's stage: traces it, derives what it leaves out, and evaluates it in an algebra."""

from collections.abc import Sequence

from nunn.errors import FormulaError
from nunn.formulas import autodiff
from nunn.formulas.matrices import (
    Matrix,
    TracedMatrix,
    require_separate_rows,
    require_shape,
    variable,
)
from nunn.formulas.tracing import tracing
from nunn.network.algebra import Algebra
from nunn.network.stage import Stage
from nunn.network.symbolic import Evaluation, Purpose, SymbolicAlgebra


class TracedStage:
    """One pass through a stage. It keeps the values that the way back will read."""

    def __init__(
        self,
        algebra: Algebra,
        stage: Stage,
        x: Matrix,
        parameters: Sequence[Matrix],
        purpose: Purpose,
    ) -> None:
        self._stage = stage
        self._symbolic = SymbolicAlgebra(purpose)
        given = {variable(each.shape[-2:]): each for each in (x, *parameters)}
        self._x, *self._parameters = given
        self._evaluation = Evaluation(algebra, given)
        self._delta: Matrix = None  # the latest one, which the next two are for
        self._by_x: TracedMatrix
        self._by_parameter: list[TracedMatrix]

        rows, inputs = self._x.shape
        arguments = self._symbolic, self._x, self._parameters
        with tracing(stage):
            if purpose == "predict":
                output = stage.forward(*arguments)
            else:
                output, self._kept = stage.forward_keeping(*arguments)
            remedy = ": a stage that changes the width says so in `outputs`"
            self._output = require_shape(
                "its output", output, (rows, stage.outputs(inputs)), remedy
            )
            require_separate_rows(self._output, self._x)
        [self.output] = self._evaluation.of([self._output])

    def backward(self, delta: Matrix) -> Matrix:
        """∂loss/∂x."""
        self._trace_back(delta)
        [by_x] = self._evaluation.of([self._by_x])
        return by_x

    def gradients(self, delta: Matrix) -> list[Matrix]:
        """∂loss/∂parameter, for each parameter."""
        self._trace_back(delta)
        return self._evaluation.of(self._by_parameter)

    def _trace_back(self, given: Matrix) -> None:
        if given is self._delta:
            return
        stage, x, parameters = self._stage, self._x, self._parameters
        delta = variable(self._output.shape)
        self._evaluation.values[delta] = self._delta = given
        arguments = self._symbolic, delta, self._kept, parameters
        with tracing(stage):
            by_x, by_parameter = stage.backward(*arguments), stage.gradients(*arguments)
            if by_x is None or (by_parameter is None and parameters):
                derived_by_x, *derived = autodiff.gradients(self._output, delta, [x, *parameters])
                by_x = derived_by_x if by_x is None else by_x
                by_parameter = derived if by_parameter is None else by_parameter
            by_parameter = by_parameter or []
            if len(by_parameter) != len(parameters):
                raise FormulaError(f"`gradients` must give a list of {len(parameters)}")
            self._by_x = require_shape("the result of `backward`", by_x, x.shape)
            self._by_parameter = [
                require_shape("a gradient", gradient, parameter.shape)
                for gradient, parameter in zip(by_parameter, parameters, strict=True)
            ]
