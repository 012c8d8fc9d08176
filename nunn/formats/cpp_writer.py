"""Writes the version 2 `MlpNN` JSON of the C++ nuNN library."""

import json

from nunn.errors import ConfigError
from nunn.formulas.activations import LeakyRelu, Linear, Relu, Sigmoid, Tanh
from nunn.formulas.optimizers import Sgd
from nunn.models.model import Model


def _obstacle(model: object) -> str | None:
    if not isinstance(model, Model):
        return "a table's preprocessing: export to .onnx or .h instead"
    for layer in model.layers:
        if layer.activation not in (Sigmoid(), Tanh(), Relu(), LeakyRelu(), Linear()):
            return (
                f"the activation {layer.activation!r}: use sigmoid, tanh, relu, "
                "leaky_relu or linear"
            )
    if model.loss.name not in ("mse", "cross_entropy"):
        return f"the loss {model.loss.name}: use mse or cross_entropy"
    if type(model.optimizer) is not Sgd:
        return f"the optimizer {model.optimizer.name}: call set_optimizer('sgd') first"
    if model.classes and model.classes != tuple(range(len(model.classes))):
        return "class labels: set `classes` to None to export the outputs alone"
    return None


def cpp_json(model: object) -> bytes:
    """The file's bytes. The format has no place for the last update of a bias."""
    if obstacle := _obstacle(model):
        raise ConfigError(f"the C++ nuNN format cannot hold {obstacle}")
    assert isinstance(model, Model) and isinstance(model.optimizer, Sgd)
    with model._lock:
        values, updates = map(model._plan.split, model._program.read())
    layers = [
        [
            {"bias": bias, "weights": row, "deltaW": moved}
            for bias, row, moved in zip(b.tolist(), w.tolist(), last.tolist(), strict=True)
        ]
        for (w, b), (last, _) in zip(values, updates, strict=True)
    ]
    document = {
        "type": "ann",
        "version": 2,
        "learningRate": model.optimizer.learning_rate,
        "momentum": model.optimizer.momentum,
        "costFunction": model.loss.name,
        "topology": model.sizes,
        "activations": [layer.activation.name for layer in model.layers],
        "inputs": [0.0] * model.inputs,
        "layers": layers,
    }
    return json.dumps(document, indent=1).encode()
