"""The contract for candidates: the kinds of network that are tried on a table."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator

from nunn.formulas.kinds import Named
from nunn.models.layers import DropoutRate, Layer
from nunn.network.stage import Stage

VECTOR_UNITS = 16  # a layer takes as long as if its size were rounded up to a multiple of this
MUON_ITERATIONS = 3  # which did as well on tables as the usual five, in three quarters of the time
MAX_REGULARIZED_ROWS = 6000  # with more rows, noise matters less, and regularization is reduced


class Candidate(Named):
    """A network's architecture and hyperparameters. Each fold trains one network of it."""

    kind = "candidate"
    learned_fields = ("widenings",)

    hidden: tuple[PositiveInt, ...] = (64, 64, 64)
    activation: str = "silu"
    dropout: DropoutRate = 0.0
    number_embedding_size: int = Field(default=4, ge=0)  # with 0, numbers are not embedded
    category_embedding_size: PositiveInt = 8
    learning_rate: float = Field(default=0.02, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    # Far above Adam's usual epsilon, so that weights with next to no gradient stay nearly still.
    epsilon: float = Field(default=1e-4, gt=0)
    epoch_share: float = Field(default=0.5, gt=0)  # of the epochs that the table's size calls for
    batch_factor: PositiveInt = 1  # on the batch size that the table's size calls for
    uses_muon: bool = False  # for the hidden matrices, in place of AdamW
    # The share of all the steps that a moving average of the weights spans. With 0, there is none.
    average_share: float = Field(default=0.0, ge=0, le=1)
    generated_features: Literal["arithmetic", "target_means"] | None = None
    is_gated: bool = True  # whether each column is multiplied by a learned gate
    widenings: tuple[float, ...] = ()  # the factors by which nunn widens `layers`

    @field_validator("hidden", mode="before")
    @classmethod
    def _take_one_size(cls, sizes: object) -> object:
        return [sizes] if isinstance(sizes, int | str) else sizes

    def layers(self, features: int) -> Sequence[Layer | Stage]:
        """The hidden layers, for a table that has so many features."""
        return [Layer(size, self.activation, dropout=self.dropout) for size in self.hidden]

    def optimizer(self) -> dict[str, Any]:
        """The optimizer's name and settings."""
        settings = self.model_dump(include={"learning_rate", "weight_decay", "epsilon"})
        if self.uses_muon:
            return {"name": "muon", "beta2": 0.99, "iterations": MUON_ITERATIONS, **settings}
        return {"name": "adamw", "beta2": 0.99, **settings}

    def adapted(self, rows: int, targets: int) -> Self:
        """A copy with settings that suit so many rows, and so many targets in one network."""
        regularization = min(1, MAX_REGULARIZED_ROWS / rows)
        # Wider, longer and slower for several targets, yet cheaper than a network for each.
        growth: float = targets**0.25
        return self.widened(growth).changed(
            epsilon=self.epsilon * regularization,
            weight_decay=self.weight_decay * regularization / growth,
            learning_rate=self.learning_rate / growth,
            epoch_share=self.epoch_share * growth,
        )

    def widened(self, factor: float) -> Self:
        """A copy whose hidden layers are about `factor` times as wide."""
        return self if factor == 1 else self.changed(widenings=(*self.widenings, factor))

    def widened_layers(self, features: int) -> list[Layer | Stage]:
        """`layers`, as they are trained."""
        layers = list(self.layers(features))
        for factor in self.widenings:
            layers = [_widened(layer, factor) for layer in layers]
        return layers


def _widened(layer: Layer | Stage, factor: float) -> Layer | Stage:
    if not isinstance(layer, Layer):
        return layer
    multiple = VECTOR_UNITS if layer.size >= VECTOR_UNITS else 1
    return layer.changed(size=multiple * round(factor * layer.size / multiple))
