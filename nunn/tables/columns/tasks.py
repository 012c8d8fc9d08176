"""Decides whether a target is for classification or for regression, and what its labels are."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.errors import ConfigError, DataError
from nunn.formulas import Loss
from nunn.formulas.loss_needs import suited_outputs
from nunn.limits import MAX_CLASSES
from nunn.remedies import column_setting, missing_setting, setting
from nunn.settings import suggest
from nunn.tables.columns.category import CategoryType
from nunn.tables.columns.column import Variable
from nunn.tables.columns.column_type import ColumnType
from nunn.tables.columns.detection import COLUMN_TYPES, guess_type, refuse_collections
from nunn.tables.columns.duration import DurationType
from nunn.tables.columns.number import NumberType
from nunn.tables.columns.quantity import QuantityType
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.levels import are_booleans, count_levels, level_text
from nunn.tables.parsing.missing import is_missing_among_numbers, is_user_marker

TASKS = ("classification", "regression")
MAX_NUMERIC_CLASSES, MIN_ROWS_PER_CLASS = 10, 5
AMBIGUOUS_NA_SHARE = 0.05  # of the labels. More cells of NA may well be a class.
# Counts thin out: the last value has at most this share of the rows of the commonest one.
MAX_TAIL_RATIO = 0.25
# And it has only a few rows, or this share of them all. That is doubled for Poisson counts.
FEW_TAIL_ROWS, MAX_TAIL_SHARE = 8, 0.01
POISSON_DISPERSION = 0.8, 1.35  # the range of the variance over the mean
MAX_MEAN_OF_THREE = 0.5  # the values 0, 1 and 2 are counts only if they are that rare


def decide_target(table: Table, name: str, task: str | None, declared: Any) -> Variable:
    """A column as a target. Numbers may still be classes, which `are_classes` then decides."""
    if task not in (None, *TASKS):
        raise ConfigError(f"unknown task '{task}'. {suggest(str(task), TASKS)}")
    refuse_collections(table, name, "a target")
    cells = table[name]
    if declared is None:
        chosen = guess_type(cells, table.gaps)
    else:
        chosen, task = _declared_target(name, task, declared)
    if task == "classification" or (task is None and not _is_regression(cells, chosen)):
        return as_classes(table, name, is_declared=declared is not None)
    quantity = chosen() if issubclass(chosen, QuantityType) else NumberType()
    return Variable(name=name, type=quantity.with_format(cells, table.gaps))


def _declared_target(name: str, task: str | None, declared: Any) -> tuple[type[ColumnType], str]:
    """The type that the user declared for a target, and the task that it implies."""
    for each in COLUMN_TYPES:
        implied = "regression" if each.is_quantity else "classification"
        is_allowed = each.is_quantity or each.is_categorical
        if declared == each.name and is_allowed and task in (None, implied):
            return each, implied
    raise ConfigError(
        f"'{name}' is a target, so its kind is category for classification, or else number, "
        f"date, time or duration, not '{declared}'"
    )


def _is_regression(cells: Cells, guessed: type[ColumnType]) -> bool:
    if not issubclass(guessed, QuantityType):
        return False
    if guessed is DurationType or cells.values.dtype.kind in "fiu":
        return True
    values = set(cells.objects()) - {None}
    if len(values) > 2 * MAX_NUMERIC_CLASSES:
        return True
    return guessed is NumberType and not _are_spelt_labels(cells, values)


def _are_spelt_labels(cells: Cells, values: set[Any]) -> bool:
    """Whether numbers are labels: text in a typed source, or versions such as 3.9 and 3.10."""
    if not all(isinstance(value, str) for value in values) or len(values) > len(cells) / 2:
        return False
    if cells.origin == "typed":
        return True
    fractions = [text.partition(".")[2] for text in count_levels(cells, ()).counts]
    has_needless_zero = any(re.fullmatch(r"[1-9]\d*0", fraction) for fraction in fractions)
    return has_needless_zero and any(len(fraction) == 1 for fraction in fractions)


def are_classes(values: Array, loss: Loss | None) -> bool:
    """Whether a target's numbers are labels: two values, or a few whole ones that repeat.

    If the user has named a loss, that decides.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if loss:
        is_for_probabilities = {"linear", "exp"}.isdisjoint(suited_outputs(loss))
        return is_for_probabilities and (len(distinct) <= 2 or not (distinct % 1).any())
    if len(distinct) <= 2:
        return True
    is_few = len(distinct) <= min(MAX_NUMERIC_CLASSES, counts.sum() / MIN_ROWS_PER_CLASS)
    return bool(is_few and (distinct % 1 == 0).all() and not _are_counts(distinct, counts))


def _are_counts(distinct: Array, counts: Array) -> bool:
    """Whether whole numbers look like counts: nearly consecutive, and thinning out upward."""
    is_run = distinct[0] >= 0 and np.ptp(distinct) < 2 * len(distinct)
    tail = counts[counts.argmax() :]
    thins_out = (tail[1:] <= tail[:-1] + 2 * np.sqrt(tail[:-1]) + 1).all()  # but for chance
    if not (is_run and thins_out and tail[-1] <= MAX_TAIL_RATIO * tail[0]):
        return False
    mean = np.average(distinct, weights=counts)
    variance = np.average((distinct - mean) ** 2, weights=counts)
    low, high = POISSON_DISPERSION
    is_poisson = distinct[0] == 0 and low * mean < variance < high * mean
    if len(distinct) == 3 and not (is_poisson and mean < MAX_MEAN_OF_THREE):
        return False
    max_share = 2 * MAX_TAIL_SHARE if is_poisson else MAX_TAIL_SHARE
    return bool(tail[-1] <= max(FEW_TAIL_ROWS, max_share * counts.sum()))


def as_classes(table: Table, name: str, *, is_declared: bool = False) -> Variable:
    """A column as classes. If it `is_declared` to be a category, only an empty cell is missing."""
    cells = table[name].distinct()
    texts = {level_text(value) for value in cells.objects() if value not in (None, "")}
    is_left = sum(not is_user_marker(text, table.gaps) for text in texts) > 1
    # A 0 that marks missing values among the inputs may be a class here.
    markers = table.gaps if is_left else ()
    spellings: dict[str, str | None] = {}
    if cells.origin == "file" and not is_declared:
        counts, spellings = count_levels(cells, markers)
        _refuse_doubtful_na(table, name, counts, spellings)
        if guess_type(cells, markers) is NumberType:
            spellings |= dict.fromkeys(filter(is_missing_among_numbers, counts))
        labels = _labels_of_texts([text for text in counts if text not in spellings], cells)
        spellings = {text: _respelt(level, labels) for text, level in spellings.items()}
    elif cells.origin == "file":
        labels = _labels_of_texts([t for t in texts if not is_user_marker(t, markers)], cells)
    else:
        values = [value for value in cells.objects() if value is not None]
        values = [value for value in values if not is_user_marker(level_text(value), markers)]
        labels = list(dict.fromkeys(map(_as_label, values)))
    if not 2 <= len(labels) <= MAX_CLASSES:
        raise DataError(
            f"the target '{name}' has {len(labels):,} class{'' if len(labels) == 1 else 'es'}, "
            f"and needs 2 to {MAX_CLASSES:,}: choose another column, or correct this one. "
            f"If it holds numbers, set {setting('task', 'regression')}"
        )
    labels.sort(key=lambda label: (isinstance(label, str), label))
    return Variable(name=name, type=CategoryType(levels=labels, spellings=spellings))


def _as_label(value: Any) -> Label:
    """What a model file cannot hold as it is, such as a date, is text."""
    is_finite = not isinstance(value, float) or np.isfinite(value)
    return value if type(value) in (str, bool, int, float) and is_finite else str(value)


def _labels_of_texts(texts: list[str], cells: Cells) -> list[Label]:
    """The labels as numbers, if those print as they were written, and otherwise as text."""
    bools: list[Label] = [value for value in cells.objects() if isinstance(value, bool)]
    if len(bools) == len(texts):
        return bools
    numbers: list[Label] = []
    with suppress(ValueError):
        numbers = [float(text) if "." in text else int(text) for text in texts]
    is_faithful = list(map(str, numbers)) == texts and len(set(numbers)) == len(texts)
    return numbers if is_faithful else list(texts)


def _respelt(level: str | None, labels: list[Label]) -> str | None:
    """A level's text as `LevelReader` knows it, now that 1.0 may have become a number."""
    return next((level_text(label) for label in labels if str(label) == level), None)


def _refuse_doubtful_na(
    table: Table, name: str, counts: Counter[str], spellings: dict[str, str | None]
) -> None:
    """Many rows of NA beside Europe and Asia may be a class, or may be rows with no label."""
    if spellings.get("NA", "") is not None or is_user_marker("NA", table.gaps):
        return
    cells = table[name]
    is_na = cells.values.astype(object) == "NA"
    is_missing = are_booleans(counts) or guess_type(cells, table.gaps).is_quantity
    if not is_missing and cells.counts()[is_na].sum() > AMBIGUOUS_NA_SHARE * len(cells):
        raise DataError(
            f"{table.cell(name, cells.first_row(is_na))}, which could be a label or missing: set "
            f"{column_setting(name, 'category')} to keep it as a label, or {missing_setting('NA')}"
        )
