"""Fits batches of jobs in parallel, through joblib or on a Dask cluster."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from nunn.cores import configured_jobs, thread_limit, usable_cores
from nunn.errors import DivergenceError
from nunn.extras import needs_extra
from nunn.models.matrix import MlpMatrixNN
from nunn.models.snapshot import Snapshot
from nunn.notices import Notice
from nunn.runs.checkpoints import Saved
from nunn.runs.job import FitJob
from nunn.runs.nested_stopping import NestedStopping
from nunn.runs.progress import RunProgress
from nunn.runs.snapshots import EpochSnapshots
from nunn.runs.trainer import Trainer
from nunn.scratch import ScratchFile
from nunn.training.history import History

if TYPE_CHECKING:
    from nunn.runs.cluster import Cluster

MAX_DIVERGED_SHARE = 0.2  # of the networks. More than a fold's worth of them calls for a warning.


def worker_count(jobs: int, cores: int) -> int:
    """Enough that no core is idle while the last jobs train.

    Five jobs on two workers take three turns. Three workers that share the two cores take two
    and a half.
    """
    if jobs > cores and jobs % cores:
        return cores + 1
    return cores


def _work(job: FitJob) -> int:
    return job.net.definition.chain.weights_read * job.arguments.epochs


def _train(
    trainer: Trainer, job: FitJob, progress: RunProgress
) -> tuple[History, MlpMatrixNN, NestedStopping | None, EpochSnapshots | None]:
    advance = partial(progress.after_epoch, job.name, job.length)
    start = job.net.snapshot()
    latest = deque([trainer.earlier.get(job.name, History())], maxlen=1)
    try:
        history = trainer(job, [advance, lambda _, so_far: latest.append(so_far)])
    except DivergenceError:
        history = _after_divergence(job, start, latest[0])
        trainer.finish(job, history)
    if job.name in trainer.finished:
        progress.after_job(job.name)
    return history, job.net, job.nested, job.snapshots


def _after_divergence(job: FitJob, start: Snapshot, history: History) -> History:
    """Leave it with its best epoch or, if that is worse than its start, with an empty history."""
    rows = (job.validation or job.training)()
    best = job.net.snapshot()
    best_cost = job.net.cost(*rows)
    job.net.restore(start)
    if history.loss and best_cost <= job.net.cost(*rows):
        job.net.restore(best)
    elif not (job.snapshots and job.snapshots.parameters):
        history, job.nested = History(), None
    history.stopped_by = "divergence"
    return history


def divergences(histories: Mapping[str, History]) -> list[Notice]:
    """A notice if any of these networks diverged. One of many hardly changes the result."""
    names = sorted(name for name, own in histories.items() if own.stopped_by == "divergence")
    text = (
        f"{len(names)} of {len(histories)} networks diverged ({', '.join(names):.100}). Each keeps "
        "its best epoch, or is dropped if it had learned nothing"
    )
    is_warning = len(names) > MAX_DIVERGED_SHARE * len(histories)
    return [Notice(text, is_warning)] if names else []


@contextmanager
def _start_method_left_open() -> Iterator[None]:
    """joblib fixes multiprocessing's start method, after which the host could not choose one."""
    import multiprocessing

    was_open = multiprocessing.get_start_method(allow_none=True) is None
    try:
        yield
    finally:
        if was_open:
            multiprocessing.set_start_method(None, force=True)


@dataclass(eq=False)
class Runner:
    """Fits the jobs of one run. A job that has finished is never fitted again."""

    trainer: Trainer
    n_jobs: int
    progress: RunProgress = field(default_factory=RunProgress)
    saved: dict[str, Saved] = field(default_factory=dict)  # checkpoints to resume, by job name
    files: Sequence[ScratchFile] = ()  # that the jobs read, and that only this process has
    client: Any = None  # of a Dask cluster to fit on, in place of joblib's workers

    @cached_property
    def cluster(self) -> "Cluster | None":
        if self.client is None:
            return None
        from nunn.runs.cluster import Cluster

        return Cluster(self.client, self.files)

    @property
    def finished(self) -> dict[str, History]:
        """The history of each finished job, by name."""
        return self.trainer.finished

    def fit_one(self, job: FitJob) -> None:
        """Fit a run's only job, in this thread and with a progress bar of its own."""
        self._restore(job)
        self.trainer(job, progress=self.trainer.monitoring.progress)

    def fit(self, jobs: Sequence[FitJob], share: float = 1.0) -> None:
        """Fit jobs in parallel. They get `share` of what is left of the progress bar.

        The workers are threads, unless joblib's configuration says otherwise. A job that diverges
        does not stop the others.
        """
        with self.progress.batch(jobs, share):
            for job in jobs:
                self._restore(job)
                if job.name in self.finished:
                    self.progress.after_job(job.name)
            waiting = [job for job in jobs if job.name not in self.finished]
            # The longest come first, so that no core is left alone with one at the end.
            waiting.sort(key=_work, reverse=True)
            calls = [(self.trainer, job, self.progress) for job in waiting]
            results = self.cluster.map(_train, calls) if self.cluster else self._in_joblib(calls)
            for job, (history, *trained) in zip(waiting, results, strict=True):
                # These are copies, if another process trained it.
                job.net, job.nested, job.snapshots = trained
                job.has_failed = not history.loss
                self.finished[job.name] = history

    def _in_joblib(self, calls: list[tuple[Trainer, FitJob, RunProgress]]) -> list[Any]:
        with needs_extra("tables"):
            import joblib
        workers = self._worker_count([job for _, job, _ in calls], joblib.cpu_count())
        # Processes share large arrays through a file. Mode "c" lets each write to its own copy.
        options = {"prefer": "threads", "batch_size": 1, "mmap_mode": "c"}
        require = "sharedmem" if self.files else None
        with _start_method_left_open():
            parallel = joblib.Parallel(workers, require=require, **options)
            return list(parallel(joblib.delayed(_train)(*call) for call in calls))

    def _worker_count(self, jobs: Sequence[FitJob], cores: int) -> int:
        n_jobs = (configured_jobs() or -1) if self.n_jobs == -1 else self.n_jobs
        if n_jobs != -1:
            return n_jobs
        longest_jobs = sum(map(_work, jobs)) // max(map(_work, jobs), default=1)
        workers = worker_count(longest_jobs, min(cores, usable_cores()))
        return int(min(workers, thread_limit()))

    def _restore(self, job: FitJob) -> None:
        """Bring a job up to its checkpoint, if the run is resumed."""
        if not (saved := self.saved.pop(job.name, None)):
            return
        job.net.restore(saved.snapshot)
        if job.nested:
            job.nested.restore(saved.nested_state)
        if job.snapshots:
            job.snapshots.restore(saved.epoch_snapshots, job.net.dtype)
        if not saved.history.stopped_by:
            self.trainer.earlier[job.name] = saved.history
            return
        self.finished[job.name] = saved.history
        for watcher in self.trainer.monitoring.watchers:
            watcher(job, saved.history)
