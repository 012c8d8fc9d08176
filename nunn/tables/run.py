"""A run on a table. `fit_table`, the estimators and `nunn train` all build one."""

import warnings
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.examples.dataset import row_weights
from nunn.extras import needs_extra
from nunn.reports.diagnosis import Diagnosis, Finding
from nunn.runs.member import Member
from nunn.runs.recipe import hold_out
from nunn.runs.run import Run, Scored, Trainer, refuse_oversized
from nunn.settings import passes_keywords
from nunn.tables.features import Features
from nunn.tables.folds import Folds
from nunn.tables.inference import Told, infer
from nunn.tables.model import TableModel
from nunn.tables.recipe import TableRecipe
from nunn.tables.schema import SchemaReader
from nunn.tables.sources.objects import as_table
from nunn.tables.table import Table
from nunn.tables.target_values import TREND_FIT, with_true_mean
from nunn.training.history import History

ROWS_TO_COMPARE = 256


class TableRun(Run[TableModel]):
    """A network for each fold of each target."""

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
        self._values = examples.features.values
        self._validation = None if held_out is None else self._read_validation(held_out)
        self._folds = [
            Folds.of(target, examples.features, values, examples.weights, recipe)
            for target, values in zip(self.model.targets, examples.targets.T, strict=True)
        ]
        self._add_members()

    def _read_validation(self, table: Table) -> tuple[Features, Array]:
        """Now, so that a bad cell is refused before the work."""
        reader = SchemaReader(self.model.schema, labelled=True)
        examples = reader.read(table)
        notes = reader.notes(["far", "missed"])
        self.remarks += [f"Among the validation rows, {note}" for note in notes]
        return examples

    def _add_members(self) -> None:
        recipe, inputs = self.recipe, self.model.schema.encoder.width
        definitions = [recipe.definition_for(inputs, target) for target in self.model.targets]
        remedy = "use fewer folds, targets or columns, or smaller layers"
        refuse_oversized(definitions * recipe.folds, remedy)
        self._members_by_target: list[list[Member]] = []
        for number, (folds, definition) in enumerate(zip(self._folds, definitions, strict=True), 1):
            self._members_by_target.append(folds.members(str(number), definition, recipe))
        self.members = [member for members in self._members_by_target for member in members]
        self.model.networks = [[each.net for each in own] for own in self._members_by_target]

    def _train_members(self, trainer: Trainer) -> list[History]:
        """Through joblib, in threads unless its configuration says otherwise."""
        with needs_extra("tables"):
            import joblib
        try:
            calls = (joblib.delayed(trainer)(member) for member in self.members)
            trained = joblib.Parallel(self.recipe.n_jobs, prefer="threads")(calls)
        except KeyboardInterrupt:
            trainer.is_stopping = True
            self._keep_what_was_learned(trainer)
            self._correct_logarithms()
            raise
        nets = (net for net, _ in trained)  # copies, if another process trained them
        self.model.networks = [[next(nets) for _ in own] for own in self._members_by_target]
        self._correct_logarithms()
        return [history for _, history in trained]

    def _keep_what_was_learned(self, trainer: Trainer) -> None:
        model = self.model
        for number, members in enumerate(self._members_by_target):
            if all(member.name in trainer.finished for member in members):
                continue
            started = [member.net for member in members if member.net.snapshot().steps]
            name = model.targets[number].name
            model.unfinished[name] = "partly trained" if started else "untrained"
            # Networks that never started would only blur the others.
            model.networks[number] = started or [members[0].net]

    def _correct_logarithms(self) -> None:
        """Squared error asks for a mean. Other losses ask for what a logarithm leaves alone."""
        model = self.model
        for number, (target, folds) in enumerate(zip(model.targets, self._folds, strict=True)):
            networks = model.networks[number]
            if (
                target.log
                and networks[0].loss.name == "mse"
                and target.name not in model.unfinished
            ):
                predicted = folds.held_out_outputs(target, networks)[:, 0]
                model.targets[number] = with_true_mean(
                    target, predicted, folds.actual, folds.weights
                )

    def fingerprint(self) -> int:
        checksum = zlib.crc32(np.ascontiguousarray(self._values).data)
        for folds in self._folds:
            checksum = zlib.crc32(folds.y.tobytes(), checksum)
        return checksum

    def scored(self, *, for_report: bool) -> Scored:
        model = self.model
        if self._validation is not None:
            return Scored("the validation rows", model.outcomes(*self._validation))
        outcomes = [
            target.outcome(folds.held_out_outputs(target, networks), folds.actual)
            for target, networks, folds in zip(
                model.targets, model.networks, self._folds, strict=True
            )
        ]
        is_held_out = self._folds[0].holds_rows_out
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
    data: Any, target: str | Sequence[str], *, sample_weight: Any = None, **settings: Any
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
    run.train()
    return run.model
