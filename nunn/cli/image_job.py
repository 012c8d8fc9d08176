"""Training on images, and running a model on them."""

from pathlib import Path
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.cli.config import MNIST, LayerConfig, TrainConfig
from nunn.cli.terminal import note
from nunn.data.images import as_inputs, read_images
from nunn.data.mnist import fetch_mnist
from nunn.errors import ConfigError, DataError, MissingFileError
from nunn.models.labels import class_numbers, predicted_numbers
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Model
from nunn.reports.outcome import Outcome
from nunn.reports.scores import as_probabilities

LAYERS = [LayerConfig(size=512, activation="relu"), LayerConfig(activation="softmax")]
OPTIMIZER = {"name": "adamw", "learning_rate": 3e-3, "weight_decay": 0.05}
EPOCHS, BATCH_SIZE, LEAST_STEPS = 12, 100, 1000


def locate(data: str) -> Path:
    """The path of the data. The name `mnist` downloads that set, unless it is a path here."""
    path = Path(data)
    if path.exists():
        return path
    if data == MNIST:
        return fetch_mnist(note)
    raise MissingFileError(f"{data} does not exist: give a table, a folder of IDX files, or mnist")


def sized_layers(layers: list[LayerConfig], outputs: int) -> list[Layer]:
    """The layers of a config, checked against the number of outputs that the data needs."""
    *hidden, last = layers
    if any(layer.size is None for layer in hidden):
        raise ConfigError("layers: each layer but the last needs a size")
    if last.size not in (None, outputs):
        raise ConfigError(
            f"layers: the last one has size {last.size}, but the data needs {outputs} outputs: "
            "end with the output layer, and leave its size out"
        )
    return [Layer(layer.size or outputs, layer.activation) for layer in layers]


class ImageJob:
    """A network and the arguments of `fit`, for the training pair of a folder."""

    def __init__(self, config: TrainConfig, folder: Path) -> None:
        pixels, labels = read_images(folder, "train")
        classes = np.unique(labels).tolist()
        if len(classes) < 2:
            raise DataError(f"every image in {folder} has the label {classes[0]}: it needs two")
        layers = sized_layers(config.layers or LAYERS, len(classes))
        probabilistic = layers[-1].activation.name in ("softmax", "sigmoid")
        self.model = MlpMatrixNN(
            [pixels[0].size, *layers],
            loss=config.loss or ("cross_entropy" if probabilistic else "mse"),
            optimizer=config.optimizer or OPTIMIZER,
            backend=config.backend,
            dtype=config.dtype,
            seed=config.seed,
            weight_range=config.weight_range,
            classes=classes,
            gradient=config.gradient,
        )
        self.model.notes["image_shape"] = list(pixels.shape[1:])
        self.held_out: tuple[Array, Array] | None = None
        if share := (0.1 if config.validation is None and config.patience else config.validation):
            order = np.random.default_rng(config.seed).permutation(len(labels))
            held, kept = np.split(order, [min(max(1, round(share * len(order))), len(order) - 1)])
            self.held_out = pixels[held], labels[held]
            pixels, labels = pixels[kept], labels[kept]
        self.pixels, self.labels = pixels, labels
        batch_size = config.batch_size or BATCH_SIZE
        batches = -(-len(labels) // batch_size)
        held_out = self.held_out
        self.arguments: dict[str, Any] = {
            "x": as_inputs(pixels, config.dtype),
            "y": labels,
            "epochs": config.epochs or max(EPOCHS, min(100, -(-LEAST_STEPS // batches))),
            "batch_size": batch_size,
            "shuffle": config.shuffle,
            "schedule": config.schedule or "cosine",
            "validation": held_out and (as_inputs(held_out[0], config.dtype), held_out[1]),
            "patience": config.patience,
            "target_loss": config.target_loss,
        }


def image_outcome(model: Model, pixels: Array, labels: Array | None = None) -> Outcome:
    """Classify images of bytes."""
    shape, trained_on = list(pixels.shape[1:]), model.notes.get("image_shape")
    reshaped = (
        isinstance(trained_on, list) and len(trained_on) == len(shape) and trained_on != shape
    )
    if pixels[0].size != model.inputs or reshaped:
        raise DataError(
            f"the images have the shape {shape}, but the model takes {trained_on or model.inputs}: "
            "use images like those that it was trained on"
        )
    outputs = model.predict(as_inputs(pixels, model.dtype))
    classes = model.classes or range(max(2, outputs.shape[1]))
    actual = None if labels is None else class_numbers(labels, classes, len(classes))
    return Outcome(
        "label", predicted_numbers(outputs), actual, classes, as_probabilities(outputs), pixels
    )
