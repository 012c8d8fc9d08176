"""One target's rows, and the networks that each learn from most of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nunn.backend import Array
from nunn.models.definition import Definition
from nunn.models.matrix import MlpMatrixNN
from nunn.plugins.selection import SideBySide
from nunn.runs.member import Member, Split
from nunn.tables.features import Features
from nunn.tables.model import target_outputs
from nunn.tables.recipe import TableRecipe
from nunn.tables.targets import Target


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows that have a value for the target."""

    features: Features
    actual: Array  # the target's values or class numbers
    y: Array  # what the networks are to output
    weights: Array | None
    held: list[Array]  # for each fold, whether it holds out each row

    @classmethod
    def of(
        cls,
        target: Target,
        features: Features,
        values: Array,
        weights: Array | None,
        recipe: TableRecipe,
    ) -> "Folds":
        """`values` is NaN where a row has none."""
        is_known = ~np.isnan(values)
        features = features.take(is_known)
        actual = values[is_known]
        y = target.for_networks(actual, features)
        held = recipe.held_out_rows(y, stratified=bool(target.classes))
        return cls(features, actual, y, None if weights is None else weights[is_known], held)

    @property
    def holds_rows_out(self) -> bool:
        """One fold does not, and nor do several of a very small table."""
        return bool(self.held[0].any())

    def members(self, name: str, definition: Definition, recipe: TableRecipe) -> list[Member]:
        """An untrained network for each fold."""
        members = []
        for number, held in enumerate(self.held):
            net = _new_network(definition.changed(seed=100 * recipe.seed + number), recipe)
            arguments = recipe.fit_arguments_for(int((~held).sum()), validates=self.holds_rows_out)
            training = partial(self._split, ~held)
            validation = partial(self._split, held) if self.holds_rows_out else None
            members.append(Member(f"{name}-{number + 1}", net, arguments, training, validation))
        return members

    def held_out_outputs(self, target: Target, networks: list[MlpMatrixNN]) -> Array:
        """Each row as predicted by the network that held it out or, if none did, by all."""
        if not self.holds_rows_out:
            return target_outputs(target, networks, self.features)
        outputs = np.empty((len(self.features), target.width))
        for net, held in zip(networks, self.held, strict=True):
            outputs[held] = target_outputs(target, [net], self.features.take(held))
        return outputs

    def _split(self, rows: Array) -> Split:
        weights = None if self.weights is None else self.weights[rows]
        return Split(self.features.take(rows), self.y[rows], weights)


def _new_network(definition: Definition, recipe: TableRecipe) -> MlpMatrixNN:
    # One thread each also gives the same bits on any worker.
    arguments = recipe.arguments(definition)
    arguments["backend"] = SideBySide(recipe.backend)
    net = MlpMatrixNN(**arguments)
    if recipe.weight_range is None:  # it starts by answering the mean
        *hidden, (weights, bias) = net.get_weights()
        net.set_weights([*hidden, (0 * weights, bias)])
    return net
