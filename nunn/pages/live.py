"""A page that redraws a network while it trains."""

import threading
import time
import webbrowser
from typing import Any, Self

import numpy as np

from nunn.drawing.curves import curves_svg
from nunn.drawing.network_svg import network_svg
from nunn.drawing.sketch import colours, sketch
from nunn.errors import ConfigError
from nunn.examples.arrays import to_host
from nunn.images.model import ImageModel
from nunn.models.model import Model
from nunn.network.network import Network
from nunn.pages.markup import card, page, tiles
from nunn.pages.server import PageServer
from nunn.settings import checks_keywords
from nunn.training.history import History

TIME_SHARE = 0.02  # of training may go to copying weights and drawing them
SHORTEST_GAP, WATCHED_FOR = 0.15, 2.0  # seconds between frames, and after a page last asked
EXAMPLES, TILES = 16, 26
KEY = "<small>Weights run from green (low) to pink (high). Darker neurons are more active.</small>"


def _first_layer_pictures(network: Network, shape: tuple[int, ...]) -> str:
    weights, _ = network.layer_weights()[0]
    strengths = np.einsum("oi,oi->o", weights, weights)
    pictures = []
    for neuron in np.sort(np.argsort(-strengths)[:TILES]):
        image = weights[neuron].reshape(shape)
        pictures.append((colours(image / (0.7 * np.abs(image).max() or 1)), str(neuron)))
    return tiles(pictures)


class LiveView:
    """An epoch callback that serves its page at `url`. Use it in a `with` block.

    Rows of `x` take turns to shade the neurons. `pause` slows a quick run by that many seconds an
    epoch. With nobody watching, it costs nothing.
    """

    @checks_keywords
    def __init__(
        self, x: Any, *, port: int = 0, pause: float = 0, open_browser: bool = True
    ) -> None:
        if not (isinstance(pause, int | float | np.number) and 0 <= pause < np.inf):
            raise ConfigError(f"pause must be a number of seconds, not {pause!r:.60}")
        self._x = x
        self._pause = pause
        self._latest: tuple[Model, History] | None = None
        self._network: Network | None = None
        self._frame: dict[str, Any] = {"number": 0, "html": ""}
        self._number = 0  # of the latest copy of the network
        self._due = 0.0  # when the next copy may be taken
        self._asked = -np.inf  # when a page last asked for a frame
        self._drawing_seconds = 0.0
        self._finished = False
        self._delivered = threading.Event()
        self._lock = threading.Lock()
        html = page("Live training", "waiting for the first epoch", "", "live.js")
        self._server = PageServer(
            {("GET", "/"): lambda _: html, ("GET", "/frame"): self._serve}, port
        )
        self.url = self._server.url
        if open_browser and webbrowser.open(self.url):
            self._delivered.wait(5)  # a short run could end before the browser has started

    def __call__(self, model: Model, history: History) -> None:
        self._latest = model, history
        now = time.monotonic()
        if self._network is None or (now >= self._due and now - self._asked < WATCHED_FOR):
            self._copy_network(model)
            cost = time.monotonic() - now + self._drawing_seconds
            self._due = now + max(SHORTEST_GAP, cost / TIME_SHARE)
        if self._pause:
            time.sleep(self._pause)

    def _copy_network(self, model: Model) -> None:
        if self._network is None:
            rows, _ = model.read_inputs(self._x)
            self._x = to_host(rows[:EXAMPLES])
        self._network = model.network()
        self._number += 1

    def _serve(self, _: bytes) -> dict[str, Any]:
        with self._lock:
            self._asked = time.monotonic()
            finished, number = self._finished, self._number
            status = "waiting for the first epoch"
            if self._latest and self._network:
                model, history = self._latest
                status = f"epoch {len(history.loss):,} · cost {history.loss[-1]:.4g}"
                if finished:
                    status = f"finished at {status}"
                if self._frame["number"] != number:
                    started = time.thread_time()
                    html = self._draw(model, self._network, history)
                    self._frame = {"number": number, "html": html}
                    self._drawing_seconds = time.thread_time() - started
            if finished or not self._latest:
                self._delivered.set()
            return {**self._frame, "status": status, "finished": finished}

    def _draw(self, model: Model, network: Network, history: History) -> str:
        row = self._x[int(time.monotonic()) % len(self._x)][None]
        outputs = [network.first_layer_inputs(row)[0]]
        outputs += [visit.output[0] for visit in network.layer_visits(row)]
        drawing = network_svg(sketch(network, None, model.classes), outputs)
        html = card("Network", drawing + KEY) + card("Cost", curves_svg(history.curves()))
        if isinstance(model, ImageModel) and len(model.image_shape) == 2:
            pictures = _first_layer_pictures(network, model.image_shape)
            html += card("What the strongest first-layer neurons look for", pictures, wide=True)
        return html

    def close(self) -> None:
        """Let an open page fetch the last frame, and stop serving."""
        if self._latest and time.monotonic() - self._asked < WATCHED_FOR:
            self._copy_network(self._latest[0])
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
