"""A model as one C99 header, with no heap. Users' text appears only in escaped string literals."""

import re
import zlib
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formats.definitions import ARITHMETIC, FUNCTIONS, Definitions, Dialect
from nunn.formats.pipeline import Operations, Pipeline, TablePipeline
from nunn.formats.written import Written
from nunn.markup import render_code
from nunn.models.scores import LEAST_PROBABILITY
from nunn.network.exported import Elementwise, Exported, RowSoftmax
from nunn.tables.schema import Schema

NUMBERS_A_LINE = 8
BLOCKS = (32, 4, 1)  # how many of a layer's outputs are summed at once, while so many are left
CALL_BYTES = 256  # of the stack, for saved registers and the maths library

_FUNCTIONS = {**{name: name for name in FUNCTIONS}, "erf": "erf", "absolute": "fabs"}
# Unlike fmax and fmin, these give NaN if either side is.
_CHOICES = {
    "maximum": "{0} < {1} || isnan({1}) ? {1} : {0}",
    "minimum": "{0} > {1} || isnan({1}) ? {1} : {0}",
    "if_less": "{0} < {1} ? {2} : {3}",
    "if_less_equal": "{0} <= {1} ? {2} : {3}",
    "if_equal": "{0} <= {1} && {0} >= {1} ? {2} : {3}",
}


class Real(NamedTuple):
    """One of C's floating types."""

    name: str
    dtype: str
    suffix: str  # of its literals, and of its functions in math.h

    def __str__(self) -> str:
        return self.name

    def number(self, value: float) -> str:
        """A bound beyond its range becomes its largest number."""
        if np.isnan(value):
            return f"({self})NAN"
        largest = float(np.finfo(self.dtype).max)
        return f"{np.dtype(self.dtype).type(min(max(value, -largest), largest))!s}{self.suffix}"

    @property
    def dialect(self) -> Dialect:
        calls = {name: f"{own}{self.suffix}({{0}})" for name, own in _FUNCTIONS.items()}
        calls["remainder"] = f"fmod{self.suffix}({{0}}, {{1}})"
        return Dialect(self.name, ARITHMETIC | _CHOICES | calls, self.number)


REALS = {"float32": Real("float", "float32", "f"), "float64": Real("double", "float64", "")}


class Step(NamedTuple):
    """An operation of a network, and the arrays that it reads and writes."""

    operation: Exported
    source: str
    target: str
    inputs: int
    outputs: int


def _steps(operations: Operations, inputs: int) -> list[Step]:
    """From `x`, which is only read, through `a` and `b` in turn."""
    steps = []
    source = "x"
    for operation in operations:
        is_in_place = source != "x" and isinstance(operation, Elementwise | RowSoftmax)
        target = source if is_in_place else "b" if source == "a" else "a"
        steps.append(Step(operation, source, target, inputs, operation.outputs(inputs)))
        source, inputs = target, steps[-1].outputs
    return steps


def _in_blocks(weights: Array) -> Array:
    """Each block of outputs as [inputs, its outputs], so that a layer reads straight through."""
    blocks = []
    for size in BLOCKS:
        whole = len(weights) // size * size
        blocks.append(weights[:whole].reshape(-1, size, weights.shape[1]).mT.ravel())
        weights = weights[whole:]
    return np.concatenate(blocks)


def _literal(text: object) -> str:
    """Octal escapes leave no quote, trigraph or comment mark."""
    data = str(text).encode(errors="replace")
    if b"\0" in data:
        raise ConfigError(
            f"a C string cannot hold the null character in {text!r:.60}: remove it from the data "
            "and train again, or export to another format"
        )
    escaped = re.sub(rb"[^\w .,:=()-]", lambda byte: b"\\%03o" % ord(byte[0]), data)
    return f'"{escaped.decode()}"'


def _type_of(values: Array) -> str:
    return str(REALS.get(values.dtype.name, f"{values.dtype.name}_t"))


def _lines_of(values: Array) -> str:
    real = REALS.get(values.dtype.name)
    suffix = real.suffix if real else ""
    texts = [f"{v!s}{suffix}," if v == v else f"({real})NAN," for v in values.flat]
    starts = range(0, len(texts), NUMBERS_A_LINE)
    return "\n".join("".join(texts[start : start + NUMBERS_A_LINE]) for start in starts)


def _prefix(stem: str) -> str:
    """A C name from a file's. One that is in another script is told apart by its checksum."""
    name = re.sub(r"[^0-9A-Za-z]+", "_", stem).strip("_").lower()
    if not (stem.isascii() or re.search("[a-z]", name)):
        return f"model_{zlib.crc32(stem.encode(errors='replace')):08x}"
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _levels(schema: Schema) -> dict[str, Any]:
    """All the categories' texts, column after column."""
    by_column = [column.texts_of_levels(schema.gaps) for column in schema.columns]
    seeds = [column.writing.hash_seed for column in schema.columns]
    return {
        "hash_seeds": [-1 if seed is None else seed for seed in seeds],
        "first_levels": list(accumulate(map(len, by_column), initial=0)),
        "levels": [pair for own in by_column for pair in own.items()],
    }


def _scratch(networks: list[list[Step]]) -> dict[str, int]:
    """The length of each array that the networks work in."""
    steps = [step for network in networks for step in network]
    sizes = {name: max((s.outputs for s in steps if s.target == name), default=0) for name in "ab"}
    rounded = (step.inputs for step in steps if step.operation.kind == "whole_affine")
    return sizes | {"whole": max(rounded, default=0)}


def _stack_bytes(pipeline: Pipeline, scratch: dict[str, int], real: Real, wide: Real) -> int:
    reals = scratch["a"] + scratch["b"] + BLOCKS[0]
    wides = 0
    if isinstance(pipeline, TablePipeline):
        reals += pipeline.schema.encoder.width
        wides = 2 * pipeline.inputs + pipeline.outputs
    arrays = reals * np.dtype(real.dtype).itemsize + wides * np.dtype(wide.dtype).itemsize
    return arrays + 2 * scratch["whole"] + CALL_BYTES


def header(pipeline: Pipeline, stem: str, *, is_float32: bool) -> Written:
    """Its names start with `stem`, so that several models can share a program."""
    name = _prefix(stem)
    real = REALS["float32" if is_float32 else pipeline.dtype]  # of the networks
    wide = REALS["float32" if is_float32 else "float64"]  # of scalings and encodings
    networks = [_steps(operations, pipeline.network_inputs) for operations in pipeline.networks]
    scratch = _scratch(networks)
    define = Definitions(f"{name}_")
    values = {
        "name": name,
        "model": pipeline,
        "real": real,
        "wide": wide,
        "networks": networks,
        "kinds": {step.operation.kind for network in networks for step in network},
        "scratch": scratch,
        "blocks": BLOCKS,
        "least_probability": LEAST_PROBABILITY,
        "define": define,
        "in_blocks": _in_blocks,
        "literal": _literal,
        "type_of": _type_of,
        "lines_of": _lines_of,
        **(_levels(pipeline.schema) if isinstance(pipeline, TablePipeline) else {}),
    }
    body = render_code("c/body.h", is_table=isinstance(pipeline, TablePipeline), **values)
    # Two models whose names come out alike then fail to compile, where one would pass for both.
    guard = f"{name.upper()}_NUNN_{zlib.crc32(body.encode()):08X}_H"
    text = render_code("c/header.h", name=name, guard=guard, body=body)
    stack_bytes = _stack_bytes(pipeline, scratch, real, wide)
    return Written(text.encode(), define.array_bytes, stack_bytes, f"{name}_predict")
