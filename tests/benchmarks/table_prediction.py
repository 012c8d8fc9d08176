"""Times a table model's predictions beside CatBoost's, and an estimator's beside scikit-learn's.

python table_prediction.py diamonds.csv:price credit_data.csv:Status ...
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from prediction import best_seconds
from sklearn.neural_network import MLPClassifier

import nunn
from nunn.estimators import NunnClassifier

SINGLE_ROWS = 500
BATCH_ROWS = 100_000


def microseconds_each(predict, rows):
    return best_seconds(lambda: list(map(predict, rows))) / len(rows) * 1e6


def catboost_for(model, x, y):
    texts = list(x.select_dtypes(exclude="number"))
    kind = CatBoostClassifier if model.targets[0].classes else CatBoostRegressor
    x = x.fillna(dict.fromkeys(texts, ""))
    return kind(verbose=0, allow_writing_files=False, cat_features=texts).fit(x, y), x


def table(file, target):
    frame = pd.read_csv(file)
    model = nunn.fit_table(frame, target, seed=0)
    x = frame.drop(columns=target)
    peer, filled = catboost_for(model, x, frame[target])
    ours = microseconds_each(model.predict, x[:SINGLE_ROWS].to_dict("records"))
    theirs = microseconds_each(peer.predict, filled[:SINGLE_ROWS].to_numpy(object).tolist())
    name = Path(file).name.partition(".")[0]
    print(f"{name}, one row: nunn {ours:.0f} µs, CatBoost {theirs:.0f} µs")

    batch, filled = (each.sample(BATCH_ROWS, replace=True, random_state=0) for each in (x, filled))
    ours = best_seconds(lambda: model.predict(batch))
    reading = best_seconds(lambda: model.read(batch, labelled=False))
    theirs = best_seconds(lambda: peer.predict(filled))
    print(
        f"{name}, {BATCH_ROWS:,} rows: nunn {ours * 1e3:.0f} ms, of which reading the cells "
        f"{reading * 1e3:.0f} ms, CatBoost {theirs * 1e3:.0f} ms"
    )


def estimator(columns):
    x = np.random.default_rng(0).standard_normal((2000, columns))
    y = x[:, :4].prod(axis=1) + x[:, 4] > 0
    for form in (x, pd.DataFrame(x).add_prefix("column ")):
        rows = [form[k : k + 1] for k in range(100)]
        models = NunnClassifier(random_state=0), MLPClassifier(max_iter=5)
        ours, theirs = (microseconds_each(each.fit(form, y).predict, rows) for each in models)
        print(
            f"{columns} columns, one row of a {type(form).__name__}: nunn {ours:.0f} µs, "
            f"scikit-learn {theirs:.0f} µs"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for argument in sys.argv[1:]:
        table(*argument.rsplit(":", 1))
    for columns in (10, 384, 1000):
        estimator(columns)
