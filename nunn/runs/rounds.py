"""Trains a round of members side by side, through joblib."""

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
from nunn.runs.fair_outputs import FairOutputs
from nunn.runs.member import Member
from nunn.runs.progress import RunProgress
from nunn.runs.run import Trainer
from nunn.training.history import History


def worker_count(members: int, cores: int) -> int:
    """Enough that no core is idle while the last members train.

    Five members on two workers take three turns. Three workers that share the two cores take two
    and a half.
    """
    if members > cores and members % cores:
        return cores + 1
    return cores


def _work(member: Member) -> int:
    return member.net.parameter_count * member.arguments.epochs


def _train(
    trainer: Trainer, member: Member, progress: RunProgress
) -> tuple[History, MlpMatrixNN, FairOutputs | None]:
    advance = partial(progress.after_epoch, member.name, member.length)
    start = member.net.snapshot()
    latest = deque([trainer.earlier.get(member.name, History())], maxlen=1)
    try:
        history = trainer(member, [advance, lambda _, so_far: latest.append(so_far)])
    except DivergenceError:
        history = _after_divergence(member, start, latest[0])
        trainer.finish(member, history)
    if member.name in trainer.finished:
        progress.after_member(member.name)
    return history, member.net, member.fair


def _after_divergence(member: Member, start: Snapshot, history: History) -> History:
    """Leave it with its best epoch or, if that is worse than its start, with an empty history."""
    rows = (member.validation or member.training)()
    best = member.net.snapshot()
    best_cost = member.net.cost(*rows)
    member.net.restore(start)
    if history.loss and best_cost <= member.net.cost(*rows):
        member.net.restore(best)
    else:
        history, member.fair = History(), None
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


def train_round(
    trainer: Trainer, members: Sequence[Member], n_jobs: int, progress: RunProgress
) -> None:
    """In threads, unless joblib's configuration says otherwise. One that diverges ends alone."""
    with needs_extra("tables"):
        import joblib
    waiting = [member for member in members if member.name not in trainer.finished]
    for member in members:
        if member.name in trainer.finished:  # before the run was resumed
            progress.after_member(member.name)
    # The longest come first, so that no core is left alone with one at the end.
    waiting.sort(key=_work, reverse=True)
    if n_jobs == -1:
        n_jobs = configured_jobs() or -1
    if n_jobs == -1:
        turns = sum(map(_work, waiting)) // max(map(_work, waiting), default=1)  # of the longest
        workers = worker_count(turns, min(joblib.cpu_count(), usable_cores()))
        n_jobs = int(min(workers, thread_limit()))
    calls = (joblib.delayed(_train)(trainer, member, progress) for member in waiting)
    # Processes share large arrays through a file. Mode "c" lets each write to its own copy.
    with _start_method_left_open():
        trained = joblib.Parallel(n_jobs, prefer="threads", batch_size=1, mmap_mode="c")(calls)
    for member, (history, net, fair) in zip(waiting, trained, strict=True):
        member.net, member.fair = net, fair  # copies, if another process trained it
        trainer.finished[member.name] = history
        member.has_failed = not history.loss
