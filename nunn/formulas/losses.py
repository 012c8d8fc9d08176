"""The built-in losses."""

from pydantic import Field, model_serializer

from nunn.formulas.expression import Value, absolute, exp, log, minimum, softplus, where
from nunn.formulas.kinds import Loss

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
    """The pinball loss, which is least at that quantile of the targets."""

    name = "quantile"

    quantile: float = Field(default=0.5, gt=0, lt=1)

    def value(self, y: Value, t: Value) -> Value:
        return where(t > y, self.quantile, self.quantile - 1) * (t - y)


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
