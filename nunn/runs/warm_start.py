"""What a model keeps of its training, for a warm start."""

from typing import Any, Self

from pydantic import Field

from nunn.settings import Settings

KEPT_SETTINGS = "class_weight", "time", "refine"


class KeptSettings(Settings):
    """The settings that hold in a warm start, unless they are set anew."""

    settings: dict[str, Any] = Field(default_factory=dict)
    max_parameters: int | None = None  # which the networks must not outgrow

    @classmethod
    def of(cls, config: Settings, max_parameters: int | None = None) -> Self:
        """What a run with this config leaves for the next."""
        settings = config.model_dump(include=set(KEPT_SETTINGS), exclude_none=True)
        return cls(settings=settings, max_parameters=max_parameters)
