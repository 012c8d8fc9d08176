"""The CuPy backend: CUDA graphs of the shared kernels, and cuBLAS for wide layers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime
from pydantic import Field

from nunn.backend import Array, Settings
from nunn.errors import BackendError, NunnError
from nunn_backends.device.backend import DeviceBackend
from nunn_backends.device.driver import Driver, Launch, Product, Span

_DLPACK_CUDA, _DLPACK_MANAGED = 2, 13


class CupyOptions(Settings):
    """`device` is the number of a CUDA device."""

    device: int = Field(default=0, ge=0)


class CupyDriver(Driver):
    """Works on the caller's current stream, so that their arrays need no synchronisation."""

    is_cpu, has_float64, library = False, True, "cuBLAS"

    def __init__(self, number: int) -> None:
        try:
            count = runtime.getDeviceCount()
        except runtime.CUDARuntimeError as error:
            raise BackendError(
                f"CUDA has no driver or no device ({error}): install an NVIDIA driver that is "
                "new enough for this CuPy, and start workers with 'spawn', not 'fork'"
            ) from None
        if number >= count:
            raise BackendError(f"there is no CUDA device {number}: choose from 0 to {count - 1}")
        self.number = number
        properties = runtime.getDeviceProperties(number)
        self.device = properties["name"].decode()
        self.units = properties["multiProcessorCount"]
        self.max_threads = properties["maxThreadsPerBlock"]
        self.shared_bytes = properties["sharedMemPerBlock"]
        self.data_bytes = properties["totalGlobalMem"] // 2

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self.number):
                yield
        except NunnError:
            raise
        except MemoryError as error:
            raise self.out_of_memory() from error
        except (RuntimeError, ImportError, cupy.cuda.compiler.CompileException) as error:
            raise BackendError(
                f"CUDA failed on {self.device}: {error}. Check that CuPy has the CUDA libraries"
            ) from error

    def allocate(self, count: int, dtype: Any) -> Span:
        with self._on_device():
            return Span(cupy.zeros(max(count, 1), dtype))

    def upload(self, values: Array) -> Span:
        if isinstance(values, cupy.ndarray):
            return Span(values.reshape(-1))
        return super().upload(values)

    def write(self, to: Span, values: Array) -> None:
        on_host = np.ascontiguousarray(values).reshape(-1)
        with self._on_device():
            to.buffer[to.at : to.at + values.size].set(on_host)
            # The copy is asynchronous, and CuPy does not keep its source alive.
            cupy.cuda.get_current_stream().synchronize()

    def read(self, source: Span, count: int, dtype: Any) -> Array:
        with self._on_device():
            return np.asarray(source.buffer[source.at : source.at + count].get())

    def deliver(self, source: Span, count: int, like: Array) -> Any:
        if isinstance(like, cupy.ndarray):
            return source.buffer[source.at : source.at + count]
        return super().deliver(source, count, like)

    def copy(self, to: Span, source: Span, count: int, dtype: Any) -> None:
        size = np.dtype(dtype).itemsize
        target, origin = (span.buffer.data + span.at * size for span in (to, source))
        with self._on_device():
            target.copy_from_device_async(origin, count * size)

    def wait(self) -> None:
        with self._on_device():
            cupy.cuda.get_current_stream().synchronize()

    def build(self, source: str, threads: int) -> Any:
        with self._on_device():
            # Launch bounds make the compiler fit this many threads.
            return cupy.RawModule(code=source).get_function("run").kernel

    def launch(self, launch: Launch) -> None:
        self.run([launch])

    def run(self, work: Sequence[Launch | Product]) -> None:
        with self._on_device():
            self._play(
                [self._prepare(each) for each in work],
                any(isinstance(each, Product) for each in work),
            )

    def sequence(self, work: Sequence[Launch | Product]) -> Callable[[], None]:
        with self._on_device():
            calls = [self._prepare(each) for each in work]
        # CuPy refuses cuBLAS inside a capture. Wide layers keep the device busy without a graph.
        uses_library = any(isinstance(each, Product) for each in work)
        if not uses_library:
            with self._on_device():
                calls = self._as_graph(calls)

        def replay(kept: object = work) -> None:  # a graph does not keep its buffers alive
            with self._on_device():
                self._play(calls, uses_library)

        return replay

    def _as_graph(self, calls: list[Callable[[], None]]) -> list[Callable[[], None]]:
        """One launch of a CUDA graph, or the calls as they are if they cannot be captured.

        Another thread can break a capture, as CuPy does when it frees a cuBLAS handle.
        """
        try:
            with cupy.cuda.Stream(non_blocking=True) as stream:
                stream.begin_capture()
                try:
                    self._play(calls, uses_library=False)
                finally:
                    graph = stream.end_capture()
        except RuntimeError:  # a fault that is not the capture's comes again when they run
            return calls
        return [graph.launch]

    def _play(self, calls: list[Callable[[], None]], uses_library: bool) -> None:
        if uses_library:
            from cupy.cuda import cublas

            handle = cupy.cuda.device.get_cublas_handle()
            cublas.setPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)
            cublas.setMathMode(handle, cublas.CUBLAS_DEFAULT_MATH)  # no TF32
        for call in calls:
            call()

    def _prepare(self, work: Launch | Product) -> Callable[[], None]:
        if isinstance(work, Launch):
            return partial(work.kernel, (work.groups,), (work.threads,), work.arguments)
        from cupy.cuda import cublas

        dtype = work.spans[0].buffer.dtype
        gemm = cublas.sgemm if dtype == np.float32 else cublas.dgemm
        factors = np.array([1, 0], dtype)
        one, zero = factors.ctypes.data, factors[1:].ctypes.data
        arguments = work.as_gemm(one, zero, lambda at: at.buffer.data.ptr + at.at * dtype.itemsize)

        def multiply(kept: object = factors) -> None:
            gemm(cupy.cuda.device.get_cublas_handle(), *arguments)

        return multiply


class CupyBackend(DeviceBackend):
    """NVIDIA GPUs."""

    Options = CupyOptions
    recorded_path = "recorded step (CUDA graph)"

    def __init__(self, options: CupyOptions | None = None) -> None:
        options = options or CupyOptions()
        super().__init__(options, CupyDriver(options.device), "CUDA epoch")
        # Counting devices does not show that the compiler is there, and running a kernel does.
        source, total = (self.allocate((1, 1), np.dtype("float32")) for _ in range(2))
        self.reduce("sum", source, 0, total)

    def adopt(self, array: object) -> Any:
        where = getattr(array, "__dlpack_device__", None)
        if where is None or where()[0] not in (_DLPACK_CUDA, _DLPACK_MANAGED):
            return None
        adopted = array if isinstance(array, cupy.ndarray) else cupy.from_dlpack(array)
        # The core converts such arrays with CuPy, which works on the current device.
        wanted = self.options.device
        places = (adopted.device.id, runtime.getDevice())
        if places != (wanted, wanted):
            raise BackendError(
                f"the model is on CUDA device {wanted}, but an array is on {places[0]} and the "
                f"current device is {places[1]}: make and use it inside cupy.cuda.Device({wanted})"
            )
        return adopted
