"""The notices about what preparing a table left out, converted or grouped."""

from collections import defaultdict
from collections.abc import Iterator

from nunn.notices import Notice
from nunn.remedies import column_setting
from nunn.tables.columns import identifiers
from nunn.tables.columns.category import IDENTIFIER
from nunn.tables.columns.column_type import CONSTANT, EMPTY
from nunn.tables.columns.detection import AS_ASKED, INDEX
from nunn.tables.columns.outliers import outliers
from nunn.tables.columns.schema import Schema
from nunn.tables.data import TableData
from nunn.tables.io.table import Table

ASKED_FOR = {AS_ASKED, identifiers.GROUP}
# Leaving these out loses nothing that could help on new rows.
HARMLESS = {CONSTANT, EMPTY, INDEX, IDENTIFIER, identifiers.ROW_NUMBER}
MAX_NAMES = 10
NOTABLE_GROUPING = 0.1  # as a share of the rows. Most real tables have a few duplicates.


def training_notices(table: Table, data: TableData) -> Iterator[Notice]:
    """What was left out, converted or grouped as `data` was read from `table`."""
    if not data.options.is_warm_start:
        yield from _left_out_columns(data.schema)
        for column in data.schema.columns:
            yield from column.type.notices(column.name)
    yield from data.notices
    yield from _outlier_rows(table, data)
    rows, groups = len(data.rows), data.structure.group_count
    if data.group_reasons and rows - groups > NOTABLE_GROUPING * rows:
        reasons = ", and ".join(data.group_reasons)
        text = f"Every split keeps together {reasons}: {rows:,} rows make {groups:,} groups"
        yield Notice(text, is_warning=False)


def _left_out_columns(schema: Schema) -> Iterator[Notice]:
    """A notice for each reason for which nunn left columns out."""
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
            text += f". If you will predict for the same subjects, set {remedy}"
        yield Notice(text, is_warning=reason not in HARMLESS)


def _outlier_rows(table: Table, data: TableData) -> Iterator[Notice]:
    """A notice for each target that has outliers, learned or not."""
    by_target = zip(data.schema.targets, data.targets.T, data.is_outlier.T, strict=True)
    for target, values, is_unlearned in by_target:
        if (
            target.classes
            or target.name in data.options.kinds
            or not (is_far := outliers(values)).any()
        ):
            continue
        row, others = data.rows[is_far.argmax()], is_far.sum() - 1
        value = table[target.name][row]
        cell = f"The {target.name} of {f'{value:.7g}' if isinstance(value, float) else value}"
        cell += f" at {table.place.format(table.lines[row])}"
        if others:
            cell += f", like {others:,} more,"
        outcome = "It was kept in training, where a mistake would harm other rows. Check it"
        if is_unlearned.any():
            outcome = (
                "Held-out rows are predicted better without it, so it was left out of training, "
                "but it is still scored. Correct it or, to train on it, set "
                f"{column_setting(target.name, 'number')}"
            )
        yield Notice(f"{cell} is an outlier. {outcome}")
