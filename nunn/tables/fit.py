"""Training on a table. `TableRun.fit` is the whole procedure."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product, zip_longest
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nunn.data.dataset import row_weights
from nunn.errors import ConfigError
from nunn.models.definition import Definition
from nunn.notices import Notice, warn_of
from nunn.runs.job import FitJob
from nunn.runs.review import Review
from nunn.runs.run import Run, refuse_oversized
from nunn.runs.runner import Runner, divergences
from nunn.runs.trainer import Monitoring
from nunn.settings import passes_keywords, require_type
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.config import TableConfig
from nunn.tables.data import DUPLICATE_ROWS
from nunn.tables.ensemble.bagging import Bags
from nunn.tables.ensemble.distillation import Distillation, students_within
from nunn.tables.ensemble.duplicate_rows import DUPLICATES_NOTICE, DuplicateRows
from nunn.tables.ensemble.feature_screening import with_generated_features
from nunn.tables.ensemble.first_model import first_model_jobs, without_long_if_noisy
from nunn.tables.ensemble.multi_target import first_bags, share_networks
from nunn.tables.ensemble.objective import check_metric
from nunn.tables.ensemble.saved_bags import FROZEN_NOTICE, SavedBag, saved_bags
from nunn.tables.ensemble.selection import (
    BaggedEnsemble,
    best_so_far,
    ensemble_of,
    has_choice,
    prune,
    screening_jobs,
    select_ensemble,
)
from nunn.tables.evaluation.record import TrainingRecord
from nunn.tables.evaluation.scoring import Evaluation, SelectedEnsemble
from nunn.tables.io.dask_frames import current_client, dask_blocks, is_dask_frame
from nunn.tables.io.files import FileOptions, large_blocks
from nunn.tables.io.objects import as_table
from nunn.tables.io.spilled import SpilledTable, join_or_spill
from nunn.tables.io.table import Table
from nunn.tables.model import TableModel, Unfinished
from nunn.tables.preparation.large_tables import prepare_large
from nunn.tables.preparation.prepare import Prepared, prepare
from nunn.training.history import History

# Shares of what is left of the progress bar, in a fit with distillation.
TEACHERS_SHARE, STUDENT_TRIALS_SHARE = 0.5, 0.4


class TableRun(Run[TableModel]):
    """The training of a table model. `fit_table`, the estimators and `nunn train` build one."""

    has_many_jobs = True
    evaluation: Evaluation  # once training has started

    def __init__(self, prepared: Prepared) -> None:
        super().__init__()
        self.prepared = prepared
        self.config, self.data, start = prepared.config, prepared.data, prepared.start
        self.n_jobs = self.config.n_jobs
        self.files = [] if self.data.stored is None else [self.data.stored.file]
        self.model = TableModel(self.data.schema, [])
        self.target_groups: list[Bags]
        """The bags of each target, or of each group of targets that share their networks."""
        if start:
            self.model.notes = dict(start.notes)
            self.target_groups = [
                saved_bags(each, self.data, self.config) for each in start.ensembles
            ]
        else:
            self.target_groups = first_bags(self.data, self.config)
        self.selected: Sequence[SelectedEnsemble] = []
        self._distillations: list[Distillation] = []
        self._finished: Mapping[str, History] = {}
        for bags in self.target_groups if self.config.max_parameters else ():
            students_within(self._student_budget, bags[0])  # so that too few are refused now
        check_metric([bags[0] for bags in self.target_groups])
        _refuse_oversized([bags[:1] for bags in self.target_groups])
        self.jobs = [bags[0].job(0) for bags in self.target_groups]
        self.notices += [*prepared.notices, *self._ignored_settings()]
        if any(
            isinstance(bag, SavedBag) and bag.is_frozen
            for bags in self.target_groups
            for bag in bags
        ):
            self.notices.append(FROZEN_NOTICE)
        self._keep(TrainingRecord())

    def fit(self, runner: Runner) -> None:
        """Train, select and score the ensembles. No decision depends on timing."""
        data, prepared = self.data, self.prepared
        self.target_groups = share_networks(self.target_groups, data, self.config, runner)
        _refuse_oversized(self.target_groups)

        # The first candidate shows how noisy a target is, and what features must explain.
        first = [job for bags in self.target_groups for job in first_model_jobs(bags)]
        runner.fit(first, self._share_of(first))
        self.target_groups = list(map(without_long_if_noisy, self.target_groups))
        self.target_groups = list(map(with_generated_features, self.target_groups))

        # Try every candidate on the first folds, and drop those that add nothing.
        screening = [job for bags in self.target_groups for job in screening_jobs(bags)]
        runner.fit(screening, self._share_of(screening))
        self.target_groups = [prune(bags) for bags in self.target_groups]

        # Train the others on all the folds. The holdouts train beside them, so no core is idle.
        self.evaluation = Evaluation(
            data, prepared.validation, prepared.high_cardinality, self.target_groups
        )
        jobs: list[FitJob] = [
            job for bags in self.target_groups for bag in bags for job in bag.jobs()
        ]
        jobs += [job for holdout in self.evaluation.holdouts for job in holdout.jobs]
        runner.fit(jobs, TEACHERS_SHARE if self.config.max_parameters else 1)

        ensembles = [select_ensemble(bags) for bags in self.target_groups]
        for each in () if self.config.max_parameters else ensembles:
            each.ensemble.duplicates = self._duplicates_for(each)
        self.selected = self._distil(ensembles, runner) if self.config.max_parameters else ensembles
        self.jobs = [job for each in self.selected for job in each.jobs]
        self.model.ensembles = [each.ensemble for each in self.selected]
        self.evaluation.score(self.selected, self.model.outputs)

    def _share_of(self, jobs: Sequence[FitJob]) -> float:
        """Their share of the progress bar."""
        return len(jobs) / len(_definitions(self.target_groups))

    def _duplicates_for(self, selected: BaggedEnsemble) -> DuplicateRows | None:
        """An ensemble's table of duplicate rows, if one helps. A warm start adds to its own."""
        folds, start = selected.folds, self.prepared.start
        if start:
            [saved] = [each.duplicates for each in start.ensembles if each.targets == folds.targets]
            return saved and saved.updated(folds.labelled)
        has_all_out_of_fold = folds.holds_rows_out and folds.scored.all()
        if DUPLICATE_ROWS not in self.data.group_reasons or not has_all_out_of_fold:
            return None
        features, loss = folds.features_of(folds.scored), selected.bags[0].loss_on(folds.scored)
        return DuplicateRows.fit(features, selected.out_of_fold.outputs, loss)

    def _distil(self, teachers: list[BaggedEnsemble], runner: Runner) -> list[Distillation]:
        """Train a student of each ensemble, and then more students that only serve to score it."""
        distillations = [Distillation(each, self.data, self._student_budget) for each in teachers]
        self._distillations = distillations
        trials = [job for each in distillations for job in each.trials.values()]
        runner.fit(trials, STUDENT_TRIALS_SHARE)

        students = {}
        for distillation, holdout in product(distillations, self.evaluation.holdouts):
            if holdout.bags is distillation.teacher.bags:
                name, data, masks = holdout.split
                rows = masks.train[distillation.folds.is_known]
                student = distillation.another_student(name, holdout.ensemble, data, rows)
                students[student] = distillation, holdout
        runner.fit([*(job for each in distillations for job in each.fold_students), *students])
        for student, (distillation, holdout) in students.items():
            holdout.ensemble = distillation.as_ensemble(student)
        return distillations

    def _train(self, runner: Runner) -> None:
        self._finished = runner.finished
        try:
            with self.progress.shown(runner.trainer.monitoring.progress):
                self.fit(runner)
        except KeyboardInterrupt:
            runner.trainer.is_stopping = True
            if not self.model.ensembles:
                self._keep_finished_jobs()
            raise
        self.notices += [*divergences(runner.finished), *self.evaluation.notices()]
        if any(ensemble.duplicates for ensemble in self.model.ensembles):
            self.notices.append(DUPLICATES_NOTICE)
        self._keep(self.evaluation.record())
        for job in self.jobs:
            job.net.forget_moments()

    def _keep_finished_jobs(self) -> None:
        """After Ctrl-C, make the model from what was learned so far."""
        ensembles = []
        unfinished: dict[str, Unfinished] = {}
        for bags, distillation in zip_longest(self.target_groups, self._distillations):
            all_jobs = [job for bag in bags for job in bag.jobs()]
            if distillation and self._have_finished(distillation.trials.values()):
                ensembles.append(distillation.ensemble)
            elif self._have_finished(all_jobs) and not self.config.max_parameters:
                ensembles.append(select_ensemble(bags).ensemble)
            else:
                started = best_so_far(bags, self._finished)
                ensembles.append(ensemble_of(bags[0], started or {bags[0].job(0): 1}))
                for target in bags[0].targets:
                    unfinished[target.name] = "partly trained" if started else "untrained"
        # The model changes only now, so that a second Ctrl-C cannot leave half of one.
        self.model.unfinished, self.model.ensembles = unfinished, ensembles

    def _have_finished(self, jobs: Iterable[FitJob]) -> bool:
        return all(job.name in self._finished for job in jobs)

    def start_untrained(self) -> None:
        """In place of `train`: give the model untrained networks of the first candidate."""
        for first, *_ in self.target_groups:
            self.model.ensembles.append(ensemble_of(first, dict.fromkeys(first.jobs(), 1)))

    @property
    def _student_budget(self) -> int:
        return (self.config.max_parameters or 0) // len(self.target_groups)

    def _ignored_settings(self) -> Iterator[Notice]:
        config = self.config
        if len(self.target_groups[0]) > 1 and has_choice(self.target_groups[0]):
            return
        if config.effort and config.describes_network:
            yield Notice("effort is ignored, since the settings describe one network", False)
        elif not self.target_groups[0][0].folds.holds_rows_out:
            if config.effort:
                yield Notice("effort is ignored, since no rows are held out", False)
            if config.metric:
                yield Notice("metric is ignored, since no rows are held out")
            if len(config.candidates or ()) > 1:
                yield Notice("Only the first candidate is trained, since no rows are held out")

    def _keep(self, record: TrainingRecord) -> None:
        texts = [notice.text for notice in self.notices]
        self.model.record = record.changed(notices=texts, past=self.prepared.kept_settings)

    def reviews(self) -> list[Review]:
        return self.evaluation.reviews(self._finished)

    def importances(self) -> dict[str, dict[str, float]]:
        return self.evaluation.importances()

    def describe_ensembles(self) -> list[str]:
        """What was kept for each group of targets that had several candidates, or a student."""
        return [
            f"for {bags[0].labels.target:.60}: {words}"
            for bags, selected in zip(self.target_groups, self.selected, strict=True)
            if (words := selected.describe())
        ]

    def summary(self) -> dict[str, Any]:
        stored = self.data.stored
        summary = super().summary() | {"rows": len(self.data.targets if stored is None else stored)}
        if words := "; ".join(self.describe_ensembles()):
            summary["ensemble"] = words
        return summary

    def fingerprint(self) -> int:
        data, start = self.data, self.prepared.start
        arrays = [data.features.values, data.targets, data.structure.groups]
        if data.structure.times is not None:
            arrays.append(data.structure.times)
        if start:
            arrays += [net.network().parameters for own in start.networks for net in own]
        checksum = 0 if data.stored is None else data.stored.checksum
        for array in arrays:
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        return checksum

    def predict_some(self, model: TableModel) -> bytes:
        features, _ = SchemaReader(model.schema, labelled=False).read(self.prepared.some_rows)
        return np.hstack(model.outputs(features)).tobytes()


def _definitions(groups: list[Bags]) -> list[Definition]:
    """The definition of every network that the model could have."""
    return [bag.definition for bags in groups for bag in bags for _ in bag.folds.numbers]


def _refuse_oversized(groups: list[Bags]) -> None:
    remedy = "use fewer folds, targets or columns, less effort or smaller layers"
    refuse_oversized(_definitions(groups), remedy)


@passes_keywords(TableConfig.model_fields)
def fit_table(
    data: Any,
    target: str | Sequence[str] | None = None,
    *,
    sample_weight: Any = None,
    validation: Any = None,
    from_model: TableModel | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> TableModel:
    """Train an ensemble on a data frame, a mapping of columns, a list of mappings or a file.

    A file, a folder of Parquet files or a Dask data frame may be larger than memory.
    `target` names one column or several, and `settings` are the keys of a config file.
    `validation` is a share of the rows, or a second table, to take the model's `scores` on. With
    `from_model`, a copy of that model trains further (a warm start), on the same targets.
    """
    config = TableConfig(**settings)
    if from_model is not None:
        require_type("from_model", from_model, TableModel, "a table model, as nunn.load gives")
    needs_memory = sample_weight is not None or from_model is not None or bool(config.refine)
    source = _read(data, config, from_model, needs_memory=needs_memory)
    table = source.sample if isinstance(source, SpilledTable) else source
    names: Any = [target] if isinstance(target, str | int) else target
    if from_model is not None:
        names = names or [each.name for each in from_model.targets]
    if not isinstance(names, list | tuple) or not 0 < len(names) < len(table.columns):
        raise ConfigError(
            "target names the column to predict, or lists several. For separate x and y, "
            "use nunn.estimators"
        )
    weights = None if sample_weight is None else row_weights(np.asarray(sample_weight), len(table))
    names, held_out = list(map(str, names)), _as_validation(validation)
    if isinstance(source, SpilledTable):
        prepared = prepare_large(source, names, config, held_out)
    else:
        prepared = prepare(
            table, names, config, weights=weights, validation=held_out, start=from_model
        )
    run = TableRun(prepared)
    run.train(Monitoring(progress=progress), current_client() if is_dask_frame(data) else None)
    warn_of(run.notices)
    return run.model


def _read(
    data: Any, config: TableConfig, start: TableModel | None, *, needs_memory: bool
) -> Table | SpilledTable:
    if isinstance(data, str | PathLike):
        options = FileOptions(decimal=config.decimal, gaps=config.gaps)
        blocks = large_blocks(Path(data), options, start.schema.expected() if start else None)
    elif is_dask_frame(data):
        blocks = dask_blocks(data)
    else:
        return as_table(data)
    return join_or_spill(blocks, needs_memory=needs_memory)


def _as_validation(validation: Any) -> float | Table | None:
    if validation is None:
        return None
    is_pair = isinstance(validation, tuple) and len(validation) == 2
    if is_pair or (isinstance(validation, Real) and not 0 <= float(validation) < 1):
        raise ConfigError(
            "validation must be a share from 0 to below 1, or one table that has the target, "
            f"not {validation!r:.60}"
        )
    return float(validation) if isinstance(validation, Real) else as_table(validation)
