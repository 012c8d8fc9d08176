"""Words the notices about what a schema leaves out or converts."""

from collections import defaultdict
from collections.abc import Iterator

from nunn.notices import Notice
from nunn.remedies import column_setting
from nunn.tables.columns import identifiers
from nunn.tables.columns.detection import AS_ASKED, INDEX
from nunn.tables.columns.inference import Examples, SchemaOptions
from nunn.tables.columns.scaling import CONSTANT, EMPTY
from nunn.tables.columns.schema import Schema
from nunn.tables.io.table import Table
from nunn.tables.preparation.long_tails import outliers

ASKED_FOR = {AS_ASKED, identifiers.GROUP}
# Leaving these out loses nothing that could help on new rows.
HARMLESS = {CONSTANT, EMPTY, INDEX, identifiers.IDENTIFIER, identifiers.ROW_NUMBER}
MAX_NAMES = 10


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


def other_units(schema: Schema) -> Iterator[Notice]:
    """One for each column in which some cells are in another unit than the rest."""
    for column in schema.columns:
        if units := column.writing.other_units:
            yield Notice(
                f"Column '{column.name}' is in {column.writing.unit}, so its cells in "
                f"{' or '.join(units)} count as missing. Convert them, to learn from them too"
            )


def outlier_rows(table: Table, examples: Examples, told: SchemaOptions) -> Iterator[Notice]:
    """One for each target that has outliers, learned or not. `table` has the examples' rows."""
    by_target = zip(examples.schema.targets, examples.targets.T, examples.is_outlier.T, strict=True)
    for target, values, is_unlearned in by_target:
        if target.classes or target.name in told.kinds or not (is_far := outliers(values)).any():
            continue
        row, others = examples.rows[is_far.argmax()], is_far.sum() - 1
        value = table[target.name][row]
        cell = f"The {target.name} of {f'{value:.7g}' if isinstance(value, float) else value}"
        cell += f" at {table.place.format(table.lines[row])}"
        if others:
            cell += f", like {others:,} more,"
        outcome = "It is learned, and raises the error of other rows if it is a mistake. Check it"
        if is_unlearned.any():
            outcome = (
                "Held-out rows are predicted better without it, so it is scored but not learned. "
                f"Correct it or, to learn it, set {column_setting(target.name, 'number')}"
            )
        yield Notice(f"{cell} is far from all the others. {outcome}")
