"""Held-out error and fitting time of nunn's table defaults, beside CatBoost's and LightGBM's.

    pip install catboost lightgbm
    python tables.py diamonds.csv:price credit_data.csv:Status ...

Each table's first three quarters are learned and the rest is predicted, so shuffle its rows first.
A target of text is scored by log loss, and any other by RMSE.
"""

import argparse
import time
import warnings
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn import metrics, model_selection

import nunn


def with_nunn(effort):
    def fit(x, y, has_classes):
        task = "classification" if has_classes else "regression"
        table = x.join(y)
        return nunn.fit_table(table, y.name, task=task, effort=effort, progress=False).predict

    return fit


def with_catboost(x, y, has_classes):
    blanks = dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), "")
    kind = catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor
    model = kind(cat_features=list(blanks), verbose=False, allow_writing_files=False)
    model.fit(x.fillna(blanks), y)
    answer = model.predict_proba if has_classes else model.predict
    return lambda rows: answer(rows.fillna(blanks))


def with_lightgbm(x, y, has_classes):
    """Its own defaults are weak, so it gets five folds and early stopping, as nunn does."""
    texts = x.select_dtypes(exclude=["number", "bool"])
    levels = {name: pd.CategoricalDtype(cells.dropna().unique()) for name, cells in texts.items()}
    x = x.astype(levels)
    kind = lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor
    answers = []
    for kept, held in model_selection.check_cv(5, y, classifier=has_classes).split(x, y):
        model = kind(n_estimators=2000, learning_rate=0.05, verbose=-1).fit(
            x.iloc[kept],
            y.iloc[kept],
            eval_set=[(x.iloc[held], y.iloc[held])],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        answers.append(model.predict_proba if has_classes else model.predict)
    return lambda rows: np.mean([answer(rows.astype(levels)) for answer in answers], axis=0)


CONTESTANTS = {
    "CatBoost": with_catboost,
    "nunn": with_nunn(1),
    "effort=0": with_nunn(0),
    "LightGBM": with_lightgbm,
}


def compare(file, target):
    """Each contestant's error and seconds: [contestant, 2]."""
    x = pd.read_csv(file).dropna(subset=target)
    y = x.pop(target)
    has_classes = not pd.api.types.is_numeric_dtype(y)
    cut = 3 * len(x) // 4
    results = []
    for fit in CONTESTANTS.values():
        started = time.perf_counter()
        predict = fit(x[:cut], y[:cut], has_classes)
        seconds = time.perf_counter() - started
        outputs = predict(x[cut:])
        if has_classes:
            error = metrics.log_loss(y[cut:], outputs, labels=np.unique(y[:cut]))
        else:
            error = metrics.root_mean_squared_error(y[cut:], outputs)
        results.append((error, seconds))
    return np.array(results)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="FILE:TARGET")
    warnings.simplefilter("ignore")
    print_row("Table", *CONTESTANTS)
    print_row(*["---"] * (1 + len(CONTESTANTS)))
    ratios = []
    for file, target in (table.rsplit(":", 1) for table in parser.parse_args().tables):
        (error, seconds), *others = compare(file, target)
        ratios.append(np.divide(others, [error, seconds]))
        cells = [f"{own / error:.3f} in {taken:.1f} s" for own, taken in others]
        print_row(Path(file).name.partition(".")[0], f"{error:.4g} in {seconds:.1f} s", *cells)
    errors, times = np.transpose(ratios)
    print_row("Error, geometric mean", "1", *(f"{x:.3f}" for x in np.exp(np.log(errors).mean(1))))
    print_row("Error, median", "1", *(f"{x:.3f}" for x in np.median(errors, axis=1)))
    print_row("Error, worst", "1", *(f"{x:.2f}" for x in errors.max(axis=1)))
    print_row("Tables won", "", *map(str, (errors < 1).sum(axis=1)))
    print_row("Time, geometric mean", "1", *(f"{x:.2f}" for x in np.exp(np.log(times).mean(1))))


if __name__ == "__main__":
    main()
