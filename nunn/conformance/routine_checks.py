"""The check of routines. Their steps get numbers so short that no sum or product is rounded."""

from typing import Any

import numpy as np

from nunn.backend import Array, ComputeBackend, Plan, Ranks, Routine, Terms
from nunn.backend.default_program import compile_plan, compile_routine
from nunn.conformance import cases
from nunn.conformance.bounds import exact
from nunn.conformance.cases import Case
from nunn.conformance.check import Check
from nunn.conformance.mismatch import expect, in_rows
from nunn.conformance.program_checks import expect_outputs
from nunn.formulas import trace, where
from nunn.formulas.expression import apply

INPUTS = 5
NETWORKS = 3
MIXED = trace(lambda a, b, c, d: where(a == a, a * c, d) + apply("remainder", b, 0.75), 4)
NEGATED = trace(lambda x: -x, 1)


def _eighths(random: np.random.Generator, *shape: int) -> Array:
    return np.asarray(random.integers(-12, 13, shape) / 8)


def _steps(features: Array, random: np.random.Generator) -> list[Terms | Ranks]:
    """Some features get several terms, and some none. Input 0 may be NaN."""
    terms = len(features) + 1
    sources = np.array([random.integers(least, INPUTS, terms) for least in (0, 1)])
    places = np.sort(random.choice(features, terms))
    ranked = np.unique(random.choice(features, 3))
    widths = [2.0 ** random.integers(-4, 0, random.choice([2, 3, 8, 33])) for _ in ranked]
    knots = [(np.cumsum(own) - 1).tolist() for own in widths]
    return [
        Terms(MIXED, sources, _eighths(random, 2, terms), places),
        Ranks(random.integers(1, INPUTS, len(ranked)), knots, ranked),
    ]


def _routine(plan: Plan, states: list[Array], random: np.random.Generator) -> Routine:
    """Its outputs are the features, and then the networks' outputs with their signs changed."""
    features = INPUTS + np.arange(plan.inputs)
    results = features[-1] + 1 + np.arange(len(states) * plan.sizes[-1])
    negated = results + len(results)
    return Routine(
        inputs=INPUTS,
        width=int(negated[-1]) + 1,
        before=_steps(features, random),
        features_at=INPUTS,
        networks=[(plan, state[0]) for state in states],
        results_at=int(results[0]),
        after=[Terms(NEGATED, results[None], np.empty((0, len(results))), negated)],
        outputs=np.concatenate([features, negated]),
    )


def _in_turn(backend: ComputeBackend[Any], plan: Plan, states: list[Array], x: Array) -> str:
    """What nunn does with a table's networks where a backend runs no routine."""
    programs = [compile_plan(backend, plan) for _ in states]
    for program, state in zip(programs, states, strict=True):
        program.write(state)
    for program, state in zip(programs, states, strict=True):
        expect_outputs("a network's outputs", program.predict(x), plan, state, x)
    return f"in turn, {programs[0].path}"


def routines(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """Steps and networks, on rows in either order of memory, and on one row alone."""
    plan = case.plan(dtype)
    random = np.random.default_rng(case.seed)
    states = [case.state(plan, random) for _ in range(NETWORKS)]
    routine = _routine(plan, states, random)
    x = _eighths(random, 2 * case.batch, INPUTS)
    x[::3, 0] = np.nan
    numbers = np.zeros((routine.width, len(x)))
    numbers[:INPUTS] = x.T
    for step in routine.before:
        step.add(numbers, numbers)
    features = numbers[INPUTS : routine.results_at].T
    rounded = np.ascontiguousarray(features, dtype)

    if not (predictor := compile_routine(backend, routine)):
        return _in_turn(backend, plan, states, rounded)
    for given in (x, np.asfortranarray(x), x[:1]):
        rows = slice(len(given))
        found, negated = np.hsplit(predictor(given), [plan.inputs])
        expect("the features", found, exact(features[rows]), in_rows(x=given))
        for state, own in zip(states, np.hsplit(negated, NETWORKS), strict=True):
            expect_outputs("a network's outputs", -own, plan, state, rounded[rows])
    return "one call"


CHECKS = [Check("routines", routines, cases.with_embedding(), 4, cases.FIXED_WITH_EMBEDDING[:1])]
