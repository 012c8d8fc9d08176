"""Backpropagation on bounded values: what any program's results are compared with."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nunn.backend import Array, Plan, Rows
from nunn.backend.program import SMALLEST_MOMENT
from nunn.conformance.bounds import Arithmetic, Bounded, exact

SAFETY = 3  # errors that add as squares are typical sizes, not worst cases


class Reference(NamedTuple):
    """One pass over a batch."""

    outputs: Bounded
    loss: Bounded  # summed over the rows
    gradient: Bounded  # as a row of the state


def _with_ones(a: Bounded) -> Bounded:
    ones = np.ones((len(a.value), 1))
    return Bounded(np.hstack([a.value, ones]), np.hstack([a.error, 0 * ones]))


@np.errstate(all="ignore")
def reference_pass(plan: Plan, parameters: Array, rows: Rows) -> Reference:
    """Outputs, loss and gradient."""
    arithmetic = Arithmetic(plan.dtype)
    product, operate = arithmetic.product, arithmetic.operate
    times, minus = partial(operate, "multiply"), partial(operate, "subtract")

    def row_sums(matrix: Bounded) -> Bounded:
        return product(matrix, exact(np.ones((matrix.value.shape[1], 1))))

    layers = plan.split(parameters)
    inputs, slopes = [_with_ones(exact(rows.x))], []
    for number, (weights, bias) in enumerate(layers):
        z = product(inputs[-1], exact(np.vstack([weights.T, bias])))
        if number < len(layers) - 1:
            a, slope = arithmetic.map(plan.hidden[number], [z])
            inputs.append(_with_ones(a))
            slopes.append(slope)

    [outputs] = arithmetic.map(plan.activations[-1], [z])
    if plan.softmax:
        shifted = minus(z, exact(z.value.max(axis=1, keepdims=True)))
        total = row_sums(operate("exp", shifted))
        outputs = operate("divide", operate("exp", shifted), total)
        z = outputs if plan.loss_input == "softmax" else minus(shifted, operate("log", total))
    losses, delta = arithmetic.map(plan.loss, [z, exact(rows.y)])
    if plan.softmax:
        delta = times(delta, outputs) if plan.loss_input == "softmax" else delta
        delta = minus(delta, times(outputs, row_sums(delta)))
    row_weights = exact(np.ones(len(rows.x)) if rows.weights is None else rows.weights)
    row_weights = Bounded(row_weights.value[:, None], row_weights.error[:, None])
    delta = times(delta, operate("divide", row_weights, exact(len(rows.x))))
    loss = product(row_weights.transposed(), row_sums(losses))

    gradient = exact(np.zeros(plan.parameter_count))
    for number in reversed(range(len(layers))):
        both = product(delta.transposed(), inputs[number])
        for row, values in zip(gradient, both, strict=True):
            weights, bias = plan.split(row)[number]
            weights[...], bias[...] = values[:, :-1], values[:, -1]
        if number:
            delta = times(product(delta, exact(layers[number][0])), slopes[number - 1])
    loss = Bounded(loss.value.reshape(1), loss.error.reshape(1))
    return Reference(*(Bounded(v, SAFETY * e) for v, e in (outputs, loss, gradient)))


def reference_update(plan: Plan, state: Array, gradient: Bounded, scalars: Array) -> Bounded:
    """The state after one update, for one step's [weights or biases, scalar]."""
    arithmetic, updated = Arithmetic(plan.dtype), exact(np.zeros(state.shape))
    groups = [slice(plan.weight_count), slice(plan.weight_count, None)]
    for group, values in zip(groups, scalars.tolist(), strict=True):
        formula = plan.update.formula._replace(scalars=tuple(values))
        inputs = [
            Bounded(gradient.value[group], gradient.error[group]),
            *map(exact, state[:, group]),
        ]
        for slot, result in enumerate(arithmetic.map(formula, inputs)):
            updated.value[slot, group], updated.error[slot, group] = result
    updated.error[1:] += SMALLEST_MOMENT
    return updated
