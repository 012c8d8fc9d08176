"""The built-in losses."""

from itertools import pairwise

from pydantic import Field, field_validator, model_serializer

from nunn.formulas.expression import Value, absolute, exp, log, minimum, softplus, where
from nunn.formulas.kinds import Loss, RowLoss
from nunn.formulas.row_losses import Quantiles, pinball

MAX_EXPONENT = 10.0  # far beyond any ratio of a target to a sound prediction


class Mse(Loss):
    """Half the squared error."""

    name = "mse"

    def value(self, y: Value, t: Value) -> Value:
        return (y - t) ** 2 / 2


class Mae(Loss):
    """The absolute error."""

    name = "mae"

    def value(self, y: Value, t: Value) -> Value:
        return absolute(y - t)


class Huber(Loss):
    """Half the squared error up to `delta`, and linear beyond."""

    name = "huber"

    delta: float = Field(default=1.0, gt=0)

    def value(self, y: Value, t: Value) -> Value:
        error = absolute(y - t)
        return where(error <= self.delta, error**2 / 2, self.delta * (error - self.delta / 2))


class Quantile(Loss):
    """The pinball loss, which is least at that quantile of the targets.

    With a list of quantiles, the network has an output for each.
    """

    name = "quantile"

    quantile: float | tuple[float, ...] = 0.5

    @field_validator("quantile")
    @classmethod
    def _check(cls, given: float | tuple[float, ...]) -> float | tuple[float, ...]:
        quantiles = given if isinstance(given, tuple) else (given,)
        if not (quantiles and all(low < high for low, high in pairwise([0, *quantiles, 1]))):
            raise ValueError(
                f"give a number between 0 and 1, or a rising list of them, not {given}"
            )
        return quantiles if len(quantiles) > 1 else quantiles[0]

    def value(self, y: Value, t: Value) -> Value:
        assert isinstance(self.quantile, float)
        return pinball(y, t, self.quantile)

    def row_form(self) -> RowLoss | None:
        return Quantiles(quantiles=self.quantile) if isinstance(self.quantile, tuple) else None


class Poisson(Loss):
    """Half the Poisson deviance, for counts and rates."""

    name = "poisson"
    outputs = ("exp",)
    least_target = 0

    def value(self, y: Value, t: Value) -> Value:
        return self.of_logit(log(y), t)

    def of_logit(self, z: Value, t: Value) -> Value:
        return exp(z) - t + where(t > 0, t * (log(t) - z), 0)


class LogLink(Loss):
    """For a target that is given as its logarithm, divided by `scale`.

    Squared error on a logarithm is least at the geometric mean. This is half the Tweedie deviance
    of power 1.5, which is least at the logarithm of the ordinary mean.
    """

    name = "log_link"
    targets = "standardized"

    scale: float = Field(default=1.0, gt=0)

    def value(self, y: Value, t: Value) -> Value:
        z, log_target = self.scale * y, self.scale * t
        terms = _tame_exp(z / 2) + _tame_exp(log_target - z / 2) - 2 * _tame_exp(log_target / 2)
        return 2 * terms / self.scale**2


def _tame_exp(x: Value) -> Value:
    """exp(x), continued along its tangent where a stray output would overflow it."""
    capped = minimum(x, MAX_EXPONENT)
    return exp(capped) * (1 + x - capped)


class CrossEntropy(Loss):
    """Categorical on a softmax output, binary on sigmoid outputs. Both train from the logits."""

    name = "cross_entropy"
    outputs = ("sigmoid", "softmax")

    label_smoothing: float = Field(default=0.0, ge=0, lt=1)

    @model_serializer
    def _settings(self) -> dict[str, float]:
        """Files and reports name the smoothing only if there is any."""
        return dict(self) if self.label_smoothing else {}

    def value(self, y: Value, t: Value) -> Value:
        return self.of_log_probability(log(y), t)

    def of_log_probability(self, log_y: Value, t: Value) -> Value:
        """One term of the categorical form."""
        return -t * log_y

    def of_logit(self, z: Value, t: Value) -> Value:
        """The binary form, -t log y - (1 - t) log(1 - y) for y = sigmoid(z)."""
        return t * softplus(-z) + (1 - t) * softplus(z)

    def adjusted_target(self, t: Value, classes: int) -> Value:
        """That share of each label is spread over all the classes."""
        if not self.label_smoothing:
            return t
        return (1 - self.label_smoothing) * t + self.label_smoothing / classes


LOSSES = (Mse, Mae, Huber, Quantile, Poisson, LogLink, CrossEntropy)
