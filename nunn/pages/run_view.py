"""The live view of a whole run, which may train many networks side by side."""

import threading
from typing import Any

from nunn.drawing.numbers import in_digits
from nunn.markup import render
from nunn.pages.live import Followed, LiveView, first_rows
from nunn.runs.job import FitJob
from nunn.runs.run import Run
from nunn.training.history import History

MAX_LISTED = 40


class RunView(LiveView):
    """It follows one network to its end, and then the next that is still training."""

    def __init__(self, run: Run[Any], data: str, *, port: int, open_browser: bool) -> None:
        self._run = run
        self._histories: dict[FitJob, History] = {}
        self._job = run.jobs[0]
        self._turn = threading.Lock()
        targets = ", ".join(dict.fromkeys(job.labels.target for job in run.jobs))
        super().__init__(
            None, title=f"{data}: {targets:.100}", port=port, open_browser=open_browser
        )

    def after_epoch(self, job: FitJob, history: History) -> None:
        """A watcher of the run."""
        with self._turn:
            self._histories = self._histories | {job: history}  # a page may be reading it
            if job is self._job or not self._followed or self._followed.history.stopped_by:
                self._follow_job(job, history)

    def close(self) -> None:
        """The page is left with the network that has the most weight."""
        self._follow_job(self._run.jobs[0], self._run.histories[0])
        super().close()

    @property
    def _has_several(self) -> bool:
        return len(self._run.progress.names) > 1

    def _follow_job(self, job: FitJob, history: History) -> None:
        if self._followed and job is self._job:
            x = self._followed.x
        else:
            x = first_rows(job.net, job.training().x)
        self._job = job
        name = job.name if self._has_several else ""
        self._follow(Followed(job.net, history, job.labels, x, name))

    def _progress(self, followed: Followed) -> str:
        loss, job, progress = followed.history.loss, self._job, self._run.progress
        own = f"epoch {len(loss):,} of {job.length:,} · loss {in_digits(loss[-1])}"
        if not self._has_several:
            return own
        networks = f"{len(progress.finished)} of {len(progress.names)} networks"
        return f"{progress.share:.0%} · {networks} · {job.name}, {own}"

    def _overview(self) -> str:
        if not self._has_several:
            return ""
        latest = list(self._histories.items())[-MAX_LISTED:]
        rows = [
            (
                job.name,
                job.labels.target,
                f"{len(history.loss):,} of {job.length:,}",
                in_digits(min(history.validation_loss or history.loss), 3),
                self._state(job),
            )
            for job, history in reversed(latest)
        ]
        return render("networks.html", rows=rows, has_ended=self._ending is not None)

    def _state(self, job: FitJob) -> str:
        if job.name in self._run.progress.finished:
            return "done"
        return "stopped" if self._ending else "training"
