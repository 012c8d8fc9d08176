"""Prepares a table that is too large for memory. A sample decides, and all the rows are learned."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from nunn.backend import Array
from nunn.notices import Notice
from nunn.tables.columns.features import Features
from nunn.tables.columns.inference import unlabelled_notices
from nunn.tables.columns.outliers import MAX_TYPOS, OUTLIER_JUMP
from nunn.tables.columns.reader import CellReader
from nunn.tables.columns.schema import SchemaReader, refuse_huge
from nunn.tables.columns.stored_rows import StoredRows
from nunn.tables.columns.target_scaling import refuse_values_outside
from nunn.tables.columns.targets import Target
from nunn.tables.config import TableConfig
from nunn.tables.data import TableData
from nunn.tables.io.spilled import SpilledTable
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import UNSEEN, level_text
from nunn.tables.preparation.prepare import Prepared, prepare
from nunn.tables.preparation.relatives import relative_finders
from nunn.threads import map_in_threads

MAX_NEW_CLASSES = 2000  # which is more than a target may have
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

    sample = table.sample.with_options(config)
    prepared = prepared_from(sample)
    if lines := sorted(set(_surprising_lines(table, prepared.data, config))):
        sample = Table.joined([sample, table.rows_at(np.setdiff1d(lines, sample.lines))])
        sample = sample.take(np.argsort(sample.lines))
        prepared = prepared_from(sample)

    data, held_out = prepared.data, prepared.validation
    is_share = held_out is not None and not isinstance(validation, Table)
    set_aside = held_out.lines if held_out and is_share else np.empty(0, int)
    stored, unlabelled = _stored_rows(table, sample, data, set_aside, config)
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


def _surprising_lines(table: SpilledTable, data: TableData, config: TableConfig) -> Iterator[int]:
    """The lines of a few rows whose targets would have changed the schema, had it known them."""
    for target, known in zip(data.schema.targets, data.targets.T, strict=True):
        blocks = (block.with_options(config) for block in table.blocks([target.name]))
        reader = CellReader([target], data.schema.gaps)
        parsed = ((block, reader.read(block)[:, 0]) for block in blocks)
        if target.classes:
            yield from _lines_of_new_classes(target, parsed)
        else:
            yield from _lines_of_extremes(known[~np.isnan(known)], parsed)


def _lines_of_new_classes(target: Target, parsed: Iterator[tuple[Table, Array]]) -> list[int]:
    """One for each class that the sample lacks. Past some count, the target is refused anyway."""
    lines: dict[str, int] = {}
    for block, values in parsed:
        for row in np.flatnonzero(values == UNSEEN).tolist():
            if len(lines) < MAX_NEW_CLASSES:
                lines.setdefault(level_text(block[target.name][row]), block.lines[row])
    return list(lines.values())


def _lines_of_extremes(known: Array, parsed: Iterator[tuple[Table, Array]]) -> list[int]:
    """The furthest few if they may be outliers, and the lowest if a floor would exclude it."""
    median, least_sign = np.median(known), np.sign(known.min())
    far = OUTLIER_JUMP * np.abs(known - median).max()
    furthest: list[tuple[float, int]] = []
    lowest: list[tuple[float, int]] = []
    for block, values in parsed:
        is_far, is_low = np.abs(values - median) > far, np.sign(values) < least_sign
        furthest += zip(np.abs(values[is_far] - median), block.lines[is_far], strict=True)
        lowest += zip(values[is_low], block.lines[is_low], strict=True)
        furthest, lowest = sorted(furthest)[-MAX_TYPOS:], sorted(lowest)[:1]
    return [line for _, line in [*furthest, *lowest]]


def _stored_rows(
    table: SpilledTable, sample: Table, data: TableData, set_aside: Array, config: TableConfig
) -> tuple[StoredRows, list[Notice]]:
    """Check every cell against the schema, and write the rows that have a target."""
    schema, finders = data.schema, relative_finders(sample, data)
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
                relatives = np.column_stack([find(block, features.values) for find in finders])
                yield features, actual, relatives

    def encoded(parsed: tuple[Features, Array, Array]) -> Array:
        features, actual, relatives = parsed
        rows = np.empty(len(actual), stored.row_type)
        rows["x"], rows["relatives"] = features[:], relatives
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
