"""What a replay promises beyond right numbers, which are the conformance kit's job."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest
from support import examples, flat, need_backend

import nunn
from nunn.backend import Declined, Map, Replay, Rows
from nunn.backend.default_program import compile_plan
from nunn.conformance.program_checks import steps_at
from nunn_backends.numpy.backend import NumpyBackend

X, Y = examples(rows=640)


def network(backend, **settings):
    block = nunn.Residual([nunn.LayerNorm(), nunn.Layer(8, "leaky_relu")])
    topology = [5, nunn.Layer(8, "relu"), block, nunn.Layer(3, "softmax")]
    return nunn.MlpMatrixNN(topology, backend=backend, seed=0, **settings)


def python_calls(function):
    calls = []
    sys.setprofile(lambda frame, event, _: calls.append(frame) if event == "call" else None)
    try:
        function()
    finally:
        sys.setprofile(None)
    return len(calls)


def test_python_s_work_in_a_step_does_not_grow_with_the_network(backend):
    def calls(blocks):
        topology = [5, *[nunn.RmsNorm()] * blocks, nunn.Layer(3, "softmax")]
        program = compile_plan(
            nunn.get_backend(backend), nunn.MlpMatrixNN(topology).definition.plan()
        )
        program.write(np.ones(program.plan.state_shape, "float32"))
        data = program.load(Rows(X, np.eye(3, dtype="float32")[Y], None))
        steps = steps_at(program.plan, 1, np.full(10, 1e-3))
        program.train(data, np.arange(80), 8, steps)
        return python_calls(lambda: program.train(data, np.arange(80), 8, steps))

    assert calls(1) == calls(4)


def test_a_replay_that_declines_leaves_the_work_to_the_array_methods():
    class Fussy(NumpyBackend):
        class Replay(Replay):
            checks_finite = True

            def __init__(self, backend, recording):
                raise Declined("not today")

    net, expected = network(Fussy(), dtype="float64"), network("numpy", dtype="float64")
    net.fit(X, Y), expected.fit(X, Y)
    assert net.path == "default program (not today)"
    np.testing.assert_allclose(flat(net.get_weights()), flat(expected.get_weights()), atol=1e-13)
    with pytest.raises(nunn.DataError, match="row"):
        net.predict(np.full((2, 5), np.nan))


def test_an_inherited_replay_does_not_bypass_a_subclass_s_methods():
    products = []

    class Counting(NumpyBackend):
        def matmul(self, *arguments):
            products.append(super().matmul(*arguments))

    network(Counting()).predict(X)
    assert len(products) == 3


def test_elementwise_operations_are_fused_and_an_update_is_two_calls():
    recordings = []

    class Watching(NumpyBackend):
        class Replay(Replay):
            def __init__(self, backend, recording):
                super().__init__(backend, recording)
                recordings.append(recording)

    network(Watching()).train_batch(X, Y)
    [recording] = recordings
    maps = [call for call in recording.calls if isinstance(call, Map)]
    assert sum(call.scalars_at is not None for call in maps) == 2
    assert all(call.formula.instructions for call in maps)  # so nothing is merely copied
    assert len(maps) < 25


def test_c_finds_bad_rows_as_it_gathers_them():
    net, x = network(need_backend("c")), X.copy()
    x[600, 2] = np.inf
    before = flat(net.get_weights())
    for call in (lambda: net.fit(x, Y), lambda: net.predict(x), lambda: net.train_batch(x, Y)):
        with pytest.raises(nunn.DataError, match="600"):
            call()
    assert (flat(net.get_weights()) == before).all()


def test_c_holds_one_padded_copy_of_the_state_for_all_batch_sizes():
    layers = [300, nunn.Layer(300, "relu"), nunn.RmsNorm(), 1]
    net, x = nunn.MlpMatrixNN(layers, backend=need_backend("c")), np.zeros((20, 300), "float32")
    tracemalloc.start()
    for rows in range(1, 20):
        net.train_batch(x[:rows], x[:rows, 0]), net.predict(x[:rows])
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 8 * net.snapshot().state.nbytes
