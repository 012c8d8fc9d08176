"""Prepares a table that is too large for memory. A sample decides, and all the rows are learned."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from nunn.backend import Array
from nunn.notices import Notice
from nunn.tables.columns.features import Features
from nunn.tables.columns.inference import unlabelled_notices
from nunn.tables.columns.outliers import OUTLIER_JUMP
from nunn.tables.columns.schema import SchemaReader, refuse_huge
from nunn.tables.columns.stored_rows import StoredRows
from nunn.tables.columns.target_scaling import refuse_values_outside
from nunn.tables.config import TableConfig
from nunn.tables.data import TableData
from nunn.tables.io.spilled import SpilledTable
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import UNSEEN
from nunn.tables.preparation.prepare import Prepared, prepare
from nunn.tables.preparation.rare_rows import (
    lines_of_duplicates,
    lines_of_rare_targets,
    lines_of_rare_values,
)
from nunn.tables.preparation.related_rows import related_row_finders
from nunn.threads import map_in_threads

BLOCK_FEATURES = 2_000_000


def prepare_large(
    table: SpilledTable,
    targets: Sequence[str],
    config: TableConfig,
    validation: float | Table | None,
) -> Prepared:
    """As `prepare` gives for the sample, with the features of all the rows on disk."""

    def prepared_from(sample: Table) -> Prepared:
        return prepare(sample, targets, config, validation=validation, whole=table)

    sample = _with_lines(table.sample.with_options(config), table, [*lines_of_rare_values(table)])
    prepared = prepared_from(sample)
    lines = [*lines_of_rare_targets(table, prepared.data, config)]
    if isinstance(validation, Table):
        lines += lines_of_duplicates(table, validation, prepared.data, config)
    if (larger := _with_lines(sample, table, lines)) is not sample:
        sample, prepared = larger, prepared_from(larger)

    data, held_out = prepared.data, prepared.validation
    is_share = held_out is not None and not isinstance(validation, Table)
    set_aside = held_out.lines if held_out and is_share else np.empty(0, int)
    # A sample row that is on neither side of a split, or has no target, can hold out no other.
    used = sample.take(np.isin(sample.lines, np.append(data.lines, set_aside)))
    stored, unlabelled = _stored_rows(table, used, data, set_aside, config)
    table.file.close()
    scale = Notice(
        f"The table has {table.rows:,} rows, so the networks learn from its features on disk. A "
        f"random sample of {len(sample):,} rows decides the columns' types and gives the scores",
        is_warning=False,
    )
    notices = [each for each in prepared.notices if each not in data.notices]
    options = data.options._replace(whole=None)
    return prepared._replace(
        data=replace(data, stored=stored, options=options), notices=[scale, *notices, *unlabelled]
    )


def _with_lines(sample: Table, table: SpilledTable, lines: list[int]) -> Table:
    """The sample and those rows, in the table's order. It is the same object if it has them all."""
    if not len(new := np.setdiff1d(lines, sample.lines)):
        return sample
    joined = Table.joined([sample, table.rows_at(new)])
    return joined.take(np.argsort(joined.lines))


def _stored_rows(
    table: SpilledTable, sample: Table, data: TableData, set_aside: Array, config: TableConfig
) -> tuple[StoredRows, list[Notice]]:
    """Check every cell against the schema, and write the rows that have a target."""
    schema = data.schema
    sample_features, _ = SchemaReader(schema, labelled=False).read(sample)
    finders = related_row_finders(sample, sample_features.values, data)
    sizes = schema.encoder.width, schema.dtype, len(schema.targets), len(finders)
    stored = StoredRows(StoredRows.type_of_row(*sizes), sample.lines, set_aside)
    reader = SchemaReader(schema, labelled=True)
    unlabelled = np.zeros(len(schema.targets), int)
    outlier_bounds = _outlier_bounds(data)

    def parsed_blocks() -> Iterator[tuple[Features, Array, Array]]:
        for whole_block in table.blocks():
            for block in _small_blocks(whole_block.with_options(config), schema.encoder.width):
                features, actual = reader.read(block)
                _refuse_unlearnable(block, features, actual, data)
                unlabelled[:] += np.isnan(actual).sum(axis=0)
                related = np.column_stack([find(block, features.values) for find in finders])
                yield features, actual, related

    def encoded(parsed: tuple[Features, Array, Array]) -> Array:
        features, actual, related = parsed
        rows = np.empty(len(actual), stored.row_type)
        rows["x"], rows["related"] = features[:], related
        for number, (target, values) in enumerate(zip(schema.targets, actual.T, strict=True)):
            low, high = outlier_bounds[number]
            is_learned = (low < values) & (values < high)
            y = values if target.classes else target.transform(values, features)
            rows["y"][:, number] = np.where(is_learned, y, np.nan)
        return np.asarray(rows[~np.isnan(actual).all(axis=1)])

    for rows in map_in_threads(encoded, parsed_blocks()):
        stored.append(rows)
    pairs = zip(schema.targets, unlabelled.tolist(), strict=True)
    notices = [unlabelled_notices(*pair, table.rows, data.options) for pair in pairs]
    return stored, list(chain(*notices))


def _small_blocks(block: Table, features: int) -> Iterator[Table]:
    """A short text can give a hundred features."""
    size = max(1, BLOCK_FEATURES // features)
    if len(block) <= size:
        return iter([block])
    return (block.take(slice(start, start + size)) for start in range(0, len(block), size))


def _refuse_unlearnable(block: Table, features: Features, actual: Array, data: TableData) -> None:
    for column, values in features.by_value():
        refuse_huge(block, column, values)
    for target, values in zip(data.schema.targets, actual.T, strict=True):
        if data.options.loss and not target.classes and not np.isnan(values).all():
            refuse_values_outside(block, target.name, values, data.options.loss)


def _outlier_bounds(data: TableData) -> list[tuple[float, float]]:
    """For each target, the open range of the values to learn. It excludes an unknown class."""
    bounds = []
    by_target = zip(data.schema.targets, data.targets.T, data.is_outlier.T, strict=True)
    for target, values, is_outlier in by_target:
        if is_outlier.any():
            median = np.nanmedian(values)
            distance = OUTLIER_JUMP * np.nanmax(np.abs(values[~is_outlier] - median))
            bounds.append((median - distance, median + distance))
        else:
            bounds.append((UNSEEN if target.classes else -np.inf, np.inf))
    return bounds
