"""What the two estimators share: a model for `X`, which is a table's blend or a lone network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from nunn.backend import Array
from nunn.errors import DataError
from nunn.estimators import lone_network
from nunn.estimators.parameters import Parameters
from nunn.examples.arrays import SparseRows, as_sparse, is_sparse, to_host
from nunn.examples.dataset import row_weights
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.runs.run import Supervision
from nunn.runs.splits import numbered
from nunn.tables.cells import Cells
from nunn.tables.features import map_blocks
from nunn.tables.material import Given, Material
from nunn.tables.model import TableModel
from nunn.tables.portfolio import QUICK, SURROGATE
from nunn.tables.record import Record
from nunn.tables.relating import read_groups
from nunn.tables.run import TableRun
from nunn.tables.schema import SchemaReader
from nunn.tables.sharing import MANY_TARGETS
from nunn.tables.sources.frames import is_frame
from nunn.tables.sources.objects import as_table
from nunn.tables.sources.values import cells_of_values, is_single
from nunn.tables.table import Table
from nunn.training.history import History

RATE_AFTER_FIT = 0.1  # as a share. At its full rate, a new optimizer would undo much of a fit.
_TABLE_PARAMETERS = ("columns", "time", "gaps", "decimal")


class Targets(NamedTuple):
    """Values, one column of classes, or several columns whose classes are 0 and 1."""

    y: Array  # [rows, targets]
    classes: Array | None = None

    @property
    def are_labels(self) -> bool:
        return self.classes is not None and self.y.shape[1] > 1

    def output(self) -> Layer:
        """The last layer of a lone network."""
        if self.classes is None:
            return Layer(self.y.shape[1], "linear")
        if self.are_labels:
            return Layer(self.y.shape[1], "sigmoid")
        return Layer(len(self.classes), "softmax")

    def for_network(self) -> Array:
        """What a lone network is to learn."""
        if self.classes is None or self.are_labels:
            return self.y
        return np.searchsorted(self.classes, self.y[:, 0])

    def beside(self, inputs: Table) -> dict[str, Cells]:
        """As columns named y0, y1 and so on, unless an input has such a name."""
        names: Sequence[str] = [f"y{k}" for k in range(self.y.shape[1])]
        while inputs.columns.keys() & names:
            names = [f"{name}_" for name in names]
        pairs = zip(names, self.y.T, strict=True)
        return {name: cells_of_values(name, values) for name, values in pairs}


class Estimator(Parameters):
    """The curves are those of its first network."""

    model_: TableModel | MlpMatrixNN
    histories_: list[History]
    loss_curve_: list[float]
    validation_loss_curve_: list[float]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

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

    def _fit(
        self, x: Any, targets: Targets, sample_weight: Any, groups: Any = None, *, partial: bool
    ) -> Self:
        """A partial fit is one epoch of every network, on all the rows."""
        is_fresh = not (partial and hasattr(self, "model_"))
        is_lone = self._suits_one_network(x, targets) if is_fresh else self._is_lone
        rows = self._matrix(x, reset=is_fresh) if is_lone else self._table(x, reset=is_fresh)
        check_consistent_length(np.empty(len(rows)), targets.y)
        size = len(rows)
        weights = None if sample_weight is None else row_weights(np.asarray(sample_weight), size)
        if is_fresh:
            numbers = None if groups is None else _group_numbers(groups, size)
            given = Given(weights, groups=numbers, told={"is_sample": partial})
            if isinstance(rows, Table):
                self.model_, self.histories_ = self._new_blend(rows, targets, given)
            else:
                self.model_, self.histories_ = self._new_network(rows, targets, given)
            first = next(iter(self.histories_), History())
            self.loss_curve_, self.validation_loss_curve_ = first.curves().values()
        if partial:
            self.loss_curve_ += self._one_epoch(rows, targets, weights)
        return self

    @property
    def _is_lone(self) -> bool:
        return isinstance(self.model_, MlpMatrixNN)

    def _suits_one_network(self, x: Any, targets: Targets) -> bool:
        """A blend for each of many labels would be slow, but text and gaps need a table."""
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
        """A data frame may hold text and dates. An array holds numbers."""
        if is_frame(x):
            validate_data(self, x, reset=reset, skip_check_array=True)
        elif is_sparse(x):  # a batch for a model that began with dense ones
            x = self._matrix(x, reset=reset)[:].astype(np.float64)
        else:
            x = validate_data(self, x, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        table = as_table(x)
        return table if reset else table.renamed(self._blend.names)

    @property
    def _blend(self) -> TableModel:
        assert isinstance(self.model_, TableModel)
        return self.model_

    def _new_blend(
        self, inputs: Table, targets: Targets, given: Given
    ) -> tuple[TableModel, list[History]]:
        classes = None if targets.classes is None else targets.classes.tolist()
        recipe = self._recipe(
            SURROGATE if self.refine else QUICK,
            "softmax" if classes else "linear",
            task="classification" if classes else "regression",
            columns=_by_name(self.columns, inputs),
            time=None if self.time is None else _name(self.time, inputs),
            gaps=self.gaps,
            decimal=self.decimal,
        )
        columns = targets.beside(inputs)
        table = replace(inputs, columns=inputs.columns | columns)
        told = {**given.told, "classes": classes, "keep_constants": True}
        run = TableRun(Material(table, list(columns), recipe, given._replace(told=told)))
        if told["is_sample"]:
            run.start_untrained()
            return run.model, []
        run.train(Supervision(progress=self.progress))
        return run.model, run.histories

    def _new_network(
        self, x: Array | SparseRows, targets: Targets, given: Given
    ) -> tuple[MlpMatrixNN, list[History]]:
        for key in _TABLE_PARAMETERS:
            if getattr(self, key) is not None:
                raise DataError(f"{key} does not apply to sparse rows: leave it out")
        output = targets.output()
        recipe = self._recipe(lone_network.candidate_for(x.shape[1]), output.activation.name)
        examples = lone_network.Examples(x, targets.for_network(), given.weights)
        if given.told["is_sample"]:
            return lone_network.new_network(examples, output, recipe), []
        groups = np.arange(len(x)) if given.groups is None else numbered(given.groups)
        return lone_network.train(examples, groups, output, recipe, self.progress)

    def _one_epoch(
        self, rows: Table | Array | SparseRows, targets: Targets, weights: Array | None
    ) -> list[float]:
        """The first network's loss, if it had any rows."""
        if not isinstance(rows, Table):
            assert isinstance(self.model_, MlpMatrixNN)
            return self._go_on(self.model_, rows, targets.for_network(), weights)
        model = self._blend
        table = replace(rows, columns=rows.columns | targets.beside(rows))
        features, actual = SchemaReader(model.schema, labelled=True).read(table)
        for target, values in zip(model.targets, actual.T, strict=True):
            target.refuse_unlearnable(table, values)
        model.record = Record(past=model.record.past)  # its scores are those of other weights
        losses = []
        for blend in model.blends:
            is_known = np.asarray(~np.isnan(actual[:, blend.targets]).any(axis=1))
            if is_known.any():
                known = features.take(is_known)
                x = known.ready()
                y = model.schema.for_networks(blend.targets, actual[is_known], known)
                for net in blend.networks:
                    losses += self._go_on(net, x, y, None if weights is None else weights[is_known])
        return losses[:1]

    def _go_on(self, net: MlpMatrixNN, x: Any, y: Array, weights: Array | None) -> list[float]:
        if net.epochs_trained and not net.steps_trained:  # as `fit` leaves it
            net.learning_rate *= RATE_AFTER_FIT
        size = self._batch_size
        return net.fit(x, y, sample_weight=weights, batch_size=size, progress=False).loss

    def _outputs(self, x: Any) -> Array:
        """Those of `model_`, in float64."""
        check_is_fitted(self)
        model = self.model_
        if isinstance(model, MlpMatrixNN):
            return to_host(model.predict(self._matrix(x, reset=False))).astype(np.float64)
        if not is_sparse(x):
            return model.predict(self._table(x, reset=False))
        parts = map_blocks(self._matrix(x, reset=False), lambda rows: model.predict(rows * 1.0))
        return np.concatenate(parts)

    def _require(self, y: Any) -> None:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )


def _is_plain_numbers(cells: Cells) -> bool:
    is_numeric = cells.origin != "category" and cells.values.dtype.kind in "fiub"
    return is_numeric and not np.isnan(cells.values).any()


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
