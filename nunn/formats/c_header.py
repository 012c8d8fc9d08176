"""A model as one C99 header, with no heap. Users' text appears only in escaped string literals."""

import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from nunn.errors import ConfigError
from nunn.formats.c_statements import BLOCKS, Statements
from nunn.formats.c_types import LACKING_ON_AVR, lines_of, read_constant, type_of
from nunn.formats.definitions import Definitions
from nunn.formats.exported_model import ExportedModel
from nunn.formats.quantizing import QuantizedAffine
from nunn.formats.written import Written
from nunn.graph.operations import Affine
from nunn.markup import render_code
from nunn.tables.columns.column import Column
from nunn.tables.columns.column_type import TextLookup
from nunn.tables.columns.schema import Schema
from nunn.tables.parsing.characters import character_table
from nunn.tables.parsing.levels import ascii_lower
from nunn.tables.parsing.tokens import MAX_CHARACTERS, missing_tokens

MISSING = -2  # in the table of levels, since some compilers refuse NAN in a static initialiser
MAX_AVR_BYTES = 60_000  # of weights, which leaves some of the 64 KB for other constants
CALL_BYTES = 256  # of the stack, for saved registers and the maths library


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


def _prefix(stem: str) -> str:
    """A C name from a file's. One that is in another script is told apart by its checksum."""
    name = re.sub(r"[^0-9A-Za-z]+", "_", stem).strip("_").lower()
    if not (stem.isascii() or re.search("[a-z]", name)):
        return f"model_{zlib.crc32(stem.encode(errors='replace')):08x}"
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _level_entries(lookup: TextLookup) -> list[tuple[str, int, bool]]:
    """Each text of a category, with its level's number or MISSING, and whether any case matches."""
    exact, folded, seed = lookup
    in_any_case = {text for text, k in exact.items() if folded.get(ascii_lower(text), -1) == k}
    covered = set(map(ascii_lower, in_any_case))
    entries = [(text, k, text in in_any_case) for text, k in exact.items()]
    entries += [(text, k, True) for text, k in folded.items() if text not in covered]
    if seed is not None:
        entries.sort()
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
        "first_inputs": {column.name: first for column, first in _first_inputs(schema)},
        "hash_seeds": seeds,
        "has_hashes": max(seeds) >= 0,
        "first_levels": list(accumulate(map(len, by_input), initial=0)),
        "levels": [entry for own in by_input for entry in own],
        "missing": MISSING,
    }


def _first_inputs(schema: Schema) -> Iterator[tuple[Column, int]]:
    return zip(schema.columns, schema.encoder.first_values.tolist(), strict=True)


def _text_inputs(schema: Schema, define: Definitions) -> dict[str, Any]:
    """What the template needs to hash the cells of text columns."""
    tokenizers = {k: own for column, k in _first_inputs(schema) if (own := column.type.tokenizer)}
    if not tokenizers:
        return {"tokenizers": {}}
    starts, roles, shifts = character_table()
    characters = {
        "count": len(starts),
        "starts": define.array("starts", starts, "int32"),
        "roles": define.array("roles", roles, "int8"),
        "shifts": define.array("shifts", shifts, "int32"),
    }
    return {
        "tokenizers": tokenizers,
        "characters": characters,
        "max_characters": MAX_CHARACTERS,
        "missing_tokens": missing_tokens(schema.gaps),
    }


def header(model: ExportedModel, stem: str) -> Written:
    """The header. Its names start with `stem`, so that several models can share a program."""
    name, graph, schema = _prefix(stem), model.graph, model.schema
    define = Definitions(f"{name}_")
    statements = Statements(graph, name, define)
    scratch = {type_of(np.empty(0, dtype)): size for dtype, size in statements.scratch.items()}
    layers = [node for node in graph.nodes if isinstance(node.operation, Affine | QuantizedAffine)]
    real = statements.reals[layers[0].dtype]  # of the networks
    body = render_code(
        "c/body.h",
        name=name,
        model=model,
        real=real,
        wide=statements.reals[graph.output.dtype],  # of the inputs, the encoding and the outputs
        statements=statements.lines,
        kinds={node.operation.kind for node in graph.nodes},
        scratch=scratch,
        blocks=BLOCKS,
        define=define,
        literal=_literal,
        type_of=type_of,
        lines_of=lines_of,
        read=partial(read_constant, name),
        max_avr_bytes=MAX_AVR_BYTES,
        lacking_on_avr=LACKING_ON_AVR,
        **(_table_inputs(schema) | _text_inputs(schema, define) if schema else {}),
    )
    # Two models whose names come out alike then fail to compile, where one would pass for both.
    guard = f"{name.upper()}_NUNN_{zlib.crc32(body.encode()):08X}_H"
    has_doubles = any(node.dtype == "float64" for node in graph.nodes)
    checks = {"is_table": model.schema is not None, "has_doubles": has_doubles}
    text = render_code("c/header.h", name=name, guard=guard, body=body, **checks)
    arrays = [*statements.scratch.items(), (real.dtype, BLOCKS[0])]
    stack_bytes = CALL_BYTES + sum(size * np.dtype(dtype).itemsize for dtype, size in arrays)
    return Written(text.encode(), define.array_bytes, stack_bytes, f"{name}_predict")
