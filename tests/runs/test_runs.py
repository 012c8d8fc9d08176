"""Runs that are stopped, resumed or refused."""

import io
import json
import signal
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import (
    PEAK_MEMORY,
    bits,
    examples,
    linux_only,
    messy_table,
    need_backend,
    network,
    run_python,
)

import nunn

X, Y = examples()


def many_targets(count):
    """The arguments that train five quick networks for each."""
    random = np.random.default_rng(0)
    x = random.normal(size=60)
    targets = {f"y{k}": np.sin(k + 2 * x) + random.normal(0, 0.1, 60) for k in range(count)}
    pd.DataFrame({"x": x, **targets}).to_csv("t.csv", index=False)
    Path("run.toml").write_text(
        f'data = "t.csv"\ntarget = {list(targets)}\nepochs = 3\nn_jobs = 1\n'
        'layers = [{size = 8, activation = "tanh", dropout = 0.1}, '
        '{size = 1, activation = "linear"}]'
    )
    return ["train", "run.toml"]


def kill_after(networks, *arguments):
    command = [sys.executable, "-m", "nunn", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        finished = (line for line in process.stderr if line.startswith("network "))
        for _ in range(networks):
            next(finished)
        process.kill()
    assert process.returncode == -signal.SIGKILL


@pytest.mark.slow
@linux_only
def test_a_kill_after_many_quick_networks_resumes_from_there(cli):
    train = many_targets(40)
    cli(*train, "--out", "whole.json")
    kill_after(33, *train)
    assert 0 < cli(*train, "--resume").err.count("\nnetwork ") <= 200 - 33
    assert Path("model.json").read_bytes() == Path("whole.json").read_bytes()
    assert not list(Path().glob("*.checkpoint"))


@pytest.mark.slow
@linux_only
def test_the_later_of_two_killed_runs_resumes(cli):
    train = many_targets(40)
    cli(*train, "--seed", 1, "--out", "whole.json")
    kill_after(100, *train)
    kill_after(5, *train, "--seed", 1)
    assert "other settings (seed" in cli(*train, "--seed", 2, "--resume", status=1).err
    assert "network 1-quick-1 " not in cli(*train, "--seed", 1, "--resume").err
    assert Path("model.json").read_bytes() == Path("whole.json").read_bytes()


@linux_only
def test_a_damaged_checkpoint_is_named_before_any_work(cli):
    train = many_targets(2)
    Path("model.json.2-quick-1.checkpoint").write_text("{")
    report = cli(*train, "--resume", status=1).err
    assert "2-quick-1.checkpoint is not a whole checkpoint" in report
    assert "Training" not in report


@linux_only
def test_a_checkpoint_with_no_history_is_refused(cli):
    train = many_targets(40)
    kill_after(2, *train)
    file = Path("model.json.1-quick-1.checkpoint")
    document = json.loads(file.read_text())
    document["notes"]["checkpoint"]["history"]["loss"] = []
    file.write_text(json.dumps(document))
    assert "not a whole checkpoint" in cli(*train, "--resume", status=1).err


def test_ctrl_c_says_which_targets_are_untrained_and_so_does_the_file(cli, monkeypatch):
    train = many_targets(4)

    def interrupt(member, history):
        if member.name == "2-quick-2":
            raise KeyboardInterrupt

    monkeypatch.setattr("nunn.cli.train._note_network", interrupt)
    said = "Targets untrained (2 of 4): y2, y3. Targets partly trained (1 of 4): y1."
    assert said in cli(*train, status=130).err
    assert said in cli("predict", "model.json", "t.csv").err
    assert said in cli("export", "model.json", "m.h").err
    assert cli("inspect", "model.json").out.count("untrained") == 2
    model = nunn.load("model.json")
    assert [len(networks) for networks in model.networks] == [5, 2, 1, 1]
    with pytest.warns(UserWarning, match="y2, y3"):
        model.predict({"x": 0.5})


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError])
def test_patience_restores_the_best_weights_however_the_run_ends(failure, backend):
    net, seen = network(backend=backend, optimizer="adam:learning_rate=0.05"), []
    misleading = X, (Y + 1) % 3

    def watch(model, history):
        seen.append((history.validation_loss[-1], bits(model)))
        if len(seen) == 6:
            raise failure

    with pytest.raises(failure):
        net.fit(X, Y, epochs=99, validation=misleading, patience=50, callbacks=[watch])
    assert bits(net) == min(seen)[1] != seen[-1][1]


@pytest.mark.parametrize("backend", ["numpy", "c"], indirect=True)
@linux_only
def test_a_child_predicts_after_a_fork_while_another_thread_did(backend):
    script = f"""
        import os, signal, threading, numpy as np, nunn
        net = nunn.MlpMatrixNN([64, 512, 512, 2], backend="{backend}")
        x = np.ones((3000, 64), "f")
        expected, busy = net.predict(x[:5]), threading.Event()

        def predict_for_ever():
            while True:
                net.predict(x), busy.set()

        threading.Thread(target=predict_for_ever, daemon=True).start()
        for _ in range(5):
            busy.wait(), busy.clear()
            if (child := os.fork()) == 0:
                signal.alarm(10)
                os._exit(int((net.predict(x[:5]) != expected).any()))
            print(os.waitpid(child, 0)[1], flush=True)
        os._exit(0)
    """
    assert run_python(script, timeout=90, OPENBLAS_NUM_THREADS="1").split()[:5] == ["0"] * 5


def test_a_backend_object_is_unchanged_by_a_table_whose_networks_take_one_thread_each(monkeypatch):
    need_backend("c")
    monkeypatch.setattr("nunn_backends.c.backend.available_threads", lambda: 4)
    backend = nunn.get_backend("c")
    before = dict(vars(backend))
    model = nunn.fit_table(messy_table(), "price", backend=backend, epochs=1)
    assert vars(backend) == before
    assert model.networks[0][0]._program.threads == 1
    assert network(backend=backend)._program.threads == 4


def test_a_model_that_would_pass_the_file_limit_is_refused_before_it_is_allocated():
    layers = [nunn.Layer(3000, "relu"), nunn.Layer(3000, "relu"), {"activation": "linear"}]
    tracemalloc.start()
    with pytest.raises(nunn.ConfigError, match=r"over the limit of 2,147,483,648: use fewer folds"):
        nunn.fit_table(messy_table(), "price", layers=layers, folds=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize("settings", [{}, {"standardize": True, "dtype": "float64"}])
def test_the_estimate_of_a_file_is_a_little_over(settings):
    from nunn.models.saved_network import file_bytes

    net = network([50, 300, 3], **settings)
    net.fit(*examples(inputs=50))
    net.save(stream := io.StringIO())
    assert stream.tell() <= file_bytes(net.definition) <= 1.03 * stream.tell()


@linux_only
def test_predicting_a_thousand_classes_takes_no_more_memory_for_more_rows(cli, monkeypatch):
    labels = [f"class {k}" for k in range(1000)] * 2
    table = {"x": np.arange(2000) % 1000 + 0.5, "y": labels}
    nunn.fit_table(table, "y", task="classification", epochs=1, folds=1).save("m.json")
    script = f"""
        import sys
        from nunn.cli.main import nunn, run
        sys.stdout = open("out.csv", "w")
        assert run(nunn, ["predict", "m.json", "rows.csv"]) == 0
        print({PEAK_MEMORY}, file=sys.stderr)
    """
    peaks = []
    for rows in (500, 4000):
        Path("rows.csv").write_text("x\n" + "3.5\n" * rows)
        peaks.append(int(run_python(script).split()[-1]))
    assert peaks[1] < 1.1 * peaks[0]


def test_load_opens_a_resource_in_a_zip_and_says_briefly_what_it_does_not_take():
    net = network([300, 300, 3])
    net.save("m.json")
    with zipfile.ZipFile("package.zip", "w") as archive:
        archive.write("m.json", "models/m.json")
    assert bits(nunn.load(zipfile.Path("package.zip") / "models/m.json")) == bits(net)
    for wrong, remedy in [
        (Path("m.json").read_bytes(), "io.BytesIO"),
        (Path("m.json").read_text(), "io.StringIO"),
        (zipfile.Path("package.zip") / "absent.json", "cannot read package.zip/absent.json"),
        (list(range(10**5)), "Give a path or a stream"),
    ]:
        with pytest.raises(nunn.FileError, match=remedy) as caught:
            nunn.load(wrong)
        assert len(str(caught.value)) < 200
