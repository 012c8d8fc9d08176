"""A run on a table. `fit_table`, the estimators and `nunn train` all build one."""

import warnings
import zlib
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.examples.dataset import row_weights
from nunn.models.definition import Definition
from nunn.reports.diagnosis import Diagnosis, Finding
from nunn.runs.member import Member
from nunn.runs.progress import RunBar, run_bar
from nunn.runs.recipe import hold_out
from nunn.runs.rounds import train_round
from nunn.runs.run import Run, Scored, Supervision, Trainer, refuse_oversized
from nunn.settings import passes_keywords
from nunn.tables.blend import by_target
from nunn.tables.contest import Contest
from nunn.tables.features import Features
from nunn.tables.inference import Told, infer
from nunn.tables.model import Progress, TableModel
from nunn.tables.recipe import TableRecipe
from nunn.tables.schema import SchemaReader
from nunn.tables.sharing import Sharing
from nunn.tables.sources.objects import as_table
from nunn.tables.table import Table
from nunn.tables.target_values import TREND_FIT, with_true_mean
from nunn.tables.targets import Target
from nunn.training.history import History

ROWS_TO_COMPARE = 256
SHARING_TRIAL_SHARE = 0.3  # of the progress bar


class TableRun(Run[TableModel]):
    """A contest for each target, or for each group of targets that share their networks."""

    def __init__(
        self,
        table: Table,
        targets: Sequence[str],
        recipe: TableRecipe,
        weights: Array | None = None,
        validation: float | None = None,
        **given: Any,
    ) -> None:
        """`validation` is a share of the rows to hold out. `given` has more fields of `Told`."""
        super().__init__()
        self.recipe = recipe
        held_out = None
        if validation:
            kept, held = hold_out(len(table), validation, recipe.seed)
            table, held_out = table.take(kept), table.take(held)
            weights = None if weights is None else weights[kept]
        kinds = {table.find(name): kind for name, kind in recipe.columns.items()}
        told = Told(recipe.tasks(table, targets), kinds, **given)
        examples = infer(table.told(recipe), told, weights)
        for name, count in examples.unlabelled.items():
            if count:
                self.remarks.append(
                    f"Dropped {count:,} of {len(table):,} rows, which have no {name}"
                )

        self.model = TableModel(examples.schema, [])
        self._some_rows = table.take(slice(ROWS_TO_COMPARE))
        self._examples = examples
        self._validation = None if held_out is None else self._read_validation(held_out)
        self._sharing = Sharing(examples, recipe)
        self._refuse_oversized([contest.definitions()[0] for contest in self._contests])
        self.members = self._sharing.trial_members() or self._screening_members()
        if recipe.effort and not self._contests[0].had_choice:
            reason = (
                "the settings describe one network"
                if recipe.describes_network
                else "no rows are held out"
            )
            self.remarks.append(f"effort is ignored, since {reason}")

    def start_untrained(self) -> None:
        """In place of `train`: give each target the quick networks, for a caller to train."""
        for contest in self._contests:
            members = contest.quick_members(contest.folds.numbers)
            self.model.blends.append(contest.blend(dict.fromkeys(members, 1)))

    def _read_validation(self, table: Table) -> tuple[Features, Array]:
        """Now, so that a bad cell is refused before the work."""
        reader = SchemaReader(self.model.schema, labelled=True)
        examples = reader.read(table)
        notes = reader.notes(["far", "missed"])
        self.remarks += [f"Among the validation rows, {note}" for note in notes]
        return examples

    @property
    def _contests(self) -> list[Contest]:
        return self._sharing.contests

    def _refuse_oversized(self, definitions: list[Definition]) -> None:
        remedy = "use fewer folds, targets or columns, less effort or smaller layers"
        refuse_oversized(definitions * self.recipe.folds, remedy)

    def _screening_members(self) -> list[Member]:
        return [each for contest in self._contests for each in contest.screening_members()]

    def _train_members(self, trainer: Trainer) -> list[History]:
        try:
            with run_bar(trainer.supervision.progress) as bar:
                self._train_rounds(trainer, bar)
            self._make_model(trainer.finished.keys())
        except KeyboardInterrupt:
            trainer.is_stopping = True
            if not self.model.blends:
                self._make_model(trainer.finished.keys())
            raise
        for member in self.members:  # their moments would be two thirds of the file
            member.net.restore(member.net.snapshot().with_optimizer(member.net.optimizer))
        return [trainer.finished[member.name] for member in self.members]

    def _train_rounds(self, trainer: Trainer, bar: RunBar) -> None:
        """Each round follows from the results before it, never from timing."""

        def train(members: list[Member], share_of_bar: float) -> None:
            self._take_up(members, trainer)
            with bar.round(members, share_of_bar):
                train_round(trainer, members, self.recipe.n_jobs, bar)

        if trial := self._sharing.trial_members():
            train(trial, SHARING_TRIAL_SHARE)
            self._sharing.decide()
        definitions = [each for contest in self._contests for each in contest.definitions()]
        self._refuse_oversized(definitions)
        screening = self._screening_members()
        train(screening, len(screening) / (len(definitions) * self.recipe.folds))
        for contest in self._contests:
            contest.screen()
        train([each for contest in self._contests for each in contest.all_members()], 1)

    def _make_model(self, finished: Set[str]) -> None:
        """Of what was learned so far. The model changes only at the end, so that Ctrl-C cannot
        leave half of one."""
        members: list[Member] = []
        blends = []
        targets = dict(enumerate(self.model.targets))
        unfinished: dict[str, Progress] = {}
        for contest in self._contests:
            if contest.is_trained(finished):
                votes = contest.winners()
                targets |= self._corrected_logarithms(contest)
            else:
                started = contest.best_so_far(finished)
                votes = dict.fromkeys(started or contest.quick_members([0]), 1)
                for number in contest.targets:
                    unfinished[targets[number].name] = "partly trained" if started else "untrained"
            members += votes
            blends.append(contest.blend(votes))
        self.members = members
        self.model.unfinished = unfinished
        self.model.targets[:] = targets.values()
        self.model.blends = blends

    def _corrected_logarithms(self, contest: Contest) -> dict[int, Target]:
        """Squared error asks for a mean. Other losses ask for what a logarithm leaves alone."""
        targets = self.model.targets
        are_logarithms = any(targets[number].log for number in contest.targets)
        if not are_logarithms or contest.definitions()[0].loss.name != "mse":
            return {}
        return {
            number: with_true_mean(targets[number], predicted[:, 0], actual, contest.folds.weights)
            for number, (predicted, actual) in self._held_out(contest).items()
            if targets[number].log
        }

    def _held_out(self, contest: Contest) -> dict[int, tuple[Array, Array]]:
        """For each of its targets, the outputs for rows that were held out, and their values."""
        is_known = contest.folds.is_known
        features = self._examples.features.take(is_known)
        means = by_target(contest.targets, contest.held_out_outputs())
        return {
            number: (
                self.model.targets[number].outputs(mean, features),
                self._examples.targets[is_known, number],
            )
            for number, mean in means.items()
        }

    def describe_blends(self) -> list[str]:
        """For each contest that had a choice, its targets and what it kept."""
        return [
            f"for {', '.join(self.model.targets[k].name for k in contest.targets):.60}: "
            f"{contest.describe_winners()}"
            for contest in self._contests
            if contest.had_choice
        ]

    def summary(self) -> dict[str, Any]:
        blends = "; ".join(self.describe_blends())
        return super().summary() | ({"blended": blends} if blends else {})

    def fingerprint(self) -> int:
        checksum = zlib.crc32(np.ascontiguousarray(self._examples.features.values).data)
        return zlib.crc32(np.ascontiguousarray(self._examples.targets).data, checksum)

    def scored(self, *, for_report: bool) -> Scored:
        model = self.model
        if self._validation is not None:
            return Scored("the validation rows", model.outcomes(*self._validation))
        found: dict[int, tuple[Array, Array]] = {}
        for contest in self._contests:
            found |= self._held_out(contest)
        outcomes = [target.outcome(*found[number]) for number, target in enumerate(model.targets)]
        is_held_out = self._contests[0].folds.holds_rows_out
        return Scored("each fold's held-out rows" if is_held_out else "the training rows", outcomes)

    def diagnosis(self) -> Diagnosis:
        if not (target := self.model.targets[0]).trend:
            return super().diagnosis()
        # The networks may be left with nothing but noise, and their curves would say so.
        evidence = f"a straight line explains over {TREND_FIT:.0%} of {target.name}"
        return Diagnosis(Finding("converged", evidence, "The networks only add what it misses"), [])

    def predict_some(self, model: TableModel) -> bytes:
        with warnings.catch_warnings(action="ignore"):  # of rows that training left out
            return model.predict(self._some_rows).tobytes()


@passes_keywords(TableRecipe.model_fields)
def fit_table(
    data: Any,
    target: str | Sequence[str],
    *,
    sample_weight: Any = None,
    progress: bool | None = None,
    **settings: Any,
) -> TableModel:
    """Train on a data frame, a mapping of columns or a list of mappings. `settings` are the keys
    of a config file."""
    recipe = TableRecipe(**settings)
    table = as_table(data)
    names = [target] if isinstance(target, str | int) else target
    if not isinstance(names, list | tuple) or not 0 < len(names) < len(table.columns):
        raise ConfigError(
            "target names the column to predict, or lists several. For separate x and y, "
            "use nunn.estimators"
        )
    weights = None if sample_weight is None else row_weights(np.asarray(sample_weight), len(table))
    run = TableRun(table, list(map(str, names)), recipe, weights)
    run.train(Supervision(progress=progress))
    return run.model
