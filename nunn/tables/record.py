"""What a table model remembers of its training: its held-out scores and errors, and its tables."""

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.models.scores import Scores
from nunn.runs.review import Scored
from nunn.settings import Settings
from nunn.tables.copies import Trace
from nunn.tables.features import Features
from nunn.tables.intervals import Errors
from nunn.tables.relating import date_column
from nunn.tables.schema import Schema
from nunn.tables.targets import Target


class Measured(Settings):
    """How a target did on some held-out rows."""

    rows: str  # which they were, in words
    scores: Scores
    errors: Errors | None  # of a value

    @classmethod
    def of(cls, target: Target, scored: Scored) -> "Measured":
        outcome = scored.outcome
        errors = None
        if not target.classes:
            errors = Errors.measured(target, outcome.predicted, outcome.truth)
        return cls(rows=scored.rows, scores=outcome.scores, errors=errors)


class Record(Settings):
    """Both mappings are by target. `latest` is of the latest rows, if the others were shuffled."""

    held_out: dict[str, Measured] = Field(default_factory=dict)
    latest: dict[str, Measured] = Field(default_factory=dict)
    tables: list[Trace] = Field(default_factory=list)

    def interval(
        self, schema: Schema, target: Target, features: Features, predicted: Array, level: float
    ) -> Array:
        """[low and high, rows]. A row from after training's last date gets the latest errors."""
        usual, latest = self.held_out.get(target.name), self.latest.get(target.name)
        if usual is None or usual.errors is None:
            raise ConfigError(
                f"the model has no held-out errors of '{target.name}' to make an interval from: "
                "train it again, with several folds and 20 rows or more, or with validation rows"
            )
        ends = usual.errors.interval(target, predicted, level)
        place = date_column(schema)
        if latest and latest.errors and place is not None:
            is_later = features.values[:, place] > (schema.columns[place].high or np.inf)
            if is_later.any():
                ends[:, is_later] = latest.errors.interval(target, predicted[is_later], level)
        return ends
