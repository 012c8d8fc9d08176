"""A stage that nunn has never seen, and a program that has never heard of stages."""

import copy
import io
import json

import numpy as np
import pytest
from support import RECORDED_PATHS, bits, examples, flat, run_python, to_edit

import nunn
from nunn import conformance
from nunn.backend import Declined, Plan, Program, require_finite
from nunn.formulas import OPERATIONS
from nunn.formulas.activations import Linear
from nunn.formulas.losses import Mse
from nunn.network.algebra import MULTIPLY
from nunn.network.chain import layer_stages
from nunn.network.exported import Elementwise
from nunn.network.scaling import InputScaling
from nunn.network.stage import Parameter, Stage
from nunn_backends.numpy.backend import NumpyBackend

X, Y = examples()


class Gain(Stage):
    name = "gain"

    start: float = 1.0

    def parameters(self, inputs):
        return [Parameter("g", (inputs,), is_weight=True)]

    def initialize(self, parameters, random):
        parameters[0][...] = self.start

    def forward(self, algebra, x, parameters):
        return algebra.map(MULTIPLY, x, *parameters)[0]

    def backward(self, algebra, delta, x, parameters):
        return algebra.map(MULTIPLY, delta, *parameters)[0]

    def gradients(self, algebra, delta, x, parameters):
        return [algebra.reduce("sum", algebra.map(MULTIPLY, delta, x)[0], 0)]

    def export(self, parameters):
        return [Elementwise(MULTIPLY, tuple(parameters))]


def gained(**settings):
    hidden = nunn.Layer(8, "tanh", dropout=0.1)
    topology = [5, Gain(start=0.5), hidden, Gain(), nunn.Layer(3, "softmax")]
    return nunn.MlpMatrixNN(topology, seed=0, dtype="float64", standardize=True, **settings)


def test_it_trains_as_a_recorded_step_on_every_backend(backend):
    net, expected = gained(backend=backend), gained(backend="numpy")
    assert (
        net.path.startswith(RECORDED_PATHS[backend]) and "no dropout, stage gain" in expected.path
    )
    net.fit(X, Y, epochs=2), expected.fit(X, Y, epochs=2)
    np.testing.assert_allclose(flat(net.get_weights()), flat(expected.get_weights()), atol=1e-12)
    assert (net.get_weights()[0][0] != 0.5).all()


def test_its_derivatives_are_right():
    net = gained()
    net.fit(X, Y)
    report = nunn.check_gradients(net, X, Y)
    assert [layer.where[0] for layer in report[::2]] == ["g", "g"]
    assert max(layer.relative for layer in report) < 1e-7
    row, nudges = X[0].astype(float), 1e-6 * np.eye(5)
    differences = (net.predict(row + nudges) - net.predict(row - nudges)).T / 2e-6
    np.testing.assert_allclose(net.jacobian(row), differences, atol=1e-8)


def test_it_is_saved_copied_and_drawn():
    whole, first = gained(), gained()
    whole.fit(X, Y, epochs=2), first.fit(X, Y)
    first.save("m.json")
    for second in (nunn.load("m.json"), copy.deepcopy(first)):
        second.fit(X, Y)
        assert bits(second) == bits(whole)
    assert [layer.size for layer in first.sketch()] == [5, 8, 3]
    script = "import nunn\ntry: nunn.load('m.json')\nexcept nunn.ModelFileError as e: print(e)"
    assert "needs the stage 'gain'" in run_python(script)


def test_a_stage_cannot_pass_for_another():
    class Twice(Gain):
        pass

    for stage in (Twice(), InputScaling(center=[0, 0], scale=[1, 1])):
        with pytest.raises(nunn.ConfigError, match="a `name` of its own"):
            nunn.MlpMatrixNN([2, stage, 1])

    class Impostor(Gain):
        name = "dropout"

    with pytest.raises(nunn.PluginError, match="nunn's own"):
        nunn.MlpMatrixNN([2, Impostor(), 1])


@pytest.mark.parametrize(
    "entry",
    [
        {"stage": {"name": "dropout", "rate": 1, "key": 1}, "parameters": []},
        {"stage": {"name": "activation", "activation": {}}, "parameters": []},
        {"stage": {"name": "gain"}, "parameters": []},
        {"stage": {"name": "gain"}, "parameters": [["AAAA"]]},
        {"stage": {"name": "gain", "start": None}, "parameters": []},
        {"stage": {}, "parameters": []},
    ],
)
def test_a_damaged_stage_in_a_file_is_refused(entry):
    gained().save(stream := io.StringIO())
    document = to_edit(stream.getvalue())
    document["layers"][0] = entry
    with pytest.raises(nunn.ModelFileError, match="cannot load"):
        nunn.load(io.StringIO(json.dumps(document)))


def test_a_stage_may_change_the_width():
    class Total(Stage):
        name = "total"

        def outputs(self, inputs):
            return 1

        def forward(self, algebra, x, parameters):
            return algebra.reduce("sum", x, 1)

        def backward(self, algebra, delta, x, parameters):
            return algebra.map(MULTIPLY, delta, algebra.constant(np.ones(x.shape)))[0]

    net = nunn.MlpMatrixNN([5, 4, Total(), 3], dtype="float64")
    assert max(layer.relative for layer in nunn.check_gradients(net, X, Y)) < 1e-6
    assert "<svg" in net._repr_svg_()


def test_known_stages_in_a_new_order_are_not_given_to_a_program_by_layer(backend):
    middle = InputScaling(center=[1, 2], scale=[3, 4])
    stages = [*layer_stages(2, Linear()), middle, *layer_stages(1, Linear())]
    plan = Plan.of(3, stages, Mse(), nunn.Sgd(), "float32")
    assert not plan.needs <= nunn.get_backend(backend).compiles


class ChainProgram(Program):
    """Uses only what the first release's manual says of a plan."""

    path = "chain program"

    def read(self):
        return self.state.copy()

    def write(self, state):
        self.state = state.copy()

    def load(self, rows):
        require_finite(*rows)
        return rows

    def apply(self, formula, *inputs, scalars=None):
        scalars = np.array(formula.scalars if scalars is None else scalars, self.plan.dtype)
        with np.errstate(all="ignore"):
            results = formula.evaluate(OPERATIONS, [*inputs, *scalars])
        return [np.broadcast_to(result, inputs[0].shape).copy() for result in results]

    def forward(self, x):
        *hidden, (last, bias) = self.plan.split(self.state[0])
        inputs, slopes = [x], []
        for (w, b), formula in zip(hidden, self.plan.hidden, strict=True):
            a, slope = self.apply(formula, inputs[-1] @ w.T + b)
            inputs.append(a), slopes.append(slope)
        return inputs, slopes, inputs[-1] @ last.T + bias

    def predict(self, x):
        require_finite(x)
        return self.apply(self.plan.activations[-1], self.forward(x)[2])[0]

    def differentiate(self, x, y, weights):
        inputs, slopes, z = self.forward(x)
        losses, delta = self.apply(self.plan.loss, z, y)
        weights = np.ones((len(x), 1), x.dtype) if weights is None else weights[:, None]
        delta *= weights / len(x)
        gradient = np.empty_like(self.state[0])
        layers = zip(self.plan.split(self.state[0]), self.plan.split(gradient), strict=True)
        for (w, _), (dw, db) in reversed(list(layers)):
            dw[...], db[...] = delta.T @ inputs.pop(), delta.sum(axis=0)
            delta = delta @ w * slopes.pop() if slopes else None
        return (losses * weights).sum(), gradient

    def cost(self, data):
        return float(self.differentiate(*data)[0])

    def gradients(self, data):
        return self.differentiate(*data)[1]

    def train(self, data, order, batch_size, steps):
        losses = []
        for step, scalars in enumerate(steps.scalars):
            rows = order[step * batch_size :][:batch_size]
            loss, gradient = self.differentiate(*(a if a is None else a[rows] for a in data))
            losses.append(loss)
            for layer in zip(*map(self.plan.split, [gradient, *self.state]), strict=True):
                for arrays, own in zip(zip(*layer, strict=True), scalars, strict=True):
                    updated = self.apply(self.plan.update.formula, *arrays, scalars=own)
                    for array, values in zip(arrays[1:], updated, strict=True):
                        array[...] = values
        return np.array(losses)


class ChainBackend(NumpyBackend):
    def compile(self, plan):
        assert {stage.name for stage in plan.stages} <= {"dense", "activation", "softmax"}
        assert plan.clipping is None
        if plan.softmax:
            raise Declined("no softmax")
        return ChainProgram(plan)

    def use_one_thread(self):
        raise AssertionError("a user's backend must not be changed")


@pytest.mark.parametrize(
    ("dropout", "settings", "path"),
    [
        (0, {}, "chain program"),
        (0.2, {}, "default program (this backend compiles no dropout)"),
        (0, {"clip_norm": 0.1}, "default program (this backend compiles no clipping)"),
        (0, {"standardize": True}, "default program (this backend compiles no input_scaling)"),
    ],
)
def test_an_older_program_gets_dense_chains_and_nothing_else(dropout, settings, path):
    topology = [5, nunn.Layer(8, "tanh", dropout=dropout), 3]
    nets = [
        nunn.MlpMatrixNN(topology, backend=backend, seed=0, dtype="float64", **settings)
        for backend in (ChainBackend(), "numpy")
    ]
    for net in nets:
        net.fit(X, Y, epochs=2)
    assert nets[0].path == path
    np.testing.assert_allclose(*(flat(net.get_weights()) for net in nets), atol=1e-12)


def test_an_older_program_still_passes_the_kit_and_fits_tables():
    checks = dict(conformance.backend_checks(ChainBackend()))
    for label in ("training-float32", "stages-float32"):
        result = checks[label]()
        assert result.status == "passed", result.detail
    assert "chain program" in checks["gradients-float64"]().detail
    model = nunn.fit_table({"x": X[:, 0], "y": X[:, 1]}, "y", backend=ChainBackend(), epochs=1)
    assert model.networks[0][0].path == "default program (this backend compiles no embedding)"
