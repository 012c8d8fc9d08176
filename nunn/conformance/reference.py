"""Backpropagation on bounded values: what any program's results are compared with."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array, Plan, Reduction, Rows, Shape
from nunn.backend.backpropagation import Batch, backpropagate, clip, in_rows_with_gradient
from nunn.backend.program import SMALLEST_MOMENT
from nunn.conformance.bounds import Arithmetic, Bounded, exact
from nunn.formulas import Formula
from nunn.formulas.update import MatrixUpdate
from nunn.network import passes
from nunn.network.algebra import HOST, Algebra
from nunn.network.chain import Link
from nunn.network.dropout import Dropout
from nunn.network.symbolic import Evaluation

SAFETY = 3  # errors that add as squares are typical sizes, not worst cases


class Reference(NamedTuple):
    """One pass over a batch."""

    loss: Bounded  # summed over the rows
    gradient: Bounded  # as a row of the state


class BoundedAlgebra(Algebra):
    """Computes in float64, and carries how far a backend in `dtype` may be from that."""

    def __init__(self, dtype: np.dtype[Any], step: int | None) -> None:
        self.arithmetic = Arithmetic(dtype)
        self.step = step

    def constant(self, values: Array) -> Bounded:
        return exact(values.astype(self.arithmetic.dtype))

    def matmul(
        self,
        a: Bounded,
        b: Bounded,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        plus: Bounded | None = None,
    ) -> Bounded:
        a = a.transposed() if transpose_a else a
        b = b.transposed() if transpose_b else b
        if plus is not None:  # one more term of each sum, which a program may add at any point
            ones = exact(np.ones((a.shape[0], 1)))
            a = Bounded(np.hstack([a.value, ones.value]), np.hstack([a.error, ones.error]))
            b = Bounded(np.vstack([b.value, plus.value]), np.vstack([b.error, plus.error]))
        return self.arithmetic.product(a, b)

    def map(self, formula: Formula, *inputs: Bounded) -> list[Bounded]:
        return self.arithmetic.map(formula, inputs)

    def reduce(self, reduction: Reduction, matrix: Bounded, axis: int) -> Bounded:
        if reduction == "max":
            return Bounded(*(part.max(axis, keepdims=True) for part in matrix))
        ones = exact(np.ones((1, matrix.shape[axis])))
        if axis == 0:
            return self.matmul(ones, matrix)
        return self.matmul(matrix, ones, transpose_b=True)

    def take(self, matrix: Bounded, columns: Array) -> Bounded:
        return Bounded(HOST.take(matrix.value, columns), HOST.take(matrix.error, columns))

    def gather_sum(self, table: Bounded, ids: Bounded) -> Bounded:
        return self.arithmetic.sums(partial(HOST.gather_sum, ids=ids.value), table)

    def scatter_add(self, ids: Bounded, values: Bounded, count: int) -> Bounded:
        return self.arithmetic.sums(partial(HOST.scatter_add, ids.value, count=count), values)

    def softmax_shift(self, z: Bounded) -> Bounded:
        return exact(z.value.max(1, keepdims=True))

    def mask(self, dropout: Dropout, shape: Shape) -> Bounded:
        assert self.step is not None
        return self.constant(dropout.mask(shape, self.step))


def _links(plan: Plan, parameters: Array) -> list[Link]:
    return plan.links(lambda place: exact(np.atleast_2d(place.view(parameters))))


@np.errstate(all="ignore")
def reference_outputs(plan: Plan, parameters: Array, x: Array) -> Bounded:
    """What `predict` gives."""
    outputs = passes.forward(BoundedAlgebra(plan.dtype, None), _links(plan, parameters), exact(x))
    return Bounded(outputs.value, SAFETY * outputs.error)


@np.errstate(all="ignore")
def reference_pass(plan: Plan, parameters: Array, rows: Rows, step: int | None = None) -> Reference:
    """The loss and the gradient. Those of a training `step` have dropout, and are clipped."""
    algebra = BoundedAlgebra(plan.dtype, step)
    links = _links(plan, parameters)
    weights = np.ones(len(rows.x)) if rows.weights is None else rows.weights
    batch = Batch(exact(rows.x), exact(rows.y), exact(weights[:, None]))
    losses, gradients = backpropagate(algebra, plan, links, batch, training=step is not None)
    loss = algebra.reduce("sum", losses, 0)

    gradient = exact(np.zeros((1, plan.parameter_count)))
    for place, found in zip(plan.all_places(), gradients, strict=True):
        place.view(gradient.value[0])[...] = found.value
        place.view(gradient.error[0])[...] = found.error
    if plan.clipping and step is not None:
        [gradient] = clip(algebra, plan.clipping, [gradient])
    return Reference(
        Bounded(loss.value[0], SAFETY * loss.error[0]),
        Bounded(gradient.value[0], SAFETY * gradient.error[0]),
    )


def reference_update(plan: Plan, state: Array, gradient: Bounded, scalars: Array) -> Bounded:
    """The state after one update, for one step's [weights or biases, scalar]."""
    arithmetic = Arithmetic(plan.dtype)
    updated = exact(np.zeros(state.shape))
    groups = [slice(plan.weight_count), slice(plan.weight_count, None)]
    for group, values in zip(groups, scalars.tolist(), strict=True):
        formula = plan.update.formula._replace(
            scalars=tuple(values[: len(plan.update.formula.scalars)])
        )
        inputs = [
            Bounded(gradient.value[group], gradient.error[group]),
            *map(exact, state[:, group]),
        ]
        for slot, result in enumerate(arithmetic.map(formula, inputs)):
            updated.value[slot, group], updated.error[slot, group] = result
    for place in plan.hidden_matrices():
        if rule := plan.update.matrices.get(place.parameter.matrix_shape):
            inputs = [Bounded(*map(place.view, gradient)), *(exact(place.view(r)) for r in state)]
            for slot, result in enumerate(_updated_matrix(plan, rule, inputs, scalars[0])):
                place.view(updated.value[slot])[...] = result.value
                place.view(updated.error[slot])[...] = SAFETY * result.error
    for place in plan.bag_tables:
        new = [Bounded(*map(place.view, row)) for row in zip(*updated, strict=True)]
        old = [exact(place.view(row)) for row in state]
        own = Bounded(*map(place.view, gradient))
        results = in_rows_with_gradient(BoundedAlgebra(plan.dtype, None), plan, own, new, old)
        for slot, result in enumerate(results):
            place.view(updated.value[slot])[...] = result.value
            place.view(updated.error[slot])[...] = result.error
    updated.error[1:] += SMALLEST_MOMENT
    return updated


@np.errstate(all="ignore")
def _updated_matrix(
    plan: Plan, rule: MatrixUpdate, inputs: list[Bounded], scalars: Array
) -> list[Bounded]:
    given: dict[Any, Bounded] = dict(zip(rule.inputs, inputs, strict=True))
    given |= {scalar: exact([[scalars[number]]]) for scalar, number in rule.scalars.items()}
    return Evaluation(BoundedAlgebra(plan.dtype, None), given).of(rule.outputs)
