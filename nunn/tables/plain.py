"""A network with no preprocessing, on a table of numbers whose columns are taken in order."""

from collections.abc import Sequence

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.formulas.kinds import RowLoss
from nunn.images.model import ImageModel
from nunn.images.pixels import bytes_to_shares
from nunn.models.model import Model
from nunn.models.outcome import Outcome
from nunn.tables.columns.category import CategoryType
from nunn.tables.columns.column import Variable
from nunn.tables.columns.number import NumberType
from nunn.tables.columns.reader import CellReader
from nunn.tables.io.sample import shape_of
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import UNSEEN

_LABEL_NAMES = ("label", "labels", "target", "class", "digit")


class PlainReader:
    """Reads one source for a network. It has the inputs, and then a column of labels or one for
    each output. Labels may also come first, under a name that says so."""

    def __init__(
        self, model: Model, first: Table, *, labelled: bool, kept: Sequence[str] = ()
    ) -> None:
        """The `kept` columns are only there to be copied."""
        self.model = model
        inputs, self.targets = _split_names(model, first, kept, labelled=labelled)
        self.has_labels = model.definition.outputs.takes_labels and len(self.targets) == 1
        variables = list(map(_number, inputs))
        if labelled and self.has_labels:
            classes = list(model.classes or range(max(2, model.sizes[-1])))
            variables.append(Variable(name=self.targets[0], type=CategoryType(levels=classes)))
        elif labelled:
            variables += map(_number, self.targets)
        self.cells = CellReader(variables)

    def read(self, table: Table) -> tuple[Array, Array]:
        """The inputs in a block of rows, and its targets if it is labelled."""
        model = self.model
        values = self.cells.read(table)
        if (is_missing := np.isnan(values)).any():
            row, column = np.argwhere(is_missing)[0].tolist()
            cell = table.cell(self.cells.variables[column].name, row)
            raise DataError(
                f"{cell}, and this model takes no missing values: fill it or drop the row"
            )
        inputs, actual = np.hsplit(values, [model.inputs])
        if isinstance(model, ImageModel):  # it learned from bytes that were divided by 255
            inputs = bytes_to_shares(inputs)
        return inputs, actual

    def outcomes(self, table: Table, actual: Array, predicted: Array) -> list[Outcome]:
        """The predictions for a labelled block of rows, beside the targets that `read` gave."""
        model = self.model
        if self.has_labels:
            if (is_unknown := actual[:, 0] == UNSEEN).mean() > 0.5:
                raise DataError(
                    f"{table.cell(self.targets[0], int(is_unknown.argmax()))}, and most of that "
                    "column is none of the model's classes: put the target last, or name it label"
                )
            return [Outcome.of_classifier(model.classes, predicted, actual[:, 0].astype(np.int64))]
        return network_outcomes(model, predicted, actual)


def _number(name: str) -> Variable:
    return Variable(name=name, type=NumberType(unit=None))


def network_outcomes(model: Model, predicted: Array, actual: Array | None) -> list[Outcome]:
    """The outcome of each output, or of the classes. `actual` is [rows, targets]."""
    if actual is not None and (row_loss := model.loss.row_form()):
        return _row_outcomes(row_loss, predicted, actual)
    if model.multilabel and actual is not None and np.isin(actual, (0, 1)).all():
        return [
            Outcome.of_classifier(None, predicted[:, [k]], actual[:, k].astype(int), str(label))
            for k, label in enumerate(model.classes or range(model.sizes[-1]))
        ]
    if model.is_classifier and (actual is None or (actual.sum(axis=1) == 1).all()):
        numbers = None if actual is None else actual.argmax(axis=1)
        return [Outcome.of_classifier(model.classes, predicted, numbers)]
    return [
        Outcome(str(k), predicted[:, k].astype(float), None if actual is None else actual[:, k])
        for k in range(predicted.shape[1])
    ]


def _row_outcomes(loss: RowLoss, predicted: Array, actual: Array) -> list[Outcome]:
    """Those of the outputs that are values of a target."""
    units, targets = loss.output_units(), actual.shape[1]
    if "value" not in units or predicted.shape[1] != len(units) * targets:
        raise ConfigError(
            f"with the loss {loss.name}, no output is a target's value, so there is nothing to "
            "score: use the model's `cost`"
        )
    return [
        Outcome(str(k), predicted[:, k].astype(float), actual[:, k % targets])
        for k in range(predicted.shape[1])
        if units[k // targets] == "value"
    ]


def _split_names(
    model: Model, table: Table, kept: Sequence[str], *, labelled: bool
) -> tuple[list[str], list[str]]:
    """The inputs' names, and the targets'."""
    aside = set(map(table.find, kept))
    names = [name for name in table.columns if not (table.is_index(name) or name in aside)]
    allowed = {model.definition.outputs.width}
    if model.is_classifier and not model.multilabel:
        allowed.add(1)
    if not labelled:
        allowed.add(0)
    if len(names) - model.inputs not in allowed:
        columns = f"{len(names)} columns{' that are not kept' if kept else ''}"
        raise DataError(
            f"{table.file} has {columns}, and this model has no column names: give its "
            f"{model.inputs} inputs in order, followed by its targets if they are to be scored"
        )
    if len(names) == model.inputs + 1:
        if names[0].casefold() in _LABEL_NAMES and names[-1].casefold() not in _LABEL_NAMES:
            return names[1:], names[:1]
        if _is_last_an_input(table, names):
            raise DataError(
                f"the last column of {table.file}, '{names[-1]}', looks like an input, and the "
                f"first, '{names[0]}', does not: put the target last, or name it label"
            )
    return names[: model.inputs], names[model.inputs :]


def _is_last_an_input(table: Table, names: list[str]) -> bool:
    """Whether all but the first column are named alike, or the last is constant like a pixel."""
    first, *others = map(shape_of, names)
    if table.has_names and len(others) > 1 and len(set(others)) == 1 and first != others[0]:
        return True
    first_values, last_values = (
        len(table[name].distinct().values) for name in (names[0], names[-1])
    )
    return not table.has_names and last_values == 1 < first_values
