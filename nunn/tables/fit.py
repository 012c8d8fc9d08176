"""`fit_table`."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from nunn.data.dataset import row_weights
from nunn.errors import ConfigError
from nunn.notices import warn_of
from nunn.runs.run import Supervision
from nunn.settings import passes_keywords, require_type
from nunn.tables.config import TableConfig
from nunn.tables.io.objects import as_table
from nunn.tables.io.table import Table
from nunn.tables.model import TableModel
from nunn.tables.preparation.prepare import Given, Material
from nunn.tables.run import TableRun


@passes_keywords(TableConfig.model_fields)
def fit_table(
    data: Any,
    target: str | Sequence[str] | None = None,
    *,
    sample_weight: Any = None,
    validation: Any = None,
    from_model: TableModel | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> TableModel:
    """Train on a data frame, a mapping of columns or a list of mappings. `settings` are the keys
    of a config file.

    `validation` is a share of the rows, or a second table, to take the model's `scores` on. With
    `from_model`, a copy of that model goes on training, with its schema and its targets.
    """
    config = TableConfig(**settings)
    table = as_table(data)
    names: Any = [target] if isinstance(target, str | int) else target
    if from_model is not None:
        require_type("from_model", from_model, TableModel, "a table model, as nunn.load gives")
        names = names or [each.name for each in from_model.targets]
    if not isinstance(names, list | tuple) or not 0 < len(names) < len(table.columns):
        raise ConfigError(
            "target names the column to predict, or lists several. For separate x and y, "
            "use nunn.estimators"
        )
    weights = None if sample_weight is None else row_weights(np.asarray(sample_weight), len(table))
    given = Given(weights, _as_validation(validation), from_model)
    run = TableRun(Material(table, list(map(str, names)), config, given))
    run.train(Supervision(progress=progress))
    warn_of(run.notices)
    return run.model


def _as_validation(validation: Any) -> float | Table | None:
    if validation is None:
        return None
    is_pair = isinstance(validation, tuple) and len(validation) == 2
    if is_pair or (isinstance(validation, Real) and not 0 <= float(validation) < 1):
        raise ConfigError(
            "validation must be a share from 0 to below 1, or one table that has the target, "
            f"not {validation!r:.60}"
        )
    return float(validation) if isinstance(validation, Real) else as_table(validation)
