"""The base of all configuration: frozen, strict about keys, with errors that say what to fix."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from nunn.errors import ConfigError


def suggest(word: str, known: Iterable[str]) -> str:
    """The likely meaning of a misspelt word, and the choices."""
    choices = sorted(known)
    likely = get_close_matches(word.lower(), choices, n=1)
    guess = f"Did you mean '{likely[0]}'? " if likely else ""
    return f"{guess}Choose from: {', '.join(choices)}" if choices else "It takes none"


class Settings(BaseModel):
    """Validated, immutable settings."""

    # Building validators on first use keeps `import nunn` quick.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True
    )

    def __init__(self, /, *unnamed: Any, **values: Any) -> None:
        if unnamed:
            raise ConfigError(
                f"give {type(self).__name__} its settings by name: "
                f"{', '.join(type(self).model_fields)}"
            )
        try:
            super().__init__(**values)
        except ValidationError as error:
            # A misspelt key also shows up as a missing one, and is the better explanation.
            problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
            raise ConfigError(self._explain(problem)) from None

    @classmethod
    def _explain(cls, problem: Any) -> str:
        place = ".".join(map(str, problem["loc"]))
        match problem["type"]:
            case "extra_forbidden":
                return f"unknown key '{place}'. {suggest(place, cls.model_fields)}"
            case "missing":
                return f"the key '{place}' is missing"
            case "value_error":
                cause = str(problem["ctx"]["error"])
            case _:
                cause = f"{problem['msg']}, not {problem['input']!r:.60}"
        return f"{place}: {cause}" if place else cause


def name_and_options(choice: object) -> tuple[str, dict[str, Any]]:
    """Split `"adam"`, `"c:threads=2,isa=avx2"` or `{"name": "c", "threads": 2}`."""
    if isinstance(choice, Mapping) and isinstance(choice.get("name"), str):
        return choice["name"], {str(key): choice[key] for key in choice if key != "name"}
    if not isinstance(choice, str):
        raise ConfigError(f"expected a name, or a mapping with a 'name' key, not {choice!r:.60}")
    name, _, listed = choice.partition(":")
    pairs = [pair.partition("=") for pair in listed.split(",") if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise ConfigError(f"cannot read '{choice}': write options as name:key=value,key=value")
    return name.strip(), {key.strip(): value.strip() for key, _, value in pairs}


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """Check an argument that counts something."""
    if isinstance(value, Integral) and least <= int(value) <= (most or int(value)):
        return int(value)
    span = f"from {least} to {most:,}" if most else f"of at least {least}"
    raise ConfigError(f"{name} must be a whole number {span}, not {value!r:.60}")
