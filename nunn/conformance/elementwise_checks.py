"""Checks of `map`: every operation, the built-in formulas and random ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from nunn.backend import Array, ComputeBackend
from nunn.backend.probing import lacking_operations
from nunn.conformance import cases
from nunn.conformance.array_checks import Device
from nunn.conformance.bounds import Arithmetic, exact
from nunn.conformance.check import SEEDS, Check, Skipped
from nunn.conformance.mismatch import expect, in_elements
from nunn.conformance.program_checks import stages
from nunn.formulas import (
    ACTIVATIONS,
    LOSSES,
    OPERATIONS,
    OPTIMIZERS,
    OPTIONAL_OPERATIONS,
    Activation,
    Formula,
    Value,
    sin,
)
from nunn.formulas.activations import Gelu
from nunn.formulas.formula import Instruction
from nunn.formulas.operations import arity
from nunn.formulas.tracing import trace_activation_and_slope, trace_loss
from nunn.formulas.update import Update

SPECIAL = [0, 1, -1, 0.5, 1e-8, -1e-8, 20, -20, 80, -80, 100, -100, 800, -800, 1e30]
SPECIAL += [np.inf, -np.inf, np.nan]
REQUIRED_OPERATIONS = [name for name in OPERATIONS if name not in OPTIONAL_OPERATIONS]


class Case(NamedTuple):
    """A formula, for inputs drawn from `seed`."""

    formula: Formula
    seed: int

    def __repr__(self) -> str:
        return f"a formula of {len(self.formula.instructions)} operations, with seed {self.seed}"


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
    where = in_elements(**{f"x{number}": values for number, values in enumerate(inputs)})
    arguments = [*(f"x{number}" for number in range(formula.inputs)), *map(str, formula.scalars)]
    texts = formula.evaluate({name: partial(_written, name) for name in OPERATIONS}, arguments)
    for text, output, own in zip(texts, outputs, expected, strict=True):
        expect(f"map's {text}", backend.read(output), own, where)


def _written(name: str, *operands: str) -> str:
    return f"{name}({', '.join(operands):.300})"


@st.composite
def _random_formulas(draw: st.DrawFn) -> Formula:
    inputs = draw(st.integers(1, 3))
    scalars = draw(st.lists(st.sampled_from([0.0, 1.0, -0.3, 2.5]), max_size=2))
    first = inputs + len(scalars)
    instructions = []
    for number in range(first, first + draw(st.integers(1, 10))):
        name = draw(st.sampled_from(REQUIRED_OPERATIONS))
        operands = [draw(st.integers(0, number - 1)) for _ in range(arity(name))]
        if all(inputs <= operand < first for operand in operands):
            operands[0] = 0  # tracing never leaves an operation on scalars alone
        instructions.append(Instruction(name, tuple(operands)))
    results = range(first, first + len(instructions))
    return Formula(inputs, tuple(scalars), tuple(instructions), tuple(results[-4:]))


def _each_alone(names: Sequence[str]) -> Formula:
    """With an output for each operation."""
    instructions = tuple(Instruction(name, tuple(range(arity(name)))) for name in names)
    return Formula(4, (), instructions, tuple(range(4, 4 + len(names))))


def _fixed_formulas() -> list[Formula]:
    formulas = [_each_alone(REQUIRED_OPERATIONS[start::2]) for start in (0, 1)]
    formulas += [trace_activation_and_slope(kind()) for kind in ACTIVATIONS]
    for loss in (kind() for kind in LOSSES):
        outputs = [kind() for kind in ACTIVATIONS if kind.name in (loss.outputs or ["linear"])]
        formulas += [trace_loss(loss, output, 2)[1] for output in outputs]
    for kind in OPTIMIZERS:
        update = Update(kind())
        scalars = update.scalars(np.array([0.01]), 3, np.dtype(np.float64))[0, 0]
        formulas.append(update.formula._replace(scalars=tuple(scalars.tolist())))
    return [formula for formula in formulas if formula.operations.isdisjoint(OPTIONAL_OPERATIONS)]


class Wave(Activation):
    name = "wave"

    def forward(self, z: Value) -> Value:
        return sin(z)


def optional_operations(backend: ComputeBackend[Any], dtype: np.dtype[Any], seed: int) -> str:
    """Those that a backend has are right, alone and in a network."""
    lacking = lacking_operations(backend, OPTIONAL_OPERATIONS, dtype).keys()
    if not (present := sorted(OPTIONAL_OPERATIONS - lacking)):
        raise Skipped(f"it lacks {', '.join(lacking)}, and so refuses networks that use them")
    formula_values(backend, dtype, Case(_each_alone(present), seed))
    notes = [f"lacks {name}" for name in lacking]
    for hidden in (Gelu(), Wave()):
        if trace_activation_and_slope(hidden).operations.isdisjoint(lacking):
            network = cases.Case(
                [5, 19, 3], hidden, cases.ENDINGS[0], cases.OPTIMIZERS[0], 9, seed=seed
            )
            notes.append(stages(backend, dtype, network))
    return "; ".join(dict.fromkeys(notes))


CHECKS = [
    Check(
        "formulas",
        formula_values,
        st.builds(Case, _random_formulas(), SEEDS),
        12,
        [Case(formula, 0) for formula in _fixed_formulas()],
    ),
    Check("optional operations", optional_operations, SEEDS, 2),
]
