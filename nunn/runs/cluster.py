"""Fits jobs on a Dask cluster. The data that they share goes to each worker only once."""

import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from cloudpickle import Pickler

from nunn.runs.job import SharedData
from nunn.scratch import ScratchFile, find_scratch_file, has_scratch_file

SENT_BYTES = 16 << 20  # of a file, at a time


class Cluster:
    """What it has sent stays on the workers for as long as it lives, or until its client ends."""

    def __init__(self, client: Any, files: Sequence[ScratchFile]) -> None:
        """Each worker gets a copy of `files`."""
        self._client = client
        self._shared: dict[SharedData, Any] = {}  # the future of each
        if files:
            client.wait_for_workers(1)
        self._workers = list(client.nthreads()) if files else None  # a later one has no copies
        self._copies = [future for file in files for future in self._send(file)]

    def map(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """The function's result for each tuple of arguments. The first calls start first."""
        futures = []
        for number, arguments in enumerate(calls):
            payload, shared = _without_shared_data(arguments)
            sent = [self._scatter(payload), *map(self._future_of, shared)]
            options = {"workers": self._workers, "priority": -number, "pure": False}
            futures.append(self._client.submit(_call, function, *sent, **options))
        return list(self._client.gather(futures))

    def _future_of(self, data: SharedData) -> Any:
        if data not in self._shared:
            self._shared[data] = self._scatter(data)
        return self._shared[data]

    def _scatter(self, data: object) -> Any:
        [future] = self._client.scatter([data], workers=self._workers, hash=False)
        return future

    def _send(self, file: ScratchFile) -> list[Any]:
        """The futures that keep the workers' copies open. A worker in this process needs none."""
        client = self._client
        has_copy = client.run(has_scratch_file, file.key, workers=self._workers)
        lacking = [worker for worker, has in has_copy.items() if not has]
        copies = [client.submit(_Copy, file.key, workers=[each], pure=False) for each in lacking]
        client.gather([client.submit(bool, copy, pure=False) for copy in copies])
        for start in range(0, file.size if lacking else 0, SENT_BYTES):
            data = file.read(start, min(SENT_BYTES, file.size - start))
            client.run(_append, file.key, start, bytes(data), workers=lacking)
        return copies


class _Copy:
    """Holds a worker's copy of a file open."""

    def __init__(self, key: str) -> None:
        self._file = find_scratch_file(key) if has_scratch_file(key) else ScratchFile(key)

    def __reduce__(self) -> NoReturn:
        raise TypeError("Dask must not spill it to disk, which would close the file")


def _append(key: str, start: int, data: bytes) -> None:
    file = find_scratch_file(key)
    if file.size == start:  # or else another worker in this process has written it
        file.append(data)


def _without_shared_data(arguments: tuple[Any, ...]) -> tuple[bytes, list[SharedData]]:
    """A pickle that has a number in place of each piece of shared data, and those pieces."""
    numbers: dict[SharedData, int] = {}

    class NumberingPickler(Pickler):  # type: ignore[misc]
        def persistent_id(self, item: object) -> int | None:
            return numbers.setdefault(item, len(numbers)) if isinstance(item, SharedData) else None

    stream = io.BytesIO()
    NumberingPickler(stream).dump(arguments)
    return stream.getvalue(), list(numbers)


def _call(function: Callable[..., Any], payload: bytes, *shared: SharedData) -> Any:
    class FillingUnpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> SharedData:
            return shared[number]

    return function(*FillingUnpickler(io.BytesIO(payload)).load())
