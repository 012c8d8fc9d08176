"""How a column's values become a network's inputs, which are called features."""

import re
import sys
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple, Self
from unicodedata import normalize

import numpy as np
from pydantic import Field, model_validator

from nunn.backend import Array
from nunn.network.algebra import HOST
from nunn.tables.columns.encodings import (
    COSINE,
    LEVEL,
    LEVEL_NUMBER,
    MISSING_INDICATOR,
    RAMP,
    RANK,
    SCALED,
    SINE,
    SQUASH,
    Encoding,
)
from nunn.tables.parsing.cells import Cells, as_objects
from nunn.tables.parsing.levels import (
    UNSEEN,
    ascii_lower,
    level_text,
    loose_key,
    places_by_loose_key,
    read_levels,
)
from nunn.tables.parsing.missing import MISSING_MARKERS, is_missing_marker
from nunn.tables.parsing.variable import Variable


class Feature(NamedTuple):
    """One input of the networks: the sum of its encoding over each of `terms`."""

    name: str
    encoding: Encoding
    terms: Sequence[tuple[float, ...]] = ((),)  # the encoding's settings


def scaled_values(values: Array, center: float, scale: float) -> Array:
    """Centred and scaled, with a missing value at the centre."""
    [scaled] = HOST.map(SCALED.formula, values, np.array(center), np.array(scale))
    return scaled


class Column(Variable):
    """An input. A category has a feature for each level. Any other column has its squashed value,
    a ramp between each pair of knots, and a sine and a cosine for each period. Last, if training
    saw missing values, is a feature that marks one.

    If it is embedded, one feature stands for all its levels or ramps: a level's number, or a rank.
    """

    has_gaps: bool = False
    is_embedded: bool = False
    center: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    limit: float = Field(default=3.0, gt=0)  # of the squashed value
    knots: list[float] = Field(default_factory=list)  # in the scaled value
    periods: list[float] = Field(default_factory=list)  # in the value's unit
    low: float | None = None  # the least and the greatest value in training
    high: float | None = None
    missing_share: float | None = Field(default=None, ge=0, le=1)  # of training's rows, if known
    unseen_share: float = Field(default=0.0, ge=0, le=1)  # that rows like training's will have

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.knots) == 1 or sorted(set(self.knots)) != self.knots:
            raise ValueError("knots must rise")
        if any(period <= 0 for period in self.periods):
            raise ValueError("periods must be positive")
        if self.kind == "category" and (self.knots or self.periods or not self.levels):
            raise ValueError("a category has levels, and no knots or periods")
        return self

    def features(self) -> list[Feature]:
        """The one description of its encoding."""
        if self.kind == "category":
            features = self._level_features()
        else:
            features = [Feature(self.name, SQUASH, [(self.limit,)]), *self._ramp_features()]
        for period in self.periods:
            days = period if self.kind == "date" else 1
            features.append(Feature(f"{self.name}: sin {days:.0f} d", SINE, [(period,)]))
            features.append(Feature(f"{self.name}: cos {days:.0f} d", COSINE, [(period,)]))
        if self.has_gaps:
            features.append(Feature(f"{self.name}: gap", MISSING_INDICATOR))
        return features

    def _level_features(self) -> list[Feature]:
        if self.is_embedded:
            return [Feature(self.name, LEVEL_NUMBER)]
        numbered = enumerate(self.levels)
        return [Feature(f"{self.name}: {level}", LEVEL, [(k,)]) for k, level in numbered]

    def _ramp_features(self) -> list[Feature]:
        ramps = [(low, high - low) for low, high in pairwise(self.knots)]
        if self.is_embedded and ramps:
            return [Feature(f"{self.name}: rank", RANK, ramps)]
        numbered = enumerate(ramps, 1)
        return [Feature(f"{self.name}: ramp {k}", RAMP, [ramp]) for k, ramp in numbered]

    @property
    def is_amount(self) -> bool:
        """Whether a prediction has a slope by it."""
        return self.kind in ("number", "duration")

    @property
    def can_trend(self) -> bool:
        """Whether a straight line over it means anything."""
        return self.is_amount or self.kind == "date"

    @property
    def usual_range(self) -> tuple[float, float]:
        """A known level, or no further from training's range than that range is wide."""
        largest = sys.float_info.max
        if self.kind == "category":
            return 0, largest
        if self.low is None or self.high is None or self.kind == "boolean":
            return -largest, largest
        margin = max(self.high - self.low, self.scale)
        return max(self.low - margin, -largest), min(self.high + margin, largest)

    def texts_of_levels(self, gaps: Collection[str]) -> dict[str, int | None]:
        """The level number of each text that training saw, or None for a missing value."""
        if self.writing.hash_seed is not None:  # then these are all hashes
            by_hash = {str(level): place for place, level in enumerate(self.levels)}
            spellings = self.writing.spellings.items()
            return {text: by_hash.get(str(level)) for text, level in spellings} | by_hash
        texts = [*map(str, self.levels), *self.writing.spellings]
        if self.kind == "category" and self.has_gaps:
            texts += [*sorted(MISSING_MARKERS), *gaps]
        # A missing value makes some programs write 1 as 1.0.
        wholes = [text.removesuffix(".0") for text in texts if re.fullmatch(r"-?\d+(\.0)?", text)]
        texts += [*wholes, *(f"{whole}.0" for whole in wholes)]
        cells = Cells.of_array(as_objects(texts))
        places = read_levels(cells, self.levels, self.writing, gaps).tolist()
        return {
            text: None if np.isnan(place) else int(place)
            for text, place in zip(texts, places, strict=True)
            if place != UNSEEN
        }

    def texts_in_any_case(self) -> dict[str, int | None]:
        """The place of each text that matches whatever the case of its letters A to Z, which is
        all that C and ONNX can fold. The keys have those in lower case, and no last point. None is
        a missing value."""
        by_key = places_by_loose_key(self.levels)
        texts = [*map(level_text, self.levels), *(sorted(MISSING_MARKERS) if self.has_gaps else [])]
        texts = [text.removesuffix(".") for text in texts]
        cases = (case(text) for text in texts for case in (str, str.lower, str.upper, str.title))
        forms = (ascii_lower(normalize(form, text)) for text in cases for form in ("NFC", "NFD"))
        places = {
            text: None if is_missing_marker(text) else by_key.get(loose_key(text), UNSEEN)
            for text in forms
        }
        return {text: place for text, place in places.items() if text and place != UNSEEN}

    def describe(self) -> str:
        """What it is, in a few words."""
        words = [self.kind, *([f"{len(self.levels)} levels"] if self.kind == "category" else [])]
        if self.writing.hash_seed is not None:
            words.append("stored as hashes")
        if self.writing.unit:
            words.append(f"in {self.writing.unit}")
        if self.kind == "date" and self.writing.way:
            words.append(self.writing.way)
        if self.has_gaps:
            words.append("with gaps")
        return ", ".join(words)
