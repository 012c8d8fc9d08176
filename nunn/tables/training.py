"""The recipe for tables: robust scaling, then the average of networks trained on several folds.

The scaling and the averaging follow RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.extras import needs_extra
from nunn.models.dataset import row_weights
from nunn.models.history import History
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.models.outcome import Outcome
from nunn.models.recipe import Recipe
from nunn.tables.columns import Column, Target
from nunn.tables.inference import fit_column, fit_target
from nunn.tables.model import Features, TableModel, target_outcome, target_outputs
from nunn.tables.table import Table, as_table

HIDDEN = (128, 128)
OPTIMIZER: dict[str, Any] = {
    "name": "adamw",
    "learning_rate": 0.01,
    "beta2": 0.95,
    "weight_decay": 0.1,
}
SCHEDULE = {"name": "cosine", "warmup": 0.05}
EPOCHS, LEAST_STEPS, MOST_ROWS_SEEN = 64, 2000, 4_000_000
TREND_FIT = 0.99  # a straight line that explains this much is kept exactly, outside the networks


class TableRecipe(Recipe):
    """`task` is one for all targets, or one for each. `columns` overrides their kinds."""

    task: str | dict[str, str] | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    folds: int = Field(default=5, ge=1, le=100)
    n_jobs: int = -1


class Fold(NamedTuple):
    """One network, and the rows that it trains and is judged on."""

    name: str
    net: MlpMatrixNN
    features: Features
    y: Array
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


def _with_trend(target: Target, features: Features, y: Array) -> Target:
    terms = np.column_stack([np.ones(len(y)), features.scaled()])
    if len(y) < 10 * terms.shape[1] or np.abs(terms).max() > 1e6:
        return target
    fitted = np.linalg.lstsq(terms, y - target.center)[0]
    left = float(np.std(y - terms @ fitted))
    if left**2 > (1 - TREND_FIT) * target.scale**2:
        return target
    scale = max(left, 1e-9 * target.scale)
    return Target(
        name=target.name, center=target.center + fitted[0], scale=scale, trend=fitted[1:].tolist()
    )


def network_targets(target: Target, features: Features, values: Array) -> Array:
    """What the networks are to output, for a target's values."""
    if target.classes:
        return values.astype(np.int64)
    return np.asarray((values - features.baseline(target)) / target.scale)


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
        classes: list[Any] | None = None,
        *,
        keep_constants: bool = False,
    ) -> None:
        """With `classes`, the one target column holds places among them."""
        self.recipe, names = recipe, list(dict.fromkeys(map(table.find, names)))
        tasks = (
            {table.find(name): task for name, task in recipe.task.items()}
            if isinstance(recipe.task, dict)
            else dict.fromkeys(names, recipe.task)
        )
        if classes:
            targets, values = (
                [Target(name=names[0], classes=classes)],
                table[names[0]][:, None].astype(float),
            )
        else:
            targets = [fit_target(table, name, tasks.get(name)) for name in names]
            values = np.column_stack([target.values(table) for target in targets])
        self.dropped = dict(zip(names, np.isnan(values).sum(axis=0).tolist(), strict=True))
        used = ~np.isnan(values).all(axis=1) & (True if weights is None else weights > 0)
        if not used.all():
            table, values, weights = (
                table.take(used),
                values[used],
                None if weights is None else weights[used],
            )

        kinds = {table.find(name): kind for name, kind in recipe.columns.items()}
        if both := kinds.keys() & names:
            raise ConfigError(f"'{both.pop()}' is a target, so it has a task and not a column kind")
        decided = {
            name: fit_column(table, name, kinds.get(name), keep_constant=keep_constants)
            for name in table.columns
            if name not in names
        }
        columns = [each for each in decided.values() if isinstance(each, Column)]
        left_out = {name: each for name, each in decided.items() if isinstance(each, str)}
        if not columns:
            raise DataError(
                f"no column is left to learn from ({left_out!r:.300}): add one, "
                "or set a column's kind"
            )
        self.model = TableModel(list(decided), columns, left_out, [], [])
        self.folds: list[Fold] = []
        features = Features.of(columns, table)
        for target, column in zip(targets, values.T, strict=True):
            known = ~np.isnan(column)
            self._add(
                target,
                features.take(known),
                column[known],
                None if weights is None else weights[known],
            )

    def _add(
        self, target: Target, features: Features, values: Array, weights: Array | None
    ) -> None:
        recipe, networks = self.recipe, []
        target = target if target.classes else _with_trend(target, features, values)
        y = network_targets(target, features, values)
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
            self.folds.append(
                Fold(
                    f"{len(self.model.targets) + 1}-{number + 1}",
                    net,
                    features,
                    y,
                    weights,
                    held,
                    recipe,
                )
            )
        self.model.targets.append(target)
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
                [net for net in nets if net._learner.steps] or nets for nets in self.model.networks
            ]
            self.model.networks = started
            raise
        finally:
            stopping.append(True)  # after Ctrl-C or a failure, the other threads end their epoch
        nets = (net for net, _ in trained)
        self.model.networks = [[next(nets) for _ in each] for each in self.model.networks]
        return [history for _, history in trained]

    def outcomes(self) -> list[Outcome]:
        """Each row as predicted by the network that held it out or, if none did, by all."""
        found, folds = [], iter(self.folds)
        for target, networks in zip(self.model.targets, self.model.networks, strict=True):
            own = [next(folds) for _ in networks]
            features, y = own[0].features, own[0].y
            outputs = target_outputs(target, networks, features)
            for net, fold in zip(networks, own, strict=True):
                if fold.held.any():
                    outputs[fold.held] = target_outputs(target, [net], features.take(fold.held))
            actual = y if target.classes else features.baseline(target) + target.scale * y
            found.append(target_outcome(target, outputs, actual))
        return found


def fit_table(
    data: Any, target: str | Sequence[str], *, sample_weight: Any = None, **settings: Any
) -> TableModel:
    """Train on a DataFrame, a mapping of columns or a list of mappings. `settings` are the keys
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
