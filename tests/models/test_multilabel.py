import csv
import io
import json

import numpy as np
import pytest
from scipy import sparse
from support import examples, network, write_table

import nunn

X, CLASSES = examples(200)
LABELS = (X[:, :3] > 0).astype(int)


def sigmoids(**settings):
    optimizer = "adam:learning_rate=0.03"
    return network(output="sigmoid", loss="cross_entropy", optimizer=optimizer, **settings)


@pytest.mark.parametrize("form", [np.array, np.bool_, sparse.csr_matrix, np.ndarray.tolist])
def test_rows_with_several_labels_make_a_network_multilabel(form):
    net = sigmoids()
    net.fit(X, form(LABELS), epochs=40)
    net.save("m.json")
    follower = sigmoids()
    follower.copy_from(net)
    for each in (net, nunn.load("m.json"), follower):
        assert (each.classify(X) == LABELS).mean() > 0.97
    assert net.classify(X[0]).tolist() == LABELS[0].tolist()


@pytest.mark.parametrize("y", [CLASSES, np.eye(3)[CLASSES], 0.1 + 0.8 * np.eye(3)[CLASSES]])
def test_one_label_a_row_still_gives_the_largest(y):
    net = sigmoids()
    net.fit(X, y, epochs=40)
    net.train_batch(X[0], [0, 0, 0])
    assert (net.classify(X) == CLASSES).mean() > 0.9


def test_it_can_be_told():
    told_not = sigmoids(multilabel=False)
    told_not.fit(X, LABELS)
    told_not.save("m.json")
    assert nunn.load("m.json").multilabel is False and told_not.classify(X).shape == (200,)
    told_not.multilabel = True
    assert told_not.classify(X).shape == (200, 3)
    with pytest.raises(nunn.ConfigError, match="two or more sigmoid outputs"):
        network(multilabel=True)


def test_a_refused_fit_decides_nothing():
    net = sigmoids()
    with pytest.raises(nunn.DataError):
        net.fit(X * np.nan, LABELS)
    assert net.multilabel is None


@pytest.mark.parametrize(("multilabel", "key", "answer"), [(True, "_b", "1"), (None, "", "a")])
def test_predict_writes_sigmoids_as_they_are(multilabel, key, answer, cli):
    net = nunn.MlpMatrixNN([1, 3], classes="abc", multilabel=multilabel)
    net.set_weights([(np.zeros((3, 1)), np.log([99, 99, 1 / 99]))])
    net.save("m.json")
    write_table("x.csv", {"x": [0.5]})
    [row] = csv.DictReader(io.StringIO(cli("predict", "m.json", "x.csv").out))
    shares = [float(row[f"probability_{label}"]) for label in "abc"]
    assert shares == pytest.approx([0.99, 0.99, 0.01]) and row[f"prediction{key}"] == answer


def test_evaluate_scores_each_label(cli):
    net = sigmoids(classes="abc")
    net.fit(X, LABELS, epochs=40)
    net.save("m.json")
    write_table("x.csv", dict(zip("pqrstabc", [*X.T, *LABELS.T], strict=True)))
    scores = json.loads(cli("evaluate", "m.json", "x.csv", "--json").out)["targets"]
    right = (net.classify(X) == LABELS).mean(axis=0)
    assert [scores[label]["accuracy"] for label in "abc"] == right.tolist()
