"""A loss over a row in a network: the stage that gives its predictions, and its own gradient."""

from collections.abc import Sequence
from typing import get_args

from nunn.errors import FormulaError
from nunn.formulas import Loss, RowLoss, autodiff
from nunn.formulas.kinds import OutputUnit
from nunn.formulas.matrices import (
    Matrix,
    common_shape,
    require_separate_rows,
    require_shape,
    variable,
)
from nunn.formulas.tracing import tracing
from nunn.network.algebra import Algebra
from nunn.network.stage import Stage
from nunn.network.symbolic import Evaluation, WholeFormulaAlgebra
from nunn.network.traced_stage import TRIAL_ROWS


class Prediction(Stage):
    """From the last layer's outputs to what its loss says that they predict."""

    name = "prediction"
    is_implied = True

    loss: RowLoss

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        with tracing(self.loss):
            return require_shape("its prediction", self.loss.prediction(x), x.shape)


def prediction_stages(loss: Loss) -> list[Stage]:
    """What a loss adds after the last layer: nothing, unless it has a `prediction` of its own."""
    row_loss = loss.row_form()
    if row_loss:
        _check_units(row_loss)
    if row_loss is None or type(row_loss).prediction is RowLoss.prediction:
        return []
    return [Prediction(loss=row_loss)]


def _check_units(loss: RowLoss) -> None:
    units = loss.output_units()
    is_list = isinstance(units, list | tuple) and units and set(units) <= set(get_args(OutputUnit))
    if not is_list or (units[0] != "value" and set(units) != {"unitless"}):
        raise FormulaError(
            f"loss '{loss.name}': output_units must be a list of 'value', 'spread' and 'unitless' "
            f"that starts with 'value', unless all are 'unitless'. It is {units!r:.60}"
        )


def row_loss_and_delta(
    algebra: Algebra, loss: RowLoss, predictions: Matrix, targets: Matrix, weights: Matrix
) -> tuple[Matrix, Matrix]:
    """Each row's weighted loss, and δ = ∂(their mean)/∂predictions."""
    given = {variable(each.shape): each for each in (predictions, targets, weights)}
    y, t, weight = given
    rows = y.shape[0]
    with tracing(loss):
        costs = loss.value(y, t)
        costs = require_shape("its value", costs, (rows, common_shape([costs])[1]))
        require_separate_rows(costs, y, t)
        [delta] = autodiff.gradients(costs, weight / rows, [y])
    weighted: Matrix = costs.sum(1) * weight
    losses, delta = Evaluation(algebra, given).of([weighted, delta])
    return losses, delta


def check_row_loss(loss: RowLoss, outputs: int) -> None:
    """Raise an error unless it can be traced for a last layer of so many outputs."""
    widths = outputs, loss.target_columns(outputs), 1
    batch = (variable((TRIAL_ROWS, width)) for width in widths)
    row_loss_and_delta(WholeFormulaAlgebra("train"), loss, *batch)
