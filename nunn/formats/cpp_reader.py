"""Reads the five model formats of the C++ nuNN library (Antonino Calderone)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nunn.data.arrays import fill_weights
from nunn.errors import ModelFileError, NunnError
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Model
from nunn.models.snapshot import Document
from nunn.notices import warn
from nunn.plugins.selection import BackendChoice
from nunn.teaching.perceptron import Perceptron

_LOSSES = {"mse": "mse", "crossentropy": "cross_entropy", "cross_entropy": "cross_entropy"}
_NEWEST = {"ann": 2, "perceptron": 2, "mlp_matrix": 1}


def is_net_text(content: str | bytes) -> bool:
    """Whether this is the `.net` text format."""
    start = content[:64] if isinstance(content, str) else content[:64].decode("utf-8-sig", "ignore")
    return start.lstrip("\ufeff").split()[:1] == ["ann"]


def is_cpp_json(document: Document) -> bool:
    """Whether a JSON object says that it is one of the library's models."""
    return (
        "format" not in document
        and str(document.get("type", document.get("model_type"))) in _NEWEST
    )


class _Words:
    def __init__(self, content: str | bytes) -> None:
        text = content if isinstance(content, str) else content.decode("utf-8-sig", "replace")
        self.rest: Iterator[str] = iter(text.split()[1:])

    def next(self) -> str:
        if (word := next(self.rest, None)) is None:
            raise ModelFileError("it is cut short. Give the whole file")
        return word

    def expect(self, keyword: str) -> None:
        if (word := self.next()) != keyword:
            raise ModelFileError(f"it is damaged: '{keyword}' was expected, not {word!r:.30}")

    def number(self, kind: type = float) -> Any:
        word = self.next()
        try:
            return kind(word)
        except ValueError:
            raise ModelFileError(
                f"it is damaged: a number was expected, not {word!r:.30}"
            ) from None

    def vector(self, kind: type = float) -> list[Any]:
        return [self.number(kind) for _ in range(self.number(int))]

    def neuron(self) -> Document:
        self.expect("neuron")
        return {"bias": self.number(), "weights": self.vector(), "deltaW": self.vector()}


def parse_net_text(content: str | bytes) -> Document:
    """The `.net` text as its equivalent in version 1 JSON."""
    words = _Words(content)
    document = {
        "type": "ann",
        "version": 1,
        "learningRate": words.number(),
        "momentum": words.number(),
    }
    words.expect("inputs")
    words.vector()
    words.expect("topology")
    topology = words.vector(int)
    layers = []
    for size in topology[1:]:
        words.expect("layer")
        layers.append([words.neuron() for _ in range(size)])
    if next(words.rest, None) is not None:
        raise ModelFileError("it is damaged: it goes on after the last layer of its topology")
    return {**document, "topology": topology, "layers": layers}


def read_cpp_model(document: Document, backend: BackendChoice) -> Model:
    """A `Perceptron` for a perceptron, and an `MlpMatrixNN` for any other, in float64."""
    try:
        return _read(document, backend)
    except NunnError:
        raise
    except KeyError as error:
        raise ModelFileError(f"it is a C++ nuNN file without {error}. Give a whole file") from None
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise ModelFileError(f"it is a damaged C++ nuNN file ({error})") from None


def _of_neurons(layers: list[list[Document]]) -> tuple[list[Any], list[Any]]:
    """The weights, and their last updates. The last update of a bias is not stored."""
    weights = [([n["weights"] for n in layer], [n["bias"] for n in layer]) for layer in layers]
    return weights, [([n["deltaW"] for n in layer], [0] * len(layer)) for layer in layers]


def _read(document: Document, backend: BackendChoice) -> Model:
    kind = str(document.get("type", document.get("model_type")))
    if document["version"] not in range(1, _NEWEST[kind] + 1):
        raise ModelFileError(
            f"nunn does not know version {document['version']!r:.20} of C++ nuNN's '{kind}'"
        )
    is_first_ann = (kind, document["version"]) == ("ann", 1)
    loss = "mse" if is_first_ann else str(document["costFunction"])
    optimizer = {
        "name": document.get("optimizer", "sgd"),
        "learning_rate": document["learningRate"],
    }
    if optimizer["name"] == "sgd":
        optimizer["momentum"] = document["momentum"]
    settings: Document = {
        "loss": _LOSSES.get(loss.lower(), loss),
        "optimizer": optimizer,
        "seed": 0,
    }

    model: Model
    if kind == "perceptron":
        slots: Any = _of_neurons([[document["neuron"]]])
        model = Perceptron(len(document["neuron"]["weights"]), **settings)
    else:
        layers = document["layers"]
        if kind == "ann":
            sizes = document["topology"]
            slots = _of_neurons(layers)
            names = ["sigmoid"] * len(layers) if is_first_ann else document["activations"]
        else:
            sizes = [layer["size"] for layer in layers]
            names = [layer["activation"] for layer in layers[1:]]
            slots = [[(layer["W"], layer["b"]) for layer in layers[1:]]]
        # Before anything of the claimed size is allocated.
        shapes = [np.shape(weights) for weights, _ in slots[0]]
        if shapes != list(zip(sizes[1:], sizes, strict=False)) or len(names) != len(shapes):
            raise ModelFileError(f"its layers do not match its topology, {sizes!r:.80}")
        topology = [sizes[0], *map(Layer, sizes[1:], names)]
        if settings["loss"] == "cross_entropy" and names[-1] not in ("sigmoid", "softmax"):
            warn(f"cross_entropy does not fit a {names[-1]} output: using mse")
            settings["loss"] = "mse"
        model = MlpMatrixNN(topology, backend=backend, dtype="float64", **settings)
    snapshot = model.snapshot()
    state = np.zeros_like(snapshot.state)
    for row, values in zip(state, slots, strict=False):
        fill_weights(snapshot.definition.chain, row, values)
    model.restore(replace(snapshot, state=state))
    return model
