"""How each column's cells may be written, as data for the exports that take raw rows.

A form is a regular expression, in what Python's and JavaScript's have in common, whose named groups
are the parts of a value. A cell that fits no form is an error there, and is never guessed at.
"""

import re
import sys
from collections.abc import Collection
from typing import Any

from nunn.errors import ConfigError
from nunn.tables.columns.column import Column
from nunn.tables.columns.schema import Schema
from nunn.tables.parsing import clocks, dates, levels, missing, numbers
from nunn.tables.parsing.variable import Writing

MAX_DAYS = 3e6  # up to the year 9999

_MINUS = "[-\u2212]"
_COMMA_OR_THOUSANDS = r"\D*[1-9]\d{0,2},\d{3}(?![\d.,])"
_DAY_OR_MONTH = r"0?(?P<either>[1-9]|1[0-2])[-/](?!0?(?P=either)\D)0?(?:[1-9]|1[0-2])[-/]"
_OFFSET = r"(?P<east>[-+]\d\d)(?::?(?P<east_minutes>\d\d))?"
_DIRECTIVES = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<year>\d\d)",
    "%m": r"(?P<month>\d\d?)",
    "%b": r"(?P<month>[a-z]{3})",
    "%B": r"(?P<month>[a-z]{3,9})",
    "%d": r"(?P<day>[0-3]?\d)",
    "%a": r"[a-z]{3}",
    "%A": r"[a-z]{6,9}",
    "%H": r"(?P<hour>[0-2]?\d)",
    "%I": r"(?P<hour>[01]?\d)",
    "%p": r"(?P<half>[ap])m",
    "%M": r"(?P<minute>[0-5]?\d)",
    "%S": r"(?P<second>[0-5]?\d)",
    "%S.%f": r"(?P<second>[0-5]?\d\.\d{1,6})",
    "%S,%f": r"(?P<second>[0-5]?\d,\d{1,6})",
    "%Z": "(?:UTC|GMT)",
    "%z": rf"(?P<zone>Z|{_OFFSET})",
}
_WANTED = {
    "number": "a number, written as in training",
    "boolean": "true or false",
    "date": "a date, as text such as 2024-12-31, with a zone if training's had one",
    "category": "one level, as text",
    "time": "a time of day, such as 14:35",
    "duration": "a duration, such as 1:02:03",
}


def _number_forms(writing: Writing) -> list[str]:
    """Training's decimal mark comes first."""
    sign = numbers.CURRENCY if not writing.unit else re.escape(writing.unit)
    # As in $12 and in 12 lbs. Only a currency may come before, and only % may not be left out.
    before = rf"(?:{sign})?\s*" if not writing.unit or numbers.is_currency(writing.unit) else ""
    after = {"%": "(?P<percent>%)", None: f"(?:(?P<percent>%)|{sign})?"}.get(
        writing.unit, f"(?:(?:{sign})(?:(?<=[a-z]{{2}})s)?)?"
    )
    forms = [r"(?P<whole>0+)(?:[.,]0*)?"]  # a zero needs no unit
    for mark in sorted(numbers.MARKS, key=lambda mark: mark != writing.way):
        digits = rf"(?=[.,]?\d){numbers.digits_pattern(mark)}\s*"
        certain = "" if writing.way else f"(?!{_COMMA_OR_THOUSANDS})"
        forms += [  # -$5, $-5, ($5) and (5)%
            rf"{certain}(?:(?P<minus>{_MINUS})|\+)?{before}{digits}{after}",
            rf"{certain}{before}(?:(?P<minus>{_MINUS})|\+){digits}{after}",
            rf"{certain}(?P<minus>\(){before}{digits}{after}\)",
            rf"{certain}(?P<minus>\(){before}{digits}\){after}",
        ]
    return forms


def _told_form(date_format: str) -> str:
    pieces = re.findall(r"%S[.,]%f|%.|.", date_format, re.DOTALL)
    for piece in pieces:
        if len(piece) > 1 and piece not in _DIRECTIVES:
            raise ConfigError(
                f"a script cannot read the {piece} of the date format '{date_format}': train on "
                "dates such as 2024-12-31, or export to C or ONNX, which take days"
            )
    texts = (r"\s+" if piece == " " else re.escape(piece) for piece in pieces)
    return "".join(map(_DIRECTIVES.get, pieces, texts))


def _date_forms(writing: Writing) -> list[str]:
    first, second = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
    if writing.way == "month first":
        first, second = second, first
    orders = [(first, second)]
    if not dates.order_of(writing.date_format):
        orders.append((second, first))
    certain = "" if writing.way else f"(?!{_DAY_OR_MONTH})"
    days = [
        *dates.ONE_ORDER,
        *(rf"{certain}{a}(?P<mark>[-/]){b}(?P=mark){dates.YEAR}" for a, b in orders),
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?",
    ]
    clock = rf"(?:[T, ]+{clocks.TIME} ?(?P<zone>Z|UTC|GMT|{_OFFSET})?)?"
    told = [_told_form(writing.date_format)] if writing.date_format else []
    return [*told, *(f"{dates.WEEKDAY}{day}{clock}" for day in days)]


def _forms(column: Column) -> list[str]:
    match column.kind:
        case "number":
            return _number_forms(column.writing)
        case "date":
            return _date_forms(column.writing)
        case "time":
            return [clocks.TIME]
        case _:
            return [clocks.DURATION]


def _wanted(column: Column) -> str:
    """For the error about a cell."""
    if column.writing.unit == "%":
        return "a percentage, as the text 12% or the number 0.12"
    if date_format := column.writing.date_format:
        return f"a date, as {date_format}"
    return _WANTED[column.kind]


def _numbers_below(column: Column) -> float:
    """A cell that is a number of a lesser size is taken as it is. Any other is read as text."""
    if column.kind == "date":  # days since 1970, unless it could be a date such as 240131
        return 0 if column.writing.date_format else MAX_DAYS
    if column.writing.unit == "%":  # a fraction, so 18 is a slip unless training had 1800%
        return 2 * max(1, abs(column.low or 0), abs(column.high or 0))
    return sys.float_info.max


def _place_among(forms: list[list[str]], own: list[str]) -> int:
    """A column's forms are added to the list, unless another column has the same."""
    if own not in forms:
        forms.append(own)
    return forms.index(own)


def _column(column: Column, told_gaps: Collection[str], forms: list[list[str]]) -> dict[str, Any]:
    described: dict[str, Any] = {"name": column.name, "kind": column.kind}
    described["wanted"] = _wanted(column)
    if column.kind == "category":
        texts = list(column.texts_of_levels(told_gaps).items())
        described["hash_seed"] = column.writing.hash_seed
        return described | {"levels": list(map(str, column.levels)), "texts": texts}
    if column.kind == "boolean":
        return described
    described["forms"] = _place_among(forms, _forms(column))
    if column.writing.unit:
        units = column.writing.other_units
        writings = [column.writing.model_copy(update={"unit": unit}) for unit in units]
        gap_forms = [form for writing in writings for form in _number_forms(writing)]
        described["gap_forms"] = _place_among(forms, [re.escape(column.writing.unit), *gap_forms])
    described["numbers_below"] = _numbers_below(column)
    if column.kind == "date":
        described["first_year"] = column.writing.first_year
        described["has_zones"] = column.writing.zone is not None
        described["east"] = dates.fixed_offset(column.writing.zone)
    return described


def described_cells(schema: Schema) -> dict[str, Any]:
    """All that a reader of raw rows needs, in what JSON can hold."""
    forms: list[list[str]] = []
    return {
        "columns": [_column(column, schema.gaps, forms) for column in schema.columns],
        "forms": forms,
        "booleans": list(levels.BOOLEAN_TEXTS.items()),
        "word_start": levels.WORD_START,
        "months": list(dates.MONTHS.items()),
        "plain_number": missing.PLAIN_NUMBER,
        "usual_gaps": sorted(missing.ANY_CASE),
        "number_gaps": sorted(missing.AMONG_NUMBERS),
        "told_gaps": sorted(map(missing.shortest_number, schema.gaps)),
    }
