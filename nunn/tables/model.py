"""A model that takes a raw table: its schema, and an ensemble of networks for each target."""

from numbers import Real
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from pydantic import Field

from nunn.backend import Array, Predictor
from nunn.data.labels import as_labels
from nunn.drawing.network_svg import network_svg
from nunn.drawing.sketch import DrawnLayer, sketch
from nunn.errors import ConfigError, DataError, ModelFileError
from nunn.graph.graph import Graph
from nunn.models import model_file
from nunn.models.custom_classes import custom_classes, register_classes
from nunn.models.matrix import MlpMatrixNN
from nunn.models.migration import migrated
from nunn.models.outcome import Outcome
from nunn.models.scores import Scores
from nunn.models.snapshot import Document
from nunn.notices import warn, warn_of
from nunn.plugins.selection import BackendChoice
from nunn.reports.findings import Finding
from nunn.settings import Settings, checks_keywords
from nunn.tables.columns.column import Column
from nunn.tables.columns.features import Features, blocks
from nunn.tables.columns.quick_reader import QuickReader
from nunn.tables.columns.saving import schema_document, schema_from_document
from nunn.tables.columns.schema import Schema, SchemaReader
from nunn.tables.columns.targets import Target
from nunn.tables.ensemble.saving import SavedEnsemble, ensembles_document, load_ensembles
from nunn.tables.ensemble.weighted import WeightedEnsemble, by_target
from nunn.tables.evaluation.importance import permutation_importances, ranked
from nunn.tables.evaluation.leakage import leaks
from nunn.tables.evaluation.record import TrainingRecord
from nunn.tables.evaluation.timeline import timeline
from nunn.tables.forward import compile_predictor, prediction_graph
from nunn.tables.io.dask_frames import is_dask_frame, predict_by_partition
from nunn.tables.io.objects import as_rows
from nunn.threads import map_in_threads

Unfinished = Literal["untrained", "partly trained"]


class Explanation(NamedTuple):
    """One target's permutation importances, and any leakage that was found."""

    importances: dict[str, float]  # by column, the most important first
    findings: list[Finding]


class _Compiled(NamedTuple):
    """The forward pass, which holds for as long as the model stays as it is."""

    parts: list[object]  # that it was made from
    graph: Graph
    predictor: Predictor | None


class _Saved(Settings):
    table_schema: Document = Field(alias="schema")
    networks: list[list[Document]]
    ensembles: list[SavedEnsemble] = Field(alias="blends")
    notes: Document
    record: TrainingRecord = Field(default_factory=TrainingRecord)
    unfinished: dict[str, Unfinished] = Field(default_factory=dict)


class TableModel:
    """A schema and its ensembles, as `nunn.fit_table` returns them.

    Its methods take a data frame, a mapping of columns, a list of mappings, or rows in the order of
    `names`. A Series or a mapping of single values is one row.
    """

    def __init__(self, schema: Schema, ensembles: list[WeightedEnsemble]) -> None:
        self.schema = schema
        self.ensembles = ensembles
        self.notes: Document = {}
        self.record = TrainingRecord()
        self.unfinished: dict[str, Unfinished] = {}
        """The targets whose training Ctrl-C cut short."""
        self._compiled: _Compiled | None = None
        self._reader: QuickReader | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Its model file's document, so that a later release can open the pickle."""
        networks = [net for nets in self.networks for net in nets]
        column_types = [column.type for column in self.columns]
        return {
            "document": model_file.with_header("TableModel", self._body(optimizer_state=True)),
            "backend": networks[0].backend_to_pickle() if networks else None,
            "classes": custom_classes((net.definition for net in networks), column_types),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "document" not in state:
            raise ModelFileError("release 0.2.0 pickled it: use that to save it as a model file")
        register_classes(state["classes"])
        _, body = migrated(*model_file.split_header(state["document"]))
        self.__dict__ = vars(self.from_document(body, state["backend"]))

    @property
    def names(self) -> list[str]:
        """Every column of the training table but the targets."""
        return self.schema.names

    @property
    def columns(self) -> list[Column]:
        """The inputs."""
        return self.schema.columns

    @property
    def left_out(self) -> dict[str, str]:
        """The reason for each column that is not an input."""
        return self.schema.left_out

    @property
    def targets(self) -> list[Target]:
        """What it predicts."""
        return self.schema.targets

    @property
    def networks(self) -> list[list[MlpMatrixNN]]:
        """The networks of each ensemble."""
        return [ensemble.networks for ensemble in self.ensembles]

    @property
    def scores(self) -> dict[str, Scores]:
        """By target, the scores on rows that training held out, with the keys of `evaluate`."""
        return {name: each.scores for name, each in self.record.held_out.items()}

    @property
    def known_scores(self) -> dict[str, Scores]:
        """By target, the scores for known levels, if `scores` is for new levels of a column."""
        return {name: each.scores for name, each in self.record.known.items()}

    @property
    def notices(self) -> list[str]:
        """What training dropped, converted or found suspect."""
        return list(self.record.notices)

    @property
    def latest_scores(self) -> dict[str, Scores]:
        """By target, the scores of a backtest, if a date is an input and `time` is not set."""
        return {name: each.scores for name, each in self.record.latest.items()}

    @checks_keywords
    def predict(self, data: Any) -> Array:
        """Each target's value or the probabilities of its classes, [rows, outputs]."""
        if is_dask_frame(data):
            return predict_by_partition(data, self)
        features, _, is_row = self.read(data, labelled=False)
        outputs = self._all_outputs(features)
        return outputs.reshape(-1) if is_row else outputs

    @checks_keywords
    def predict_interval(self, data: Any, level: float = 0.9) -> tuple[Array, Array]:
        """The low and high ends, each [rows, regression targets], for `level` of new rows."""
        features, _, is_row = self.read(data, labelled=False)
        by_name = self.intervals(features, self.outcomes(features), level)
        low, high = np.stack(list(by_name.values()), axis=-1)
        return (low[0], high[0]) if is_row else (low, high)

    def intervals(
        self, features: Features, outcomes: list[Outcome], level: float
    ) -> dict[str, Array]:
        """By the name of each regression target, its interval's ends: [2, rows]."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ConfigError(f"level must be between 0 and 1, as 0.9 is, not {level!r:.60}")
        if all(target.classes for target in self.targets):
            raise ConfigError("intervals need a regression target: use the class probabilities")
        return {
            target.name: self.record.interval(target, features, each.predicted, level)
            for target, each in zip(self.targets, outcomes, strict=True)
            if not target.classes
        }

    @checks_keywords
    def classify(self, data: Any) -> Any:
        """The likeliest label of each row."""
        if len(self.targets) > 1 or not self.targets[0].classes:
            raise ConfigError(
                "classify is for a model with one classification target: use predict, or train "
                "with task='classification'"
            )
        return as_labels(self.targets[0].classes)[self.predict(data).argmax(axis=-1)]

    @checks_keywords
    def evaluate(self, data: Any) -> dict[str, Scores]:
        """Each target's scores, on the rows that have it."""
        features, actual, _ = self.read(data, labelled=True)
        return {outcome.name: outcome.scores for outcome in self.outcomes(features, actual)}

    @checks_keywords
    def importances(self, data: Any) -> dict[str, dict[str, float]]:
        """For each target, the RMSE or other loss that each column adds when it is shuffled.

        It warns of a column that leaks a target.
        """
        features, actual, _ = self.read(data, labelled=True)
        explanations = self.explain(features, actual)
        for finding in (each for own in explanations.values() for each in own.findings):
            warn(str(finding))
        return {name: own.importances for name, own in explanations.items()}

    def explain(self, features: Features, actual: Array) -> dict[str, Explanation]:
        """The explanation of each target, by name. `actual` is [rows, targets]."""
        self.refuse_empty(actual)
        if len(actual) < 2:
            raise DataError("one row cannot be shuffled: give more, and best a few hundred")
        losses: dict[int, Array] = {}
        for ensemble in self.ensembles:
            own = permutation_importances(self.schema, ensemble, features, actual)
            losses |= dict(zip(ensemble.targets, own, strict=True))
        line = timeline(features, self.record.past.settings.get("time"))
        times = line.times if line else None
        return {
            target.name: Explanation(
                ranked(self.schema, losses[k]),
                list(leaks(target, features, actual[:, k], times)),
            )
            for k, target in enumerate(self.targets)
        }

    def outputs(self, features: Features) -> list[Array]:
        """Each target's outputs, [rows, its width]."""
        return self.schema.by_target(self._all_outputs(features))

    def _forward_pass(self) -> _Compiled:
        parts: list[object] = [*self.targets]
        for ensemble in self.ensembles:
            parts += [*ensemble.weights, *ensemble.distinct_generated, id(ensemble.duplicates)]
            parts += [net.revision for net in ensemble.networks]
        compiled = self._compiled
        if compiled is None or compiled.parts != parts:
            graph = prediction_graph(self.schema, self.ensembles)
            predictor = compile_predictor(graph, self.ensembles[0].networks[0].backend)
            compiled = self._compiled = _Compiled(parts, graph, predictor)
        return compiled

    def _quick_reader(self) -> QuickReader:
        self._reader = self._reader or QuickReader(self.schema)
        return self._reader

    def _all_outputs(self, features: Features) -> Array:
        _, graph, predictor = self._forward_pass()
        if predictor:
            return predictor(features.values)
        by_block = map_in_threads(lambda rows: graph.run(features.values[rows]), blocks(features))
        return np.concatenate(list(by_block))

    def outcomes(self, features: Features, actual: Array | None = None) -> list[Outcome]:
        """Each target's predictions. With `actual`, [rows, targets], only where it has a value."""
        if actual is not None:
            self.refuse_empty(actual)
        return self.schema.outcomes(self._all_outputs(features), actual)

    @checks_keywords
    def jacobian(self, data: Any) -> Array:
        """∂output/∂column in raw units, [rows, outputs, columns], for numbers and durations."""
        features, _, is_row = self.read(data, labelled=False)
        # On the way, each ramp and each level has a number for every row.
        pieces = sum(features.encoder.ramps) + sum(features.encoder.levels)
        parts = (self._jacobian(features.take(rows)) for rows in blocks(features, pieces))
        found = np.concatenate(list(parts))
        return np.asarray(found[0]) if is_row else found

    def describe(self) -> list[tuple[str, str]]:
        """What was decided for each column."""
        decided = {column.name: column.describe() for column in self.columns}
        decided |= {name: f"left out: {reason}" for name, reason in self.left_out.items()}
        targets = {target.name: f"target: {target.describe()}" for target in self.targets}
        for name in targets.keys() & self.unfinished:
            targets[name] += f", {self.unfinished[name]}"
        return [*targets.items(), *((name, decided.get(name, "")) for name in self.names)]

    def describe_unfinished(self) -> str:
        """Which targets an interrupted run left untrained, and which partly trained."""
        sentences = []
        for progress in get_args(Unfinished):
            if names := [name for name, own in self.unfinished.items() if own == progress]:
                count = f"{len(names)} of {len(self.targets)}"
                sentences.append(f"Targets {progress} ({count}): {', '.join(names)}.")
        return " ".join(sentences)

    def warn_if_unfinished(self) -> None:
        """Warn after an interrupted fit, since an untrained target's predictions look real."""
        if self.unfinished:
            warn(f"its training was interrupted. {self.describe_unfinished()}")

    @checks_keywords
    def save(self, place: model_file.Place, *, optimizer_state: bool = True) -> None:
        """Write a model file to a path, atomically, or to an open stream."""
        model_file.write_model("TableModel", self._body(optimizer_state=optimizer_state), place)

    def _body(self, *, optimizer_state: bool) -> Document:
        body = {
            "schema": schema_document(self.schema),
            "notes": model_file.checked_notes(self.notes),
        }
        if self.record != TrainingRecord():
            body["record"] = self.record.model_dump()
        if self.unfinished:
            body["unfinished"] = self.unfinished
        return body | ensembles_document(self.ensembles, optimizer_state=optimizer_state)

    @classmethod
    def from_document(cls, document: Document, backend: BackendChoice) -> Self:
        """The model in the body of a model file."""
        saved = _Saved(**document)
        schema = schema_from_document(saved.table_schema)
        ensembles = load_ensembles(saved.ensembles, saved.networks, schema, backend)
        for ensemble in ensembles:
            for number in ensemble.targets:
                schema.targets[number] = schema.targets[number].with_loss(ensemble.networks[0].loss)
        model = cls(schema, ensembles)
        model.notes = saved.notes
        model.record = saved.record
        model.unfinished = saved.unfinished
        return model

    def sketch(self) -> list[DrawnLayer]:
        """What a drawing shows of its first network."""
        ensemble = self.ensembles[0]
        targets = [self.targets[number] for number in ensemble.targets]
        outputs = targets[0].classes or [target.name for target in targets]
        encoder = (ensemble.generated[0] or self.schema).encoder
        return sketch(ensemble.networks[0].network(), encoder.names, outputs)

    def __repr__(self) -> str:
        targets = ", ".join(f"{target.name} ({target.describe()})" for target in self.targets)
        columns = f"{len(self.columns)} column{'' if len(self.columns) == 1 else 's'}"
        return f"<TableModel of {targets} from {columns}>"

    def _repr_svg_(self) -> str:
        return network_svg(self.sketch())

    def read(self, data: Any, *, labelled: bool) -> tuple[Features, Array, bool]:
        """The inputs, the targets if they are wanted, and whether `data` is a single row."""
        if not labelled and (found := self._quick_reader().read(data)):
            values, is_row = found
            self.warn_if_unfinished()
            return Features(self.schema.encoder, values), values[:, :0], is_row
        variables = [*self.columns, *(self.targets if labelled else [])]
        list_names = [each.name for each in self.columns if not each.type.has_separate_parts]
        table, is_row = as_rows(data, [variable.name for variable in variables], list_names)
        reader = SchemaReader(self.schema, labelled=labelled)
        features, actual = reader.read(table)
        warn_of(reader.notices())
        self.warn_if_unfinished()
        return features, actual, is_row

    def refuse_empty(self, actual: Array) -> None:
        """Raise an error if a target has no value in [rows, targets]."""
        for target, values in zip(self.targets, actual.T, strict=True):
            if np.isnan(values).all():
                raise DataError(f"column '{target.name}' is empty, so nothing can be scored")

    def _jacobian(self, features: Features) -> Array:
        slopes = {}
        for ensemble in self.ensembles:
            means = by_target(ensemble.targets, ensemble.outputs(features))
            for number, own in by_target(ensemble.targets, ensemble.jacobian(features)).items():
                slopes[number] = self.targets[number].slopes(own, means[number], features)
        return np.concatenate([slopes[number] for number in sorted(slopes)], axis=1)
