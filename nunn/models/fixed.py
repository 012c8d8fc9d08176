"""Members of a model that can be read, and that say what to do instead of being assigned."""

from operator import attrgetter
from typing import Generic, NoReturn, TypeVar

from nunn.errors import FixedSettingError

Value = TypeVar("Value")


class Fixed(Generic[Value]):
    """Reads a path of attributes, such as `_definition.loss`."""

    def __init__(self, path: str, remedy: str = "") -> None:
        self._get = attrgetter(path)
        self._remedy = remedy or "make a new model, and give it this one's weights by copy_from"

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: object, owner: type | None = None) -> Value:
        value: Value = self if model is None else self._get(model)  # type: ignore[assignment]
        return value

    def __set__(self, model: object, value: NoReturn) -> NoReturn:
        raise FixedSettingError(f"a model's {self._name} cannot be assigned: {self._remedy}")
