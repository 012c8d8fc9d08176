"""Differences, ratios, products and sums of pairs of numbers, which a network is slow to find."""

from collections.abc import Callable
from functools import partial
from itertools import combinations, product
from operator import add, mul, sub, truediv
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt

from nunn.backend import Array
from nunn.errors import ModelFileError
from nunn.formulas import Value, trace, where
from nunn.formulas.derivative import derivative
from nunn.graph.graph import Graph, Node, input_node
from nunn.graph.operations import Elementwise, Gather, concatenated
from nunn.network.algebra import HOST
from nunn.settings import Settings
from nunn.tables.columns.column import Column
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.limits import EncodingLimits
from nunn.tables.columns.number import NumberType
from nunn.tables.columns.scaling import USUAL_RAMPS, NumberScaling
from nunn.tables.generation.generator import FeatureGenerator, LabelledRows, significant

MAX_FEATURES = 12
MAX_TRIED, MAX_SHORTLISTED = 8192, 100
MAX_SCREENING_ROWS = 10_000
MIN_DISTINCT_VALUES = 4  # of a column that is worth combining
BINS, MIN_ROWS_PER_BIN = 16, 8
SHRINKAGE = 0.5  # of what a chosen feature explains, which is taken out of the residuals

Sign = Literal["-", "/", "*", "+"]
OPERATORS: dict[Sign, Callable[[Any, Any], Any]] = {"-": sub, "/": truediv, "*": mul, "+": add}


def _combined(sign: Sign, first: Value, second: Value) -> Value:
    """It is missing where it is not finite, as after a division by zero."""
    value = OPERATORS[sign](first, second)
    return where(value - value == 0, value, np.nan)


def _slopes(sign: Sign, first: Value, second: Value) -> tuple[Value, ...]:
    value = OPERATORS[sign](first, second)
    return derivative(value, first), derivative(value, second)


FORMULAS = {sign: trace(partial(_combined, sign), 2) for sign in OPERATORS}


class Pair(NamedTuple):
    """Two positions among the parsed values, and what is done with them."""

    first: NonNegativeInt
    sign: Sign
    second: NonNegativeInt


class Term(Settings):
    """A pair, and the encoding of its result."""

    pair: Pair
    scaling: NumberScaling = Field(default_factory=NumberScaling)
    has_missing: bool = False


class Arithmetic(FeatureGenerator):
    """Each result is scaled and embedded as any other number is."""

    name = "arithmetic"

    terms: list[Term] = Field(min_length=1)

    @classmethod
    def screen(cls, encoder: Encoder, rows: LabelledRows, residuals: Array) -> Self | None:
        random = np.random.default_rng(0)
        sample = _independent_sample(rows, random)
        if len(sample) < BINS * MIN_ROWS_PER_BIN:
            return None
        by_value, residuals = rows.values[sample].T.copy(), residuals[sample].astype(np.float32)
        usable = [
            position
            for position in np.flatnonzero(encoder.can_trend).tolist()
            if len(np.unique(by_value[position])) >= MIN_DISTINCT_VALUES
        ]
        pairs = _some_pairs(usable, random)
        scores = [_z_score(residuals[_quantile_bins(pair, by_value)]) for pair in pairs]
        shortlist = [pairs[number] for number in significant(scores)[:MAX_SHORTLISTED]]
        chosen = _least_redundant(shortlist, by_value, residuals)
        return cls(terms=[Term(pair=pair) for pair in chosen]).fitted(rows) if chosen else None

    def fitted(self, rows: LabelledRows) -> Self:
        values = input_node(rows.values.shape[1])
        results = Graph([values], self.node(values)).run(rows.values)
        terms = []
        for term, own in zip(self.terms, results.T, strict=True):
            is_missing = np.isnan(own)
            if not is_missing.all():
                scaling = NumberScaling.fit(own, EncodingLimits(USUAL_RAMPS, is_partial_fit=True))
                term = Term(pair=term.pair, scaling=scaling, has_missing=is_missing.any())
            terms.append(term)
        return self.changed(terms=terms)

    def node(self, values: Node) -> Node:
        nodes, numbers = [], []
        for sign, formula in FORMULAS.items():
            if own := [k for k, term in enumerate(self.terms) if term.pair.sign == sign]:
                firsts, _, seconds = zip(*(self.terms[k].pair for k in own), strict=True)
                operands = (Gather(np.array(each))(values) for each in (firsts, seconds))
                nodes.append(Elementwise(formula)(*operands))
                numbers += own
        return Gather(np.argsort(numbers))(concatenated(nodes))

    def columns(self, encoder: Encoder) -> list[Column]:
        names = [name for column in encoder.columns for name in column.part_names]
        columns = []
        for term in self.terms:
            first, sign, second = term.pair
            if max(first, second) >= len(names):
                raise ModelFileError("a generated feature reads a column that it lacks")
            name = f"{names[first]} {sign} {names[second]}"
            number = NumberType(scalings=[term.scaling])
            columns.append(Column(name=name, type=number, has_missing=term.has_missing))
        return columns

    def slopes(self, values: Array) -> Array:
        slopes = np.zeros((len(values), len(self.terms), values.shape[1]))
        for number, (first, sign, second) in enumerate(term.pair for term in self.terms):
            formula = trace(partial(_slopes, sign), 2)
            both = np.transpose(HOST.map(formula, values[:, first], values[:, second]))
            slopes[:, number, [first, second]] = np.where(np.isfinite(both), both, 0)
        return slopes


def _independent_sample(rows: LabelledRows, random: "np.random.Generator") -> Array:
    """Row numbers that fill the bins evenly: one from each group, whose rows may share noise."""
    order = random.permutation(np.flatnonzero(rows.weights))
    _, firsts = np.unique(rows.structure.groups[order], return_index=True)
    sample = order[np.sort(firsts)][:MAX_SCREENING_ROWS]
    return np.asarray(sample[: len(sample) // BINS * BINS])


def _some_pairs(positions: list[int], random: "np.random.Generator") -> list[Pair]:
    both = list(combinations(positions, 2))
    affordable = np.sort(random.permutation(len(both))[: MAX_TRIED // len(OPERATORS)])
    return [Pair(both[k][0], sign, both[k][1]) for k, sign in product(affordable, OPERATORS)]


def _quantile_bins(pair: Pair, by_value: Array) -> Array:
    """The row numbers in the order of the pair's result, as [bins, rows of each]."""
    with np.errstate(all="ignore"):
        results = OPERATORS[pair.sign](by_value[pair.first], by_value[pair.second])
        # NumPy sorts far faster with no NaN.
        keys = np.where(np.isfinite(results), results, np.inf).astype(np.float32)
    return np.argsort(keys).reshape(BINS, -1)


def _z_score(binned: Array) -> float:
    """How far the bins' mean residuals are from zero, from [bins, rows of each, outputs].

    It is a chi-squared statistic, made normal by Wilson and Hilferty's cube root.
    """
    sums, squares = binned.sum(axis=1), np.square(binned).sum(axis=1)
    # A bin that happens to have no row of a rare class would understate its own variance.
    variances = (squares + squares.mean(axis=0)) / 2 + np.finfo(binned.dtype).tiny
    freedom = (BINS - 1) * binned.shape[2]
    chi_squared = float((sums**2 / variances).sum())
    spread = 2 / (9 * freedom)
    return float((np.cbrt(chi_squared / freedom) - 1 + spread) / spread**0.5)


def _least_redundant(shortlist: list[Pair], by_value: Array, residuals: Array) -> list[Pair]:
    """Each next pair is the best on what the earlier ones leave, as in boosting."""
    bins = {pair: _quantile_bins(pair, by_value) for pair in shortlist}
    residuals = residuals.copy()
    chosen: list[Pair] = []
    while bins and len(chosen) < MAX_FEATURES:
        chosen.append(max(bins, key=lambda pair: _z_score(residuals[bins[pair]])))
        own = bins.pop(chosen[-1])
        residuals[own] -= SHRINKAGE * residuals[own].mean(axis=1, keepdims=True)
    return chosen
