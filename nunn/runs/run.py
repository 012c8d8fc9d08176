"""A run: an untrained model for some data, the networks that will train it, and its results."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

from nunn.errors import ConfigError
from nunn.limits import MAX_MODEL_FILE_BYTES
from nunn.models.definition import Definition
from nunn.models.saved_network import file_bytes
from nunn.notices import Notice
from nunn.runs.checkpoints import Checkpoints, Saved
from nunn.runs.job import FitJob
from nunn.runs.progress import RunProgress
from nunn.runs.review import Review
from nunn.runs.runner import Runner
from nunn.runs.trainer import Monitoring, Trainer
from nunn.scratch import ScratchFile
from nunn.training.history import History

ModelType = TypeVar("ModelType")


class Run(ABC, Generic[ModelType]):
    """The training of one model. The CLI, `fit_table` and the estimators all build one."""

    model: ModelType
    jobs: list[FitJob]  # before training, the first ones; afterwards, those that the model kept
    histories: list[History]  # of each kept job
    n_jobs = 1  # the number of workers
    has_many_jobs = False
    files: Sequence[ScratchFile] = ()  # that its jobs read

    def __init__(self) -> None:
        self.notices: list[Notice] = []  # training may add to them
        self.progress = RunProgress()
        self._saved: dict[str, Saved] = {}

    def resume(self, checkpoints: Checkpoints) -> None:
        """Before `train`, read what an earlier run with the same settings and data had done."""
        self._saved = checkpoints.read()

    def train(self, monitoring: Monitoring | None = None, client: Any = None) -> None:
        """Train the model, on a Dask cluster if `client` is one's. After Ctrl-C, `model` holds
        what was learned so far."""
        trainer = Trainer(monitoring or Monitoring(), self.has_many_jobs)
        try:
            self._train(
                Runner(trainer, self.n_jobs, self.progress, self._saved, self.files, client)
            )
        finally:
            trainer.is_stopping = True
        self.histories = [job.history_in(trainer.finished) for job in self.jobs]

    @abstractmethod
    def _train(self, runner: Runner) -> None:
        """Fit the jobs, and finish the model."""

    @abstractmethod
    def fingerprint(self) -> int:
        """A checksum of the data, so that a checkpoint is not resumed on other rows."""

    @abstractmethod
    def reviews(self) -> list[Review]:
        """The scores and the diagnosis of each target, after training."""

    @abstractmethod
    def predict_some(self, model: ModelType) -> bytes:
        """A model's outputs for a few of the rows."""

    def importances(self) -> dict[str, dict[str, float]]:
        """For each target, the loss that each column adds when it is shuffled."""
        return {}

    def summary(self) -> dict[str, Any]:
        """How the first job was trained, for the model's notes."""
        first, history = self.jobs[0], self.histories[0]
        refined = {}
        if first.refinement:
            refined["refine"] = first.refinement.model_dump(exclude_none=True)
        return {
            "rows": len(first.training().y),
            "epochs": first.arguments.epochs,
            "batch_size": first.arguments.batch_size,
            "schedule": first.arguments.schedule,
            **refined,
            "stopped_by": history.stopped_by,
            "final_loss": history.loss[history.kept_epoch - 1],
        }


def refuse_oversized(definitions: Iterable[Definition], remedy: str) -> None:
    """Raise an error if the networks would not fit in a model file."""
    size = sum(map(file_bytes, definitions))
    if size > MAX_MODEL_FILE_BYTES:
        raise ConfigError(
            f"the model's file could have {size:,} bytes, over the limit of "
            f"{MAX_MODEL_FILE_BYTES:,}: {remedy}"
        )
