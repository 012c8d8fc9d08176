"""How far a run of many networks has come, for its one progress bar and for the live view."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from nunn.runs.job import FitJob
from nunn.training.history import History
from nunn.training.progress_bar import progress_bar

STEPS = 1000
LOOK = "training {percentage:3.0f}%|{bar}| {elapsed}"


class RunProgress:
    """Jobs train in batches. The jobs of a batch are known only once the one before has ended,
    so each batch is given a share of what is left."""

    def __init__(self) -> None:
        self.share = 0.0  # of the whole run
        self.names: set[str] = set()  # of the jobs that are known so far
        self.finished: set[str] = set()
        self._bar: Any = None
        self._lock = threading.Lock()
        self._start = self._end = 0.0  # of this batch, as shares of the run
        self._done: dict[str, float] = {}  # the share of each of its jobs' epochs

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process has its own. Its jobs count when their batch ends."""
        return RunProgress, ()

    @contextmanager
    def shown(self, progress: bool | None) -> Iterator[None]:
        """The time in which a bar shows it. With None, that is on a terminal only."""
        with progress_bar(STEPS, progress, bar_format=LOOK) as bar:
            self._bar = bar
            yield

    @contextmanager
    def batch(self, jobs: Sequence[FitJob], share: float) -> Iterator[None]:
        """The time in which these jobs train."""
        self._start = self._end
        self._end += share * (1 - self._end)
        self._done = {job.name: 0.0 for job in jobs if job.name not in self.names}
        self.names |= self._done.keys()
        yield
        self.finished = set(self.names)  # with those that were restored, or trained elsewhere
        self._reach(1)

    def after_epoch(self, name: str, epochs: int, _: object, history: History) -> None:
        """With its first two arguments bound, a job's callback."""
        self._advance(name, len(history.loss) / epochs)

    def after_job(self, name: str) -> None:
        """Note that it has ended."""
        self.finished.add(name)
        self._advance(name, 1)

    def _advance(self, name: str, share: float) -> None:
        with self._lock:
            self._done[name] = share
            self._reach(sum(self._done.values()) / len(self._done))

    def _reach(self, share_of_batch: float) -> None:
        self.share = self._start + share_of_batch * (self._end - self._start)
        if self._bar is not None:
            self._bar.update(round(STEPS * self.share) - self._bar.n)
