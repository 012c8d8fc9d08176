"""The config for sparse rows and for many labels: one plain network, with no table around it."""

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
from nunn.runs.job import FitArguments, FitJob, Labels, Split
from nunn.runs.splits import RowStructure
from nunn.tables.config import FOLDS, TableConfig
from nunn.tables.ensemble.entrants import mean_as_logits
from nunn.tables.ensemble.folds import MIN_FOLD_ROWS
from nunn.tables.ensemble.portfolio import SURROGATE, Candidate
from nunn.training.history import History

# Its epsilon is large, or Adam would learn each rare word as quickly as a common one.
FOR_TEXT = Candidate(
    "text", (96,), "relu", dropout=0.4, learning_rate=0.008, epsilon=1e-3, length=0.4
)
FOR_TALL = Candidate("tall", (96, 64), dropout=0.05, learning_rate=0.01, weight_decay=0.1, length=1)
TALL_ROWS = 5  # for each column
MIN_SHARE = 1e-4  # of the rows, that a label starts with


def candidate_for(shape: tuple[int, ...], *, is_refined: bool) -> Candidate:
    """Narrower for hashed text, which would else pass the limit on parameters."""
    rows, columns = shape
    usual = FOR_TALL if rows >= TALL_ROWS * columns else FOR_TEXT
    usual = SURROGATE if is_refined else usual
    first, *others = usual.hidden
    return usual._replace(hidden=(min(first, MAX_PARAMETERS // (3 * columns)), *others))


class SingleNetworkRun:
    """Its rows' `y` is class numbers, or else [rows, outputs] of values or of labels."""

    def __init__(self, rows: Split, output: Layer, usual: Candidate, config: TableConfig) -> None:
        self._rows = rows
        self._output = output
        self._usual = usual
        self._config = config
        self._has_weight = np.ones(len(rows.y), bool) if rows.weights is None else rows.weights > 0

    def untrained(self) -> MlpMatrixNN:
        """For a caller to train."""
        return self._network(_take(self._rows, self._has_weight))

    def train(self, groups: Array, progress: bool | None) -> tuple[MlpMatrixNN, list[History]]:
        """A trial that holds out one fold finds how long to train. Then all the rows are learned.

        A network for each fold, as a table has, would take several times the memory.
        """
        config, is_held = self._config, self._trial_rows(groups)
        validates = bool(is_held.any())
        arguments = config.fit_arguments_for(self._usual, len(is_held), validates=validates)
        net, first = self._fit(is_held, arguments, progress)
        histories = [first]
        if validates and not config.refine:  # whose best iteration holds for no other network
            del net
            # A whole cosine goes as far as half as many epochs at its peak.
            epochs = min(arguments.epochs, 2 * first.kept_epoch)
            arguments = arguments._replace(epochs=epochs, patience=None)
            net, final = self._fit(np.zeros_like(is_held), arguments, progress)
            histories.append(final)
        net.forget_moments()
        return net, histories

    def _trial_rows(self, groups: Array) -> Array:
        """A mask of those to hold out. There are none if the user has said how long to train."""
        config, y = self._config, self._rows.y[self._has_weight]
        count = config.folds or FOLDS
        is_held = np.zeros(len(groups), bool)
        has_length = config.epochs and not (config.patience or config.refine)
        if count > 1 and len(y) >= MIN_FOLD_ROWS * count and not has_length:
            structure = RowStructure(groups).take(self._has_weight)
            if cuts := structure.folds(count, y if y.ndim == 1 else None, config.seed):
                is_held[self._has_weight] = cuts[0].held
        return is_held

    def _fit(
        self, is_held: Array, arguments: FitArguments, progress: bool | None
    ) -> tuple[MlpMatrixNN, History]:
        learned = _take(self._rows, self._has_weight & ~is_held)
        job = FitJob(
            self._usual.name,
            Labels("y", None, None),
            self._network(learned),
            arguments,
            lambda: learned,
            (lambda: _take(self._rows, is_held)) if is_held.any() else None,
            refinement=self._config.refine,
        )
        return job.net, job.fit(progress=progress)

    def _network(self, rows: Split) -> MlpMatrixNN:
        """It takes raw rows, and gives values in their own units."""
        config, usual, output = self._config, self._usual, self._output
        has_values = output.activation.name not in ("sigmoid", "softmax")
        classes = None if has_values else list(range(output.size))
        layers = [*usual.layers(), output]
        definition = config.definition(rows.x.shape[1], layers, usual.optimizer(), classes)
        is_multilabel = definition.has_independent_outputs
        definition = definition.changed(multilabel=is_multilabel or None)
        if has_values:
            definition = config.for_raw_values(definition, float(np.abs(rows.y).mean()) or 1.0)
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
            net.set_weights([*earlier, (0 * last, mean_as_logits(net.layers[-1].activation, rows))])
        return net


def _take(rows: Split, is_taken: Array) -> Split:
    """Sparse rows stay sparse."""
    if is_taken.all():
        return rows
    x, y, weights = rows
    x = SparseRows(x.matrix[is_taken]) if isinstance(x, SparseRows) else x[is_taken]
    return Split(x, y[is_taken], None if weights is None else weights[is_taken])
