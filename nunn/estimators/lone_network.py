"""The recipe for sparse rows and for many labels: one plain network, with no table around it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nunn.backend import Array, SparseMatrix
from nunn.examples.arrays import SparseRows
from nunn.examples.statistics import center_and_scale
from nunn.limits import MAX_PARAMETERS
from nunn.models.definition import Definition, Scalings
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.network.scaling import InputScaling, OutputScaling
from nunn.runs.member import FitArguments
from nunn.runs.splits import Relations
from nunn.tables.folds import LEAST_FOLD_ROWS
from nunn.tables.portfolio import Candidate
from nunn.tables.recipe import FOLDS, TableRecipe
from nunn.training.history import History

# Its epsilon is large, or Adam would learn each rare word as quickly as a common one.
LONE = Candidate("lone", (96,), "relu", dropout=0.4, learning_rate=0.008, epsilon=1e-3, length=0.4)
MOST_CENTRED_COLUMNS = 4096  # centring fills in the zeros, which a wider matrix cannot afford
RARE_ROWS = 10
LEAST_SHARE = 1e-4  # of the rows, that a label starts with


class Examples(NamedTuple):
    """`y` is class numbers, or else [rows, outputs] of values or of labels."""

    x: Array | SparseRows
    y: Array
    weights: Array | None

    def take(self, is_taken: Array) -> "Examples":
        """The rows that a mask picks."""
        x = self.x
        x = SparseRows(x.matrix[is_taken]) if isinstance(x, SparseRows) else x[is_taken]
        return Examples(
            x, self.y[is_taken], None if self.weights is None else self.weights[is_taken]
        )


def candidate_for(columns: int) -> Candidate:
    """Narrower for hashed text, which would else pass the limit on parameters."""
    affordable = MAX_PARAMETERS // (3 * columns)
    return LONE._replace(hidden=(min(*LONE.hidden, affordable),))


def new_network(examples: Examples, output: Layer, recipe: TableRecipe) -> MlpMatrixNN:
    """Untrained. It takes raw rows, and gives values in their own units."""
    definition = _definition(examples, output, recipe)
    net = MlpMatrixNN(**recipe.arguments(definition))
    net.restore(replace(net.snapshot(), definition=definition))
    if definition.multilabel:  # most labels are rare, which would else take epochs to learn
        shares = examples.y.mean(axis=0).clip(LEAST_SHARE, 1 - LEAST_SHARE)
        *earlier, (last, _) = net.get_weights()
        net.set_weights([*earlier, (last, np.log(shares / (1 - shares)))])
    return net


def train(
    examples: Examples, groups: Array, output: Layer, recipe: TableRecipe, progress: bool | None
) -> tuple[MlpMatrixNN, list[History]]:
    """A trial that holds out one fold finds how long to train, and then all the rows are learned.

    A network for each fold, as a table has, would take several times the memory.
    """
    histories = []
    arguments = recipe.fit_arguments_for(LONE, len(examples.y), validates=True)
    if (is_held := _trial_rows(examples, groups, recipe)).any():
        learned, held = examples.take(~is_held), examples.take(is_held)
        trial = _fit(new_network(learned, output, recipe), learned, arguments, held, progress)
        histories.append(trial)
        # A whole cosine goes as far as half as many epochs at its peak.
        arguments = arguments._replace(epochs=min(arguments.epochs, 2 * trial.kept_epoch))
    net = new_network(examples, output, recipe)
    histories.append(_fit(net, examples, arguments._replace(patience=None), None, progress))
    if recipe.refine:
        x, y, weights = examples
        settings = dict(recipe.refine)
        histories.append(net.refine(x, y, sample_weight=weights, progress=progress, **settings))
    net.restore(net.snapshot().with_optimizer(net.optimizer))  # its moments would triple its file
    return net, histories


def _fit(
    net: MlpMatrixNN,
    examples: Examples,
    arguments: FitArguments,
    held: Examples | None,
    progress: bool | None,
) -> History:
    x, y, weights = examples
    given = arguments._asdict()
    return net.fit(x, y, sample_weight=weights, validation=held, progress=progress, **given)


def _trial_rows(examples: Examples, groups: Array, recipe: TableRecipe) -> Array:
    """A mask of those to hold out. There is no trial if the user has said how long to train."""
    count, y = recipe.folds or FOLDS, examples.y
    is_held = np.zeros(len(y), bool)
    is_told = recipe.epochs and not recipe.patience
    if is_told or count == 1 or len(y) < LEAST_FOLD_ROWS * count:
        return is_held
    cuts = Relations(groups).folds(count, y if y.ndim == 1 else None, recipe.seed)
    return cuts[0].held if cuts else is_held


def _definition(examples: Examples, output: Layer, recipe: TableRecipe) -> Definition:
    columns = examples.x.shape[1]
    usual = candidate_for(columns)
    has_classes = output.activation.name != "linear"
    classes = list(range(output.size)) if has_classes else None
    definition = recipe.definition(columns, [*usual.layers(), output], usual.optimizer(), classes)
    inputs = InputScaling.of(*_input_scaling(examples))
    outputs = None
    if not has_classes:
        measured = center_and_scale(examples.y, examples.weights, np.dtype(recipe.dtype))
        outputs = OutputScaling.of(*measured)
    return definition.changed(
        standardize=True,
        scalings=Scalings(inputs=inputs, outputs=outputs),
        multilabel=definition.has_independent_outputs or None,
    )


def _input_scaling(examples: Examples) -> tuple[Array, Array]:
    """Columns that are mostly filled are standardised. The others are only kept within ±1, since
    the spread of a rare word would blow it up."""
    x = examples.x
    filled, largest = _column_sizes(x.matrix if isinstance(x, SparseRows) else x)
    scale = np.maximum(largest, min(1, largest.max() or 1))
    is_rare = filled < RARE_ROWS
    if len(of_rare := largest[is_rare & (filled > 0)]):
        # A column that is rare or unseen says little of its own size, so it gets that of its like.
        scale[is_rare] = np.maximum(scale[is_rare], np.quantile(of_rare, 0.9, method="lower"))
    is_filled = filled > len(x) / 2
    if not is_filled.any() or (isinstance(x, SparseRows) and x.shape[1] > MOST_CENTRED_COLUMNS):
        return np.zeros(len(scale)), scale
    center, spread = center_and_scale(x, examples.weights, np.dtype(np.float32))
    return np.where(is_filled, center, 0), np.where(is_filled, spread, scale)


def _column_sizes(x: Array | SparseMatrix) -> tuple[Array, Array]:
    """How many of each column's numbers are not zero, and the size of the largest."""
    if not isinstance(x, SparseMatrix):
        return np.count_nonzero(x, axis=0), np.abs(x).max(axis=0).astype(float)
    largest = np.zeros(x.width)
    np.maximum.at(largest, x.columns, np.abs(x.values, dtype=float))
    return np.bincount(x.columns, x.values != 0, x.width), largest
