"""A model that takes a raw table: its columns' encodings, and a few networks for each target."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.drawing.network_svg import network_svg
from nunn.drawing.sketch import Column as Drawn
from nunn.drawing.sketch import sketch
from nunn.errors import ConfigError, DataError, ModelFileError
from nunn.models import model_file
from nunn.models.arrays import LazyRows
from nunn.models.labels import as_labels
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model_file import Document
from nunn.models.outcome import Outcome
from nunn.models.scores import as_probabilities
from nunn.settings import Settings
from nunn.tables.columns import Column, Target
from nunn.tables.table import Table, as_table

_WHOLE_BYTES = 256 << 20


class Features(LazyRows):
    """The networks' inputs. Categories widen a table so much that rows are made as needed."""

    def __init__(self, columns: Sequence[Column], values: Array) -> None:
        self.columns, self.values = columns, values  # [rows, columns]
        self.shape = len(values), sum(column.width for column in columns)

    @classmethod
    def of(cls, columns: Sequence[Column], table: Table) -> "Features":
        return cls(columns, np.column_stack([column.values(table) for column in columns]))

    def __getitem__(self, rows: slice | Array) -> Array:
        pairs = zip(self.columns, self.values[rows].T, strict=True)
        return np.hstack([column.features(values) for column, values in pairs], dtype=np.float32)

    def take(self, rows: Array) -> "Features":
        return Features(self.columns, self.values[rows])

    def ready(self) -> "Array | Features":
        """All the rows at once, if they are not too many."""
        return self[:] if 4 * self.shape[0] * self.shape[1] <= _WHOLE_BYTES else self

    def baseline(self, target: Target) -> Array:
        """The part of a value that the networks do not supply."""
        trend = self.scaled() @ np.array(target.trend) if target.trend else np.zeros(len(self))
        return np.asarray(target.center + trend)

    def scaled(self) -> Array:
        """The numbers, scaled but not squashed, and zeros for other columns: [rows, columns]."""
        pairs = zip(self.columns, self.values.T, strict=True)
        return np.column_stack([c.scaled(v) * (c.kind == "number") for c, v in pairs])


def target_outputs(target: Target, networks: Sequence[MlpMatrixNN], features: Features) -> Array:
    """The networks' mean output, as probabilities or in the target's own units."""
    x = features.ready()
    mean = np.mean([net.predict(x) for net in networks], axis=0, dtype=np.float64)
    if target.classes:
        return as_probabilities(np.asarray(mean))
    return np.asarray(target.scale * mean + features.baseline(target)[:, None])


def target_outcome(target: Target, outputs: Array, actual: Array | None) -> Outcome:
    """Outputs beside the target's values, if there are any."""
    if not target.classes:
        return Outcome(target.name, outputs[:, 0], actual)
    numbers = None if actual is None else actual.astype(np.int64)
    return Outcome.of_classifier(target.classes, outputs, numbers, target.name)


class _Saved(Settings):
    names: list[str]
    columns: list[Column] = Field(min_length=1)
    left_out: dict[str, str]
    targets: list[Target] = Field(min_length=1)
    networks: list[list[Document]]
    notes: Document


class TableModel:
    """Made by `nunn.fit_table`. Its methods take a DataFrame, a mapping of columns, a list of
    mappings, or rows in the order of `names`. A mapping of single values is one row."""

    def __init__(
        self,
        names: list[str],
        columns: list[Column],
        left_out: dict[str, str],
        targets: list[Target],
        networks: list[list[MlpMatrixNN]],
    ) -> None:
        self.names, self.columns, self.left_out = names, columns, left_out
        self.targets, self.networks = targets, networks
        self.notes: Document = {}

    def predict(self, data: Any) -> Array:
        """[rows, outputs]: for each target, its value or the probability of each class."""
        features = Features.of(self.columns, as_table(data, self.names))
        outputs = np.hstack(
            [
                target_outputs(*pair, features)
                for pair in zip(self.targets, self.networks, strict=True)
            ]
        )
        return outputs.reshape(-1) if _is_one_row(data) else outputs

    def classify(self, data: Any) -> Any:
        """The likeliest label of each row."""
        if len(self.targets) > 1 or not self.targets[0].classes:
            raise ConfigError("classify is for a model with one target of classes: use predict")
        return as_labels(self.targets[0].classes)[self.predict(data).argmax(axis=-1)]

    def evaluate(self, data: Any) -> dict[str, dict[str, Any]]:
        """Each target's scores, on the rows that have it."""
        return {each.name: each.scores() for each in self._outcomes(as_table(data), labelled=True)}

    def jacobian(self, data: Any) -> Array:
        """∂output/∂column in raw units, [rows, outputs, columns]. It is 0 but for numbers."""
        features = Features.of(self.columns, as_table(data, self.names))
        firsts = np.cumsum([0, *(column.width for column in self.columns[:-1])])
        pairs = zip(self.columns, features.values.T, strict=True)
        slopes = np.hstack([column.slopes(values) for column, values in pairs])[:, None]
        per_unit = np.array([(c.kind == "number") / c.scale for c in self.columns])
        parts = []
        for target, networks in zip(self.targets, self.networks, strict=True):
            by_feature = sum(net.jacobian(features[:]) for net in networks) / len(networks)
            trend = np.multiply(target.trend or 0, per_unit * ~np.isnan(features.values))[:, None]
            parts.append(
                target.scale * np.add.reduceat(by_feature * slopes, firsts, axis=2) + trend
            )
        found = np.concatenate(parts, axis=1)
        return np.asarray(found[0]) if _is_one_row(data) else found

    def describe(self) -> list[tuple[str, str]]:
        """What was decided for each column."""
        decided = {column.name: column.describe() for column in self.columns}
        decided |= {name: f"left out: {reason}" for name, reason in self.left_out.items()}
        targets = [(target.name, f"target: {target.describe()}") for target in self.targets]
        return [*targets, *((name, decided.get(name, "")) for name in self.names)]

    def save(self, place: model_file.Place) -> None:
        """Write a model file to a path, atomically, or to an open stream."""
        body = {
            "names": self.names,
            "columns": [column.model_dump() for column in self.columns],
            "left_out": self.left_out,
            "targets": [target.model_dump() for target in self.targets],
            "notes": model_file.checked_notes(self.notes),
            "networks": [[net._document() for net in networks] for networks in self.networks],
        }
        model_file.write_model("TableModel", body, place)

    def __repr__(self) -> str:
        targets = ", ".join(f"{target.name} ({target.describe()})" for target in self.targets)
        return f"<TableModel of {targets} from {len(self.columns)} columns>"

    def _repr_svg_(self) -> str:
        return network_svg(self._sketch())

    def _sketch(self) -> list[Drawn]:
        net, target = self.networks[0][0], self.targets[0]
        inputs = [name for column in self.columns for name in column.feature_names()]
        names = [layer.activation.name for layer in net.layers]
        return sketch(net.get_weights(), names, inputs, target.classes or [target.name])

    def _outcomes(self, table: Table, *, labelled: bool) -> list[Outcome]:
        features, outcomes = Features.of(self.columns, table), []
        for target, networks in zip(self.targets, self.networks, strict=True):
            outputs, actual = target_outputs(target, networks, features), None
            if labelled:
                known = ~np.isnan(values := target.values(table))
                if not known.any():
                    raise DataError(f"column '{target.name}' is empty, so nothing can be scored")
                outputs, actual = outputs[known], values[known]
            outcomes.append(target_outcome(target, outputs, actual))
        return outcomes

    @classmethod
    def _from_document(cls, document: Document, backend: object) -> Self:
        saved = _Saved(**document)
        networks = [
            [MlpMatrixNN._from_document(net, backend) for net in nets] for nets in saved.networks
        ]
        inputs = sum(column.width for column in saved.columns)
        found = [{(net.inputs, net.sizes[-1]) for net in nets} for nets in networks]
        trends = {len(target.trend) for target in saved.targets} - {0, len(saved.columns)}
        if trends or found != [{(inputs, target.width)} for target in saved.targets]:
            raise ModelFileError("its networks do not match its columns")
        model = cls(saved.names, saved.columns, saved.left_out, saved.targets, networks)
        model.notes = saved.notes
        return model


def _is_one_row(data: Any) -> bool:
    if isinstance(data, Mapping):
        return not any(isinstance(value, list | tuple) or np.ndim(value) for value in data.values())
    if isinstance(data, list | tuple):
        return not isinstance(data[0], Mapping | list | tuple | np.ndarray)
    return isinstance(data, np.ndarray) and data.ndim == 1
