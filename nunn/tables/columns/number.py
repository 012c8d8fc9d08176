"""The column type `number`: with either decimal mark, thousands, a currency or a unit."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.notices import Notice
from nunn.remedies import setting
from nunn.tables.columns.cell_sample import CellSample, sampled
from nunn.tables.columns.date import are_compact_dates
from nunn.tables.columns.quantity import LocalizedType
from nunn.tables.io.sample import SAMPLE_ROWS
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.numbers import (
    CURRENCY,
    MARKS,
    Numbers,
    digits_pattern,
    is_currency,
    marker_numbers,
    read_numbers,
)
from nunn.tables.parsing.readings import MISSING, UNREADABLE, Readings

AMBIGUOUS_CELLS_PER_PROOF = 10  # a cell that shows a decimal mark settles no more cells than this

_MARKED_NUMBER = re.compile(r"[<>≤≥~≈=*#± ]*-?[\d.,]+[*#!?†+ ]*")
_CODE = re.compile(r"[A-Z]+\d[\d.]*")  # as V56 is
_MINUS = "[-\u2212]"
_COMMA_OR_THOUSANDS = r"\D*[1-9]\d{0,2},\d{3}(?![\d.,])"


class NumberType(LocalizedType):
    """A number, whose convention is the decimal mark."""

    name = "number"
    learned_fields = (*LocalizedType.learned_fields, "convention", "unit", "other_units")
    expected = "a finite number"
    python_types = (int, float, Decimal)
    has_slope = True
    may_be_identifier = True

    convention: Literal[".", ","] | None = None
    unit: str | None = ""  # that stands beside each number. None admits % and any currency.
    other_units: list[str] = Field(default_factory=list)  # numbers in these count as missing

    @classmethod
    def recognises(cls, sample: CellSample) -> bool:
        """Numbers must share one unit: 12A beside 12B is a seat, and 10k is on another scale."""
        if sample.are_digit_codes or are_compact_dates(sample):
            return False
        cells, numbers = sample.cells, sample.numbers
        unit = _usual_unit(numbers, cells)
        values = numbers.readings.preferring()
        is_stray = numbers.in_other_units(unit)
        if unit and not is_currency(unit):
            is_bare = ~np.isin(np.arange(len(values)), list(numbers.units))
            is_stray |= is_bare & np.isfinite(values) & (values != 0)
        other_units = {numbers.units.get(place) for place in np.flatnonzero(is_stray).tolist()}
        texts = list(map(str, cells.values[np.isinf(values) & ~is_stray]))
        # Among numbers that do not repeat, a code is a typo.
        if any(map(_CODE.fullmatch, texts)) and sample.repeats(np.isfinite(values)):
            return False
        # <5 and 36.5# are numbers with a mark, and so all of one sort.
        sorts = {"marked" if _MARKED_NUMBER.fullmatch(text) else text for text in texts}
        return sample.fits(np.where(is_stray, np.inf, values), len(sorts) + len(other_units))

    def with_format(self, cells: Cells, markers: Sequence[str]) -> Self:
        sample = sampled(cells)
        return self.changed(unit=_usual_unit(read_numbers(sample, markers), sample))

    def learn_format(
        self, table: Table, name: str, *, is_declared: bool, is_partial_fit: bool
    ) -> Self:
        learned = self.with_format(table[name], table.gaps)
        if not learned.unit:
            return learned
        units = set(read_numbers(table[name], table.gaps).units.values())
        return learned.changed(other_units=sorted(units - {learned.unit}))

    def parse(self, cells: Cells, markers: Sequence[str]) -> Readings:
        if self.unit is None and cells.values.dtype.kind == "m":
            # Such a column takes a duration as a count of whatever unit it is held in.
            ticks = np.where(np.isnat(cells.values), MISSING, cells.values.astype(np.int64))
            cells = replace(cells, values=ticks)
        # A unit alone stands where a program had no number to put before it.
        numbers = read_numbers(cells, [*markers, self.unit] if self.unit else markers)
        readings = numbers.readings
        if numbers.units or self.unit == "%":
            is_wrong = numbers.in_other_units(self.unit)
            readings.first[is_wrong] = readings.second[is_wrong] = UNREADABLE
            known = [place for place, unit in numbers.units.items() if unit in self.other_units]
            readings.first[known] = readings.second[known] = MISSING
        return readings

    def given_convention(self, decimal: str | None) -> str | None:
        return decimal

    def usual_convention(self, cells: Cells, readings: Readings, table: Table) -> str | None:
        """Commas between cells go with decimal points, and other columns may show the mark.

        Failing that, 1.234 is most likely a fraction, unless semicolons separate the cells.
        """
        if table.separator == "," and cells.origin == "file":
            return "."
        if not (ambiguous := cells.values[readings.ambiguous()].tolist()):
            return None
        if table.separator == ",":
            return "."
        top = table.take(slice(SAMPLE_ROWS)).columns.values()
        marks = {mark for each in top for mark in read_numbers(each, ()).readings.evidence()}
        if marks:
            return marks.pop() if len(marks) == 1 else None
        return None if table.separator == ";" or any("," in text for text in ambiguous) else "."

    def may_be_typos(self, convention: str, count: int, readings: Readings, table: Table) -> bool:
        if self.convention and convention == table.separator:
            return True
        return bool(readings.ambiguous().sum() > AMBIGUOUS_CELLS_PER_PROOF * count)

    def ambiguity(self, name: str) -> str:
        return (
            "and the other numbers do not settle whether that is a decimal mark or separates "
            f"thousands: set {setting('decimal', '.')} or {setting('decimal', ',')} "
            "when the table is read"
        )

    def format_hint(self, cell: Cells, table: Table) -> str | None:
        numbers = read_numbers(cell, ())
        if numbers.in_other_units(self.unit).any():
            return f"with {self.unit or 'no unit'}"
        is_number = np.isfinite(numbers.readings.preferring()).all()
        return f"with the decimal mark '{table.decimal}'" if is_number else None

    def missing_codes(self, markers: Sequence[str]) -> Array:
        return np.array(marker_numbers(markers))

    def script_parser(self, markers: Sequence[str], *, has_missing: bool) -> dict[str, Any]:
        parser = super().script_parser(markers, has_missing=has_missing)
        parser |= {"forms": self._patterns(self.unit), "wanted": "a number, written as in training"}
        if self.unit:
            in_others = [pattern for unit in self.other_units for pattern in self._patterns(unit)]
            parser["missing_forms"] = [re.escape(self.unit), *in_others]
        if self.unit == "%":  # a bare number is a fraction, so 18 is a typo unless 1800% was seen
            [scaling] = self.scalings
            parser["numbers_below"] = 2 * max(1, abs(scaling.low or 0), abs(scaling.high or 0))
            parser["wanted"] = "a percentage, as the text 12% or the number 0.12"
        return parser

    def _patterns(self, unit: str | None) -> list[str]:
        """The regular expressions for numbers in a unit. Training's decimal mark comes first."""
        sign = re.escape(unit) if unit else CURRENCY
        # As in $12 and in 12 lbs. Only a currency may come before, and only % may not be left out.
        before = rf"(?:{sign})?\s*" if not unit or is_currency(unit) else ""
        after = {"%": "(?P<percent>%)", None: f"(?:(?P<percent>%)|{sign})?"}.get(
            unit, f"(?:(?:{sign})(?:(?<=[a-z]{{2}})s)?)?"
        )
        certain = "" if self.convention else f"(?!{_COMMA_OR_THOUSANDS})"
        patterns = [r"(?P<whole>0+)(?:[.,]0*)?"]  # a zero needs no unit
        for mark in sorted(MARKS, key=lambda mark: mark != self.convention):
            digits = rf"(?=[.,]?\d){digits_pattern(mark)}\s*"
            patterns += [  # -$5, $-5, ($5) and (5)%
                rf"{certain}(?:(?P<minus>{_MINUS})|\+)?{before}{digits}{after}",
                rf"{certain}{before}(?:(?P<minus>{_MINUS})|\+){digits}{after}",
                rf"{certain}(?P<minus>\(){before}{digits}{after}\)",
                rf"{certain}(?P<minus>\(){before}{digits}\){after}",
            ]
        return patterns

    def describe(self) -> list[str]:
        return [self.name, f"in {self.unit}"] if self.unit else [self.name]

    def notices(self, name: str) -> list[Notice]:
        text = (
            f"Column '{name}' is in {self.unit}, so its cells in {' or '.join(self.other_units)} "
            "count as missing. Convert them, to learn from them too"
        )
        return [Notice(text)] if self.other_units else []

    @property
    def is_plain_number(self) -> bool:
        return not self.unit

    @property
    def target_unit(self) -> str | None:
        return self.unit


def _usual_unit(numbers: Numbers, cells: Cells) -> str:
    """The unit of most rows. A zero needs none."""
    counts = cells.counts()
    rows: Counter[str] = Counter()
    for place, unit in numbers.units.items():
        rows[unit] += int(counts[place])
    values = numbers.readings.preferring()
    rows[""] = int(counts[np.isfinite(values) & (values != 0)].sum()) - rows.total()
    return max(sorted(rows), key=rows.__getitem__)
