"""Selects among bags: first which to prune, and then the weights of the ensemble."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DivergenceError
from nunn.runs.job import FitJob
from nunn.tables.ensemble.bagging import Bag, Bags
from nunn.tables.ensemble.folds import Folds
from nunn.tables.ensemble.greedy import HeldOutLoss, greedy_weights
from nunn.tables.ensemble.out_of_fold import FoldOutputs, OutOfFold
from nunn.tables.ensemble.saved_bags import SavedBag
from nunn.tables.ensemble.weighted import WeightedEnsemble, to_averaging_space

MAX_LEADERS = 2

JobWeights = dict[FitJob, float]


class Compared(NamedTuple):
    """What some bags predict for one fold's held-out rows."""

    terms: Array  # [bags, rows, outputs]: what an ensemble averages
    loss: HeldOutLoss


def compare(bags: Bags, fold: int) -> Compared:
    """The bags' predictions for enough of a fold's held-out rows."""
    first = bags[0]
    rows = first.folds.compared(fold, first.targets[0].width).ready()
    predictions = (bag.job(fold).net.predict(rows.x) for bag in bags)
    terms = np.array(
        [to_averaging_space(each, geometric=first.is_geometric) for each in predictions]
    )
    return Compared(terms, first.loss_on(rows))


def _select(bags: Bags, by_fold: Iterable[Compared]) -> dict[Bag, float]:
    """The weights that are above zero, in the order of the bags."""
    if not has_choice(bags) or len(bags) == 1:
        return {bag: bag.fixed_weight or 1 for bag in bags}
    terms, losses = zip(*by_fold, strict=True)
    loss = HeldOutLoss.joined(losses)
    weights = greedy_weights(np.concatenate(terms, axis=1), loss, geometric=bags[0].is_geometric)
    return {bag: weight for bag, weight in zip(bags, weights, strict=True) if weight}


def _heaviest_first(weights: dict[Bag, float]) -> dict[Bag, float]:
    return dict(sorted(weights.items(), key=lambda pair: -pair[1]))


def has_choice(bags: Bags) -> bool:
    """Whether their weights are for ensemble selection to choose."""
    return bags[0].fixed_weight is None


def screening_jobs(bags: Bags) -> list[FitJob]:
    """The jobs that must finish before `prune`."""
    return [job for bag in bags if has_choice(bags) for job in bag.jobs(bag.folds.screening)]


def prune(bags: Bags) -> Bags:
    """The bags that add something on the screening folds, or all if no folds are left to train."""
    folds = bags[0].folds
    weights = _select(bags, (compare(bags, fold) for fold in folds.screening))
    for bag, weight in weights.items():
        bag.screening_weight = weight
    return bags if folds.screening == folds.numbers else list(weights)


def leaders(bags: Bags) -> dict[Bag, float]:
    """The few bags that did best in `prune`, with their weights there."""
    weights = _heaviest_first({bag: bag.fixed_weight or bag.screening_weight for bag in bags})
    return {bag: weights[bag] for bag in list(weights)[:MAX_LEADERS] if weights[bag]}


def ensemble_of(bag: Bag, jobs: JobWeights) -> WeightedEnsemble:
    """The weighted networks of some jobs, for the targets of `bag`.

    A job that failed is left out, unless all did. Their networks then predict a constant.
    """
    jobs = _without_failed(jobs) or jobs
    networks, weights = [job.net for job in jobs], list(map(float, jobs.values()))
    return WeightedEnsemble(bag.folds.targets, networks, weights, bag.is_geometric)


def _without_failed(jobs: JobWeights) -> JobWeights:
    return {job: weight for job, weight in jobs.items() if not job.has_failed}


def _job_weights(weights: dict[Bag, float], folds: Sequence[int]) -> JobWeights:
    return {job: weight for bag, weight in weights.items() for job in bag.jobs(folds)}


def best_so_far(bags: Bags, finished: Collection[str]) -> JobWeights:
    """After Ctrl-C: the trained jobs of the bag that is best on the first fold.

    `finished` has the names of the finished jobs. The others would only blur those.
    """
    if isinstance(bags[0], SavedBag):  # these are all of use, however far they have come
        return select_ensemble(bags).jobs
    started = {
        bag: [job for job in bag.made_jobs.values() if job.net.steps_trained] for bag in bags
    }
    rivals = [bag for bag in bags if bag.made_jobs.get(0) in started[bag]] or bags[:1]
    weights = _select(rivals, (compare(rivals, fold) for fold in [0]))
    jobs = started[max(weights, key=weights.__getitem__)]
    return dict.fromkeys([job for job in jobs if job.name in finished] or jobs, 1)


@dataclass(eq=False)
class BaggedEnsemble:
    """Trained bags with their selected weights, and the out-of-fold predictions that score them."""

    bags: Bags
    compared: list[Compared]  # of each fold, if there was a choice
    weights: dict[Bag, float]  # the heaviest first
    jobs: JobWeights  # whose networks are kept
    student = None  # as a `Distillation` has

    @property
    def folds(self) -> Folds:
        return self.bags[0].folds

    @cached_property
    def ensemble(self) -> WeightedEnsemble:
        """The networks for the model to keep."""
        return ensemble_of(self.bags[0], self.jobs)

    def describe(self) -> str:
        """Each candidate's share of the weight, or nothing if there was no choice."""
        total = sum(self.weights.values())
        shares = (f"{bag.name} {weight / total:.0%}" for bag, weight in self.weights.items())
        return ", ".join(shares) if has_choice(self.bags) else ""

    def fold_ensembles(self) -> list[WeightedEnsemble]:
        """For each fold, the ensemble of the kept networks that did not learn from its rows."""
        by_fold = (_job_weights(self.weights, [fold]) for fold in self.folds.numbers)
        return [ensemble_of(self.bags[0], jobs) for jobs in by_fold]

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        """Each row's prediction from networks that held it out or, if none did, from them all."""
        if not self.folds.holds_rows_out:
            return OutOfFold(self.folds.outputs(self.ensemble.outputs, slice(None)))
        return OutOfFold.joined(self.folds, self.fold_outputs)

    @cached_property
    def fold_outputs(self) -> list[FoldOutputs]:
        """Each fold's held-out predictions, with weights that were selected on the other folds."""
        return list(map(self._fold_outputs, self.folds.numbers))

    def _fold_outputs(self, fold: int) -> FoldOutputs:
        other_folds = self.compared[:fold] + self.compared[fold + 1 :]
        jobs = _without_failed(_job_weights(_select(self.bags, other_folds), [fold]))
        # If the selected networks of this fold all diverged, its other networks stand in.
        jobs = jobs or _without_failed(_job_weights(dict.fromkeys(self.bags, 1), [fold]))
        held = self.folds.splits[fold].test
        one_part = np.zeros(held.sum(), int)
        if not jobs:
            outputs = self.bags[0].definition.sizes[-1]
            return FoldOutputs(np.full((1, len(one_part), outputs), np.nan), one_part)
        by_job = [self._held_out_outputs(job, held) for job in jobs]
        parts = next((job.nested.parts for job in jobs if job.nested), one_part)
        return FoldOutputs(ensemble_of(self.bags[0], jobs).average(by_job), parts)

    def _held_out_outputs(self, job: FitJob, held: Array) -> Array:
        """[parts, rows, outputs], with one part unless the job used nested early stopping."""
        if job.nested and job.nested.is_needed:
            return job.nested.outputs()
        return self.folds.outputs(job.net.predict, held)[None]


def select_ensemble(bags: Bags) -> BaggedEnsemble:
    """The ensemble whose weights do best on the held-out rows of all the folds."""
    folds = bags[0].folds.numbers
    compared = [compare(bags, fold) for fold in folds if has_choice(bags) and len(bags) > 1]
    weights = _heaviest_first(_select(bags, compared))
    if not (jobs := _without_failed(_job_weights(weights, folds))):
        raise DivergenceError(
            f"every network for {bags[0].labels.target:.100} diverged before it had learned "
            "anything: lower the optimizer's learning_rate"
        )
    return BaggedEnsemble(bags, compared, weights, jobs)
