"""The built-in parts of table models, which come in by an entry point like anyone else's."""

from collections.abc import Iterable

from nunn.plugins.hooks import hookimpl
from nunn.tables.candidate import Candidate
from nunn.tables.columns.column_type import ColumnType
from nunn.tables.columns.detection import COLUMN_TYPES
from nunn.tables.ensemble.portfolio import CANDIDATES


@hookimpl
def nunn_candidates() -> Iterable[type[Candidate]]:
    return CANDIDATES


@hookimpl
def nunn_column_types() -> Iterable[type[ColumnType]]:
    return COLUMN_TYPES
