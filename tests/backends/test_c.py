from pathlib import Path

import numpy as np
import pytest
from support import bits, examples, flat, linux_only, need_backend, network, run_python

import nunn
from nunn.backend import Rows, Steps
from nunn.cores import cpu_quota
from nunn.formulas import maximum, tanh
from nunn_backends.c import threads


@pytest.fixture(autouse=True)
def _extension():
    need_backend("c")


def test_builtins_are_matched_by_structure_and_not_by_name():
    class Ramp(nunn.Activation):
        name = "ramp"

        def forward(self, z):
            return maximum(z, 0)

    class Squared(Ramp):
        name = "squared"

        def forward(self, z):
            return maximum(z, 0) ** 2

    assert (
        "interpreted" not in network(hidden=Ramp(), optimizer="adamw:beta1=0.3", backend="c").path
    )
    assert "interpreted" in network(hidden=Squared(), backend="c").path


def test_a_formula_too_large_to_interpret_is_declined_with_the_reason():
    class Long(nunn.Activation):
        name = "long"

        def forward(self, z):
            return sum(z * (k / 1000) for k in range(120))

    net = nunn.MlpMatrixNN([1, nunn.Layer(1, Long())], backend="c")
    net.set_weights([([[1]], [0])])
    assert net.path.startswith("default program (a formula")
    assert net.predict([1])[0] == pytest.approx(7.14)


@pytest.mark.parametrize("count", [2, 3, 8])
def test_any_number_of_threads_is_repeatable_and_right(count):
    x, y = examples(500, 300)
    x[x < 1] = 0
    nets = [
        network(
            [300, 700, 40, 400, 3],
            optimizer="sgd:momentum=0.9",
            dtype="float64",
            backend=f"c:threads={n}",
        )
        for n in (count, count, 1)
    ]
    for net in nets:
        net.fit(x, y, epochs=2, batch_size=50)
        net.fit(x[:20], y[:20], batch_size=1)
        assert (net._program.cut.parts > 1) == (net is not nets[2])
        net.train_batch(x, y)
    assert nets[0]._program.cut.threads > 1
    assert bits(nets[0]) == bits(nets[1])
    np.testing.assert_allclose(flat(nets[0].get_weights()), flat(nets[2].get_weights()), atol=1e-12)


@pytest.mark.parametrize("sizes", [[300, 700, 40, 400, 3], [900, 5, 40, 3]])
def test_parts_share_their_masks_scalings_and_one_gradient_norm(sizes):
    x, y = examples(300, sizes[0])
    hidden = [nunn.Layer(size, "tanh", dropout=0.2) for size in sizes[1:-1]]
    settings = {"standardize": True, "clip_norm": 0.05, "dtype": "float64", "seed": 0}
    nets = [
        nunn.MlpMatrixNN([sizes[0], *hidden, nunn.Layer(3, "linear")], backend=name, **settings)
        for name in ("c:threads=3", "c:threads=3", "numpy")
    ]
    for net in nets:
        net.set_optimizer("sgd:momentum=0.5")
        net.fit(5 * x + 3, 9 * np.eye(3)[y], epochs=2, batch_size=128)
    assert nets[0]._program.cut.parts > 1
    assert bits(nets[0]) == bits(nets[1])
    np.testing.assert_allclose(flat(nets[0].get_weights()), flat(nets[2].get_weights()), atol=1e-12)


def test_a_small_network_stays_on_one_thread():
    assert threads.best_cut(threads.Work((4, 8, 3), 16, 8), 64).threads == 1


@pytest.mark.parametrize(
    "cut",
    [
        threads.SplitMasks(row_parts=2),
        threads.SplitMasks(row_parts=7),
        threads.SplitMasks(row_parts=6, turns=3),
        threads.SplitMasks(3, share_output=True),
        threads.SplitMasks(5, slice_inputs=True, share_output=True),
    ],
)
def test_every_cut_learns_what_numpy_does_in_a_team_or_in_turn(cut, monkeypatch):
    monkeypatch.setattr("nunn_backends.c.program.best_cut", lambda *_, **__: cut)
    x, y = examples(203, 70)  # the last batch leaves some parts with no row
    x[x < 1] = 0
    layers = [
        70,
        nunn.Layer(100, "relu", dropout=0.2),
        nunn.Layer(9, "tanh"),
        nunn.Layer(3, "softmax"),
    ]
    settings = {"optimizer": "adamw:weight_decay=1,epsilon=0.01", "dtype": "float64", "seed": 0}
    nets = [nunn.MlpMatrixNN(layers, backend=name, **settings) for name in ("c", "c", "numpy")]
    arguments = {"batch_size": 100, "sample_weight": np.linspace(0, 2, len(x))}
    for net in nets:
        net.fit(x, y, **arguments)
    nets[0]._program._paces[0] = 9, 1e-9, 9  # a team has proved faster
    nets[1]._program._paces[0] = 1e-9, 9, 9
    losses = [net.fit(x, y, epochs=2, **arguments).loss for net in nets]
    assert nets[0]._program.cut == cut
    assert bits(nets[0]) == bits(nets[1]) and losses[0] == losses[1] == pytest.approx(losses[2])
    np.testing.assert_allclose(flat(nets[0].get_weights()), flat(nets[2].get_weights()), atol=1e-12)
    x[199, 69] = np.nan
    with pytest.raises(nunn.DataError, match="column 69"):
        nets[0].fit(x, y, **arguments)


@pytest.mark.parametrize("batch", [1, 2, 15, 16, 37])
@pytest.mark.parametrize("sizes", [[1, 1], [4, 8, 3], [8, 1, 7, 2, 8], [3] * 9, [3] * 10])
def test_a_narrow_network_learns_what_numpy_does_whatever_its_empty_lanes_hold(sizes, batch):
    class Pole(nunn.Activation):
        """NaN for a row of zeros, while the biases are zero."""

        name = "pole"

        def forward(self, z):
            return tanh(z) * (z / z)

        def slope(self, z, a):
            return 1 - a * a

    x, y = np.hsplit(np.random.default_rng(0).normal(size=(40, sizes[0] + sizes[-1])), sizes[:1])
    settings = {"optimizer": "sgd:momentum=0.5", "dtype": "float64"}
    nets = [network(sizes, Pole(), "linear", backend=name, **settings) for name in ("c", "numpy")]
    losses = [net.fit(x, y, batch_size=batch, sample_weight=x[:, 0] ** 2).loss for net in nets]
    assert nets[0].path.startswith("native epoch") and losses[0] == pytest.approx(losses[1])
    np.testing.assert_allclose(*(flat(net.get_weights()) for net in nets), atol=1e-12)


def test_a_large_batch_is_cut_by_rows_unless_it_is_clipped():
    x, y = examples(3000)
    net, clipped = (network(backend="c:threads=4", clip_norm=limit) for limit in (None, 1))
    expected = flat(network(backend="numpy").gradients(x, y))
    np.testing.assert_allclose(flat(net.gradients(x, y)), expected, atol=1e-6)
    clipped.fit(x, y, batch_size=3000)
    assert (net._program.cut.row_parts, clipped._program.cut.row_parts) == (4, 1)


@pytest.mark.parametrize("count", [2, 8, 32, 64])
def test_by_the_cost_model_a_chosen_team_gains_and_risks_little(count):
    random = np.random.default_rng(count)
    for _ in range(40):
        *sizes, batch = (2 ** random.uniform(0, 12, random.integers(3, 7))).astype(int).tolist()
        work = threads.Work(tuple(sizes), batch, 16)
        cut, alone = threads.best_cut(work, count), work.cost(threads.SplitMasks(), threads.NEAR)
        assert cut.threads <= count and work.cost(cut, threads.NEAR) <= alone
        assert work.pooled_cost(cut, threads.FAR) <= 1.2 * alone


@pytest.mark.parametrize("sizes", [[900, 3], [900, 5, 40, 3]])
def test_a_narrow_first_layer_slices_its_inputs(sizes):
    x, y = examples(300, 900)
    nets = [
        network(sizes, optimizer="sgd", dtype="float64", backend=b)
        for b in ("c:threads=3", "numpy")
    ]
    assert nets[0].fit(x, y, batch_size=64).loss == pytest.approx(
        nets[1].fit(x, y, batch_size=64).loss
    )
    assert nets[0]._program.cut[:2] == (3, True)
    np.testing.assert_allclose(*(flat(net.get_weights()) for net in nets), atol=1e-12)
    x[5, 899] = np.inf
    with pytest.raises(nunn.DataError, match="column 899"):
        nets[0].fit(x, y, batch_size=128)


def test_a_row_predicts_the_same_bits_alone_and_in_any_batch():
    net, (x, _) = network([300, 400, 3], backend="c"), examples(500, 300)
    assert net.predict(x)[377].tobytes() == net.predict(x[377]).tobytes()


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "c/cpu.max": "1 1"}, np.inf),
        ("0::/a/b", {"a/b/cpu.max": "8 1", "a/cpu.max": "3 1"}, 3),
        ("0::/a/b:c", {"a/b:c/cpu.max": "1 2"}, 1),
        (
            "3:cpu,cpuacct:/a\n0::/",
            {"cpu/a/cpu.cfs_quota_us": "4", "cpu/a/cpu.cfs_period_us": "1"},
            4,
        ),
        ("3:cpu:/docker/a", {"cpu/cpu.cfs_quota_us": "2", "cpu/cpu.cfs_period_us": "1"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1"}, np.inf),
    ],
)
def test_the_quota_of_the_processs_own_group(tmp_path, groups, files, quota):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    assert cpu_quota(tmp_path) == quota


def test_the_limit_of_a_joblib_worker_is_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert nunn.get_backend("c").threads == 1


@pytest.mark.parametrize("name", ["c", "numpy"])
def test_moments_never_stay_subnormal_and_the_callers_mode_is_untouched(name):
    net = network([2, 1], output="linear", backend=name)
    net.train_batch([1, 1], [5])
    net.fit(np.zeros((1500, 2)), np.zeros(1500), batch_size=1)
    assert not net._program.read()[1, :2].any()
    assert np.float32(1e-38) / np.float32(100) > 0


def test_nothing_that_python_passes_takes_c_out_of_bounds():
    program = network([5, 3], backend="c")._program
    x, y = np.ones((4, 5), "f"), np.ones((4, 3), "f")
    data, steps = (
        program.load(Rows(x, y, None)),
        Steps(1, np.ones(1), program.plan.update.scalars(np.ones(1), 1, x.dtype)),
    )
    backend = nunn.get_backend("c")
    for call in [
        lambda: program.load(Rows(x, y[:2], None)),
        lambda: program.load(Rows(x.astype("f2"), y, None)),
        lambda: program.load(Rows(x, y, np.ones(1, "f"))),
        lambda: program.train(data, np.array([4]), 1, steps),
        lambda: program.train(data, np.array([-1]), 1, steps),
        lambda: program.train(data, np.array([0, 1]), 1, steps),
        lambda: program.predict(y),
        lambda: program.predict_row(y[0]),
        lambda: backend.matmul(x, y, y),
    ]:
        with pytest.raises(nunn.DataError):
            call()


@linux_only
def test_a_failed_allocation_is_an_error_and_the_model_goes_on():
    output = run_python("""
        import resource, numpy as np, nunn
        net = nunn.MlpMatrixNN([2, 50_000, 1], backend="c")
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        try:
            net.train_batch(np.ones((50_000, 2)), np.ones(50_000))
        except MemoryError:
            print("refused", net.train_batch([1, 1], [1]) >= 0)
    """)
    assert output.split() == ["refused", "True"]
