"""The check of routines. Their steps get numbers so short that no sum or product is rounded."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array, ComputeBackend, Lookups, Plan, Predictor, Ranks, Routine, Terms
from nunn.backend.default_program import compile_plan, compile_routine
from nunn.conformance import cases
from nunn.conformance.bounds import Arithmetic, exact
from nunn.conformance.cases import Case
from nunn.conformance.check import Check
from nunn.conformance.mismatch import expect, in_rows
from nunn.conformance.program_checks import expect_outputs
from nunn.conformance.shrinking import smaller
from nunn.conformance.thread_checks import THREADS, at_once
from nunn.formulas import cos, sin, trace, where
from nunn.formulas.expression import apply
from nunn.graph.hash_lookup import HashLookup, HashTable, whole_numbers

INPUTS = 5
THREAD_ROWS, THREAD_ROUNDS = 300, 40
MIXED = trace(lambda a, b, c, d: where(a == a, a * c, d) + apply("remainder", b, 0.75), 4)
NEGATED = trace(lambda x: -x, 1)
TURN = trace(lambda x: sin(x) + 2 * cos(x), 1)

Members = list[tuple[Plan, Array]]


class Ensemble(NamedTuple):
    """So many networks, of which every second one has one more hidden layer than the case."""

    case: Case
    networks: int = 3

    def simpler(self) -> Iterator["Ensemble"]:
        """Variants to try if it fails."""
        yield from (self._replace(networks=count) for count in smaller(self.networks))
        yield from (self._replace(case=case) for case in self.case.simpler())

    def members(self, dtype: np.dtype[Any], random: np.random.Generator) -> Members:
        """Each one's plan and state."""
        *earlier, outputs = self.case.sizes
        kinds = self.case, self.case._replace(sizes=[*earlier, 7, outputs])
        plans = [(case, case.plan(dtype)) for case in kinds]
        return [
            (plan, case.state(plan, random)) for case, plan in islice(cycle(plans), self.networks)
        ]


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


def _routine(members: Members, random: np.random.Generator) -> Routine:
    """Its outputs are the features, and then the networks' outputs with their signs changed."""
    [(plan, _), *_] = members
    features = INPUTS + np.arange(plan.inputs)
    results = features[-1] + 1 + np.arange(len(members) * plan.sizes[-1])
    negated = results + len(results)
    return Routine(
        inputs=INPUTS,
        width=int(negated[-1]) + 1,
        before=_steps(features, random),
        features_at=INPUTS,
        networks=[(own, state[0]) for own, state in members],
        results_at=int(results[0]),
        after=[Terms(NEGATED, results[None], np.empty((0, len(results))), negated)],
        outputs=np.concatenate([features, negated]),
    )


def _in_turn(backend: ComputeBackend[Any], members: Members, x: Array) -> str:
    """What nunn does with a table's networks where a backend runs no routine."""
    programs = [compile_plan(backend, plan) for plan, _ in members]
    for program, (_, state) in zip(programs, members, strict=True):
        program.write(state)
    for program, (plan, state) in zip(programs, members, strict=True):
        expect_outputs("a network's outputs", program.predict(x), plan, state, x)
    return f"in turn, {programs[0].path}"


def routines(backend: ComputeBackend[Any], dtype: np.dtype[Any], ensemble: Ensemble) -> str:
    """Steps and networks, on rows in either order of memory, and on one row alone."""
    case = ensemble.case
    random = np.random.default_rng(case.seed)
    members = ensemble.members(dtype, random)
    routine = _routine(members, random)
    x = _eighths(random, 2 * case.batch, INPUTS)
    x[::3, 0] = np.nan
    numbers = np.zeros((routine.width, len(x)))
    numbers[:INPUTS] = x.T
    for step in routine.before:
        step.add(numbers, numbers)
    features = numbers[INPUTS : routine.results_at].T
    rounded = np.ascontiguousarray(features, dtype)

    if not (predictor := compile_routine(backend, routine)):
        return _in_turn(backend, members, rounded)
    orders = [x, np.asfortranarray(x), x.repeat(2, axis=1)[:, ::2], x[:1], x[:3]]
    results = [predictor(given) for given in orders]  # first, since none may change later
    expect("x afterwards", x, exact(numbers[:INPUTS].T))
    for given, result in zip(orders, results, strict=True):
        rows = slice(len(given))
        found, negated = np.hsplit(result, [features.shape[1]])
        expect("the features", found, exact(features[rows]), in_rows(x=given))
        for (plan, state), own in zip(members, np.hsplit(negated, len(members)), strict=True):
            expect_outputs("a network's outputs", -own, plan, state, rounded[rows])
    _expect_the_same_in_threads(predictor, x[:THREAD_ROWS])
    _expect_sines(backend, routine)
    _expect_offsets(backend, members, random)
    _expect_lookups(backend, routine, len(x), random)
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
        expect(
            "a step's sin(x) + 2 cos(x), which is float64 whatever the networks are,",
            predictor(x),
            expected,
            in_rows(x=x),
        )


def _expect_offsets(
    backend: ComputeBackend[Any], members: Members, random: np.random.Generator
) -> None:
    """The networks read other places of the inputs, and the last has more inputs of its own."""
    wider = SMALL._replace(sizes=[members[0][0].inputs + 3, 4, 2])
    plan = wider.plan(members[0][0].dtype)
    members = [*members[:3], (plan, wider.state(plan, random))]
    offsets = [0, 2, 2, 2][: len(members)]
    x = _eighths(random, 70, plan.inputs + 3)
    results = x.shape[1] + np.arange(sum(own.sizes[-1] for own, _ in members))
    networks = [(own, state[0]) for own, state in members]
    width = int(results[-1]) + 1
    routine = Routine(x.shape[1], width, [], 1, networks, x.shape[1], [], results, offsets)
    if predictor := compile_routine(backend, routine):
        by_network = np.hsplit(predictor(x), np.cumsum([own.sizes[-1] for own, _ in members])[:-1])
        for (own, state), offset, found in zip(members, offsets, by_network, strict=True):
            features = np.ascontiguousarray(x[:, 1 + offset :][:, : own.inputs], own.dtype)
            expect_outputs(f"a network at the offset {offset}", found, own, state, features)


def _expect_lookups(
    backend: ComputeBackend[Any], routine: Routine, rows: int, random: np.random.Generator
) -> None:
    """The tables have the hashes of some of the rows, among others, and their rows are added."""
    sources = np.array([4, 1, 2])
    x = _eighths(random, rows, INPUTS) - 1e-12  # which the rounding to float32 undoes
    x[::2, 4] *= 2**23
    multipliers = random.integers(2**32, size=(3, 3), dtype=np.uint32) * np.tri(3, dtype=np.uint32)
    tables = []
    by_table = multipliers @ whole_numbers(x[:, sources]).T
    for own, others in zip(by_table, [0, 5, 70_000], strict=True):
        hashes = np.union1d(own[::3], random.integers(2**32, size=others, dtype=np.uint32))
        tables.append(HashTable(hashes, _eighths(random, len(hashes), 2).astype(np.float32)))
    lookup = HashLookup(multipliers, tables)
    places = routine.width + random.permutation(6)
    twice = [Lookups(sources, lookup, places)] * 2
    with_lookups = routine._replace(width=routine.width + 6, before=[], after=twice, outputs=places)
    if predictor := compile_routine(backend, with_lookups):
        expected = exact(2 * lookup.apply(x[:, sources]))
        expect("the rows of hash tables, added twice,", predictor(x), expected, in_rows(x=x))


SMALL = Case([3, 4, 2], cases.HIDDEN[0], cases.ENDINGS[1], cases.OPTIMIZERS[0], 2)
FIXED = [
    Ensemble(cases.FIXED_WITH_EMBEDDING[0]),
    Ensemble(cases.FIXED_WITH_BAGS[1]),
    Ensemble(SMALL._replace(batch=35_001)),
    Ensemble(SMALL._replace(sizes=[1100, 4, 300])),
    Ensemble(SMALL, networks=260),
]
CHECKS = [Check("routines", routines, cases.with_embedding().map(Ensemble), 4, FIXED)]
