"""Permutation importance: how much the loss rises when a column is shuffled."""

import math

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.features import Features
from nunn.tables.columns.schema import Schema
from nunn.tables.ensemble.weighted import WeightedEnsemble, by_target
from nunn.threads import map_in_threads

MAX_ROWS = 5000
MIN_ROWS = 2000  # fewer are shuffled several times
MAX_SHUFFLES = 20


def permutation_importances(
    schema: Schema, ensemble: WeightedEnsemble, features: Features, actual: Array
) -> Array:
    """The loss that shuffling each column adds, [the ensemble's targets, columns].

    `actual` is [rows, all the schema's targets].
    """
    random = np.random.default_rng(0)
    order = random.permutation(len(actual))
    known = [order[~np.isnan(actual[order, number])][:MAX_ROWS] for number in ensemble.targets]
    rows = random.permutation(np.unique(np.concatenate(known)))
    shuffles = min(MAX_SHUFFLES, math.ceil(MIN_ROWS / len(rows)))
    # Each row takes a cell from the row a few places on, which is a random other one.
    steps = np.linspace(1, max(1, len(rows) - 1), shuffles).astype(int)
    donors = np.concatenate([np.roll(np.arange(len(rows)), step) for step in steps])
    features, actual = features.take(np.tile(rows, shuffles)), actual[np.tile(rows, shuffles)]

    def losses(shuffled: int | None) -> list[float]:
        """Each target's loss, with one column shuffled or with none."""
        values = features.values.copy()
        if shuffled is not None:
            parts = np.flatnonzero(schema.encoder.value_columns == shuffled)
            values[:, parts] = values[np.ix_(donors, parts)]
        own = Features(schema.encoder, values)
        found = []
        for number, mean in by_target(ensemble.targets, ensemble.outputs(own)).items():
            target = schema.targets[number]
            found.append(target.outcome(target.outputs(mean, own), actual[:, number]).loss())
        return found

    plain, *by_column = map_in_threads(losses, [None, *range(len(schema.columns))])
    return np.asarray(np.subtract(by_column, plain).T)


def ranked(schema: Schema, losses: Array) -> dict[str, float]:
    """One target's importances by column name, the most important first."""
    return {schema.columns[k].name: float(losses[k]) for k in np.argsort(-losses, kind="stable")}
