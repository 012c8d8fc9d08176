"""Checks of formulas: every operation, the built-ins, random ones, and derivatives."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from nunn.backend import Array, ComputeBackend
from nunn.conformance.array_checks import Device
from nunn.conformance.bounds import Arithmetic, Bounded, exact, expect, require
from nunn.conformance.check import SEEDS, Check
from nunn.formulas import ACTIVATIONS, LOSSES, OPERATIONS, OPTIMIZERS, Activation, Formula, Loss
from nunn.formulas.activations import Linear, Sigmoid, Softmax
from nunn.formulas.formula import Instruction
from nunn.formulas.losses import CrossEntropy
from nunn.formulas.operations import arity
from nunn.formulas.tracing import Update, trace_activation_and_slope, trace_loss

SPECIAL = [
    0,
    1,
    -1,
    0.5,
    1e-8,
    -1e-8,
    20,
    -20,
    80,
    -80,
    100,
    -100,
    800,
    -800,
    1e30,
    np.inf,
    -np.inf,
    np.nan,
]


class Case(NamedTuple):
    """A formula, for inputs drawn from `seed`."""

    formula: Formula
    seed: int


def _inputs(count: int, seed: int, dtype: np.dtype[Any]) -> list[Array]:
    """Rows of ordinary numbers, of every magnitude, and of all pairs of special ones."""
    random = np.random.default_rng(seed)
    size = len(SPECIAL) ** 2
    pairs = [np.repeat(SPECIAL, len(SPECIAL)), np.tile(SPECIAL, len(SPECIAL))]
    return [
        np.array(
            [
                random.normal(0, 3, size),
                random.uniform(0, 2, size),
                random.choice([-1, 1], size) * 10 ** random.uniform(-12, 12, size),
                pairs[number] if number < 2 else random.permutation(pairs[0]),
            ],
            dtype,
        )
        for number in range(count)
    ]


def formula_values(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> None:
    """`map` is within a few ulps an operation, carried through the formula."""
    formula = case.formula
    device = Device(backend, dtype)
    inputs = _inputs(formula.inputs, case.seed, dtype)
    outputs = [device.output(*inputs[0].shape) for _ in formula.outputs]
    backend.map(formula, list(map(device.input, inputs)), outputs)
    expected = Arithmetic(dtype).map(formula, list(map(exact, inputs)))
    shown = {f"input {number}": values for number, values in enumerate(inputs)}
    for number, output in enumerate(outputs):
        expect(f"output {number} of map", backend.read(output), expected[number], **shown)


@st.composite
def _random_formulas(draw: st.DrawFn) -> Formula:
    inputs = draw(st.integers(1, 3))
    scalars = draw(st.lists(st.sampled_from([0.0, 1.0, -0.3, 2.5]), max_size=2))
    first = inputs + len(scalars)
    instructions = []
    for number in range(first, first + draw(st.integers(1, 10))):
        name = draw(st.sampled_from(list(OPERATIONS)))
        operands = [draw(st.integers(0, number - 1)) for _ in range(arity(name))]
        if all(inputs <= operand < first for operand in operands):
            operands[0] = 0  # tracing never leaves an operation on scalars alone
        instructions.append(Instruction(name, tuple(operands)))
    results = range(first, first + len(instructions))
    return Formula(inputs, tuple(scalars), tuple(instructions), tuple(results[-4:]))


def _fixed_formulas() -> list[Formula]:
    each_operation = [Instruction(name, tuple(range(arity(name)))) for name in OPERATIONS]
    formulas = [
        Formula(4, (), tuple(half), tuple(range(4, 4 + len(half))))
        for half in (each_operation[::2], each_operation[1::2])
    ]
    formulas += [trace_activation_and_slope(kind()) for kind in ACTIVATIONS]
    formulas += [
        trace_loss(kind(), Sigmoid() if kind is CrossEntropy else Linear())[1] for kind in LOSSES
    ]
    formulas.append(trace_loss(CrossEntropy(), Softmax())[1])
    for kind in OPTIMIZERS:
        update = Update(kind())
        scalars = update.scalars(np.array([0.01]), 3, np.dtype(np.float64))[0, 0]
        formulas.append(update.formula._replace(scalars=tuple(scalars.tolist())))
    return formulas


def _slope(subject: Activation | Loss, no_backend: object, dtype: np.dtype[Any], seed: int) -> str:
    """The traced slope matches central differences, wherever the function has no kink."""
    arithmetic = Arithmetic(dtype)
    formula = (
        trace_activation_and_slope(subject)
        if isinstance(subject, Activation)
        else trace_loss(subject, Linear(), 2)[1]
    )
    random = np.random.default_rng(seed)
    x = np.concatenate(
        [random.normal(0, 2, 64), random.uniform(0, 1, 64), random.normal(0, 30, 16)]
    )
    targets = [exact(random.uniform(0, 1, len(x)))] * (formula.inputs - 1)

    def at(shift: float) -> list[Bounded]:
        return arithmetic.map(formula, [exact(x + shift), *targets])

    step = 1e-5
    (below, _), (here, slope), (above, _) = at(-step), at(0), at(step)
    left, right = (here.value - below.value) / step, (above.value - here.value) / step
    central = (left + right) / 2
    # The true slope lies between the one-sided ones, but for rounding and a cubic term.
    rounding = (below.error + above.error) / step + slope.error
    allowed = np.abs(right - left) + rounding + 1e-8 * (1 + np.abs(central))
    defined = np.isfinite(central)  # a function such as log has a domain
    expect(
        "the slope", slope.value[defined], Bounded(central[defined], allowed[defined]), x=x[defined]
    )
    require(defined.any(), "the function is not finite anywhere")
    return "central differences"


def slope_check(subject: Activation | Loss) -> Check:
    """The check of one activation's or loss's derivative."""
    return Check("gradient", np.errstate(all="ignore")(partial(_slope, subject)), SEEDS, 20)


CHECKS = [
    Check(
        "formulas",
        formula_values,
        st.builds(Case, _random_formulas(), SEEDS),
        12,
        [Case(formula, 0) for formula in _fixed_formulas()],
    )
]
