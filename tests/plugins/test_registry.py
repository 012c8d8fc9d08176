import importlib
import json
import pickle
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import examples, need_backend, network, run_python

import nunn
from nunn.backend import Auto
from nunn.plugins import registry as registry_module
from nunn_backends.numpy.backend import NumpyBackend


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution with a real entry point on the path."""

    def add(name, code):
        module = f"{name}_{tmp_path.name}".replace("-", "_")
        (tmp_path / f"{module}.py").write_text("import nunn\n" + textwrap.dedent(code))
        info = tmp_path / f"{name.replace('-', '_')}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[nunn]\nplugin = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(registry_module, "_registry", None)

    return add


def backend_plugin(name, version=1):
    return f"""
        from nunn.backend import Settings
        from nunn_backends.numpy.backend import NumpyBackend

        class Mine(NumpyBackend):
            class Options(Settings):
                colour: str = "red"

            device = property(lambda self: self.options.colour + " abacus")

        @nunn.hookimpl
        def nunn_backends():
            entry = dict(name="{name}", interface_version={version}, factory=lambda: Mine)
            return [nunn.BackendEntry(**entry)]
    """


def test_a_plugin_is_chosen_by_flag_then_config_then_environment(install, images, cli, monkeypatch):
    install("nunn-mine", backend_plugin("mine"))
    monkeypatch.setenv("NUNN_BACKEND", "mine:colour=blue")
    assert nunn.MlpMatrixNN([2, 1]).backend.device == "blue abacus"
    assert nunn.MlpMatrixNN([2, 1], backend="mine").backend.device == "red abacus"
    Path("c.toml").write_text(
        'data = "images"\nepochs = 1\nbackend = { name = "mine", colour = "green" }'
    )
    assert "blue abacus" in cli("train", images, "--epochs", 1).err
    assert "green abacus" in cli("train", "c.toml").err
    assert "pink abacus" in cli("train", "c.toml", "--backend", "mine:colour=pink").err
    [listed] = [b for b in json.loads(cli("backends", "--json").out) if b["name"] == "mine"]
    assert (listed["owner"], listed["available"], listed["dtypes"]) == (
        "nunn-mine",
        True,
        ["float32", "float64"],
    )
    assert "nunn-mine" in cli("plugins").out


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("import not_installed", "not_installed"),
        ("raise SystemExit(3)", "SystemExit"),
        ("", "no hooks"),
        ("@nunn.hookimpl\ndef nunn_backend(): return []", "unknown hook"),
        ("@nunn.hookimpl\ndef nunn_losses(): return [1]", "is not a BackendEntry"),
        (backend_plugin("future", version=2), "interface version 2"),
        (backend_plugin("opencl"), "claimed by nunn and nunn-bad"),
    ],
    ids=range(7),
)
def test_a_faulty_plugin_is_reported_and_the_rest_work(code, problem, install, cli):
    install("nunn-bad", code)
    install("nunn-good", backend_plugin("good"))
    report = cli("plugins").err
    assert "nunn-bad" in report
    assert problem in report
    assert nunn.MlpMatrixNN([5, 3], backend="good").fit(*examples()).loss


def test_two_owners_of_a_name_are_both_named(install):
    install("nunn-one", backend_plugin("same"))
    install("nunn-two", backend_plugin("same"))
    with pytest.raises(nunn.PluginError, match="nunn-one and nunn-two"):
        nunn.get_backend("same")


class Cube(nunn.Activation):
    name = "cube"
    scale: float = 1.0

    def forward(self, z):
        return self.scale * z**3


def test_a_script_registers_a_formula_whose_settings_save_and_reload(backend):
    nunn.register(Cube)
    net = network([1, 1], output="cube:scale=2", backend=backend)
    net.set_weights([([[1]], [0])])
    net.save("m.json")
    assert nunn.load("m.json").predict([-2])[0] == net.predict([-2])[0] == -16
    del registry_module.registry().claims["activation"]["cube"]
    with pytest.raises(nunn.ModelFileError, match=r"activation 'cube'.*nunn\.register"):
        nunn.load("m.json")


def test_a_subclass_cannot_pass_for_the_formula_it_inherits_a_name_from():
    class Tweaked(nunn.Adam):
        pass

    with pytest.raises(nunn.PluginError, match="claimed by nunn and by this script"):
        network(optimizer=Tweaked())


def test_an_explicit_backend_survives_pickling():
    net = network(backend=nunn.get_backend(f"{need_backend('c')}:threads=3"))
    assert pickle.loads(pickle.dumps(net)).backend.threads == 3


def test_auto_prefers_c_and_says_why_it_passed_over_the_rest():
    need_backend("c")
    net = network()
    assert net.backend.name == "c"
    assert "slower under" in net.passed_over["cupy"]


@pytest.mark.parametrize("error", [1, 1.01])
def test_auto_trusts_a_device_only_after_a_test_step(error):
    class Device(NumpyBackend):
        def matmul(self, a, b, out, transpose_a=False, transpose_b=False):
            super().matmul(a * error, b, out, transpose_a, transpose_b)

    nunn.register(
        nunn.BackendEntry(
            name="gpu", interface_version=1, factory=lambda: Device, auto=Auto(priority=99)
        )
    )
    net = nunn.MlpMatrixNN([2, 1])
    assert (net.backend.name == "gpu") == (error == 1)
    assert ("wrong numbers" in net.passed_over.get("gpu", "")) == (error != 1)


def test_a_small_network_imports_nothing_heavy():
    heavy = {
        "cupy",
        "pyopencl",
        "torch",
        "hypothesis",
        "sklearn",
        "narwhals",
        "pyarrow",
        "python_calamine",
        "matplotlib",
        "click",
        "onnx",
    }
    code = (
        "import nunn, sys; nunn.MlpMatrixNN([9, 9]).predict([0] * 9); "
        f"print({heavy} & set(sys.modules))"
    )
    assert run_python(code).strip() == "set()"


def swish_plugin(factor):
    return f"""
        from nunn.formulas import sigmoid

        class Swish(nunn.Activation):
            name = "swish"

            def forward(self, z):
                return z * sigmoid({factor} * z)

        @nunn.hookimpl
        def nunn_activations():
            return [Swish]
    """


def uninstall(name, monkeypatch):
    shutil.rmtree(f"{name.replace('-', '_')}-1.0.dist-info")
    importlib.invalidate_caches()
    monkeypatch.setattr(registry_module, "_registry", None)


def test_a_file_gets_its_own_package_s_formula_or_an_error_that_names_it(install, monkeypatch):
    install("nunn-one", swish_plugin(1))
    layers = [5, nunn.Residual([nunn.Layer(5, "swish")]), nunn.Layer(1, "swish")]
    net, (x, _) = nunn.MlpMatrixNN(layers), examples()
    net.save("m.json")
    install("nunn-another", swish_plugin(2))
    assert (nunn.load("m.json").predict(x) == net.predict(x)).all()
    uninstall("nunn-one", monkeypatch)
    with pytest.raises(nunn.ModelFileError, match="'swish': install the plugin nunn-one"):
        nunn.load("m.json")


def test_a_script_s_file_opens_with_a_package_s_class_only_once_that_is_registered(install):
    network(
        hidden=type("Old", (nunn.Activation,), {"name": "cube", "forward": lambda _, z: z})
    ).save("m.json")
    install("nunn-cube", swish_plugin(1).replace('"swish"', '"cube"'))
    with pytest.raises(nunn.ModelFileError, match="came from a script"):
        nunn.load("m.json")
    nunn.register(type(nunn.Layer(1, "cube").activation))
    assert type(nunn.load("m.json").layers[0].activation).__name__ == "Swish"


def test_a_qualified_name_chooses_between_packages(install, cli):
    install("nunn-one", swish_plugin(1))
    install("nunn-two", swish_plugin(2))
    with pytest.raises(ValueError, match="write 'nunn-one/swish' or 'nunn-two/swish'"):
        nunn.Layer(1, "swish")
    network(hidden="nunn_two/swish").save("m.json")
    assert nunn.load("m.json").layers[0].activation.forward(1.0) == pytest.approx(0.880797)
    assert "0 failed" in cli("check", "nunn-one/swish", "--only=gradient").out
    with pytest.raises(nunn.ConfigError, match="Choose from: nunn-one/swish, nunn-two/swish"):
        nunn.Layer(1, "nunn-three/swish")
    with pytest.raises(nunn.ConfigError, match="two different classes"):
        network(hidden="nunn-one/swish", output="nunn-two/swish")


TRAINING_PLUGIN = """
    class Square(nunn.Loss):
        name = "square"
        size: float = 1.0

        def value(self, y, t):
            return self.size * (y - t) ** 2

    class Steady(nunn.Adam):
        name = "steady"

    class Positive(nunn.RowLoss):
        name = "positive"

        def prediction(self, outputs):
            return outputs**2

        def value(self, y, t):
            return (y - t) ** 2

    @nunn.hookimpl
    def nunn_losses():
        return [Square, Positive]

    @nunn.hookimpl
    def nunn_optimizers():
        return [Steady]
"""


def test_only_training_needs_the_plugin_of_a_loss_or_an_optimizer(install, monkeypatch, cli):
    install("nunn-training", TRAINING_PLUGIN)
    x, _ = examples()
    columns = {"a": x[:, 0], "y": x[:, 0] * 2}
    settings = {"loss": "square:size=2", "optimizer": "steady"}
    net = network(output="linear", average=0.9, standardize=True, **settings)
    net.fit(x, x[:, :3])
    net.save("net.json")
    table = nunn.fit_table(columns, "y", epochs=2, **settings)
    table.save("table.json")
    nunn.MlpMatrixNN([5, 1], loss="positive").save("positive.json")

    uninstall("nunn-training", monkeypatch)
    for file, model, rows in [("net.json", net, x), ("table.json", table, columns)]:
        opened = pickle.loads(pickle.dumps(nunn.load(file)))
        assert (opened.predict(rows) == model.predict(rows)).all()
        assert "square (size 2)" in cli("inspect", file).out
        nunn.export(opened, "m.h")
        opened.save("again.json")
        assert Path("again.json").read_text() == Path(file).read_text()
    assert nunn.load("table.json").evaluate(columns)["y"]["rows"] == len(x)
    opened = nunn.load("net.json")
    for method in (opened.fit, opened.train_batch, opened.refine, opened.cost, opened.gradients):
        with pytest.raises(nunn.ModelFileError, match="install the plugin nunn-training"):
            method(x, x[:, :3])
    with pytest.raises(nunn.ModelFileError, match="install the plugin nunn-training"):
        nunn.fit_table(columns, "y", from_model=nunn.load("table.json"))
    with pytest.raises(nunn.ModelFileError, match="needs the loss 'positive'"):
        nunn.load("positive.json")  # whose predictions it changes


def test_a_newer_interface_and_a_device_s_name_get_their_true_cause(install, cli):
    install("nunn-future", backend_plugin("future", version=2))
    with pytest.raises(nunn.ConfigError, match=r"^the plugin nunn-future .* interface version 2"):
        nunn.get_backend("future")
    assert "interface version 2" in cli("check", "future", status=1).err
    with pytest.raises(nunn.ConfigError, match="For an NVIDIA GPU, use 'cupy'"):
        nunn.MlpMatrixNN([2, 1], backend="cuda")


def test_what_a_plugin_prints_as_it_is_imported_is_not_among_the_results(install, cli):
    Path("late.py").write_text(
        "print('Loading')\nfrom nunn_backends.numpy.backend import NumpyBackend"
    )
    code = textwrap.dedent(backend_plugin("loud")).replace("lambda: Mine", "'late:NumpyBackend'")
    install("nunn-loud", "print('Hello')\n" + code)
    result = cli("backends", "--json")
    assert json.loads(result.out) and "Hello" in result.err and "Loading" in result.err


@pytest.mark.parametrize("formula", [np.mean, np.asarray, sum, lambda y: y.T, lambda y: y @ y])
def test_an_array_s_operation_in_an_elementwise_formula_points_to_the_row_form(formula):
    loss = type("Mine", (nunn.Loss,), {"name": "mine", "value": lambda _, y, t: formula(y - t)})
    with pytest.raises(nunn.FormulaError, match=r"loss 'mine'.*nunn\.RowLoss.*update_matrix"):
        network(output="linear", loss=loss)


def test_a_package_cannot_take_a_built_in_stage_s_name(install):
    code = """
        class Rival(nunn.RmsNorm):
            name = "layer_norm"

        @nunn.hookimpl
        def nunn_stages():
            return [Rival]
    """
    install("nunn-rival", code)
    with pytest.warns(UserWarning, match="Using nunn's"):
        net = nunn.MlpMatrixNN([2, "layer_norm", 1])
    assert type(net.definition.topology[0]) is nunn.LayerNorm
