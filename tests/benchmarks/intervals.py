"""How often new rows lie within the default model's intervals.

    python tests/benchmarks/intervals.py concrete.csv:strength diamonds.csv:price

Each table is shuffled. Half of it, or 3,000 rows, is learned, and the rest is checked.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import nunn

LEVELS = 0.5, 0.8, 0.9, 0.95


def misses(file, target):
    """Coverage less the level, in points."""
    table = pd.read_csv(file).dropna(subset=target).sample(frac=1, random_state=0)
    count = min(len(table) // 2, 3000)
    model = nunn.fit_table(table[:count], target, task="regression", progress=False)
    new = table[count:]
    ends = (np.hstack(model.predict_interval(new, level)).T for level in LEVELS)
    return 100 * (np.array([new[target].between(*each).mean() for each in ends]) - LEVELS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="FILE:TARGET")
    warnings.simplefilter("ignore")
    found = []
    for each in parser.parse_args().tables:
        file, _, target = each.rpartition(":")
        found.append(misses(file, target))
        print(f"{Path(file).name:28}", found[-1].round(1))
    print("levels          ", LEVELS)
    print("mean            ", np.mean(found, axis=0).round(1))
    print("least, greatest ", np.min(found, axis=0).round(1), np.max(found, axis=0).round(1))
    print("within 3 points ", (np.abs(found) <= 3).sum(axis=0), "of", len(found))


if __name__ == "__main__":
    main()
