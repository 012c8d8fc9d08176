"""The contract for column types: recognise a column, parse its cells, and encode them."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.errors import ConfigError, PluginError
from nunn.formulas import Value, trace
from nunn.formulas.expression import Expression
from nunn.formulas.kinds import Named
from nunn.formulas.tracing import tracing
from nunn.network.algebra import HOST
from nunn.notices import Notice
from nunn.tables.columns.cell_sample import CellSample
from nunn.tables.columns.encodings import Encoding, derived_encoding
from nunn.tables.columns.limits import EncodingLimits
from nunn.tables.columns.scaling import NumberScaling
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.levels import level_text
from nunn.tables.parsing.missing import is_missing_quantity
from nunn.tables.parsing.readings import MISSING, UNREADABLE, Readings

CONSTANT, EMPTY = "constant", "empty"  # reasons to leave a column out


class Feature(NamedTuple):
    """One input of the networks: the sum of its encoding over each of `terms`."""

    label: str  # what follows the column's name in the feature's name
    encoding: Encoding
    terms: Sequence[tuple[float, ...]] = ((),)  # the encoding's settings
    parts: Sequence[int] = (0,)  # which of the cell's numbers the encoding takes


class BagShape(NamedTuple):
    """A column's embedding bag."""

    slots: int
    count: int  # type: ignore[assignment]  # of the rows of its table
    gain: float  # the lower it is, the more slowly the table learns


class Tokenizer(NamedTuple):
    """The settings of `hash_tokens` for a column."""

    slots: int
    trigrams: bool


class ColumnType(Named):
    """One kind of column. Its fields are its settings, and whatever it learned in training.

    A cell is parsed into one number for each of `parts`. By default a regular expression does the
    parsing, and each number is scaled and embedded as a column of numbers is.
    """

    kind = "column type"
    learned_fields: ClassVar[tuple[str, ...]] = (
        "levels",
        "unseen_share",
        "scalings",
        "derived_scalings",
    )
    parts: ClassVar[tuple[str, ...]] = ("value",)
    pattern: ClassVar[str] = ""  # matches a whole cell, with a named group for each part
    expected: ClassVar[str] = "in this column's format"  # what a cell must be, for error messages

    # What other code may ask of a column, so that none has to know the types.
    is_categorical: ClassVar[bool] = False  # its number is that of a level
    is_quantity: ClassVar[bool] = False  # it can be a regression target, or order the rows
    is_timestamp: ClassVar[bool] = False
    has_slope: ClassVar[bool] = False  # a prediction has a derivative by it
    has_quantiles: ClassVar[bool] = True  # its numbers are embedded by their quantiles
    has_separate_parts: ClassVar[bool] = True  # each of its numbers means something by itself
    may_be_identifier: ClassVar[bool] = False  # its values may name things, such as customers

    levels: list[Label] = Field(default_factory=list)
    unseen_share: float = Field(default=0.0, ge=0, le=1)  # of new rows, that will have no level
    scalings: list[NumberScaling] = Field(default_factory=list)  # of each part, once it is fitted
    derived_scalings: dict[str, NumberScaling] = Field(default_factory=dict)  # by feature

    @classmethod
    def check_definition(cls) -> None:
        uses_pattern = cls.parse is ColumnType.parse and cls.parse_cell is ColumnType.parse_cell
        try:
            groups = re.compile(cls.pattern).groupindex
        except re.error as error:
            raise PluginError(f"{cls.name}: its pattern is not valid: {error}") from None
        for part in cls.parts if uses_pattern else ():
            if part not in groups:
                raise PluginError(f"{cls.name}: its pattern needs a named group (?P<{part}>...)")

    @classmethod
    def recognises(cls, sample: CellSample) -> bool:
        """Whether a column of text that the user has not declared is of this type."""
        values = cls.model_construct().parse(sample.cells, sample.markers).first
        return sample.fits(values.max(axis=1))

    def learn_format(
        self, table: Table, name: str, *, is_declared: bool, is_partial_fit: bool
    ) -> Self | str:
        """A copy that knows how a training column is written, or the reason to leave it out."""
        return self

    def parse_cell(self, text: str) -> Sequence[float]:
        """The numbers in a cell that is not missing. It raises ValueError if there are none."""
        if not (match := re.fullmatch(self.pattern, text, re.IGNORECASE)):
            raise ValueError
        return [float(match[part] or "") for part in self.parts]

    def parse(self, cells: Cells, markers: Sequence[str]) -> Readings:
        """The numbers of each value in `cells`, [values] or [values, parts]."""
        numbers = np.full((len(cells.values), len(self.parts)), UNREADABLE)
        for row, value in zip(numbers, cells.objects(), strict=True):
            if is_missing_quantity(value, markers):
                row[:] = MISSING
                continue
            # pandas holds whole numbers as floats if one of them is missing.
            text = level_text(value) if isinstance(value, float) else str(value).strip()
            try:
                parsed = np.array(self.parse_cell(text), float)
            except ValueError:
                continue
            if parsed.shape != row.shape:
                raise PluginError(
                    f"{self.name}: parse_cell must give a number for each of {self.parts}"
                )
            row[:] = parsed if np.isfinite(parsed).all() else UNREADABLE
        return Readings.certain(numbers)

    def drop_reason(self, values: Array, limits: EncodingLimits) -> str | None:
        """The reason to leave out a column with these training values, [rows, parts], if any."""
        if np.isnan(values).all():
            return EMPTY
        return CONSTANT if (values == values[0]).all() and not limits.keep_constants else None

    def fit(self, values: Array, limits: EncodingLimits) -> Self:
        """A copy whose encoding is fitted to [rows, parts]. A missing cell is a row of NaN."""
        if not self.has_quantiles:
            limits = limits._replace(max_ramps=0)
        return self.changed(scalings=[NumberScaling.fit(part, limits) for part in values.T])

    @property
    def is_fitted(self) -> bool:
        """Whether it has what `fit` learns."""
        return bool(self.levels) if self.is_categorical else len(self.scalings) == len(self.parts)

    def with_derived_scalings(self, values: Array) -> Self:
        """A copy that scales its derived features. They may use what `fit` has learned."""
        scalings = {}
        for name, derive in self._derivations().items():
            [derived] = HOST.map(trace(derive, len(self.parts)), *values.T)
            is_defined = np.isfinite(derived) & ~np.isnan(values[:, 0])
            if is_defined.any():
                scalings[name] = NumberScaling.fit(derived[is_defined], EncodingLimits(max_ramps=0))
        return self.changed(derived_scalings=scalings) if scalings else self

    def derived_features(self, *parts: Value) -> dict[str, Value]:
        """More features by name, each a formula of the cell's numbers."""
        return {}

    def _derivations(self) -> dict[str, Callable[..., Value]]:
        """Each of `derived_features` as a function of its own."""

        def derive(name: str, *parts: Value) -> Value:
            with tracing(self):
                return 1 * self.derived_features(*parts)[name]  # a bare condition is refused here

        with tracing(self):
            names = self.derived_features(*map(Expression, self.parts))
        return {name: partial(derive, name) for name in names}

    def features(self) -> list[Feature]:
        """The one description of its encoding, which training and every export follow."""
        features = []
        for number, (part, scaling) in enumerate(zip(self.parts, self.scalings, strict=True)):
            prefix = [part] if len(self.parts) > 1 else []
            for label, encoding, terms in scaling.encodings():
                features.append(
                    Feature(" ".join([*prefix, label]).strip(), encoding, terms, [number])
                )
        for name, derive in self._derivations().items():
            scaling = self.derived_scalings.get(name, NumberScaling())
            encoding = derived_encoding(derive, len(self.parts))
            settings = scaling.center, scaling.scale, scaling.limit
            features.append(Feature(name, encoding, [settings], range(len(self.parts))))
        return features

    @property
    def bag(self) -> BagShape | None:
        """Its embedding bag, if its features are the ids in one."""
        return None

    @property
    def tokenizer(self) -> Tokenizer | None:
        """How an export hashes a cell into tokens, if it does."""
        return None

    def script_parser(self, markers: Sequence[str], *, has_missing: bool) -> dict[str, Any]:
        """How the JavaScript and Python exports parse a cell, as data for their templates."""
        if type(self).parse_cell is not ColumnType.parse_cell:
            raise ConfigError(
                f"a script cannot run the parse_cell of the column type '{self.name}': describe "
                "its cells by a pattern, or export to C or ONNX, which take its numbers"
            )
        parts = list(self.parts)
        return {"parser": "parts", "parts": parts, "width": len(parts), "forms": [self.pattern]}

    def text_lookup(self, markers: Sequence[str], *, has_missing: bool) -> "TextLookup | None":
        """The texts that C and ONNX look up, or None if they take this type as numbers."""
        return None

    def missing_codes(self, markers: Sequence[str]) -> Array:
        """The number that each of the user's missing-value markers parses to, or NaN."""
        return np.full(len(markers), MISSING)

    def usual_ranges(self) -> list[tuple[float, float]]:
        """For each part, the bounds outside which a value is unlike training's."""
        return [scaling.usual_range for scaling in self.scalings]

    def anomalies(self, values: Array) -> dict[str, tuple[Array, float]]:
        """For each way of being unusual: a mask of such rows, and their share in training."""
        low, high = np.transpose(self.usual_ranges())
        is_far = ((values < low) | (values > high)).any(axis=1)
        return {"lies far outside what training saw": (is_far, 0.0)}

    def random_values(self, rows: int, random: "np.random.Generator") -> Array:
        """Values that are spread roughly as training's were, [rows, parts]."""
        return np.column_stack([scaling.random_values(rows, random) for scaling in self.scalings])

    def describe(self) -> list[str]:
        """Its name, and what it learned, in a few words each."""
        return [self.name]

    def notices(self, name: str) -> list[Notice]:
        """What a user should know of how the column with that name is read."""
        return []

    def format_hint(self, cell: Cells, table: Table) -> str | None:
        """For an unreadable cell of the right type, the format that it should have had."""
        return None

    @property
    def is_plain_number(self) -> bool:
        """Whether it is a number with no unit."""
        return False


class TextLookup(NamedTuple):
    """The level number of each text that an export knows. None is a missing value."""

    exact: dict[str, int | None]
    any_case: dict[str, int | None]  # with A to Z in lower case, and no final full stop
    hash_seed: int | None  # if it is set, `exact` is by hash and also serves for any case
