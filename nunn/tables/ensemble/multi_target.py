"""Decides which regression targets share their networks: all that lose nothing by it."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from nunn.backend import Array
from nunn.formulas.loss_needs import target_units
from nunn.runs.runner import Runner
from nunn.tables.config import TableConfig
from nunn.tables.data import TableData
from nunn.tables.ensemble.bagging import Bag, Bags, new_bags
from nunn.tables.ensemble.model_folds import model_folds

# A target keeps its own networks if sharing adds this share to its loss, beyond chance.
TOLERATED_RISE, STANDARD_ERRORS = 0.05, 2
NEGLIGIBLE_LOSS = 1e-5  # that of an error of under 0.5% of the target's standard deviation
MANY_TARGETS = 8  # if more have networks of their own, the default effort for those is 0
PROGRESS_SHARE = 0.3  # of the progress bar, for the trial


def first_bags(data: TableData, config: TableConfig) -> list[Bags]:
    """The bags of each target. If the config asks for one network, targets share from the start."""
    numbers = range(len(data.schema.targets))
    groups = [[number] for number in numbers]
    if _asks_for_one_network(config):
        classifiers = [[number] for number in numbers if data.schema.targets[number].classes]
        groups = sorted(_compatible_groups(numbers, data, config) + classifiers)
    return [_bags_for(targets, data, config) for targets in groups]


def share_networks(
    by_target: list[Bags], data: TableData, config: TableConfig, runner: Runner
) -> list[Bags]:
    """The bags of each group of targets, after a trial of the first candidate with and without
    sharing."""
    if data.options.is_warm_start or _asks_for_one_network(config):
        return by_target
    trials = [_bags_for(targets, data, config) for targets in _may_share(by_target, data, config)]
    tried = [*trials, *(by_target[k] for bags in trials for k in bags[0].folds.targets)]
    if tried:
        jobs = [job for first, *_ in tried for job in first.jobs(first.folds.screening)]
        runner.fit(jobs, PROGRESS_SHARE)
    groups = []
    for bags in trials:
        targets = _targets_that_lose_nothing(bags[0], by_target)
        if len(targets) > 1:
            is_same = targets == bags[0].folds.targets
            groups.append(bags if is_same else _bags_for(targets, data, config))
    sharing = {number for bags in groups for number in bags[0].folds.targets}
    alone = [bags for number, bags in enumerate(by_target) if number not in sharing]
    if len(alone) > MANY_TARGETS and config.effort is None and not config.candidates:
        quick = config.model_copy(update={"effort": 0})
        alone = [new_bags(data.schema, bags[0].folds, quick) for bags in alone]
    return sorted(groups + alone, key=lambda bags: bags[0].folds.targets)


def _asks_for_one_network(config: TableConfig) -> bool:
    return bool(config.refine or config.max_parameters)


def _bags_for(targets: list[int], data: TableData, config: TableConfig) -> Bags:
    return new_bags(data.schema, model_folds(data, config, targets, config.folds), config)


def _may_share(by_target: list[Bags], data: TableData, config: TableConfig) -> list[list[int]]:
    if config.layers and config.layers[-1].size:  # the user has said how many outputs there are
        return []
    numbers = [number for number, bags in enumerate(by_target) if bags[0].folds.holds_rows_out]
    return [group for group in _compatible_groups(numbers, data, config) if len(group) > 1]


def _compatible_groups(
    numbers: Iterable[int], data: TableData, config: TableConfig
) -> list[list[int]]:
    """The regression targets among `numbers`, in groups that have the same rows and loss."""
    has_raw_units = target_units(config.regression_loss) == "raw"  # each target has its own size
    groups: dict[bytes | int, list[int]] = defaultdict(list)
    for number in numbers:
        target = data.schema.targets[number]
        if not target.classes:
            missing_rows = np.isnan(data.targets[:, number]).tobytes()
            groups[number if target.log or has_raw_units else missing_rows].append(number)
    return list(groups.values())


def _targets_that_lose_nothing(shared: Bag, by_target: list[Bags]) -> list[int]:
    pairs = zip(shared.folds.targets, _screening_losses(shared).T, strict=True)
    return [k for k, own in pairs if not _is_worse(own, _screening_losses(by_target[k][0])[:, 0])]


def _screening_losses(bag: Bag) -> Array:
    """The losses of the best checkpoint on the screening folds' held-out rows, [rows, targets]."""
    folds = bag.folds.screening
    loss = bag.loss_on(np.concatenate([bag.compared_rows(fold) for fold in folds]))
    by_checkpoint = np.concatenate([bag.held_out_terms(fold) for fold in folds], axis=1)
    return loss.by_output(min(by_checkpoint, key=loss.total))


def _is_worse(shared: Array, own: Array) -> bool:
    """Whether sharing clearly raises the loss. Both are losses of the same rows, [rows]."""
    rises = shared - own
    doubt = STANDARD_ERRORS * rises.std() / len(rises) ** 0.5
    return not rises.mean() - doubt <= TOLERATED_RISE * abs(own.mean()) + NEGLIGIBLE_LOSS
