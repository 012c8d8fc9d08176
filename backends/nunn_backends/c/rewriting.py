"""A recording's calls as C runs them: with its feeding, and with cheaper forms of some products."""

from dataclasses import dataclass, replace
from typing import Any

from nunn.backend import Call, Product, Recording, Variable
from nunn_backends.c.description import dropout_fields
from nunn_backends.c.native import lib

MIN_SYMMETRIC_SIDE = 3 * lib.SYMMETRIC_BLOCK


@dataclass(frozen=True, eq=False)
class Transfer(Call):
    """A call that feeds a step, or stores its result."""

    fields: dict[str, Any]


class HalfProduct(Product):
    """About half of the blocks of a symmetric product."""


class Mirror(Call):
    """The whole product, from those."""


def native_calls(recording: Recording) -> list[Call]:
    """They have the same results as the recording's own."""
    calls = _with_weights_transposed(_with_transfers(recording))
    return [each for call in calls for each in _by_symmetry(call)]


def _by_symmetry(call: Call) -> list[Call]:
    """A matrix times its own transpose is symmetric, as two of every three products in Muon are."""
    if not isinstance(call, Product) or call.transpose_a == call.transpose_b:
        return [call]
    [out] = call.outputs
    if call.inputs != (call.inputs[0],) * 2 or out.shape[0] < MIN_SYMMETRIC_SIDE:
        return [call]
    half = Variable(out.shape)
    product = HalfProduct(call.inputs, (half,), call.transpose_a, call.transpose_b)
    return [product, Mirror((half,), (out,))]


def _with_transfers(recording: Recording) -> list[Call]:
    """The calls, after those that feed them and before the one that stores their result."""
    calls: list[Call] = [
        Transfer((), (each,), {"kind": lib.LOAD_ROWS, "table": number})
        for number, each in enumerate(recording.inputs)
    ]
    calls += [
        Transfer((), (each,), {"kind": lib.DRAW_MASK, "dropout": dropout_fields(dropout)})
        for each, dropout in recording.masks.items()
    ]
    if recording.scalars:
        calls.append(Transfer((), (recording.scalars,), {"kind": lib.LOAD_SCALARS}))
    store = Transfer((recording.result,), (), {"kind": lib.STORE_RESULT})
    return [*calls, *recording.calls, store]


def _with_weights_transposed(calls: list[Call]) -> list[Call]:
    """Where the state does not change, a factor is transposed as it is copied, not in each step.

    That also gives a row the same bits alone and in any batch.
    """
    if any(each.matrix is not None for call in calls for each in call.outputs):
        return calls

    def rewritten(call: Call) -> Call:
        if not (isinstance(call, Product) and call.transpose_b):
            return call
        a, b, *bias = call.inputs
        if b.matrix is None:
            return call
        copy = Variable(b.shape[::-1], b.matrix.T)
        return replace(call, inputs=(a, copy, *bias), transpose_b=False)

    return list(map(rewritten, calls))
