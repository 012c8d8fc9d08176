"""Runs a plugin's stage: traces it, derives what it leaves out, and evaluates it in an algebra."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from nunn.errors import FormulaError
from nunn.formulas import autodiff
from nunn.formulas.matrices import (
    Matrix,
    TracedMatrix,
    require_separate_rows,
    require_shape,
    same_computation,
    variable,
)
from nunn.formulas.tracing import tracing
from nunn.network.algebra import Algebra
from nunn.network.stage import Stage
from nunn.network.symbolic import Evaluation, Mode, SymbolicAlgebra, WholeFormulaAlgebra

TRIAL_ROWS = 100


def own_method(stage: Stage, name: str) -> Callable[..., Any]:
    """One of its optional methods, unless that was written for a `forward` that it overrides."""
    for owner in type(stage).__mro__:
        if name in vars(owner):
            break
        if "forward" in vars(owner):
            return partial(getattr(Stage, name), stage)
    method: Callable[..., Any] = getattr(stage, name)
    return method


def check_stage(stage: Stage, inputs: int) -> None:
    """Raise `FormulaError` unless it can be traced, and gives a row the same in any batch."""
    parameters = [variable(each.matrix_shape) for each in stage.parameters(inputs)]
    algebra = WholeFormulaAlgebra("train")
    first, second = (
        TracedStage(algebra, stage, variable((rows, inputs)), parameters, "train")
        for rows in (TRIAL_ROWS, TRIAL_ROWS + 1)
    )
    first.gradients(variable(first.output.shape))
    if not same_computation([first.traced_output], [second.traced_output]):
        raise FormulaError(
            f"stage '{stage.name}': its output depends on the size of the batch, or on random "
            "numbers. Draw any in `initialize`, or from a generator with a fixed seed"
        )


class TracedStage:
    """One pass through a stage. It keeps the values that the way back will read."""

    def __init__(
        self,
        algebra: Algebra,
        stage: Stage,
        x: Matrix,
        parameters: Sequence[Matrix],
        mode: Mode,
    ) -> None:
        self._stage = stage
        self._symbolic = SymbolicAlgebra(mode)
        given = {variable(each.shape[-2:]): each for each in (x, *parameters)}
        self._x, *self._parameters = given
        self._evaluation = Evaluation(algebra, given)
        self._delta: Matrix = None  # the latest one, which the next two are for
        self._by_x: TracedMatrix
        self._by_parameter: list[TracedMatrix]

        rows, inputs = self._x.shape
        arguments = self._symbolic, self._x, self._parameters
        with tracing(stage):
            if mode == "predict":
                output = stage.forward(*arguments)
            else:
                output, self._kept = own_method(stage, "forward_keeping")(*arguments)
            remedy = ": a stage that changes the width says so in `outputs`"
            self.traced_output = require_shape(
                "its output", output, (rows, stage.outputs(inputs)), remedy
            )
            require_separate_rows(self.traced_output, self._x)
        [self.output] = self._evaluation.of([self.traced_output])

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
        delta = variable(self.traced_output.shape)
        self._evaluation.values[delta] = self._delta = given
        arguments = self._symbolic, delta, self._kept, parameters
        with tracing(stage):
            by_x = own_method(stage, "backward")(*arguments)
            by_parameter = own_method(stage, "gradients")(*arguments)
            if by_x is None or (by_parameter is None and parameters):
                derived_by_x, *derived = autodiff.gradients(
                    self.traced_output, delta, [x, *parameters]
                )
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
