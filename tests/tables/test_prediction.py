"""A row gives the same answer however it is handed over, and whichever code computes it."""

import copy
import datetime
import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import need_backend, quick_model, write_table

import nunn
from nunn.estimators import NunnRegressor
from nunn.tables.columns.quick_reader import MAX_REMEMBERED, QuickReader
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.io.objects import as_table

ROWS = 700


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    size = random.lognormal(size=ROWS)
    shop = random.integers(40, size=ROWS)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(1500, size=ROWS), "D")
    return pd.DataFrame(
        {
            "size": size,
            "age": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(size=ROWS)),
            "count": random.integers(9, size=ROWS),
            "shop": [f"shop {k}" for k in shop],
            "colour": random.choice(np.array(["red", "green", None]), ROWS),
            "open": random.random(ROWS) < 0.5,
            "day": day,
            "line": 3 * size + random.normal(0, 0.01, ROWS),
            "price": np.exp(2 * random.normal(size=ROWS) + shop / 10),
            "grade": random.choice(["a", "b", "c"], ROWS),
        }
    )


@pytest.fixture(scope="module", params=["float32", "float64"])
def model(request, frame):
    targets = ["line", "grade", "price"]
    backend = need_backend("c")
    return nunn.fit_table(frame, targets, folds=2, epochs=2, dtype=request.param, backend=backend)


def reloaded(model, backend):
    model.save(stream := io.StringIO())
    return nunn.load(io.StringIO(stream.getvalue()), backend=backend)


def test_one_native_call_gives_what_numpy_gives_a_network_at_a_time(model, frame):
    line, _, price = model.targets
    assert line.trend and price.log and model.schema.encoder.ramps and model.schema.encoder.levels
    plain = reloaded(model, "numpy")
    assert model._forward_pass().predictor
    assert plain._forward_pass().predictor is None
    tolerance = 100 * np.finfo(model.schema.dtype).eps
    np.testing.assert_allclose(model.predict(frame), plain.predict(frame), tolerance, tolerance)


def test_a_row_has_the_same_bits_in_every_form(model, frame):
    inputs = frame[model.names]
    whole = model.predict(frame)
    reader = QuickReader(model.schema)
    for k in range(20):
        row = frame.iloc[k]
        for form in (row.to_dict(), row, inputs.iloc[k].tolist(), frame[k : k + 1]):
            assert reader.read(form)
            assert (model.predict(form) == whole[k]).all()
    assert (model.predict(frame[:7].to_dict("records")) == whole[:7]).all()
    assert (model.predict(pd.concat([frame] * 9)) == np.tile(whole, (9, 1))).all()


def test_threads_share_a_model_and_copies_are_whole(model, frame):
    rows, whole = frame.to_dict("records"), model.predict(frame)
    with ThreadPoolExecutor(4) as pool:
        assert (np.array(list(pool.map(model.predict, rows))) == whole).all()
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert (other.predict(frame) == whole).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda net, x, y: net.fit(x, y),
        lambda net, x, y: net.train_batch(x, y),
        lambda net, x, y: net.refine(x, y, iterations=1, method="lbfgs"),
        lambda net, x, y: net.set_weights([(w / 2, b) for w, b in net.get_weights()]),
    ],
)
def test_predictions_follow_the_weights(change):
    columns = {"a": np.linspace(0, 1, 50), "y": np.sin(np.linspace(0, 9, 50))}
    model = quick_model(columns, backend=need_backend("c"))
    before = model.predict(columns)
    net = model.networks[0][0]
    change(net, np.ones((4, net.inputs)), np.ones((4, 1)))
    assert (model.predict(columns) != before).any()
    assert (model.predict(columns) == reloaded(model, "c").predict(columns)).all()


def test_predictions_follow_a_blends_weights_and_its_targets(model, frame):
    model = copy.deepcopy(model)
    first = model.predict(frame)
    model.ensembles[0].weights[0] *= 9
    second = model.predict(frame)
    model.targets[0] = model.targets[0].model_copy(update={"center": 100})
    assert (first != second).any() and (second != model.predict(frame)).any()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A model of columns that are written in many ways."""
    cells = {
        "point": ["1.5", "2.25", "-3", "1000", "-200"],
        "comma": ["1,5", "2,25", "-3", "1000", ""],
        "whole": ["1", "2", "30", "1000", "7"],
        "share": ["1%", "2.5%", "30%", "100%", "0%"],
        "weight": ["1 kg", "2 kg", "30 kg", "1000 kg", "7 kg"],
        "code": ["a", "b", "1", "2", "NA"],
        "flag": ["yes", "no", "yes", "no", ""],
        "us": ["01/13/2020", "02/03/2020", "12/31/2021", "01/02/2020", "05/06/2020"],
        "iso": ["2020-01-13", "2020-02-03", "2021-12-31", "2020-01-02", "2020-05-06"],
        "clock": ["14:35", "09:00", "23:59", "00:10", "12:00"],
        "y": ["1.5", "2.5", "3.5", "4.5", "6.5"],
    }
    file = tmp_path_factory.mktemp("written") / "train.csv"
    table = write_table(file, {name: own * 8 for name, own in cells.items()}, "\t")
    model = quick_model(table, gaps=["-200"], task="regression")
    assert len(model.columns) == len(cells) - 1
    return model, QuickReader(model.schema), {name: own[0] for name, own in cells.items()}


CELLS = [
    *(1, 2.0, 0, -200, -200.0, np.float32(-200), -200.01, 1e9, 10**400, np.inf, np.nan, None, True),
    *(np.int64(2), np.float64(1.5), Decimal("1.5"), pd.NA, pd.NaT, b"a", [1], np.array(2.0)),
    *(
        "1",
        "1.0",
        "1.5",
        "1,5",
        "1.234",
        "1,234",
        "2%",
        "3 kg",
        "3 lb",
        "$4",
        "-200",
        "",
        " A ",
        "?",
    ),
    *("Yes", "new", "02/03/2020", "13/01/2020", "01/14/2020", "2020-03-04", "1900-01-01", "14:36"),
    *(datetime.date(2020, 3, 4), datetime.time(14, 36), pd.Timestamp("2020-03-04 05:06")),
    pd.Timestamp("2020-03-04 05:06+02:00"),
]
CHANGES = st.lists(st.tuples(st.integers(0, 9), st.sampled_from(CELLS)), max_size=2)


def expect_what_the_schema_reads(model, found, table):
    reader = SchemaReader(model.schema, labelled=False)
    features, _ = reader.read(table)
    assert len(table) == 1 or not reader.notices()
    np.testing.assert_array_equal(found[0], features.values)


def test_every_cell_is_read_as_the_schema_reads_it_or_is_left_to_it(written):
    model, reader, usual = written
    rows = [usual | {name: cell} for name in model.names for cell in CELLS]
    taken = [(row, found) for row in rows if (found := reader.read(row))]
    assert len(rows) / 3 < len(taken) < len(rows)
    for row, found in taken:
        expect_what_the_schema_reads(model, found, as_table(row))


@settings(max_examples=200)
@given(st.lists(CHANGES, min_size=1, max_size=3))
def test_no_cell_changes_how_another_is_read(written, changes):
    model, reader, usual = written
    doubtful = usual | {"point": "1.234", "comma": "1,234", "us": "02/03/2020"}
    rows = [doubtful | {model.names[k]: cell for k, cell in own} for own in changes]
    assert reader.read([doubtful])
    if found := reader.read(rows):
        expect_what_the_schema_reads(model, found, as_table(rows))


def test_a_row_that_is_far_out_or_wrong_is_still_reported(written):
    model, _, usual = written
    with pytest.warns(UserWarning, match="'point' lies far outside"):
        model.predict(usual | {"point": 1e9})
    with pytest.raises(nunn.DataError, match="not as seconds or milliseconds"):
        model.predict(usual | {"iso": 1578873600000})  # as pandas writes a date in JSON
    with pytest.raises(nunn.DataError, match="'point' has inf"):
        model.predict(usual | {"point": np.inf})
    assert model.predict({name.upper(): cell for name, cell in usual.items()}) == model.predict(
        usual
    )


def test_new_texts_do_not_fill_memory(written):
    model, reader, usual = written
    for k in range(MAX_REMEMBERED + 10):
        reader.read(usual | {"code": f"visitor {k}"})
    assert len(reader._readers[model.names.index("code")]._known) < MAX_REMEMBERED


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
@pytest.mark.parametrize("rows", [1, 5, 60])
def test_a_matrix_with_a_category_a_gap_code_and_an_unused_column(dtype, rows):
    x = np.random.default_rng(0).integers(5, size=(60, 4)).astype(dtype)
    x[::4, 2] = -9.9
    gap = "-9" if dtype == "int64" else "-9.9"
    columns = {"x0": "ignore", "x1": "category"}
    model = NunnRegressor(epochs=1, effort=0, columns=columns, gaps=[gap]).fit(x, x[:, 3]).model_
    expected = model.predict(as_table(x[:rows]))
    before = x.copy()
    assert (model.predict(x[:rows]) == expected).all()
    assert (model.predict(pd.DataFrame(x[:rows], columns=model.names)) == expected).all()
    assert (x == before).all()
    assert bool(QuickReader(model.schema).read(x[:rows])) == (dtype != "float32")


def test_a_plain_matrix_in_any_layout_is_read_where_it_lies():
    x = np.random.default_rng(0).normal(size=(200, 3))
    model = NunnRegressor(epochs=1, effort=0).fit(x, x[:, 0] ** 2).model_
    x[3, 1] = np.nan
    expected = model.predict(as_table(x))
    assert np.shares_memory(QuickReader(model.schema).read(x)[0], x)
    for form in (x, np.asfortranarray(x), x.astype(">f8"), np.repeat(x, 2, axis=1)[:, ::2]):
        assert (model.predict(form) == expected).all()
    assert (model.predict(x[::-1]) == expected[::-1]).all()
    x[40:45, 1] = -1e6
    with pytest.warns(UserWarning, match="far outside .* row 40"):
        model.predict(x)


@pytest.mark.parametrize("rows", [3, 40])
def test_rare_types_of_column_are_read_as_their_usual_twins(rows):
    frame = pd.DataFrame({"shop": np.arange(40) % 3, "a": np.linspace(0, 1, 40)})
    model = quick_model(frame.assign(y=frame.shop + 0.5), columns={"shop": "category"})
    frame = frame[:rows]
    texts = pa.array([None, *"x" * (rows - 1)]).cast(pa.string_view())
    for other in (
        frame.assign(unused=np.longdouble(1)),
        frame.astype(np.longdouble),
        frame.assign(unused=pd.array(texts, pd.ArrowDtype(texts.type))),
    ):
        assert (model.predict(other) == model.predict(frame)).all()


def test_a_year_that_python_cannot_hold_is_left_to_the_schema(model, frame):
    far = frame[:1].assign(day=np.array(["20000-01-01"], "M8[s]"))
    assert QuickReader(model.schema).read(far) is None
    with pytest.warns(UserWarning, match="column 'day' .* far outside"):
        model.predict(far)


def test_a_long_identifier_beside_fractions_keeps_its_digits():
    shops = 2**60 + np.arange(40) % 2
    frame = pd.DataFrame({"shop": shops, "a": np.linspace(0, 1, 40)})
    model = quick_model(frame.assign(y=shops % 2 + 0.5), columns={"shop": "category"})
    for rows in (frame, frame[:2]):
        assert (model.predict(rows) == model.predict(as_table(rows))).all()
