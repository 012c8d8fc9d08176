"""The way forward through a network's stages, and the way back. They serve every algebra."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from nunn.formulas.matrices import Matrix
from nunn.network.algebra import Algebra
from nunn.network.chain import Link
from nunn.network.stage import KernelStage
from nunn.network.symbolic import Mode
from nunn.network.traced_stage import TracedStage


class Visit(NamedTuple):
    """What one stage did on the way forward."""

    link: Link
    x: Matrix
    output: Matrix
    kept: Any

    def backward(self, algebra: Algebra, delta: Matrix) -> Matrix:
        """The δ of the stage before."""
        if isinstance(self.kept, TracedStage):
            return self.kept.backward(delta)
        return self.link.stage.backward(algebra, delta, self.kept, self.link.parameters)

    def gradients(self, algebra: Algebra, delta: Matrix) -> list[Matrix]:
        """That of each of the stage's parameters."""
        if isinstance(self.kept, TracedStage):
            return self.kept.gradients(delta)
        return self.link.stage.gradients(algebra, delta, self.kept, self.link.parameters) or []


def forward(algebra: Algebra, links: Sequence[Link], x: Matrix) -> Matrix:
    """The last stage's output."""
    for stage, parameters in links:
        if isinstance(stage, KernelStage):
            x = stage.forward(algebra, x, parameters)
        else:
            x = TracedStage(algebra, stage, x, parameters, "predict").output
    return x


def visit(algebra: Algebra, links: Sequence[Link], x: Matrix, *, training: bool) -> Iterator[Visit]:
    """The way forward, keeping what the way back needs. Random stages run only in `training`."""
    for link in links:
        stage, parameters = link
        if stage.is_random and not training:
            continue
        if isinstance(stage, KernelStage):
            output, kept = stage.forward_keeping(algebra, x, parameters)
        else:
            mode: Mode = "train" if training else "differentiate"
            kept = TracedStage(algebra, stage, x, parameters, mode)
            output = kept.output
        yield Visit(link, x, output, kept)
        x = output


def input_delta(algebra: Algebra, visits: Sequence[Visit], delta: Matrix) -> Matrix:
    """Carry the last stage's δ all the way back to the inputs."""
    for each in reversed(visits):
        delta = each.backward(algebra, delta)
    return delta


def deltas(
    algebra: Algebra, visits: Sequence[Visit], delta: Matrix
) -> Iterator[tuple[Visit, Matrix]]:
    """Each stage that has parameters, last to first, with its δ."""
    first_learner = next(k for k, each in enumerate(visits) if each.link.parameters)
    for number in reversed(range(first_learner, len(visits))):
        if visits[number].link.parameters:
            yield visits[number], delta
        if number > first_learner:
            delta = visits[number].backward(algebra, delta)


def gradients(algebra: Algebra, visits: Sequence[Visit], delta: Matrix) -> list[Matrix]:
    """The gradient of every parameter, first to last, from the last stage's δ."""
    found: list[Matrix] = []
    for each, own_delta in deltas(algebra, visits, delta):
        found = each.gradients(algebra, own_delta) + found
    return found
