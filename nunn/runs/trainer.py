"""Trains one fit job, and reports and saves it as it goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from nunn.models.model import Callback
from nunn.runs.checkpoints import Checkpoints
from nunn.runs.job import FitJob
from nunn.training.history import History

Watcher = Callable[[FitJob, History], object]


@dataclass
class Monitoring:
    """How a run is watched and saved as it goes. By default it is not."""

    checkpoints: Checkpoints | None = None
    watchers: Sequence[Watcher] = ()  # called after each epoch of each job
    on_finish: Watcher | None = None
    progress: bool | None = False  # one bar for the whole run; None shows it on a terminal


@dataclass(eq=False)  # Dask needs to hash it
class Trainer:
    """Trains a job in whichever thread or process calls it. It holds none of the data."""

    monitoring: Monitoring
    is_one_of_many: bool
    earlier: dict[str, History] = field(default_factory=dict)  # of jobs that were restored
    finished: dict[str, History] = field(default_factory=dict)
    is_stopping: bool = False  # after Ctrl-C or a failure, the other threads end their epoch

    def __call__(
        self, job: FitJob, watchers: Sequence[Callback] = (), progress: bool | None = False
    ) -> History:
        checkpoints = self.monitoring.checkpoints
        if job.name in self.finished:
            return self.finished[job.name]
        callbacks: list[Callback] = [lambda net, history: self.is_stopping, *watchers]
        savers = [checkpoints.saver(job)] if checkpoints else []
        callbacks += [partial(_tell, each, job) for each in self.monitoring.watchers]
        history = job.fit(callbacks, savers, self.earlier.get(job.name), progress)
        if history.stopped_by != "callback":
            self.finish(job, history)
        return history

    def finish(self, job: FitJob, history: History) -> None:
        """Note that a job's training has ended."""
        checkpoints, on_finish = self.monitoring.checkpoints, self.monitoring.on_finish
        self.finished[job.name] = history
        # However quick it was, since many quick jobs add up to a long run.
        if checkpoints and self.is_one_of_many and history.loss:
            checkpoints.save(job, history)
        if on_finish:
            on_finish(job, history)


def _tell(watcher: Watcher, job: FitJob, _: object, history: History) -> None:
    watcher(job, history)
