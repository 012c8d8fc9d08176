"""What ensemble selection minimizes: the held-out loss, or the user's `metric`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.models.metrics import REGRESSION_METRICS, Metric, classification_metrics
from nunn.models.scores import as_probabilities
from nunn.tables.columns.targets import Target
from nunn.tables.ensemble.bagging import Bag
from nunn.tables.ensemble.greedy import Objective
from nunn.tables.ensemble.weighted import by_target, from_averaging_space

# Of the loss, beside a metric. It breaks ties, and keeps out a network that only ranks rows well.
LOSS_SHARE = 0.05


def loss_objective(bag: Bag, rows: Array) -> Objective:
    """The training loss on some of the folds' rows."""
    loss = bag.loss_on(rows)
    if bag.is_geometric:
        return loss.in_column_order(bag.definition.dtype).total_of_logits
    return loss.in_column_order().total


def selection_objective(bag: Bag, rows: Array) -> Objective:
    """The metric on some of the folds' rows, or the loss if the targets have no metric."""
    loss = loss_objective(bag, rows)
    if not (metric := metric_for(bag.config.metric, bag.targets[0])):
        return loss
    held_out = bag.loss_on(rows)
    constant = np.broadcast_to(np.average(held_out.y, 0, held_out.weights), held_out.y.shape)
    constant_loss = abs(held_out.total(constant)) or 1.0

    # A metric takes no weights, so each row counts as often as its weight says.
    ends = np.cumsum(held_out.weights / held_out.weights.mean())
    drawn = ends.searchsorted(np.arange(len(rows)) + 0.5)
    measure = _measure(metric, bag, rows[drawn])
    # From a perfect prediction at 0 to a constant one at 1, whichever way the metric runs.
    perfect = measure(held_out.y[drawn])
    span = measure(constant[drawn]) - perfect
    span[span == 0] = np.inf

    def objective(mean: Array) -> float:
        outputs = from_averaging_space(mean, geometric=bag.is_geometric)
        shortfall = float(np.mean((measure(outputs[drawn]) - perfect) / span))
        return shortfall + LOSS_SHARE * loss(mean) / constant_loss

    return objective


def metric_for(choice: Any, target: Target) -> Metric | None:
    """The function for a config's `metric`, if that suits the target."""
    if callable(choice):
        return partial(_call_function, choice, target)
    named = classification_metrics(target.classes) if target.classes else REGRESSION_METRICS
    return named.get(choice)


def check_metric(bags: list[Bag]) -> None:
    """Raise an error before training if the metric is of no use. There is a bag for each target."""
    choice = bags[0].config.metric
    if choice and not any(metric_for(choice, bag.targets[0]) for bag in bags):
        target = bags[0].targets[0]
        suited = classification_metrics(()) if target.classes else REGRESSION_METRICS
        raise ConfigError(
            f"the metric {choice} does not suit '{target.name}' ({target.describe()}): choose "
            f"from {', '.join(suited)}"
        )
    for bag in bags if callable(choice) else ():
        selection_objective(bag, np.arange(len(bag.folds.y)))


def _measure(metric: Metric, bag: Bag, rows: Array) -> Callable[[Array], Array]:
    """A function from the networks' outputs to each target's metric, in the target's own units."""
    folds = bag.folds
    if bag.targets[0].classes:
        return lambda outputs: np.array([metric(folds.y[rows], as_probabilities(outputs))])
    features = folds.features_of(rows)
    decoders = {number: bag.schema.targets[number].decoder(features) for number in folds.targets}

    def decoded(outputs: Array) -> list[Array]:
        return [decoders[k](own[:, 0]) for k, own in by_target(folds.targets, outputs).items()]

    actual = decoded(folds.y[rows])
    return lambda outputs: np.array(list(map(metric, actual, decoded(outputs))))


def _call_function(function: Any, target: Target, actual: Array, predicted: Array) -> float:
    """As scikit-learn's functions expect, two classes have only the second one's probability."""
    try:
        value = float(function(actual, predicted[:, 1] if target.width == 2 else predicted))
    except Exception as error:
        given = "class numbers and probabilities" if target.classes else "true and predicted values"
        raise ConfigError(
            f"metric failed on '{target.name}' ({error!r:.200}): give a function that takes "
            f"{given}, and returns one number"
        ) from error
    if not np.isfinite(value):
        raise ConfigError(f"metric gave {value} for '{target.name}': it must be a finite number")
    return value
