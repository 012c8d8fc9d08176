import io

import numpy as np
import pytest
from nunn_formulas import Lion, Mish, Quantile

import nunn
from nunn.conformance import formula_tests

test_lion = formula_tests(Lion(weight_decay=0.1))
test_mish = formula_tests(Mish())
test_quantile = formula_tests(Quantile(quantile=0.9))


@pytest.mark.parametrize("z", [-30, -1.5, 0, 0.7, 19, 50])
def test_mish_matches_its_definition(z):
    assert Mish().forward(z) == pytest.approx(z * np.tanh(np.logaddexp(0, z)), rel=1e-12)


def test_all_three_stay_in_the_native_epoch_and_find_the_quantile():
    net = nunn.MlpMatrixNN(
        [1, nunn.Layer(4, "mish"), nunn.Layer(1, "linear")],
        loss={"name": "quantile", "quantile": 0.9},
        optimizer="lion:learning_rate=0.01",
        backend="c",
        seed=0,
    )
    net.fit(np.ones(101), np.linspace(0, 1, 101), epochs=300, batch_size=101, schedule="cosine")
    assert net.path.startswith("native epoch")
    assert net.predict([1.0])[0] == pytest.approx(0.9, abs=0.02)

    net.save(stream := io.StringIO())
    assert nunn.load(io.StringIO(stream.getvalue())).loss == Quantile(quantile=0.9)


@pytest.mark.parametrize(
    ("kind", "settings"), [(Lion, {"beta1": 1}), (Quantile, {"quantile": 0}), (Mish, {"cutoff": 1})]
)
def test_settings_are_validated(kind, settings):
    with pytest.raises(nunn.ConfigError):
        kind(**settings)
