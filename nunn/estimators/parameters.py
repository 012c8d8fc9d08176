"""The estimators' parameters, and the config that they stand for."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from nunn.errors import ConfigError
from nunn.estimators.moving import ARGUMENTS, in_our_words, refuse_their_names
from nunn.formulas import Loss, Optimizer
from nunn.formulas.loss_needs import regression_output
from nunn.models.layers import describe
from nunn.plugins.registry import resolve
from nunn.runs.config import LayerChoice
from nunn.settings import name_and_options
from nunn.tables.candidate import Candidate
from nunn.tables.config import TableConfig

_CONFIG_KEYS = ("schedule", "epochs", "patience", "refine", "effort", "folds", "backend")


@dataclass(eq=False, repr=False)
class Parameters(BaseEstimator):  # type: ignore[misc]
    """The estimators' parameters. As scikit-learn requires, only `fit` checks them."""

    hidden_layer_sizes: tuple[int, ...] | None = None
    activation: Any = None
    _: KW_ONLY
    optimizer: Any = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    schedule: Any = None
    loss: Any = None
    epochs: int | None = None
    batch_size: int | str | None = None
    patience: int | None = None
    refine: Any = None
    effort: int | None = None
    candidates: Any = None
    metric: Any = None
    folds: int | None = None
    max_parameters: int | None = None
    columns: Any = None
    time: Any = None
    gaps: Any = None
    decimal: str | None = None
    backend: Any = None
    n_jobs: int | None = -1
    progress: bool | None = False
    random_state: Any = 0

    def set_params(self, **parameters: Any) -> Self:
        """A search sets its grid's names here."""
        refuse_their_names(parameters, self)
        super().set_params(**parameters)
        return self

    def _config(self, usual: Candidate, output: str, **more: Any) -> TableConfig:
        """The config for these parameters.

        `usual` fills in a network that is only partly described, and `output` is its last
        activation.
        """
        return TableConfig(
            **{key: getattr(self, key) for key in _CONFIG_KEYS},
            layers=self._layers(usual, output),
            optimizer=self._optimizer(usual),
            loss=in_our_words(self.loss),
            batch_size=self._batch_size,
            seed=self._seed(),
            n_jobs=self.n_jobs or 1,
            **more,
        )

    def _output_for_values(self) -> str:
        return regression_output(resolve(Loss, in_our_words(self.loss) or "mse"))

    @property
    def _batch_size(self) -> Any:
        return None if self.batch_size == "auto" else self.batch_size

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _layers(self, usual: Candidate, output: str) -> list[LayerChoice] | None:
        if self.hidden_layer_sizes is None and self.activation is None:
            return None
        sizes = usual.hidden if self.hidden_layer_sizes is None else self.hidden_layer_sizes
        activation = in_our_words(self.activation or usual.activation)
        hidden = [
            LayerChoice(size=size, activation=activation) for size in np.atleast_1d(sizes).tolist()
        ]
        return [*hidden, LayerChoice(activation=output)]

    def _optimizer(self, usual: Candidate) -> dict[str, Any] | None:
        if str(self.learning_rate) in ("constant", "invscaling", "adaptive"):
            raise ConfigError(
                f"learning_rate is a number here, not '{self.learning_rate}': "
                "use schedule='constant', 'decay' or 'cosine'"
            )
        if self.optimizer == "lbfgs":
            raise ConfigError(f"lbfgs is not an optimizer here. {ARGUMENTS['solver']}")
        settings = {"learning_rate": self.learning_rate, "weight_decay": self.weight_decay}
        given = {key: value for key, value in settings.items() if value is not None}
        if self.optimizer is None:
            return usual.optimizer() | given if given else None
        if isinstance(self.optimizer, Optimizer):
            return describe(self.optimizer) | given
        name, own = name_and_options(self.optimizer)
        if name == "adam" and "weight_decay" in given:
            name = "adamw"
        return {"name": name, **own, **given}
