"""The recipe for tables: robust scaling, then the average of networks trained on several folds.

The scaling and the averaging follow RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.examples.dataset import row_weights
from nunn.extras import needs_extra
from nunn.formulas import Loss
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.models.outcome import Outcome
from nunn.plugins.registry import resolve
from nunn.runs.recipe import Recipe
from nunn.tables.features import Features
from nunn.tables.inference import Told, infer
from nunn.tables.model import TableModel, target_outputs
from nunn.tables.sources.objects import as_table
from nunn.tables.table import CellOptions, Table
from nunn.tables.target_values import with_true_mean
from nunn.tables.targets import Target
from nunn.training.history import History

HIDDEN = (128, 128)
OPTIMIZER: dict[str, Any] = {
    "name": "adamw",
    "learning_rate": 0.01,
    "beta2": 0.95,
    "weight_decay": 0.1,
}
SCHEDULE = {"name": "cosine", "warmup": 0.05}
EPOCHS, LEAST_STEPS, MOST_ROWS_SEEN = 64, 2000, 4_000_000


class TableRecipe(Recipe, CellOptions):
    """`task` is one for all targets, or one for each. `columns` overrides their kinds."""

    task: str | dict[str, str] | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    folds: int = Field(default=5, ge=1, le=100)
    n_jobs: int = -1

    def tasks(self, table: Table, targets: Sequence[str]) -> dict[str, str | None]:
        """The task of each target, under the table's spelling of its name."""
        names = list(map(table.find, targets))
        if not isinstance(self.task, dict):
            return dict.fromkeys(names, self.task)
        given = {table.find(name): task for name, task in self.task.items()}
        return {name: given.get(name) for name in names}


class Fold(NamedTuple):
    """One network, and the rows that it trains and is judged on."""

    name: str
    net: MlpMatrixNN
    features: Features
    actual: Array  # the target's values or class numbers
    y: Array  # what the network is to output
    weights: Array | None
    held: Array  # whether each row is held out
    recipe: TableRecipe

    def arguments(self) -> dict[str, Any]:
        """The arguments of `fit`, with the batch size and epochs scaled to the rows."""
        recipe, rows = self.recipe, int((~self.held).sum())
        x, y, weights = self._examples(~self.held)
        batch = recipe.batch_size or int(np.clip(2 ** np.round(np.log2(rows / 16)), 16, 256))
        enough = min(4 * EPOCHS, LEAST_STEPS // -(-rows // batch))
        epochs = recipe.epochs or max(enough, min(EPOCHS, MOST_ROWS_SEEN // rows), 4)
        validation = self._examples(self.held) if self.held.any() else None
        return {
            "x": x,
            "y": y,
            "sample_weight": weights,
            "epochs": epochs,
            "batch_size": batch,
            "shuffle": recipe.shuffle,
            "schedule": recipe.schedule or SCHEDULE,
            "validation": validation,
            "patience": validation and (recipe.patience or epochs),
            "target_loss": recipe.target_loss,
            "progress": False,
        }

    def _examples(self, rows: Array) -> tuple[Any, Array, Array | None]:
        weights = None if self.weights is None else self.weights[rows]
        return self.features.take(rows).ready(), self.y[rows], weights


Trained = tuple[MlpMatrixNN, History]


def _train(fold: Fold, callbacks: list[Any]) -> Trained:
    return fold.net, fold.net.fit(**fold.arguments(), callbacks=callbacks)


def _held_out(y: Array, stratified: bool, folds: int, seed: int) -> Iterator[Array]:
    """For each fold, which rows it holds out. Classes are spread evenly over the folds."""
    order = np.random.default_rng(seed).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")] if stratified else order
    fold_of = np.empty(len(y), int)
    fold_of[order] = np.arange(len(y)) % folds
    can_spare = folds > 1 and len(y) >= 4 * folds
    return ((fold_of == fold) & can_spare for fold in range(folds))


class TableTraining:
    """An untrained `model` for a table, and the `folds` that will train it."""

    def __init__(
        self,
        table: Table,
        names: Sequence[str],
        recipe: TableRecipe,
        weights: Array | None = None,
        **given: Any,
    ) -> None:
        """`given` has more fields of `Told`."""
        self.recipe = recipe
        kinds = {table.find(name): kind for name, kind in recipe.columns.items()}
        told = Told(recipe.tasks(table, names), kinds, **given)
        examples = infer(table.told(recipe), told, weights)
        self.unlabelled = examples.unlabelled
        self.model = TableModel(examples.schema, [])
        self.folds: list[Fold] = []
        for target, values in zip(self.model.targets, examples.targets.T, strict=True):
            is_known = ~np.isnan(values)
            known_weights = None if examples.weights is None else examples.weights[is_known]
            self._add(target, examples.features.take(is_known), values[is_known], known_weights)

    def _add(
        self, target: Target, features: Features, values: Array, weights: Array | None
    ) -> None:
        recipe, networks = self.recipe, []
        y = target.for_networks(values, features)
        layers = [Layer(size, "silu") for size in HIDDEN]
        layers.append(Layer(target.width, "softmax" if target.classes else "linear"))
        classes = list(range(target.width)) if target.classes else None
        for number, held in enumerate(_held_out(y, bool(classes), recipe.folds, recipe.seed)):
            settings: dict[str, Any] = {"seed": 100 * recipe.seed + number, "classes": classes}
            net = recipe.network(
                features.shape[1], layers, OPTIMIZER, backend=recipe.backend, **settings
            )
            # The folds run side by side. One thread each also gives the same bits on any worker.
            net.backend.use_one_thread()
            net.set_optimizer(net.optimizer)
            if recipe.weight_range is None:
                *hidden, (last, bias) = net.get_weights()
                net.set_weights([*hidden, (0 * last, bias)])
            networks.append(net)
            name = f"{len(self.model.networks) + 1}-{number + 1}"
            self.folds.append(Fold(name, net, features, values, y, weights, held, recipe))
        self.model.networks.append(networks)

    def run(self, train: Callable[[Fold, list[Any]], Trained] = _train) -> list[History]:
        """Train every fold through joblib, in threads unless its configuration says otherwise."""
        with needs_extra("tables"):
            import joblib
        if self.recipe.n_jobs == 0:
            raise ConfigError("n_jobs is a number of workers, or -1 for one a core")
        stopping: list[bool] = []
        callbacks = [lambda model, history: bool(stopping)]
        try:
            calls = (joblib.delayed(train)(fold, callbacks) for fold in self.folds)
            trained = joblib.Parallel(self.recipe.n_jobs, prefer="threads")(calls)
        except KeyboardInterrupt:  # networks that never started would only blur the others
            started = [
                [net for net in nets if net._stepper.steps] or nets for nets in self.model.networks
            ]
            self.model.networks = started
            raise
        finally:
            stopping.append(True)  # after Ctrl-C or a failure, the other threads end their epoch
        nets = (net for net, _ in trained)
        self.model.networks = [[next(nets) for _ in each] for each in self.model.networks]
        self._correct_logarithms()
        return [history for _, history in trained]

    def outcomes(self) -> list[Outcome]:
        """Each row as predicted by the network that held it out or, if none did, by all."""
        return [
            target.outcome(self._held_out_outputs(k), self._folds_of(k)[0].actual)
            for k, target in enumerate(self.model.targets)
        ]

    def _folds_of(self, target_number: int) -> list[Fold]:
        return self.folds[target_number * self.recipe.folds :][: self.recipe.folds]

    def _held_out_outputs(self, target_number: int) -> Array:
        target, networks = self.model.targets[target_number], self.model.networks[target_number]
        folds = self._folds_of(target_number)
        features = folds[0].features
        if not folds[0].held.any():
            return target_outputs(target, networks, features)
        outputs = np.empty((len(features), target.width))
        for net, fold in zip(networks, folds, strict=True):
            outputs[fold.held] = target_outputs(target, [net], features.take(fold.held))
        return outputs

    def _correct_logarithms(self) -> None:
        """Squared error asks for a mean. Other losses ask for what a logarithm leaves alone."""
        if resolve(Loss, self.recipe.loss or "mse").name != "mse":
            return
        for k, target in enumerate(self.model.targets):
            if target.log:
                fold = self._folds_of(k)[0]
                predicted = self._held_out_outputs(k)[:, 0]
                self.model.targets[k] = with_true_mean(target, predicted, fold.actual, fold.weights)


def fit_table(
    data: Any, target: str | Sequence[str], *, sample_weight: Any = None, **settings: Any
) -> TableModel:
    """Train on a data frame, a mapping of columns or a list of mappings. `settings` are the keys
    of a config file."""
    table, recipe = as_table(data), TableRecipe(**settings)
    names = [target] if isinstance(target, str | int) else target
    if not isinstance(names, list | tuple) or not 0 < len(names) < len(table.columns):
        raise ConfigError(
            "target names the column to predict, or lists several. For separate x and y, "
            "use nunn.estimators"
        )
    weights = None if sample_weight is None else row_weights(np.asarray(sample_weight), len(table))
    job = TableTraining(table, list(map(str, names)), recipe, weights)
    job.run()
    return job.model
