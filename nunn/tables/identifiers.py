"""Finds the columns that name or count things, and so say nothing of a new one."""

import re

import numpy as np

from nunn.backend import Array
from nunn.limits import MAX_CATEGORIES
from nunn.tables.writing.variable import Variable

LEAST_IDENTIFIERS, LEAST_REPEATED, LEAST_PEOPLE = 20, 15, 10
MOST_ROWS_AN_IDENTIFIER = 50  # with more, its values are likely to come again, as a category's do

# The reasons for leaving out a column whose equal values mean related rows.
IDENTIFIER = "an identifier"
RARELY_REPEATS = "an identifier, or text that rarely repeats"
GROUP = "it groups the rows"

_PEOPLE = "cust|customer|client|user|patient|subject|participant|respondent|employee|student|person"
_PERSON_ID = re.compile(rf"({_PEOPLE})[\s_.-]?(id|name|code|key|number|num|nr|no\.?)", re.I)
_PERSON = re.compile("customer|client|patient|subject|participant|respondent", re.I)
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


def is_repeated_identifier(variable: Variable, values: Array, *, has_groups: bool) -> bool:
    """Codes or whole numbers for many people or things, each of which has several rows.

    If the table `has_groups` already, new rows may well share its things.
    """
    name = variable.name
    is_thing = _ID.search(name) and not (has_groups or _SHARED.search(name) or is_axis(name))
    if variable.kind not in ("number", "category") or not (is_thing or names_people(name)):
        return False
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    if (distinct % 1).any():
        return False
    if _PERSON_ID.fullmatch(name):
        return len(distinct) >= LEAST_PEOPLE
    are_many = len(distinct) > max(LEAST_REPEATED, len(present) / MOST_ROWS_AN_IDENTIFIER)
    return are_many or len(variable.levels) == MAX_CATEGORIES


def names_people(name: str) -> bool:
    """Whether a column's name says that each value is a person."""
    return bool(_PERSON_ID.fullmatch(name) or _PERSON.fullmatch(name))


def is_axis(name: str) -> bool:
    """Whether a column's name says that it counts days, years or the like."""
    return bool(_AXIS.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def is_counter(variable: Variable, values: Array, *, is_first: bool) -> bool:
    """Whether it numbers the rows from the start, even if some were left out.

    A measurement would repeat, and only a count of days, years and the like is also a quantity.
    Out of order it may be a rank, unless it is the first column.
    """
    present = values[~np.isnan(values)]
    if variable.kind != "number" or len(present) < LEAST_IDENTIFIERS or is_axis(variable.name):
        return False
    if (present % 1).any() or not 0 <= present.min() <= 10 or present.max() > 4 * len(present):
        return False
    steps = np.diff(np.sort(present) if is_first else present)
    return bool(max((steps > 0).mean(), (steps < 0).mean()) > 0.97)
