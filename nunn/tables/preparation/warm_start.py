"""Checks a table against the saved model of a warm start."""

from collections.abc import Sequence

from nunn.errors import ConfigError, DataError
from nunn.notices import Notice
from nunn.tables.columns.schema import Schema
from nunn.tables.io.table import Table, name_key


def matched(table: Table, targets: Sequence[str], schema: Schema) -> Table:
    """The table, with the model's names if it has none. It needs the inputs and the targets."""
    own = [target.name for target in schema.targets]
    if set(map(name_key, targets)) != set(map(name_key, own)):
        raise ConfigError(
            f"the model predicts {', '.join(own):.200}, and not {', '.join(targets):.200}: "
            "leave out the target, or train a new model"
        )
    table = schema.named(table)
    needed = [each.name for each in (*schema.columns, *schema.targets)]
    present = set(map(name_key, table.columns))
    if missing := [name for name in needed if name_key(name) not in present]:
        raise DataError(
            f"{table.file or 'the table'} lacks the model's columns {missing!r:.300}: add or "
            "rename them, or train a new model"
        )
    return table


def unknown_columns(table: Table, schema: Schema) -> list[Notice]:
    """A notice if the table has columns that the saved model has never had."""
    known = set(map(name_key, [*schema.order, *(target.name for target in schema.targets)]))
    unknown = [name for name in table.columns if name_key(name) not in known]
    text = f"The model keeps its columns, so it does not learn from {unknown!r:.300}"
    return [Notice(text)] if unknown else []
