from unittest import mock

import numpy as np
import pytest
from support import PATHS, need_backend

import nunn
from nunn import conformance
from nunn.conformance import runner
from nunn.conformance.broken import FAULTS, Broken
from nunn.conformance.cases import FIXED_WITH_STAGES
from nunn.conformance.check import Check
from nunn.conformance.program_checks import stages
from nunn.formulas import ACTIVATIONS, LOSSES, OPERATIONS, exp, log, tanh
from nunn_backends.numpy.backend import NumpyBackend

ARRAY_AREAS = ("transfers", "exact", "products", "memory", "array", "formulas")
FLOAT64_TRAINING = tuple(f"{area}-float64" for area in ("training", "stages", "recorded steps"))


def assert_conforms(choice, path, endings):
    checks = [each for each in conformance.backend_checks(choice) if each[0].endswith(endings)]
    assert checks, f"no check's label ends with {endings}"
    recorded_areas = ("recorded steps",)
    if path in (PATHS["opencl"], PATHS["cupy"]):  # whose epochs have no embedding bag
        recorded_areas += ("embedding bag",)
    for label, run in checks:
        result = run()
        assert result.status == "passed", result.detail
        if label.startswith("routines") and path.startswith("native epoch"):
            assert result.detail == "one call"
        elif label.startswith(recorded_areas):
            assert result.detail.startswith(("recorded step", "default program"))
            assert ("default program" in result.detail) == (path == "default program")
        elif not label.startswith(ARRAY_AREAS):
            assert path in result.detail


@pytest.mark.parametrize("part", ["before", "networks"])
def test_a_routine_that_is_run_wrongly_fails(part, monkeypatch):
    kind = type(nunn.get_backend(need_backend("c")))
    sound = kind.compile_routine

    def with_first_for_last(backend, routine):
        own = getattr(routine, part)
        return sound(backend, routine._replace(**{part: [*own[:-1], own[0]]}))

    monkeypatch.setattr(kind, "compile_routine", with_first_for_last)
    result = dict(conformance.backend_checks("c"))["routines-float32"]()
    assert result.status == "failed" and "Traceback" not in result.detail


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", PATHS)
def test_each_backend_conforms_on_its_own_path(name, dtype):
    assert_conforms(need_backend(name), PATHS[name], dtype)


def test_the_c_backend_passes_the_areas_that_train():
    assert_conforms(need_backend("c"), PATHS["c"], FLOAT64_TRAINING)


@pytest.mark.parametrize(("isa", "endings"), [("avx2", "float32"), ("baseline", FLOAT64_TRAINING)])
@pytest.mark.slow
def test_the_other_instruction_sets_conform(isa, endings):
    need_backend("c")
    from nunn_backends.c.backend import instruction_sets

    if isa not in instruction_sets():
        pytest.skip(f"this processor has no {isa}")
    assert_conforms(f"c:isa={isa},threads=3", f"native epoch ({isa})", endings)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_kit_catches_a_broken_backend(fault):
    result = dict(conformance.self_checks("numpy"))[fault]()
    assert result.status == "passed", result.detail


@pytest.mark.slow
def test_the_wrapper_is_sound_without_a_fault():
    assert_conforms(Broken(nunn.get_backend("numpy"), "none"), "default program", "float32")


def register_broken(fault, dtypes):
    def start(options):
        backend = Broken(nunn.get_backend("numpy"), fault)
        backend.dtypes = dtypes
        return backend

    start.Options = Broken.Options
    nunn.register(nunn.BackendEntry(name="broken", interface_version=1, factory=lambda: start))


@pytest.mark.slow
def test_a_failure_shows_the_shrunk_case_and_skips_are_not_passes(cli):
    register_broken("aliasing read", ("float32",))
    report = cli("check", "broken", status=1).out
    assert "Case(rows=1, depth=1, columns=1" in report
    assert report.index("allowed error") < report.index("products")
    assert all(
        word in report
        for word in ("got ", "expected ", "allowed error", "the device has no float64")
    )
    assert report.endswith("22 skipped\n")


@pytest.mark.parametrize("kind", [*ACTIVATIONS[:-1], *LOSSES])
def test_builtin_slopes(kind):
    assert dict(conformance.formula_checks(kind()))["gradient"]().status == "passed"


def test_a_wrong_slope_is_caught(cli):
    @nunn.register
    class Wrong(nunn.Activation):
        name = "wrong"

        def forward(self, z):
            return tanh(z)

        def slope(self, z, a):
            return 1.001 - a * a

    assert "the slope is wrong" in cli("check", "wrong", "--backend=numpy", status=1).out


def test_a_loss_gets_only_values_that_it_is_defined_for(cli):
    class Counts(nunn.Loss):
        name = "counts"

        def value(self, y, t):
            return y - t * log(y)

    class Binary(nunn.Loss):
        name = "binary"

        def value(self, y, t):
            return -t * log(y) - (1 - t) * log(1 - y)

    class Twofold(Counts):
        name, outputs = "twofold", ("exp",)

        def of_logit(self, z, t):
            return exp(z) - 2 * t * z

    for kind in (Counts, Binary, Twofold):
        nunn.register(kind)
    for name in ("counts", "binary", "poisson"):
        assert "5 passed" in cli("check", name, "--backend=numpy", "--backend=c").out
    assert "less of_logit" in cli("check", "twofold", "--only=gradient", status=1).out


def test_a_choice_of_areas_and_stopping_at_a_failure_that_names_its_layer(cli):
    register_broken("scaled gradient", ("float32", "float64"))
    options = ["check", "broken", "--only=gradients", "--only=array-sequences"]
    assert "1 passed, 1 failed" in cli(*options, "--dtype=float64", status=1).out
    report = cli(*options, "-x", status=1).out
    assert "2 passed, 1 failed" in report and "It is W[0, 0] of layer 1" in report
    assert "Did you mean 'training'" in cli("check", "numpy", "--only=trainig", status=1).err


def test_a_backend_that_lacks_an_operation_refuses_only_what_uses_it():
    class Older(NumpyBackend):
        def map(self, formula, inputs, outputs):
            known = {name: OPERATIONS[name] for name in OPERATIONS if name not in ("erf", "tanh")}
            formula.evaluate(known, [1.0] * (formula.inputs + len(formula.scalars)))
            super().map(formula, inputs, outputs)

    for activation, operation in [("gelu", "erf"), ("tanh", "tanh")]:
        with pytest.raises(nunn.BackendError, match=f"lacks the operation {operation}"):
            nunn.MlpMatrixNN([2, nunn.Layer(3, activation), 1], backend=Older())
    assert nunn.MlpMatrixNN([2, nunn.Layer(3, "relu"), 1], backend=Older()).predict([1, 2]) > 0
    result = dict(conformance.backend_checks(Older()))["optional operations-float32"]()
    assert result.status == "passed" and "lacks erf" in result.detail


def test_a_fixed_case_shrinks_to_the_features_that_show_its_fault():
    broken = Broken(nunn.get_backend("numpy"), "repeated mask")
    check = Check("stages", stages, always=FIXED_WITH_STAGES[:1])
    with mock.patch.object(runner, "CHECKS", [check]):
        detail = dict(conformance.backend_checks(broken))["stages-float32"]().detail
    case = detail.splitlines()[0]
    assert "dropout=0.3" in case and "Relu" not in case and "batch=1," in case
    assert "scaled" not in case and "clip_norm" not in case


@pytest.mark.parametrize(
    "subject", ["layer_norm", "residual", "gaussian", "quantile:quantile=0.2,0.7", "muon"]
)
def test_the_built_in_stages_and_matrix_formulas_pass(subject, cli):
    report = cli("check", subject, "--backend=c", "--dtype=float64").out
    assert "0 failed" in report and "recorded step" in report


def test_a_plugin_is_checked_at_the_sizes_that_it_takes_and_a_fault_is_said_once(cli):
    @nunn.register
    class Pair(nunn.RowLoss):
        name = "pair"

        def value(self, y, t):
            return (y * np.array([1, 2]) - t) ** 2 + y[:, 1]

    @nunn.register
    class Untraceable(nunn.RmsNorm):
        name = "untraceable"

        def forward(self, algebra, x, parameters):
            return np.tanh(x)

    assert "2 passed, 0 failed" in cli("check", "pair", "--backend=numpy").out
    assert cli("check", "untraceable", status=1).err.count("cannot be traced") == 1


def test_a_container_is_checked_at_its_own_width():
    block = nunn.Residual([nunn.Layer(20, "tanh", dropout=0.2), nunn.Layer(21, "linear")])
    results = [run() for _, run in conformance.formula_checks(block, backends=["c"])]
    assert [result.status for result in results] == ["passed"] * 4


@pytest.mark.parametrize(
    ("method", "wrong", "finding"),
    [
        ("backward", lambda _, a, delta, x, p: delta * p[0], "the gradient of x"),
        ("gradients", lambda _, a, delta, x, p: [delta.sum(axis=0)], "the gradient of gain"),
        ("export", lambda *_: [], "the export is wrong"),
        ("forward_keeping", lambda _, a, x, p: (x * p[0], x), "forward_keeping"),
    ],
)
def test_a_stage_that_disagrees_with_its_forward_pass_is_caught(method, wrong, finding, cli):
    nunn.register(type("Wrong", (nunn.RmsNorm,), {"name": "wrong", method: wrong}))
    assert finding in cli("check", "wrong", "--only=gradient", "--only=export", status=1).out
