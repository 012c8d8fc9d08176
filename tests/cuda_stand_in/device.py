"""The functions of CUDA that nunn's use of CuPy reaches. Pointers and handles are integers."""
# ruff: noqa: N802, N815 (CUDA's names)

import ctypes
import subprocess
import tempfile
from collections import Counter, defaultdict
from ctypes import c_int, c_size_t, c_uint, c_void_p, memmove, memset, string_at
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from cuda.bindings import runtime

HERE = Path(__file__).parent
MEMORY = 8 << 30
ERROR_NAME = ctypes.create_string_buffer(b"an error of the stand-in")
OUT_OF_MEMORY, INVALID_IN_CAPTURE, CAPTURE_INVALIDATED = 2, 900, 901
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
DEVICE_MEMORY, MANAGED_MEMORY = 2, 3
COMPUTE_CAPABILITY = {75: 9, 76: 0}  # by the number of the attribute


def put(address, value, kind=c_int):
    kind.from_address(address).value = value


def matrix(address, rows, columns, stride, dtype, is_transposed=False):
    """Column-major, as BLAS has them."""
    rows, columns = (columns, rows) if is_transposed else (rows, columns)
    size = np.dtype(dtype).itemsize
    memory = (ctypes.c_char * (((columns - 1) * stride + rows) * size)).from_address(address)
    stored = np.ndarray((rows, columns), dtype, memory, strides=(size, stride * size))
    return stored.T if is_transposed else stored


class Device:
    def __init__(self):
        self.source = ""  # of the module that is being loaded
        self.calls = Counter()
        self.breaks_captures = False  # as another thread can
        self._folder = tempfile.TemporaryDirectory()
        self._handles = count(16)
        self._objects = {}  # memory, kernels and graphs, by address or handle
        self._queues = defaultdict(list)  # by stream
        self._captures = {}
        self._blas_stream = 0
        self._threads = self._library("gcc", HERE / "threads.c")
        self._threads.run_grid.argtypes = [c_void_p, ctypes.c_char_p, c_uint, c_uint]
        self._threads.run_grid.restype = ctypes.c_bool

    def _library(self, compiler, source, *more):
        file = Path(self._folder.name, f"{next(self._handles)}.so")
        options = ["-O1", "-shared", "-fPIC", f"-I{self._folder.name}", f"-o{file}"]
        subprocess.run([compiler, *options, source, *more], check=True)
        return ctypes.CDLL(str(file))

    def _hand_out(self, address, value=None):
        handle = next(self._handles)
        self._objects[handle] = value
        put(address, handle, c_size_t)

    def _queue(self, stream, *work):
        self._captures.get(stream, self._queues[stream]).extend(work)

    def _succeed(self, *_):
        pass

    cudaSetDevice = cudaGetLastError = cudaStreamDestroy = cuModuleUnload = _succeed
    cudaGraphDestroy = cudaGraphExecDestroy = cudaEventDestroy = cublasDestroy = _succeed
    cublasSetPointerMode = cublasSetMathMode = _succeed

    def cudaGetErrorName(self, error):
        return ctypes.addressof(ERROR_NAME)

    cudaGetErrorString = cudaGetErrorName

    def cudaGetDeviceCount(self, into):
        put(into, 1)

    def cudaGetDevice(self, into):
        put(into, 0)

    def cudaRuntimeGetVersion(self, into):
        put(into, 13000)

    cudaDriverGetVersion = cudaRuntimeGetVersion

    def cudaDeviceGetAttribute(self, into, attribute, device):
        put(into, COMPUTE_CAPABILITY.get(attribute, 0))

    def cudaGetDeviceProperties(self, into, device):
        """An H100's limits."""
        properties = runtime.cudaDeviceProp()
        properties.name = b"a stand-in for CUDA".ljust(256, b"\0")
        properties.totalGlobalMem = MEMORY
        properties.multiProcessorCount, properties.maxThreadsPerBlock = 132, 1024
        properties.sharedMemPerBlock = 48 * 1024
        memmove(into, properties.getPtr(), 512)

    def cuCtxGetCurrent(self, into):
        put(into, 1, c_size_t)

    # Memory

    def cudaMalloc(self, into, size, kind=DEVICE_MEMORY):
        if size > MEMORY:
            return OUT_OF_MEMORY
        memory = np.full(size + 512, 0xFF, np.uint8)  # which is NaN
        address = memory.ctypes.data + -memory.ctypes.data % 512
        self._objects[address] = memory, kind
        put(into, address, c_size_t)

    def cudaMemGetInfo(self, free, total):
        put(free, MEMORY, c_size_t), put(total, MEMORY, c_size_t)

    def cudaMallocManaged(self, into, size, flags):
        return self.cudaMalloc(into, size, MANAGED_MEMORY)

    def cudaHostAlloc(self, into, size, flags):
        return self.cudaMalloc(into, size)

    def cudaFree(self, address):
        self.cudaDeviceSynchronize()
        self._objects.pop(address, None)

    cudaFreeHost = cudaFree

    def cudaPointerGetAttributes(self, into, address):
        _, kind = self._objects[max(start for start in self._objects if start <= address)]
        memset(into, 0, 24)
        put(into, kind)

    def cudaMemsetAsync(self, address, value, size, stream):
        self._queue(stream, partial(memset, address, value, size))

    def cudaMemcpyAsync(self, to, source, size, kind, stream):
        """The host's memory is read as late as CUDA allows, and waited for if it is written."""
        self.calls["bytes in"] += size * (kind == HOST_TO_DEVICE)
        self._queue(stream, partial(memmove, to, source, size))
        return self.cudaStreamSynchronize(stream) if kind == DEVICE_TO_HOST else 0

    # Streams and graphs

    def cudaStreamCreateWithPriority(self, into, *settings):
        self._hand_out(into)

    cudaEventCreateWithFlags = cudaStreamCreateWithPriority

    def cudaStreamSynchronize(self, stream):
        if stream in self._captures:
            return INVALID_IN_CAPTURE
        for work in self._queues.pop(stream, ()):
            work()

    def cudaDeviceSynchronize(self):
        for stream in list(self._queues):
            self.cudaStreamSynchronize(stream)

    def cudaStreamIsCapturing(self, stream, into):
        put(into, stream in self._captures)

    def cudaStreamBeginCapture(self, stream, mode):
        self._captures[stream] = []

    def cudaStreamEndCapture(self, stream, into):
        if self.breaks_captures:
            del self._captures[stream]
            return CAPTURE_INVALIDATED
        self.calls["graphs"] += 1
        self._hand_out(into, self._captures.pop(stream))

    def cudaGraphInstantiate(self, into, graph, *flags):
        self._hand_out(into, self._objects[graph])

    cudaGraphInstantiateWithFlags = cudaGraphInstantiate

    def cudaGraphLaunch(self, graph, stream):
        self._queue(stream, *self._objects[graph])

    # Kernels

    def cuModuleLoadData(self, into, cubin):
        Path(self._folder.name, "source.cu").write_text(self.source)
        self._hand_out(into, self._library("g++", HERE / "kernel.cpp", self._threads._name))

    def cuModuleGetFunction(self, into, module, name):
        library, sizes = self._objects[module], (c_int * 256)()
        self._hand_out(into, (library.run_packed, sizes[: library.argument_sizes(sizes)]))

    def cuLaunchKernel(self, kernel, blocks, y, z, threads, j, k, shared, stream, arguments, extra):
        assert y == z == j == k == 1 and threads <= 1024
        function, sizes = self._objects[kernel]
        addresses = (c_size_t * len(sizes)).from_address(arguments)
        packed = b"".join(map(string_at, addresses, sizes))

        def run():
            assert self._threads.run_grid(function, packed, blocks, threads), "a barrier hangs"

        self._queue(stream, run)

    # cuBLAS

    def cublasCreate(self, into):
        self._hand_out(into)

    def cublasSetStream(self, handle, stream):
        self._blas_stream = stream

    def _gemm(self, dtype, handle, flip_a, flip_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
        self.calls["gemm"] += 1
        assert [matrix(at, 1, 1, 1, dtype).item() for at in (alpha, beta)] == [1, 0]
        factors = matrix(a, m, k, lda, dtype, flip_a), matrix(b, k, n, ldb, dtype, flip_b)
        out = matrix(c, m, n, ldc, dtype)
        self._queue(self._blas_stream, partial(np.errstate(all="ignore")(np.matmul), *factors, out))

    def cublasSgemm(self, *arguments):
        self._gemm(np.float32, *arguments)

    def cublasDgemm(self, *arguments):
        self._gemm(np.float64, *arguments)
