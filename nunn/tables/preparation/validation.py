"""Validation rows, which are only scored: a share of the table, or a second table."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.notices import Notice
from nunn.runs.splits import SplitMasks
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.columns.target_scaling import refuse_values_outside
from nunn.tables.data import TableData
from nunn.tables.evaluation.duplicates import duplicate_groups
from nunn.tables.evaluation.groups import identifier_columns, merged_groups
from nunn.tables.evaluation.high_cardinality import HighCardinality
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import count_texts, level_text

TOLERATED_OVERLAP = 0.05  # as a share of the validation rows


def validation_split(
    data: TableData, high_cardinality: dict[int, HighCardinality], share: float, seed: int
) -> tuple[dict[int, HighCardinality], SplitMasks]:
    """A stratified split, and the high-cardinality columns whose held-out levels are all new."""
    groups = data.structure.groups
    respected = set()
    for column, own in dict(high_cardinality.values()).items():
        if (merged := merged_groups(groups, own.astype(float))) is not None:
            respected.add(column)
            groups = merged
    structure = replace(data.structure, groups=groups)
    masks = structure.hold_out(share, data.strata, seed)
    if not (masks.train.any() and masks.test.any()):
        raise DataError(
            f"{len(data.rows):,} rows in {structure.group_count:,} groups are too few to "
            "hold some out: add rows, give finer groups, or leave out validation"
        )
    return {k: each for k, each in high_cardinality.items() if each.column in respected}, masks


def unused_rows(masks: SplitMasks) -> list[Notice]:
    """A notice if a split by both time and group leaves rows on neither side."""
    unused = np.count_nonzero(~masks.train & ~masks.test)
    text = (
        f"{unused:,} of {len(masks.test):,} rows are not used, so that the validation rows are "
        "both later and of other groups. To split by time alone, set no group, and set the kind "
        "of any identifier to ignore"
    )
    return [Notice(text)] if unused else []


def read_validation(table: Table, training: TableData) -> TableData:
    """Parse the validation rows before training, so that a bad cell is refused at once."""
    schema, options = training.schema, training.options
    table = schema.named(table)
    reader = SchemaReader(schema, labelled=True)
    features, targets = reader.read(table)
    for target, values in zip(schema.targets, targets.T, strict=True):
        if np.isnan(values).all():
            raise DataError(f"no validation row has a {target.name}: give rows that have one")
        if options.loss and not target.classes:
            refuse_values_outside(table, target.name, values, options.loss)
    data = TableData.of(table, np.arange(len(table)), schema, options, features, targets)
    return replace(data, notices=reader.notices(quote=False))


def check_second_table(
    validation: TableData, table: Table, training: TableData, training_table: Table
) -> tuple[TableData | None, list[Notice]]:
    """The validation rows that are not duplicates of training rows, and notices about the table.

    It returns None for the rows if some target would be left with none.
    """
    schema, table = training.schema, training.schema.named(table)
    notices = [
        each._replace(text=f"Among the validation rows, {each.text[0].lower()}{each.text[1:]}")
        for each in validation.notices
    ]
    is_duplicate = _duplicates_training(validation, training)
    if is_duplicate.mean() > TOLERATED_OVERLAP:
        count = f"{is_duplicate.sum():,} of the {len(is_duplicate):,} validation rows"
        notices.append(Notice(f"{count} are duplicates of training rows, so they are not scored"))
        rows = np.flatnonzero(~is_duplicate)
        features, targets = validation.features.take(rows), validation.targets[rows]
        validation = TableData.of(table, rows, schema, training.options, features, targets)
    notices += _shared_subjects(training_table, table, training)
    has_every_target = not np.isnan(validation.targets).all(axis=0).any()
    return (validation if has_every_target else None), notices


def _duplicates_training(validation: TableData, training: TableData) -> Array:
    """A mask of the validation rows that are duplicates of training rows."""
    inputs = np.vstack([training.features.values, validation.features.values])
    groups = duplicate_groups(inputs, np.vstack([training.targets, validation.targets]))
    if groups is None:
        return np.zeros(len(validation.targets), bool)
    learned, held = np.split(groups, [len(training.targets)])
    return np.isin(held, learned)


def _shared_subjects(training: Table, validation: Table, data: TableData) -> Iterator[Notice]:
    """A notice for each identifier column in which the two tables share many values."""
    whole = data.options.whole
    for name in identifier_columns(training, data.schema):
        if (cells := validation.columns.get(name)) is None:
            continue
        counts = whole.text_counts(name) if whole else count_texts(training[name])
        known = set(counts) - {""}
        if len(known) >= (whole.rows if whole else len(training)) / 2:
            continue  # it may only number each file's rows
        is_known = np.array([level_text(each) in known for each in cells.objects()])[cells.places]
        if is_known.mean() > TOLERATED_OVERLAP:
            yield Notice(
                f"{is_known.sum():,} of the {len(is_known):,} validation rows have the {name} of a "
                f"training row, so the score does not hold for a new {name}"
            )
