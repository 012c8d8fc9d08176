"""Choosing a backend: by name, which never falls back, or automatically."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from nunn.backend import BackendEntry, ComputeBackend, Plan, Rows, Steps
from nunn.backend.default_program import compile_plan
from nunn.errors import BackendError, ConfigError
from nunn.formulas.activations import Linear
from nunn.formulas.losses import Mse
from nunn.formulas.optimizers import Sgd
from nunn.plugins.registry import registry
from nunn.settings import name_and_options

# Rows, inputs and outputs. A device may take another path for a wide layer.
SELF_TESTS = [(21, 37, 19), (300, 700, 600)]

BackendChoice = str | Mapping[str, Any] | ComputeBackend[Any] | None


def get_backend(choice: str | Mapping[str, Any]) -> ComputeBackend[Any]:
    """Start a backend by name, for its matrix operations."""
    name, options = name_and_options(choice)
    entry: BackendEntry = registry().find("backend", name).item
    return entry.create(options)


def named_backend(choice: BackendChoice) -> ComputeBackend[Any] | None:
    """The backend that an argument or else `NUNN_BACKEND` asks for, or None for `auto`."""
    if isinstance(choice, ComputeBackend):
        return choice
    choice = (os.environ.get("NUNN_BACKEND") or "auto") if choice is None else choice
    name, options = name_and_options(choice)
    if name == "auto" and options:
        raise ConfigError("backend 'auto' takes no options: name the backend they are for")
    return None if name == "auto" else get_backend(choice)


def select_backend(choice: BackendChoice, plan: Plan) -> tuple[ComputeBackend[Any], dict[str, str]]:
    """The backend for a plan, and why `auto` passed over each of the others."""
    backend = named_backend(choice)
    if backend is None:
        return _automatic(plan)
    _require_dtype(backend, plan)
    return backend, {}


def _require_dtype(backend: ComputeBackend[Any], plan: Plan) -> None:
    if plan.dtype.name not in backend.dtypes:
        raise BackendError(
            f"backend '{backend.name}' has no {plan.dtype.name} on {backend.device}: "
            f"use {' or '.join(backend.dtypes)}, or another device"
        )


def _automatic(plan: Plan) -> tuple[ComputeBackend[Any], dict[str, str]]:
    entries: list[BackendEntry] = [claim[0].item for claim in registry().claims["backend"].values()]
    candidates = [(entry, entry.auto) for entry in entries if entry.auto]
    passed_over = {}
    for entry, auto in sorted(candidates, key=lambda pair: -pair[1].priority):
        try:
            if plan.parameter_count < auto.min_parameters:
                raise BackendError(f"it gains only from {auto.min_parameters:,} parameters up")
            if reason := entry.probe() or auto.probe():
                raise BackendError(reason)
            backend = entry.create(auto.options)
            _require_dtype(backend, plan)
            if auto.self_test:
                for sizes in SELF_TESTS:
                    _self_test(backend, plan.dtype, *sizes)
        except Exception as error:  # drivers raise anything; the reason is kept
            passed_over[entry.name] = str(error)
        else:
            return backend, passed_over
    raise BackendError(f"no backend works here: {passed_over}. Reinstall nunn")


def _self_test(
    backend: ComputeBackend[Any], dtype: np.dtype[Any], rows: int, inputs: int, outputs: int
) -> None:
    """One step of linear regression, whose result has a closed form."""
    plan = Plan.of([inputs, outputs], [Linear()], Mse(), Sgd(), dtype.name)
    random = np.random.default_rng(0)
    x, y, state = (
        random.standard_normal(shape).astype(dtype)
        for shape in [(rows, inputs), (rows, outputs), plan.state_shape]
    )
    state /= inputs**0.5
    program, rates = compile_plan(backend, plan), np.ones(1)
    program.write(state)
    steps = Steps(1, rates, plan.update.scalars(rates, 1, dtype))
    program.train(program.load(Rows(x, y, None)), np.arange(len(x)), len(x), steps)
    [(weights, bias)], [(trained, _)] = plan.split(state[0]), plan.split(program.read()[0])
    expected = weights - (x @ weights.T + bias - y).T @ x / len(x)
    if not np.allclose(trained, expected, rtol=0, atol=500 * np.finfo(dtype).eps):
        raise BackendError(f"a test step on {backend.device} gave wrong numbers")
