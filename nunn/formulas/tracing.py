"""Traces activations, losses and optimizers into the formulas of a training step."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from nunn.errors import ConfigError, FormulaError
from nunn.formulas.activations import Softmax
from nunn.formulas.derivative import derivative, times
from nunn.formulas.expression import Expression, Value, sqrt, where
from nunn.formulas.formula import Formula, trace
from nunn.formulas.kinds import Activation, Loss, Named

LossInput = Literal["logits", "softmax", "log_softmax"]


@contextmanager
def tracing(owner: Named) -> Iterator[None]:
    """Name the owner of a formula, and the remedy, in any error from tracing it."""
    try:
        yield
    except FormulaError as error:
        raise FormulaError(f"{owner.kind} '{owner.name}': {error}") from error
    except (TypeError, AttributeError, IndexError) as error:
        message = f"{owner.kind} '{owner.name}' cannot be traced: {error}"
        if re.search("Expression|TracedMatrix|Condition|ufunc", str(error)):
            message += (
                ". Use arithmetic, where(condition, then, otherwise) "
                "and the functions in nunn.formulas"
            )
        raise FormulaError(message) from error


def trace_activation(activation: Activation) -> Formula:
    """z -> a."""
    with tracing(activation):
        return trace(activation.forward, 1)


def trace_activation_and_slope(activation: Activation) -> Formula:
    """z -> (a, f'(z))."""

    def both(z: Value) -> tuple[Value, Value]:
        a = activation.forward(z)
        return a, activation.slope(z, a)

    with tracing(activation):
        return trace(both, 1)


def require_suited_output(loss: Loss, output: Activation) -> None:
    """Raise an error if the loss is for other activations of the last layer."""
    if loss.outputs and output.name not in loss.outputs:
        raise ConfigError(
            f"{loss.name} needs a {' or '.join(loss.outputs)} output, not {output.name}: "
            "change the last layer's activation, or use mse, mae or huber"
        )


def trace_loss(loss: Loss, output: Activation, width: int) -> tuple[LossInput, Formula]:
    """What the loss reads of a last layer of `width`, u, and (u, target) -> (loss, ∂loss/∂u)."""
    require_suited_output(loss, output)
    is_softmax = isinstance(output, Softmax)
    from_logits = loss.of_log_probability if is_softmax else loss.of_logit

    def value_and_slope(u: Value, given: Value) -> tuple[Value, Value]:
        t = loss.adjusted_target(given, width if is_softmax else 2)
        if (value := from_logits(u, t)) is not None:
            return value, derivative(value, u)
        y = output.forward(u)
        return loss.value(y, t), times(loss.slope(y, t), output.slope(u, y))

    with tracing(loss):
        reads_logits = from_logits(Expression("u"), Expression("t")) is not None
        if reads_logits and not loss.outputs:
            raise FormulaError("to read logits, it must name the `outputs` that they are of")
        formula = trace(value_and_slope, 2)
    if is_softmax:
        return "log_softmax" if reads_logits else "softmax", formula
    return "logits", formula


def refuse_row_loss(loss: Loss, user: str) -> None:
    """Raise an error if `loss` is over a row, since `user` needs one output for each target."""
    if loss.row_form():
        raise ConfigError(
            f"{loss.name}, as it is set here, is a loss over a row, and {user} needs a loss of "
            "each output: choose another, or train with nunn.MlpMatrixNN in Python"
        )


def trace_loss_of_outputs(loss: Loss) -> Formula:
    """(y, target) -> (loss, its slope by y), whatever gave y."""
    refuse_row_loss(loss, "a table or an estimator")
    with tracing(loss):
        return trace(lambda y, t: (loss.value(y, t), loss.slope(y, t)), 2)


def trace_clipping(limit: float) -> Formula:
    """A gradient's sum of squares -> the factor that makes it no longer than `limit`."""

    def factor(sum_of_squares: Value) -> Value:
        norm = sqrt(sum_of_squares)
        # A norm that overflowed must not give a factor of 0, which would stall training in silence.
        nan_if_infinite = norm - norm
        return where(norm > limit, limit / norm, 1) + nan_if_infinite

    return trace(factor, 1)
