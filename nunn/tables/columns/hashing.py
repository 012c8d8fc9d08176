"""Replaces the levels of a category with hashes, where they could identify people."""

from collections.abc import Sequence

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.category import CategoryType
from nunn.tables.columns.column import Column, Variable
from nunn.tables.columns.identifiers import (
    FEW_ROWS,
    MANY_LEVELS,
    has_personal_name,
    identifies_people,
)
from nunn.tables.columns.text_recognition import EMAIL
from nunn.tables.parsing.levels import level_text, places_by_loose_key
from nunn.tables.parsing.murmur import murmur

MAX_SEEDS, MAX_SEPARABLE = 16, 100_000  # with more texts, 32 bits seldom keep them all apart


def may_identify_people(category: Variable, values: Array) -> bool:
    """Whether a category has e-mail addresses, a person's name, or many levels with few rows each.

    `values` has each row's level number. Names and ID numbers look like any other codes, so the
    last of these is the rule that protects them under any column name.
    """
    if not isinstance(category.type, CategoryType):
        return False
    if has_personal_name(category.name) or identifies_people(category, values):
        return True
    if any(EMAIL.search(str(level)) for level in category.levels):
        return True
    return bool(np.count_nonzero(category.type.counts(values) <= FEW_ROWS) > MANY_LEVELS)


def hashed(column: Column, markers: Sequence[str], seed: int | None = None) -> Column:
    """A copy of a category, with a hash for each level and spelling.

    Unless it is given, the seed is one with which no two of those texts collide. Among some
    hundred thousand levels, a few do with any seed, and are then read as one level.
    """
    category = column.type
    assert isinstance(category, CategoryType)
    texts = list(map(level_text, column.levels))
    exact = category.exact_numbers(markers, has_missing=column.has_missing)
    numbers = places_by_loose_key(column.levels) | exact
    seeds = range(MAX_SEEDS if len(numbers) < MAX_SEPARABLE else 1) if seed is None else [seed]
    for seed in seeds:
        hashes = {text: murmur(text, seed) for text in {*texts, *numbers}}
        if len(set(hashes.values())) == len(hashes):
            break
    levels = [hashes[text] for text in texts]
    spellings = {
        hashes[text]: None if number is None else levels[number]
        for text, number in numbers.items()
        if number is None or text != texts[number]
    }
    return column.changed(
        type=column.type.changed(levels=levels, spellings=spellings, hash_seed=seed)
    )
