"""The settings of `nunn train`, from a TOML file and from flags."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from nunn.errors import ConfigError
from nunn.files import reading
from nunn.formulas import Activation, Loss, Optimizer
from nunn.models.numerical import GradientMethod
from nunn.models.schedules import resolve_schedule
from nunn.plugins.registry import resolve
from nunn.settings import Settings

Choice = str | dict[str, Any]  # a name, or a table of `name` and settings
MNIST = "mnist"


class LayerConfig(Settings):
    """A layer. The output layer may leave its size to the data."""

    size: int | None = Field(default=None, ge=1)
    activation: Choice

    @field_validator("activation")
    @classmethod
    def _check(cls, choice: Choice) -> Choice:
        resolve(Activation, choice)
        return choice


class TrainConfig(Settings):
    """What is left as None is chosen to suit the data."""

    data: str
    out: str = "model.json"
    backend: Choice | None = None
    dtype: str = "float32"
    seed: int = Field(default=0, ge=0)
    layers: list[LayerConfig] | None = Field(default=None, min_length=1)
    weight_range: tuple[float, float] | None = None
    loss: Choice | None = None
    optimizer: Choice | None = None
    gradient: Choice = "backprop"
    schedule: Choice | None = None
    epochs: int | None = Field(default=None, ge=1)
    batch_size: int | None = Field(default=None, ge=1)
    shuffle: bool = True
    validation: float | None = Field(default=None, ge=0, lt=1)
    patience: int | None = Field(default=None, ge=1)
    target_loss: float | None = None

    @field_validator("loss", "optimizer", "gradient", "schedule")
    @classmethod
    def _check(cls, choice: Choice | None, info: Any) -> Choice | None:
        """Fail on a wrong name or setting before any data is read."""
        if choice is not None:
            match info.field_name:
                case "loss":
                    resolve(Loss, choice)
                case "optimizer":
                    resolve(Optimizer, choice)
                case "gradient":
                    GradientMethod.of(choice)
                case _:
                    resolve_schedule(choice)
        return choice


def read_config(source: str, flags: dict[str, Any]) -> TrainConfig:
    """`source` is a TOML file or the data itself. Flags that were given override the file."""
    given = {key: value for key, value in flags.items() if value is not None}
    if not source.lower().endswith(".toml"):
        return TrainConfig(**{"data": source, **given})
    with reading(source) as stream:
        try:
            values = tomllib.loads(stream.read().decode("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ConfigError(f"{source} is not valid TOML in UTF-8: {error}") from None
    for key in ("data", "out"):
        if isinstance(values.get(key), str):
            path = Path(source).parent / Path(values[key]).expanduser()
            if values[key] == MNIST and not path.exists():
                continue
            values[key] = str(path)
    try:
        return TrainConfig(**{**values, **given})
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None
