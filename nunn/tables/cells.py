"""Reading cells as people write them: numbers, booleans, categories and gaps."""

import re
from collections.abc import Iterable
from unicodedata import normalize

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.tables.table import Table

GAPS = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?"}
NUMBER_GAPS = GAPS | {"none", "-", "--", "\u2013", "\u2014", "."}  # these could be real categories
BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

_DECORATION = str.maketrans({"\u2212": "-", **dict.fromkeys("$€£¥")})
_NUMBERS = {
    mark: re.compile(
        (
            rf"(?=.*\d)[+-]?([1-9]\d{{0,2}}([{groups} '\u00a0\u202f]\d{{3}})+|"
            rf"\d*)(\{mark}\d*)?(e[+-]?\d+)?"
        ),
        re.IGNORECASE | re.ASCII,
    )
    for mark, groups in [(".", ","), (",", ".")]
}


def distinct(cells: Array) -> tuple[list[str], Array]:
    """The different cells as text, in order of appearance, and each row's place among them."""
    places: dict[object, int] = {}
    values = cells.tolist()
    if cells.dtype.kind == "f":
        values = ["" if value != value else value for value in values]
    numbers = np.array([places.setdefault(value, len(places)) for value in values], np.int64)
    return [str(value) for value in places], numbers


def category_key(text: str) -> str:
    """Categories match whatever their case and spacing, and 03 and 3.0 are 3. A gap is ""."""
    key = " ".join(normalize("NFKC", text).casefold().split())
    return "" if key in GAPS else re.sub(r"^(-?)0*(\d+)([.,]0)?$", r"\1\2", key)


def _number(text: str, mark: str) -> float | None:
    text = text.translate(_DECORATION).strip()
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = f"-{text[1:-1]}"
    if len(text) > 400 or not _NUMBERS[mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", ".")) / scale


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The marks that some cell can only be read with."""
    readings = (
        {m for m in ".," if _number(t, m) is not None} for t in texts if "." in t or "," in t
    )
    return {mark for marks in readings if len(marks) == 1 for mark in marks}


def _parse(table: Table, name: str) -> tuple[Array, Array]:
    """A text column as numbers, and which rows hold something else."""
    texts, places = distinct(table[name])
    marks = decimal_marks(texts)
    mark = marks.pop() if len(marks) == 1 else table.decimal
    values = [
        np.nan if text.casefold() in NUMBER_GAPS else _number(text, mark or ".") for text in texts
    ]
    unreadable = np.array([value is None for value in values])
    if mark is None and unreadable.mean() < 0.5:
        for place, text in enumerate(texts):
            if re.search("[.,]", text) and not unreadable[place]:
                raise DataError(
                    f"{table.cell(name, int((places == place).argmax()))}, "
                    "and nothing shows whether "
                    "that is a decimal mark or separates thousands: say which with --decimal"
                )
    return np.array(values, np.float64)[places], unreadable[places]


def try_numbers(table: Table, name: str) -> tuple[Array, Array]:
    """A column as float64, with NaN for a gap, and which rows hold something that is no number."""
    cells = table[name]
    if cells.dtype.kind != "T":
        return cells.astype(np.float64), np.zeros(len(cells), bool)
    if table.decimal == "." and not (np.strings.find(cells, "_") >= 0).any():
        try:  # the usual column needs no closer look
            plain = np.where((cells == "") | (cells == "NA"), "nan", cells).astype(np.float64)
        except ValueError:
            pass
        else:
            return plain, np.zeros(len(cells), bool)
    return _parse(table, name)


def numbers(table: Table, name: str) -> Array:
    """A column that must hold finite numbers, with NaN for a gap."""
    values, unreadable = try_numbers(table, name)
    wrong = unreadable | np.isinf(values)
    if wrong.any():
        raise DataError(
            f"{table.cell(name, int(wrong.argmax()))}, which is not a finite number: correct or "
            "empty the cell, or train with this column set to 'category' or 'ignore'"
        )
    return values


def booleans(table: Table, name: str) -> Array:
    """A column as 0 and 1, with NaN for a gap."""
    texts, places = distinct(table[name])
    known = {**BOOLEANS, "": np.nan, "1": 1, "t": 1, "y": 1, "0": 0, "f": 0, "n": 0}
    values = np.array([known.get(category_key(text), np.inf) for text in texts])[places]
    if np.isinf(values).any():
        row = int(np.isinf(values).argmax())
        raise DataError(f"{table.cell(name, row)}: write true or false, or leave the cell empty")
    return np.asarray(values)
