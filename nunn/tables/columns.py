"""How each column of a table becomes a network's inputs, and its outputs become a target."""

from typing import Literal

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.errors import DataError
from nunn.formulas import Value, maximum, minimum, sqrt, trace
from nunn.formulas.derivative import derivative
from nunn.models.host import evaluate
from nunn.models.labels import Label
from nunn.settings import Settings
from nunn.tables import cells
from nunn.tables.dates import dates
from nunn.tables.table import Table


def _squash(x: Value) -> Value:
    """RealMLP's smooth clip to (−3, 3). The first line only keeps the square from overflowing."""
    x = minimum(maximum(x, -1e15), 1e15)
    return x / sqrt(1 + (x / 3) ** 2)


SQUASH = trace(_squash, 1)
_SQUASH_SLOPE = trace(lambda x: derivative(_squash(x), x), 1)


def _places(table: Table, name: str, levels: list[str]) -> Array:
    """Each row's place among `levels`: NaN for a gap, and -1 for an unknown one."""
    known = {cells.category_key(level): place for place, level in enumerate(levels)} | {"": np.nan}
    texts, rows = cells.distinct(table[name])
    return np.asarray(
        np.array([known.get(cells.category_key(text), -1) for text in texts], float)[rows]
    )


class Column(Settings):
    """An input. A category has a feature for each level. Any other column has its squashed value,
    a ramp between each pair of knots, and a sine and a cosine for each period. Last, if training
    saw gaps, is a feature that marks one."""

    name: str
    kind: Literal["number", "boolean", "date", "category"]
    has_gaps: bool = False
    center: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    levels: list[str] = Field(default_factory=list)
    knots: list[float] = Field(default_factory=list)  # quantiles of the scaled value
    periods: list[float] = Field(default_factory=list)  # in days
    date_format: str | None = None

    @property
    def width(self) -> int:
        """The number of features."""
        own = (
            len(self.levels)
            if self.kind == "category"
            else 1 + len(self.knots[1:]) + 2 * len(self.periods)
        )
        return own + self.has_gaps

    def values(self, table: Table) -> Array:
        """One float64 a row: a number, days since 1970 or a level's place. NaN is a gap."""
        match self.kind:
            case "number":
                return cells.numbers(table, self.name)
            case "boolean":
                return cells.booleans(table, self.name)
            case "date":
                return dates(table, self.name, self.date_format)[0]
        return _places(table, self.name, self.levels)

    def unseen(self, table: Table) -> list[str]:
        """The cells of a category that match none of its levels."""
        return table[self.name][self.values(table) < 0].tolist() if self.kind == "category" else []

    def scaled(self, values: Array) -> Array:
        """Centred and scaled, with a gap at the centre."""
        with np.errstate(over="ignore"):
            return np.asarray(np.nan_to_num((values - self.center) / self.scale))

    def features(self, values: Array) -> Array:
        """[rows, width]."""
        if self.kind == "category":
            parts = [values[:, None] == np.arange(len(self.levels))]
        else:
            scaled = self.scaled(values)
            parts = [*evaluate(SQUASH, scaled), self._along_ramps(scaled).clip(0, 1) - 0.5]
            for period in self.periods:
                angle = np.fmod(values, period) * (2 * np.pi / period)
                parts += [np.nan_to_num(np.sin(angle)), np.nan_to_num(np.cos(angle))]
        return np.column_stack(parts + [np.isnan(values)] * self.has_gaps)

    def slopes(self, values: Array) -> Array:
        """The derivatives of a number's features by its value, and else zeros: [rows, width]."""
        slopes = np.zeros((len(values), self.width))
        if self.kind == "number":
            along = self._along_ramps(scaled := self.scaled(values))
            [slopes[:, 0]] = evaluate(_SQUASH_SLOPE, scaled)
            slopes[:, 1 : 1 + along.shape[1]] = ((along >= 0) & (along < 1)) / np.diff(self.knots)
        return slopes * ~np.isnan(values)[:, None] / self.scale

    def _along_ramps(self, scaled: Array) -> Array:
        """0 at each ramp's lower knot, and 1 at its upper one."""
        with np.errstate(over="ignore"):
            return np.asarray((scaled[:, None] - self.knots[:-1]) / np.diff(self.knots))

    def feature_names(self) -> list[str]:
        """A name for each feature."""
        names = (
            [f"{self.name}: {level}" for level in self.levels]
            if self.kind == "category"
            else [self.name]
        )
        names += [f"{self.name}: ramp {number}" for number in range(1, len(self.knots))]
        names += [
            f"{self.name}: {wave} {period:.0f} d"
            for period in self.periods
            for wave in ("sin", "cos")
        ]
        return names + [f"{self.name}: gap"] * self.has_gaps

    def describe(self) -> str:
        """What it is, in a few words."""
        levels = f", {len(self.levels)} levels" if self.kind == "category" else ""
        return f"{self.kind}{levels}{', with gaps' * self.has_gaps}"


class Target(Settings):
    """Classes, or else a value: center + scale · (the networks' output) + the linear trend."""

    name: str
    classes: list[Label] | None = Field(default=None, min_length=2)
    center: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    trend: list[float] = Field(default_factory=list)  # for each column's scaled value, or empty

    @property
    def width(self) -> int:
        """The number of outputs."""
        return len(self.classes) if self.classes else 1

    def values(self, table: Table) -> Array:
        """Values or class numbers, with NaN for a gap."""
        if self.classes is None:
            return cells.numbers(table, self.name)
        if any(isinstance(label, str | bool) for label in self.classes):
            places = _places(table, self.name, list(map(str, self.classes)))
        else:
            values = cells.numbers(table, self.name)
            matches = values[:, None] == np.array(self.classes)
            places = np.where(matches.any(axis=1), matches.argmax(axis=1), 0 * values - 1)
        if (places < 0).any():
            raise DataError(
                f"{table.cell(self.name, int((places < 0).argmax()))}, but the model's classes are "
                f"{self.classes!r:.200}: correct the label, or train with rows that have it"
            )
        return places

    def describe(self) -> str:
        """What it is, in a few words."""
        return f"classification, {self.width} classes" if self.classes else "regression"
