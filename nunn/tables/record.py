"""What a table model remembers of its training: its held-out scores and errors, and its past."""

import numpy as np
from pydantic import Field, field_validator

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.models.scores import Scores
from nunn.reports.score_text import TITLES
from nunn.runs.past import Past
from nunn.runs.review import Scored
from nunn.settings import Settings
from nunn.tables.features import Features
from nunn.tables.intervals import Errors
from nunn.tables.schema import Schema
from nunn.tables.targets import Target


class Measured(Settings):
    """How a target did on some held-out rows."""

    rows: str  # which they were, in words
    scores: Scores
    errors: Errors | None  # of a value

    @field_validator("scores")
    @classmethod
    def _check(cls, scores: Scores) -> Scores:
        if not all(isinstance(scores.get(key), float | None) for key in TITLES):
            raise ValueError("a score must be a number")
        return scores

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
    date: str | None = None  # the input that said which rows were the latest
    past: Past = Field(default_factory=Past)

    def interval(
        self, schema: Schema, target: Target, features: Features, predicted: Array, level: float
    ) -> Array:
        """[low and high, rows]. A row from after training's last date gets the latest errors."""
        usual, latest = self.held_out.get(target.name), self.latest.get(target.name)
        if usual is None or usual.errors is None:
            raise ConfigError(
                f"the model has no held-out errors of '{target.name}' to make an interval from: "
                "train it with validation rows, or with several folds and 20 or more new rows"
            )
        ends = usual.errors.interval(target, predicted, level)
        is_later = self._are_later(schema, features)
        if latest and latest.errors and is_later.any():
            ends[:, is_later] = latest.errors.interval(target, predicted[is_later], level)
        return ends

    def _are_later(self, schema: Schema, features: Features) -> Array:
        for column, values in zip(schema.columns, features.values.T, strict=True):
            if column.name == self.date and column.high is not None:
                return np.asarray(values > column.high)
        return np.zeros(len(features), bool)
