"""The column type `text`: what is taken for text, what is learned from it, and its exports."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exported import (
    WARNINGS,
    assert_close,
    assert_table_agrees,
    c_string,
    in_javascript,
    in_python,
    output_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import need_program, quick_model, table_run, write_table

import nunn
from nunn.errors import ConfigError, DataError
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.io.objects import as_table
from nunn.tables.parsing.characters import character_table
from nunn.tables.parsing.tokens import MAX_CHARACTERS, hash_tokens

SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
TAGS = ["wifi", "pool", "parking", "pets", "balcony", "garden", "lift", "sauna", "gym"]
STATES = ["California", "Pennsylvania", "Massachusetts", "Mississippi", "Connecticut", "Tennessee"]


def made_up_words(count, random):
    return ["".join(each) for each in random.choice(SYLLABLES, (count, 3))]


def reviews(rows, random, words=None, space=" "):
    """The target is 1 where the first word of the list is anywhere in the text."""
    key, *others = words or made_up_words(200, np.random.default_rng(1))
    y = random.integers(2, size=rows)
    cells = [[*random.choice(others, random.integers(4, 12)), *[key] * has] for has in y]
    return [space.join(random.permutation(cell)) for cell in cells], y


def unspaced(rows, random):
    return reviews(rows, random, [chr(0x4E00 + k) + chr(0x5E00 + k) for k in range(200)], "")


def tag_lists(rows, random):
    has = random.random((rows, len(TAGS))) < 0.5
    return [list(np.compress(own, TAGS).tolist()) for own in has], 1 * has[:, 1]


def tags(rows, random):
    lists, y = tag_lists(rows, random)
    return list(map(", ".join, lists)), y


def misspelt(rows, random):
    numbers = random.integers(len(STATES), size=rows)
    cells = [list(STATES[number]) for number in numbers]
    for cell in cells[::2]:
        cell[random.integers(1, len(cell))] = chr(97 + random.integers(26))
    return list(map("".join, cells)), numbers % 2


def tokens_of(*texts, slots=32, trigrams=True):
    return hash_tokens(list(texts), character_table(), slots, trigrams)


@pytest.mark.parametrize("make", [reviews, unspaced, tags, tag_lists, misspelt])
def test_it_is_recognised_and_learned(make):
    random = np.random.default_rng(0)
    (cells, y), (new_cells, new_y) = make(1500, random), make(300, random)
    model = nunn.fit_table({"t": cells, "y": y}, "y", epochs=12, folds=1, backend="c")
    assert model.columns[0].kind == "text"
    assert model.networks[0][0].path.startswith("native epoch")
    assert (model.classify({"t": new_cells}) == new_y).mean() > 0.97


def column_of(kind, rows=600):
    random = np.random.default_rng(0)
    words = made_up_words(60, random)
    numbers = random.integers(300, size=rows)
    return {
        "codes": [f"SW{k} {k % 9}AA" for k in numbers],
        "numbered": [f"Store {k}" for k in numbers],
        "towns": random.choice(words, rows).tolist(),
        "few phrases": [f"{words[k % 12]} of {words[k % 3]}" for k in numbers],
        "cases": [words[k % 40].upper() if k < 9 else words[k % 40] for k in numbers],
        "ids": [f"order-{k:05}" for k in range(rows)],
        "letters": ["".join(each) for each in random.choice(SYLLABLES, (rows, 6))],
        "e-mail": [f"{words[k % 60]}.{words[k // 60]}@example.org" for k in range(rows)],
        "names": [f"{words[k % 60]} {words[k // 60]}" for k in range(rows)],
        "sentences": reviews(rows, random)[0],
    }[kind]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        *(
            ("c", kind, "category")
            for kind in ("codes", "numbered", "towns", "few phrases", "cases")
        ),
        *(("c", kind, "left out: an identifier") for kind in ("ids", "letters", "e-mail")),
        ("name", "names", "text"),
        ("full_name", "names", "left out: an identifier"),
        ("customer", "names", "left out: an identifier"),
        ("subject", "sentences", "text"),
    ],
)
def test_codes_and_people_are_not_text(name, cells, expected):
    x = np.random.default_rng(0).normal(size=(2, 600))
    run = table_run({name: column_of(cells), "x": x[0], "y": x[1]}, ["y"], effort=0)
    assert dict(run.model.describe())[name].startswith(expected)


def test_case_accents_and_punctuation_change_no_token():
    alike = tokens_of("Café, don't \u2014 ΦΩΣ", "  cafe\u0301 DONT\nφώς.", "\uff23AFE dont φως")
    assert (alike == alike[0]).all()
    assert tokens_of("not good")[0, 0] != tokens_of("good not")[0, 0]
    # The whole text, each word, and each pair of words.
    assert (tokens_of("a b c", "東京タワー", "", trigrams=False) >= 0).sum(1).tolist() == [6, 10, 1]


def test_tokens_never_change_since_saved_models_depend_on_them():
    assert zlib.crc32(np.array(character_table(), "<i4").tobytes()) == 1348849826
    assert tokens_of("Hi there", slots=6)[0].tolist() == [
        7861806,
        4240872,
        6289677,
        4501659,
        3278451,
        4684917,
    ]


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    titles, y = misspelt(300, random)
    long = [
        " ".join(each) for each in zip(*(reviews(300, random)[0] for _ in range(3)), strict=True)
    ]
    data = {"title": [None, *titles[1:]], "x": random.normal(size=300), "body": long, "y": y + 0.5}
    model = quick_model(data, task="regression", gaps=["none given"], backend="c")
    assert [column.type.tokenizer.trigrams for column in model.columns[::2]] == [True, False]
    return model


def random_unicode():
    """Seeded, and drawn once, so that each export is built only once."""
    found = []
    usual = st.sampled_from("aZ9 ,'!éİßς\u0301\u200d\u200b\u3000東カ๑😀\ufffd\U0010ffff")
    below_chinese = st.characters(min_codepoint=1, max_codepoint=0x33FF)
    characters = usual | below_chinese | st.characters(min_codepoint=1, codec="utf-8")

    @settings(max_examples=200)
    @given(st.text(characters, max_size=60))
    def draw(text):
        found.append(text)

    draw()
    # Every range of the table, at both of its ends.
    starts = character_table().starts[1:]
    edges = [
        chr(code) for code in np.ravel([starts - 1, starts], "F") if not 0xD7FF < code < 0xE000
    ]
    found += ["".join(edges[start : start + 9]) for start in range(0, len(edges), 9)]
    return [*found, "N/A", " None given", "\u3000", "." * (MAX_CHARACTERS - 2) + "😀abc"]


def in_c(model, rows, **options):
    """The inputs and then the output of each row."""
    nunn.export(model, "m.h", **options)
    real = "float" if options else "double"
    texts = ",".join(f"{{{c_string(row['title'])}, {c_string(row['body'])}}}" for row in rows)
    Path("main.c").write_text(f"""
        #include <stdio.h>
        #include "m.h"
        int main(void) {{
            static const char *const rows[][2] = {{{texts}}};
            {real} x[M_INPUTS], y[M_OUTPUTS];
            for (int i = 0; i < {len(rows)}; i++) {{
                x[m_input_index("x")] = 0;
                if (m_text(m_input_index("x"), "no text", x)) return 1;
                m_text(m_input_index("title"), rows[i][0], x);
                m_text(m_input_index("body"), rows[i][1], x);
                m_predict(x, y);
                for (int k = 0; k < M_INPUTS; k++) printf("%.17g ", (double)x[k]);
                printf("%.17g\\n", (double)y[0]);
            }}
        }}
    """)
    flags = *WARNINGS, "-Wno-overlength-strings"
    output_of(need_program("cc"), "-std=c99", *flags, "main.c", "-lm")
    return np.hsplit(np.loadtxt(output_of("./a.out").splitlines()), [-1])


@pytest.mark.filterwarnings("ignore::nunn.NunnWarning")
def test_the_exports_hash_random_unicode_as_the_model_does(model):
    rows = [{"title": text, "x": 0, "body": text} for text in random_unicode()]
    features, _ = SchemaReader(model.schema, labelled=False).read(as_table(rows))
    expected = model.predict(rows)
    inputs, outputs = in_c(model, rows)
    np.testing.assert_array_equal(inputs, features.values)
    assert_close(outputs, expected)

    # These can also be given what C cannot.
    odd = ["a\0b", "a\ud800b", ["pool", "wifi"], [], 12, None]
    rows += [{"title": cell, "x": 0, "body": cell} for cell in odd]
    expected = model.predict(rows)
    assert_close(in_javascript(model, rows), expected)
    assert_close(in_python(model, rows), expected)


def test_int8_keeps_its_predictions(model):
    rows = [{"title": state, "x": 0, "body": "a review"} for state in STATES]
    _, outputs = in_c(model, rows, precision="int8")
    assert "static const int8_t m_tables" in Path("m.h").read_text()
    assert_close(outputs, model.predict(rows), tolerance=0.05)


def test_onnx_is_refused_with_the_remedy(model):
    with pytest.raises(ConfigError, match=r"text in 'title'.*\.mjs.*ignore"):
        nunn.export(model, "m.onnx")
    assert not Path("m.onnx").exists()


def test_a_row_is_the_same_alone_in_a_batch_and_after_a_save(model, backend):
    rows = [{"title": state, "x": 1.0, "body": f"{state} again"} for state in STATES * 4]
    expected = model.predict(rows)
    assert np.array_equal(model.predict(rows[1]), expected[1])
    assert np.array_equal(model.predict(rows[1] | {"title": [STATES[1]]}), expected[1])
    model.save("m.json")
    assert "California" not in Path("m.json").read_text()
    assert_close(nunn.load("m.json", backend).predict(rows), expected, tolerance=1e-4)


def test_it_is_one_column_in_importances_and_in_a_jacobian(model):
    titles, y = misspelt(100, np.random.default_rng(1))
    data = {"title": titles, "x": np.arange(100.0) / 100, "body": titles, "y": y + 0.5}
    importances = model.importances(data)["y"]
    assert sorted(importances) == ["body", "title", "x"]
    assert max(importances, key=importances.get) == "title"
    slopes = model.jacobian(data)[:, 0]
    assert slopes[:, 1].all()
    assert not slopes[:, ::2].any()


def test_a_cell_that_is_too_long_warns_and_one_that_is_no_text_is_refused(model):
    with pytest.warns(nunn.NunnWarning, match="'title' is longer than the model reads"):
        model.predict({"title": "many words " * 50, "x": 0, "body": "fine"})
    with pytest.raises(DataError, match=r"column 'title' has \{'a': 1\}.*not text"):
        model.predict([{"title": {"a": 1}, "x": 0, "body": "fine"}] * 20)


def test_the_commands_take_it(cli):
    cells, y = reviews(200, np.random.default_rng(0))
    write_table("t.csv", {"review": cells, "y": y})
    setting = "review=text:max_tokens=40"
    cli("train", "t.csv", "--target=y", "--epochs=2", "--column", setting, "--report=r.html")
    assert "text, up to 40 tokens" in cli("inspect", "model.json").out
    assert len(cli("predict", "model.json", "t.csv").out.splitlines()) == 201
    cli("train", "t.csv", "--from=model.json", "--epochs=1", "--out=more.json")


def test_a_distilled_model_stays_within_its_budget():
    cells, y = reviews(200, np.random.default_rng(0))
    model = quick_model({"t": cells, "y": y}, max_parameters=2000, epochs=1)
    assert model.networks[0][0].parameter_count <= 2000


def test_a_null_among_tags_is_skipped_and_mixed_lists_are_left_out():
    random = np.random.default_rng(0)
    tags = [random.choice(list("abcdef"), 2).tolist() for _ in range(200)]
    columns = {"x": random.normal(size=200), "y": random.normal(size=200)}
    model = quick_model(columns | {"tags": [*tags[1:], ["a", None]]})
    rows = [{"tags": ["a", None, "b"], "x": 0}, {"tags": ["a", "b"], "x": 0}]
    assert model.predict(rows[0]) == model.predict(rows[1])
    rows.append({"tags": ["c"], "x": 2})
    for run in (in_javascript, in_python):
        assert_close(run(model, rows), model.predict(rows))
    with pytest.warns(nunn.NunnWarning, match="'tags': it holds lists or mappings"):
        quick_model(columns | {"tags": [*tags[1:], ["a", 0]]})


def test_months_with_the_year_first_are_dates_and_not_text():
    months = pd.date_range("1964-01", periods=120, freq="MS")
    model = quick_model({"month": list(months.strftime("%Y %b")), "y": np.arange(120) / 7})
    assert model.columns[0].kind == "date"
    assert model.predict({"month": "1970 Mar"}) == model.predict({"month": "1970-03-01"})
    assert_table_agrees(model, [{"month": "1970 Mar"}, {"month": "1965 Jan"}])
