"""Training on a table."""

import warnings
import zlib
from pathlib import Path
from typing import Any

from nunn.cli.checkpoint import Checkpoints
from nunn.cli.config import TrainConfig
from nunn.cli.job import Job
from nunn.cli.terminal import columns, note
from nunn.errors import ConfigError
from nunn.models.model import Callback
from nunn.models.outcome import Outcome
from nunn.reports.diagnosis import Diagnosis, Finding
from nunn.runs.recipe import hold_out
from nunn.tables.schema import SchemaReader
from nunn.tables.sources.files import read_whole
from nunn.tables.target_values import TREND_FIT
from nunn.tables.training import Fold, TableTraining, Trained
from nunn.training.history import History


class TableJob(Job):
    """Several networks for each target."""

    def __init__(self, config: TrainConfig, file: Path) -> None:
        config.refuse({"augment"}, "a table")
        table, held_out = read_whole(file, config), None
        if not config.target:
            raise ConfigError(
                "name the column to predict with --target. Choose from: "
                f"{', '.join(table.columns):.400}"
            )
        if config.validation:
            table, held_out = map(table.take, hold_out(len(table), config.validation, config.seed))
        targets = [config.target] if isinstance(config.target, str) else config.target
        self.training = TableTraining(table, targets, config)
        self.model, fold = self.training.model, self.training.folds[0]
        self.some = table.take(slice(256))
        self.first, self.arguments = fold.net, fold.arguments()
        self.fingerprint = zlib.crc32(
            fold.features.values.tobytes() + b"".join(f.y.tobytes() for f in self.training.folds)
        )
        note(columns([("column", "read as"), *self.model.describe()]) + "\n")
        for name, count in self.training.unlabelled.items():
            if count:
                note(f"Dropped {count:,} of {len(table):,} rows, which have no {name}")
        self.held_out = None
        if held_out is not None:  # read now, so that a bad cell is refused before the work
            reader = SchemaReader(self.model.schema, labelled=True)
            self.held_out = reader.read(held_out)
            for remark in reader.notes(["far", "missed"]):
                note(f"Among the validation rows, {remark}")

    def train(self, checkpoints: Checkpoints, watchers: list[Callback]) -> History:
        folds = self.training.folds

        def train_fold(fold: Fold, callbacks: list[Callback]) -> Trained:
            earlier, save = checkpoints.begin(fold.net, fold.name)
            callbacks = [*callbacks, save, *(watchers if fold is folds[0] else [])]
            history = fold.net.fit(**fold.arguments(), callbacks=callbacks, resume=earlier)
            if history.stopped_by != "callback":
                note(
                    f"network {fold.name}  {len(history.loss)} epochs  {sum(history.seconds):.1f} s"
                )
            return fold.net, history

        return self.training.run(train_fold)[0]

    def outcomes(self, *, for_report: bool) -> tuple[str, list[Outcome]]:
        if self.held_out is not None:
            return "the validation rows", self.model.outcomes(*self.held_out)
        held = self.training.folds[0].held.any()
        return (
            "each fold's held-out rows" if held else "the training rows",
            self.training.outcomes(),
        )

    def diagnosis(self, history: History) -> Diagnosis:
        if not (target := self.model.targets[0]).trend:
            return super().diagnosis(history)
        # The networks may be left with nothing but noise, and their curves would say so.
        evidence = f"a straight line explains over {TREND_FIT:.0%} of {target.name}"
        return Diagnosis(Finding("converged", evidence, "The networks only add what it misses"), [])

    def predict_some(self, model: Any) -> bytes:
        with warnings.catch_warnings(action="ignore"):  # of rows that training left out
            return bytes(model.predict(self.some).tobytes())
