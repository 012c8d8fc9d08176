import numpy as np
import pytest
from scipy import sparse
from support import PEAK_MEMORY, bits, flat, linux_only, need_backend, network, run_python

import nunn
from nunn.backend import SparseMatrix
from nunn.models.definition import Scalings
from nunn.network.scaling import InputScaling


def words(rows=90, columns=700, seed=0):
    """With an empty row, and most columns unused in any one batch."""
    x = sparse.random(rows, columns, density=8 / columns, random_state=seed, format="lil")
    x[3] = 0
    return x.tocsr(), np.arange(rows) % 3


@pytest.fixture
def never_dense(monkeypatch):
    monkeypatch.setattr(SparseMatrix, "dense", lambda _: pytest.fail("the rows were made dense"))


@pytest.mark.parametrize(
    ("sizes", "batch", "settings"),
    [
        ((700, 64, 3), 16, {}),
        ((700, 257, 9, 3), 7, {"optimizer": "sgd:momentum=0.9", "dtype": "float64"}),
        ((700, 300, 3), 1, {"optimizer": "adamw"}),
        ((700, 600, 3), 90, {"clip_norm": 0.01}),
        ((20, 3), 8, {}),
    ],
)
@pytest.mark.parametrize("backend", ["c:threads=1", "c:threads=2,isa=baseline"])
def test_c_walks_the_entries_to_the_dense_copys_bits(sizes, batch, settings, backend, never_dense):
    need_backend("c")
    if sizes == (20, 3):  # whose dense rows would be cut in other ways
        backend = "c:threads=1"
    (x, y), weights = words(columns=sizes[0]), np.linspace(0, 2, 90)
    results = []
    for rows in (x, x.toarray()):
        net = network(sizes, "relu", backend=backend, **settings)
        history = net.fit(
            rows, y, epochs=3, batch_size=batch, sample_weight=weights, validation=(rows, y)
        )
        net.train_batch(rows[:1], y[:1])
        net.train_batch(x[1].toarray(), y[1:2])
        arrays = net.snapshot().state, net.predict(rows), flat(net.gradients(rows, y))
        results.append([history.curves(), *(array.tolist() for array in arrays)])
    assert results[0] == results[1]


def test_a_scaling_with_few_centres_is_walked_too(never_dense):
    x, y = words()
    center = np.where(np.arange(700) % 100 == 5, 0.3, 0)
    scaling = InputScaling.of(center, np.linspace(0.5, 3, 700))
    nets = [network((700, 64, 3), backend=need_backend("c")) for _ in range(2)]
    for net, rows in zip(nets, (x, x.toarray()), strict=True):
        net.set_scalings(Scalings(inputs=scaling, outputs=None))
        net.fit(rows, y, epochs=2)
    assert bits(nets[0]) == bits(nets[1])
    np.testing.assert_array_equal(nets[0].predict(x), nets[1].predict(x.toarray()))


def test_a_wide_input_to_a_narrow_layer_is_walked_too(never_dense):
    x, y = words(columns=5000)
    nets = [network((5000, 8, 3), backend=need_backend("c")) for _ in range(2)]
    for net, rows in zip(nets, (x, x.toarray()), strict=True):
        net.fit(rows, y, epochs=3)
    np.testing.assert_allclose(*(flat(net.get_weights()) for net in nets), atol=1e-6)


@pytest.mark.parametrize(
    ("backend", "settings"),
    [("numpy", {}), ("opencl", {}), ("c", {}), ("c", {"standardize": True})],
)
def test_dense_blocks_give_the_dense_copys_bits(backend, settings, monkeypatch):
    monkeypatch.setattr("nunn.data.dataset.WHOLE_BYTES", 10_000)
    monkeypatch.setattr("nunn.data.arrays.BLOCK_BYTES", 10_000)
    heights, dense = [], SparseMatrix.dense
    monkeypatch.setattr(SparseMatrix, "dense", lambda x: heights.append(len(x)) or dense(x))
    x, y = words()
    nets = [network((700, 8, 3), backend=need_backend(backend), **settings) for _ in range(2)]
    for net, rows in zip(nets, (x, x.toarray()), strict=True):
        net.fit(rows, y, epochs=2, batch_size=16)
    assert bits(nets[0]) == bits(nets[1])
    np.testing.assert_array_equal(nets[0].predict(x), nets[0].predict(x.toarray()))
    np.testing.assert_allclose(
        *(flat(nets[0].gradients(r, y)) for r in (x, x.toarray())), atol=1e-6
    )
    assert 0 < max(heights) <= 16


@pytest.mark.parametrize("form", ["csc", "coo", "lil", "dok", "bsr"])
def test_every_format(form):
    net, (x, _) = network((700, 64, 3)), words()
    for kind in (sparse.csr_matrix, sparse.csr_array):
        for dtype in (bool, np.int64, np.float32):
            rows = kind(9 * x).astype(dtype).asformat(form)
            np.testing.assert_array_equal(net.predict(rows), net.predict(rows.toarray()))
    assert net.predict(sparse.coo_array(np.ones(700))).shape == (3,)


def test_unsorted_and_repeated_entries_are_summed_in_a_copy():
    x = sparse.csr_matrix(([1.0, 2.0, 4.0], [5, 2, 5], [0, 3]), (1, 700))
    net = network((700, 64, 3))
    np.testing.assert_array_equal(net.predict(x), net.predict(x.toarray()))
    assert x.indices.tolist() == [5, 2, 5]


@pytest.mark.parametrize("backend", ["c", "numpy"])
def test_bad_rows_are_named_and_change_nothing(backend):
    net, (x, y) = network((700, 64, 3), backend=need_backend(backend)), words()
    before = bits(net)
    x = x.tolil()
    x[41, 333] = np.nan
    for call in (net.fit, net.train_batch, net.refine, net.cost, lambda x, _: net.predict(x)):
        with pytest.raises(nunn.DataError, match="NaN at row 41, column 333"):
            call(x, y)
    with pytest.raises(nunn.DataError, match=r"shape \(90, 699\), but the network has 700"):
        net.fit(x[:, 1:], y)
    with pytest.raises(nunn.DataError, match="empty"):
        net.predict(sparse.csr_matrix((0, 700)))
    with pytest.raises(nunn.DataError, match="indices do not fit"):
        net.predict(sparse.csr_matrix(([1.0], [700], [0, 1]), (1, 700)))
    assert bits(net) == before


@linux_only
def test_memory_follows_the_entries():
    need_backend("c")
    peak = run_python(f"""
        import numpy as np, nunn, sys
        assert "scipy" not in sys.modules
        from scipy import sparse
        columns = np.random.default_rng(0).integers(50_000, size=100_000)
        x = sparse.csr_matrix((np.ones(100_000), columns, np.arange(0, 100_001, 10)))
        y = np.arange(10_000) % 2
        net = nunn.MlpMatrixNN([x.shape[1], nunn.Layer(16, "relu"), 1], backend="c")
        history = net.fit(x, y, epochs=3, batch_size=100)
        net.refine(x, y, iterations=5)
        nunn.diagnose(net, history, x, y)
        assert (net.classify(x) == y).mean() > 0.9
        print({PEAK_MEMORY})
    """)
    assert int(peak) < 500_000  # kilobytes. The dense copy has 2,000,000.
