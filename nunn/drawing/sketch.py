"""The part of a network that is worth drawing."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nunn.network.activate import Activate
from nunn.network.algebra import Array
from nunn.network.dense import Dense
from nunn.network.embedding import Embedding
from nunn.network.embedding_bag import EmbeddingBag
from nunn.network.network import Network

MAX_NEURONS, KEPT_AT_EACH_END = 16, 5
MAX_LAYERS = 9
LONGEST_INPUT, LONGEST_OUTPUT = 24, 44  # of a label
GREEN, NEUTRAL, PINK = (20, 150, 90), (214, 214, 220), (226, 50, 140)


class DrawnLayer(NamedTuple):
    """A layer as drawn."""

    depth: int  # 0 for the inputs
    size: int
    activation: str
    shown: list[int]  # the neurons' numbers, from both ends if there are too many
    labels: list[str]
    strengths: Array | None  # [shown, shown before] from -1 to 1; None if there are no such weights
    between: str = ""  # what lies between it and the one drawn before: stages, or layers left out

    @property
    def hidden_count(self) -> int:
        return self.size - len(self.shown)


def colours(strengths: Array) -> Array:
    """RGB from green at -1, through grey, to pink at 1."""
    channels = [
        np.interp(strengths, [-1, 0, 1], ends) for ends in zip(GREEN, NEUTRAL, PINK, strict=True)
    ]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def colour(strength: float) -> str:
    """One colour, as #rrggbb."""
    return "#" + colours(np.array(strength)).tobytes().hex()


def _ends(count: int, most: int, kept: int) -> list[int]:
    return list(range(count)) if count <= most else [*range(kept), *range(count - kept, count)]


def short(text: object, length: int = LONGEST_INPUT) -> str:
    """A user's text on one short line. Names that start alike tend to differ at their ends."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    if len(line) <= length:
        return line
    start = length // 2
    return f"{line[:start]}…{line[start + 1 - length :]}"


def told_apart(texts: Sequence[object], length: int) -> list[str]:
    """Each one short, and with its number if another would look the same."""
    lines = [short(text, length) for text in texts]
    counts = Counter(lines)
    return [line if counts[line] == 1 else f"{line} #{k}" for k, line in enumerate(lines, 1)]


def _bag_labels(bags: EmbeddingBag, labels: Sequence[Any]) -> list[Any]:
    """A label for each of its outputs, from those of its inputs."""
    found = [labels[source] for source in bags.output_sources(len(labels))]
    for lookup in bags.lookups:
        for k in range(lookup.size):
            found[lookup.output + k] = f"{short(found[lookup.output + k], 20)} {k + 1}"
    return found


def _embedded_labels(embedding: Embedding, labels: Sequence[Any]) -> list[Any]:
    """A label for each of its outputs, from those of its inputs."""
    found = list(labels[: embedding.plain])
    for lookup in embedding.lookups:
        found += [f"{short(labels[lookup.input], 20)} {k}" for k in range(1, lookup.size + 1)]
    return found


def _stages_before_each_layer(network: Network) -> list[list[str]]:
    """The names of those that are no part of a layer."""
    names: list[list[str]] = [[]]
    for stage in network.stages:
        if isinstance(stage, Dense):
            names.append([])
        elif not stage.is_implied and stage not in (network.bags, network.embedding):
            names[-1].append(stage.name)
    return names


def sketch(
    network: Network,
    input_labels: Sequence[Any] | None = None,
    output_labels: Sequence[Any] | None = None,
) -> list[DrawnLayer]:
    """All the layers of a small network, and those at the ends of a large one."""
    weights = [matrix for matrix, _ in network.layer_weights()]
    inputs = network.embedding.width if network.embedding else network.inputs
    sizes = [inputs, *map(len, weights)]
    stages = _stages_before_each_layer(network)
    activations = [stage.activation.name for stage in network.stages if isinstance(stage, Activate)]
    titles = ["input", *activations]
    if input_labels and network.bags:
        input_labels = _bag_labels(network.bags, input_labels)
    if input_labels and network.embedding:
        input_labels = _embedded_labels(network.embedding, input_labels)
    labels = {0: input_labels, len(weights): output_labels}
    layers: list[DrawnLayer] = []
    for depth in _ends(len(sizes), MAX_LAYERS, MAX_LAYERS // 2):
        size = sizes[depth]
        shown = _ends(size, MAX_NEURONS, KEPT_AT_EACH_END)
        strengths, between = None, ""
        if layers and (skipped := depth - layers[-1].depth - 1):
            between = f"{skipped} more layers"
        elif layers:
            matrix, before = weights[depth - 1], layers[-1]
            between = short(", ".join(stages[depth - 1]))
            if matrix.shape[1] == before.size:  # unless a stage between them changes the width
                part = matrix[np.ix_(shown, before.shown)]
                strengths = part / (np.abs(part).max() or 1)
        names = labels.get(depth) or []
        texts = [""] * len(shown)
        if len(names) == size:
            texts = told_apart(
                [names[k] for k in shown], LONGEST_OUTPUT if depth else LONGEST_INPUT
            )
        layers.append(DrawnLayer(depth, size, titles[depth], shown, texts, strengths, between))
    return layers
