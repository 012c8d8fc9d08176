"""A page that redraws a network while it trains."""

import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import to_host
from nunn.drawing.numbers import in_digits
from nunn.errors import ConfigError, DivergenceError
from nunn.images.model import ImageModel
from nunn.markup import render
from nunn.models.model import Model
from nunn.pages.browser import open_page
from nunn.pages.frames import Moment, draw_frame
from nunn.pages.server import PageServer
from nunn.runs.job import Labels
from nunn.settings import checks_keywords
from nunn.training.history import History

TIME_SHARE = 0.02  # of training may go to copying weights and drawing them
SHORTEST_GAP = 0.15  # seconds between frames
LONGEST_FAREWELL = 2.0  # seconds to wait for the pages to take the last frame
EXAMPLES = 16


class Followed(NamedTuple):
    """The network that is shown, which goes on changing."""

    model: Model
    history: History
    labels: Labels
    x: Array  # a few rows of its inputs
    name: str = ""  # among several


def first_rows(model: Model, x: Any) -> Array:
    """As many of a model's inputs as the page shows."""
    rows, _ = model.read_inputs(x)
    return to_host(rows[:EXAMPLES])


class LiveView:
    """An epoch callback that serves its page at `url`. Use it in a `with` block.

    Rows of `x` take turns to shade the neurons. `pause` slows a quick run by that many seconds an
    epoch.
    """

    @checks_keywords
    def __init__(
        self,
        x: Any,
        *,
        title: str = "Live training",
        port: int = 0,
        pause: float = 0,
        open_browser: bool = True,
    ) -> None:
        if not (isinstance(pause, int | float | np.number) and 0 <= pause < np.inf):
            raise ConfigError(f"pause must be a number of seconds, not {pause!r:.60}")
        self._x = x
        self._pause = pause
        self._followed: Followed | None = None
        self._moment: Moment | None = None
        self._is_stale = False  # whether the weights may have changed since that moment
        self._due = 0.0  # when the next copy may be taken
        self._drawn: tuple[Moment | None, str] = None, ""
        self._drawing_seconds = 0.0
        self._ending: str | None = None
        self._pages = 0  # that were served, and still lack the last frame
        self._changed = threading.Condition()
        self._html = render("live.html", title=title)
        routes = {("GET", "/"): self._serve_page, ("GET", "/frames"): self._serve_frames}
        self._server = PageServer(routes, port)
        self.url = self._server.url
        if open_browser and open_page(self.url):
            with self._changed:  # a short run could end before the browser has started
                self._changed.wait_for(lambda: self._pages, 5)

    def __call__(self, model: Model, history: History) -> None:
        x = self._followed.x if self._followed else first_rows(model, self._x)
        self._follow(Followed(model, history, Labels("", None, model.classes), x))
        if self._pause:
            time.sleep(self._pause)

    def _follow(self, followed: Followed) -> None:
        """In the thread that trains it, after an epoch."""
        self._followed = followed
        if time.monotonic() >= self._due:
            self._copy(followed, len(followed.history.loss))
        self._is_stale = True  # even after a copy, since `fit` may yet restore its best epoch

    def _catch_up(self) -> None:
        """Once `fit` has returned, no callback will bring its last weights."""
        followed = self._followed
        is_due = self._ending or time.monotonic() >= self._due
        if (
            followed
            and self._is_stale
            and is_due
            and self._copy(followed, followed.history.kept_epoch)
        ):
            self._is_stale = self._followed is not followed

    def _copy(self, followed: Followed, epoch: int) -> bool:
        """Whether it could, which it cannot while another thread trains the model."""
        started = time.monotonic()
        model, history, labels, x, name = followed
        if (network := model.network_if_idle()) is None:
            return False
        shape = model.image_shape if isinstance(model, ImageModel) else ()
        self._moment = Moment(network, name, labels, x, history.curves(), epoch, shape)
        cost = time.monotonic() - started + self._drawing_seconds
        self._due = started + max(SHORTEST_GAP, cost / TIME_SHARE)
        return True

    def _progress(self, followed: Followed) -> str:
        """How far training is, in words."""
        loss = followed.history.loss
        return f"epoch {len(loss):,} · loss {in_digits(loss[-1])}"

    def _overview(self) -> str:
        """More cards, below those of the network."""
        return ""

    def _frame(self) -> dict[str, Any]:
        self._catch_up()
        status = self._progress(self._followed) if self._followed else "no epoch has ended"
        if (moment := self._moment) and self._drawn[0] is not moment:
            started = time.thread_time()
            self._drawn = moment, draw_frame(moment, int(time.monotonic()))
            self._drawing_seconds = time.thread_time() - started
        return {
            "status": f"{self._ending} · {status}" if self._ending else status,
            "html": "".join([self._drawn[1], self._overview()]),
            "has_ended": self._ending is not None,
        }

    def _serve_page(self, _: bytes) -> str:
        with self._changed:
            self._pages += 1
            self._changed.notify_all()
        return self._html

    def _serve_frames(self, _: bytes) -> Iterator[dict[str, Any]]:
        """Whatever has changed, until the end. A page in the background is not left to poll."""
        sent: dict[str, Any] = {}
        try:
            while not sent.get("has_ended"):
                with self._changed:
                    self._changed.wait_for(lambda: self._ending, SHORTEST_GAP if sent else 0)
                    frame = self._frame()
                if changes := {key: new for key, new in frame.items() if sent.get(key) != new}:
                    yield changes
                sent = frame
        finally:
            with self._changed:
                self._pages -= 1
                self._changed.notify_all()

    def close(self) -> None:
        """Let every open page take the last frame, and stop serving."""
        was_cut_short = self._followed and not self._followed.history.stopped_by
        self._end("stopped" if was_cut_short else "finished")

    def _end(self, ending: str) -> None:
        with self._changed:
            self._ending = self._ending or ending
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._pages <= 0, LONGEST_FAREWELL)
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        match error:
            case None:
                self.close()
            case KeyboardInterrupt():
                self._end("interrupted")
            case DivergenceError():
                self._end("diverged")
            case _:
                self._end("failed")
