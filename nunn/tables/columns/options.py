"""What is settled before a schema is inferred."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nunn.data.labels import Label
from nunn.formulas import Loss
from nunn.tables.columns.encoder import FeatureType
from nunn.tables.io.spilled import SpilledTable


class SchemaOptions(NamedTuple):
    """The settings that bear on a schema, with each column's name spelt as the table has it."""

    tasks: Mapping[str, str | None]  # of each target, or None to infer it
    kinds: Mapping[str, Any]  # of the columns that the user has set
    group: str | None = None  # the column that groups the rows
    time: str | None = None  # the column that orders them
    classes: list[Label] | None = None  # of the one target
    is_partial_fit: bool = False  # whether more rows will follow, as in `partial_fit`
    is_warm_start: bool = False
    keep_constants: bool = False
    is_refined: bool = False  # so that no column gets quantiles, at which predictions could bend
    dtype: FeatureType = "float32"
    max_parameters: int | None = None
    loss: Loss | None = None  # if the user named one
    whole: SpilledTable | None = None  # if the rows are only a sample of it

    def is_undecided(self, name: str) -> bool:
        """Whether the user has left it to nunn what becomes of a column."""
        return name not in self.kinds and name != self.time
