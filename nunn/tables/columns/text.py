"""The column type `text`: a bag of hashed words and trigrams, with no vocabulary."""

import math
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, field_validator

from nunn.backend import Array
from nunn.tables.columns.cell_sample import CellSample
from nunn.tables.columns.column_type import BagShape, ColumnType, Feature, Tokenizer
from nunn.tables.columns.encodings import BAG_ID
from nunn.tables.columns.limits import EncodingLimits
from nunn.tables.columns.text_recognition import looks_like_text
from nunn.tables.io.table import Table
from nunn.tables.io.values import is_list
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.characters import character_table, is_unspaced
from nunn.tables.parsing.levels import level_text
from nunn.tables.parsing.readings import MISSING, UNREADABLE, Readings
from nunn.tables.parsing.tokens import HASH_BITS, MAX_CHARACTERS, hash_tokens, missing_tokens
from nunn.threads import map_in_threads

MIN_TOKENS, USUAL_MAX_TOKENS, MAX_TOKENS = 32, 1024, 8192
# A cell has room for a quarter more tokens than all but the longest 1% of training's cells have.
LENGTH_QUANTILE, HEADROOM, SAMPLE_ROWS = 0.99, 1.25, 2000
MAX_TRIGRAM_LENGTH = 100  # the mean characters of a cell. In longer texts, words say enough.
MIN_BUCKETS, MAX_BUCKETS = 2**8, 2**16
CELLS_AT_ONCE = 1000
GAIN = 0.25

TOO_LONG = "is longer than the model reads"


class TextType(ColumnType):
    """A cell's numbers are the hashes of its tokens, and then −1. The first is the whole text's."""

    name = "text"
    learned_fields = (*ColumnType.learned_fields, "buckets", "long_share")
    expected = "text, or a list of texts"
    has_quantiles = False
    has_separate_parts = False
    may_be_identifier = True

    max_tokens: int | None = Field(default=None, ge=2, le=MAX_TOKENS)  # of a cell
    trigrams: bool | None = None
    buckets: int = Field(default=0, ge=0, le=2**22)  # that the tokens share, once it is fitted
    long_share: float = Field(default=0.0, ge=0, le=1)  # of training's cells, that filled the slots

    @field_validator("buckets")
    @classmethod
    def _check_buckets(cls, buckets: int) -> int:
        if buckets.bit_count() > 1:
            raise ValueError("it must be a power of two")
        return buckets

    @cached_property
    def parts(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"token {number + 1}" for number in range(self.max_tokens or MIN_TOKENS))

    @classmethod
    def recognises(cls, sample: CellSample) -> bool:
        return looks_like_text(sample)

    def learn_format(
        self, table: Table, name: str, *, is_declared: bool, is_partial_fit: bool
    ) -> Self | str:
        cells = table[name]
        rows = np.random.default_rng(0).permutation(len(cells))[:SAMPLE_ROWS]
        texts = [_text_of(value) or "" for value in cells.values[cells.places[rows]].tolist()]
        texts = list(filter(None, texts)) or [""]
        trigrams = self.trigrams
        if trigrams is None:
            is_short = np.mean(list(map(len, texts))) <= MAX_TRIGRAM_LENGTH
            trigrams = bool(is_short or is_unspaced("".join(texts[:100])))
        tokens = hash_tokens(texts, character_table(), USUAL_MAX_TOKENS, trigrams)
        needed = HEADROOM * np.quantile((tokens >= 0).sum(axis=1), LENGTH_QUANTILE)
        usual = min(USUAL_MAX_TOKENS, MIN_TOKENS * math.ceil(needed / MIN_TOKENS))
        return self.changed(max_tokens=self.max_tokens or usual, trigrams=trigrams)

    def parse(self, cells: Cells, markers: Sequence[str]) -> Readings:
        objects = cells.objects()
        numbers = np.empty((len(objects), len(self.parts)))

        def fill(start: int) -> None:
            block = slice(start, start + CELLS_AT_ONCE)
            numbers[block] = self._tokens(objects[block], markers)

        list(map_in_threads(fill, range(0, len(objects), CELLS_AT_ONCE)))
        return Readings.certain(numbers)

    def _tokens(self, values: list[Any], markers: Sequence[str]) -> Array:
        texts = list(map(_text_of, values))
        readable = [text or "" for text in texts]
        tokens = hash_tokens(readable, character_table(), len(self.parts), bool(self.trigrams))
        numbers = tokens.astype(float)
        is_marker = (tokens[:, None, :2] == missing_tokens(markers)).all(axis=2)
        numbers[is_marker.any(axis=1)] = MISSING
        numbers[[text is None for text in texts]] = UNREADABLE
        return numbers

    def fit(self, values: Array, limits: EncodingLimits) -> Self:
        """It takes two buckets for each token that recurs, so that few of those collide."""
        counts = np.unique_counts(values[values >= 0].astype(np.int32)).counts
        wanted = MAX_BUCKETS if limits.is_partial_fit else 2 * np.count_nonzero(counts > 1)
        buckets = 2 ** math.ceil(math.log2(min(max(wanted, MIN_BUCKETS), MAX_BUCKETS)))
        affordable = 2 ** math.floor(math.log2(limits.max_levels))
        long_share = float((values[:, -1] >= 0).mean())
        return self.changed(buckets=min(buckets, affordable), long_share=long_share)

    @property
    def is_fitted(self) -> bool:
        return self.buckets > 0

    @property
    def bag(self) -> BagShape:
        return BagShape(len(self.parts), self.buckets, GAIN)

    def features(self) -> list[Feature]:
        scale = self.buckets / 2**HASH_BITS
        return [Feature("", BAG_ID, [(scale,)], [slot]) for slot in range(len(self.parts))]

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(len(self.parts), bool(self.trigrams))

    def script_parser(self, markers: Sequence[str], *, has_missing: bool) -> dict[str, Any]:
        return {"parser": "text", "width": len(self.parts), "trigrams": bool(self.trigrams)}

    def usual_ranges(self) -> list[tuple[float, float]]:
        ranges = [(-1.0, sys.float_info.max)] * len(self.parts)
        return ranges if self.long_share else [*ranges[:-1], (-1.0, -1.0)]

    def anomalies(self, values: Array) -> dict[str, tuple[Array, float]]:
        return {TOO_LONG: (values[:, -1] >= 0, self.long_share)}

    def random_values(self, rows: int, random: "np.random.Generator") -> Array:
        slots = len(self.parts)
        hashes = random.integers(2**HASH_BITS, size=(rows, slots)).astype(float)
        return np.where(np.arange(slots) <= random.integers(slots, size=(rows, 1)), hashes, -1)

    def describe(self) -> list[str]:
        return [self.name, f"up to {len(self.parts):,} tokens"]


def _text_of(value: Any) -> str | None:
    """What is read of a cell, or None if it is no text. A list's items are its words."""
    if isinstance(value, str):
        return value[:MAX_CHARACTERS]
    if is_list(value):
        items = [item for item in value if item is not None]
        are_texts = all(isinstance(item, str) for item in items)
        return ", ".join(items)[:MAX_CHARACTERS] if are_texts else None
    if isinstance(value, dict | set):
        return None
    return "" if value is None else level_text(value)
