"""The built-in stages, and stages whose backward pass and export rule are derived."""

import copy
import io
import json
import pickle
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from exported import assert_close, assert_table_agrees, in_c, in_javascript, in_onnx, in_python
from support import RECORDED_PATHS, bits, examples, flat, lacking, need_backend, to_edit

import nunn
from nunn import Layer, LayerNorm, Residual, RmsNorm
from nunn.conformance.recorded_checks import EveryCall
from nunn.formulas import concatenate, cos, log, sin, sqrt, where
from nunn.network.exported import Affine
from nunn.stages import Container, Parameter
from nunn.training.residuals import Residuals

X, Y = examples()


def blocks(dropout=0.0, **settings):
    inner = Residual([Layer(12, "tanh", dropout=dropout)])
    block = Residual([LayerNorm(), Layer(7, "gelu", dropout=dropout), Layer(12, "linear"), inner])
    topology = [5, Layer(12, "relu"), block, RmsNorm(), Layer(3, "softmax")]
    return nunn.MlpMatrixNN(topology, **{"seed": 0, "dtype": "float64", **settings})


def stage_of(forward, name="mine", **members):
    """A stage with no parameters, from a function of x."""
    members |= {"name": name, "forward": lambda self, algebra, x, parameters: forward(x)}
    return type("Mine", (nunn.Stage,), members)()


def test_outputs_and_gradients_match_pytorch(backend):
    try:
        import torch
        from torch.nn import functional as f
    except ImportError:
        lacking("PyTorch is not installed")
    net, random = blocks(backend=backend), np.random.default_rng(0)
    net.set_weights([[random.normal(0, 0.5, a.shape) for a in own] for own in net.get_weights()])
    assert net.path.startswith(RECORDED_PATHS[backend])

    arrays = [torch.tensor(a, requires_grad=True) for own in net.get_weights() for a in own]
    w0, b0, gain, bias, w1, b1, w2, b2, w3, b3, last_gain, w4, b4 = arrays
    a = f.relu(f.linear(torch.tensor(X).double(), w0, b0))
    inner = f.linear(f.gelu(f.linear(f.layer_norm(a, [12], gain, bias), w1, b1)), w2, b2)
    a = a + inner + torch.tanh(f.linear(inner, w3, b3))
    z = f.linear(f.rms_norm(a, [12], last_gain, eps=1e-5), w4, b4)
    f.cross_entropy(z, torch.tensor(Y)).backward()

    np.testing.assert_allclose(net.predict(X), z.softmax(1).detach(), rtol=1e-11)
    expected = np.concatenate([each.grad.ravel() for each in arrays])
    np.testing.assert_allclose(flat(net.gradients(X, Y)), expected, rtol=1e-9, atol=1e-14)


def test_a_seed_means_the_same_on_every_backend_and_dropout_acts_inside_a_block(backend):
    nets = [blocks(0.3, backend=backend), blocks(0.3, backend="numpy"), blocks(backend="numpy")]
    assert (nets[1].predict(X) == nets[2].predict(X)).all()
    for net in nets:
        net.fit(X, Y, epochs=2, batch_size=7)
    own, expected, without_dropout = (flat(net.get_weights()) for net in nets)
    np.testing.assert_allclose(own, expected, atol=1e-11)
    assert np.abs(own - without_dropout).max() > 1e-3


def test_two_equal_blocks_drop_different_units():
    block = Residual([Layer(4, "tanh", dropout=0.5)])
    stages = nunn.MlpMatrixNN([4, block, block, 1], seed=0).definition.chain.stages
    assert stages[0].stages[-1].key != stages[1].stages[-1].key


def test_a_save_a_copy_and_a_pickle_change_no_bit():
    whole, first = blocks(0.2, standardize=True), blocks(0.2, standardize=True)
    whole.fit(X, Y, epochs=2), first.fit(X, Y)
    first.save("m.json")
    for second in (nunn.load("m.json"), copy.deepcopy(first), pickle.loads(pickle.dumps(first))):
        second.fit(X, Y)
        assert bits(second) == bits(whole)
    other = blocks(seed=1, standardize=True)
    other.copy_from(whole)
    assert (other.predict(X) == whole.predict(X)).all()


def test_in_c_the_bits_depend_on_neither_the_threads_nor_the_other_rows():
    x, y = examples(rows=700, inputs=70)
    topology = [70, Layer(130, "relu"), Residual([LayerNorm(), Layer(130, "silu", dropout=0.1)])]
    nets = [
        nunn.MlpMatrixNN(
            [*topology, Layer(3, "softmax")], optimizer="muon", clip_norm=1, backend=backend, seed=0
        )
        for backend in (f"{need_backend('c')}:threads=1", "c:threads=2", "c:threads=5")
    ]
    for net in nets:
        net.fit(x, y, epochs=2, batch_size=67)
    assert len(set(map(bits, nets))) == 1
    assert (nets[1].predict(x)[[0, 699]] == [nets[1].predict(x[0]), nets[1].predict(x[-1])]).all()


def test_the_host_differentiates_and_refines_through_them():
    topology = [5, Layer(6, "tanh"), Residual([LayerNorm(), Layer(6, "tanh")]), Layer(2, "linear")]
    net = nunn.MlpMatrixNN(topology, dtype="float64", seed=0)
    row, nudges = X[0].astype(float), 1e-6 * np.eye(5)
    differences = (net.predict(row + nudges) - net.predict(row - nudges)).T / 2e-6
    np.testing.assert_allclose(net.jacobian(row), differences, atol=1e-8)
    targets = np.sin(X[:, :2])
    residuals = Residuals(net.definition.plan(), net.examples(X, targets))
    _, gradient = residuals.normal_equations(net.snapshot().state[0])
    np.testing.assert_allclose(
        flat(net.definition.chain.split(gradient)), flat(net.gradients(X, targets)), atol=1e-13
    )
    before = net.cost(X, targets)
    net.refine(X, targets, method="lm", iterations=30)
    assert net.cost(X, targets) < before / 100


class Highway(Container):
    """A container with a parameter of its own, that runs its layers twice."""

    name = "highway"

    def parameters(self, inputs):
        return [*super().parameters(inputs), Parameter("share", (inputs,), is_weight=False)]

    def initialize(self, parameters, random):
        parameters[-1][...] = 0.3

    def forward(self, algebra, x, parameters):
        twice = self.run_layers(algebra, self.run_layers(algebra, x, parameters), parameters)
        return parameters[-1] * twice + (1 - parameters[-1]) * x


class Doubled(nunn.Stage):
    name = "doubled"

    def forward(self, algebra, x, parameters):
        return 2 * x

    def backward(self, algebra, delta, x, parameters):
        return 2 * delta

    def export(self, parameters):
        return [Affine(2 * np.eye(6), np.zeros(6))]


class Bent(Doubled):
    name = "bent"

    def forward(self, algebra, x, parameters):
        return sin(super().forward(algebra, x, parameters))


DERIVED = {
    "every call": EveryCall,
    "a container": lambda: Highway([Layer(6, "tanh"), RmsNorm()]),
    "an unused side that is NaN": lambda: stage_of(lambda x: where(x > 0, sqrt(x) * log(x), x)),
    "an unused largest that is NaN": lambda: stage_of(
        lambda x: where(x.min(axis=1) > 0, sqrt(x).max(axis=1), 0) + x
    ),
    "a forward pass over an inherited backward pass": Bent,
    "more columns": lambda: stage_of(
        lambda x: concatenate([sin(x), x.min(axis=1), cos(x * np.arange(6))]),
        outputs=lambda self, inputs: 2 * inputs + 1,
    ),
    "a repeated column": lambda: stage_of(lambda x: x.mean(axis=1) * np.arange(6) + x @ np.eye(6)),
}


@pytest.mark.parametrize("case", DERIVED)
def test_a_derived_backward_pass_and_export_are_right(case):
    topology = [5, Layer(6, "tanh"), DERIVED[case](), Layer(3, "softmax")]
    net = nunn.MlpMatrixNN(topology, dtype="float64", seed=0, optimizer="adam:learning_rate=0.01")
    net.fit(X, Y, epochs=5)
    assert max(layer.relative for layer in nunn.check_gradients(net, X, Y)) < 1e-6
    assert_exports_agree(net)


def assert_exports_agree(net):
    expected = net.predict(X)
    assert_close(in_onnx(net, {"input": X.astype(net.dtype)}), expected)
    assert_close(in_c(net, X), expected)
    assert_close(in_javascript(net, X.tolist()), expected)
    assert_close(in_python(net, X.tolist()), expected)


def test_blocks_export_to_every_format_and_to_int8():
    net = blocks(0.1, dtype="float32", standardize=True, average=0.9)
    net.fit(X, Y, epochs=60)
    assert_exports_agree(net)
    assert_close(in_c(net, X, precision="int8"), net.predict(X), 0.05)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda x: x - x.mean(axis=0), "combines the rows"),
        (lambda x: x / x.max(), "combines the rows"),
        (lambda x: x @ x.T @ x, "combines the rows"),
        (lambda x: x[:, :2], "says so in `outputs`"),
        (lambda x: x[0], "indexed by some of its 4 columns"),
        (lambda x: x + x[:, :2], "cannot be combined"),
        (lambda x: x @ np.eye(3), "cannot be multiplied"),
        (lambda x: np.mean(x, axis=1), "the methods sum, mean"),
        (lambda x: np.exp(x), "functions in nunn.formulas"),
        (lambda x: x if x > 0 else 0, "use where"),
        (lambda x: x[:, 9], "some of its 4 columns"),
        (lambda x: x[:, np.array([[0, 1], [2, 3]])], "some of its 4 columns"),
        (lambda x: x.sum(axis=1, keepdims=False) + x, "leave out keepdims"),
        (lambda x: x / x.shape[0], "size of the batch"),
        (lambda x: x @ np.random.default_rng().normal(size=(4, 4)), "random numbers"),
        (lambda x: None, "not NoneType"),
    ],
)
def test_a_fault_in_a_stage_is_explained_when_the_network_is_made(forward, message):
    with pytest.raises(nunn.FormulaError, match=f"stage 'mine'.*{message}"):
        nunn.MlpMatrixNN([4, stage_of(forward), 1])


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (lambda: Residual([Layer(3, "relu")]), "end it with a layer of size 4"),
        (lambda: Residual(Layer(4), Layer(4)), "as one list"),
        (lambda: reduce(lambda item, _: Residual([item]), range(7), Layer(4)), "at most 6 deep"),
        (lambda: Residual([]), "a list of 1 to"),
        (lambda: Residual([Layer(4, "softmax")]), "output layer only"),
        (lambda: {"stage": "layernorm"}, "Did you mean 'layer_norm'"),
        (lambda: {"stage": "layer_norm", "eps": 1}, "unknown key 'eps'"),
    ],
)
def test_bad_settings_name_their_remedy(item, message):
    with pytest.raises(nunn.ConfigError, match=message):
        nunn.MlpMatrixNN([4, item(), 1])


def rebinding(self, parameters, random):
    parameters[0] = np.ones(4)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"parameters": lambda _, n: [Parameter("w", (n, n, n), True)]}, "one or two sizes"),
        ({"parameters": lambda _, n: [Parameter("w", n, True)]}, "one or two sizes"),
        ({"parameters": lambda _, n: Parameter("w", (n,), True)}, "a list of Parameter"),
        ({"outputs": lambda _, n: n / 2}, "must be a whole number"),
        ({"initialize": rebinding}, "must write into"),
        ({"initialize": lambda *_: [np.ones(4)]}, "must write into"),
    ],
)
def test_a_fault_in_what_a_stage_learns_names_the_stage(members, message):
    with pytest.raises(nunn.NunnError, match=f"stage 'wrong'.*{message}"):
        nunn.MlpMatrixNN([4, type("Wrong", (RmsNorm,), {"name": "wrong", **members})(), 1])


def test_refine_takes_a_product_of_parameters():
    class Projected(RmsNorm):
        name = "projected"

        def forward(self, algebra, x, parameters):
            return x + x @ (parameters[0].T @ parameters[0])

    net = nunn.MlpMatrixNN([5, Projected(), Layer(1, "linear")], dtype="float64", seed=0)
    net.refine(X, X[:, 0], method="lm", iterations=20)
    assert net.cost(X, X[:, 0]) < 1e-8


def test_a_drawing_names_the_stages_and_has_no_edges_across_a_change_of_width():
    net = nunn.MlpMatrixNN([3, EveryCall(), 4, "layer_norm", 2])
    drawn = [(each.size, each.between, each.strengths is None) for each in net.sketch()]
    assert drawn == [(3, "", True), (4, "every_call", True), (2, "layer_norm", False)]


def test_an_older_file_keeps_a_script_s_stage_that_has_a_built_in_name():
    net = nunn.MlpMatrixNN([5, stage_of(lambda x: 2 * x, "rms_norm"), 3], seed=0)
    net.save(stream := io.StringIO())
    document = to_edit(stream.getvalue()) | {"version": 2, "plugins": {}}
    assert (nunn.load(io.StringIO(json.dumps(document))).predict(X) == net.predict(X)).all()


def test_a_config_file_names_stages_for_a_table(cli):
    rows = [{"a": a, "kind": "pq"[k % 2], "y": a * (k % 2)} for k, a in enumerate(X[:, 0].tolist())]
    Path("t.csv").write_text(
        "\n".join(["a,kind,y", *(",".join(map(str, r.values())) for r in rows)])
    )
    Path("c.toml").write_text("""
        data = "t.csv"
        target = "y"
        optimizer = "muon:learning_rate=0.01"
        average = 0.9
        layers = [
            { size = 16, activation = "relu" },
            { stage = "residual", layers = [
                { stage = "layer_norm", epsilon = 1e-6 }, { size = 16, activation = "silu" }] },
            { stage = "rms_norm" },
            { activation = "linear" },
        ]
    """)
    cli("train", "c.toml", "--report=r.html")
    shown = cli("inspect", "model.json").out
    assert "layer_norm (epsilon 1e-06)" in shown and "average" in shown
    model = nunn.load("model.json")
    net = model.networks[0][0]
    assert net.path.startswith(RECORDED_PATHS[net.backend.name])
    assert model.scores["y"]["r2"] > 0.9
    assert_table_agrees(model, [{"a": row["a"], "kind": row["kind"]} for row in rows])
    with pytest.raises(nunn.ConfigError, match="cannot be a stage"):
        nunn.fit_table(rows, "y", layers=[Layer(4, "relu"), LayerNorm()])
