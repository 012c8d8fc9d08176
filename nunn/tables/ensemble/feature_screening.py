"""Gives bags the generated features that their candidates ask for."""

from dataclasses import replace

import numpy as np

from nunn.backend import Array
from nunn.tables.ensemble.bagging import Bags
from nunn.tables.ensemble.first_model import first_model, residuals_of
from nunn.tables.ensemble.generated_folds import GeneratedFolds
from nunn.tables.generation.generated import GENERATORS, GeneratedFeatures
from nunn.threads import map_in_threads


def with_generated_features(bags: Bags) -> Bags:
    """A bag stays as it is if screening finds none of its kind of feature."""
    names = sorted({name for bag in bags if (name := bag.candidate.generated_features)})
    if not names:
        return bags
    folds, residuals = bags[0].folds, _residuals(bags)

    def screen(name: str) -> GeneratedFolds | None:
        if not (generator := GENERATORS[name].screen(folds.encoder, folds.labelled, residuals)):
            return None
        return GeneratedFolds.of(folds, GeneratedFeatures(folds.encoder, generator))

    by_name = dict(zip(names, map_in_threads(screen, names), strict=True))
    return [
        replace(bag, name=f"{bag.name}+{name}", folds=own)
        if (name := bag.candidate.generated_features) and (own := by_name[name])
        else bag
        for bag in bags
    ]


def _residuals(bags: Bags) -> Array:
    """The first model's, out of fold. If there is no first model, they are a constant's."""
    folds = bags[0].folds
    residuals = folds.labelled.y
    if (first := first_model(bags)) and folds.scored.all():
        residuals = residuals_of(first)
    residuals, weights = folds.labelled.informative(residuals), folds.labelled.weights
    return np.asarray(weights[:, None] * (residuals - np.average(residuals, 0, weights)))
