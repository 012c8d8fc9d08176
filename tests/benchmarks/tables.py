"""Held-out error of nunn's table defaults, beside scikit-learn's MLP and gradient boosting.

    python tables.py diamonds.csv:price credit_data.csv:Status ...

Each table is split 75 to 25 several times. The error is log loss for classes, and else RMSE.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import compose, ensemble, impute, metrics, neural_network, preprocessing
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from nunn.estimators import NunnClassifier, NunnRegressor


def contestants(x, classes, seed):
    numbers = x.select_dtypes("number").columns
    scaled = make_pipeline(impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler())
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encode = compose.make_column_transformer((scaled, numbers), remainder=one_hot)
    settings = {"early_stopping": True, "max_iter": 500, "random_state": seed}
    if classes:
        ours, boosting = NunnClassifier, ensemble.HistGradientBoostingClassifier
        mlp = neural_network.MLPClassifier(**settings)
    else:
        ours, boosting = NunnRegressor, ensemble.HistGradientBoostingRegressor
        mlp = neural_network.MLPRegressor(**settings)
        mlp = compose.TransformedTargetRegressor(mlp, transformer=preprocessing.StandardScaler())
    return {
        "nunn": ours(random_state=seed),
        "mlp": make_pipeline(encode, mlp),
        "boosting": boosting(**settings),
    }


def compare(file, target, splits):
    """Each contestant's mean error and seconds."""
    table = pd.read_csv(file).dropna(subset=target)
    x, y = table.drop(columns=target), table[target]
    if classes := not pd.api.types.is_numeric_dtype(y):
        y = y.astype("category").cat.codes
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number").columns, "category"))
    results = {}
    for seed in range(splits):
        x_train, x_test, y_train, y_test = train_test_split(
            x, y, random_state=seed, stratify=y if classes else None
        )
        for name, model in contestants(x, classes, seed).items():
            started = time.perf_counter()
            model.fit(x_train, y_train)
            seconds = time.perf_counter() - started
            if classes:
                error = metrics.log_loss(y_test, model.predict_proba(x_test))
            else:
                error = metrics.root_mean_squared_error(y_test, model.predict(x_test))
            results.setdefault(name, []).append((error, seconds))
    return len(table), [np.mean(runs, axis=0) for runs in results.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="FILE:TARGET")
    parser.add_argument("--splits", type=int, default=3)
    options, ratios = parser.parse_args(), []
    warnings.simplefilter("ignore")
    print(
        "| Table, target | Rows | nunn | scikit-learn MLP | Boosting | nunn / MLP | nunn "
        "/ boosting |"
    )
    print("| --- " * 7 + "|")
    for file, target in (table.rsplit(":", 1) for table in options.tables):
        rows, results = compare(file, target, options.splits)
        ratios.append([results[0][0] / peer[0] for peer in results[1:]])
        cells = [f"{error:.3g} in {seconds:.1f} s" for error, seconds in results]
        cells += [f"{ratio:.2f}" for ratio in ratios[-1]]
        print(f"| {Path(file).stem}, {target} | {rows:,} | {' | '.join(cells)} |", flush=True)
    print(
        "| Geometric mean | | | | | {:.2f} | {:.2f} |".format(*np.exp(np.log(ratios).mean(axis=0)))
    )


if __name__ == "__main__":
    main()
