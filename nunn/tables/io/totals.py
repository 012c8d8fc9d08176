"""Finds the rows that a spreadsheet adds up: subtotals, totals and averages."""

import re

import numpy as np

from nunn.backend import Array
from nunn.tables.io.sample import Sample, SampleColumn
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.numbers import read_numbers

_STEMS = ("total", "sum", "gesamt", "totaal", "итого", "合计", "小计", "总计", "合計", "小計")
_WORD = rf"(?:grand |sub[- ]?)?(?:{'|'.join(_STEMS)})(?:e|s|me)?"
_ANY_LABEL = re.compile(rf"{_WORD}\b.*|.*\b{_WORD}:?", re.IGNORECASE)  # "S3 Total", "Total for S3"
_BARE_LABEL = re.compile(rf"{_WORD}(?: ?[:(].*)?", re.IGNORECASE)
_STATISTIC = re.compile(
    rf"(?:{_WORD}|mean|average|avg|median|min|max|count|n|sd|std|var)(?:imum|dev|iance)?\W*|",
    re.IGNORECASE,
)

MAX_STATISTICS = 10  # rows of them below a table
LABEL_COLUMNS = 3  # a label stands in one of the first
PROBED_TEXTS = 2000  # at each end of a column of names, which show whether it has such labels
MAX_SUMMED_COLUMNS = 20  # to check, which is ample evidence
NEIGHBOURS = 30  # rows that a total is compared with, before any column is added up
MIN_ADDENDS = 5  # of a total with no label. Fewer small numbers can add up by chance
TOLERANCE = 5e-3  # relative, since a file has the addends rounded
MEAN_TOLERANCE = 0.02  # in standard deviations


def total_rows(block: Table, sample: Sample, *, is_first: bool, is_last: bool) -> Array:
    """A mask of the totals in a block, which may be the file's first or last.

    A label, an empty first cell or the last place makes a row suspect, and its numbers decide. So a
    category can still have a level called Total.
    """
    columns = list(block.columns.values())
    pairs = zip(columns, sample.columns, strict=False)
    figures = [cells for cells, column in pairs if column.holds_figures][:MAX_SUMMED_COLUMNS]
    is_total = np.zeros(len(block), bool)
    if not figures or len(block) < 3:
        return is_total
    last = len(block) - 1

    labelled = np.flatnonzero(_has_label(columns, sample))
    if len(labelled):
        shares = _shares_of_sums(figures, labelled, is_first=is_first)
        has_addends = np.diff(labelled, prepend=-1) > 2  # one row alone equals its sum by chance
        is_total[labelled] = 2 * np.count_nonzero(shares[has_addends] >= 0.5) > has_addends.sum()
        for row, is_at_edge in [(0, is_first), (last, is_last)]:
            is_total[row] |= is_at_edge and _is_grand_total(columns, figures, sample, row)

    if is_last:
        is_total[_first_statistic(columns[0], figures, sample, is_whole=is_first) :] = True

    without_label = np.flatnonzero(columns[0].equals(""))
    for rows in (without_label, np.array([last] if is_last else [], int)):
        if len(rows) and rows[-1] >= MIN_ADDENDS and _stands_out(figures, rows[0]):
            rows = np.union1d(rows, np.flatnonzero(is_total))
            adds_up = _shares_of_sums(figures, rows, is_first=is_first) > 0.5
            is_total[rows] |= adds_up & (adds_up.mean() > 0.5)
    return is_total


def _has_label(columns: list[Cells], sample: Sample) -> Array:
    """A mask of the rows that are called a total, in the first column or in text near it."""
    has_label = np.zeros(len(columns[0]), bool)
    for number, cells in enumerate(columns[:LABEL_COLUMNS]):
        if not cells.may_hold_text or (number and sample.columns[number].holds_figures):
            continue
        ends = np.concatenate([cells.values[:PROBED_TEXTS], cells.values[-PROBED_TEXTS:]])
        joined = "\n".join(map(str, ends.tolist())).lower()
        if any(stem in joined for stem in _STEMS):  # far quicker than a pattern for each text
            is_label = [bool(_ANY_LABEL.fullmatch(str(text))) for text in cells.objects()]
            has_label |= np.array(is_label)[cells.places]
    return has_label


def _numbers(cells: Cells) -> Array:
    """Each row's number under a decimal point and under a comma, or NaN: [2, rows]."""
    readings = read_numbers(cells, ()).readings
    both = np.array([readings.preferring(mark) for mark in ".,"])[:, cells.places]
    return np.where(np.isfinite(both), both, np.nan)


def _shares_of_sums(figures: list[Cells], rows: Array, *, is_first: bool) -> Array:
    """The share of each of these rows' numbers that are sums, either of the rows since the last of
    them or of all the other rows above."""
    sums, numbers = np.zeros((2, len(rows)), int)
    for cells in figures:
        values = _numbers(cells.take(slice(rows[-1] + 1)))
        own = values[:, rows]
        values[:, rows] = 0
        above = np.nancumsum(values, axis=1)[:, rows]
        since_last = np.diff(above, axis=1, prepend=0)
        is_sum = _is_close(own, since_last)
        if is_first:
            is_sum |= _is_close(own, above)
        else:  # then some of the addends were in the block before
            is_sum |= (own >= above) & (above > 0)
        sums += (is_sum & (own != 0)).any(axis=0)
        numbers += ~np.isnan(own[0])
    return np.asarray(sums / numbers.clip(min=1))


def _is_close(a: Array, b: Array) -> Array:
    return np.asarray(np.abs(a - b) <= TOLERANCE * np.abs(b))


def _stands_out(figures: list[Cells], row: int) -> bool:
    """Whether most of a row's numbers lie outside the range of the rows above it, or, for the
    first row, below it."""
    start = max(0, row - NEIGHBOURS)
    rows = slice(start, row + 1) if row else slice(NEIGHBOURS)
    outside = []
    for cells in figures:
        values = _numbers(cells.take(rows))[0]
        own, others = values[row - start], np.delete(values, row - start)
        if not np.isnan(own):
            outside.append(not ((others >= own).any() and (others <= own).any()))
    return sum(outside) > len(outside) / 2


def _is_grand_total(columns: list[Cells], figures: list[Cells], sample: Sample, row: int) -> bool:
    """A first or last row that alone is called Total may count rows that the file leaves out."""
    for cells, column in zip(columns[:LABEL_COLUMNS], sample.columns, strict=False):
        label = str(cells[row])
        if _BARE_LABEL.fullmatch(label) and _is_own_label(label, cells, column):
            return any(each[row] == "" for each in columns) or _stands_out(figures, row)
    return False


def _is_own_label(label: str, cells: Cells, column: SampleColumn) -> bool:
    """Whether it is no level of its column."""
    return cells.equals(label).sum() == 1 and not column.accepts(label)


def _first_statistic(labels: Cells, figures: list[Cells], sample: Sample, *, is_whole: bool) -> int:
    """Where rows such as Mean, SD and Max start below the table, or else its length.

    A person can be called Max too, so one of them must hold the means of the rows above. Only a
    block that `is_whole` can show those.
    """
    start = len(labels)
    while start > max(MIN_ADDENDS, len(labels) - MAX_STATISTICS):
        label = str(labels.values[labels.places[start - 1]])
        if not (_STATISTIC.fullmatch(label) and _is_own_label(label, labels, sample.columns[0])):
            break
        start -= 1
    if start == len(labels):
        return start
    if not is_whole:
        names = {str(labels[row]).lower().strip(":.") for row in range(start, len(labels))}
        return start if names & {"mean", "average", "avg"} else len(labels)
    means, numbers = np.zeros((2, len(labels) - start), int)
    for cells in figures:
        above, own = np.hsplit(_numbers(cells), [start])
        if not np.isnan(above).all(axis=1).any():
            distances = np.abs(own - np.nanmean(above, axis=1, keepdims=True))
            spread = np.nanstd(above, axis=1, keepdims=True)
            means += (distances < MEAN_TOLERANCE * spread).any(axis=0)
            numbers += ~np.isnan(own[0]) & (spread[0] > 0)
    # With no label, one number alone can be the mean by chance.
    least = np.maximum(numbers // 2 + 1, 2 * labels.equals("")[start:])
    return start if (means >= least).any() else len(labels)
