"""Decides what each column is, from the training rows alone."""

import re
from collections import Counter
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.limits import MAX_CATEGORIES
from nunn.settings import suggest
from nunn.tables import cells
from nunn.tables.columns import Column, Target
from nunn.tables.dates import dates, looks_like_dates
from nunn.tables.table import Table

KINDS = ("number", "category", "boolean", "date", "ignore")
TASKS = ("classification", "regression")
MOST_NUMERIC_CLASSES = 10
MOST_RAMPS, MOST_RAMPS_IN_ALL = 8, 256
PERIODS = (365.2425, 7.0, 1.0)

# A number is an identifier by its name, never by its values, which depend on its unit.
_IDENTIFIER = re.compile(
    r"(?i:^(id|phone|index|idx|key|row|rowid|rownames|#|no\.?|unnamed: \d+)$|[\s_.-]id$|^id[\s_.-]"
    r"|^(customer|client|user|patient|order|item|product|employee|student)id$"
    r"|^(sample|row|record|serial|case|customer|account|order|phone)[\s_.-]?(number|num|no\.?)$)"
    r"|[a-z]I[dD]$"
)


def _levels(table: Table, name: str) -> tuple[Counter[str], bool]:
    """How often each category occurs, under its commonest spelling, and whether there are gaps."""
    texts, places = cells.distinct(table[name])
    spellings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    occurrences = zip(np.bincount(places).tolist(), texts, strict=True)
    for count, text in sorted(occurrences, key=lambda pair: (-pair[0], pair[1])):
        if key := cells.category_key(text):
            counts[spellings.setdefault(key, text)] += count
    return counts, counts.total() < len(places)


def _is_numeric(table: Table, name: str) -> bool:
    """A few words among numbers do not make a category: reading it as numbers reports them."""
    values, unreadable = cells.try_numbers(table, name)
    words, numeric = unreadable.sum(), (~np.isnan(values)).sum()
    if words <= numeric / 4 or words <= min(2, numeric):
        return True
    # Many different numbers beside a placeholder or two, such as TBD.
    return len(np.unique(values[~np.isnan(values)])) > 10 and len(set(table[name][unreadable])) <= 3


def _guess_kind(table: Table, name: str) -> str:
    """One of KINDS, or the reason to leave the column out."""
    if _is_numeric(table, name):
        is_many = _IDENTIFIER.search(name) and len(_levels(table, name)[0]) > max(
            20, len(table) / 4
        )
        return "an identifier" if is_many else "number"
    counts, _ = _levels(table, name)
    if {cells.category_key(level) for level in counts} <= cells.BOOLEANS.keys():
        return "boolean"
    if looks_like_dates(list(counts)):
        return "date"
    rare = sum(count <= 2 for count in counts.values())
    if np.mean([len(level.split()) for level in counts]) >= 4 and rare > len(counts) / 2:
        return "free text"
    if len(counts) > max(20, counts.total() / 2):
        return "an identifier, or text that rarely repeats"
    return "category"


def _scaling(present: Array) -> dict[str, float]:
    """The median and the interquartile range or, where that is zero, half the range."""
    low, first, median, third, high = np.quantile(present, [0, 0.25, 0.5, 0.75, 1]).tolist()
    return {"center": median, "scale": third - first or high / 2 - low / 2 or abs(median) or 1.0}


def fit_column(table: Table, name: str, kind: str | None, *, keep_constant: bool) -> Column | str:
    """A column's encoding, or the reason to leave it out. A `kind` with % is a date format."""
    if kind is not None and kind not in KINDS and "%" not in kind:
        raise ConfigError(f"columns: '{name}' cannot be '{kind}'. {suggest(kind, KINDS)}")
    chosen = kind or _guess_kind(table, name)
    if chosen == "category":
        counts, has_gaps = _levels(table, name)
        if len(counts) + has_gaps < 2:
            return "constant"
        # A level seen once teaches nothing. It is treated as an unseen one will be.
        common = [level for level, count in counts.most_common(MAX_CATEGORIES) if count > 1 or kind]
        if not common:
            return "no value repeats"
        return Column(name=name, kind="category", levels=sorted(common), has_gaps=has_gaps)
    extra: dict[str, Any] = {}
    if chosen == "date" or "%" in chosen:
        values, extra["date_format"] = dates(table, name, chosen if "%" in chosen else None)
        chosen = "date"
    elif chosen in ("number", "boolean"):
        values = (cells.numbers if chosen == "number" else cells.booleans)(table, name)
    else:
        return "as asked" if chosen == "ignore" else chosen
    present = values[~np.isnan(values)]
    if len(present) == 0:
        return "empty"
    if len(present) == len(values) and present.min() == present.max() and not keep_constant:
        return "constant"
    if chosen == "date":
        span = np.ptp(present)
        extra["periods"] = [p for p in PERIODS if span >= p and np.ptp(present % p) > p / 100]
    extra |= {"kind": chosen, "has_gaps": len(present) < len(values), **_scaling(present)}
    if chosen == "number":
        # Ramps let a network bend where the data is dense, as trees do.
        ramps = min(MOST_RAMPS, len(present) // 16, MOST_RAMPS_IN_ALL // len(table.columns))
        scaled = (present - extra["center"]) / extra["scale"]
        knots = np.unique(np.quantile(scaled, np.linspace(0, 1, ramps + 1)))
        extra["knots"] = knots.tolist() if len(knots) > 2 else []
    return Column(name=name, **extra)


def fit_target(table: Table, name: str, task: str | None) -> Target:
    """Text, two values, or a few whole numbers that repeat, are classes. Others are values."""
    if task not in (None, *TASKS):
        raise ConfigError(f"unknown task '{task}'. {suggest(str(task), TASKS)}")
    mixed = task == "classification" and cells.try_numbers(table, name)[1].any()
    labels: list[Any]
    if task != "regression" and (mixed or not _is_numeric(table, name)):
        labels = sorted(_levels(table, name)[0])
    else:
        values = cells.numbers(table, name)
        labels = np.unique(present := values[~np.isnan(values)]).tolist()
        whole = all(label % 1 == 0 for label in labels)
        few = len(labels) <= min(MOST_NUMERIC_CLASSES, len(present) / 5)
        if labels and (task == "regression" or not (task or len(labels) <= 2 or (whole and few))):
            return Target(name=name, center=present.mean(), scale=present.std() or 1.0)
        labels = list(map(int, labels)) if whole else labels
    if not 2 <= len(labels) <= MAX_CATEGORIES:
        raise DataError(
            f"the target '{name}' has {len(labels):,} class{'es' * (len(labels) != 1)}, and needs "
            f"2 to {MAX_CATEGORIES:,}: choose another column, or correct this one"
        )
    return Target(name=name, classes=labels)
