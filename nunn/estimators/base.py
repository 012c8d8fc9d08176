"""What the two estimators share: a model for `X`, which is a table model or a single network."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from numbers import Number
from typing import Any, Self

import numpy as np
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from nunn.backend import Array
from nunn.data.arrays import SparseRows, as_sparse, is_sparse, to_host
from nunn.data.dataset import ScaledWeights, row_weights
from nunn.errors import ConfigError, DataError
from nunn.estimators.batch import Batch, Targets, read_weights
from nunn.estimators.parameters import Parameters
from nunn.estimators.single_network import SingleNetworkRun, candidate_for
from nunn.estimators.state import State, as_plain, from_plain
from nunn.estimators.stream_weights import StreamWeights
from nunn.models.matrix import MlpMatrixNN
from nunn.notices import warn_of
from nunn.runs.job import Split
from nunn.runs.splits import label_encode
from nunn.runs.trainer import Monitoring
from nunn.tables.columns.features import map_blocks
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.ensemble.multi_target import MANY_TARGETS
from nunn.tables.ensemble.portfolio import Quick, Surrogate
from nunn.tables.evaluation.groups import read_groups
from nunn.tables.evaluation.record import TrainingRecord
from nunn.tables.fit import TableRun
from nunn.tables.io.frames import is_frame, names_of
from nunn.tables.io.objects import as_table
from nunn.tables.io.table import Table
from nunn.tables.io.values import is_single
from nunn.tables.model import TableModel
from nunn.tables.parsing.cells import Cells
from nunn.tables.preparation.growth import with_new_inputs
from nunn.tables.preparation.prepare import prepare
from nunn.training.history import History

RATE_AFTER_FIT = 0.1  # as a share. At its full rate, a new optimizer would undo much of a fit.
SCHEMA_ROWS = 100  # that partial fits need, before the preprocessing can be trusted
_TABLE_PARAMETERS = ("columns", "time", "gaps", "decimal", "max_parameters", "candidates", "metric")


class Estimator(Parameters):
    """The base of both estimators. Its loss curves are those of its first network."""

    model_: TableModel | MlpMatrixNN
    histories_: list[History]
    loss_curve_: list[float]
    validation_loss_curve_: list[float]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> State:
        return as_plain(dict(vars(self)))

    def __setstate__(self, state: State) -> None:
        self.__dict__ = from_plain(state)

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        """Restore the attributes if a fit fails, so that the estimator is never half fitted."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    @property
    def n_iter_(self) -> int:
        """The number of epochs in `loss_curve_`."""
        return len(self.loss_curve_)

    @property
    def loss_(self) -> float:
        """The last of `loss_curve_`."""
        return self.loss_curve_[-1]

    @property
    def best_loss_(self) -> float:
        """The least of `loss_curve_`."""
        return min(self.loss_curve_)

    def _fit(self, x: Any, targets: Targets, sample_weight: Any, groups: Any) -> Self:
        batch = self._batch(x, targets, sample_weight, reset=True)
        stream_weights = StreamWeights()
        stream_weights.scaled(batch.weights, len(batch.x))  # which any later rows count against
        if batch.weights is not None:
            batch = batch._replace(weights=row_weights(batch.weights, len(batch.x)))
        numbers = None if groups is None else _group_numbers(groups, len(batch.x))
        self._start(batch, numbers, is_partial_fit=False)
        self.loss_curve_, self.validation_loss_curve_ = self.histories_[0].curves().values()
        self._early_batches: list[Batch] = []
        self._stream_weights = stream_weights
        return self

    def _partial_fit(self, x: Any, targets: Targets, sample_weight: Any) -> Self:
        """Train every network for one epoch."""
        if self.refine:
            raise ConfigError("refine needs all the rows at once, and an epoch undoes it: use fit")
        is_first = not hasattr(self, "model_")
        if is_first and self.max_parameters:
            raise ConfigError("max_parameters needs a trained teacher: start with fit")
        batch = self._batch(x, targets, sample_weight, reset=is_first)
        if is_first:
            self._start(batch._replace(weights=None), None, is_partial_fit=True)
            self.loss_curve_, self.validation_loss_curve_ = [], []
            self._early_batches, self._stream_weights = [], StreamWeights()
        elif targets.y.shape[1] != self._target_count:
            raise DataError(
                f"y has {targets.y.shape[1]} columns, and must have the form that it had before, "
                f"with {self._target_count}"
            )
        self._stream_weights = copy(self._stream_weights)  # so that a refused batch does not count
        batch = batch._replace(weights=self._stream_weights.scaled(batch.weights, len(batch.x)))
        self.loss_curve_ += self._one_epoch(batch)
        if self._early_batches or (is_first and len(batch.x) < SCHEMA_ROWS):
            self._reconsider(batch)
        return self

    def _reconsider(self, batch: Batch) -> None:
        """A few rows say little of a column. So the early batches are kept, and learned again with
        new preprocessing whenever their rows have doubled, until they are enough."""
        batches = self._early_batches = [*self._early_batches, deepcopy(batch)]
        rows = sum(len(each.x) for each in batches)
        has_doubled = rows.bit_length() > (rows - len(batch.x)).bit_length()
        if len(batches) > 1 and (has_doubled or rows >= SCHEMA_ROWS):
            self._start(Batch.joined(batches), None, is_partial_fit=True)
            for each in batches:
                self._one_epoch(each)
        if rows >= SCHEMA_ROWS:
            self._early_batches = []

    def _batch(self, x: Any, targets: Targets, sample_weight: Any, *, reset: bool) -> Batch:
        is_single_network = (
            self._suits_one_network(x, targets) if reset else self._is_single_network
        )
        rows = self._matrix(x, reset=reset) if is_single_network else self._table(x, reset=reset)
        size = len(rows)
        check_consistent_length(np.empty(size), targets.y)
        return Batch(rows, targets, read_weights(sample_weight, size))

    def _start(self, batch: Batch, groups: Array | None, *, is_partial_fit: bool) -> None:
        """A new model. From a sample of the rows, it is left untrained."""
        new_model = self._new_table_model if isinstance(batch.x, Table) else self._new_network
        self.model_, self.histories_ = new_model(batch, groups, is_partial_fit=is_partial_fit)
        self._target_count = batch.targets.y.shape[1]

    @property
    def _is_single_network(self) -> bool:
        return isinstance(self.model_, MlpMatrixNN)

    def _suits_one_network(self, x: Any, targets: Targets) -> bool:
        """Whether to skip the table model, which is slow for many labels and cannot be sparse."""
        if is_sparse(x):
            return True
        has_many_labels = targets.are_labels and targets.y.shape[1] > MANY_TARGETS
        if not has_many_labels or any(getattr(self, key) is not None for key in _TABLE_PARAMETERS):
            return False
        return all(map(_is_plain_numbers, self._table(x, reset=True).columns.values()))

    def _matrix(self, x: Any, *, reset: bool) -> Array | SparseRows:
        formats = ["csr", "csc", "coo"]  # those whose numbers scikit-learn can check
        checked = validate_data(self, x, reset=reset, accept_sparse=formats)
        if is_sparse(checked):
            return as_sparse(checked, "X", checked.shape[1], "inputs")
        return np.asarray(checked)

    def _table(self, x: Any, *, reset: bool) -> Table:
        """A data frame, or an array of objects, may hold text and dates."""
        if is_frame(x):
            validate_data(self, x, reset=reset, skip_check_array=True)
        elif is_sparse(x):  # a batch for a model that began with dense ones
            x = self._matrix(x, reset=reset)[:].astype(np.float64)
        else:
            x = self._array(x, reset=reset)
        return as_table(x)

    def _array(self, x: Any, *, reset: bool) -> Array:
        """A matrix of numbers or, as SHAP and ColumnTransformer make of a frame, of objects."""
        checks: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
        if _has_text_or_dates(x):
            x = x if isinstance(x, np.ndarray) else np.asarray(x, object)
            checks = {"dtype": None, "ensure_all_finite": False}
        return np.asarray(validate_data(self, x, reset=reset, **checks))

    def _new_table_model(
        self, batch: Batch, groups: Array | None, *, is_partial_fit: bool
    ) -> tuple[TableModel | MlpMatrixNN, list[History]]:
        inputs, targets, weights = batch
        assert isinstance(inputs, Table)
        classes = None if targets.classes is None else targets.classes.tolist()
        config = self._config(
            Surrogate() if self.refine else Quick(),
            "softmax" if classes else self._output_for_values(),
            task="classification" if classes else "regression",
            columns=_by_name(self.columns, inputs),
            time=None if self.time is None else _name(self.time, inputs),
            gaps=self.gaps,
            decimal=self.decimal,
            max_parameters=self.max_parameters,
            candidates=self.candidates,
            metric=self.metric,
        )
        table, names = targets.beside(inputs)
        options: dict[str, Any] = {
            "classes": classes,
            "is_partial_fit": is_partial_fit,
            "keep_constants": True,
        }
        run = TableRun(prepare(table, names, config, weights=weights, groups=groups, **options))
        if is_partial_fit:
            run.start_untrained()
        else:
            run.train(Monitoring(progress=self.progress))
        if not is_partial_fit or len(inputs) >= SCHEMA_ROWS:  # else the schema will change yet
            warn_of(run.notices)
        return run.model, [] if is_partial_fit else run.histories

    def _new_network(
        self, batch: Batch, groups: Array | None, *, is_partial_fit: bool
    ) -> tuple[TableModel | MlpMatrixNN, list[History]]:
        x, targets, weights = batch
        assert not isinstance(x, Table)
        for key in _TABLE_PARAMETERS:
            if getattr(self, key) is not None:
                raise DataError(f"{key} does not apply to sparse rows: leave it out")
        output = targets.output(self._output_for_values)
        usual = candidate_for(x.shape, is_refined=bool(self.refine))
        config = self._config(usual, output.activation.name)
        run = SingleNetworkRun(Split(x, targets.numbered(), weights), output, usual, config)
        groups = np.arange(len(x)) if groups is None else label_encode(groups)
        net, histories = (
            (run.untrained(), []) if is_partial_fit else run.train(groups, self.progress)
        )
        if targets.classes is not None and not targets.are_labels:
            net.classes = targets.classes.tolist()
        return net, histories

    def _one_epoch(self, batch: Batch) -> list[float]:
        """Train for one epoch. It returns the first network's loss, if that had any rows."""
        inputs, targets, weights = batch
        model = self.model_
        if weights is not None and not weights.any():
            return []
        if isinstance(model, MlpMatrixNN):
            return self._go_on(model, inputs, targets.y, weights)
        assert isinstance(inputs, Table)
        table, _ = targets.beside(inputs.renamed(model.names))
        features, actual = SchemaReader(model.schema, labelled=True).read(table)
        if (larger := with_new_inputs(model, table, features.values, min_rows=1)) is not model:
            self.model_ = model = larger
            features, actual = SchemaReader(model.schema, labelled=True).read(table)
        for target, values in zip(model.targets, actual.T, strict=True):
            target.refuse_unlearnable(table, values)
        # Its scores are those of other weights.
        model.record = TrainingRecord(past=model.record.past, notices=model.record.notices)
        losses = []
        for ensemble in model.ensembles:
            is_known = np.asarray(~np.isnan(actual[:, ensemble.targets]).any(axis=1))
            if is_known.any():
                known = features.take(is_known)
                y = model.schema.transform(ensemble.targets, actual[is_known], known)
                own_weights = None if weights is None else weights[is_known]
                for net, x in ensemble.take_in(known, y, own_weights):
                    losses += self._go_on(net, x, y, own_weights)
        return losses[:1]

    def _go_on(self, net: MlpMatrixNN, x: Any, y: Array, weights: Array | None) -> list[float]:
        if net.epochs_trained and not net.steps_trained:  # as `fit` leaves it
            net.learning_rate *= RATE_AFTER_FIT
        size = self._batch_size
        scaled: Any = None if weights is None else ScaledWeights(weights)
        return net.fit(x, y, sample_weight=scaled, batch_size=size, progress=False).loss

    def _outputs(self, x: Any) -> Array:
        """The outputs of `model_`, [rows, outputs], in float64."""
        check_is_fitted(self)
        model = self.model_
        if isinstance(model, MlpMatrixNN):
            return to_host(model.predict(self._matrix(x, reset=False))).astype(np.float64)
        if is_frame(x):
            validate_data(self, x, reset=False, skip_check_array=True)
            is_named = names_of(x) == model.names
            return model.predict(x if is_named else as_table(x).renamed(model.names))
        if not is_sparse(x):
            return model.predict(self._array(x, reset=False))
        parts = map_blocks(self._matrix(x, reset=False), lambda rows: model.predict(rows * 1.0))
        return np.concatenate(parts)

    def _require(self, y: Any) -> None:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )


def _has_text_or_dates(x: Any) -> bool:
    """Whether any cell is text, a date or another single value that is not a number."""
    cells = np.asarray(x)
    if cells.dtype != object:
        return cells.dtype.kind in "UTMm"
    by_type = {type(cell): cell for cell in cells.flat}
    return any(is_single(cell) and not isinstance(cell, Number) for cell in by_type.values())


def _is_plain_numbers(cells: Cells) -> bool:
    is_numeric = cells.origin != "category" and cells.values.dtype.kind in "fiub"
    return is_numeric and not np.isnan(cells.values).any()


def _name(key: Any, table: Table) -> str:
    """The name of a column, which a user may also give by its position."""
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
