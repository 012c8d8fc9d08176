"""The rows that are only there to be scored: a share of a table, or a second one."""

import warnings
from collections.abc import Iterator

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.runs.past import Past
from nunn.runs.splits import Cut, Relations, numbered
from nunn.tables.copies import copies, row_hashes
from nunn.tables.inference import Examples
from nunn.tables.labelled import Labelled
from nunn.tables.writing.levels import level_text

TOLERATED_OVERLAP = 0.05  # as a share of the validation rows


def validation_cut(examples: Examples, relations: Relations, share: float, seed: int) -> Cut:
    """It spreads the classes of the first target that has any."""
    pairs = zip(examples.schema.targets, examples.targets.T, strict=True)
    classes = next((numbered(values) for target, values in pairs if target.classes), None)
    cut = relations.hold_out(share, classes, seed)
    if not (cut.learned.any() and cut.held.any()):
        raise DataError(
            f"{len(examples.rows):,} rows in {relations.group_count:,} groups are too few to "
            "hold some out: add rows, give finer groups, or leave out validation"
        )
    if unused := np.count_nonzero(~cut.learned & ~cut.held):
        warnings.warn(
            f"{unused:,} of {len(examples.rows):,} rows are not used, so that the validation rows "
            "are both later and of other groups. To split by time alone, set no group, and set "
            "the kind of any identifier to ignore",
            stacklevel=5,
        )
    return cut


def warn_of_overlap(training: Labelled, validation: Labelled, past: Past) -> None:
    """A second table is the user's own choice, so all its rows are scored."""
    for is_shared, what in _overlaps(training, validation, past):
        if is_shared.mean() > TOLERATED_OVERLAP:
            warnings.warn(
                f"{is_shared.sum():,} of the {len(is_shared):,} validation rows {what}, so their "
                "score is better than new rows will reach. Leave them out",
                stacklevel=5,
            )
            return


def _overlaps(training: Labelled, validation: Labelled, past: Past) -> Iterator[tuple[Array, str]]:
    """For each way of being no new row, a mask of the validation rows and the way in words."""
    hashes = row_hashes(validation.features.values, validation.targets)
    yield past.old_rows(hashes), "were in an earlier training"
    inputs = np.vstack([training.features.values, validation.features.values])
    if (groups := copies(inputs, np.vstack([training.targets, validation.targets]))) is not None:
        learned, held = np.split(groups, [len(training.targets)])
        yield np.isin(held, learned), "are copies of training rows"
    for name, own in training.names.columns.items():
        if (cells := validation.names.columns.get(name)) is None:
            continue
        known = set(map(level_text, own.objects())) - {"None", ""}
        if len(known) < len(training.names) / 2:  # else it may only number each file's rows
            is_known = np.array([level_text(each) in known for each in cells.objects()])
            yield is_known[cells.places], f"have the {name} of a training row"
