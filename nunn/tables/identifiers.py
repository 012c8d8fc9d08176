"""Finds the columns that name or count things, and so say nothing of a new one."""

import re

import numpy as np

from nunn.backend import Array
from nunn.limits import MAX_CATEGORIES
from nunn.tables.writing.variable import Variable

LEAST_IDENTIFIERS, LEAST_PEOPLE = 20, 10
MOST_ROWS_AN_IDENTIFIER = 50  # with more, its values are likely to come again, as a category's do

# The reasons for leaving out a column whose equal values mean related rows.
IDENTIFIER = "an identifier"
RARELY_REPEATS = "an identifier, or text that rarely repeats"
GROUP = "it groups the rows"

_PEOPLE = "cust|customer|client|user|patient|subject|participant|respondent|employee|student|person"
_PERSON = re.compile(rf"({_PEOPLE})[\s_.-]?(id|name|code|key|number|num|nr|no\.?)?", re.I)
_ID = re.compile(
    r"(?i:^(id|uid|uuid|guid)$|[\s_.-](id|uid|uuid|guid)$|^id[\s_.-]"
    rf"|^({_PEOPLE}|order|item|product)id$"
    r"|^(sample|row|record|serial|case|customer|account|order|phone)[\s_.-]?(number|num|no\.?)$)"
    r"|[a-z]I[dD]$"
)
_ROW_NAME = re.compile(r"^(phone|index|idx|key|row|rowid|rownames|#|unnamed: \d+)$", re.I)
# New rows have the same ones of these as old rows.
_SHARED = re.compile(
    "category|class|type|group|status|brand|product|item|model|department|channel|source"
    "|region|zone|location|city|state|country|zip|store|shop|site|station",
    re.I,
)
_NUMBERING = re.compile(r"(^|[\s_.-]|^s[lr]?)(no|nr|num|number)\.?$|^(obs|serial|case)$", re.I)
_AXIS = re.compile(
    r"(?i:(^|[\s_.-])(t|time|step|period|trend|epoch|age|yr|date"
    r"|(year|season|quarter|month|week|day|hour|minute|second)s?)($|[\s_.(-]))"
    r"|^[a-hj-mo-z]$"  # a symbol, as in a formula
)


def is_named_identifier(variable: Variable, values: Array) -> bool:
    """Whole numbers that rarely repeat, under a name such as `id`, or never, under `S.No`."""
    name = variable.name
    is_numbering = _NUMBERING.search(name) and not _AXIS.search(name)
    has_the_name = _ID.search(name) or _ROW_NAME.search(name)
    if variable.kind != "number" or not (has_the_name or is_numbering):
        return False
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    is_many = len(distinct) > max(LEAST_IDENTIFIERS, len(values) / 4)
    is_each_once = len(distinct) >= max(LEAST_IDENTIFIERS / 2, 0.95 * len(present))
    is_identifier = is_each_once or (is_many and has_the_name)
    return bool(is_identifier and (distinct % 1 == 0).all())


def is_repeated_identifier(variable: Variable, values: Array) -> bool:
    """Codes or whole numbers for many people or things, each of which has several rows."""
    name = variable.name
    is_person = _PERSON.fullmatch(name)
    is_thing = _ID.search(name) and not _SHARED.search(name)
    if variable.kind not in ("number", "category") or not (is_person or is_thing):
        return False
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    if (distinct % 1).any():
        return False
    if is_person:
        return len(distinct) >= LEAST_PEOPLE
    are_many = len(distinct) > max(LEAST_IDENTIFIERS, len(present) / MOST_ROWS_AN_IDENTIFIER)
    return are_many or len(variable.levels) == MAX_CATEGORIES


def is_counter(variable: Variable, values: Array, *, is_first: bool) -> bool:
    """Whether it numbers the rows from the start, even if some were left out.

    A measurement would repeat, and only a count of days, years and the like is also a quantity.
    Out of order it may be a rank, unless it is the first column.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", variable.name)
    present = values[~np.isnan(values)]
    if variable.kind != "number" or len(present) < LEAST_IDENTIFIERS or _AXIS.search(words):
        return False
    if (present % 1).any() or not 0 <= present.min() <= 10 or present.max() > 4 * len(present):
        return False
    steps = np.diff(np.sort(present) if is_first else present)
    return bool(max((steps > 0).mean(), (steps < 0).mean()) > 0.97)
