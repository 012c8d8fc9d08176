"""Selects among bags: first which to prune, and then the weights of the ensemble."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DivergenceError
from nunn.runs.job import FitJob
from nunn.tables.ensemble.bagging import Bag, BagJob, Bags
from nunn.tables.ensemble.folds import Folds
from nunn.tables.ensemble.greedy import fit_temperature, greedy_weights
from nunn.tables.ensemble.objective import loss_objective, selection_objective
from nunn.tables.ensemble.out_of_fold import FoldOutputs, OutOfFold
from nunn.tables.ensemble.saved_bags import SavedBag
from nunn.tables.ensemble.weighted import WeightedEnsemble, average
from nunn.threads import map_in_threads

MAX_LEADERS = 2
MIN_STEPS = 20  # of greedy selection, or else one for each bag
PARAMETERS_PER_EFFORT = 200_000  # of a fold's networks together: 5.3 MB of a file, for five folds

JobWeights = dict[BagJob, float]


class Member(NamedTuple):
    """A bag's networks at one of their checkpoints."""

    bag: Bag
    checkpoint: int


class Selection(NamedTuple):
    """The members' weights that are above zero, and the divisor of a classifier's logits."""

    weights: dict[Member, float]
    temperature: float = 1.0

    def by_bag(self) -> dict[Bag, float]:
        """Each bag's weight, the heaviest first."""
        weights: Counter[Bag] = Counter()
        for member, weight in self.weights.items():
            weights[member.bag] += weight  # type: ignore[assignment]
        return dict(weights.most_common())

    def jobs(self, folds: Iterable[int]) -> JobWeights:
        """The members' jobs for some folds, with the heaviest member first."""
        members = sorted(self.weights, key=lambda member: -self.weights[member])
        return {
            member.bag.kept_job(fold, member.checkpoint, self.temperature): self.weights[member]
            for member, fold in product(members, folds)
        }


def has_choice(bags: Bags) -> bool:
    """Whether their weights are for ensemble selection to choose."""
    return bags[0].fixed_weight is None


def select(bags: Bags, folds: Collection[int]) -> Selection:
    """The members that do best together on the held-out rows of some folds."""
    first = bags[0]
    members = [Member(bag, number) for bag in bags for number in range(bag.checkpoint_count)]
    if not has_choice(bags) or len(members) == 1 or not folds:
        return Selection(
            {Member(bag, bag.checkpoint_count - 1): bag.fixed_weight or 1 for bag in bags}
        )
    rows = np.concatenate([first.compared_rows(fold) for fold in folds])
    terms = _held_out_terms(bags, folds)
    budget = PARAMETERS_PER_EFFORT * max(1, first.config.chosen_effort)
    costs = np.array([bag.definition.chain.parameter_count / budget for bag, _ in members])
    objective, steps = selection_objective(first, rows), max(MIN_STEPS, len(bags))
    weights = greedy_weights(terms, objective, steps, costs)
    chosen = np.flatnonzero(weights)
    selection = Selection({members[number]: int(weights[number]) for number in chosen})
    if not first.is_geometric:
        return selection
    logits = np.average(terms[chosen], 0, weights[chosen])
    return selection._replace(temperature=fit_temperature(logits, loss_objective(first, rows)))


def _held_out_terms(bags: Bags, folds: Collection[int]) -> Array:
    """[members, rows, outputs], with the rows as neighbours in memory."""
    waiting = [(bag, fold) for bag, fold in product(bags, folds) if fold not in bag.known_terms]
    list(map_in_threads(lambda pair: pair[0].held_out_terms(pair[1]), waiting))
    by_bag = [np.concatenate([bag.held_out_terms(fold) for fold in folds], axis=1) for bag in bags]
    return np.ascontiguousarray(np.concatenate(by_bag).mT).mT


def screening_jobs(bags: Bags) -> list[FitJob]:
    """The jobs that must finish before `prune`."""
    return [job for bag in bags if has_choice(bags) for job in bag.jobs(bag.folds.screening)]


def prune(bags: Bags) -> Bags:
    """The bags that add something on the screening folds, or all if no folds are left to train."""
    folds = bags[0].folds
    weights = select(bags, folds.screening).by_bag()
    for bag, weight in weights.items():
        bag.screening_weight = weight
    if folds.screening == folds.numbers:
        return bags
    return [bag for bag in bags if bag in weights or bag.is_trained]


def leaders(bags: Bags) -> dict[Bag, float]:
    """The few bags that did best in `prune`, with their weights there."""
    weights = {bag: bag.fixed_weight or bag.screening_weight for bag in bags}
    heaviest = sorted(bags, key=lambda bag: -weights[bag])[:MAX_LEADERS]
    return {bag: weights[bag] for bag in heaviest if weights[bag]}


def ensemble_of(bag: Bag, jobs: JobWeights, *, held_out: int | None = None) -> WeightedEnsemble:
    """The weighted networks of some jobs, for the targets of `bag`.

    A job that failed is left out, unless all did. Their networks then predict a constant.
    `held_out` is a fold whose targets the generated features must not know.
    """
    jobs = _without_failed(jobs) or jobs
    networks, weights = [job.net for job in jobs], list(map(float, jobs.values()))
    by_folds = {folds: folds.generated(held_out) for folds in {job.folds for job in jobs}}
    generated = [by_folds[job.folds] for job in jobs]
    return WeightedEnsemble(bag.folds.targets, networks, weights, bag.is_geometric, generated)


def _without_failed(jobs: JobWeights) -> JobWeights:
    return {job: weight for job, weight in jobs.items() if not job.has_failed}


def best_so_far(bags: Bags, finished: Collection[str]) -> JobWeights:
    """After Ctrl-C: the trained jobs of the member that is best on the first fold.

    `finished` has the names of the finished jobs. The others would only blur those.
    """
    if isinstance(bags[0], SavedBag):  # these are all of use, however far they have come
        return select_ensemble(bags).jobs
    started = {
        bag: [fold for fold, job in bag.made_jobs.items() if job.net.steps_trained] for bag in bags
    }
    weights = select([bag for bag in bags if 0 in started[bag]] or bags[:1], [0]).weights
    best = max(weights, key=weights.__getitem__)
    done = [fold for fold in started[best.bag] if best.bag.job(fold).name in finished]
    return Selection({best: 1}).jobs(done or started[best.bag])


@dataclass(eq=False)
class BaggedEnsemble:
    """Trained bags with their selected weights, and the out-of-fold predictions that score them."""

    bags: Bags
    selection: Selection
    student = None  # as a `Distillation` has

    @property
    def folds(self) -> Folds:
        return self.bags[0].folds

    @cached_property
    def jobs(self) -> JobWeights:
        """Those whose networks are kept."""
        return _without_failed(self.selection.jobs(self.folds.numbers))

    @cached_property
    def ensemble(self) -> WeightedEnsemble:
        """The networks for the model to keep."""
        return ensemble_of(self.bags[0], self.jobs)

    def describe(self) -> str:
        """Each candidate's share of the weight, or nothing if there was no choice."""
        weights = self.selection.by_bag()
        total = sum(weights.values())
        shares = (f"{bag.name} {weight / total:.0%}" for bag, weight in weights.items())
        return ", ".join(shares) if has_choice(self.bags) else ""

    def fold_ensembles(self) -> list[WeightedEnsemble]:
        """For each fold, the ensemble of the kept networks that did not learn from its rows."""
        return [
            ensemble_of(self.bags[0], self.selection.jobs([fold]), held_out=fold)
            for fold in self.folds.numbers
        ]

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        """Each row's prediction from networks that held it out or, if none did, from them all."""
        if not self.folds.holds_rows_out:
            return OutOfFold(self.ensemble.outputs(self.folds.features_of(slice(None))))
        return OutOfFold.joined(self.folds, self.fold_outputs, were_selected=has_choice(self.bags))

    @cached_property
    def fold_outputs(self) -> list[FoldOutputs]:
        """Each fold's held-out predictions, with weights that were selected on the other folds."""
        return list(map(self._fold_outputs, self.folds.numbers))

    def _fold_outputs(self, fold: int) -> FoldOutputs:
        selection = select(self.bags, [other for other in self.folds.numbers if other != fold])
        weights = _sound_members(selection, fold)
        # If the selected networks of this fold all diverged, its other networks stand in.
        weights = weights or _sound_members(select(self.bags, ()), fold)
        one_part = np.zeros(self.folds.splits[fold].test.sum(), int)
        if not weights:
            outputs = self.bags[0].definition.sizes[-1]
            return FoldOutputs(np.full((1, len(one_part), outputs), np.nan), one_part)
        jobs = [bag.job(fold) for bag, _ in weights]
        parts = next((job.nested.parts for job in jobs if job.nested), one_part)
        by_member = [bag.held_out_outputs(fold, checkpoint) for bag, checkpoint in weights]
        mean = average(by_member, list(weights.values()), geometric=self.bags[0].is_geometric)
        return FoldOutputs(mean ** (1 / selection.temperature), parts)


def _sound_members(selection: Selection, fold: int) -> dict[Member, float]:
    pairs = selection.weights.items()
    return {member: weight for member, weight in pairs if not member.bag.job(fold).has_failed}


def select_ensemble(bags: Bags) -> BaggedEnsemble:
    """The ensemble whose weights do best on the held-out rows of all the folds."""
    folds = bags[0].folds.numbers
    selection = select(bags, folds)
    if not any(_sound_members(selection, fold) for fold in folds):
        raise DivergenceError(
            f"every network for {bags[0].labels.target:.100} diverged before it had learned "
            "anything: lower the optimizer's learning_rate"
        )
    return BaggedEnsemble(bags, selection)
