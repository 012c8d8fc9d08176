"""The candidates for some targets, from their first fold to the blend of those that are left."""

from collections.abc import Iterable, Sequence, Set
from functools import cached_property, partial

import numpy as np

from nunn.backend import Array
from nunn.formulas import trace
from nunn.formulas.activations import Softmax
from nunn.formulas.losses import CrossEntropy
from nunn.models.definition import Definition
from nunn.models.matrix import MlpMatrixNN
from nunn.plugins.selection import SideBySide
from nunn.runs.fair_outputs import FairOutputs
from nunn.runs.member import Member, Split
from nunn.tables.blend import Blend, term
from nunn.tables.features import map_blocks
from nunn.tables.folds import Folds
from nunn.tables.recipe import TableRecipe
from nunn.tables.schema import Schema
from nunn.tables.weighing import Answers, Judge

MOST_FAIR_ROWS = 400  # in a fold. With more, luck has little say in which epoch is best.
LEAST_CLASS_SHARE = 1e-3  # in a network's first answer


class Contest:
    """It makes members, and judges them once a run has trained them.

    Candidates are known by their numbers. The first, the quick one, is 0.
    """

    def __init__(
        self, schema: Schema, targets: list[int], folds: Folds, recipe: TableRecipe
    ) -> None:
        self.targets = targets
        self.folds = folds
        self._recipe = recipe
        candidates = recipe.candidates(can_compare=folds.holds_rows_out)
        self._candidates = [
            candidate.for_rows(len(folds.y)).shared_by(len(targets)) for candidate in candidates
        ]
        own = [schema.targets[number] for number in targets]
        self._definitions = [
            recipe.definition_for(candidate, schema.encoder, own) for candidate in self._candidates
        ]
        first = self._definitions[0]
        is_softmax = isinstance(first.layers[-1].activation, Softmax)
        geometric = is_softmax and isinstance(first.loss, CrossEntropy)
        self._judge = Judge(trace(first.loss.value, 2), bool(own[0].classes), geometric)
        self._width = first.sizes[-1]
        self._running = list(range(len(self._candidates)))  # those that are not dropped
        self._members: dict[tuple[int, int], Member] = {}  # by candidate and fold

    @property
    def had_choice(self) -> bool:
        """Whether it has tried, or will try, several candidates."""
        return len(self._candidates) > 1

    def definitions(self) -> list[Definition]:
        """Of the candidates that are still running."""
        return [self._definitions[number] for number in self._running]

    def quick_members(self, folds: Iterable[int]) -> list[Member]:
        """The first candidate's members, on some folds."""
        return [self._member(0, fold) for fold in folds]

    def screening_members(self) -> list[Member]:
        """The members to train before `screen`. With one candidate, there is no need to wait."""
        folds = self.folds.screening if self.had_choice else self.folds.numbers
        return self._running_members(folds)

    def all_members(self) -> list[Member]:
        """The members to train before `winners`."""
        return self._running_members(self.folds.numbers)

    def is_trained(self, finished: Set[str]) -> bool:
        """Whether every running candidate has finished every fold. `finished` has their names."""
        keys = [(number, fold) for number in self._running for fold in self.folds.numbers]
        return all(key in self._members and self._members[key].name in finished for key in keys)

    def best_so_far(self, finished: Set[str]) -> list[Member]:
        """After an interruption: the members of the candidate that is best on the first fold.

        Those that have hardly started would only blur those that have finished.
        """
        started = {key: each for key, each in self._members.items() if each.net.snapshot().steps}
        candidates = [number for number in self._running if (number, 0) in started] or [0]
        best = candidates[0]
        if len(candidates) > 1:
            best = candidates[self._judge.votes(self._answers(candidates, 0)).argmax()]
        members = [each for (number, _), each in started.items() if number == best]
        return [each for each in members if each.name in finished] or members

    def quick_losses(self) -> Array:
        """For values: the first candidate's losses on the screening folds, [rows, targets]."""
        rows = Answers.joined([self._answers([0], fold) for fold in self.folds.screening])
        return self._judge.losses(rows.terms[0], rows.y, rows.weights)

    def keep_quick_only(self) -> None:
        """Drop every other candidate, untried."""
        self._candidates = self._candidates[:1]
        self._running = [0]

    def screen(self) -> None:
        """Drop the candidates that add nothing on the screening folds, if others are to come."""
        if len(self._running) > 1 and self.folds.screening != self.folds.numbers:
            votes = self._votes(self._answers_by_fold(self.folds.screening))
            self._running = list(votes)

    def winners(self) -> dict[Member, int]:
        """The members that are kept, with their votes. Those with the most come first."""
        return {
            self._member(number, fold): votes
            for number, votes in self._final_votes.items()
            for fold in self.folds.numbers
        }

    def describe_winners(self) -> str:
        """Each candidate's share of the blend."""
        total = sum(self._final_votes.values())
        return ", ".join(
            f"{self._candidates[number].name} {votes / total:.0%}"
            for number, votes in self._final_votes.items()
        )

    def blend(self, votes: dict[Member, int]) -> Blend:
        """The blend of some of its members, each weighted by its votes."""
        networks = [member.net for member in votes]
        return Blend(self.targets, networks, [*map(float, votes.values())], self._judge.geometric)

    def held_out_outputs(self) -> Array:
        """For each row, from networks that held it out or, if none did, from all.

        Weights that were chosen on a row would flatter it, so each fold has those of the others.
        """
        folds = self.folds
        if not folds.holds_rows_out:
            blend = self.blend(self.winners())
            return np.concatenate(map_blocks(folds.split(slice(None)).x, blend.outputs))
        by_fold = self._answers_by_fold(folds.numbers)
        outputs = np.empty((len(folds.y), self._width))
        for fold, held in enumerate(folds.held):
            votes = self._votes(by_fold[:fold] + by_fold[fold + 1 :])
            members = {self._member(number, fold): votes[number] for number in votes}
            blend = self.blend(members)
            if fair := [member.fair.outputs for member in members if member.fair]:
                outputs[held] = blend.mix(fair)
            else:
                outputs[held] = np.concatenate(map_blocks(folds.validation(fold).x, blend.outputs))
        return outputs

    @cached_property
    def _final_votes(self) -> dict[int, int]:
        votes = self._votes(self._answers_by_fold(self.folds.numbers))
        return dict(sorted(votes.items(), key=lambda pair: -pair[1]))

    def _running_members(self, folds: Sequence[int]) -> list[Member]:
        """The longest come first, so that no core is left alone with one at the end."""
        members = [self._member(number, fold) for number in self._running for fold in folds]
        return sorted(members, key=lambda each: -each.net.parameter_count * each.arguments.epochs)

    def _votes(self, by_fold: list[Answers]) -> dict[int, int]:
        """Of each running candidate that gets any."""
        if len(self._running) == 1:
            return {self._running[0]: 1}
        votes = self._judge.votes(Answers.joined(by_fold)).tolist()
        return {number: count for number, count in zip(self._running, votes, strict=True) if count}

    def _answers_by_fold(self, folds: Iterable[int]) -> list[Answers]:
        """Nothing, if there is only one candidate to choose from."""
        if len(self._running) == 1:
            return []
        return [self._answers(self._running, fold) for fold in folds]

    def _answers(self, candidates: Sequence[int], fold: int) -> Answers:
        rows = self.folds.compared(fold, self._width if self._judge.has_classes else 1).ready()
        outputs = (self._member(number, fold).net.predict(rows.x) for number in candidates)
        terms = np.array([term(each, geometric=self._judge.geometric) for each in outputs])
        return Answers(terms, *self._for_judge(rows))

    def _for_judge(self, rows: Split) -> tuple[Array, Array]:
        """The rows' targets, as [rows, outputs], and their weights."""
        _, y, weights = rows
        if self._judge.has_classes:
            y = (y[:, None] == np.arange(self._width)).astype(float)
        return y, np.ones(len(y)) if weights is None else weights

    def _member(self, number: int, fold: int) -> Member:
        """It is made when it is first needed."""
        if (number, fold) not in self._members:
            folds, candidate = self.folds, self._candidates[number]
            rows = int((~folds.held[fold]).sum())
            self._members[number, fold] = Member(
                f"{self._name()}-{candidate.name}-{fold + 1}",
                self._new_network(number, fold),
                self._recipe.fit_arguments_for(candidate, rows, validates=folds.holds_rows_out),
                partial(folds.training, fold),
                partial(folds.validation, fold) if folds.holds_rows_out else None,
                self._new_fair_outputs(fold),
            )
        return self._members[number, fold]

    def _new_fair_outputs(self, fold: int) -> FairOutputs | None:
        if not 0 < self.folds.held[fold].sum() <= MOST_FAIR_ROWS:
            return None
        y, weights = self._for_judge(self.folds.validation(fold))
        row_losses = partial(self._judge.row_losses, y=y, weights=weights)
        return FairOutputs((len(y), self._width), row_losses)

    def _name(self) -> str:
        """The first target's number, and how many more there are."""
        first, *others = self.targets
        return f"{first + 1}+{len(others)}" if others else str(first + 1)

    def _new_network(self, number: int, fold: int) -> MlpMatrixNN:
        recipe = self._recipe
        seed = 10_000 * recipe.seed + 100 * number + fold
        arguments = recipe.arguments(self._definitions[number])
        # One thread each also gives the same bits on any worker.
        arguments |= {"seed": seed, "backend": SideBySide(recipe.backend)}
        net = MlpMatrixNN(**arguments)
        if recipe.weight_range is None:  # it starts by answering the mean
            *earlier, (last, bias) = net.get_weights()
            if self._judge.geometric:
                bias = self._log_shares(fold)
            net.set_weights([*earlier, (0 * last, bias)])
        return net

    def _log_shares(self, fold: int) -> Array:
        """Of the classes among a fold's training rows."""
        _, y, weights = self.folds.training(fold)
        counts = np.bincount(y, weights, self._width)
        logarithms = np.log(counts / counts.sum() + LEAST_CLASS_SHARE)
        return np.asarray(logarithms - logarithms.mean())
