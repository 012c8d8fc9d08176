"""Class labels as targets."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import LazyRows, SparseRows
from nunn.errors import ConfigError, DataError

Label = str | bool | int | float
SIGNS = (-1, 1)  # the labels of many textbooks' two classes


def read_classes(classes: Iterable[Any], outputs: int) -> tuple[Label, ...]:
    """Check a network's labels: one for each output, or two for a single output."""
    listed = classes if isinstance(classes, Iterable) else []
    labels = tuple(label.item() if isinstance(label, np.generic) else label for label in listed)
    needed = max(outputs, 2)
    plain = all(isinstance(label, Label) and label == label for label in labels)
    if not plain or len(labels) != needed or len(set(labels)) != needed:
        raise ConfigError(
            f"classes must be {needed} different strings or numbers, to match the output layer, "
            f"not {list(labels)!r:.80}"
        )
    return labels


def as_labels(classes: Sequence[Label]) -> Array:
    """The labels as an array, in which numbers among strings stay numbers."""
    return np.array(classes, None if len(set(map(type, classes))) == 1 else object)


def is_text(array: Array) -> bool:
    """Whether an array holds strings."""
    if array.dtype.kind == "O":
        return any(isinstance(value, str) for value in array.flat)
    return array.dtype.kind in "UT"


def learn_classes(labels: Array, outputs: int) -> tuple[Label, ...]:
    """The sorted text labels of a training set."""
    found = sorted({label for label in labels.tolist() if isinstance(label, str)})
    if len(found) != max(outputs, 2):
        raise DataError(
            f"y has {len(found)} different labels, but the network has {outputs} outputs: "
            "resize the last layer, or list every label with classes=[...]"
        )
    return tuple(found)


def class_numbers(labels: Array, classes: Sequence[Label] | None, outputs: int) -> Array:
    """Each label's place among the classes, which are 0, 1, 2 and so on if there are none."""
    if classes is None:
        wrong = ~((labels >= 0) & (labels < outputs) & (labels == np.floor(labels)))
        numbers, known = labels, f"0 to {outputs - 1}; name others with classes=[...]"
    else:
        places = {label: place for place, label in enumerate(classes)}
        numbers = np.array([places.get(label, -1) for label in labels.tolist()])
        wrong = numbers < 0
        known = f"{list(classes)!r:.200}"
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(
            f"y has the label {labels[row : row + 1].tolist()[0]!r} at row {row}, column 0 "
            f"(counted from 0), but the classes are {known}"
        )
    return numbers.astype(np.int64, copy=False)


class OneHot(LazyRows):
    """Targets that are 1 for a row's class and 0 elsewhere. A single output is the second class."""

    def __init__(self, numbers: Array, outputs: int) -> None:
        self.numbers = numbers
        self.shape = len(numbers), outputs

    def __getitem__(self, rows: slice | Array) -> Array:
        hot = np.arange(self.shape[1], like=self.numbers) + (self.shape[1] == 1)
        return np.equal(self.numbers[rows][:, None], hot)


def present_labels(outputs: Array) -> Array:
    """For each output on its own, 1 if its label is likelier than not, and else 0."""
    return (outputs > 0.5).astype(np.int64)


def are_multilabel(y: Array | LazyRows) -> bool:
    """Whether targets are all 0 or 1, and some row has several labels."""
    if isinstance(y, SparseRows):
        values = y.matrix.values
        counts = np.bincount(y.matrix.entry_rows(), values, len(y))
    elif isinstance(y, LazyRows):
        return False
    else:
        values, counts = y, y.sum(axis=1)
    return bool((counts > 1).any() and ((values == 0) | (values == 1)).all())


def are_signs(y: Array, *, or_all_positive: bool = False) -> bool:
    """Whether targets are the labels −1 and +1. If all are +1, they could also be of 0 and 1."""
    # The first target mostly settles it, which matters in a step of a few microseconds.
    if y.dtype.kind not in "fi" or not y.size or float(y.flat[0]) not in SIGNS:
        return False
    return bool((or_all_positive or y.min() < 0) and (abs(y) == 1).all())


def predicted_numbers(outputs: Array) -> Array:
    """The class that each row of outputs points to."""
    if outputs.shape[-1] == 1:
        return present_labels(outputs[..., 0])
    return np.asarray(outputs.argmax(axis=-1))
