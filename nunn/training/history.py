"""The record of one call to `fit` or `refine`."""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Literal

from nunn.drawing.curves import curves_figure
from nunn.errors import ConfigError
from nunn.files import StrPath, as_path, replacing
from nunn.settings import checks_keywords

StopReason = Literal[
    "epochs", "patience", "target_loss", "callback", "iterations", "converged", "divergence"
]


@dataclass
class History:
    """One number an epoch. `loss` is the mean over the epoch's batches, each before its update.

    For `refine`, an epoch is an iteration, `loss` is the cost after it, and epoch 0 is the start.
    """

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    stopped_by: StopReason | None = None  # None while it runs
    best_epoch: int | None = None  # whose weights early stopping restores, counted from 1

    @property
    def kept_epoch(self) -> int:
        """The one whose weights the model is left with."""
        return len(self.loss) if self.best_epoch is None else self.best_epoch

    def join(self, earlier: "History", later: "History") -> None:
        """Become the record of both, where `later` went on from the weights that were kept."""
        self.loss = earlier.loss + later.loss
        self.validation_loss = earlier.validation_loss + later.validation_loss
        self.seconds = earlier.seconds + later.seconds
        self.stopped_by = later.stopped_by
        self.best_epoch = earlier.best_epoch
        if later.best_epoch:
            self.best_epoch = len(earlier.loss) + later.best_epoch

    def curves(self) -> dict[str, list[float]]:
        """Copies of both curves, by name."""
        return {"training": self.loss[:], "validation": self.validation_loss[:]}

    @checks_keywords
    def plot(self, path: StrPath | None = None) -> Any:
        """A matplotlib figure of the curves, also saved if there is a path."""
        figure = curves_figure(self.curves())
        if path is not None:
            kind = as_path(path).suffix.lower().lstrip(".")
            if kind not in figure.canvas.get_supported_filetypes():
                raise ConfigError(f"cannot draw {path}: end the name with .png, .svg or .pdf")
            with replacing(path) as stream:
                figure.savefig(stream, format=kind)
        return figure

    @checks_keywords
    def save_csv(self, path: StrPath) -> None:
        """Write a row for each epoch."""
        rows = enumerate(
            zip_longest(self.loss, self.validation_loss, self.seconds, fillvalue=""), 1
        )
        lines = [f"{epoch},{','.join(map(str, row))}\n" for epoch, row in rows]
        with replacing(path) as stream:
            stream.write("".join(["epoch,loss,validation_loss,seconds\n", *lines]).encode())
