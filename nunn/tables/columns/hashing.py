"""Replaces the levels of a category with hashes, where they could identify people."""

import re
from collections.abc import Collection
from itertools import count

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.column import Column
from nunn.tables.columns.identifiers import (
    FEW_ROWS,
    MANY_LEVELS,
    has_personal_name,
    identifies_people,
)
from nunn.tables.parsing.levels import level_text, places_by_loose_key
from nunn.tables.parsing.murmur import murmur

_EMAIL = re.compile(r"[^@\s]@[^@\s]+\.\w")


def may_identify_people(column: Column, places: Array) -> bool:
    """Whether a category has e-mail addresses, a person's name, or many levels with few rows each.

    `places` has each row's level. Names and ID numbers look like any other codes, so the last of
    these is the rule that protects them under any column name.
    """
    if has_personal_name(column.name) or identifies_people(column, places):
        return True
    if any(_EMAIL.search(str(level)) for level in column.levels):
        return True
    counts = np.bincount(places[places >= 0].astype(int), minlength=len(column.levels))
    return bool(np.count_nonzero(counts <= FEW_ROWS) > MANY_LEVELS)


def hashed(column: Column, gaps: Collection[str], seed: int | None = None) -> Column:
    """The same category, with a hash for each level and spelling.

    Unless it is given, the seed is the first with which no two of those texts collide.
    """
    texts = list(map(level_text, column.levels))
    places = places_by_loose_key(column.levels) | column.texts_of_levels(gaps)
    if seed is None:
        seed = next(k for k in count() if len({murmur(text, k) for text in places}) == len(places))
    levels = [murmur(text, seed) for text in texts]
    spellings = {
        murmur(text, seed): None if place is None else levels[place]
        for text, place in places.items()
        if place is None or text != texts[place]
    }
    writing = column.writing.model_copy(update={"spellings": spellings, "hash_seed": seed})
    return column.model_copy(update={"levels": levels, "writing": writing})
