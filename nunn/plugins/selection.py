"""Choosing a backend: by name, which never falls back, or automatically."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import BackendEntry, ComputeBackend, Plan, Rows, Steps
from nunn.backend.default_program import compile_plan
from nunn.errors import BackendError, ConfigError
from nunn.formulas.activations import Linear
from nunn.formulas.losses import Mse
from nunn.formulas.optimizers import Sgd
from nunn.network.chain import layer_stages
from nunn.plugins.registry import registry
from nunn.settings import checks_keywords, name_and_options

# Rows, inputs and outputs. A device may take another path for a wide layer.
SELF_TESTS = [(21, 37, 19), (300, 700, 600)]


@dataclass(frozen=True)
class SideBySide:
    """A choice of backend for one of several networks that train at once, each on one thread."""

    choice: "BackendChoice"


BackendChoice = str | Mapping[str, Any] | ComputeBackend[Any] | SideBySide | None


class Selected(NamedTuple):
    """A backend, and why `auto` passed over each of the others."""

    backend: ComputeBackend[Any]
    passed_over: dict[str, str]


@checks_keywords
def get_backend(choice: str | Mapping[str, Any]) -> ComputeBackend[Any]:
    """Start a backend by name, for its matrix operations."""
    name, options = name_and_options(choice)
    entry: BackendEntry = registry().find("backend", name).item
    return entry.create(options)


def named_backend(choice: BackendChoice) -> ComputeBackend[Any] | None:
    """The backend that an argument or else `NUNN_BACKEND` asks for, or None for `auto`."""
    if isinstance(choice, SideBySide):
        return named_backend(choice.choice)
    if isinstance(choice, ComputeBackend):
        return choice
    choice = (os.environ.get("NUNN_BACKEND") or "auto") if choice is None else choice
    name, options = name_and_options(choice)
    if name == "auto" and options:
        raise ConfigError("backend 'auto' takes no options: name the backend they are for")
    return None if name == "auto" else get_backend(choice)


def select_backend(choice: BackendChoice, dtype: str, parameter_count: int) -> Selected:
    """The backend for a network."""
    backend = named_backend(choice)
    if backend is None:
        return _automatic(dtype, parameter_count)
    _require_dtype(backend, dtype)
    return Selected(backend, {})


def _require_dtype(backend: ComputeBackend[Any], dtype: str) -> None:
    if dtype not in backend.dtypes:
        raise BackendError(
            f"backend '{backend.name}' has no {dtype} on {backend.device}: "
            f"use {' or '.join(backend.dtypes)}, or another device"
        )


def _automatic(dtype: str, parameter_count: int) -> Selected:
    entries: list[BackendEntry] = [claim[0].item for claim in registry().claims["backend"].values()]
    candidates = [(entry, entry.auto) for entry in entries if entry.auto]
    passed_over = {}
    for entry, auto in sorted(candidates, key=lambda pair: -pair[1].priority):
        try:
            if parameter_count < auto.min_parameters:
                raise BackendError(f"it is slower under {auto.min_parameters:,} parameters")
            if reason := entry.probe() or auto.probe():
                raise BackendError(reason)
            backend = entry.create(auto.options)
            _require_dtype(backend, dtype)
            if auto.self_test:
                for sizes in SELF_TESTS:
                    _self_test(backend, np.dtype(dtype), *sizes)
        except Exception as error:  # drivers raise anything; the reason is kept
            passed_over[entry.name] = str(error)
        else:
            return Selected(backend, passed_over)
    raise BackendError(f"no backend works here: {passed_over}. Reinstall nunn")


def _self_test(
    backend: ComputeBackend[Any], dtype: np.dtype[Any], rows: int, inputs: int, outputs: int
) -> None:
    """One step of linear regression, whose result has a closed form."""
    plan = Plan.of(inputs, layer_stages(outputs, Linear()), Mse(), Sgd(), dtype.name)
    random = np.random.default_rng(0)
    x, y, state = (
        random.standard_normal(shape).astype(dtype)
        for shape in [(rows, inputs), (rows, outputs), plan.state_shape]
    )
    state /= inputs**0.5
    program = compile_plan(backend, plan)
    program.write(state)
    rates = np.ones(1)
    steps = Steps(1, rates, plan.update.scalars(rates, 1, dtype))
    program.train(program.load(Rows(x, y, None)), np.arange(len(x)), len(x), steps)
    [(weights, bias)] = plan.split(state[0])
    [(trained, _)] = plan.split(program.read()[0])
    expected = weights - (x @ weights.T + bias - y).T @ x / len(x)
    if not np.allclose(trained, expected, rtol=0, atol=500 * np.finfo(dtype).eps):
        raise BackendError(f"a test step on {backend.device} gave wrong numbers")
