"""What a table model remembers of its training: its held-out scores, residuals and settings."""

from collections.abc import Iterator

from pydantic import Field, field_validator

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.models.scores import Scores
from nunn.reports.score_text import TITLES
from nunn.runs.review import Scored
from nunn.runs.warm_start import KeptSettings
from nunn.settings import Settings
from nunn.tables.columns.features import Features
from nunn.tables.columns.targets import Target
from nunn.tables.evaluation.intervals import ResidualQuantiles


class HeldOutScores(Settings):
    """How a target did on some held-out rows."""

    rows: str  # which they were, in words
    scores: Scores
    errors: ResidualQuantiles | None  # of a regression target

    @field_validator("scores")
    @classmethod
    def _check(cls, scores: Scores) -> Scores:
        if not all(isinstance(scores.get(key), float | None) for key in TITLES):
            raise ValueError("a score must be a number")
        return scores

    @classmethod
    def of(cls, target: Target, scored: Scored) -> "HeldOutScores":
        outcome = scored.outcome
        errors = None
        if not target.classes:
            errors = ResidualQuantiles.measured(target, outcome.predicted, outcome.truth)
        return cls(rows=scored.rows, scores=outcome.scores, errors=errors)


class TrainingRecord(Settings):
    """The results of a fit. Each mapping is by target name."""

    held_out: dict[str, HeldOutScores] = Field(default_factory=dict)
    known: dict[str, HeldOutScores] = Field(default_factory=dict)  # if `held_out` is of new levels
    keys: dict[str, str] = Field(default_factory=dict)  # the input whose levels those are
    latest: dict[str, HeldOutScores] = Field(default_factory=dict)  # of a backtest
    date: str | None = None  # the input that said which rows were the latest
    notices: list[str] = Field(default_factory=list)
    past: KeptSettings = Field(default_factory=KeptSettings)

    def interval(self, target: Target, features: Features, predicted: Array, level: float) -> Array:
        """The interval's ends, [2, rows], from the residuals of the most similar held-out rows."""
        usual = self.held_out.get(target.name)
        if usual is None or usual.errors is None:
            raise ConfigError(
                f"the model has no held-out errors of '{target.name}' to make an interval from: "
                "train it with validation rows, or anew with several folds and 20 or more rows"
            )
        ends = usual.errors.interval(target, predicted, level)
        for own, applies in self._other_errors(target, features):
            if own and own.errors and applies.any():
                ends[:, applies] = own.errors.interval(target, predicted[applies], level)
        return ends

    def _other_errors(
        self, target: Target, features: Features
    ) -> Iterator[tuple[HeldOutScores | None, Array]]:
        """The scores for known levels and for later dates, each with a mask of its rows."""
        for column, values in features.by_value():
            if column.name == self.keys.get(target.name) and column.type.is_categorical:
                yield self.known.get(target.name), values >= 0
        for column, values in features.by_value():
            for scaling in column.type.scalings if column.name == self.date else ():
                if scaling.high is not None:
                    yield self.latest.get(target.name), values > scaling.high
