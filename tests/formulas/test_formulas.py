import math

import numpy as np
import pytest
from support import flat, network

import nunn
from nunn import formulas as f
from nunn.formulas.derivative import derivative
from nunn.formulas.update import Update


def value_and_slope(function, x):
    formula = f.trace(lambda z: (y := function(z), derivative(y, z)), 1)
    with np.errstate(all="ignore"):
        return formula.evaluate(f.OPERATIONS, [np.float64(x), *formula.scalars])


@pytest.mark.parametrize(
    "function",
    [
        *(f.exp, f.expm1, f.log, f.log1p, f.sqrt, f.tanh, f.sigmoid, f.softplus, abs),
        lambda z: (3 - z) / (z * z + 1),
        lambda z: z**3 + z**-2 + z**1.5 + 2**z,
        lambda z: f.minimum(z, 1) * f.maximum(-z, -1),
        lambda z: f.where((z > 0.5) & ~(z >= 1) | (z == 2), z * z, -z),
    ],
)
@pytest.mark.parametrize("x", [0.3, 0.7, 1.9])
def test_derivatives_match_central_differences(function, x):
    value, slope = value_and_slope(function, x)
    above, below = (value_and_slope(function, x + step)[0] for step in (1e-6, -1e-6))
    assert slope == pytest.approx((above - below) / 2e-6, rel=1e-6)
    assert math.isfinite(value)


def test_the_side_not_taken_does_not_poison_the_slope():
    assert value_and_slope(lambda z: f.where(z > 0, f.sqrt(z), z), -4) == [-4, 1]


@pytest.mark.parametrize(
    ("name", "value", "slope_at_zero"),
    [
        ("sigmoid", 1 / (1 + math.exp(2)), 0.25),
        ("tanh", math.tanh(-2), 1),
        ("relu", 0, 0),
        ("leaky_relu", -0.02, 0.01),
        ("linear", -2, 1),
        ("silu", -2 / (1 + math.exp(2)), 0.5),
    ],
)
def test_activations(name, value, slope_at_zero, backend):
    net = network([1, 1], output=name, loss="mae", backend=backend, dtype="float64")
    net.set_weights([([[1]], [0])])
    assert net.predict([-2.0])[0] == pytest.approx(value)
    assert net.gradients([0.0], [-9.0])[0][1][0] == pytest.approx(slope_at_zero)


@pytest.mark.parametrize(
    ("output", "loss", "logits", "expected"),
    [
        ("linear", "mse", [3, 0.5], (4 + 0.25) / 2),
        ("linear", "mae", [3, 0.5], 2.5),
        ("linear", "huber", [3, 0.5], 1.5 + 0.125),
        ("sigmoid", "cross_entropy", [-500, 0], 500 + math.log(2)),
        ("softmax", "cross_entropy", [-500, 500], 1000),
    ],
)
def test_losses_are_summed_over_outputs_and_survive_large_logits(
    output, loss, logits, expected, backend
):
    net = network([1, 2], output=output, loss=loss, backend=backend)
    net.set_weights([([[0], [0]], logits)])
    assert net.cost([[0], [0]], [[1, 0], [1, 0]]) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", ["sgd", "adam", "adamw"])
def test_optimizers_follow_their_published_equations(name, backend):
    extra = {"sgd": {"momentum": 0.5}, "adam": {}, "adamw": {"weight_decay": 0.3}}[name]
    optimizer = {"name": name, "learning_rate": 0.1, **extra}
    net = network([2, 1], output="linear", optimizer=optimizer, backend=backend, dtype="float64")
    theta, m, v = flat(net.get_weights()), 0, 0
    for step in (1, 2, 3):
        g = flat(net.gradients([1.0, -2.0], [3.0]))
        net.train_batch([1.0, -2.0], [3.0])
        if name == "sgd":
            theta = theta + (m := 0.5 * m - 0.1 * g)
        else:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
            theta = theta * ([0.97, 0.97, 1] if name == "adamw" else 1)
            theta -= 0.1 * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
        np.testing.assert_allclose(flat(net.get_weights()), theta, rtol=1e-12)


def test_settings_never_change_a_structure():
    variants = [
        nunn.Adam(),
        nunn.Adam(beta1=0, beta2=0),
        nunn.Adam(beta1=0.5, beta2=0.5, epsilon=0.5),
    ]
    assert len({Update(each).formula.structure for each in variants}) == 1


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda z: z if z > 0 else 0, "where"),
        (lambda z: max(z, 0), "where"),
        (lambda z: (z > 0) * z, "where"),
        (math.exp, "nunn.formulas"),
        (np.exp, "nunn.formulas"),
        (lambda z: None, "must compute numbers"),
    ],
)
def test_an_untraceable_formula_is_told_what_to_use(function, advice):
    class Mine(nunn.Activation):
        name = "mine"

        def forward(self, z):
            return function(z)

    with pytest.raises(nunn.FormulaError, match=f"'mine'.*{advice}"):
        network(hidden=Mine())
