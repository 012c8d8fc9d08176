"""A recorded step as a flat list of NumPy's own functions, each with its arrays bound."""

import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from nunn.backend import (
    Array,
    Call,
    ComputeBackend,
    GatherSum,
    Map,
    Product,
    Recording,
    Reduce,
    Replay,
    ScatterAdd,
    Take,
)
from nunn.formulas import OPERATIONS, Formula
from nunn.formulas.operations import ERF

BLOCK = 49_152  # elements mapped at a time, so that a formula's temporaries stay in the cache

Function = Callable[[], object]

_COMPARISONS = {"if_less": np.less, "if_less_equal": np.less_equal, "if_equal": np.equal}


class NumpyReplay(Replay):
    """A step runs no Python code, and allocates no array, except for an embedding bag."""

    fuses = frozenset({"embedding_bag"})

    def __init__(self, backend: ComputeBackend[Any], recording: Recording) -> None:
        super().__init__(backend, recording)
        self._registers: dict[tuple[int, tuple[int, ...], Any], Array] = {}
        self._functions = [each for call in recording.calls for each in self._bound(call)]

    @np.errstate(all="ignore")
    def step(self) -> None:
        deque(map(operator.call, self._functions), maxlen=0)  # a loop that stays in C

    def _bound(self, call: Call) -> Iterator[Function]:
        x, *others = (self.matrices[each] for each in call.inputs)
        out = self.matrices[call.outputs[0]]
        match call:
            case Product(transpose_a=transpose_a, transpose_b=transpose_b):
                b, *bias = others
                a, b = x.T if transpose_a else x, b.T if transpose_b else b
                yield partial(product_for(b), a, b, out)
                yield from (partial(np.add, out, row, out) for row in bias)
            case Reduce(reduction=reduction, axis=axis):
                combine = np.add if reduction == "sum" else np.maximum
                yield partial(combine.reduce, x, axis, None, out, True)
            case Take():
                yield partial(x.reshape(-1).take, call.flat_places(), 0, out.reshape(-1), "clip")
            case Map():
                yield from self._bound_map(call)
            case GatherSum() | ScatterAdd():
                yield partial(self.run_on_host, call)

    def _bound_map(self, call: Map) -> Iterator[Function]:
        row = np.array(call.formula.scalars, self.recording.dtype)
        if self.recording.scalars and call.step_scalars:
            row = self.matrices[self.recording.scalars][0, call.step_scalars]
        scalars = [row[k, ...] for k in range(len(row))]  # views, which follow each step's
        inputs = [self.matrices[each] for each in call.inputs]
        outputs = [self.matrices[each] for each in call.outputs]
        for ins, outs in in_blocks(inputs, outputs):
            is_constant = call.scalars_at is None
            yield from self._bound_formula(call.formula, [*ins, *scalars], outs, is_constant)

    def _bound_formula(
        self, formula: Formula, values: list[Array], outputs: Sequence[Array], is_constant: bool
    ) -> Iterator[Function]:
        """Each result goes straight to its output, unless that still holds a needed input."""
        homes: dict[int, int] = {}  # the register of each result that is in one
        first_result = len(values)
        last_read = {
            n: time for time, each in enumerate(formula.instructions) for n in each.operands
        }
        last_read |= dict.fromkeys(formula.outputs, len(formula.instructions))
        steps = zip(formula.instructions, formula.spent_results(), strict=True)
        for time, ((operation, operands), spent) in enumerate(steps):
            arguments = [values[number] for number in operands]
            needed = [values[n] for n in range(formula.inputs) if last_read.get(n, -1) > time]
            number = first_result + time
            out = outputs[formula.outputs.index(number)] if number in formula.outputs else None
            if out is None or any(np.may_share_memory(out, each) for each in needed):
                homes[number] = min(set(range(len(homes) + 1)) - set(homes.values()))
                shape = np.broadcast_shapes(*(each.shape for each in arguments))
                out = self._register(homes[number], shape, self.recording.dtype)
            if operation in _COMPARISONS:
                yield from self._bound_selection(operation, arguments, out, is_constant)
            elif operation == "erf":
                yield partial(ERF, *arguments, out=out, casting="unsafe")
            else:
                yield partial(OPERATIONS[operation], *arguments, out=out)
            values.append(out)
            for each in spent:
                homes.pop(each, None)
        yield from self._bound_copies(formula, values, outputs)

    def _bound_selection(
        self, operation: str, arguments: list[Array], out: Array, is_constant: bool
    ) -> Iterator[Function]:
        a, b, then, otherwise = arguments
        compare = _COMPARISONS[operation]
        if is_constant and is_indicator(then, otherwise):
            yield partial(compare, a, b, out=out, casting="unsafe")
            return
        # In bits, since NumPy's masked copy is slow where the mask is irregular.
        bits = np.dtype(f"u{out.itemsize}")
        holds, difference = (self._register(k, out.shape, bits) for k in (0, 1))
        yield partial(compare, a, b, out=holds, casting="unsafe")
        yield partial(np.bitwise_xor, then.view(bits), otherwise.view(bits), difference)
        yield partial(np.multiply, difference, holds, difference)
        yield partial(np.bitwise_xor, difference, otherwise.view(bits), out.view(bits))

    def _bound_copies(
        self, formula: Formula, values: list[Array], outputs: Sequence[Array]
    ) -> Iterator[Function]:
        """A result that is simply an input is set aside first, since an output may replace it."""
        results = [values[number] for number in formula.outputs]
        for k, number in enumerate(formula.outputs):
            if number < formula.inputs and len(outputs) > 1:
                aside = self._register(-1 - k, results[k].shape, self.recording.dtype)
                yield partial(operator.setitem, aside, ..., results[k])
                results[k] = aside
        for output, result in zip(outputs, results, strict=True):
            if result is not output:
                yield partial(operator.setitem, output, ..., result)

    def _register(self, number: int, shape: tuple[int, ...], dtype: Any) -> Array:
        key = number, shape, dtype
        if key not in self._registers:
            self._registers[key] = np.empty(shape, dtype)
        return self._registers[key]


def product_for(b: Array) -> Callable[..., Array]:
    """For a batch of one, only dot hands the outer product to BLAS."""
    return np.ndarray.dot if len(b) == 1 else np.matmul


def is_indicator(then: Array, otherwise: Array) -> bool:
    """Whether a selection only gives 1 or 0, as ReLU's slope does. Selecting would mispredict."""
    return bool(then.ndim == otherwise.ndim == 0 and then == 1 and otherwise == 0)


def in_blocks(
    inputs: Sequence[Array], outputs: Sequence[Array]
) -> Iterator[tuple[Sequence[Array], Sequence[Array]]]:
    """The matrices of a map: a block at a time if they are large and of one size, or else whole."""
    size = outputs[0].size
    if size <= BLOCK or any(matrix.size != size for matrix in inputs):
        yield inputs, outputs
        return
    flat = [matrix.reshape(-1) for matrix in (*inputs, *outputs)]
    for start in range(0, size, BLOCK):
        blocks = [values[start : start + BLOCK] for values in flat]
        yield blocks[: len(inputs)], blocks[len(inputs) :]
