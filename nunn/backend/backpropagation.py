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
from nunn.formulas.matrices import Matrix
from nunn.network import passes
from nunn.network.algebra import CHOOSE, Algebra
from nunn.network.chain import Link
from nunn.network.row_loss import check_row_loss, row_loss_and_delta
from nunn.network.scaling import TO_STANDARD
from nunn.network.softmax import softmax, through_log_softmax, through_softmax
from nunn.network.stage import KernelStage
from nunn.network.traced_stage import check_stage

WEIGH = trace(lambda loss, delta, weight, rows: (loss * weight, delta * (weight / rows)), 4)
ABSOLUTE = trace(abs, 1)


class Batch(NamedTuple):
    """Examples, as an algebra's matrices."""

    x: Matrix
    y: Matrix
    weights: Matrix  # one column


def backpropagate(
    algebra: Algebra, plan: Plan, links: Sequence[Link], batch: Batch, *, training: bool
) -> tuple[Matrix, list[Matrix]]:
    """Each row's loss, and the mean loss's gradient by each parameter."""
    visits = list(
        passes.visit(algebra, links[: plan.stages_before_loss], batch.x, training=training)
    )
    losses, delta = _output(algebra, plan, visits[-1].output, batch)
    return losses, passes.gradients(algebra, visits, delta)


def losses_by_row(
    algebra: Algebra, plan: Plan, links: Sequence[Link], batch: Batch, *, training: bool
) -> Matrix:
    """Each row's loss alone."""
    links = links[: plan.stages_before_loss]
    if training:
        *_, last = passes.visit(algebra, links, batch.x, training=True)
        z = last.output
    else:
        z = passes.forward(algebra, links, batch.x)
    losses, _ = _output(algebra, plan, z, batch)
    return losses


def check_tracing(plan: Plan) -> None:
    """Trace any plugin's passes now, so that a fault in one shows when the network is made."""
    if plan.row_loss:  # first, since its prediction is a stage that relies on its width
        check_row_loss(plan.row_loss, plan.sizes[-1])
    for stage, inputs in zip(plan.stages, plan.widths, strict=False):
        if not isinstance(stage, KernelStage):
            check_stage(stage, inputs)


def clip(algebra: Algebra, clipping: Formula, gradients: Sequence[Matrix]) -> list[Matrix]:
    """The parts of a gradient, scaled so that together they are no longer than the limit."""
    sum_of_squares = None
    for part in gradients:
        if part.shape[0] == 1:
            sum_of_squares = algebra.matmul(part, part, transpose_b=True, plus=sum_of_squares)
        else:
            by_column = algebra.reduce("sum", algebra.multiply(part, part), 0)
            ones = algebra.constant(np.ones(by_column.shape))
            sum_of_squares = algebra.matmul(by_column, ones, transpose_b=True, plus=sum_of_squares)
    [factor] = algebra.map(clipping, sum_of_squares)
    return [algebra.multiply(part, factor) for part in gradients]


def in_rows_with_gradient(
    algebra: Algebra, plan: Plan, gradient: Matrix, new: Sequence[Matrix], old: Sequence[Matrix]
) -> list[Matrix]:
    """The next state of a bag's table: the `new` one, but the `old` in rows with no gradient.

    A moving average of a row that is seldom used would lag far behind, so it is the row itself.
    """
    if plan.update.average:
        new = [*new[:-1], new[0]]
    [size] = algebra.map(ABSOLUTE, gradient)
    has_gradient = algebra.reduce("max", size, 1)
    pairs = zip(new, old, strict=True)
    return [algebra.map(CHOOSE, has_gradient, *pair)[0] for pair in pairs]


def _output(algebra: Algebra, plan: Plan, z: Matrix, batch: Batch) -> tuple[Matrix, Matrix]:
    """Each row's weighted loss, and δ = ∂(their mean)/∂z."""
    targets = batch.y
    if plan.output_scaling:
        scaling = plan.output_scaling.first_columns(plan.target_columns)
        targets = scaling.apply(algebra, TO_STANDARD, targets)
    if plan.row_loss:
        return row_loss_and_delta(algebra, plan.row_loss, z, targets, batch.weights)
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
