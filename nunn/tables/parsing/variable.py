"""What training decided of a column's cells."""

from typing import Literal

from pydantic import Field

from nunn.data.labels import Label
from nunn.settings import Settings

Kind = Literal["number", "boolean", "date", "time", "duration", "category"]
Way = Literal[".", ",", "day first", "month first"]


class Writing(Settings):
    """How a column's cells were written in training."""

    way: Way | None = None
    """The decimal mark, or the order of a date's parts. None if training did not show it."""
    unit: str | None = ""
    """What stands beside each number. None admits % and any currency."""
    other_units: list[str] = Field(default_factory=list)
    """Those that a few numbers had instead. Such a number counts as missing."""
    date_format: str | None = None
    first_year: int | None = Field(default=None, ge=1, le=9900)
    """Two-digit years fall in the century from here. None refuses them."""
    zone: str | None = None
    """Of times that name none. None if no time named one."""
    spellings: dict[str, str | None] = Field(default_factory=dict)
    """More ways to write a level, and with None a missing value."""
    hash_seed: int | None = Field(default=None, ge=0, lt=2**31)
    """If it is set, the levels and their spellings are hashes of the texts, made with this seed."""


class Variable(Settings):
    """A column that a model reads: an input or a target."""

    name: str
    kind: Kind
    writing: Writing = Field(default_factory=Writing)
    levels: list[Label] = Field(default_factory=list)  # of a category

    def bare(self) -> "Variable":
        """Without whatever a subclass has fitted to its values."""
        return Variable(**{key: getattr(self, key) for key in Variable.model_fields})
