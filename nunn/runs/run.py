"""A run: an untrained model for some data, the networks that will train it, and its results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from nunn.errors import ConfigError
from nunn.limits import MAX_MODEL_FILE_BYTES
from nunn.models.definition import Definition
from nunn.models.model import Callback
from nunn.models.saved_network import file_bytes
from nunn.notices import Notice
from nunn.runs.checkpoints import Checkpoints, Saved
from nunn.runs.job import FitJob
from nunn.runs.progress import RunProgress
from nunn.runs.review import Review
from nunn.training.history import History

ModelType = TypeVar("ModelType")


Watcher = Callable[[FitJob, History], object]


@dataclass
class Supervision:
    """How a run is watched and saved as it goes. By default it is not."""

    checkpoints: Checkpoints | None = None
    watchers: Sequence[Watcher] = ()  # called after each epoch of each job
    on_finish: Watcher | None = None
    progress: bool | None = False  # one bar for the whole run; None shows it on a terminal


@dataclass(eq=False)  # Dask needs to hash it
class Trainer:
    """Trains a job in whichever thread or process calls it. It holds none of the data."""

    supervision: Supervision
    is_one_of_many: bool
    earlier: dict[str, History] = field(default_factory=dict)  # of jobs that were restored
    finished: dict[str, History] = field(default_factory=dict)
    is_stopping: bool = False  # after Ctrl-C or a failure, the other threads end their epoch

    def __call__(
        self, job: FitJob, watchers: Sequence[Callback] = (), progress: bool | None = False
    ) -> History:
        checkpoints = self.supervision.checkpoints
        if job.name in self.finished:
            return self.finished[job.name]
        callbacks: list[Callback] = [lambda net, history: self.is_stopping, *watchers]
        savers = [checkpoints.saver(job)] if checkpoints else []
        callbacks += [partial(_tell, each, job) for each in self.supervision.watchers]
        history = job.fit(callbacks, savers, self.earlier.get(job.name), progress)
        if history.stopped_by != "callback":
            self.finish(job, history)
        return history

    def finish(self, job: FitJob, history: History) -> None:
        """Note that a job's training has ended."""
        checkpoints, on_finish = self.supervision.checkpoints, self.supervision.on_finish
        self.finished[job.name] = history
        # However quick it was, since many quick jobs add up to a long run.
        if checkpoints and self.is_one_of_many and history.loss:
            checkpoints.save(job, history)
        if on_finish:
            on_finish(job, history)


def _tell(watcher: Watcher, job: FitJob, _: object, history: History) -> None:
    watcher(job, history)


class Run(ABC, Generic[ModelType]):
    """The CLI, `fit_table` and the estimators all build one."""

    model: ModelType
    jobs: list[FitJob]  # before training, those that it starts with; then, those that it kept
    histories: list[History]  # of each job, once it is trained

    def __init__(self) -> None:
        self.notices: list[Notice] = []  # training may add to them
        self.progress = RunProgress()
        self._saved: dict[str, Saved] = {}

    def resume(self, checkpoints: Checkpoints) -> None:
        """Before `train`, read what an earlier run of the same identity had done."""
        self._saved = checkpoints.read()

    def train(self, supervision: Supervision | None = None) -> None:
        """Train every job. After Ctrl-C, `model` is what was learned so far."""
        trainer = Trainer(supervision or Supervision(), is_one_of_many=len(self.jobs) > 1)
        try:
            self.histories = self._train_jobs(trainer)
        finally:
            trainer.is_stopping = True

    def _take_up(self, jobs: Iterable[FitJob], trainer: Trainer) -> None:
        """Bring jobs up to their checkpoints, if the run is resumed."""
        for job in jobs:
            if saved := self._saved.pop(job.name, None):
                job.net.restore(saved.snapshot)
                if job.nested:
                    job.nested.restore(saved.nested_state)
                histories = trainer.finished if saved.history.stopped_by else trainer.earlier
                histories[job.name] = saved.history
                for watcher in trainer.supervision.watchers if saved.history.stopped_by else ():
                    watcher(job, saved.history)

    @abstractmethod
    def _train_jobs(self, trainer: Trainer) -> list[History]:
        """Call the trainer with each job, and finish the model."""

    @abstractmethod
    def fingerprint(self) -> int:
        """Of the data, so that a checkpoint is not resumed on other rows."""

    @abstractmethod
    def reviews(self) -> list[Review]:
        """Of each target, once it is trained."""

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
    """Before any of them is allocated or trained."""
    size = sum(map(file_bytes, definitions))
    if size > MAX_MODEL_FILE_BYTES:
        raise ConfigError(
            f"the model's file could have {size:,} bytes, over the limit of "
            f"{MAX_MODEL_FILE_BYTES:,}: {remedy}"
        )
