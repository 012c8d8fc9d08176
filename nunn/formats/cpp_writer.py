"""Writes the version 2 `MlpNN` JSON of the C++ nuNN library."""

import json

from nunn.backend import DENSE_CHAIN
from nunn.errors import ConfigError
from nunn.formulas.activations import LeakyRelu, Linear, Relu, Sigmoid, Tanh
from nunn.formulas.losses import CrossEntropy, Mse
from nunn.formulas.optimizers import Sgd
from nunn.models.definition import Definition
from nunn.models.snapshot import Snapshot

# Dropout changes no prediction, so a network that trained with it is written without.
_STAGES = {*DENSE_CHAIN, "dropout"}


def cannot_hold(what: str) -> ConfigError:
    """The error for something that the format has no place for."""
    return ConfigError(f"the C++ nuNN format cannot hold {what}")


def _check(definition: Definition) -> None:
    for stage in definition.chain.stages:
        if stage.name not in _STAGES:
            raise cannot_hold(f"{stage.name.replace('_', ' ')}: export to .onnx or .h instead")
    for layer in definition.layers:
        if layer.activation not in (Sigmoid(), Tanh(), Relu(), LeakyRelu(), Linear()):
            raise cannot_hold(
                f"the activation {layer.activation!r}: use sigmoid, tanh, relu, "
                "leaky_relu or linear"
            )
    if definition.loss not in (Mse(), CrossEntropy()):
        raise cannot_hold(f"the loss {definition.loss.name}: use mse or plain cross_entropy")
    if type(optimizer := definition.optimizer) is not Sgd:
        raise cannot_hold(f"the optimizer {optimizer.name}: call set_optimizer('sgd') first")
    if definition.classes and definition.classes != tuple(range(len(definition.classes))):
        raise cannot_hold("class labels: set `classes` to None to export the outputs alone")


def cpp_json(snapshot: Snapshot) -> bytes:
    """The file's bytes. The format has no place for the last update of a bias."""
    definition = snapshot.definition
    _check(definition)
    assert isinstance(definition.optimizer, Sgd)
    values, updates = map(definition.chain.split, snapshot.state[:2])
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
        "learningRate": definition.optimizer.learning_rate,
        "momentum": definition.optimizer.momentum,
        "costFunction": definition.loss.name,
        "topology": definition.sizes,
        "activations": [layer.activation.name for layer in definition.layers],
        "inputs": [0.0] * definition.inputs,
        "layers": layers,
    }
    return json.dumps(document, indent=1).encode()
