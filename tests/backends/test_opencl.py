from types import SimpleNamespace

import numpy as np
import pytest
from support import (
    ROOT,
    bits,
    examples,
    linux_only,
    need_backend,
    need_program,
    network,
    run_python,
)

import nunn
from nunn.conformance import cases
from nunn.conformance import program_checks as checks
from nunn_backends.device.driver import Product


@pytest.fixture(autouse=True)
def _device():
    need_backend("opencl")


def check_gpu_tiles(units, shapes, ending=1, stages=None):
    """A script that runs program checks with the tiles of a GPU of this many units."""
    return f"""
        import numpy as np, nunn
        from nunn.conformance.program_checks import training
        from nunn.conformance.cases import *
        backend = nunn.get_backend("opencl:tiles=gpu")
        for backend.driver.units in {units}:
            for sizes, batch in {shapes}:
                case = Case(sizes, Tanh(), ENDINGS[{ending}], Adam(), batch, weighted=True)
                case = case._replace(**{stages or {}})
                print(training(backend, np.dtype("float32"), case), backend.driver.max_threads)
    """


@pytest.mark.parametrize("limit", [256, 64])
def test_gpu_tiles_respect_a_capped_group_size(limit):
    script = check_gpu_tiles([1, 8, 200] if limit == 256 else [200], [([70, 131, 5], 67)])
    output = run_python(script, POCL_MAX_WORK_GROUP_SIZE=str(limit))
    assert "OpenCL epoch (GPU tiles)" in output


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [{}, {"ending": 0, "stages": cases.ALL_STAGES}, {"stages": {"embedded": (2, 3), "seed": 6}}],
)
def test_no_races_or_stray_accesses(more):
    prefix = [need_program("oclgrind"), "--data-races"]
    output = run_python(
        check_gpu_tiles([1], [([5, 18, 3], 3)], **more), prefix=prefix, PYOPENCL_NO_CACHE="1"
    )
    reported = [line for line in output.splitlines() if not line.endswith(" generated.")]
    assert reported == ["OpenCL epoch (GPU tiles) 1024"]  # all else is a race or a stray access


def test_data_larger_than_the_device_is_fed_in_blocks(monkeypatch):
    (x, y), whole, fed = examples(300), network(backend="opencl"), network(backend="opencl")
    monkeypatch.setattr("nunn.data.arrays.BLOCK_BYTES", 2000)
    fed.backend.driver.data_bytes = 2000
    assert whole.fit(x, y, batch_size=16).loss == pytest.approx(fed.fit(x, y, batch_size=16).loss)
    assert bits(whole) == bits(fed)
    with pytest.raises(MemoryError, match="out of memory"):
        fed.backend.driver.allocate(2**45, np.float32)


def test_the_schedule_for_a_vendor_library(monkeypatch):
    """CUDA's path for wide layers, with a column-major gemm on the host in place of cuBLAS."""
    backend, dtype = nunn.get_backend("opencl"), np.dtype("float32")
    driver = backend.driver

    def matrix(span, rows, columns, stride, transposed):
        rows, columns = (columns, rows) if transposed else (rows, columns)
        stored = driver.read(span, columns * stride, dtype).reshape(columns, stride).T[:rows]
        return stored.T if transposed else stored

    def gemm(flip_a, flip_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
        out = matrix(c, ldc, n, ldc, False)
        out[:m] = (
            alpha * matrix(a, m, k, lda, flip_a) @ matrix(b, k, n, ldb, flip_b) + beta * out[:m]
        )
        driver.write(c, np.ascontiguousarray(out.T))

    def run(work):
        for each in work:
            gemm(*each.as_gemm(1, 0, lambda at: at)) if isinstance(
                each, Product
            ) else driver.launch(each)

    driver.library, driver.run, driver.sequence = "host BLAS", run, lambda work: lambda: run(work)
    monkeypatch.setattr("nunn_backends.device.schedule.LIBRARY_FLOPS", 2 * 21 * 300)
    case = cases.Case([19, 35, 50, 3], cases.Tanh(), cases.ENDINGS[1], cases.Adam(), 21)
    checks.gradients(backend, dtype, case)
    assert checks.training(backend, dtype, case).endswith("with host BLAS")
    with_stages = case._replace(**cases.ALL_STAGES)
    assert checks.stages(backend, dtype, with_stages).endswith("with host BLAS")
    embedded = with_stages._replace(embedded=(4, 8))
    assert checks.stages(backend, dtype, embedded).endswith("with host BLAS")


def test_the_host_does_not_wait_inside_an_epoch(monkeypatch):
    net, reads = network(backend="opencl"), []
    read = net.backend.driver.read
    monkeypatch.setattr(net.backend.driver, "read", lambda *a: reads.append(1) or read(*a))
    net.fit(*examples(1000), batch_size=2)
    assert len(reads) == 3  # the losses, and the flags for bad data and bad weights


def test_float64_data_and_validation_rows_are_uploaded_once(monkeypatch):
    monkeypatch.setattr("nunn.data.dataset.WHOLE_BYTES", 100)
    net, sizes = network(backend="opencl"), []
    write = net.backend.driver.write
    monkeypatch.setattr(
        net.backend.driver, "write", lambda to, v: sizes.append(v.shape) or write(to, v)
    )
    x, y = examples(300)
    net.fit(x.astype(float), y, epochs=3, validation=(x[:70].astype(float), y[:70]))
    assert [shape for shape in sizes if shape[1:] == (5,)] == [(300, 5), (70, 5)]


def test_a_large_buffer_is_filled_in_parts(monkeypatch):
    import pyopencl as cl

    driver, fill, lengths = nunn.get_backend("opencl").driver, cl.enqueue_fill_buffer, []
    monkeypatch.setattr("nunn_backends.opencl.backend.FILL_BYTES", 4096)
    monkeypatch.setattr(cl, "enqueue_fill_buffer", lambda *a: lengths.append(a[-1]) or fill(*a))
    assert not driver.read(driver.allocate(2500, np.float32), 2500, np.float32).any()
    assert lengths == [4096, 4096, 1808]


def failure(code):
    import pyopencl as cl

    def fail(*_):
        raise cl.RuntimeError(cl._cl._ErrorRecord("it failed", code, "a call"))

    return fail


@pytest.mark.parametrize(
    ("code", "kind"),
    [(-4, MemoryError), (-5, MemoryError), (-6, MemoryError), (-30, nunn.BackendError)],
)
def test_each_code_for_a_lack_of_memory(code, kind, monkeypatch):
    driver = nunn.get_backend("opencl").driver
    monkeypatch.setattr("pyopencl.enqueue_fill_buffer", failure(code))
    with pytest.raises(kind, match="out of memory" if kind is MemoryError else "OpenCL failed"):
        driver.allocate(1, np.float32)


def test_a_failing_platform_does_not_hide_the_others(monkeypatch):
    import pyopencl as cl

    broken, working = SimpleNamespace(get_devices=failure(-6)), cl.get_platforms()
    monkeypatch.setattr(cl, "get_platforms", lambda: [broken, *working])
    assert nunn.get_backend("opencl").device
    with pytest.raises(nunn.BackendError, match=r"no device.*it failed"):
        nunn.get_backend("opencl:platform=0")


def test_a_device_without_float64_refuses_it():
    backend = nunn.get_backend("opencl:platform=0")
    backend.dtypes = ("float32",)
    with pytest.raises(nunn.BackendError, match=r"no float64.*use float32"):
        network(backend=backend, dtype="float64")


def test_a_wrong_device_lists_the_right_ones():
    with pytest.raises(nunn.BackendError, match=r"matches 'abacus'. Choose from: 0 \("):
        nunn.get_backend("opencl:device=abacus")


def test_with_no_driver_auto_moves_on_and_the_name_fails(tmp_path):
    script = """
        import nunn
        print(nunn.MlpMatrixNN([1000, 1000, 1]).passed_over["opencl"])
        try:
            nunn.get_backend("opencl")
        except nunn.BackendError as error:
            print(error)
    """
    output = run_python(script, OCL_ICD_VENDORS=str(tmp_path), CUDA_VISIBLE_DEVICES="")
    assert "no OpenCL GPU" in output
    assert "no OpenCL driver is installed: install" in output


@linux_only
def test_auto_leaves_fork_safe_and_a_poisoned_child_fails_instead_of_hanging():
    script = f"""
        import os, sys, nunn
        sys.path.insert(0, {str(ROOT / "tests")!r})
        from support import examples, network

        def in_child():
            if os.fork() == 0:
                try:
                    print(len(network(backend="opencl").fit(*examples()).loss), flush=True)
                except nunn.BackendError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()

        nunn.MlpMatrixNN([1000, 1000, 1])
        in_child()
        nunn.get_backend("opencl")
        in_child()
    """
    first, second = run_python(
        script, timeout=90, CUDA_VISIBLE_DEVICES="", PYTHONWARNINGS="ignore"
    ).splitlines()
    assert first == "1"
    assert "'spawn'" in second


def test_where_fills_are_broken_zeros_are_written(monkeypatch):
    platform = nunn.get_backend(need_backend("opencl")).driver._device.platform.name
    monkeypatch.setattr("nunn_backends.opencl.backend.PLATFORMS_WITHOUT_FILL", {platform})
    monkeypatch.setattr("nunn_backends.opencl.backend.FILL_BYTES", 4096)
    monkeypatch.delattr("pyopencl.enqueue_fill_buffer")
    driver = nunn.get_backend("opencl").driver
    for _ in range(3):  # so that memory is used again
        span = driver.allocate(3000, np.float32)
        assert not driver.read(span, 3000, np.float32).any()
        driver.write(span, np.ones(3000, np.float32))
