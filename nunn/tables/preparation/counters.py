"""Decides whether a counter, such as 1, 2, 3 and so on, is a quantity or only numbers the rows."""

import numpy as np

from nunn.backend import Array
from nunn.reports.score_findings import is_above_zero
from nunn.tables.columns.identifiers import counter_columns, ends_like_row_number
from nunn.tables.columns.targets import Target
from nunn.tables.config import TableConfig
from nunn.tables.data import TableData
from nunn.tables.preparation.pilot import Pilot

MIN_ROWS = 50  # on fewer, a real effect would be missed
SHUFFLES = 5
STANDARD_ERRORS = 2.0  # lenient, since losing a useful input costs more than keeping a useless one


def row_number_columns(data: TableData, config: TableConfig) -> list[str]:
    """The names of the counters to leave out: those that do not help on held-out rows."""
    options = data.options
    columns, values = data.schema.encoder.owners, data.features.values
    counters = [k for k in counter_columns(data.features) if options.is_undecided(columns[k].name)]
    if len(counters) == len(columns):  # then they are the axes of a curve
        return []
    targets = list(zip(data.schema.targets, data.targets.T, strict=True))
    by_name = [
        k
        for k in counters
        if ends_like_row_number(columns[k].name)
        and all(_is_sorted(target, actual[np.argsort(values[:, k])]) for target, actual in targets)
    ]
    # A surrogate is to reproduce effects that are far too small for a pilot to find.
    can_judge = len(values) >= MIN_ROWS and not options.is_refined
    useless = [k for k in counters if can_judge and k not in by_name]
    for number in range(len(targets)):
        if useless and (pilot := Pilot.fit(data, config, number)):
            useless = [k for k in useless if not _helps(pilot, k)]
        else:
            useless = []
    return [columns[k].name for k in sorted([*by_name, *useless])]


def _is_sorted(target: Target, actual: Array) -> bool:
    """Whether the rows are in the order of a value, or each class's rows lie together."""
    actual = actual[~np.isnan(actual)]
    steps = np.diff(actual)
    if target.classes:
        return bool(np.count_nonzero(steps) < len(np.unique(actual)))
    return bool((steps >= 0).all() or (steps <= 0).all())


def _helps(pilot: Pilot, column: int) -> bool:
    """Whether shuffling the column raises the held-out loss, beyond chance."""
    shuffled = [pilot.row_losses(shuffled=column, seed=seed) for seed in range(SHUFFLES)]
    return is_above_zero(np.mean(shuffled, axis=0) - pilot.row_losses(), STANDARD_ERRORS)
