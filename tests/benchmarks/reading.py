"""Reading and encoding a large table, beside pandas.read_csv: python reading.py FILE TARGET

The file's rows are repeated until there are 400,000.
"""

import csv
import sys
import tempfile
import timeit
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

import nunn
from nunn.tables.columns.features import map_blocks
from nunn.tables.columns.schema import SchemaReader

ROWS = 400_000


def read_and_encode(model, file):
    features, _ = SchemaReader(model.schema, labelled=False).read(nunn.read_table(file))
    return map_blocks(features, len)


def refuse(model, file):
    with suppress(nunn.DataError):
        read_and_encode(model, file)
        raise AssertionError("the bad cell was read")


def main(source, target):
    small = pd.read_csv(source)
    model = nunn.fit_table(nunn.read_table(source), target, epochs=1, folds=1)
    large = pd.concat([small] * -(-ROWS // len(small)), ignore_index=True)[:ROWS]
    number = next(column.name for column in model.columns if column.kind == "number")
    spoilt = large.astype({number: object})
    spoilt.loc[ROWS - 1, number] = "oops"
    cases = [
        ("plain", large, csv.QUOTE_MINIMAL, read_and_encode),
        ("with quoted text", large, csv.QUOTE_NONNUMERIC, read_and_encode),
        ("with a bad last cell", spoilt, csv.QUOTE_MINIMAL, refuse),
    ]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "large.csv")
        for name, frame, quoting, job in cases:
            frame.to_csv(file, index=False, quoting=quoting)
            calls = [
                partial(pd.read_csv, file),
                partial(nunn.read_table, file),
                partial(job, model, file),
            ]
            peer, read, whole = (min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
            print(
                f"{name}: pandas {peer:.2f} s, nunn reads in {read:.2f} s and has encoded in "
                f"{whole:.2f} s, {whole / peer:.1f} times as long"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
