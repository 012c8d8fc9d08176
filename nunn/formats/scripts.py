"""A model as one JavaScript module, or as one Python file. Users' text appears only as data."""

import base64
import inspect
import json
import math
import pprint
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.formats.definitions import ARITHMETIC, FUNCTIONS, Definitions, Dialect
from nunn.formats.exported_model import ExportedModel
from nunn.formats.written import Written
from nunn.graph.gather_sum import GatherSum
from nunn.graph.graph import Node
from nunn.graph.hash_lookup import HashLookup
from nunn.graph.operations import Affine, Elementwise, Embed, Gather, Interpolate, Scatter, Sum
from nunn.markup import render_code
from nunn.tables.columns.schema import Schema
from nunn.tables.parsing import dates, levels, missing
from nunn.tables.parsing.characters import character_table
from nunn.tables.parsing.murmur import murmur
from nunn.tables.parsing.tokens import MAX_CHARACTERS, hash_tokens, missing_tokens

JAVASCRIPT = Dialect(
    "javascript",
    {
        **ARITHMETIC,
        **{name: f"Math.{name}({{0}})" for name in FUNCTIONS},
        "erf": "erf({0})",
        "absolute": "Math.abs({0})",
        "maximum": "Math.max({0}, {1})",
        "minimum": "Math.min({0}, {1})",
        "remainder": "{0} % {1}",
        "if_less": "{0} < {1} ? {2} : {3}",
        "if_less_equal": "{0} <= {1} ? {2} : {3}",
        "if_equal": "{0} === {1} ? {2} : {3}",
    },
    json.dumps,  # which also writes NaN and Infinity as JavaScript does
)
PYTHON = Dialect(
    "python",
    {
        **ARITHMETIC,
        **{name: f"np.{name}({{0}})" for name in (*FUNCTIONS, "absolute")},
        "erf": "np.vectorize(math.erf, otypes=[float])({0})",
        "maximum": "np.maximum({0}, {1})",
        "minimum": "np.minimum({0}, {1})",
        "remainder": "np.fmod({0}, {1})",
        "if_less": "np.where({0} < {1}, {2}, {3})",
        "if_less_equal": "np.where({0} <= {1}, {2}, {3})",
        "if_equal": "np.where({0} == {1}, {2}, {3})",
    },
    lambda value: repr(value) if math.isfinite(value) else f"float('{value}')",
)


def _base64_of(values: Array) -> str:
    return base64.b64encode(values.astype(values.dtype.newbyteorder("<")).tobytes()).decode()


def _javascript_literal(value: Any) -> str:
    """JSON with no `<`, so that it cannot end a page's script."""
    return json.dumps(value).replace("<", r"\u003c")


def _python_literal(value: Any) -> str:
    return pprint.pformat(value, width=100, compact=True, sort_dicts=False)


def _in_javascript(pattern: str) -> str:
    """A Python regular expression, with its named groups as JavaScript writes them."""
    return re.sub(r"\(\?P=(\w+)\)", r"\\k<\1>", pattern.replace("(?P<", "(?<"))


def _described_cells(schema: Schema) -> dict[str, Any]:
    """All that a script needs to parse raw rows, in what JSON can hold.

    A form is a regular expression whose named groups are the parts of a value. A cell that fits no
    form is an error there, and is never guessed at.
    """
    forms: list[list[str]] = []  # that the columns refer to by number, since many have the same
    columns = []
    for column in schema.columns:
        parser = column.type.script_parser(schema.gaps, has_missing=column.has_missing)
        for key in sorted(parser.keys() & {"forms", "missing_forms"}):
            if parser[key] not in forms:
                forms.append(parser[key])
            parser[key] = forms.index(parser[key])
        columns.append({"name": column.name, "wanted": column.type.expected} | parser)
    return {
        "columns": columns,
        "forms": forms,
        "booleans": list(levels.BOOLEAN_TEXTS.items()),
        "word_start": levels.WORD_START,
        "months": list(dates.MONTHS.items()),
        "plain_number": missing.PLAIN_NUMBER,
        "usual_markers": sorted(missing.ANY_CASE),
        "number_markers": sorted(missing.AMONG_NUMBERS),
        "user_markers": sorted(map(missing.shortest_number, schema.gaps)),
    }


def _call(node: Node, inputs: list[str], define: Definitions, dialect: Dialect, dtype: str) -> str:
    """The expression for a node. Both languages have a function for each kind of operation."""
    array, arguments = define.array, list(inputs)
    match node.operation:
        case Gather(positions):
            arguments.append(array("positions", positions))
        case Scatter(by_input):
            arguments = [f"[{', '.join(inputs)}]", array("positions", np.concatenate(by_input))]
        case Sum(width):
            arguments.append(str(width))
        case Elementwise(formula, vectors):
            settings = [array("settings", vector) for vector in vectors]
            arguments = [define.formula(formula, dialect), *inputs, *settings]
        case Interpolate(knots) as operation:
            arguments += [array("knots", np.concatenate(knots)), array("starts", operation.starts)]
        case HashLookup(multipliers) as lookup:
            arguments += [array("multipliers", multipliers), array("starts", lookup.starts)]
            arguments += [*map(array, ("hashes", "rows"), lookup.joined)]
        case GatherSum(table):
            arguments += [array("tables", table, dtype), str(table.shape[1])]
        case Affine(weights, bias):
            arguments += [array("weights", weights), array("biases", bias)]
        case Embed(factors, all_tables):
            arguments.append(array("factors", factors))
            for tables in all_tables:
                rows = f"{array('tables', tables.rows, dtype)}, {tables.rows.shape[1]}"
                places = f"{array('inputs', tables.inputs)}, {array('lasts', tables.counts)}"
                arguments.append(f"[{rows}, {places}, {int(tables.are_ranks)}]")
    return f"_{node.operation.kind}({', '.join(arguments)})"


def _assignments(
    model: ExportedModel, define: Definitions, dialect: Dialect
) -> list[tuple[str, str]]:
    """A variable and an expression for each node. The input is x0, and the last one is the output.

    The variable of a spent node is used again, so that its memory is freed.
    """
    graph = model.in_dtype("float64").graph
    numbers = {graph.inputs[0]: 0}
    assignments = []
    for node in graph.nodes[1:]:
        call = _call(
            node, [f"x{numbers[each]}" for each in node.inputs], define, dialect, model.dtype
        )
        for each in graph.spent[node]:
            del numbers[each]
        numbers[node] = min(set(range(len(numbers) + 1)) - set(numbers.values()))
        assignments.append((f"x{numbers[node]}", call))
    return assignments


def _script(
    template: str,
    model: ExportedModel,
    dialect: Dialect,
    literal: Callable[[Any], str],
    pattern: Callable[[str], str],
) -> Written:
    cells = model.schema and _described_cells(model.schema)
    if cells:
        cells["forms"] = [list(map(pattern, own)) for own in cells["forms"]]
    define = Definitions("_")
    parsers = {column["parser"] for column in cells["columns"]} if cells else set()
    characters = []
    if cells and model.schema and "text" in parsers:
        cells["missing_tokens"] = missing_tokens(model.schema.gaps)
        cells["max_characters"] = MAX_CHARACTERS
        characters = [define.array("characters", each, "int32") for each in character_table()]
    text = render_code(
        template,
        model=model,
        assignments=_assignments(model, define, dialect),
        cells=cells,
        has_hashes=cells and any(each.get("hash_seed") is not None for each in cells["columns"]),
        kinds={node.operation.kind for node in model.graph.nodes},
        define=define,
        literal=literal,
        parsers=parsers,
        characters=characters,
        tokens_source=inspect.getsource(hash_tokens),
        murmur_source=inspect.getsource(murmur),
        base64_of=_base64_of,
    )
    return Written(text.encode(), define.array_bytes)


def javascript_module(model: ExportedModel) -> Written:
    """A module that imports nothing."""
    return _script("javascript/model.mjs", model, JAVASCRIPT, _javascript_literal, _in_javascript)


def python_file(model: ExportedModel) -> Written:
    """A file that needs only NumPy."""
    return _script("python/model.py", model, PYTHON, _python_literal, str)
