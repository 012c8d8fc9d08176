"""The base of all configuration: frozen, strict about keys, with errors that say what to fix."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from functools import wraps
from numbers import Integral
from typing import Any, ParamSpec, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from nunn.errors import ConfigError, FixedSettingError, KeywordError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Words that people bring from other libraries, and where each belongs here, best first.
_OTHER_WORDS = {
    "lr": ["learning_rate", "optimizer"],
    "learning_rate": ["optimizer"],
    "momentum": ["optimizer"],
    "weight_decay": ["optimizer"],
    "random_state": ["seed"],
    "seed": ["random_state"],
    "max_iter": ["epochs", "iterations"],
    "epochs": ["iterations"],
    "verbose": ["progress"],
}


def likely_name(word: str, known: Collection[str], closeness: float = 0.6) -> str | None:
    """What a word that is not known was probably meant to be."""
    likely = [name for name in _OTHER_WORDS.get(word, []) if name in known]
    likely += get_close_matches(word.lower(), known, n=1, cutoff=closeness)
    return likely[0] if likely else None


def suggest(word: str, known: Iterable[str]) -> str:
    """The likely meaning of a misspelt word, and the choices."""
    choices = sorted(known)
    if not choices:
        return "It takes none"
    likely = likely_name(word, choices)
    guess = f"Did you mean '{likely}'? " if likely else ""
    return f"{guess}Choose from: {', '.join(choices)}"


def keywords_of(function: Callable[..., Any]) -> set[str]:
    """The names of a function's own arguments."""
    parameters = inspect.signature(function).parameters.values()
    return {each.name for each in parameters if each.kind != each.VAR_KEYWORD} - {"self", "cls"}


def refuse_unknown(keywords: Iterable[str], known: Collection[str], function: str) -> None:
    """Raise an error that gives the likely name, if a keyword is not known."""
    for keyword in keywords:
        if keyword not in known:
            raise KeywordError(f"{function} has no argument '{keyword}'. {suggest(keyword, known)}")


def checks_keywords(
    function: Callable[Arguments, Result], others: Iterable[str] = ()
) -> Callable[Arguments, Result]:
    """Makes a wrong keyword to a public function a `ConfigError` that gives the likely name."""
    known = {*keywords_of(function), *others}

    @wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if keywords:
            name = type(arguments[0]).__name__ if function.__name__ == "__init__" else None
            refuse_unknown(keywords, known, name or function.__name__)
        return function(*arguments, **keywords)

    return checked


def passes_keywords(
    others: Iterable[str],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """`checks_keywords`, for a function that also takes these and passes them on."""
    return lambda function: checks_keywords(function, others)


def require_type(name: str, value: object, kind: type, wanted: str) -> None:
    """Check an argument that is an object, such as a model."""
    if not isinstance(value, kind):
        raise ConfigError(f"{name} must be {wanted}, not {value!r:.60}")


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

    def changed(self, **changes: Any) -> Self:
        """A validated copy, with some settings replaced."""
        settings = {key: getattr(self, key) for key in type(self).model_fields}
        return type(self)(**settings | changes)

    def __setattr__(self, name: str, value: Any) -> None:
        try:
            super().__setattr__(name, value)
        except ValidationError:
            remedy = "assign the model's own" if name == "learning_rate" else "make a new one"
            raise FixedSettingError(
                f"the {name} of this {type(self).__name__} cannot be assigned: {remedy}"
            ) from None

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
    """Split `"adam"`, `"c:threads=2,isa=avx2"` or `{"name": "c", "threads": 2}`.

    In text, a value with commas is a list, as in `"quick:hidden=32,32"`.
    """
    if isinstance(choice, Mapping) and isinstance(choice.get("name"), str):
        return choice["name"], {str(key): choice[key] for key in choice if key != "name"}
    if not isinstance(choice, str):
        raise ConfigError(f"expected a name, or a mapping with a 'name' key, not {choice!r:.60}")
    name, _, listed = choice.partition(":")
    pairs = [pair.partition("=") for pair in re.split(",(?=[^,]*=)", listed) if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise ConfigError(f"cannot read '{choice}': write options as name:key=value,key=value")
    return name.strip(), {key.strip(): _text_or_list(value) for key, _, value in pairs}


def _text_or_list(text: str) -> str | list[str]:
    items = [
        item.strip()
        for item in text.strip().removeprefix("[").removesuffix("]").split(",")
        if item.strip()
    ]
    return items if len(items) > 1 else "".join(items)


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """Check an argument that counts something."""
    if isinstance(value, Integral) and least <= int(value) and (most is None or int(value) <= most):
        return int(value)
    span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise ConfigError(f"{name} must be a whole number {span}, not {value!r:.60}")
