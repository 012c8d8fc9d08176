"""The launch of a kernel for each array method. They serve those methods and recorded steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Reduction
from nunn.formulas import Formula, render
from nunn_backends.device.driver import Launch, Span
from nunn_backends.device.kernels import Kernels, formula_macros
from nunn_backends.device.tiling import CHUNK

CPU_SCATTER_GROUPS, GPU_SCATTER_GROUPS = 4, 128


class Matrix(NamedTuple):
    """A contiguous matrix on the device."""

    span: Span
    rows: int
    columns: int
    dtype: np.dtype[Any]


def product(
    kernels: Kernels,
    factors: Sequence[Matrix],
    out: Matrix,
    transpose_a: bool,
    transpose_b: bool,
) -> Launch:
    """A third of `factors` is a row of biases."""
    a, b, *bias = factors
    kernel = kernels.get("matmul", [(out.rows, out.columns)])
    spans = a.span, b.span, factors[-1].span, out.span
    sizes = out.rows, a.rows if transpose_a else a.columns, out.columns
    a_steps = (1, a.columns) if transpose_a else (a.columns, 1)
    b_steps = (1, b.columns) if transpose_b else (b.columns, 1)
    groups = kernel.tiling.groups(out.rows, out.columns)
    return kernel.over(groups, *spans, len(bias), *sizes, *a_steps, *b_steps)


def elementwise(
    kernels: Kernels,
    formula: Formula,
    inputs: Sequence[Matrix],
    outputs: Sequence[Matrix],
    scalars: Span | None = None,
) -> Launch:
    """With `scalars`, the formula's own give way to those on the device."""
    ins = [f"in{k}" for k in range(len(inputs))]
    outs = [f"out{k}" for k in range(len(outputs))]
    declared = "".join(f", ARRAY(real, {name}), int {name}_row, int {name}_step" for name in ins)
    declared += "".join(f", ARRAY(real, {name})" for name in outs)
    reads = [f"{name}[{name}_at + i * {name}_row + j * {name}_step]" for name in ins]
    writes = [f"{name}[{name}_at + at]" for name in outs]
    _, rows, columns, _ = outputs[0]
    arguments: list[Span | int] = [rows * columns, columns]
    for matrix in inputs:
        arguments += [matrix.span, matrix.columns * (matrix.rows > 1), matrix.columns > 1]
    arguments += [matrix.span for matrix in outputs]
    if scalars is None:
        macros = formula_macros(formula, reads, writes)
    else:
        reads += [f"s[s_at + {k}]" for k in range(len(formula.scalars))]
        body = render(formula, reads, writes, "real")
        macros = {"SCALARS": ", ARRAY(const real, s)", "FORMULA": body}
        arguments.append(scalars)
    kernel = kernels.get("map", (), MATRICES=declared, **macros)
    values = formula.scalars if scalars is None else ()
    return kernel.over(-(-rows * columns // CHUNK), *arguments, scalars=values)


def reduction(kernels: Kernels, kind: Reduction, matrix: Matrix, axis: int, out: Matrix) -> Launch:
    """To one row (axis 0) or one column (axis 1)."""
    span, rows, columns, _ = matrix
    groups, *walk = (rows, columns, columns, 1) if axis else (columns, rows, 1, columns)
    return kernels.get("reduce").over(groups, span, out.span, *walk, kind == "max")


def gather(kernels: Kernels, source: Span, order: Span, out: Matrix) -> Launch:
    """Each row of `out` is the row of `source` that `order` gives."""
    flag = kernels.driver.allocate(1, np.int32)
    spans = source, order, out.span, flag, source  # the last stands for a scaling
    return kernels.get("gather").over(out.rows, *spans, out.columns, out.columns, True)


def gather_sum(kernels: Kernels, table: Matrix, ids: Matrix, out: Matrix) -> Launch:
    """The way forward through an embedding bag."""
    sizes = table.rows, table.columns, ids.columns
    return kernels.get("gather_sum").over(ids.rows, table.span, ids.span, out.span, *sizes)


def scatter_add(kernels: Kernels, ids: Matrix, values: Matrix, out: Matrix) -> Launch:
    """The gradient of its table."""
    groups = CPU_SCATTER_GROUPS if kernels.driver.is_cpu else GPU_SCATTER_GROUPS
    sizes = out.rows, out.columns, ids.columns, ids.rows, -(-out.rows // groups)
    return kernels.get("scatter_add").over(groups, ids.span, values.span, out.span, *sizes)
