"""The built-in losses over a row."""

from collections.abc import Sequence

from nunn.formulas.concatenation import concatenate
from nunn.formulas.expression import Value, log, softplus, where
from nunn.formulas.kinds import OutputUnit, RowLoss
from nunn.formulas.matrices import Matrix, constant

MIN_SPREAD = 1e-6  # so that targets with no noise cannot send the loss to minus infinity


def pinball(y: Value, t: Value, quantile: Value) -> Value:
    """The loss that is least at that quantile of the targets."""
    return where(t > y, quantile, quantile - 1) * (t - y)


class Gaussian(RowLoss):
    """The negative log-likelihood of a normal distribution, without its constant.

    The outputs are each target's mean, and then each target's standard deviation.
    """

    name = "gaussian"
    outputs = ("linear",)

    def output_units(self) -> Sequence[OutputUnit]:
        return ["value", "spread"]

    def prediction(self, outputs: Matrix) -> Matrix:
        targets = outputs.shape[1] // 2
        return concatenate([outputs[:, :targets], softplus(outputs[:, targets:]) + MIN_SPREAD])

    def value(self, y: Matrix, t: Matrix) -> Matrix:
        targets = t.shape[1]
        mean, spread = y[:, :targets], y[:, targets:]
        return log(spread) + ((t - mean) / spread) ** 2 / 2


class Quantiles(RowLoss):
    """The loss `quantile` with a list. The outputs are a block of targets for each quantile."""

    name = "quantile"

    quantiles: tuple[float, ...]

    def output_units(self) -> Sequence[OutputUnit]:
        return ["value"] * len(self.quantiles)

    def value(self, y: Matrix, t: Matrix) -> Matrix:
        columns = range(t.shape[1])
        by_output = constant([quantile for quantile in self.quantiles for _ in columns])
        return pinball(y, t[:, [*columns] * len(self.quantiles)], by_output)
