"""A model as one C99 header, with no heap. Users' text appears only in escaped string literals."""

import re
import zlib
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formats.definitions import ARITHMETIC, FUNCTIONS, Definitions, Dialect
from nunn.formats.pipeline import Operations, Pipeline, TablePipeline
from nunn.formats.written import Written
from nunn.markup import render_code
from nunn.models.scores import MIN_PROBABILITY
from nunn.network.exported import Elementwise, Exported, RowSoftmax
from nunn.tables.columns.column_type import TextLookup
from nunn.tables.columns.schema import Schema
from nunn.tables.parsing.levels import ascii_lower

NUMBERS_A_LINE = 8
BLOCKS = (32, 4, 1)  # how many of a layer's outputs are summed at once, while so many are left
MISSING = -2  # in the table of levels, since some compilers refuse NAN in a static initialiser
MAX_AVR_BYTES = 60_000  # of weights, which leaves some of the 64 KB for other constants
CALL_BYTES = 256  # of the stack, for saved registers and the maths library

_FUNCTIONS = {**{name: name for name in FUNCTIONS}, "erf": "erf", "absolute": "fabs"}
_LACKING_ON_AVR = ("log1p", "expm1", "erf")
# Unlike fmax and fmin, these give NaN if either side is.
_CHOICES = {
    "maximum": "{0} < {1} || isnan({1}) ? {1} : {0}",
    "minimum": "{0} > {1} || isnan({1}) ? {1} : {0}",
    "if_less": "{0} < {1} ? {2} : {3}",
    "if_less_equal": "{0} <= {1} ? {2} : {3}",
    "if_equal": "{0} <= {1} && {0} >= {1} ? {2} : {3}",
}


def _digits(value: Any) -> str:
    """As few as give the number back. Unlike `str`, this ignores NumPy's print options."""
    if value == 0 or 1e-4 <= abs(value) < 1e16:
        return np.format_float_positional(value, trim="0")
    return np.format_float_scientific(value, trim="-")


class Real(NamedTuple):
    """One of C's floating types."""

    name: str
    dtype: str
    suffix: str  # of its literals, and of its functions in math.h
    prefix: str = ""  # of the header's macros

    def __str__(self) -> str:
        return self.name

    def number(self, value: float) -> str:
        """A bound beyond its range becomes its largest number."""
        if np.isnan(value):
            return f"({self})NAN"
        largest = float(np.finfo(self.dtype).max)
        return _digits(np.dtype(self.dtype).type(min(max(value, -largest), largest))) + self.suffix

    @property
    def dialect(self) -> Dialect:
        calls = {name: f"{own}{self.suffix}({{0}})" for name, own in _FUNCTIONS.items()}
        for name in _LACKING_ON_AVR:
            calls[name] = f"{self.prefix}_MATH({name}{self.suffix})({{0}})"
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
    texts = [f"{_digits(v)}{real.suffix}," if real else f"{v}," for v in values.flat]
    starts = range(0, len(texts), NUMBERS_A_LINE)
    return "\n".join("".join(texts[start : start + NUMBERS_A_LINE]) for start in starts)


def _read(name: str, kind: object, element: str) -> str:
    """An expression for an element of a constant array, which may lie in flash memory."""
    return f"{name.upper()}_READ({kind}, {element})"


def _element(name: str, define: Definitions, array: str) -> str:
    """Element k of an array that `define` has named."""
    return _read(name, _type_of(define.arrays[array]), f"{array}[k]")


def _prefix(stem: str) -> str:
    """A C name from a file's. One that is in another script is told apart by its checksum."""
    name = re.sub(r"[^0-9A-Za-z]+", "_", stem).strip("_").lower()
    if not (stem.isascii() or re.search("[a-z]", name)):
        return f"model_{zlib.crc32(stem.encode(errors='replace')):08x}"
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _level_entries(lookup: TextLookup) -> list[tuple[str, int, bool]]:
    """Each text of a category, with its level's number or MISSING, and whether any case matches."""
    exact, folded, _ = lookup
    in_any_case = {text for text, k in exact.items() if folded.get(ascii_lower(text), -1) == k}
    covered = set(map(ascii_lower, in_any_case))
    entries = [(text, k, text in in_any_case) for text, k in exact.items()]
    entries += [(text, k, True) for text, k in folded.items() if text not in covered]
    return [(text, MISSING if k is None else k, is_any) for text, k, is_any in entries]


def _table_inputs(schema: Schema) -> dict[str, Any]:
    """The inputs' names and all the categories' texts, for the template."""
    lookups = [
        column.type.text_lookup(schema.gaps, has_missing=column.has_missing)
        or TextLookup({}, {}, None)
        for column in schema.encoder.owners
    ]
    by_input = list(map(_level_entries, lookups))
    seeds = [-1 if lookup.hash_seed is None else lookup.hash_seed for lookup in lookups]
    return {
        "input_names": [name for column in schema.columns for name in column.part_names],
        "hash_seeds": seeds,
        "has_hashes": max(seeds) >= 0,
        "first_levels": list(accumulate(map(len, by_input), initial=0)),
        "levels": [entry for own in by_input for entry in own],
        "missing": MISSING,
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
    real, wide = (each._replace(prefix=name.upper()) for each in (real, wide))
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
        "least_probability": MIN_PROBABILITY,
        "define": define,
        "in_blocks": _in_blocks,
        "literal": _literal,
        "type_of": _type_of,
        "lines_of": _lines_of,
        "read": partial(_read, name),
        "element": partial(_element, name, define),
        "max_avr_bytes": MAX_AVR_BYTES,
        "lacking_on_avr": _LACKING_ON_AVR,
        **(_table_inputs(pipeline.schema) if isinstance(pipeline, TablePipeline) else {}),
    }
    is_table = isinstance(pipeline, TablePipeline)
    body = render_code("c/body.h", is_table=is_table, **values)
    # Two models whose names come out alike then fail to compile, where one would pass for both.
    guard = f"{name.upper()}_NUNN_{zlib.crc32(body.encode()):08X}_H"
    types = {real.name, *(function.dialect for function in define.functions)}
    checks = {"is_table": is_table, "has_doubles": "double" in types}
    text = render_code("c/header.h", name=name, guard=guard, body=body, **checks)
    stack_bytes = _stack_bytes(pipeline, scratch, real, wide)
    return Written(text.encode(), define.array_bytes, stack_bytes, f"{name}_predict")
