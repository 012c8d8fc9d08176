import os

import pytest

import nunn
from nunn.conformance import backend_tests

if not os.environ.get("CI"):
    pytest.importorskip("torch")

test_conformance = backend_tests("torch")


def test_is_found_by_entry_point_and_runs_recorded_steps():
    net = nunn.MlpMatrixNN([2, 3, 1], backend={"name": "torch", "device": "cpu"})
    assert net.backend.device.startswith("cpu, PyTorch")
    assert net.path == "recorded step (TorchScript)"


def test_a_wrong_device_is_explained():
    with pytest.raises(nunn.BackendError, match="cannot use the device"):
        nunn.MlpMatrixNN([2, 1], backend="torch:device=abacus")
