"""The column type `category`: one-hot encoded if it has few levels, and otherwise embedded."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from heapq import nlargest
from itertools import compress
from typing import Any, Self
from unicodedata import normalize

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.limits import MAX_LEVELS
from nunn.tables.columns.column_type import (
    CONSTANT,
    EMPTY,
    BagShape,
    ColumnType,
    Feature,
    TextLookup,
)
from nunn.tables.columns.encodings import BAG_ID, LEVEL_NUMBER, ONE_HOT
from nunn.tables.columns.limits import (
    MAX_DENSE_LEVELS,
    MAX_ONE_HOT_LEVELS,
    MIN_LEVEL_ROWS,
    EncodingLimits,
)
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells, as_objects
from nunn.tables.parsing.levels import (
    UNSEEN,
    LevelReader,
    ascii_lower,
    count_levels,
    level_text,
    loose_key,
    places_by_loose_key,
)
from nunn.tables.parsing.missing import MISSING_MARKERS, is_missing_marker
from nunn.tables.parsing.murmur import murmur
from nunn.tables.parsing.readings import Readings

MIN_IDENTIFIER_LEVELS = 21  # fewer texts are a category, however rarely they repeat
MAX_DISTINCT_SHARE = 0.75  # of the rows
BAG_GAIN = 0.5

# Reasons to leave a column out.
IDENTIFIER = "an identifier"
RARELY_REPEATS = "text that rarely repeats"
UNSEEN_LEVEL = "has a category not seen in training"


class CategoryType(ColumnType):
    """A cell's number is the position of its level in `levels`, or UNSEEN."""

    name = "category"
    learned_fields = (*ColumnType.learned_fields, "spellings", "hash_seed", "is_embedded", "is_bag")
    expected = "one level, as text"
    is_categorical = True
    has_quantiles = False
    may_be_identifier = True

    spellings: dict[str, str | None] = Field(default_factory=dict)  # of a level, or None: missing
    hash_seed: int | None = Field(default=None, ge=0, lt=2**31)  # if the texts are stored as hashes
    is_embedded: bool = False
    is_bag: bool = False  # whether that embedding is an embedding bag

    def learn_format(
        self, table: Table, name: str, *, is_declared: bool, is_partial_fit: bool
    ) -> Self | str:
        is_declared = is_declared or table[name].origin == "category"
        counts, spellings = count_levels(table[name], table.gaps, join=not is_declared)
        reason = None if is_declared else _why_no_category(counts)
        # Levels that rarely repeat in the first rows of a stream may well do so later.
        if reason and not (is_partial_fit and reason == RARELY_REPEATS):
            return reason
        commonest = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
        return self.changed(levels=sorted(commonest), spellings=spellings)

    def parse(self, cells: Cells, markers: Sequence[str]) -> Readings:
        return Readings.certain(self._reader.read(cells, markers))

    @cached_property
    def _reader(self) -> LevelReader:
        return LevelReader(self.levels, self.spellings, self.hash_seed)

    def counts(self, values: Array) -> Array:
        """The number of rows of each level, [levels], among some parsed values."""
        return np.bincount(values[values >= 0].astype(int), minlength=len(self.levels))

    def drop_reason(self, values: Array, limits: EncodingLimits) -> str | None:
        counts = self.counts(values)
        if not counts.any():
            return EMPTY
        if np.count_nonzero(counts) + np.isnan(values).any() < 2 and not limits.is_partial_fit:
            return CONSTANT
        return "no value repeats" if counts.max() < limits.min_level_rows else None

    def fit(self, values: Array, limits: EncodingLimits) -> Self:
        counts = self.counts(values)
        commonest = np.sort(np.argsort(-counts, kind="stable")[: limits.max_levels])
        # A bag shrinks a rare level toward the unknown one, so it can learn even from one row.
        is_bag = np.count_nonzero(counts[commonest]) > MAX_DENSE_LEVELS
        min_rows = 1 if is_bag else limits.min_level_rows
        levels = [self.levels[k] for k in commonest[counts[commonest] >= min_rows].tolist()]
        # A row is like a new one if, without it, its level would not have been learned.
        sure_rows = counts[commonest][counts[commonest] > min_rows].sum()
        return self.changed(
            levels=levels,
            spellings=self.spellings | self._spellings_of_dropped(levels),
            is_embedded=len(levels) > MAX_ONE_HOT_LEVELS,
            is_bag=is_bag,
            unseen_share=(np.count_nonzero(~np.isnan(values)) - sure_rows) / len(values),
        )

    def with_levels_among(self, counts: Counter[str], markers: Sequence[str], most: int) -> Self:
        """A copy that was fitted to a sample, with the other levels of the whole column."""
        texts = list(counts)
        is_unseen = self.parse(Cells.of_array(as_objects(texts)), markers).first == UNSEEN
        unseen = list(compress(texts, is_unseen))
        is_bag = self.is_bag or len(self.levels) + len(unseen) > MAX_DENSE_LEVELS
        unseen = [text for text in unseen if is_bag or counts[text] >= MIN_LEVEL_ROWS]
        # Sorted first, so that the order of the source's blocks decides nothing.
        new = nlargest(most - len(self.levels), sorted(unseen), counts.__getitem__)
        if not new:
            return self
        rare_rows = sum(count == 1 for count in counts.values())
        levels = [*self.levels, *new]
        return self.changed(
            levels=levels,
            is_bag=len(levels) > MAX_DENSE_LEVELS,
            unseen_share=min(self.unseen_share, (rare_rows + 1) / counts.total()),
        )

    def _spellings_of_dropped(self, kept: list[Label]) -> dict[str, str | None]:
        """A dropped level parses as any kept one that is spelt much like it. Exports need those."""
        dropped = sorted(map(str, set(self.levels) - set(kept)))
        numbers = self.changed(levels=kept).numbers_of(dropped, ())
        return {text: None if k is None else str(kept[k]) for text, k in numbers.items()}

    def numbers_of(self, texts: list[str], markers: Sequence[str]) -> dict[str, int | None]:
        """The level number of each text that is not unseen, or None if it is missing."""
        numbers = self.parse(Cells.of_array(as_objects(texts)), markers).first.tolist()
        pairs = zip(texts, numbers, strict=True)
        return {text: None if np.isnan(k) else int(k) for text, k in pairs if k != UNSEEN}

    @property
    def bag(self) -> BagShape | None:
        return BagShape(1, len(self.levels), BAG_GAIN) if self.is_bag else None

    def features(self) -> list[Feature]:
        if self.is_bag:
            return [Feature("", BAG_ID, [(1,)])]
        if self.is_embedded:
            return [Feature("", LEVEL_NUMBER)]
        return [Feature(str(level), ONE_HOT, [(k,)]) for k, level in enumerate(self.levels)]

    def text_lookup(self, markers: Sequence[str], *, has_missing: bool) -> TextLookup:
        exact = self.exact_numbers(markers, has_missing=has_missing)
        if self.hash_seed is not None:
            return TextLookup(exact, {}, self.hash_seed)
        return TextLookup(exact, self._in_any_case(sorted(MISSING_MARKERS) * has_missing), None)

    def exact_numbers(self, markers: Sequence[str], *, has_missing: bool) -> dict[str, int | None]:
        """The level number of each text or hash that an export knows as it is written."""
        # Without an indicator, the networks cannot tell a missing value from an unseen level.
        missing = [*sorted(MISSING_MARKERS), *markers] if has_missing else []
        if (seed := self.hash_seed) is None:
            texts = _with_float_spellings([*map(str, self.levels), *self.spellings, *missing])
            return self.numbers_of(texts, markers)
        by_hash = {str(level): number for number, level in enumerate(self.levels)}
        spelt = {text: by_hash.get(str(level)) for text, level in self.spellings.items()}
        # A warm start may have brought missing values since the hashes were made.
        later = self.numbers_of(_with_float_spellings(missing), markers)
        return spelt | by_hash | {murmur(k, seed): later[k] for k in later}

    def _in_any_case(self, markers: list[str]) -> dict[str, int | None]:
        """C and ONNX can fold only the letters A to Z, so other letters are listed in each case."""
        by_key = places_by_loose_key(self.levels)
        texts = [text.removesuffix(".") for text in [*map(level_text, self.levels), *markers]]
        cases = (case(text) for text in texts for case in (str, str.lower, str.upper, str.title))
        forms = (ascii_lower(normalize(form, text)) for text in cases for form in ("NFC", "NFD"))
        numbers = {
            text: None if is_missing_marker(text) else by_key.get(loose_key(text), UNSEEN)
            for text in forms
        }
        return {text: number for text, number in numbers.items() if text and number != UNSEEN}

    def script_parser(self, markers: Sequence[str], *, has_missing: bool) -> dict[str, Any]:
        texts = list(self.exact_numbers(markers, has_missing=has_missing).items())
        levels = list(map(str, self.levels))
        return {"parser": "level", "levels": levels, "texts": texts, "hash_seed": self.hash_seed}

    def usual_ranges(self) -> list[tuple[float, float]]:
        return [(0, sys.float_info.max)]

    def anomalies(self, values: Array) -> dict[str, tuple[Array, float]]:
        return {UNSEEN_LEVEL: (values[:, 0] == UNSEEN, self.unseen_share)}

    def random_values(self, rows: int, random: "np.random.Generator") -> Array:
        return random.integers(len(self.levels), size=(rows, 1)).astype(float)

    def describe(self) -> list[str]:
        words = [self.name, f"{len(self.levels):,} levels"]
        return words if self.hash_seed is None else [*words, "stored as hashes"]


def _with_float_spellings(texts: list[str]) -> list[str]:
    """The texts, with both 1 and 1.0 for either. A missing value makes some programs write 1.0."""
    wholes = [text.removesuffix(".0") for text in texts if re.fullmatch(r"-?\d+(\.0)?", text)]
    return [*texts, *wholes, *(f"{whole}.0" for whole in wholes)]


def repeats_in(counts: Counter[str], rows: int) -> bool:
    """Whether a whole column is a category. Its counts may lack the rarest texts."""
    uncounted_rows = rows - counts.total()
    return len(counts) + uncounted_rows <= MAX_DISTINCT_SHARE * rows


def _why_no_category(counts: Counter[str]) -> str | None:
    if len(counts) >= MIN_IDENTIFIER_LEVELS and len(counts) > MAX_DISTINCT_SHARE * counts.total():
        return IDENTIFIER if len(counts) == counts.total() else RARELY_REPEATS
    return None
