"""A model as one JavaScript module, or as one Python file. Users' text appears only as data."""

import base64
import inspect
import json
import math
import pprint
import re
from collections.abc import Callable
from typing import Any

from nunn.backend import Array
from nunn.formats.definitions import ARITHMETIC, FUNCTIONS, Definitions, Dialect
from nunn.formats.pipeline import Pipeline, TablePipeline
from nunn.formats.written import Written
from nunn.markup import render_code
from nunn.models.scores import MIN_PROBABILITY
from nunn.tables.columns.schema import Schema
from nunn.tables.parsing import dates, levels, missing
from nunn.tables.parsing.murmur import murmur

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
    """With no `<`, so that it cannot end a page's script."""
    return json.dumps(value).replace("<", r"\u003c")


def _python_literal(value: Any) -> str:
    return pprint.pformat(value, width=100, compact=True, sort_dicts=False)


def _in_javascript(pattern: str) -> str:
    """It writes named groups in another way."""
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


def _script(
    template: str,
    pipeline: Pipeline,
    dialect: Dialect,
    literal: Callable[[Any], str],
    cells: dict[str, Any] | None,
) -> Written:
    define = Definitions()
    text = render_code(
        template,
        model=pipeline,
        cells=cells,
        has_hashes=cells and any(each.get("hash_seed") is not None for each in cells["columns"]),
        kinds={operation.kind for network in pipeline.networks for operation in network},
        least_probability=MIN_PROBABILITY,
        define=define,
        dialect=dialect,
        literal=literal,
        murmur_source=inspect.getsource(murmur),
        base64_of=_base64_of,
    )
    return Written(text.encode(), define.array_bytes)


def javascript_module(pipeline: Pipeline) -> Written:
    """It imports nothing."""
    cells = None
    if isinstance(pipeline, TablePipeline):
        cells = _described_cells(pipeline.schema)
        cells["forms"] = [list(map(_in_javascript, own)) for own in cells["forms"]]
    return _script("javascript/model.mjs", pipeline, JAVASCRIPT, _javascript_literal, cells)


def python_file(pipeline: Pipeline) -> Written:
    """It needs only NumPy."""
    cells = _described_cells(pipeline.schema) if isinstance(pipeline, TablePipeline) else None
    return _script("python/model.py", pipeline, PYTHON, _python_literal, cells)
