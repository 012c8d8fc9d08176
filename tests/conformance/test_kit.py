import pytest
from support import PATHS, need_backend

import nunn
from nunn import conformance
from nunn.conformance.broken import FAULTS, Broken
from nunn.formulas import ACTIVATIONS, LOSSES, tanh


def assert_conforms(choice, path, only=""):
    for label, run in conformance.backend_checks(choice):
        if label.startswith(only):
            result = run()
            assert result.status == "passed", result.detail
            assert (
                label.startswith(("transfers", "exact", "products", "memory", "formulas"))
                or path in result.detail
            )


def test_each_backend_conforms_on_its_own_path(backend):
    assert_conforms(backend, PATHS[backend])


@pytest.mark.parametrize("isa", ["avx2", "baseline"])
def test_the_other_instruction_sets_conform(isa):
    need_backend("c")
    from nunn_backends.c.backend import instruction_sets

    if isa not in instruction_sets():
        pytest.skip(f"this processor has no {isa}")
    assert_conforms(f"c:isa={isa},threads=3", f"native epoch ({isa})")


@pytest.mark.parametrize("fault", FAULTS)
def test_the_kit_catches_a_broken_backend(fault):
    result = dict(conformance.self_checks("numpy"))[fault]()
    assert result.status == "passed", result.detail


def test_the_wrapper_is_sound_without_a_fault():
    assert_conforms(Broken(nunn.get_backend("numpy"), "none"), "default program")


def register_broken(fault, dtypes):
    def start(options):
        backend = Broken(nunn.get_backend("numpy"), fault)
        backend.dtypes = dtypes
        return backend

    start.Options = Broken.Options
    nunn.register(nunn.BackendEntry(name="broken", interface_version=1, factory=lambda: start))


def test_a_failure_shows_the_shrunk_case_and_skips_are_not_passes(cli):
    register_broken("aliasing read", ("float32",))
    report = cli("check", "broken", status=1).out
    assert "Case(rows=1, depth=1, columns=1" in report
    assert all(
        word in report
        for word in ("got ", "expected ", "allowed error", "the device has no float64")
    )
    assert report.endswith("10 skipped\n")


@pytest.mark.parametrize("kind", [*ACTIVATIONS[:-1], *LOSSES[:-1]])
def test_builtin_slopes(kind):
    assert dict(conformance.formula_checks(kind()))["gradient"]().status == "passed"


def test_a_wrong_slope_is_caught(cli, monkeypatch):
    @nunn.register
    class Wrong(nunn.Activation):
        name = "wrong"

        def forward(self, z):
            return tanh(z)

        def slope(self, z, a):
            return 1.001 - a * a

    claims = nunn.plugins.registry.registry().claims
    monkeypatch.setitem(claims, "backend", {"numpy": claims["backend"]["numpy"]})
    assert "the slope is wrong" in cli("check", "wrong", status=1).out
