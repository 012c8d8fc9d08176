"""Trains a round of jobs side by side, through joblib."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from nunn.cores import configured_jobs, thread_limit, usable_cores
from nunn.errors import DivergenceError
from nunn.extras import needs_extra
from nunn.models.matrix import MlpMatrixNN
from nunn.models.snapshot import Snapshot
from nunn.notices import Notice
from nunn.runs.job import FitJob
from nunn.runs.nested_stopping import NestedStopping
from nunn.runs.progress import RunProgress
from nunn.runs.run import Trainer
from nunn.training.history import History


def worker_count(jobs: int, cores: int) -> int:
    """Enough that no core is idle while the last jobs train.

    Five jobs on two workers take three turns. Three workers that share the two cores take two
    and a half.
    """
    if jobs > cores and jobs % cores:
        return cores + 1
    return cores


def _work(job: FitJob) -> int:
    return job.net.parameter_count * job.arguments.epochs


def _train(
    trainer: Trainer, job: FitJob, progress: RunProgress
) -> tuple[History, MlpMatrixNN, NestedStopping | None]:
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
    return history, job.net, job.nested


def _after_divergence(job: FitJob, start: Snapshot, history: History) -> History:
    """Leave it with its best epoch or, if that is worse than its start, with an empty history."""
    rows = (job.validation or job.training)()
    best = job.net.snapshot()
    best_cost = job.net.cost(*rows)
    job.net.restore(start)
    if history.loss and best_cost <= job.net.cost(*rows):
        job.net.restore(best)
    else:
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
    return [Notice(text, is_warning=len(names) > len(histories) / 2)] if names else []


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


def fit_in_parallel(
    trainer: Trainer, jobs: Sequence[FitJob], n_jobs: int, progress: RunProgress
) -> None:
    """In threads, unless joblib's configuration says otherwise. One that diverges ends alone."""
    with needs_extra("tables"):
        import joblib
    waiting = [job for job in jobs if job.name not in trainer.finished]
    for job in jobs:
        if job.name in trainer.finished:  # before the run was resumed
            progress.after_job(job.name)
    # The longest come first, so that no core is left alone with one at the end.
    waiting.sort(key=_work, reverse=True)
    if n_jobs == -1:
        n_jobs = configured_jobs() or -1
    if n_jobs == -1:
        turns = sum(map(_work, waiting)) // max(map(_work, waiting), default=1)  # of the longest
        workers = worker_count(turns, min(joblib.cpu_count(), usable_cores()))
        n_jobs = int(min(workers, thread_limit()))
    calls = (joblib.delayed(_train)(trainer, job, progress) for job in waiting)
    # Processes share large arrays through a file. Mode "c" lets each write to its own copy.
    with _start_method_left_open():
        trained = joblib.Parallel(n_jobs, prefer="threads", batch_size=1, mmap_mode="c")(calls)
    for job, (history, net, nested) in zip(waiting, trained, strict=True):
        job.net, job.nested = net, nested  # copies, if another process trained it
        trainer.finished[job.name] = history
        job.has_failed = not history.loss
