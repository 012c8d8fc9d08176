"""The OpenCL backend: a thin driver under the shared kernels."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any, Literal

import numpy as np
import pyopencl as cl

from nunn.backend import Array, Settings
from nunn.errors import BackendError
from nunn_backends.device.backend import DeviceBackend
from nunn_backends.device.driver import Driver, Launch, Span
from nunn_backends.opencl.devices import find_device, refuse_after_fork

FILL_BYTES = 1 << 30  # NVIDIA's driver hangs on a fill of 2 GiB
PLATFORMS_WITHOUT_FILL = {"Apple"}  # where a fill is reported to leave the buffer as it was
_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)
# PyOpenCL warns of any remark that a compiler makes, and some make one for every kernel.
_IGNORE_REMARKS = ("ignore", None, cl.CompilerWarning, None, 0)
_FLOAT64 = "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif\n"


class OpenCLOptions(Settings):
    """`platform` and `device` are a number or part of a name. `tiles` overrides their kind."""

    platform: int | str | None = None
    device: int | str | None = None
    tiles: Literal["cpu", "gpu"] | None = None


@cache
def _context(device: Any) -> Any:
    return cl.Context([device])


@lru_cache(maxsize=1024)
def _program(context: Any, source: str) -> Any:
    # `catch_warnings` swaps the whole list, so two threads that use it can leave the wrong one.
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_REMARKS)
    try:
        return cl.Program(context, _FLOAT64 + source).build(["-cl-std=CL1.2", "-w"])
    finally:
        with suppress(ValueError):  # the host has reset its filters meanwhile
            filters.remove(_IGNORE_REMARKS)


class OpenCLDriver(Driver):
    """One in-order queue."""

    def __init__(self, device: Any, tiles: str | None) -> None:
        self._device = device
        self._context = _context(device)
        self._queue = cl.CommandQueue(self._context)
        self._lock = threading.Lock()
        self.device = f"{device.name.strip()} ({device.platform.name})"
        self._can_fill = device.platform.name not in PLATFORMS_WITHOUT_FILL
        self.is_cpu = tiles == "cpu" if tiles else not device.type & cl.device_type.GPU
        self.has_float64 = "cl_khr_fp64" in device.extensions
        self.units, self.shared_bytes = device.max_compute_units, device.local_mem_size
        self.max_threads = min(device.max_work_group_size, device.max_work_item_sizes[0])
        self.data_bytes = min(device.max_mem_alloc_size, device.global_mem_size // 2)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        refuse_after_fork()
        try:
            with self._lock:  # a kernel object cannot be given arguments from two threads
                yield
        except cl.Error as error:
            if getattr(error, "code", None) in _OUT_OF_MEMORY:
                raise self.out_of_memory() from error
            raise BackendError(
                f"OpenCL failed on {self.device}: {error}. Try another backend"
            ) from error

    def allocate(self, count: int, dtype: Any) -> Span:
        size = max(count, 1) * np.dtype(dtype).itemsize
        if size > self._device.max_mem_alloc_size:
            raise self.out_of_memory()
        with self._explained():
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
            for start in range(0, size, FILL_BYTES):
                length = min(FILL_BYTES, size - start)
                if self._can_fill:
                    cl.enqueue_fill_buffer(self._queue, buffer, np.int32(0), start, length)
                else:
                    cl.enqueue_copy(self._queue, buffer, np.zeros(length, "u1"), dst_offset=start)
        return Span(buffer)

    def write(self, to: Span, values: Array) -> None:
        with self._explained():
            if values.size:
                cl.enqueue_copy(self._queue, to.buffer, values, dst_offset=to.at * values.itemsize)

    def read(self, source: Span, count: int, dtype: Any) -> Array:
        values = np.empty(count, dtype)
        with self._explained():
            cl.enqueue_copy(
                self._queue, values, source.buffer, src_offset=source.at * values.itemsize
            )
        return values

    def copy(self, to: Span, source: Span, count: int, dtype: Any) -> None:
        size = np.dtype(dtype).itemsize
        offsets = {"src_offset": source.at * size, "dst_offset": to.at * size}
        with self._explained():
            if count:
                cl.enqueue_copy(
                    self._queue, to.buffer, source.buffer, byte_count=count * size, **offsets
                )

    def wait(self) -> None:
        with self._explained():
            self._queue.finish()

    def build(self, source: str, threads: int) -> Any:
        info = cl.kernel_work_group_info
        with self._explained():
            kernel: Any = cl.Kernel(_program(self._context, source), "run")
            limit = kernel.get_work_group_info(info.WORK_GROUP_SIZE, self._device)
            shared = kernel.get_work_group_info(info.LOCAL_MEM_SIZE, self._device)
        return kernel if threads <= limit and shared <= self.shared_bytes else None

    def launch(self, launch: Launch) -> None:
        kernel, groups, threads, arguments = launch
        with self._explained():
            kernel(self._queue, (groups * threads,), (threads,), *arguments)

    def sequence(self, work: Sequence[Launch]) -> Callable[[], None]:
        # Setting arguments costs far more than a launch, so each launch gets a kernel of its own.
        bound = []
        with self._explained():
            for kernel, groups, threads, arguments in work:
                own = cl.Kernel(kernel.program, "run")
                for number, argument in enumerate(arguments):
                    own.set_arg(number, argument)
                bound.append((own, (groups * threads,), (threads,)))

        def replay(kept: object = work) -> None:  # a kernel does not keep its buffers alive
            with self._explained():
                for launch in bound:
                    cl.enqueue_nd_range_kernel(self._queue, *launch)

        return replay


class OpenCLBackend(DeviceBackend):
    """Any OpenCL 1.2 device."""

    Options = OpenCLOptions
    recorded_path = "recorded step (OpenCL queue)"

    def __init__(self, options: OpenCLOptions | None = None) -> None:
        options = options or OpenCLOptions()
        driver = OpenCLDriver(find_device(options.platform, options.device), options.tiles)
        super().__init__(
            options, driver, f"OpenCL epoch ({'CPU' if driver.is_cpu else 'GPU'} tiles)"
        )
