"""A page that redraws a network while it trains."""

import threading
import time
import webbrowser
from typing import Any, Self

import numpy as np

from nunn.backend.plan import Weights
from nunn.drawing.curves import curves_svg
from nunn.drawing.network_svg import network_svg
from nunn.drawing.sketch import colours, sketch
from nunn.examples import arrays
from nunn.models.host import layer_outputs
from nunn.models.model import Model
from nunn.pages.markup import card, page, tiles
from nunn.pages.server import PageServer
from nunn.training.history import History

TIME_SHARE = 0.02  # of training may go to copying weights and drawing them
SHORTEST_GAP, WATCHED_FOR = 0.15, 2.0  # seconds between frames, and after a page last asked
EXAMPLES, TILES = 16, 26


class LiveView:
    """An epoch callback that serves its page at `url`. Use it in a `with` block.

    Rows of `x` take turns to shade the neurons. `pause` slows a quick run by that many seconds an
    epoch. With nobody watching, it costs nothing.
    """

    def __init__(
        self, x: Any, *, port: int = 0, pause: float = 0, open_browser: bool = True
    ) -> None:
        self._x, self._pause = x, pause
        self._latest: tuple[Model, History] | None = None
        self._snapshot: tuple[Model, Weights] | None = None
        self._frame: dict[str, Any] = {"number": 0, "html": ""}
        self._number, self._due, self._asked, self._drawing_seconds = 0, 0.0, -np.inf, 0.0
        self._finished, self._delivered, self._lock = False, threading.Event(), threading.Lock()
        html = page("Live training", "waiting for the first epoch", "", "live.js")
        self._server = PageServer(
            {("GET", "/"): lambda _: html, ("GET", "/frame"): self._serve}, port
        )
        self.url = self._server.url
        if open_browser and webbrowser.open(self.url):
            self._delivered.wait(5)  # a short run could end before the browser has started

    def __call__(self, model: Model, history: History) -> None:
        self._latest, now = (model, history), time.monotonic()
        if self._snapshot is None or (now >= self._due and now - self._asked < WATCHED_FOR):
            self._take_snapshot(model)
            cost = time.monotonic() - now + self._drawing_seconds
            self._due = now + max(SHORTEST_GAP, cost / TIME_SHARE)
        if self._pause:
            time.sleep(self._pause)

    def _take_snapshot(self, model: Model) -> None:
        if self._snapshot is None:
            self._x = arrays.as_inputs(self._x, model.inputs, lambda _: None)[:EXAMPLES]
        self._snapshot = model, model.get_weights()
        self._number += 1

    def _serve(self, _: bytes) -> dict[str, Any]:
        with self._lock:
            self._asked, finished, number = time.monotonic(), self._finished, self._number
            status = "waiting for the first epoch"
            if self._latest and self._snapshot:
                history = self._latest[1]
                status = (
                    f"{'finished at ' * finished}epoch {len(history.loss):,} · cost "
                    f"{history.loss[-1]:.4g}"
                )
                if self._frame["number"] != number:
                    started = time.thread_time()
                    self._frame = {"number": number, "html": self._draw(*self._snapshot, history)}
                    self._drawing_seconds = time.thread_time() - started
            if finished or not self._latest:
                self._delivered.set()
            return {**self._frame, "status": status, "finished": finished}

    def _draw(self, model: Model, weights: Weights, history: History) -> str:
        row = self._x[int(time.monotonic()) % len(self._x)][None]
        outputs = [row[0], *(a[0] for a, _ in layer_outputs(weights, model.layers, row))]
        columns = sketch(
            weights, [layer.activation.name for layer in model.layers], None, model.classes
        )
        key = (
            "<small>Weights run from green (low) to pink (high). "
            "Darker neurons are more active.</small>"
        )
        html = card("Network", network_svg(columns, outputs) + key) + card(
            "Cost", curves_svg(history.curves())
        )
        shape = model.notes.get("image_shape")
        if isinstance(shape, list) and len(shape) == 2 and np.prod(shape) == model.inputs:
            first = weights[0][0]
            strongest = np.sort(np.argsort(-np.einsum("oi,oi->o", first, first))[:TILES])
            scaled = [
                first[k].reshape(shape) / (0.7 * np.abs(first[k]).max() or 1) for k in strongest
            ]
            pictures = [(colours(each), str(k)) for each, k in zip(scaled, strongest, strict=True)]
            html += card(
                "What the strongest first-layer neurons look for", tiles(pictures), wide=True
            )
        return html

    def close(self) -> None:
        """Let an open page fetch the last frame, and stop serving."""
        if self._latest and time.monotonic() - self._asked < WATCHED_FOR:
            self._take_snapshot(self._latest[0])
            with self._lock:
                self._finished = True
                self._delivered.clear()
            self._delivered.wait(1)
            time.sleep(0.05)  # for the answer to be written
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
