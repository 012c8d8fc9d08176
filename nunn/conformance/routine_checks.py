"""The check of routines. Their steps get numbers so short that no sum or product is rounded."""

from functools import partial
from typing import Any

import numpy as np

from nunn.backend import Array, ComputeBackend, Plan, Predictor, Ranks, Routine, Terms
from nunn.backend.default_program import compile_plan, compile_routine
from nunn.conformance import cases
from nunn.conformance.bounds import Arithmetic, exact
from nunn.conformance.cases import Case
from nunn.conformance.check import Check
from nunn.conformance.mismatch import expect, in_rows
from nunn.conformance.program_checks import expect_outputs
from nunn.conformance.thread_checks import THREADS, at_once
from nunn.formulas import cos, sin, trace, where
from nunn.formulas.expression import apply

INPUTS = 5
NETWORKS = 3
THREAD_ROWS, THREAD_ROUNDS = 300, 40
MIXED = trace(lambda a, b, c, d: where(a == a, a * c, d) + apply("remainder", b, 0.75), 4)
NEGATED = trace(lambda x: -x, 1)
TURN = trace(lambda x: sin(x) + 2 * cos(x), 1)


def _eighths(random: np.random.Generator, *shape: int) -> Array:
    return np.asarray(random.integers(-12, 13, shape) / 8)


def _steps(features: Array, random: np.random.Generator) -> list[Terms | Ranks]:
    """Some features get several terms, and some none. Input 0 may be NaN."""
    terms = len(features) + 1
    sources = np.array([random.integers(least, INPUTS, terms) for least in (0, 1)])
    places = np.sort(random.choice(features, terms))
    ranked = np.unique(random.choice(features, 3))
    widths = [2.0 ** random.integers(-4, 0, random.choice([2, 3, 8, 33, 300])) for _ in ranked]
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
    orders = [x, np.asfortranarray(x), x.repeat(2, axis=1)[:, ::2], x[:1], x[:3]]
    results = [predictor(given) for given in orders]  # first, since none may change later
    expect("x afterwards", x, exact(numbers[:INPUTS].T))
    for given, result in zip(orders, results, strict=True):
        rows = slice(len(given))
        found, negated = np.hsplit(result, [plan.inputs])
        expect("the features", found, exact(features[rows]), in_rows(x=given))
        for state, own in zip(states, np.hsplit(negated, NETWORKS), strict=True):
            expect_outputs("a network's outputs", -own, plan, state, rounded[rows])
    _expect_the_same_in_threads(predictor, x[:THREAD_ROWS])
    _expect_sines(backend, routine)
    return "one call"


def _expect_the_same_in_threads(predictor: Predictor, x: Array) -> None:
    def again(rows: Array, alone: Array) -> None:
        expect("a predictor's result, against the same call alone,", predictor(rows), exact(alone))

    for count in (1, len(x)):
        inputs = [np.roll(x, shift, axis=0)[:count] for shift in range(THREADS)]
        at_once([partial(again, rows, predictor(rows).copy()) for rows in inputs], THREAD_ROUNDS)


def _expect_sines(backend: ComputeBackend[Any], routine: Routine) -> None:
    place = np.array([routine.width])
    turn = Terms(TURN, np.array([[1]]), np.empty((0, 1)), place)
    with_turn = routine._replace(width=routine.width + 1, after=[turn], outputs=place)
    if predictor := compile_routine(backend, with_turn):
        x = np.linspace(-40, 40, 9 * INPUTS).reshape(-1, INPUTS)
        [expected] = Arithmetic(x.dtype).map(TURN, [exact(x[:, 1:2])])
        expect("sin(x) + 2 cos(x)", predictor(x), expected, in_rows(x=x))


FIXED = [
    cases.FIXED_WITH_EMBEDDING[0],
    Case([3, 4, 2], cases.HIDDEN[0], cases.ENDINGS[1], cases.OPTIMIZERS[0], 35_001),
    Case([1100, 4, 300], cases.HIDDEN[0], cases.ENDINGS[0], cases.OPTIMIZERS[0], 3),
]
CHECKS = [Check("routines", routines, cases.with_embedding(), 4, FIXED)]
