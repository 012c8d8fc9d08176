"""Chooses the default portfolio, as TabRepo does (Salinas and Erickson, 2024).

    python tests/benchmarks/portfolio.py train TABLES CACHE --count 130
    python tests/benchmarks/portfolio.py train TABLES CACHE --count 64 --settings mutated
    python tests/benchmarks/portfolio.py train TABLES CACHE --count 12 --settings enlarged
    python tests/benchmarks/portfolio.py choose CACHE > nunn/tables/ensemble/portfolio.json

TABLES is a folder of shuffled NAME.csv.gz files, with a tasks.json that gives each one's `target`
and `task`. `train` cross-validates random settings on the first half of each table, and keeps
their out-of-fold predictions, their predictions for the second half, and their CPU time. Mutated
settings are random variations of the best so far, and enlarged ones are wider copies of those that
train longer. `choose` then takes one setting after another: whichever most improves the ensembles
on the second halves, for its time.
"""

import argparse
import json
import sys
import time
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from nunn.models.scores import one_hot
from nunn.runs.runner import Runner
from nunn.runs.trainer import Monitoring, Trainer
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.config import TableConfig
from nunn.tables.ensemble.feature_screening import with_generated_features
from nunn.tables.ensemble.first_model import first_model_jobs
from nunn.tables.ensemble.greedy import greedy_weights
from nunn.tables.ensemble.multi_target import first_bags
from nunn.tables.ensemble.weighted import to_averaging_space
from nunn.tables.io.objects import as_table
from nunn.tables.preparation.prepare import prepare

SPACE = {
    "depth": [0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4],
    "width": [16, 32, 32, 48, 48, 64, 64, 96, 128],
    "activation": ["silu", "silu", "relu", "relu", "gelu", "tanh"],
    "dropout": [0, 0, 0, 0, 0.05, 0.1, 0.2, 0.35],
    "number_embedding_size": [0, 0, 1, 2, 4, 4, 8],
    "category_embedding_size": [2, 4, 8, 16],
    "learning_rate": [0.002, 0.004, 0.007, 0.01, 0.015, 0.02, 0.03, 0.05],
    "weight_decay": [0, 0.01, 0.03, 0.1, 0.1, 0.3, 1],
    "epsilon": [1e-6, 1e-5, 1e-4, 1e-4, 1e-3, 3e-3],
    "epoch_share": [0.15, 0.25, 0.35, 0.5, 0.75, 1, 1.5, 2.5],
    "batch_factor": [1, 1, 2, 2, 4],
    "uses_muon": [False, False, True],
    "average_share": [0, 0.02, 0.05, 0.1],
    "generated_features": [None] * 5 + ["arithmetic"] * 3 + ["target_means"] * 2,
}
MAX_WORK, TYPICAL_INPUTS = 30_000, 100  # about the weights, times the share of the epochs
FIRST_MODEL = {"name": "mlp", "hidden": [32, 32], "average_share": 0.05}  # for the residuals
MUTATED, MUTATION_RATE = 16, 0.25
ENLARGED_WIDTH, ENLARGED_EPOCHS = 2, 3  # as factors
SHARES = 0.08, 0.16, 0.3, 0.5, 0.75, 1  # that a new member is tried at, in an ensemble
OVERHEAD = 0.03  # CPU seconds for 1,000 rows, that any candidate adds in selection
LENGTH, RETRIED, RETRY_ALL_EVERY = 64, 30, 8


def random_settings(random, parent=None):
    while True:
        drawn = {key: values[random.integers(len(values))] for key, values in SPACE.items()}
        if parent:
            hidden = parent["hidden"]
            kept = parent | {"depth": len(hidden), "width": max(hidden, default=drawn["width"])}
            drawn |= {key: kept[key] for key in SPACE if random.random() > MUTATION_RATE}
        depth, width = drawn.pop("depth"), drawn.pop("width")
        # Muon's step takes as long as several small batches do.
        is_slow_muon = drawn["uses_muon"] and (drawn["batch_factor"] == 1 or not depth)
        weights = width * (TYPICAL_INPUTS + depth * width)
        work = weights * drawn["epoch_share"] * (1 + 4 * drawn["uses_muon"] / drawn["batch_factor"])
        if work <= MAX_WORK and not is_slow_muon:
            return {"hidden": [width] * depth, **drawn}


def enlarged(settings):
    hidden = [ENLARGED_WIDTH * size for size in settings["hidden"] or [16]]
    epoch_share = round(ENLARGED_EPOCHS * settings["epoch_share"], 2)
    return settings | {"hidden": hidden, "epoch_share": epoch_share}


def new_settings(arguments, known):
    if arguments.settings == "enlarged":
        return list(map(enlarged, chosen(arguments.cache, arguments.count)))
    random, new = np.random.default_rng(len(known)), []
    parents = chosen(arguments.cache, MUTATED) if arguments.settings == "mutated" else [None]
    while len(new) < arguments.count:
        settings = random_settings(random, parents[len(new) % len(parents)])
        if settings not in known + new:
            new.append(settings)
    return new


def key_of(settings):
    return f"{zlib.crc32(json.dumps(settings, sort_keys=True).encode()):08x}"


def train_table(file, task, all_settings, folder):
    warnings.simplefilter("ignore")
    folder.mkdir(exist_ok=True)
    wanted = [each for each in all_settings if not (folder / f"{key_of(each)}.npz").exists()]
    if not wanted:
        return
    table = pd.read_csv(file)
    if task["task"] == "classification":
        table[task["target"]] = table[task["target"]].astype(str)
    first_half, second_half = table[: len(table) // 2], table[len(table) // 2 :]
    candidates = [FIRST_MODEL, *({"name": "mlp", **each} for each in wanted)]
    # Every call must make the same folds, or the stored predictions would be of different rows.
    config = TableConfig(task=task["task"], candidates=candidates, n_jobs=1, seed=0)
    data = prepare(as_table(first_half), [task["target"]], config).data
    features, actual = SchemaReader(data.schema, labelled=True).read(as_table(second_half))
    runner = Runner(Trainer(Monitoring(), is_one_of_many=True), n_jobs=1)
    [bags] = first_bags(data, config)
    runner.fit(first_model_jobs(bags))
    first, *bags = with_generated_features(bags)

    folds, target = first.folds, data.schema.targets[0]
    loss = first.loss_on(np.concatenate([first.compared_rows(fold) for fold in folds.numbers]))
    # A log scale's loss is close enough to squared error there, and outliers have no say.
    test_y = data.schema.transform([0], actual.clip(1e-9) if target.log else actual, features)
    test_y = one_hot(test_y, folds.classes) if folds.classes else test_y.clip(-6, 6)
    np.savez(folder / "truth.npz", held_out=loss.y, weights=loss.weights, test=test_y)
    for settings in wanted:
        bag = bags.pop(0)
        bag.seed = int(key_of(settings), 16) // 2
        started = time.process_time()
        runner.fit(bag.jobs())
        held_out = np.concatenate([bag.held_out_terms(fold) for fold in folds.numbers], axis=1)
        seconds = 1000 * (time.process_time() - started) / len(folds.y)
        test = mean_terms(bag, features)
        np.savez(folder / f"{key_of(settings)}.npz", held_out=held_out, test=test, seconds=seconds)


def mean_terms(bag, features):
    """The mean over the folds' networks, [checkpoints, rows, outputs]."""
    generated = bag.folds.generated(None)
    x = (generated.features(features.values) if generated else features)[:]
    outputs = [[net.predict(x) for net in bag.at_checkpoints(fold)] for fold in bag.folds.numbers]
    terms = to_averaging_space(np.array(outputs), geometric=bag.is_geometric)
    return terms.mean(axis=0, dtype=np.float32)


def train(arguments):
    arguments.cache.mkdir(exist_ok=True)
    listed = arguments.cache / "settings.json"
    all_settings = json.loads(listed.read_text()) if listed.exists() else []
    all_settings += new_settings(arguments, all_settings)
    tasks = json.loads((arguments.tables / "tasks.json").read_text())
    Parallel(-1, verbose=10)(
        delayed(train_table)(
            arguments.tables / f"{name}.csv.gz", task, all_settings, arguments.cache / name
        )
        for name, task in tasks.items()
    )
    listed.write_text(json.dumps(all_settings))


class Side(NamedTuple):
    """All the settings' terms for some rows: [settings, checkpoints, outputs, rows]."""

    terms: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    has_classes: bool

    def loss(self, mean):
        """Of [..., outputs, rows]."""
        if self.has_classes:
            losses = np.log(np.exp(mean).sum(axis=-2)) - (mean * self.y).sum(axis=-2)
        else:
            losses = np.square(mean - self.y).sum(axis=-2)
        return np.nan_to_num(losses @ self.weights, nan=np.inf)


class StoredTable:
    """One table's stored predictions, and its ensemble of the settings that are chosen so far."""

    def __init__(self, folder, all_settings):
        truth = np.load(folder / "truth.npz")
        files = [dict(np.load(folder / f"{key_of(each)}.npz")) for each in all_settings]
        self.seconds = np.array([each["seconds"] for each in files])

        def side(name, weights):
            terms = np.ascontiguousarray(np.array([each[name] for each in files]).mT)
            y = np.ascontiguousarray(truth[name].T, np.float32)
            return Side(terms, y, np.float32(weights / weights.sum()), len(y) > 1)

        self.held_out = side("held_out", truth["weights"])
        self.test = side("test", np.ones(len(truth["test"])))
        self.means = None
        # Each table counts alike: its unit is the distance from a typical network to the best.
        alone = np.log([self.loss_with(number) for number in range(len(files))])
        self.best_alone, self.typical = alone.min(), np.median(alone)

    def regret(self, loss):
        units = (np.log(loss) - self.best_alone) / (self.typical - self.best_alone)
        return float(np.arcsinh(units))

    def loss_with(self, number):
        """The test loss if these settings join, at the checkpoint and share that the folds pick."""
        held_out, test = self.held_out, self.test
        own = held_out.terms[number]
        if self.means is None:
            return test.loss(test.terms[number, held_out.loss(own).argmin()])
        mean, test_mean = self.means
        checkpoint = held_out.loss(mean + np.float32(SHARES[1]) * (own - mean)).argmin()
        shares = np.float32([0, *SHARES])[:, None, None]
        share = shares[held_out.loss(mean + shares * (own[checkpoint] - mean)).argmin()]
        return test.loss(test_mean + share * (test.terms[number, checkpoint] - test_mean))

    def select(self, numbers):
        """Make the ensemble of these settings, and give its regret."""
        sides = [np.concatenate(each.terms[numbers]) for each in (self.held_out, self.test)]
        steps, costs = max(20, len(numbers)), np.zeros(len(sides[0]))
        weights = greedy_weights(sides[0], self.held_out.loss, steps, costs)
        self.means = [np.tensordot(np.float32(weights / steps), each, 1) for each in sides]
        return self.regret(self.test.loss(self.means[1]))


def chosen(cache, length):
    all_settings = json.loads((cache / "settings.json").read_text())
    tables = [StoredTable(folder, all_settings) for folder in cache.iterdir() if folder.is_dir()]
    seconds = np.median([table.seconds for table in tables], axis=0)
    numbers, regret = [], np.arcsinh(1)
    gains = np.zeros(len(all_settings))
    for step in range(length):
        # A gain only shrinks as the portfolio grows, so most need not be measured again.
        is_full = step < 3 or step % RETRY_ALL_EVERY == 0
        for number in np.argsort(-gains)[: None if is_full else RETRIED]:
            after = np.mean([table.regret(table.loss_with(number)) for table in tables])
            gains[number] = (regret - after) / (seconds[number] + OVERHEAD)
        gains[numbers] = -np.inf
        if not numbers:  # the first one's residuals are screened, so it must be plain
            gains[[bool(each["generated_features"]) for each in all_settings]] = -np.inf
        numbers.append(int(gains.argmax()))
        regret = np.mean([table.select(numbers) for table in tables])
        words = f"{step + 1}: regret {regret:.3f} in {seconds[numbers].sum():.2f} s"
        print(words, *all_settings[numbers[-1]].values(), file=sys.stderr, flush=True)
    return [all_settings[number] for number in numbers]


def choose(arguments):
    lines = [json.dumps(settings) for settings in chosen(arguments.cache, LENGTH)]
    print("[\n" + ",\n".join(lines) + "\n]")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    training = commands.add_parser("train")
    training.add_argument("tables", type=Path)
    training.add_argument("cache", type=Path)
    training.add_argument("--count", type=int, default=130)
    training.add_argument("--settings", choices=["random", "mutated", "enlarged"], default="random")
    training.set_defaults(command=train)
    choosing = commands.add_parser("choose")
    choosing.add_argument("cache", type=Path)
    choosing.set_defaults(command=choose)
    arguments = parser.parse_args()
    arguments.command(arguments)


if __name__ == "__main__":
    main()
