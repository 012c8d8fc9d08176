"""Words the notices about what a schema leaves out or converts."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from nunn.backend import Array
from nunn.notices import Notice
from nunn.tables import identifiers
from nunn.tables.inference import Examples
from nunn.tables.neighbours import MIN_PAIRS, Differences
from nunn.tables.remedies import column_setting
from nunn.tables.schema import Schema
from nunn.tables.table import Table
from nunn.tables.targets import Target
from nunn.tables.writing.numbers import read_numbers

ASKED_FOR = {"as asked", identifiers.GROUP}
# Leaving these out loses nothing that could help on new rows.
HARMLESS = {"constant", "empty", "an index", identifiers.IDENTIFIER, identifiers.ROW_NUMBER}
MAX_NAMES = 10
MAX_LEFT_BY_THE_ORDER = 0.5  # of the difference between two random rows' targets


def left_out_columns(schema: Schema) -> Iterator[Notice]:
    """One for each reason for which nunn left columns out."""
    by_reason = defaultdict(list)
    for name, reason in schema.left_out.items():
        if reason not in ASKED_FOR:
            by_reason[reason].append(name)
    for reason, names in by_reason.items():
        listed = ", ".join(f"'{name}'" for name in names[:MAX_NAMES])
        if len(names) > MAX_NAMES:
            listed += f" and {len(names) - MAX_NAMES:,} more"
        text = f"Left out {listed}: {reason}"
        if reason == identifiers.PERSON:
            remedy = column_setting(names[0], "category")
            text += f". If new rows will be of the same ones, set {remedy}"
        yield Notice(text, is_warning=reason not in HARMLESS)


def telling_row_numbers(table: Table, examples: Examples) -> Iterator[Notice]:
    """One for each row number that follows a target, since it may be a real quantity after all."""
    schema = examples.schema
    for name in (name for name, why in schema.left_out.items() if why == identifiers.ROW_NUMBER):
        values = read_numbers(table[name], table.gaps).readings.preferring()[table[name].places]
        order = np.argsort(values[examples.rows], kind="stable")
        pairs = zip(schema.targets, examples.targets[order].T, strict=True)
        if any(_follows_the_order(target, actual[~np.isnan(actual)]) for target, actual in pairs):
            yield Notice(
                f"The target follows '{name}', as it does in a sorted file. If that is a real "
                f"quantity and no row number, set {column_setting(name, 'number')}"
            )


def _follows_the_order(target: Target, actual: Array) -> bool:
    if len(actual) <= MIN_PAIRS:
        return False
    differences, rows = Differences(target, actual), np.arange(len(actual))
    left = differences.between(rows[:-1], rows[1:]).mean()
    return bool(left < MAX_LEFT_BY_THE_ORDER * differences.by_chance())


def other_units(schema: Schema) -> Iterator[Notice]:
    """One for each column in which some cells are in another unit than the rest."""
    for column in schema.columns:
        if units := column.writing.other_units:
            yield Notice(
                f"Column '{column.name}' is in {column.writing.unit}, so its cells in "
                f"{' or '.join(units)} count as missing. Convert them, to learn from them too"
            )


def outliers(table: Table, examples: Examples) -> Iterator[Notice]:
    """One for each target with values that training leaves out. `table` has the examples' rows."""
    for target, is_outlier in zip(examples.schema.targets, examples.is_outlier.T, strict=True):
        if count := np.count_nonzero(is_outlier):
            row = examples.rows[is_outlier.argmax()]
            place = table.place.format(table.lines[row])
            remedy = column_setting(target.name, "number")
            more = f", like {count - 1:,} more," if count > 1 else ""
            yield Notice(
                f"The {target.name} of {table[target.name][row]} at {place}{more} is far from all "
                "the others. Held-out rows are predicted better without it, so it is scored but "
                f"not learned. Correct it or, to learn it, set {remedy}"
            )
