"""The way forward through a network's stages, and the way back. They serve every algebra."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nunn.network.algebra import Algebra, Matrix
from nunn.network.chain import Link


class Visit(NamedTuple):
    """What one stage did on the way forward."""

    link: Link
    x: Matrix
    output: Matrix
    kept: Matrix


def forward(algebra: Algebra, links: Sequence[Link], x: Matrix) -> Matrix:
    """The last stage's output."""
    for stage, parameters in links:
        x = stage.forward(algebra, x, parameters)
    return x


def visit(algebra: Algebra, links: Sequence[Link], x: Matrix, *, training: bool) -> Iterator[Visit]:
    """The way forward, keeping what the way back needs. Random stages run only in `training`."""
    for link in links:
        if training or not link.stage.is_random:
            output, kept = link.stage.forward_keeping(algebra, x, link.parameters)
            yield Visit(link, x, output, kept)
            x = output


def input_delta(algebra: Algebra, visits: Sequence[Visit], delta: Matrix) -> Matrix:
    """Carry the last stage's δ all the way back to the inputs."""
    for (stage, parameters), _, _, kept in reversed(visits):
        delta = stage.backward(algebra, delta, kept, parameters)
    return delta


def deltas(
    algebra: Algebra, visits: Sequence[Visit], delta: Matrix
) -> Iterator[tuple[Visit, Matrix]]:
    """Each stage that has parameters, last to first, with its δ."""
    first_learner = next(k for k, each in enumerate(visits) if each.link.parameters)
    for number in reversed(range(first_learner, len(visits))):
        (stage, parameters), _, _, kept = visits[number]
        if parameters:
            yield visits[number], delta
        if number > first_learner:
            delta = stage.backward(algebra, delta, kept, parameters)


def gradients(algebra: Algebra, visits: Sequence[Visit], delta: Matrix) -> list[Matrix]:
    """The gradient of every parameter, first to last, from the last stage's δ."""
    found: list[Matrix] = []
    for ((stage, parameters), _, _, kept), own_delta in deltas(algebra, visits, delta):
        found = stage.gradients(algebra, own_delta, kept, parameters) + found
    return found
