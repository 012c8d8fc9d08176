"""The rows that are only there to be scored: a share of a table, or a second one."""

from collections.abc import Iterator

import numpy as np

from nunn.errors import DataError
from nunn.notices import Notice
from nunn.runs.splits import Cut, RowStructure
from nunn.tables.columns.inference import Examples
from nunn.tables.columns.schema import Schema
from nunn.tables.data import Labelled
from nunn.tables.evaluation.duplicates import duplicate_groups
from nunn.tables.evaluation.groups import identifier_columns
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import level_text

TOLERATED_OVERLAP = 0.05  # as a share of the validation rows


def validation_cut(examples: Examples, structure: RowStructure, share: float, seed: int) -> Cut:
    """It spreads the classes of the first target that has any."""
    cut = structure.hold_out(share, examples.class_numbers, seed)
    if not (cut.learned.any() and cut.held.any()):
        raise DataError(
            f"{len(examples.rows):,} rows in {structure.group_count:,} groups are too few to "
            "hold some out: add rows, give finer groups, or leave out validation"
        )
    return cut


def unused_rows(cut: Cut) -> list[Notice]:
    """A notice if a cut by both time and group leaves rows on neither side."""
    unused = np.count_nonzero(~cut.learned & ~cut.held)
    text = (
        f"{unused:,} of {len(cut.held):,} rows are not used, so that the validation rows are both "
        "later and of other groups. To split by time alone, set no group, and set the kind of any "
        "identifier to ignore"
    )
    return [Notice(text)] if unused else []


def without_duplicates(
    validation: Labelled, training: Labelled
) -> tuple[Labelled | None, list[Notice]]:
    """A second table's rows that are no copies of training rows, or None if that leaves too few."""
    inputs = np.vstack([training.features.values, validation.features.values])
    groups = duplicate_groups(inputs, np.vstack([training.targets, validation.targets]))
    if groups is None:
        return validation, []
    learned, held = np.split(groups, [len(training.targets)])
    is_copy = np.isin(held, learned)
    if is_copy.mean() <= TOLERATED_OVERLAP:
        return validation, []
    text = (
        f"{is_copy.sum():,} of the {len(is_copy):,} validation rows are copies of training rows, "
        "so they are not scored"
    )
    rest = validation.take(~is_copy)
    has_every_target = not np.isnan(rest.targets).all(axis=0).any()
    return (rest if has_every_target else None), [Notice(text)]


def shared_subjects(training: Table, validation: Table, schema: Schema) -> Iterator[Notice]:
    """A notice for each identifier of which a second table repeats many."""
    for name in identifier_columns(training, schema):
        if (cells := validation.columns.get(name)) is None:
            continue
        known = set(map(level_text, training[name].objects())) - {"None", ""}
        if len(known) >= len(training) / 2:  # then it may only number each file's rows
            continue
        is_known = np.array([level_text(each) in known for each in cells.objects()])[cells.places]
        if is_known.mean() > TOLERATED_OVERLAP:
            yield Notice(
                f"{is_known.sum():,} of the {len(is_known):,} validation rows have the {name} of a "
                f"training row, so the score does not hold for a new {name}"
            )
