import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from support import HOSTILE

from nunn.cli import main
from nunn.drawing.numbers import showing_difference

SEGMENTS = [f"Customer segment {letter} of the northern sales region" for letter in "ABCD"]
FILES = {"out": "m.json", "report": "r.html", "history": "h.csv"}
PRICE = f"price {HOSTILE}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a report on classes and on a value. Each has one row that is plainly wrong."""
    random = np.random.default_rng(0)
    x, z, idle, errors = random.normal(size=(4, 400))
    table = pd.DataFrame({"id": [f"<b>{k}" for k in range(400)], "idle": idle, "z": z, HOSTILE: x})
    table["segment"] = np.array(SEGMENTS)[np.digitize(x + errors / 4, [-0.7, 0, 0.7])]
    table[PRICE] = 1.23e6 + 1e4 * (np.abs(z) + errors / 5)
    table.loc[77, [HOSTILE, "segment"]] = 2.0, SEGMENTS[0]
    table.loc[150, PRICE] += 2e4
    folder = tmp_path_factory.mktemp("report")
    table.to_csv(folder / "sales.csv", index=False)
    flags = ["--target=segment", f"--target={PRICE}", "--epochs=60", "--folds=3"]
    files = [f"--{flag}={folder / name}" for flag, name in FILES.items()]
    assert main.run(main.nunn, ["train", str(folder / "sales.csv"), *flags, *files]) == 0
    return folder


@pytest.fixture
def report(page, folder):
    page.goto((folder / "r.html").as_uri())
    return page


def cards(page, title):
    return page.locator("section", has=page.locator("h2", has_text=title))


def test_it_has_its_cards_and_users_text_stays_text(report):
    expect(report.locator("h1")).to_have_text("m.json, from sales.csv")
    expect(report.locator("#status")).to_contain_text("6 networks in")
    first = ["Scores", "Columns by importance"]
    last = ["Worst mistakes", "Loss"]
    expect(report.locator("h2")).to_have_text(
        [
            "Notices",
            *["Findings: segment", *first, "Confusion matrix", "Calibration", *last],
            *[f"Findings: {PRICE}", *first, "Predicted against actual", *last],
            re.compile("Network 1-quick-"),
        ]
    )
    expect(cards(report, "Notices")).to_contain_text("Left out 'id': an identifier")
    assert report.locator("img, td b").count() == 0


def test_columns_are_ranked_and_scores_have_a_baseline(report):
    for card, column in zip(cards(report, "importance").all(), [HOSTILE, "z"], strict=True):
        expect(card.locator(".bar span")).to_have_count(3)
        expect(card.locator(".bar span").first).to_have_text(column)
    expect(cards(report, "Scores").first.locator("tr", has_text="AUC")).to_contain_text("0.500")
    expect(cards(report, "Scores").last).to_contain_text("always predicting the mean")


def test_the_worst_mistakes_name_their_rows(report):
    rows = ["line 79", "line 152"]
    for card, row in zip(cards(report, "Worst mistakes").all(), rows, strict=True):
        expect(card.locator("td").first).to_have_text(row)


def test_calibration_lies_near_the_diagonal(report):
    card = cards(report, "Calibration")
    ends, marks = (
        np.array(re.findall(r"([\d.]+) ([\d.]+)", card.locator(path).get_attribute("d")), float)
        for path in ("path.guide", "path.marks")
    )
    shares = (marks - ends[0]) / (ends[1] - ends[0])
    assert len(shares) > 3 and np.abs(shares[:, 0] - shares[:, 1]).mean() < 0.2


def test_the_legend_is_of_the_kept_epoch(report, folder):
    history = pd.read_csv(folder / "h.csv")
    kept = history.loc[history.validation_loss.idxmin()]
    assert kept.epoch < len(history)
    expect(report.locator(".legend").first.locator("span")).to_have_text(
        [
            f"training {kept.loss:.3g}",
            f"validation {kept.validation_loss:.3g}",
            f"at epoch {kept.epoch:.0f}, which is kept",
        ]
    )


def test_long_class_names_differ(report):
    for label in SEGMENTS:
        expect(report.locator(".confusion")).to_contain_text(label)
    drawn = report.locator(".network text", has_text="Customer").all_text_contents()
    assert [text[17] for text in drawn] == list("ABCD")


def test_ticks_differ_and_have_no_exponent(report):
    for chart in report.locator(".chart").all():
        for axis in "xy":
            labels = chart.locator(f".{axis}.tick").all_text_contents()
            assert 2 <= len(labels) == len(set(labels)) and "e" not in "".join(labels)
    expect(cards(report, "Predicted").locator(".y.tick").first).to_have_text(re.compile("^1,2"))


def test_a_phone_can_read_all_of_it(report):
    report.set_viewport_size({"width": 390, "height": 720})
    sizes = report.locator("svg text").evaluate_all(
        "all => all.map(text => parseFloat(getComputedStyle(text).fontSize) * text.getCTM().a)"
    )
    assert min(sizes) >= 11
    assert report.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_it_follows_the_readers_theme(scheme, is_dark, report):
    def is_bright(selector, style):
        colour = report.locator(selector).first.evaluate(f"each => getComputedStyle(each).{style}")
        return np.mean(list(map(int, re.findall(r"\d+", colour)))) > 128

    report.emulate_media(color_scheme=scheme)
    for selector in ("body", "section", ".network"):
        assert is_bright(selector, "backgroundColor") != is_dark
    for selector, style in [("td", "color"), (".network text", "color"), (".chart text", "fill")]:
        assert is_bright(selector, style) == is_dark


def test_mistaken_images_are_shown_with_their_numbers(page, cli, images):
    cli("train", images, "--epochs=1", "--optimizer=sgd:learning_rate=1e-9", "--report=i.html")
    page.goto(Path("i.html").resolve().as_uri())
    assert page.locator("img").first.evaluate("image => image.naturalWidth") == 9
    expect(page.locator("figcaption").first).to_have_text(re.compile(r"image \d+: \d+ read as"))


def test_a_large_table_shows_its_worst_rows_and_keeps_its_labels_in_view(page, cli):
    x = np.random.default_rng(0).uniform(size=20_000)
    table = pd.DataFrame({"x": x, "y": x, "band": [f"band {k}" for k in (30 * x).astype(int)]})
    table.loc[[5, 50, 500], "y"] = 3
    table.to_csv("t.csv", index=False)
    cli(
        "train",
        "t.csv",
        "--target=y",
        "--target=band",
        "--epochs=1",
        "--folds=2",
        "--report=r.html",
    )
    page.set_viewport_size({"width": 390, "height": 720})
    page.goto(Path("r.html").resolve().as_uri())

    card = cards(page, "Predicted")
    expect(card).to_contain_text("Of 20,000 rows, these are the 50 with the largest errors")
    across = np.array(re.findall(r"M([\d.]+)", card.locator(".dots").get_attribute("d")), float)
    assert np.count_nonzero(across > (across.min() + across.max()) / 2) == 3

    last_row = page.locator(".confusion tr").last
    last_row.locator("td").last.scroll_into_view_if_needed()
    page.locator(".scrolling").scroll_into_view_if_needed()
    for label in (last_row.locator("th"), page.locator(".confusion th", has_text="recall")):
        expect(label).to_be_in_viewport(ratio=0.9)


def test_a_small_error_gets_the_digits_that_show_it():
    assert showing_difference(64.281234, 64.281301) == ("64.28123", "64.2813")
    assert showing_difference(0, 250.31) == ("0", "250.3")
