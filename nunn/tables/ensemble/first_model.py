"""The first model: one candidate that trains before the others, and whose errors guide them."""

import numpy as np

from nunn.backend import Array
from nunn.models.scores import as_probabilities
from nunn.runs.job import FitJob
from nunn.tables.ensemble.bagging import Bag, Bags
from nunn.tables.ensemble.portfolio import Long
from nunn.tables.ensemble.selection import select_ensemble

MAX_UNEXPLAINED = 0.5  # of the target's variance, for long training to be worth its time


def first_model(bags: Bags) -> Bag | None:
    """The first plain bag. There is none unless some other bag wants generated features."""
    plain = [bag for bag in bags if not bag.candidate.generated_features]
    return plain[0] if 0 < len(plain) < len(bags) else None


def first_model_jobs(bags: Bags) -> list[FitJob]:
    """The jobs that must finish before the first model's residuals are read."""
    return [*first.jobs()] if (first := first_model(bags)) else []


def residuals_of(bag: Bag) -> Array:
    """The targets of the scored rows, less the bag's out-of-fold predictions."""
    outputs = select_ensemble([bag]).out_of_fold.outputs
    if bag.targets[0].classes:
        outputs = as_probabilities(outputs)
    return np.asarray(np.nan_to_num(bag.folds.labelled.y[bag.folds.scored] - outputs))


def without_long_if_noisy(bags: Bags) -> Bags:
    """On a noisy target, the default portfolio's slowest candidate would only overfit."""
    first = first_model(bags)
    if first is None or first.config.candidates:
        return bags
    labelled = first.folds.labelled.take(first.folds.scored)
    deviations = labelled.y - np.average(labelled.y, 0, labelled.weights)
    variance = labelled.weights @ np.square(deviations).sum(axis=1)
    unexplained = labelled.weights @ np.square(residuals_of(first)).sum(axis=1)
    if unexplained <= MAX_UNEXPLAINED * variance:
        return bags
    return [bag for bag in bags if not isinstance(bag.candidate, Long)]
