"""nunn inside other programs: their thread limits, their streams and their global state."""

import sys
import threading
import warnings

import joblib
import numpy as np
import pytest
from support import ROOT, examples, need_backend, network, quick_model, run_python, table_of_shops

import nunn
from nunn.plugins import registry
from nunn.runs.job import FitJob


@pytest.fixture
def training_threads(monkeypatch):
    """Fits a table on a machine of eight cores, and counts the threads that trained."""
    threads, fit = set(), FitJob.fit

    def noted_fit(job, *arguments):
        threads.add(threading.current_thread())
        return fit(job, *arguments)

    def count():
        nunn.fit_table(table_of_shops(300), "low", epochs=10, folds=5)
        return len(threads)

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(FitJob, "fit", noted_fit)
    for name in ("nunn.cores.usable_cores", "nunn.runs.runner.usable_cores", "joblib.cpu_count"):
        monkeypatch.setattr(name, lambda: 8)
    return count


def test_with_no_limit_a_table_uses_several_threads(training_threads):
    assert training_threads() > 2


@pytest.mark.parametrize("limit", [1, 2])
def test_omp_num_threads_caps_a_table(limit, training_threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(limit))
    assert training_threads() == limit


@pytest.mark.parametrize("limit", [1, 2])
def test_parallel_config_caps_a_table_and_a_network(limit, training_threads):
    with joblib.parallel_config(n_jobs=limit):
        assert training_threads() == limit
        assert network(backend=need_backend("c")).backend.threads == limit


def test_workers_that_share_their_arrays_through_a_file_can_train():
    random = np.random.default_rng(0)
    table = {"x": random.normal(size=900), "y": [f"class {k % 300}" for k in range(900)]}
    alone = quick_model(table, folds=3)
    with joblib.parallel_config("loky", max_nbytes=1):
        assert quick_model(table, folds=3, n_jobs=2).scores == alone.scores


@pytest.mark.parametrize("progress", [None, True])
def test_with_no_standard_streams(progress, monkeypatch, cli):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        patch.setattr(sys, "stdout", None)
        assert len(network().fit(*examples(), epochs=2, progress=progress).loss) == 2
        quick_model(table_of_shops(50), "low", progress=progress)
        houses = ROOT / "docs/examples/houses.csv"
        cli("train", houses, "--target=price", "--epochs=1")
        cli("predict", "model.json", houses)


def test_nothing_global_changes():
    script = f"""
        import csv, locale, multiprocessing, os, random, signal, sys, threading, warnings
        import joblib, numpy as np, nunn, PIL.Image, tqdm
        from nunn.images.handwriting import DigitReader

        def state():
            return [
                csv.field_size_limit(), list(warnings.filters), warnings.showwarning,
                dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGINT),
                locale.setlocale(locale.LC_ALL), sys.getrecursionlimit(), threading.active_count(),
                multiprocessing.get_start_method(allow_none=True), random.getstate(),
                np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist(),
                np.float32(1e-40) * np.float32(0.5), PIL.Image.MAX_IMAGE_PIXELS,
            ]

        before = state()
        table = nunn.read_table({str(ROOT / "docs/examples/houses.csv")!r})
        model = nunn.fit_table(table, "price", epochs=2, progress=True)
        model.predict(table), model.save("m.json"), nunn.export(nunn.load("m.json"), "m.h")
        with open({str(ROOT / "docs/examples/seven.png")!r}, "rb") as picture:
            DigitReader(nunn.MlpMatrixNN([784, 10])).read(picture)
        changes = [pair for pair in zip(before, state()) if pair[0] != pair[1]]
        assert not changes, changes
    """
    run_python(script)


def test_opencl_builds_in_several_threads_leave_the_warning_filters(monkeypatch):
    need_backend("opencl")
    import pyopencl as cl

    from nunn_backends.opencl import backend

    first_is_in, second_is_in, first_is_out = (threading.Event() for _ in range(3))

    class Program:
        """Two builds overlap, and the first to start is the first to end."""

        def __init__(self, context, source):
            self.is_first = source.endswith("first")

        def build(self, options):
            (first_is_in if self.is_first else second_is_in).set()
            (second_is_in if self.is_first else first_is_out).wait(10)
            warnings.warn("a remark", cl.CompilerWarning, stacklevel=1)

    monkeypatch.setattr(cl, "Program", Program)
    with warnings.catch_warnings(record=True, action="always") as caught:
        before = list(warnings.filters)
        build = backend._program.__wrapped__
        threads = [threading.Thread(target=build, args=[None, k]) for k in ("first", "second")]
        for thread, event in zip(threads, (first_is_in, second_is_in), strict=True):
            thread.start()
            event.wait(10)
        threads[0].join()
        first_is_out.set()
        threads[1].join()
        assert (warnings.filters, caught) == (before, [])


def test_with_no_entry_points_a_sound_model_is_not_blamed(monkeypatch):
    network().save("m.json")
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [])
    monkeypatch.setattr(registry, "_registry", None)
    with pytest.raises(nunn.NunnError, match=r"^nunn's package metadata is missing"):
        nunn.load("m.json")
