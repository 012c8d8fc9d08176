import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from support import HOSTILE, bits, examples, network, table_of_shops, table_run

import nunn
from nunn.pages.run_view import RunView
from nunn.runs.trainer import Monitoring

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def numbers(page, selector):
    rows = page.locator(f"{selector} tr").all_inner_texts()
    return [found for row in rows if (found := list(map(float, re.findall(r"-?\d+\.\d+", row))))]


@pytest.mark.parametrize(
    "make",
    [
        lambda **s: nunn.Perceptron(2, **s),
        lambda **s: nunn.MlpNN([2, 2, 1], **s),
        lambda **s: nunn.MlpMatrixNN([2, 2, 1], **s),
    ],
)
def test_the_live_view_redraws_and_closing_it_disturbs_nothing(make, page):
    watched, alone = make(seed=0), make(seed=0)
    with nunn.LiveView(XOR[0], open_browser=False) as view:
        page.goto(view.url)
        watched.fit(*XOR, epochs=3, callbacks=[view])
        expect(page.locator("#status")).to_contain_text("epoch 3 ")
        expect(page.locator("circle")).to_have_count(sum(watched.sizes))
        first = page.locator("main").inner_html()
        watched.fit(*XOR, epochs=50, callbacks=[view])
        expect(page.locator("#status")).to_contain_text("epoch 50 ")
        expect(page.locator("h2").first).to_have_text("Network at epoch 50")  # a frame later
        assert page.locator("main").inner_html() != first
        page.close()
        watched.fit(*XOR, epochs=7, callbacks=[view])
    alone.fit(*XOR, epochs=60)
    assert bits(watched) == bits(alone)


def test_an_image_model_shows_tiles_and_labels_stay_text(page):
    net = nunn.ImageModel([6, 4, 3], image_shape=(2, 3), classes=[HOSTILE, "b", "c"])
    x, y = examples(inputs=6)
    with nunn.LiveView(x, open_browser=False) as view:
        net.fit(x, [net.classes[k] for k in y], callbacks=[view])
        page.goto(view.url)
        expect(page.locator("img")).to_have_count(4)
        expect(page.locator("svg").first).to_contain_text(HOSTILE)


def test_opened_late_it_shows_the_last_weights_and_xors_numbers(page):
    net = nunn.MlpNN([2, 3, 1], learning_rate=1, seed=0)
    with nunn.LiveView(XOR[0], open_browser=False) as view:
        net.fit(*XOR, epochs=40, callbacks=[view])
        page.goto(view.url)
        expect(page.locator("h2").first).to_have_text("Network at epoch 40")
        expect(page.locator("#examples tr").nth(2)).to_have_text(re.compile(r"0\s*1\s*→"))
        np.testing.assert_allclose(numbers(page, "#examples"), net.predict(XOR[0]), atol=1e-3)
        expected = [row for pair in net.get_weights() for row in np.column_stack(pair)]
        for shown, row in zip(numbers(page, ".weights"), expected, strict=True):
            np.testing.assert_allclose(shown, row, atol=1e-3)


def test_opened_in_mid_training_it_shows_recent_weights(page):
    def open_late(net, history):
        if len(history.loss) == 30:
            page.goto(view.url)
            shown.append(page.locator("h2").first.inner_text())

    shown = []
    with nunn.LiveView(XOR[0], open_browser=False, pause=0.02) as view:
        nunn.MlpNN([2, 2, 1]).fit(*XOR, epochs=31, callbacks=[view, open_late])
    assert int(shown[0].split()[-1]) > 15


def interrupt(net, history):
    raise KeyboardInterrupt


def diverge(net, history):
    net.learning_rate = 1e9


@pytest.mark.parametrize(
    ("callback", "ending"),
    [(lambda net, history: None, "finished"), (interrupt, "interrupted"), (diverge, "diverged")],
)
def test_every_page_is_told_how_it_ended(callback, ending, page):
    net = network([5, 8, 1], output="linear", optimizer="sgd")
    x, y = examples()
    pages = [page, page.context.new_page(), page.context.new_page()]
    with (
        suppress(KeyboardInterrupt, nunn.DivergenceError),
        nunn.LiveView(x, open_browser=False) as view,
    ):
        for each in pages:
            each.goto(view.url)
        net.fit(x, y, epochs=3, callbacks=[view, callback])
    for each in pages:
        expect(each.locator("#status")).to_have_text(re.compile(f"^{ending} · epoch"))


def test_a_tables_view_follows_all_its_networks(page):
    table = pd.DataFrame(table_of_shops(200)).rename(columns={"low": HOSTILE})
    run = table_run(table, [HOSTILE], epochs=4, folds=3, n_jobs=1)

    def look(job, history):
        if len(history.loss) == 2:
            done = int(job.name[-1]) - 1
            words = f"{done} of 3 networks · {job.name}, epoch 2 of 4"
            expect(page.locator("#status")).to_contain_text(words)
            looks.append(int(page.locator("#status").inner_text().partition("%")[0]))

    looks = []
    with RunView(run, "shops.csv", port=0, open_browser=False) as view:
        page.goto(view.url)
        run.train(Monitoring(watchers=[view.after_epoch, look]))
    assert looks == [17, 50, 83]
    expect(page.locator("h1")).to_have_text(f"shops.csv: {HOSTILE}")
    expect(page.locator("#status")).to_contain_text("finished · 100% · 3 of 3 networks")
    expect(page.locator("#networks tr.ended")).to_have_count(3)
    expect(page.locator(".network")).to_contain_text(HOSTILE)


@pytest.fixture
def watched(page, cli, monkeypatch):
    """Runs `nunn train --watch` on three networks with the page open, and calls `on_note`."""
    pd.DataFrame(table_of_shops(200)).to_csv("t.csv", index=False)
    Path("c.toml").write_text('data = "t.csv"\ntarget = "low"\nepochs = 4\nfolds = 3\nn_jobs = 1')
    after_epoch = RunView.after_epoch

    def train(*flags, status, on_epoch=lambda name, epoch: None):
        def watch(view, job, history):
            if page.url != view.url:
                page.goto(view.url)
            after_epoch(view, job, history)
            on_epoch(job.name, len(history.loss))

        monkeypatch.setattr(RunView, "after_epoch", watch)
        cli("train", "c.toml", "--watch", *flags, status=status)

    return train


def test_after_ctrl_c_and_after_resuming_it_shows_the_true_state(page, watched):
    def stop(name, epoch):
        if (name, epoch) == ("1-quick-3", 2):
            raise KeyboardInterrupt

    def look(name, epoch):
        if (name, epoch) == ("1-quick-3", 2):
            expect(page.locator("#status")).to_contain_text("2 of 3 networks")

    states = page.locator("#networks td:last-child")
    watched(status=130, on_epoch=stop)
    expect(page.locator("#status")).to_contain_text("interrupted")
    expect(states).to_have_text(["stopped", "done", "done"])
    watched("--resume", status=0, on_epoch=look)
    expect(states).to_have_text(["done"] * 3)


def test_a_failure_to_save_is_shown(page, watched):
    watched(status=1, on_epoch=lambda *_: Path("model.json").mkdir(exist_ok=True))
    expect(page.locator("#status")).to_have_text(re.compile("^failed"))


def test_watching_from_the_command_line(cli, images):
    output = cli("train", images, "--epochs", 1, "--watch", "--history", "h.csv")
    assert "Watch at http://127.0.0.1" in output.err
    assert Path("h.csv").read_text().count("\n") == 2
