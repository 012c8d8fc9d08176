"""Placeholders for a loss or an optimizer whose plugin is not installed. Only training needs it."""

from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, TypeVar

from pydantic import ConfigDict

from nunn.errors import ModelFileError
from nunn.formulas import Loss, Optimizer, Step, Value
from nunn.formulas.kinds import Named
from nunn.plugins.registry import SCRIPT


def absent_plugin(kind: str, name: str, owner: str) -> str:
    """What is missing, and the remedy."""
    remedy = f"install the plugin {owner}"
    if owner == SCRIPT:
        remedy = "it came from a script, so pass its class to nunn.register first"
    return f"needs the {kind} '{name}': {remedy}"


class Absent(Named):
    """It keeps the name, the settings and the owner, so that the model can be saved again."""

    is_placeholder = True
    owner: ClassVar[str]

    def refuse(self) -> NoReturn:
        """Raise the error for something that needs the real one."""
        missing = absent_plugin(self.kind, self.name, self.owner)
        raise ModelFileError(f"this model predicts, but its training {missing}, and load it again")


class AbsentLoss(Absent, Loss):
    def value(self, y: Value, t: Value) -> Value:
        self.refuse()


class AbsentOptimizer(Absent, Optimizer):
    def update(
        self, parameter: Value, gradient: Value, state: Sequence[Value], step: Step
    ) -> tuple[Value, Sequence[Value]]:
        return parameter, state  # so that a program can be compiled, and holds the moments


Placeholder = TypeVar("Placeholder", bound=Absent)


def placeholder(kind: type[Placeholder], settings: dict[str, Any], **members: Any) -> Placeholder:
    """One of a new class, with these class variables, that takes any settings."""
    members |= {"__module__": __name__, "model_config": ConfigDict(extra="allow")}
    own: type[Placeholder] = type(kind.__name__, (kind,), members)
    return own(**settings)
