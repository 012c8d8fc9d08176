"""What each format's writer gives."""

from typing import NamedTuple


class Written(NamedTuple):
    """A file's bytes, and what it takes to run it."""

    content: bytes
    weight_bytes: int  # of its weights and its other arrays, once they are loaded
    stack_bytes: int | None = None
    function: str | None = None  # to call, if its name depends on the file's
