"""Training on a folder of images."""

import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from nunn.cli.checkpoint import Checkpoints
from nunn.cli.config import TABLE_KEYS, TrainConfig
from nunn.cli.job import Job
from nunn.cli.terminal import note
from nunn.errors import DataError, MissingFileError
from nunn.images.augment import Augmented
from nunn.images.folders import Images, as_inputs, image_outcome, read_images
from nunn.limits import MAX_CATEGORIES
from nunn.models.layers import Layer
from nunn.models.model import Callback
from nunn.models.outcome import Outcome
from nunn.runs.recipe import hold_out
from nunn.training.history import History

OPTIMIZER = {"name": "adamw", "learning_rate": 3e-3, "weight_decay": 0.05}
LEAST_STEPS = 1000
# Hidden sizes, epochs and batch size. Augmented images repay a larger network and a longer run.
PLAIN, AUGMENTED = ((512,), 12, 100), ((512, 256), 50, 200)


def _report_epoch(_: object, history: History) -> None:
    line = f"epoch {len(history.loss):3d}  loss {history.loss[-1]:.4f}"
    if history.validation_loss:
        line += f"  validation {history.validation_loss[-1]:.4f}"
    if not sys.stderr.isatty():  # a terminal has the progress bar
        note(f"{line}  {history.seconds[-1]:.2f} s")


class ImageJob(Job):
    """One network, for the training pair of a folder."""

    def __init__(self, config: TrainConfig, folder: Path) -> None:
        config.refuse(TABLE_KEYS, "images")
        pixels, labels = read_images(folder, "train")
        classes, self.folder = np.unique(labels).tolist(), folder
        if not 2 <= len(classes) <= MAX_CATEGORIES:
            raise DataError(
                f"{folder} needs 2 to {MAX_CATEGORIES:,} different labels, not {len(classes):,}"
            )
        self.fingerprint = zlib.crc32(pixels.data, zlib.crc32(labels.data))
        hidden, epochs, batch_size = AUGMENTED if config.augment else PLAIN
        layers = [*(Layer(size, "relu") for size in hidden), Layer(len(classes), "softmax")]
        self.model = self.first = config.network(
            pixels[0].size,
            layers,
            OPTIMIZER,
            seed=config.seed,
            backend=config.backend,
            classes=classes,
        )
        self.model.notes["image_shape"] = list(pixels.shape[1:])
        self.held_out, validation = None, None
        if share := (0.1 if config.validation is None and config.patience else config.validation):
            kept, held = hold_out(len(labels), share, config.seed)
            self.held_out = Images(pixels[held], labels[held])
            validation = as_inputs(pixels[held], config.dtype), labels[held]
            pixels, labels = pixels[kept], labels[kept]
        self.images = Images(pixels, labels)
        batch_size = config.batch_size or batch_size
        enough = min(100, LEAST_STEPS * batch_size // len(labels))
        x = (
            Augmented(pixels, **config.augment.model_dump())
            if config.augment
            else as_inputs(pixels, config.dtype)
        )
        self.arguments = {
            "x": x,
            "y": labels,
            "epochs": config.epochs or max(epochs, enough),
            "batch_size": batch_size,
            "shuffle": config.shuffle,
            "schedule": config.schedule or "cosine",
            "validation": validation,
            "patience": config.patience,
            "target_loss": config.target_loss,
        }

    def train(self, checkpoints: Checkpoints, watchers: list[Callback]) -> History:
        earlier, save = checkpoints.begin(self.first, "1")
        return self.first.fit(
            **self.arguments, callbacks=[_report_epoch, save, *watchers], resume=earlier
        )

    def outcomes(self, *, for_report: bool) -> tuple[str, list[Outcome]]:
        if self.held_out:
            return "the validation images", [image_outcome(self.model, *self.held_out)]
        if not for_report:
            return "", []
        try:
            return "the test images", [image_outcome(self.model, *read_images(self.folder, "test"))]
        except MissingFileError:
            return "the training images", [image_outcome(self.model, *self.images)]

    def predict_some(self, model: Any) -> bytes:
        return bytes(model.predict(as_inputs(self.images.pixels[:256], model.dtype)).tobytes())
