"""What the live view shows of a network at one moment."""

from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from nunn.backend import Array
from nunn.drawing.curves import Curves, curves_chart
from nunn.drawing.network_svg import network_svg
from nunn.drawing.sketch import MAX_NEURONS, colours, sketch
from nunn.markup import render
from nunn.network.network import Network
from nunn.pages.pictures import picture
from nunn.runs.job import Labels

TILES = 26
MAX_WRITTEN_PARAMETERS = 200


class Moment(NamedTuple):
    """Copies of what training had reached."""

    network: Network
    name: str
    labels: Labels
    x: Array
    curves: Curves
    epoch: int  # that the weights are of
    image_shape: tuple[int, ...]


def draw_frame(moment: Moment, turn: int) -> Markup:
    """Its rows of inputs take turns to shade the neurons."""
    network, labels, x = moment.network, moment.labels, moment.x
    row = x[turn % len(x)][None]
    activations = [network.first_layer_inputs(row)[0]]
    activations += [visit.output[0] for visit in network.layer_visits(row)]
    return render(
        "frame.html",
        name=moment.name,
        epoch=moment.epoch,
        network=network_svg(sketch(network, labels.inputs, labels.outputs), activations),
        cost=curves_chart(moment.curves, moment.epoch),
        numbers=_numbers(network, x) if _is_small(network) else None,
        pictures=_first_layer_pictures(network, moment.image_shape),
    )


def _is_small(network: Network) -> bool:
    """A table's features would mean little to a reader, however few they are."""
    are_few = network.parameter_count <= MAX_WRITTEN_PARAMETERS
    return are_few and max(network.sizes) <= MAX_NEURONS and not network.embedding


def _numbers(network: Network, x: Array) -> dict[str, Any]:
    return {
        "examples": list(zip(x.tolist(), network.outputs(x).tolist(), strict=True)),
        "layers": [np.column_stack(pair).tolist() for pair in network.layer_weights()],
    }


def _first_layer_pictures(network: Network, shape: tuple[int, ...]) -> list[tuple[str, str]]:
    weights, _ = network.layer_weights()[0]
    if len(shape) != 2 or weights.shape[1] != network.inputs:
        return []
    strengths = np.einsum("oi,oi->o", weights, weights)
    pictures = []
    for neuron in np.sort(np.argsort(-strengths)[:TILES]):
        image = weights[neuron].reshape(shape)
        pictures.append((picture(colours(image / (0.7 * np.abs(image).max() or 1))), str(neuron)))
    return pictures
