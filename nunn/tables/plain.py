"""A network with no preprocessing, on a table of numbers whose columns are taken in order."""

import numpy as np

from nunn.errors import DataError
from nunn.models.labels import class_numbers
from nunn.models.model import Model
from nunn.models.outcome import Outcome
from nunn.tables.cells import numbers
from nunn.tables.table import Table


def plain_outcomes(model: Model, table: Table, *, labelled: bool) -> list[Outcome]:
    """The inputs come first. After them is one column of labels, or one for each output."""
    names, outputs = list(table.columns), model.sizes[-1]
    inputs, rest = names[: model.inputs], names[model.inputs :]
    allowed = [outputs] + [1] * model.is_classifier + [0] * (not labelled)
    if len(inputs) < model.inputs or len(rest) not in allowed:
        raise DataError(
            f"the table has {len(names)} columns, and this model has no column names: give its "
            f"{model.inputs} inputs in order, followed by its targets if they are to be scored"
        )
    predicted = model.predict(np.column_stack([numbers(table, name) for name in inputs]))
    targets = [
        table[name] if model.classes and isinstance(model.classes[0], str) else numbers(table, name)
        for name in rest
        if labelled
    ]
    for name, values in zip(rest, targets, strict=False):
        if values.dtype.kind == "f" and np.isnan(values).any():
            raise DataError(
                f"{table.cell(name, int(np.isnan(values).argmax()))}: give every row its target"
            )
    if model.is_classifier and (len(targets) < 2 or (np.sum(targets, axis=0) == 1).all()):
        if len(targets) > 1:
            return [Outcome.of_classifier(model.classes, predicted, np.argmax(targets, axis=0))]
        actual = class_numbers(targets[0], model.classes, max(2, outputs)) if targets else None
        return [Outcome.of_classifier(model.classes, predicted, actual)]
    return [
        Outcome(str(k), predicted[:, k].astype(float), targets[k] if labelled else None)
        for k in range(outputs)
    ]
