"""Decides whether a target is classes or a value, and what its labels are."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.limits import MAX_CATEGORIES
from nunn.models.labels import Label
from nunn.settings import suggest
from nunn.tables.cells import Cells
from nunn.tables.kinds import guess_kind, writing_of
from nunn.tables.remedies import column_setting, gap_setting, setting
from nunn.tables.table import Table
from nunn.tables.writing.gaps import is_number_gap, is_told_gap
from nunn.tables.writing.levels import are_booleans, count_levels, level_text, loose_key
from nunn.tables.writing.variable import Variable, Writing

TASKS = ("classification", "regression")
MOST_NUMERIC_CLASSES = 10
TASK_OF_KIND = {"category": "classification", "number": "regression"}


def decide_target(table: Table, name: str, task: str | None, told: str | None) -> Variable:
    """A column as a target. Numbers may still be classes, which `are_classes` then decides."""
    if task not in (None, *TASKS):
        raise ConfigError(f"unknown task '{task}'. {suggest(str(task), TASKS)}")
    if told is not None and (told not in TASK_OF_KIND or task not in (None, TASK_OF_KIND[told])):
        raise ConfigError(
            f"'{name}' is a target, so its kind is number for regression or category for "
            f"classification, not '{told}'"
        )
    cells, task = table[name], TASK_OF_KIND.get(told or "", task)
    kind = guess_kind(cells, table.gaps)
    is_value = kind == "duration" or (kind == "number" and not _are_spelt_labels(cells))
    if task == "classification" or (task is None and not is_value):
        return as_classes(table, name, is_told=told is not None)
    kind = "duration" if kind == "duration" else "number"
    return Variable(name=name, kind=kind, writing=writing_of(cells, kind, table.gaps))


def _are_spelt_labels(cells: Cells) -> bool:
    """A few numbers that a typed source holds as text, or that differ only as 2.1 and 2.10 do."""
    if cells.values.dtype.kind not in "TO":
        return False
    values = set(cells.objects()) - {None}
    if len(values) > 2 * MOST_NUMERIC_CLASSES or not all(isinstance(v, str) for v in values):
        return False
    if cells.origin == "typed":
        return len(values) <= len(cells) / 2
    levels = count_levels(cells, ()).counts
    return len(set(map(loose_key, levels))) < len(levels)


def are_classes(values: Array) -> bool:
    """Whether a target's numbers are labels: two values, or a few whole ones that repeat."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= 2:
        return True
    is_few = len(distinct) <= min(MOST_NUMERIC_CLASSES, counts.sum() / 5)
    return bool(is_few and (distinct % 1 == 0).all() and not _are_counts(distinct, counts))


def _are_counts(distinct: Array, counts: Array) -> bool:
    """Counts run on with few holes, and thin out above their commonest value to a rare last one."""
    is_run = len(distinct) >= 4 and distinct[0] >= 0 and np.ptp(distinct) < 1.5 * len(distinct)
    tail = counts[counts.argmax() :]
    thins_out = (tail[1:] <= tail[:-1] + 2 * np.sqrt(tail[:-1]) + 1).all()  # but for chance
    ends_rare = tail[-1] <= min(max(8, counts.sum() / 100), tail[0] / 4)
    return bool(is_run and thins_out and ends_rare)


def as_classes(table: Table, name: str, *, is_told: bool = False) -> Variable:
    """A column as classes. If it `is_told` to be a category, only an empty cell is a gap."""
    cells = table[name].distinct()
    spellings: dict[str, str | None] = {}
    if cells.origin == "file" and not is_told:
        counts, spellings = count_levels(cells, table.gaps)
        _refuse_doubtful_na(table, name, counts, spellings)
        if guess_kind(cells, table.gaps) == "number":
            spellings |= dict.fromkeys(filter(is_number_gap, counts))
        labels = _labels_of_texts([text for text in counts if text not in spellings], cells)
        spellings = {text: _respelt(level, labels) for text, level in spellings.items()}
    elif cells.origin == "file":
        texts = set(map(level_text, cells.objects())) - {""}
        labels = _labels_of_texts([t for t in texts if not is_told_gap(t, table.gaps)], cells)
    else:
        values = [value for value in cells.objects() if value is not None]
        values = [value for value in values if not is_told_gap(level_text(value), table.gaps)]
        labels = list(dict.fromkeys(map(_as_label, values)))
    if not 2 <= len(labels) <= MAX_CATEGORIES:
        remedy = "choose another column, or correct this one"
        if len(labels) > MAX_CATEGORIES:
            remedy += f". If it holds numbers, set {setting('task', 'regression')}"
        raise DataError(
            f"the target '{name}' has {len(labels):,} class{'' if len(labels) == 1 else 'es'}, "
            f"and needs 2 to {MAX_CATEGORIES:,}: {remedy}"
        )
    labels.sort(key=lambda label: (isinstance(label, str), label))
    return Variable(name=name, kind="category", levels=labels, writing=Writing(spellings=spellings))


def _as_label(value: Any) -> Label:
    """What a model file cannot hold as it is, such as a date, is text."""
    is_finite = not isinstance(value, float) or np.isfinite(value)
    return value if type(value) in (str, bool, int, float) and is_finite else str(value)


def _labels_of_texts(texts: list[str], cells: Cells) -> list[Label]:
    """Numbers, if each is then written back as it was given. A workbook's bools stay bools."""
    bools: list[Label] = [value for value in cells.objects() if isinstance(value, bool)]
    if len(bools) == len(texts):
        return bools
    numbers: list[Label] = []
    with suppress(ValueError):
        numbers = [float(text) if "." in text else int(text) for text in texts]
    is_faithful = list(map(str, numbers)) == texts and len(set(numbers)) == len(texts)
    return numbers if is_faithful else list(texts)


def _respelt(level: str | None, labels: list[Label]) -> str | None:
    """A level's text as `read_levels` knows it, now that 1.0 may have become a number."""
    return next((level_text(label) for label in labels if str(label) == level), None)


def _refuse_doubtful_na(
    table: Table, name: str, counts: Counter[str], spellings: dict[str, str | None]
) -> None:
    """Many rows of NA beside EMEA and APAC may be a class, or may be rows with no label."""
    if spellings.get("NA", "") is not None or is_told_gap("NA", table.gaps):
        return
    cells = table[name]
    is_na = cells.values.astype(object) == "NA"
    are_codes = all(re.fullmatch("[A-Z]{2,5}", level) for level in counts)
    if are_codes and not are_booleans(counts) and cells.counts()[is_na].sum() > len(cells) / 20:
        raise DataError(
            f"{table.cell(name, cells.first_row(is_na))}, which could be a label or a gap: set "
            f"{column_setting(name, 'category')} to keep it as a label, or {gap_setting('NA')}"
        )
