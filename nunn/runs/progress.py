"""One progress bar for a run of many networks."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from nunn.runs.member import Member
from nunn.training.history import History
from nunn.training.loop import progress_bar

STEPS = 1000
LOOK = "training {percentage:3.0f}%|{bar}| {elapsed}"


class RunBar:
    """Members train in rounds. A round's members are known only once the one before has ended,
    so each round is given a share of what is left of the bar."""

    def __init__(self, bar: Any = None) -> None:
        self._bar = bar
        self._lock = threading.Lock()
        self._start = self._end = 0.0  # of this round, as shares of the bar
        self._done: dict[str, float] = {}  # the share of each member's epochs

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process has no bar. Its members count when their round ends."""
        return RunBar, ()

    @contextmanager
    def round(self, members: Sequence[Member], share: float) -> Iterator[None]:
        """The time in which these members train."""
        self._start = self._end
        self._end += share * (1 - self._end)
        self._done = dict.fromkeys((member.name for member in members), 0.0)
        yield
        self._show(1)

    def after_epoch(self, name: str, epochs: int, _: object, history: History) -> None:
        """With its first two arguments bound, a member's callback."""
        self.advance(name, len(history.loss) / epochs)

    def advance(self, name: str, share: float) -> None:
        """Note how far a member is."""
        if self._bar is not None:
            with self._lock:
                self._done[name] = share
                self._show(sum(self._done.values()) / len(self._done))

    def _show(self, share_of_round: float) -> None:
        if self._bar is not None:
            share = self._start + share_of_round * (self._end - self._start)
            self._bar.update(round(STEPS * share) - self._bar.n)


@contextmanager
def run_bar(progress: bool | None) -> Iterator[RunBar]:
    """With None, it shows on a terminal only."""
    with progress_bar(STEPS, progress, bar_format=LOOK) as bar:
        yield RunBar(None if bar is None or bar.disable else bar)
