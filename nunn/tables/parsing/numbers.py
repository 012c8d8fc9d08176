"""Numbers as people write them: with either decimal mark, thousands, a currency or a unit."""

import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.tables.parsing.cells import TEXT, Cells
from nunn.tables.parsing.missing import is_missing_quantity, is_user_marker
from nunn.tables.parsing.readings import MISSING, UNREADABLE, Readings

MARKS = (".", ",")
LONGEST = 400

CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|Rs\.?"
_LETTER = r"[^\W\d_]"
# As in kg, °C, sq ft, kg/m^2 and L/100km.
_UNIT = rf"(?:[°‰]|{_LETTER})(?:{_LETTER}|[°/.^·]| (?={_LETTER})|(?<=/)\d+|[23](?!\d)){{0,15}}"
_DECORATED = re.compile(
    rf"(?P<sign>[-+]?)(?P<currency>{CURRENCY})?\s*"
    r"(?P<digits>[-+]?[.,]?[0-9](?:[0-9.,' \u00a0\u202f]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?)"
    rf"\s*(?P<unit>%|{CURRENCY}|{_UNIT})?"
)
_WITHOUT_GROUPS = {
    ".": str.maketrans("", "", ", '\u00a0\u202f"),
    ",": str.maketrans(",", ".", ". '\u00a0\u202f"),
}
_ONE_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def digits_pattern(mark: str) -> str:
    """A number with that decimal mark and no sign. Its digits may be in groups, as in India too."""
    between = f"[{',' if mark == '.' else '.'} '\u00a0\u202f]"
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{between}\d{{3}})+|(?:,\d\d)+,\d{{3}})"
    return rf"(?P<whole>{grouped}|\d*)(?:\{mark}(?P<fraction>\d*))?(?:[eE](?P<exponent>[-+]?\d+))?"


_DIGITS = {mark: re.compile(f"[-+]?{digits_pattern(mark)}") for mark in MARKS}


class Numbers(NamedTuple):
    """Some cells' values. `units` has the unit of each, by its place, unless it has none."""

    readings: Readings
    units: dict[int, str]

    def in_other_units(self, unit: str | None) -> Array:
        """A mask of the values that cannot be taken for numbers in training's unit."""
        values = self.readings.preferring()
        # Beside 2.5%, a bare 0.5 could be half of one percent, or fifty.
        wrong = np.isfinite(values) & (values != 0) & (unit == "%")
        for place, own in self.units.items():
            is_admitted = (is_currency(own) and not unit) or (own == "%" and unit is None)
            wrong[place] = own != unit and not is_admitted
        return np.asarray(wrong)


def is_currency(unit: str) -> bool:
    """Whether a unit is a currency's sign."""
    return bool(re.fullmatch(CURRENCY, unit))


def read_numbers(cells: Cells, markers: Collection[str]) -> Numbers:
    """The values under a decimal point, and under a decimal comma."""
    units: dict[int, str] = {}
    if cells.values.dtype.kind in "fiub":
        numbers = cells.values.astype(np.float64)
        readings = Readings(MARKS, numbers, numbers)
    else:
        found: Array = np.full((2, len(cells.values)), UNREADABLE)
        values = cells.values if cells.values.dtype == TEXT else cells.objects()
        is_read = _read_plain(values, found)
        for place in np.flatnonzero(~is_read).tolist():
            found[0, place], found[1, place], unit = _read_one(values[place], markers)
            if unit:
                units[place] = unit
        readings = Readings(MARKS, *found)
    if markers:
        is_missing = _find_user_markers(cells, readings, markers)
        readings.first[is_missing] = readings.second[is_missing] = MISSING
        units = {place: unit for place, unit in units.items() if not is_missing[place]}
    return Numbers(readings, units)


def marker_numbers(markers: Collection[str]) -> list[float]:
    """The number that each of the user's missing-value markers stands for, or NaN."""
    return [next(filter(np.isfinite, _read_text(marker)[:2]), MISSING) for marker in markers]


def _find_user_markers(cells: Cells, readings: Readings, markers: Collection[str]) -> Array:
    """A mask of the user's missing-value markers. They match by value, unless ambiguous."""
    precision = cells.values.dtype if cells.values.dtype.kind == "f" else np.dtype(float)
    values = readings.preferring()
    with np.errstate(over="ignore"):
        codes = np.array(marker_numbers(markers)).astype(precision)
    is_missing = np.isin(values, codes) & np.isfinite(values)
    for place in np.flatnonzero(readings.ambiguous() | np.isinf(values)).tolist():
        is_missing[place] = is_user_marker(str(cells.values[place]), markers)
    return is_missing


def _read_plain(values: Any, found: Array) -> Array:
    """Reads at once the texts that have only digits, a sign and a mark. Says which those are."""
    is_read = np.zeros(len(values), bool)
    if not isinstance(values, np.ndarray):
        return is_read
    has_digit = np.strings.lstrip(values, "+-.,") != ""
    for own, mark in enumerate(MARKS):
        is_plain = has_digit & ~is_read & (np.strings.lstrip(values, f"0123456789+-eE{mark}") == "")
        texts = values[is_plain]
        with suppress(ValueError):  # as with E46 or 2024-01-31, which get a closer look
            with np.errstate(over="ignore", under="ignore"):
                numbers = (texts if mark == "." else np.strings.replace(texts, ",", ".")).astype(
                    float
                )
            found[own, is_plain] = numbers
            found[1 - own, is_plain] = _with_mark_for_thousands(texts, numbers, mark)
            is_read |= is_plain
        if is_read.all():
            break
    return is_read


def _with_mark_for_thousands(texts: Array, numbers: Array, mark: str) -> Array:
    """The other reading of plain numbers."""
    at = np.strings.find(texts, mark)
    others = np.where(at < 0, numbers, UNREADABLE)
    could = np.flatnonzero((at > 0) & (np.strings.str_len(texts) == at + 4))
    grouped = could[
        np.fromiter(map(_ONE_GROUP.fullmatch, texts.take(could).tolist()), bool, len(could))
    ]
    others[grouped] = np.round(1000 * numbers[grouped])
    return others


def _read_one(value: Any, markers: Collection[str]) -> tuple[float, float, str]:
    if isinstance(value, str):
        return (MISSING, MISSING, "") if is_missing_quantity(value, markers) else _read_text(value)
    number = MISSING if value is None else UNREADABLE
    if isinstance(value, Real | Decimal):
        with suppress(OverflowError):
            number = float(value)
    return number, number, ""


def _read_text(text: str) -> tuple[float, float, str]:
    """The number under each mark, and its unit."""
    text = text.strip().replace("\u2212", "-")
    if text.startswith("(") and text.endswith((")", ")%")):  # an accountant's minus
        text = "-" + text[1:].replace(")", "", 1)
    parts = _DECORATED.fullmatch(text) if len(text) <= LONGEST else None
    if not parts:
        return UNREADABLE, UNREADABLE, ""
    unit = (parts["currency"] or "") + (parts["unit"] or "")
    point, comma = (_read_digits(parts["sign"] + parts["digits"], mark) for mark in MARKS)
    if unit == "%":
        return point / 100, comma / 100, unit
    return point, comma, re.sub(r"(?<=[a-z]{2})s$", "", unit)  # 1 lb, 2 lbs


def _read_digits(text: str, mark: str) -> float:
    if _DIGITS[mark].fullmatch(text):
        with suppress(ValueError):
            return float(text.translate(_WITHOUT_GROUPS[mark]))
    return UNREADABLE
