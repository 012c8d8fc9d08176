"""The recipe for tables: robust scaling, then the average of networks trained on several folds.

The scaling and the averaging follow RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from nunn.backend import Array
from nunn.models.definition import Definition
from nunn.models.layers import Layer
from nunn.runs.member import FitArguments
from nunn.runs.recipe import Recipe
from nunn.tables.table import CellOptions, Table
from nunn.tables.targets import Target

HIDDEN = (128, 128)
OPTIMIZER: dict[str, Any] = {
    "name": "adamw",
    "learning_rate": 0.01,
    "beta2": 0.95,
    "weight_decay": 0.1,
}
SCHEDULE = {"name": "cosine", "warmup": 0.05}
EPOCHS, LEAST_STEPS, MOST_ROWS_SEEN = 64, 2000, 4_000_000
LEAST_FOLD_ROWS = 4


class TableRecipe(Recipe, CellOptions):
    """`task` is one for all targets, or one for each. `columns` overrides their kinds."""

    task: str | dict[str, str] | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    folds: int = Field(default=5, ge=1, le=100)
    n_jobs: int = -1

    @field_validator("n_jobs")
    @classmethod
    def _check_workers(cls, n_jobs: int) -> int:
        if n_jobs == 0:
            raise ValueError("give a number of workers, or -1 for one a core")
        return n_jobs

    def tasks(self, table: Table, targets: Sequence[str]) -> dict[str, str | None]:
        """The task of each target, under the table's spelling of its name."""
        names = list(map(table.find, targets))
        if not isinstance(self.task, dict):
            return dict.fromkeys(names, self.task)
        given = {table.find(name): task for name, task in self.task.items()}
        return {name: given.get(name) for name in names}

    def definition_for(self, inputs: int, target: Target) -> Definition:
        """The network of each of a target's folds, but for its seed."""
        hidden = [Layer(size, "silu") for size in HIDDEN]
        output = Layer(target.width, "softmax" if target.classes else "linear")
        classes = list(range(target.width)) if target.classes else None
        return self.definition(inputs, [*hidden, output], OPTIMIZER, classes)

    def held_out_rows(self, y: Array, *, stratified: bool) -> list[Array]:
        """For each fold, whether it holds out each row. Classes are spread evenly over them."""
        order = np.random.default_rng(self.seed).permutation(len(y))
        if stratified:
            order = order[np.argsort(y[order], kind="stable")]
        fold_of = np.empty(len(y), int)
        fold_of[order] = np.arange(len(y)) % self.folds
        can_spare = self.folds > 1 and len(y) >= LEAST_FOLD_ROWS * self.folds
        return [(fold_of == fold) & can_spare for fold in range(self.folds)]

    def fit_arguments_for(self, rows: int, *, validates: bool) -> FitArguments:
        """The batch size and the epochs are scaled to the rows."""
        batch_size = self.batch_size or int(np.clip(2 ** np.round(np.log2(rows / 16)), 16, 256))
        batch_count = math.ceil(rows / batch_size)
        enough = min(4 * EPOCHS, LEAST_STEPS // batch_count)
        affordable = min(EPOCHS, MOST_ROWS_SEEN // rows)
        epochs = self.epochs or max(enough, affordable, 4)
        return FitArguments(
            epochs=epochs,
            batch_size=batch_size,
            shuffle=self.shuffle,
            schedule=self.schedule or SCHEDULE,
            patience=(self.patience or epochs) if validates else None,
            target_loss=self.target_loss,
        )
