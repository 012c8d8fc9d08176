"""Networks that learn from the earlier rows alone, to show how the model will do on later ones."""

import math
import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.runs.member import Member
from nunn.tables.blend import Blend, by_target
from nunn.tables.contest import Contest
from nunn.tables.features import Features, map_blocks
from nunn.tables.folds import LEAST_FOLD_ROWS, Folds, Stock
from nunn.tables.inference import Examples, refit
from nunn.tables.material import Material

LATEST_SHARE = 0.2
MOST_GAPS = 0.1  # as a share of a date column that is used unasked
MOST_FOLDS = 5
EPOCH_SHARE = 0.7  # of the usual ones, so that a forecast adds under a quarter to a fit
STOPPING_FOLD = 1  # not the first, which may hold out the rows that lie next to the latest

_DATE_NAME = re.compile(r"(^|[\s_.-])(date|datetime|timestamp)($|[\s_.-])", re.I)
_BIRTH = re.compile(r"birth|born|dob", re.I)


class Timeline(NamedTuple):
    """The training rows, cut in two by a column."""

    column: str
    stock: Stock  # whose scalings, and any trend, are fitted to the earlier rows alone
    is_earlier: Array
    is_latest: Array


def timeline(material: Material) -> Timeline | None:
    """By `time`, unless there are validation rows. Or else by a date, if there is one."""
    stock, name = material.stock, material.recipe.time
    times = stock.relations.times
    if name and material.validation:
        return None
    if not name:
        if (place := _date_column(stock.examples)) is None:
            return None
        name, times = material.schema.columns[place].name, stock.examples.features.values[:, place]
    is_earlier, is_latest = replace(stock.relations, times=times).latest(LATEST_SHARE)
    if not (is_earlier.any() and is_latest.any()):
        return None
    if not material.start:
        examples = refit(stock.examples, is_earlier, material.told)
        stock = stock._replace(examples=examples, x=examples.features.ready())
    return Timeline(name, stock, is_earlier, is_latest)


def _date_column(examples: Examples) -> int | None:
    """The place of the input that most likely says when a row came about."""
    found = []
    for place, column in enumerate(examples.schema.columns):
        if column.kind == "date" or (column.kind == "number" and _DATE_NAME.search(column.name)):
            gaps = np.isnan(examples.features.values[:, place]).mean()
            if gaps <= MOST_GAPS:
                found.append((bool(_BIRTH.search(column.name)), column.kind != "date", gaps, place))
    return min(found)[-1] if found else None


class Forecast:
    """For a contest, one network of each of its leaders. They are not kept."""

    def __init__(self, line: Timeline, contest: Contest, folds: Folds) -> None:
        self.line = line
        self.places = np.flatnonzero(line.is_latest & contest.folds.is_known)  # of the latest rows
        self._contest = contest
        self._folds = folds
        self._members: dict[int, Member] = {}

    @classmethod
    def of(cls, line: Timeline, contest: Contest) -> "Forecast | None":
        """None if its targets have too few rows on either side."""
        is_known = contest.folds.is_known
        is_earlier = is_known & line.is_earlier
        groups = line.stock.relations.take(is_earlier).group_count
        count = min(MOST_FOLDS, groups, is_earlier.sum() // LEAST_FOLD_ROWS)
        if count < 2 or not (is_known & line.is_latest).any():
            return None
        folds = line.stock.folds(contest.targets, count, line.is_earlier)
        return cls(line, contest, folds) if folds.holds_rows_out else None

    def members(self) -> list[Member]:
        """Once the contest has its leaders."""
        return list(map(self._member, self._contest.leaders()))

    def blend(self) -> Blend:
        """Of its members."""
        contest = self._contest
        return contest.blend({self._member(k): votes for k, votes in contest.leaders().items()})

    def outputs(self, blend: Blend) -> dict[int, Array]:
        """Each target's, for the latest rows, from its trained blend or that one's student."""
        stock = self.line.stock
        held = self._folds.cuts[STOPPING_FOLD].held
        stopping_means = _means(blend, self._features(self._folds.places(held)))
        targets = stock.with_true_means(blend, self._folds, held, stopping_means)
        features = self._features(self.places)
        means = by_target(blend.targets, _means(blend, features))
        return {number: targets[number].outputs(mean, features) for number, mean in means.items()}

    def _features(self, places: Array) -> Features:
        return self.line.stock.examples.features.take(places)

    def _member(self, number: int) -> Member:
        if number not in self._members:
            contest, folds, schema = self._contest, self._folds, self.line.stock.examples.schema
            entrant = contest.entrants[number].for_schema(schema, contest.targets)
            # As if on all the rows, since fewer could get smaller batches, which take longer.
            rows = round((1 - 1 / MOST_FOLDS) * len(contest.folds.y))
            arguments = entrant.fit_arguments(rows, validates=True)
            self._members[number] = Member(
                contest.member_name(entrant.name, "early"),
                contest.labels._replace(inputs=schema.encoder.names),
                entrant.network(0, folds.training(STOPPING_FOLD)),
                arguments._replace(epochs=math.ceil(EPOCH_SHARE * arguments.epochs)),
                partial(folds.training, STOPPING_FOLD),
                partial(folds.validation, STOPPING_FOLD),
                refinement=entrant.recipe.refine,
            )
        return self._members[number]


def _means(blend: Blend, features: Features) -> Array:
    return np.concatenate(map_blocks(features, blend.outputs))
