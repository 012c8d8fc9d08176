"""Temporary files for data that does not fit in memory."""

import os
import tempfile
import threading
import weakref
from typing import Any

from nunn.errors import FileError
from nunn.files import explained

_REMEDY = "Free some space there, or set TMPDIR to a folder that has room."

_by_key: "weakref.WeakValueDictionary[str, ScratchFile]" = weakref.WeakValueDictionary()


class ScratchFile:
    """It has no name in any folder, so the system frees it however the process ends.

    It is read with plain reads, since the pages of a mapped file would count as memory in use.
    """

    def __init__(self, key: str | None = None) -> None:
        """A copy in another process has the original's `key`."""
        self.key = key or os.urandom(16).hex()
        self.size = 0
        self._lock = threading.Lock()
        with _explained("write"):
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (`close` closes it)
        self.close = weakref.finalize(self, self._file.close)
        _by_key[self.key] = self

    def __reduce__(self) -> tuple[Any, ...]:
        """Only its key is pickled. The other process must have been sent a copy."""
        return find_scratch_file, (self.key,)

    def append(self, data: Any) -> int:
        """Write the bytes of a buffer at the end. Returns where they start."""
        left = memoryview(data).cast("B")
        with self._lock, _explained("write"):
            start = self._file.seek(self.size)
            self.size += len(left)
            while left:
                left = left[self._file.write(left) :]
        return start

    def read_into(self, start: int, buffer: Any) -> None:
        """Fill a buffer with the bytes from `start` on."""
        left = memoryview(buffer).cast("B")
        with self._lock, _explained("read"):
            self._file.seek(start)
            while left:
                if not (count := self._file.readinto(left)):
                    raise OSError("it has been cut short")
                left = left[count:]

    def read(self, start: int, size: int) -> bytearray:
        """So many bytes, from `start` on."""
        data = bytearray(size)
        self.read_into(start, data)
        return data


def has_scratch_file(key: str) -> bool:
    """Whether this process has that file, or a copy of it."""
    return key in _by_key


def find_scratch_file(key: str) -> ScratchFile:
    """This process's copy of a file."""
    if (found := _by_key.get(key)) is None:
        raise FileError("a worker has lost its copy of the table's features: train again")
    return found


def _explained(action: str) -> Any:
    return explained(action, f"a temporary file in {tempfile.gettempdir()}", _REMEDY)
