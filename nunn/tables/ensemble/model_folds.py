"""Chooses the folds that a model's own networks train on."""

from dataclasses import replace

from nunn.errors import DataError
from nunn.remedies import setting
from nunn.tables.config import FOLDS, TableConfig
from nunn.tables.data import TableData
from nunn.tables.ensemble.folds import Folds, make_folds
from nunn.tables.ensemble.stored_folds import StoredFolds

FOLDS_ON_DISK, MAX_RELATED_SHARE = 2, 0.4


def model_folds(
    data: TableData, config: TableConfig, targets: list[int], count: int | None
) -> Folds:
    """With `refine`, the default is one of five."""
    folds = make_folds(data, config, targets, count or _default_count(data))
    groups, needed = folds.structure.group_count, len(folds.splits)
    if data.structure.has_given_groups and groups < needed:
        can_set_folds = groups > 1 and not data.options.is_warm_start
        remedy = f", or set {setting('folds', groups)}" if can_set_folds else ""
        raise DataError(
            f"{needed}-fold cross-validation needs at least {needed} groups, and the training rows "
            f"of '{data.schema.targets[targets[0]].name}' have {groups}: give finer groups{remedy}"
        )
    if data.stored is not None:
        return StoredFolds.of(folds, data.stored, data.lines)
    return replace(folds, splits=folds.splits[:1]) if config.refine and not count else folds


def _default_count(data: TableData) -> int:
    """Where only a small sample is held out, more folds would train on nearly the same rows."""
    is_little_held_out = data.stored is not None and data.stored.related_share <= MAX_RELATED_SHARE
    return FOLDS_ON_DISK if is_little_held_out else FOLDS
