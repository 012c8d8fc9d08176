"""What a device's driver must do. It knows nothing of networks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import OutOfMemoryError


class Span(NamedTuple):
    """A place in a buffer, counted in elements."""

    buffer: Any
    at: int = 0

    def plus(self, count: int) -> "Span":
        return Span(self.buffer, self.at + count)


class Launch(NamedTuple):
    """One run of a kernel."""

    kernel: Any
    groups: int
    threads: int
    arguments: tuple[Any, ...]  # buffers and NumPy scalars


class Product(NamedTuple):
    """c = a b, for a vendor's library. Each matrix is row-major with its own stride."""

    rows: int
    depth: int
    columns: int
    spans: tuple[Span, Span, Span]
    strides: tuple[int, int, int]
    transpose_a: bool = False
    transpose_b: bool = False

    def as_gemm(self, one: Any, zero: Any, address: Callable[[Span], Any]) -> tuple[Any, ...]:
        """The arguments of BLAS's gemm, which is column-major and so computes cᵀ = bᵀ aᵀ."""
        a, b, c = map(address, self.spans)
        a_stride, b_stride, c_stride = self.strides
        shape = int(self.transpose_b), int(self.transpose_a), self.columns, self.rows, self.depth
        return *shape, one, b, b_stride, a, a_stride, zero, c, c_stride


class Driver(ABC):
    """Work runs in the order given. Only `read` and `wait` are sure to wait for it."""

    device: str
    is_cpu: bool
    has_float64: bool
    units: int  # groups that run at once
    max_threads: int  # in a group
    shared_bytes: int  # of a group
    data_bytes: int  # the most that a data set may take
    library: str | None = None  # if there is one, `run` and `sequence` also take a Product

    @abstractmethod
    def allocate(self, count: int, dtype: Any) -> Span:
        """Zeros. Raises `OutOfMemoryError`."""

    @abstractmethod
    def write(self, to: Span, values: Array) -> None:
        """Copy from the host."""

    @abstractmethod
    def read(self, source: Span, count: int, dtype: Any) -> Array:
        """Copy to the host."""

    @abstractmethod
    def copy(self, to: Span, source: Span, count: int, dtype: Any) -> None:
        """Copy within the device."""

    @abstractmethod
    def wait(self) -> None:
        """Until all the work is done."""

    @abstractmethod
    def build(self, source: str, threads: int) -> Any:
        """The kernel `run`, or None if it cannot have groups of this many threads."""

    @abstractmethod
    def launch(self, launch: Launch) -> None:
        """Queue a kernel."""

    def run(self, work: Sequence[Any]) -> None:
        """Queue launches."""
        for launch in work:
            self.launch(launch)

    def sequence(self, work: Sequence[Any]) -> Callable[[], None]:
        """A function that queues these launches, to be called many times."""
        return lambda: self.run(work)

    def upload(self, values: Array) -> Span:
        """An array on the device, to be read only."""
        span = self.allocate(values.size, values.dtype)
        self.write(span, values)
        return span

    def out_of_memory(self) -> OutOfMemoryError:
        """The error for a failed allocation."""
        return OutOfMemoryError(
            f"{self.device} is out of memory: use a smaller network or batch, or another backend"
        )

    def deliver(self, source: Span, count: int, like: Array) -> Array:
        """A result, on the host or the device as the user's array `like` was."""
        return self.read(source, count, like.dtype)


def pack(arguments: Sequence[Span | int | np.floating[Any]]) -> tuple[Any, ...]:
    """Kernel arguments with their exact types, since neither runtime checks them."""
    packed: list[Any] = []
    for argument in arguments:
        if isinstance(argument, Span):
            packed += [argument.buffer, np.int64(argument.at)]
        else:
            packed.append(np.int32(argument) if isinstance(argument, int) else argument)
    return tuple(packed)
