"""For sparse rows and for many labels: one plain network, with no table model around it."""

from functools import partial

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import SparseRows
from nunn.data.statistics import center_and_scale
from nunn.estimators.sparse_scaling import input_scaling
from nunn.limits import MAX_PARAMETERS
from nunn.models.definition import Scalings
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.models.standardizing import output_scaling
from nunn.runs.job import FitJob, Labels, Split
from nunn.runs.splits import RowStructure
from nunn.tables.candidate import Candidate
from nunn.tables.config import FOLDS, TableConfig
from nunn.tables.ensemble.bagging import mean_as_logits
from nunn.tables.ensemble.folds import MIN_FOLD_ROWS
from nunn.tables.ensemble.portfolio import Sizes, Surrogate
from nunn.training.history import History


class ForText(Candidate):
    """For text. The large epsilon keeps Adam from learning a rare word as fast as a common one."""

    name = "text"
    hidden: Sizes = (96,)
    activation: str = "relu"
    dropout: float = 0.4
    learning_rate: float = 0.008
    epsilon: float = 1e-3
    epoch_share: float = 0.4


class ForTall(Candidate):
    """For many more rows than columns."""

    name = "tall"
    hidden: Sizes = (96, 64)
    dropout: float = 0.05
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    epoch_share: float = 1


TALL_ROWS = 5  # for each column
MIN_SHARE = 1e-4  # of the rows, that a label starts with


def candidate_for(shape: tuple[int, ...], *, is_refined: bool) -> Candidate:
    """The network for [rows, columns]. It is narrowed if it would have too many parameters."""
    rows, columns = shape
    usual: Candidate = ForTall() if rows >= TALL_ROWS * columns else ForText()
    usual = Surrogate() if is_refined else usual
    first, *others = usual.hidden
    return usual.changed(hidden=(min(first, MAX_PARAMETERS // (3 * columns)), *others))


class SingleNetworkRun:
    """Trains one network. `y` is class numbers, or [rows, outputs] of values or of labels."""

    def __init__(self, rows: Split, output: Layer, usual: Candidate, config: TableConfig) -> None:
        self._rows = rows
        self._output = output
        self._usual = usual
        self._config = config
        self._has_weight = np.ones(len(rows.y), bool) if rows.weights is None else rows.weights > 0

    def untrained(self) -> MlpMatrixNN:
        """A network for the caller to train."""
        return self._network(_take(self._rows, self._has_weight))

    def train(self, groups: Array, progress: bool | None) -> tuple[MlpMatrixNN, list[History]]:
        """A trial that holds out one fold finds how long to train. Then all the rows are learned.

        A network for each fold, as a table has, would take several times the memory.
        """
        is_held = self._trial_rows(groups)
        job = self._job(is_held)
        histories = [job.fit(progress=progress)]
        if is_held.any() and not self._config.refine:  # whose best iteration holds for no other
            # A whole cosine goes as far as half as many epochs at its peak.
            epochs = min(job.arguments.epochs, 2 * histories[0].kept_epoch)
            del job
            job = self._job(np.zeros_like(is_held))
            job.arguments = job.arguments._replace(epochs=epochs)
            histories.append(job.fit(progress=progress))
        job.net.forget_moments()
        return job.net, histories

    def _trial_rows(self, groups: Array) -> Array:
        """A mask of the rows to hold out. There are none if the user has said how long to train."""
        config, y = self._config, self._rows.y[self._has_weight]
        count = config.folds or FOLDS
        is_held = np.zeros(len(groups), bool)
        has_length = config.epochs and not (config.patience or config.refine)
        if count > 1 and len(y) >= MIN_FOLD_ROWS * count and not has_length:
            structure = RowStructure(groups).take(self._has_weight)
            if splits := structure.folds(count, y if y.ndim == 1 else None, config.seed):
                is_held[self._has_weight] = splits[0].test
        return is_held

    def _job(self, is_held: Array) -> FitJob:
        learned = _take(self._rows, self._has_weight & ~is_held)
        return self._config.fit_job(
            self._usual.name,
            Labels("y", None, None),
            self._network(learned),
            self._config.default_fit_arguments(self._usual, len(is_held)),
            lambda: learned,
            partial(_take, self._rows, is_held) if is_held.any() else None,
        )

    def _network(self, rows: Split) -> MlpMatrixNN:
        """An untrained network that takes raw rows, and gives values in their own units."""
        config, usual, output = self._config, self._usual, self._output
        has_values = output.activation.name not in ("sigmoid", "softmax")
        classes = None if has_values else list(range(output.size))
        layers = [*usual.widened_layers(rows.x.shape[1]), output]
        definition = config.definition(rows.x.shape[1], layers, usual.optimizer(), classes)
        is_multilabel = definition.has_independent_outputs
        definition = definition.changed(multilabel=is_multilabel or None)
        if has_values:
            size = float(np.abs(rows.y).mean()) or 1.0
            definition = config.for_unscaled_targets(definition, size)
        config.check_refinement(definition)
        net = MlpMatrixNN(**config.arguments(definition))
        outputs = None
        if definition.is_linear:
            spread = center_and_scale(rows.y, rows.weights, np.dtype(net.dtype))
            outputs = output_scaling(net.loss, *spread)
        assert isinstance(rows.x, np.ndarray | SparseRows)
        net.set_scalings(Scalings(inputs=input_scaling(rows.x), outputs=outputs))
        if is_multilabel:  # most labels are rare, which would else take epochs to learn
            shares = rows.y.mean(axis=0).clip(MIN_SHARE, 1 - MIN_SHARE)
            *earlier, (last, _) = net.get_weights()
            net.set_weights([*earlier, (last, np.log(shares / (1 - shares)))])
        if has_values and not outputs:
            *earlier, (last, _) = net.get_weights()
            net.set_weights(
                [
                    *earlier,
                    (
                        0 * last,
                        mean_as_logits(
                            net.layers[-1].activation, np.average(rows.y, 0, rows.weights)
                        ),
                    ),
                ]
            )
        return net


def _take(rows: Split, is_taken: Array) -> Split:
    """Sparse rows stay sparse."""
    if is_taken.all():
        return rows
    x, y, weights = rows
    x = SparseRows(x.matrix[is_taken]) if isinstance(x, SparseRows) else x[is_taken]
    return Split(x, y[is_taken], None if weights is None else weights[is_taken])
