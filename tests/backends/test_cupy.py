"""The kernels are compiled and their launches checked anywhere. Some run on a stand-in for CUDA,
and the rest need a GPU."""

import re
import textwrap
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest
from support import ROOT, bits, examples, lacking, need_backend, need_program, network, run_python

import nunn
from nunn.backend import Rows
from nunn.conformance.cases import ALL_STAGES, ENDINGS, HIDDEN, OPTIMIZERS, Case
from nunn.conformance.program_checks import Trial
from nunn.formulas import trace
from nunn_backends.device import tiling
from nunn_backends.device.backend import DeviceBackend
from nunn_backends.device.driver import Driver, Product, Span

PTX_TYPES = {"int32": "32", "int64": "64", "float32": "f32", "float64": "f64"}


@pytest.fixture(autouse=True)
def _package():
    if not find_spec("cupy"):
        lacking("CuPy is not installed")


@cache
def parameter_types(source):
    """Compiles for both architectures, and reads the kernel's signature from the PTX."""
    from cupy.cuda import nvrtc

    for architecture in ("sm_75", "sm_90"):
        program = nvrtc.createProgram(source, "kernel.cu", [], [])
        try:
            nvrtc.compileProgram(program, [f"-arch={architecture}"])
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        assert nvrtc.getCUBIN(program)
        ptx = nvrtc.getPTX(program).decode()
        nvrtc.destroyProgram(program)
    if "#define real float" in source:
        assert not re.search(r"\b(add|mul|fma|div)\S*\.f64", ptx)
    assert not re.search(r"\batom\.", ptx)
    return [
        kind.lstrip("usb") for kind in re.findall(r"\.param \.(\w+)[^\n]* run_param_\d+[,\n]", ptx)
    ]


class CompilingDriver(Driver):
    """Has the limits of an H100 and runs nothing."""

    device, is_cpu, has_float64, library = "none", False, True, "cuBLAS"
    units, max_threads, shared_bytes, data_bytes = 132, 1024, 48 * 1024, 2**40

    def __init__(self):
        self.sources, self.products = set(), 0

    def allocate(self, count, dtype):
        return Span(object())

    def read(self, source, count, dtype):
        return np.zeros(count, dtype)

    def write(self, to, values):
        pass

    def copy(self, to, source, count, dtype):
        pass

    def wait(self):
        pass

    def build(self, source, threads):
        return source

    def launch(self, launch):
        if isinstance(launch, Product):
            self.products += 1
            return
        given = [
            PTX_TYPES[a.dtype.name] if isinstance(a, np.generic) else "64" for a in launch.arguments
        ]
        assert given == parameter_types(launch.kernel)
        assert launch.groups > 0
        self.sources.add(launch.kernel)


def exercise(backend, dtype, case):
    trial = Trial(backend, np.dtype(dtype), case)
    data = trial.program.load(Rows(*trial.rows))
    trial.program.train(data, trial.order, case.batch, trial.steps)
    trial.program.cost(data), trial.program.predict(trial.rows.x), trial.program.is_finite()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.slow
def test_every_kernel_compiles_and_gets_the_arguments_it_declares(dtype, monkeypatch):
    backend = DeviceBackend(None, driver := CompilingDriver(), "compiled only")
    monkeypatch.setattr("nunn_backends.device.program.INFER_ROWS", 4)
    for number, (hidden, ending) in enumerate(zip(HIDDEN, ENDINGS, strict=True)):
        exercise(
            backend,
            dtype,
            Case([5, 6, 3], hidden, ending, OPTIMIZERS[number % 4], 4, weighted=True),
        )
    exercise(backend, dtype, Case([800, 800, 800, 3], HIDDEN[0], ENDINGS[0], OPTIMIZERS[0], 200))
    assert driver.products > 0
    for sizes, batch in [([5, 6, 3], 4), ([800, 800, 3], 200)]:
        case = Case(sizes, HIDDEN[0], ENDINGS[0], OPTIMIZERS[0], batch, **ALL_STAGES)
        exercise(backend, dtype, case)
        exercise(backend, dtype, case._replace(embedded=(4, 8)))
    assert any("level_of(" in source for source in driver.sources)
    assert any("#define CLIPPING " in source for source in driver.sources)

    a, b = (backend.allocate((4, 4), np.dtype(dtype)) for _ in range(2))
    backend.map(trace(lambda x: x * 0.5, 1), [a], [b])
    backend.gather(a, np.arange(4), b)
    for each in (value for value in vars(tiling).values() if isinstance(value, tiling.Tiling)):
        if each is not tiling.CPU:
            monkeypatch.setattr(
                "nunn_backends.device.kernels.tilings", lambda *_, each=each: [each]
            )
            exercise(backend, dtype, Case([5, 6, 3], HIDDEN[0], ENDINGS[0], OPTIMIZERS[0], 4))
            backend.matmul(a, a, b)
    assert len(driver.sources) > 40


def on_the_stand_in(script):
    """With `device`, which counts some calls, and the real CuPy over it."""
    need_program("g++")
    start = f"""
        import sys
        sys.path.insert(0, {str(ROOT / "tests")!r})
        import cuda_stand_in
        device = cuda_stand_in.install()
        import cupy, numpy as np, nunn, pytest
        from support import bits, examples, flat, network
    """
    assert run_python(textwrap.dedent(start) + textwrap.dedent(script)) == ""


def test_the_driver_trains_and_leaves_nothing_queued():
    on_the_stand_in("""
        (x, y), net, same = examples(100), network(backend="cupy"), network(backend="numpy")
        for each in (same, net):
            history = each.fit(x, y, epochs=9, validation=(x, (y + 1) % 3), patience=2)
        assert history.best_epoch < len(history.loss)
        with cupy.cuda.Stream(non_blocking=True):
            np.testing.assert_allclose(flat(net.get_weights()), flat(same.get_weights()), atol=1e-5)

        for size in (3, 8):
            net.train_batch(x[:size], y[:size])
        graphs = device.calls["graphs"]
        for size in (3, 8, 3, 8):
            net.train_batch(x[:size], y[:size])
        assert device.calls["graphs"] == graphs > 0
        with pytest.raises(MemoryError, match="out of memory"):
            net.backend.driver.allocate(2**42, np.float32)
    """)


def test_a_broken_capture_and_a_host_array_that_is_reused_do_no_harm():
    on_the_stand_in("""
        device.breaks_captures = True
        (x, y), net, same = examples(100), network(backend="cupy"), network(backend="numpy")
        for each in (same, net):
            each.fit(x, y, epochs=2)
        np.testing.assert_allclose(flat(net.get_weights()), flat(same.get_weights()), atol=1e-5)
        assert device.calls["graphs"] == 0

        driver, values = net.backend.driver, np.ones(9, "f")
        span = driver.upload(values)
        values[:] = 0
        assert driver.read(span, 9, values.dtype).all()
    """)


def test_arrays_on_the_device_and_when_cublas_is_called():
    on_the_stand_in("""
        net, x = network([600, 500], output="linear", backend="cupy"), examples(900, 600)[0]
        expected = network([600, 500], output="linear", backend="numpy").predict(x)
        np.testing.assert_allclose(net.predict(x[0]), expected[0], atol=1e-4)
        assert device.calls["gemm"] == 0

        with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
            managed = cupy.ndarray(x.shape, x.dtype)
        plain = cupy.ndarray(x.shape, x.dtype)
        for given in (managed, plain):
            given.set(x)
            before = device.calls["bytes in"]
            found = net.predict(given)
            assert isinstance(found, cupy.ndarray) and device.calls["bytes in"] - before < 1000
            np.testing.assert_allclose(found.get(), expected, atol=1e-4)
        assert device.calls["gemm"] == 2 and managed.__dlpack_device__()[0] == 13
        with pytest.raises(nunn.DataError, match="backend='cupy'"):
            network([600, 5]).predict(plain)
    """)


def test_a_tensor_that_requires_grad_is_read():
    torch = pytest.importorskip("torch")
    net, (x, _) = network(), examples()
    assert (net.predict(torch.tensor(x, requires_grad=True)) == net.predict(x)).all()


def test_with_no_driver_auto_moves_on_and_the_name_fails():
    script = """
        import nunn
        print(nunn.MlpMatrixNN([1000, 1000, 1]).passed_over["cupy"])
        try:
            nunn.get_backend("cupy")
        except nunn.BackendError as error:
            print(error)
    """
    assert run_python(script, CUDA_VISIBLE_DEVICES="").count("install an NVIDIA driver") == 2


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_device_arrays_stay_on_the_device(library, monkeypatch):
    need_backend("cupy")
    import cupy

    move = (
        cupy.asarray
        if library == "cupy"
        else lambda a: pytest.importorskip("torch").tensor(a).cuda()
    )
    (x, y), on_host, on_device = examples(300), network(backend="cupy"), network(backend="cupy")
    on_host.fit(x, y, epochs=2, sample_weight=np.arange(300))
    sizes, write = [], on_device.backend.driver.write
    monkeypatch.setattr(
        on_device.backend.driver, "write", lambda to, v: sizes.append(v.shape) or write(to, v)
    )
    on_device.fit(move(x), move(y), epochs=2, sample_weight=move(np.arange(300)))
    assert x.shape not in sizes
    assert bits(on_host) == bits(on_device)
    cupy.testing.assert_array_equal(on_device.predict(move(x)), on_host.predict(x))
    assert isinstance(on_device.predict(move(x)), cupy.ndarray)
    assert on_device.classify(move(x)).tolist() == on_host.classify(x).tolist()
    assert nunn.diagnose(on_device, nunn.History([1.0]), move(x), move(y)).problems == []
    x[7, 1] = np.nan
    with pytest.raises(nunn.DataError, match="row 7, column 1"):
        on_device.fit(move(x), move(y))


def test_auto_takes_the_gpu_for_a_large_network_and_wide_layers_use_cublas():
    need_backend("cupy")
    net = network([1000, 1100, 3])
    net.fit(*examples(512, 1000), batch_size=256)
    assert net.path == "CUDA epoch, with cuBLAS"


def test_running_out_of_device_memory_is_explained():
    with pytest.raises(MemoryError, match="out of memory"):
        nunn.get_backend(need_backend("cupy")).driver.allocate(2**42, np.float32)
