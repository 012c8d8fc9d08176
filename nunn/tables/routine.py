"""A table model as a routine: from its columns' values to its targets, in one call of a backend."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from nunn.backend import Array, Declined, Predictor, Ranks, Routine, Terms
from nunn.backend.default_program import compile_routine
from nunn.formulas import Formula, maximum, trace
from nunn.models.scores import MIN_PROBABILITY
from nunn.network.algebra import COPY, DIVIDE, MULTIPLY
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.encodings import QUANTILE, SCALED
from nunn.tables.columns.schema import Schema
from nunn.tables.columns.targets import Target
from nunn.tables.ensemble.weighted import FROM_LOGARITHM, TO_LOGARITHM, WeightedEnsemble

LARGER = trace(maximum, 2)


def compile_predictor(schema: Schema, ensembles: Sequence[WeightedEnsemble]) -> Predictor | None:
    """None if the networks' backend leaves the work to NumPy, a network at a time."""
    backend = ensembles[0].networks[0].backend
    if "routine" not in backend.compiles:  # so the weights need not be read from a device
        return None
    try:
        return compile_routine(backend, _routine(schema, ensembles))
    except Declined:
        return None


class _Steps:
    """Writes steps, and hands out the places for their results."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.written: list[Terms | Ranks] = []

    def reserve(self, count: int) -> Array:
        """New places, which hold zeros."""
        self.width += count
        return np.arange(self.width - count, self.width)

    def add(
        self,
        places: Array,
        formula: Formula,
        sources: Sequence[Array],
        settings: Sequence[ArrayLike] | Array = (),
    ) -> None:
        """Places, sources and settings are broadcast together, with a term for each element."""
        places, *arguments = map(np.ravel, np.broadcast_arrays(places, *sources, *settings))
        by_source = np.array(arguments[: len(sources)], int).reshape(-1, len(places))
        by_setting = np.array(arguments[len(sources) :], float).reshape(-1, len(places))
        self.written.append(Terms(formula, by_source, by_setting, places))

    def map(
        self, formula: Formula, sources: Sequence[Array], settings: Sequence[ArrayLike] = ()
    ) -> Array:
        """The places of the results, in the shape of the first source."""
        places = self.reserve(sources[0].size).reshape(sources[0].shape)
        self.add(places, formula, sources, settings)
        return places


def _routine(schema: Schema, ensembles: Sequence[WeightedEnsemble]) -> Routine:
    encoder = schema.encoder
    networks = [net.plan_and_parameters() for ensemble in ensembles for net in ensemble.networks]
    if any(plan.dtype != schema.dtype for plan, _ in networks):
        raise Declined("the networks' dtype is not that of the features")

    values = np.arange(len(encoder.owners))
    before = _Steps(len(values))
    scaled = before.map(SCALED.formula, [values], [encoder.centers, encoder.scales])
    features = _encode(before, encoder, values, scaled)

    after = _Steps(before.width)
    by_ensemble = [
        np.array([after.reserve(net.sizes[-1]) for net in ensemble.networks])
        for ensemble in ensembles
    ]
    outputs = {}
    for ensemble, results in zip(ensembles, by_ensemble, strict=True):
        means = np.split(_mix(after, ensemble, results), len(ensemble.targets))
        for number, mean in zip(ensemble.targets, means, strict=True):
            target = schema.targets[number]
            if target.classes:
                outputs[number] = _probabilities(after, mean)
            else:
                outputs[number] = _value(after, target, mean, scaled, encoder.can_trend)
    return Routine(
        inputs=len(values),
        width=after.width,
        before=before.written,
        features_at=int(features[0]),
        networks=networks,
        results_at=before.width,
        after=after.written,
        outputs=np.concatenate([outputs[number] for number in sorted(outputs)]),
    )


def _encode(steps: _Steps, encoder: Encoder, values: Array, scaled: Array) -> Array:
    features = steps.reserve(encoder.width)
    for group in encoder.groups:
        if group.encoding == QUANTILE:
            ranks = encoder.ranks
            steps.written.append(Ranks(scaled[ranks.sources], ranks.knots, features[ranks.places]))
        else:
            source = scaled if group.encoding.reads_scaled else values
            places = features[group.places]
            steps.add(places, group.encoding.formula, list(source[group.sources]), group.settings)
    return features


def _mix(steps: _Steps, ensemble: WeightedEnsemble, results: Array) -> Array:
    """`WeightedEnsemble.mix`, of [network, output]."""
    terms = steps.map(TO_LOGARITHM, [results]) if ensemble.geometric else results
    total = steps.reserve(results.shape[1])
    steps.add(total, MULTIPLY, [terms], [np.array(ensemble.weights)[:, None]])
    mean = steps.map(DIVIDE, [total], [sum(ensemble.weights)])
    return steps.map(FROM_LOGARITHM, [mean]) if ensemble.geometric else mean


def _probabilities(steps: _Steps, mean: Array) -> Array:
    floored = steps.map(LARGER, [mean], [MIN_PROBABILITY])
    total = steps.reserve(1)
    steps.add(total, COPY, [floored])
    return steps.map(DIVIDE, [floored, total])


def _value(steps: _Steps, target: Target, mean: Array, scaled: Array, can_trend: Array) -> Array:
    baseline = steps.reserve(1)
    steps.add(baseline, COPY, [], [target.center])
    if target.trend:
        steps.add(baseline, MULTIPLY, [scaled], [can_trend * target.trend])
    return steps.map(target.decoding(), [mean, baseline])
