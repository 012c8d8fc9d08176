"""Backpropagation in matrix form.

With one example in each row, a step is the same four equations as for a single neuron:

    forward    a = f(z), with z = a_before Wᵀ + b
    output     δ = ∂loss/∂z
    backward   δ_before = (δ W) ⊙ f'(z_before)
    gradient   ∂W = δᵀ a_before, and ∂b = the sum of δ's rows

The output is here. The stages `Dense` and `Activate` in `nunn.network` hold the other three.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nunn.backend.plan import Plan
from nunn.formulas import Formula, trace
from nunn.network import passes
from nunn.network.algebra import Algebra, Matrix
from nunn.network.chain import Link
from nunn.network.scaling import TO_STANDARD
from nunn.network.softmax import softmax, through_log_softmax, through_softmax

WEIGH = trace(lambda loss, delta, weight, rows: (loss * weight, delta * (weight / rows)), 4)


class Batch(NamedTuple):
    """Examples, as an algebra's matrices."""

    x: Matrix
    y: Matrix
    weights: Matrix  # one column


def backpropagate(
    algebra: Algebra, plan: Plan, links: Sequence[Link], batch: Batch, *, training: bool
) -> tuple[Matrix, list[Matrix]]:
    """Each row's loss, and the mean loss's gradient by each parameter."""
    visits = list(passes.visit(algebra, links[: plan.logit_stages], batch.x, training=training))
    losses, delta = _output(algebra, plan, visits[-1].output, batch)
    return losses, passes.gradients(algebra, visits, delta)


def row_losses(
    algebra: Algebra, plan: Plan, links: Sequence[Link], batch: Batch, *, training: bool
) -> Matrix:
    """Each row's loss alone."""
    links = links[: plan.logit_stages]
    if training:
        *_, last = passes.visit(algebra, links, batch.x, training=True)
        z = last.output
    else:
        z = passes.forward(algebra, links, batch.x)
    losses, _ = _output(algebra, plan, z, batch)
    return losses


def clip(algebra: Algebra, clipping: Formula, gradient: Matrix) -> Matrix:
    """The whole gradient, which is one row, made no longer than the limit."""
    sum_of_squares = algebra.matmul(gradient, gradient, transpose_b=True)
    [factor] = algebra.map(clipping, sum_of_squares)
    return algebra.multiply(gradient, factor)


def _output(algebra: Algebra, plan: Plan, z: Matrix, batch: Batch) -> tuple[Matrix, Matrix]:
    """Each row's weighted loss, and δ = ∂(their mean)/∂z."""
    targets = batch.y
    if plan.output_scaling:
        targets = plan.output_scaling.apply(algebra, TO_STANDARD, targets)
    if plan.loss_input == "logits":
        losses, delta = algebra.map(plan.loss, z, targets)
    elif plan.loss_input == "softmax":
        probabilities = softmax(algebra, z).probabilities
        losses, delta = algebra.map(plan.loss, probabilities, targets)
        delta = through_softmax(algebra, delta, probabilities)
    else:
        terms = softmax(algebra, z)
        losses, delta = algebra.map(plan.loss, terms.logarithms(algebra), targets)
        delta = through_log_softmax(algebra, delta, terms.probabilities)
    rows = algebra.constant(np.full((1, 1), z.shape[0]))
    losses, delta = algebra.map(WEIGH, losses, delta, batch.weights, rows)
    return algebra.reduce("sum", losses, 1), delta
