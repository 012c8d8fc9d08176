"""scikit-learn estimators with the defaults of `nunn train` on a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.examples.dataset import row_weights
from nunn.extras import needs_extra
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.plugins.selection import BackendChoice
from nunn.runs.recipe import LayerChoice
from nunn.settings import checks_keywords
from nunn.tables.cells import Cells
from nunn.tables.material import Given, Material
from nunn.tables.model import TableModel
from nunn.tables.portfolio import QUICK
from nunn.tables.recipe import TableRecipe
from nunn.tables.record import Record
from nunn.tables.relating import read_groups
from nunn.tables.run import TableRun
from nunn.tables.schema import SchemaReader
from nunn.tables.sources.frames import is_frame
from nunn.tables.sources.objects import as_table
from nunn.tables.sources.values import cells_of_values, is_single
from nunn.tables.table import Table

with needs_extra("estimators"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.class_weight import compute_sample_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["NunnClassifier", "NunnRegressor", "from_sklearn"]

RATE_AFTER_FIT = 0.1  # as a share. At its full rate, a new optimizer would undo much of a fit.


def _name(key: Any, table: Table) -> str:
    """A number that is no column's name is a column's place."""
    names = dict(enumerate(table.columns))
    return str(key) if str(key) in table.columns else names.get(key, str(key))


def _by_name(kinds: Any, table: Table) -> Any:
    if not isinstance(kinds, dict):
        return {} if kinds is None else kinds
    return {_name(key, table): kind for key, kind in kinds.items()}


def _group_numbers(groups: Any, rows: int) -> Array:
    if is_single(groups) or len(groups) != rows:
        raise DataError(f"groups needs a label for each of the {rows:,} rows, not {groups!r:.60}")
    return read_groups(as_table({"groups": groups}), "groups")


def _target_columns(y: Array, inputs: Table) -> dict[str, Cells]:
    """Named y0, y1 and so on, unless an input has such a name."""
    names: Sequence[str] = [f"y{k}" for k in range(y.shape[1])]
    while inputs.columns.keys() & names:
        names = [f"{name}_" for name in names]
    return {name: cells_of_values(name, values) for name, values in zip(names, y.T, strict=True)}


class _Estimator(BaseEstimator):  # type: ignore[misc]
    model_: TableModel

    @checks_keywords
    def __init__(
        self,
        hidden_layer_sizes: tuple[int, ...] | None = None,
        activation: Any = None,
        *,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        loss: Any = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        effort: int | None = None,
        folds: int = 5,
        columns: Any = None,
        time: Any = None,
        gaps: Any = None,
        decimal: str | None = None,
        backend: Any = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.loss = loss
        self.epochs = epochs
        self.batch_size = batch_size
        self.effort = effort
        self.folds = folds
        self.columns = columns
        self.time = time
        self.gaps = gaps
        self.decimal = decimal
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags

    def _table(self, x: Any, *, reset: bool) -> Table:
        """A data frame may hold text and dates. An array holds numbers."""
        if not reset:
            check_is_fitted(self)
        if is_frame(x):
            validate_data(self, x, reset=reset, skip_check_array=True)
        else:
            x = validate_data(self, x, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        table = as_table(x)
        return table if reset else table.renamed(self.model_.names)

    def _layers(self, task: str) -> list[LayerChoice] | None:
        if self.hidden_layer_sizes is None and self.activation is None:
            return None
        sizes = QUICK.hidden if self.hidden_layer_sizes is None else self.hidden_layer_sizes
        activation = self.activation or QUICK.activation
        hidden = [LayerChoice(size=n, activation=activation) for n in np.atleast_1d(sizes).tolist()]
        return [*hidden, LayerChoice(activation="linear" if task == "regression" else "softmax")]

    def _optimizer(self) -> dict[str, Any] | None:
        settings = {"learning_rate": self.learning_rate, "weight_decay": self.weight_decay}
        given = {key: value for key, value in settings.items() if value is not None}
        return QUICK.optimizer() | given if given else None

    def _recipe(self, table: Table, task: str) -> TableRecipe:
        seed = self.random_state
        same = ("loss", "epochs", "batch_size", "effort", "folds", "backend", "decimal", "gaps")
        return TableRecipe(
            **{key: getattr(self, key) for key in same},
            layers=self._layers(task),
            optimizer=self._optimizer(),
            seed=seed if isinstance(seed, int) else check_random_state(seed).randint(2**31 - 1),
            n_jobs=self.n_jobs or 1,
            task=task,
            columns=_by_name(self.columns, table),
            time=None if self.time is None else _name(self.time, table),
        )

    def _fit(
        self,
        x: Any,
        y: Array,
        sample_weight: Any,
        classes: list[Any] | None,
        *,
        partial: bool,
        groups: Any = None,
    ) -> Self:
        """`y` is [rows, targets]. A partial fit is one epoch of every network, on all the rows."""
        is_fresh = not (partial and hasattr(self, "model_"))
        inputs = self._table(x, reset=is_fresh)
        check_consistent_length(np.empty(len(inputs)), y)
        weights = None if sample_weight is None else row_weights(np.asarray(sample_weight), len(y))
        targets = _target_columns(y, inputs)
        table = replace(inputs, columns=inputs.columns | targets)
        if is_fresh:
            recipe = self._recipe(inputs, "classification" if classes else "regression")
            told = {"classes": classes, "is_sample": partial, "keep_constants": True}
            numbers = None if groups is None else _group_numbers(groups, len(y))
            given = Given(weights, groups=numbers, told=told)
            run = TableRun(Material(table, list(targets), recipe, given))
            if partial:
                run.start_untrained()
            else:
                run.train()
                self.histories_ = run.histories
            self.model_ = run.model
        if partial:
            self._one_epoch(table, weights)
        return self

    def _one_epoch(self, table: Table, weights: Array | None) -> None:
        model = self.model_
        features, actual = SchemaReader(model.schema, labelled=True).read(table)
        for target, values in zip(model.targets, actual.T, strict=True):
            target.refuse_unlearnable(table, values)
        model.record = Record(
            past=model.record.past
        )  # its scores and errors are those of other weights
        for blend in model.blends:
            is_known = np.asarray(~np.isnan(actual[:, blend.targets]).any(axis=1))
            if is_known.any():
                known = features.take(is_known)
                x = known.ready()
                y = model.schema.for_networks(blend.targets, actual[is_known], known)
                settings: dict[str, Any] = {"batch_size": self.batch_size, "progress": False}
                settings["sample_weight"] = None if weights is None else weights[is_known]
                for net in blend.networks:
                    if net.epochs_trained and not net.snapshot().steps:  # as `fit` leaves it
                        net.learning_rate *= RATE_AFTER_FIT
                    net.fit(x, y, **settings)

    def _outputs(self, x: Any) -> Array:
        table = self._table(x, reset=False)
        return self.model_.predict(table)

    def _require(self, y: Any) -> None:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )


class NunnClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A blend of networks. `model_` is the `TableModel`, to save or export."""

    classes_: Array

    @checks_keywords
    def __init__(
        self,
        hidden_layer_sizes: tuple[int, ...] | None = None,
        activation: Any = None,
        *,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        loss: Any = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        effort: int | None = None,
        folds: int = 5,
        class_weight: Any = None,
        columns: Any = None,
        time: Any = None,
        gaps: Any = None,
        decimal: str | None = None,
        backend: Any = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            hidden_layer_sizes,
            activation,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            loss=loss,
            epochs=epochs,
            batch_size=batch_size,
            effort=effort,
            folds=folds,
            columns=columns,
            time=time,
            gaps=gaps,
            decimal=decimal,
            backend=backend,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.class_weight = class_weight

    @checks_keywords
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train from the start. Rows with the same label in `groups` stay in one fold."""
        return self._fit_labels(X, y, sample_weight, None, partial=False, groups=groups)

    @checks_keywords
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One more epoch. The first call fixes the preprocessing, and needs all the `classes`."""
        known = getattr(self, "classes_", None)
        if classes is None and known is None:
            raise ConfigError("classes must be passed on the first call to partial_fit")
        if (
            classes is not None
            and known is not None
            and not np.array_equal(np.unique(classes), known)
        ):
            raise ConfigError(f"classes must be the same as on the first call: {known}")
        return self._fit_labels(
            X, y, sample_weight, np.unique(classes) if known is None else known, partial=True
        )

    def _fit_labels(
        self,
        x: Any,
        y: Any,
        weights: Any,
        classes: Array | None,
        *,
        partial: bool,
        groups: Any = None,
    ) -> Self:
        self._require(y)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        classes = np.unique(y) if classes is None else classes
        if len(classes) < 2:
            raise DataError("y has 1 class, and a classifier needs at least two")
        if not np.isin(y, classes).all():
            raise DataError(f"y has a label that is not among the classes, {classes}")
        if self.class_weight is not None:
            by_row = 1 if weights is None else row_weights(np.asarray(weights), len(y))
            weights = by_row * compute_sample_weight(self.class_weight, y)
        self._fit(x, y[:, None], weights, classes.tolist(), partial=partial, groups=groups)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """[rows, classes]."""
        return self._outputs(X)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        numbers = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[numbers])


class NunnRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A blend of networks. `model_` is the `TableModel`, to save or export."""

    @checks_keywords
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train from the start. Rows with the same label in `groups` stay in one fold."""
        return self._fit(X, self._values(y), sample_weight, None, partial=False, groups=groups)

    @checks_keywords
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One more epoch. The first call fixes the preprocessing."""
        return self._fit(X, self._values(y), sample_weight, None, partial=True)

    def _values(self, y: Any) -> Array:
        self._require(y)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return np.asarray(y.reshape(len(y), -1))

    def predict(self, X: Any) -> Array:
        """[rows], or [rows, targets] for several."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs


@checks_keywords
def from_sklearn(mlp: Any, backend: BackendChoice = None) -> MlpMatrixNN:
    """A fitted MLPClassifier or MLPRegressor as a network with the same outputs."""
    if not hasattr(mlp, "coefs_"):
        raise ConfigError(f"expected a fitted MLPClassifier or MLPRegressor, not {mlp!r:.60}")
    names = [mlp.activation] * (len(mlp.coefs_) - 1) + [mlp.out_activation_]
    names = [{"identity": "linear", "logistic": "sigmoid"}.get(name, name) for name in names]
    is_multilabel = names[-1] == "sigmoid" and mlp.n_outputs_ > 1
    net = MlpMatrixNN(
        [len(mlp.coefs_[0]), *map(Layer, map(len, mlp.intercepts_), names)],
        loss="cross_entropy" if hasattr(mlp, "classes_") else "mse",
        backend=backend,
        dtype=mlp.coefs_[0].dtype,
        classes=None if is_multilabel else getattr(mlp, "classes_", None),
    )
    net.set_weights([(w.T, b) for w, b in zip(mlp.coefs_, mlp.intercepts_, strict=True)])
    return net
