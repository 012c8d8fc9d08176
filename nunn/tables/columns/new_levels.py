"""Extends a fitted column with what later rows bring: new levels, or its first missing values."""

from collections.abc import Sequence

import numpy as np

from nunn.backend import Array
from nunn.limits import MAX_LEVELS
from nunn.tables.columns.category import CategoryType
from nunn.tables.columns.column import Column
from nunn.tables.columns.hashing import hashed, may_identify_people
from nunn.tables.columns.identifiers import MANY_LEVELS
from nunn.tables.columns.limits import MAX_DENSE_LEVELS
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import UNSEEN, count_levels


def grown_column(
    column: Column, values: Array, table: Table, markers: Sequence[str], min_rows: int
) -> Column:
    """A copy with the table's new levels of `min_rows` rows or more, or else the column itself.

    `values` are the table's cells as the column parses them, [rows].
    """
    if np.isnan(values).any() and not column.has_missing:
        column = column.changed(has_missing=True, missing_share=None)
    category = column.type
    if not (isinstance(category, CategoryType) and (values == UNSEEN).any()):
        return column
    # A network's inputs keep their encoding, and a one-hot level takes a whole row of weights.
    room = (MAX_LEVELS if category.is_embedded else MAX_DENSE_LEVELS) - len(column.levels)
    counts, _ = count_levels(table[column.name].take(values == UNSEEN), markers, join=False)
    new = {level: rows for level, rows in counts.most_common(room) if rows >= min_rows}
    if not new:
        return column
    added = column.changed(type=CategoryType(levels=list(new)))
    if category.hash_seed is not None:
        hashes = dict(hashed(added, markers, category.hash_seed).type)
        levels = category.levels + hashes["levels"]
        spellings = hashes["spellings"] | category.spellings
        return column.changed(type=category.changed(levels=levels, spellings=spellings))
    larger = column.changed(type=category.changed(levels=[*column.levels, *new]))
    # Levels that come a few at a time are never counted together.
    becomes_large = len(column.levels) <= MANY_LEVELS < len(larger.levels)
    numbers = np.repeat(np.arange(len(new)), list(new.values()))
    return (
        hashed(larger, markers) if becomes_large or may_identify_people(added, numbers) else larger
    )
