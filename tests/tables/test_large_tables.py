"""Tables that are too large for memory, with the limits lowered, and Dask data frames."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream

import nunn
from nunn.errors import DataError
from nunn.runs import cluster
from nunn.tables.columns import stored_rows
from nunn.tables.config import TableConfig
from nunn.tables.fit import TableRun
from nunn.tables.io import files, spilled
from nunn.tables.preparation.large_tables import prepare_large

ROWS, SAMPLE_ROWS = 12_000, 600
LIMITS = {"MAX_VALUES": 5000, "FEW_ROWS": 0}
LIMITS |= {"MIN_SAMPLE_ROWS": SAMPLE_ROWS, "MAX_SAMPLE_ROWS": SAMPLE_ROWS}
QUICK = {"epochs": 2, "folds": 2}

pytestmark = pytest.mark.filterwarnings("ignore::nunn.NunnWarning")


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    for name, value in LIMITS.items():
        monkeypatch.setattr(spilled, name, value)
    monkeypatch.setattr(files, "WHOLE_BLOCK", 30_000)
    monkeypatch.setattr(stored_rows, "PART_BYTES", 100_000)
    monkeypatch.setattr(stored_rows, "RUNS_PER_PART", 64)


def table(rows=ROWS, seed=0):
    """Each of 2,000 codes has its own effect, so the sample alone could not predict well."""
    random = np.random.default_rng(seed)
    codes, x = random.integers(2000, size=rows), random.normal(size=rows).round(3)
    y = np.random.default_rng(9).normal(size=2000)[codes] + x + 0.2 * random.normal(size=rows)
    return pd.DataFrame({"code": [f"c{k}" for k in codes], "x": x, "y": y.round(3)})


def numbers(rows=ROWS):
    random = np.random.default_rng(0)
    x = random.normal(size=rows).round(3)
    return pd.DataFrame({"x": x, "y": (x + random.normal(size=rows)).round(3)})


def saved(frame):
    frame.to_csv("t.csv", index=False)
    return "t.csv"


def is_on_disk(model):
    return model.notices[0].startswith(f"The table has {ROWS:,} rows, so the networks learn")


def test_every_row_of_a_sorted_file_is_learned():
    model = nunn.fit_table(saved(table().sort_values("y")), "y", epochs=12, folds=2)
    assert is_on_disk(model)
    assert len(model.columns[0].levels) == table().code.nunique()
    r2 = model.evaluate(table(2000, seed=1))["y"]["r2"]
    assert r2 > 0.9
    assert model.scores["y"]["rows"] == SAMPLE_ROWS
    assert r2 - 0.05 < model.scores["y"]["r2"] < r2 + 0.01


def test_a_file_a_folder_and_a_dask_frame_give_the_same_model():
    frame = numbers()
    partitioned = dd.from_pandas(frame, 5)
    partitioned.to_parquet("parts", write_index=False)
    with joblib.parallel_config("loky"):  # whose processes could not read the features
        models = [nunn.fit_table(source, "y", **QUICK) for source in (saved(frame), Path("parts"))]
    models.append(nunn.fit_table(partitioned, "y", **QUICK))
    assert all(map(is_on_disk, models))
    first, *others = (model.predict(frame) for model in models)
    assert all(np.array_equal(first, other) for other in others)


def test_vectors_train_from_disk():
    vectors = np.random.default_rng(0).normal(size=(ROWS, 3))
    frame = pd.DataFrame({"v": vectors.tolist(), "y": vectors.sum(axis=1)})
    frame.to_parquet("t.parquet")
    model = nunn.fit_table("t.parquet", "y", **QUICK)
    assert is_on_disk(model)
    assert model.evaluate(frame)["y"]["r2"] > 0.95


def test_a_small_file_trains_in_memory():
    frame = numbers(500)
    from_file, from_frame = (nunn.fit_table(data, "y", **QUICK) for data in (saved(frame), frame))
    assert np.array_equal(from_file.predict(frame), from_frame.predict(frame))


def learned_rows(frame, fold=0, validation=None, **settings):
    """The rows that a fold's network reads in one pass, and those that it is scored on."""
    frame = frame.assign(y=np.arange(len(frame)) * 7919 % len(frame))  # which names each row
    blocks = files.large_blocks(Path(saved(frame)), files.FileOptions(), None)
    source = spilled.join_or_spill(blocks, needs_memory=False)
    run = TableRun(
        prepare_large(source, ["y"], TableConfig(effort=0, folds=5, **settings), validation)
    )
    folds, [target] = run.target_groups[0][0].folds, run.data.schema.targets
    x, y, _ = folds.training(fold)
    read = []
    for epoch in range(folds.epochs_per_pass):
        x.begin_epoch(0, epoch + 1)
        read += (y[:][:, 0] * target.scale + target.center).round().tolist()
    held = run.data.targets[folds.splits[fold].test]
    if validation:
        held = run.prepared.validation.targets
    return frame[frame.y.isin(read)], frame[frame.y.isin(held[:, 0])]


@pytest.mark.parametrize("validation", [None, 0.2])
def test_a_network_reads_every_row_but_those_it_is_scored_on(validation):
    learned, held = learned_rows(numbers(), validation=validation)
    assert abs(len(held) - SAMPLE_ROWS // 5) <= 2
    assert not set(learned.index) & set(held.index)
    assert len(learned) > 0.96 * ROWS


@pytest.mark.parametrize(("name", "settings"), [("shop", {"group": "shop"}), ("patient_id", {})])
def test_it_reads_no_row_of_a_held_out_group(name, settings):
    frame = numbers().assign(**{name: [f"p{k % 300}" for k in range(ROWS)]})
    learned, held = learned_rows(frame, **settings)
    assert not set(learned[name]) & set(held[name])
    assert learned[name].nunique() + held[name].nunique() == 300


def test_it_reads_no_row_from_a_held_out_stretch_of_time():
    frame = numbers().assign(day=np.random.default_rng(0).integers(1000, size=ROWS))
    learned, held = learned_rows(frame, fold=2, time="day")
    assert not learned.day.between(held.day.min(), held.day.max()).any()
    assert learned.day.min() < held.day.min() < held.day.max() < learned.day.max()


def test_it_reads_the_rows_whose_identifier_is_a_placeholder():
    customers = [f"p{k % 1501}" if k % 2 else "guest" for k in range(ROWS)]
    learned, _ = learned_rows(numbers().assign(customer_id=customers))
    assert (learned.customer_id == "guest").sum() > 0.9 * ROWS / 2


def test_it_reads_no_row_that_is_later_than_the_validation_rows_of_other_groups():
    frame = numbers().assign(shop=[f"s{k % 50}" for k in range(ROWS)], day=np.arange(ROWS) // 50)
    learned, held = learned_rows(frame, validation=0.2, time="day", group="shop")
    assert learned.day.max() < held.day.min()
    assert not set(learned.shop) & set(held.shop)


def test_a_second_table_is_checked_against_the_rows_outside_the_sample():
    frame = numbers().assign(z=np.random.default_rng(1).normal(size=ROWS).round(4))
    validation = pd.concat([frame[:200], frame[:100].assign(z=9.0)])
    model = nunn.fit_table(saved(frame), "y", validation=validation, **QUICK)
    assert any("200 of the 300 validation rows are duplicates" in each for each in model.notices)


def test_a_flag_and_a_second_class_that_the_sample_lacks_are_kept():
    is_rare = np.arange(ROWS) // 3 == 2334
    frame = numbers().assign(flag=is_rare.astype(int), y=np.where(is_rare, "fraud", "fine"))
    blocks = files.large_blocks(Path(saved(frame)), files.FileOptions(), None)
    assert set(spilled.join_or_spill(blocks, needs_memory=False).sample["flag"].objects()) == {"0"}
    model = nunn.fit_table("t.csv", "y", **QUICK)
    assert [column.name for column in model.columns] == ["x", "flag"]
    assert model.targets[0].classes == ["fine", "fraud"]


def test_the_sample_does_not_follow_data_that_a_usual_seed_made():
    frame = numbers().assign(u=np.random.default_rng(0).random(ROWS))
    blocks = files.large_blocks(Path(saved(frame)), files.FileOptions(), None)
    lines = spilled.join_or_spill(blocks, needs_memory=False).sample.lines
    assert 0.45 < frame.u[lines - 2].mean() < 0.55


@pytest.mark.parametrize("settings", [{}, {"columns": {"n": "number"}}, {"validation": 0.3}])
def test_duplicates_outside_the_sample_do_not_raise_the_score(settings):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(60, 9)).round(3)).add_prefix("x")
    frame = pd.concat([noise.assign(y=random.normal(size=60))] * 200)
    if "columns" in settings:
        frame = frame.assign(n=np.arange(ROWS))
    assert nunn.fit_table(saved(frame), "y", epochs=10, **settings).scores["y"]["r2"] < 0.3


def test_a_class_that_the_sample_lacks_is_known_and_classes_are_weighted():
    frame = numbers().assign(y=lambda own: np.where(own.y > 1.5, "high", "low"))
    frame.loc[[7001], "y"], frame.loc[9000:9099, "y"] = "rare", None
    weighted = nunn.fit_table(saved(frame), "y", class_weight={"high": 6}, **QUICK)
    assert weighted.targets[0].classes == ["high", "low", "rare"]
    assert "Dropped 100 of 12,000 rows, which have no y" in weighted.notices
    plain = nunn.fit_table("t.csv", "y", **QUICK)
    assert plain.predict(frame)[:, 0].mean() < 0.2 < 0.3 < weighted.predict(frame)[:, 0].mean()


def test_a_typing_error_that_the_sample_lacks_does_no_harm():
    frame = numbers()
    model = nunn.fit_table(
        saved(frame.assign(y=frame.y.mask(frame.index == 7001, 1e9))), "y", **QUICK
    )
    assert any("at line 7003 is an outlier" in notice for notice in model.notices)
    assert model.evaluate(frame)["y"]["rmse"] < 1.05


def test_a_bad_cell_that_the_sample_lacks_is_named():
    frame = numbers().astype({"x": object})
    frame.loc[11_001, "x"] = "oops"
    with pytest.raises(DataError, match=r"column 'x' has 'oops' at line 11003 of t\.csv"):
        nunn.fit_table(saved(frame), "y", **QUICK)


def test_the_command_trains_text_from_disk_and_reports(cli):
    frame = numbers()
    words = np.random.default_rng(0).choice(list("abcdefghijklmnop"), (ROWS, 4))
    frame = frame.assign(t=list(map(" ".join, words)), y=frame.x + 3 * (words == "a").any(axis=1))
    result = cli("train", saved(frame), "--target=y", "--epochs=4", "--folds=2", "--report=r.html")
    assert "features on disk" in result.err
    model = nunn.load("model.json")
    assert model.notes["training"]["rows"] == ROWS
    assert model.evaluate(frame)["y"]["r2"] > 0.95


TRAIN = f"""
from nunn.cli.main import main
from nunn.tables.io import spilled
import sys
vars(spilled).update({LIMITS})
sys.argv = ["nunn", "train", "t.csv", "--target=y", "--epochs=100000", "--checkpoint-seconds=99"]
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_full_disk_or_a_kill_leaves_no_file_and_harms_no_model(tmp_path):
    saved(numbers())
    Path("model.json").write_text("an earlier model")
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)); main()"
    pipes = {"env": environment, "stderr": subprocess.PIPE, "text": True}
    full = subprocess.run([sys.executable, "-B", "-c", TRAIN + limit], **pipes)
    assert full.returncode == 1
    assert f"Error: cannot write a temporary file in {scratch}: " in full.stderr
    assert "TMPDIR" in full.stderr and "Traceback" not in full.stderr

    with subprocess.Popen([sys.executable, "-B", "-c", TRAIN + "main()"], **pipes) as killed:
        assert any(line.startswith("Training") for line in killed.stderr)
        killed.send_signal(signal.SIGKILL)
    assert not list(scratch.iterdir())
    assert sorted(file.name for file in Path().iterdir()) == ["model.json", "scratch", "t.csv"]
    assert Path("model.json").read_text() == "an earlier model"


def test_a_dask_frame_is_predicted_by_partition(monkeypatch):
    frame = numbers(500).assign(y=lambda own: np.where(own.y > 0, "up", "down"))
    model = nunn.fit_table(frame, "y", **QUICK)
    expected = model.classify(frame[100:])
    sizes, read = [], nunn.TableModel.read
    monkeypatch.setattr(
        nunn.TableModel, "read", lambda *a, **k: sizes.append(len(a[1])) or read(*a, **k)
    )
    partitioned = dd.from_pandas(frame, 5).map_partitions(lambda own: own[own.index >= 100])
    assert np.array_equal(model.classify(partitioned), expected)
    assert sizes == [100] * 4  # and the first is empty


@pytest.mark.slow
def test_jobs_spread_over_a_cluster_that_is_sent_the_table_once(monkeypatch):
    frames = {"on disk": table(), "in memory": table(1500)}
    settings = {"candidates": ["quick", "sharp"], "epochs": 3, "folds": 5}
    expected = {name: nunn.fit_table(saved(own), "y", **settings) for name, own in frames.items()}
    sent = []
    scatter = cluster.Cluster._scatter

    def noted_scatter(self, data):
        sent.append(data)
        return scatter(self, data)

    monkeypatch.setattr(cluster.Cluster, "_scatter", noted_scatter)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(local_directory=tempfile.mkdtemp(dir="."), **options) as own, Client(own):
        for name, frame in frames.items():
            sent.clear()
            partitioned = dd.from_pandas(frame, 3)
            with get_task_stream() as stream:
                model = nunn.fit_table(partitioned, "y", **settings)
            assert len({task["worker"] for task in stream.data if "call" in str(task["key"])}) == 2
            assert np.array_equal(model.predict(partitioned), expected[name].predict(frame))
            jobs = [each for each in sent if isinstance(each, bytes)]
            assert len(jobs) >= 6 and not any(b"Features" in job for job in jobs)
            others = [id(each) for each in sent if not isinstance(each, bytes)]
            assert 0 < len(others) == len(set(others)) < len(jobs)
