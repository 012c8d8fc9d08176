import http.client
from pathlib import Path

import pandas as pd
import pytest
from handwriting import STROKES
from playwright.sync_api import expect, sync_playwright
from support import bits, examples, messy_table, need_program

import nunn
from nunn.pages.pad import serve_pad

HOSTILE = "<img src=x onerror=a>"
XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


@pytest.fixture
def page():
    """A browser page that must raise no error and fetch nothing from elsewhere."""
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium"), args=quiet)
        page, requests, errors = browser.new_page(has_touch=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        expect.set_options(timeout=20_000)
        yield page
        browser.close()
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in requests)


@pytest.fixture
def pad(digit_model):
    server = serve_pad(nunn.load(digit_model), HOSTILE)
    yield server
    server.close()


def test_drawing_with_a_mouse_and_with_a_finger(page, pad):
    page.goto(pad.url)
    expect(page.locator("#status")).to_have_text(HOSTILE)
    box = page.locator("canvas").bounding_box()

    def points(digit):
        return [
            (box["x"] + box["width"] * (0.2 + 0.6 * x), box["y"] + box["height"] * (0.2 + 0.6 * y))
            for x, y in STROKES[digit][0]
        ]

    page.mouse.move(*points(3)[0])
    page.mouse.down()
    for point in points(3):
        page.mouse.move(*point)
    page.mouse.up()
    expect(page.locator("#answer")).to_have_text("3")
    expect(page.locator(".bar.best b")).to_have_text("3")
    assert page.locator(".bar").count() == 10
    assert page.locator("#seen").evaluate("image => image.naturalWidth") == 28

    page.click("#clear")
    expect(page.locator("#answer")).to_have_text("")
    touch = page.context.new_cdp_session(page)
    for number, (x, y) in enumerate(points(7)):
        touch.send(
            "Input.dispatchTouchEvent",
            {"type": "touchMove" if number else "touchStart", "touchPoints": [{"x": x, "y": y}]},
        )
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page.locator(".bar.best b")).to_have_text("7")


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/", {}, 200),
        ("GET", "/", {"Host": "rebound.example"}, 403),
        ("POST", "/read", {"Origin": "http://other.example"}, 403),
        ("POST", "/read", {"Content-Length": str(1 << 21)}, 413),
        ("POST", "/read", {}, 400),
        ("GET", "/assets/pad.js", {}, 404),
        ("GET", "/../pyproject.toml", {}, 404),
    ],
)
def test_the_servers_guards(method, path, headers, status, pad):
    assert pad.server_address[0] == "127.0.0.1"
    connection = http.client.HTTPConnection(*pad.server_address)
    connection.request(method, path, headers=headers)
    assert connection.getresponse().status == status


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
        assert page.locator("circle").count() == sum(watched.sizes)
        first = page.locator("main").inner_html()
        page.wait_for_timeout(1000)
        watched.fit(*XOR, epochs=50, callbacks=[view])
        expect(page.locator("#status")).to_contain_text("epoch 50 ")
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


def test_reports(page, cli, images):
    pd.DataFrame(messy_table()).replace("mid", HOSTILE).rename(columns={"price": HOSTILE}).to_csv(
        "t.csv", index=False
    )
    cli(
        "train",
        "t.csv",
        "--target",
        "grade",
        "--target",
        HOSTILE,
        "--epochs",
        3,
        "--report",
        "t.html",
    )
    page.goto(Path("t.html").resolve().as_uri())
    expect(page.locator("h2")).to_have_text(
        [
            "Findings",
            "Cost",
            "Network",
            "Confusion matrix: grade",
            "Worst mistakes",
            f"Predicted against actual: {HOSTILE}",
        ]
    )
    assert page.locator("img").count() == 0

    output = cli(
        "train",
        images,
        "--epochs",
        1,
        "--optimizer",
        "sgd:learning_rate=1e-9",
        "--report",
        "i.html",
        "--history",
        "h.csv",
        "--watch",
    )
    assert "Watch at http://127.0.0.1" in output.err
    assert Path("h.csv").read_text().count("\n") == 2
    page.goto(Path("i.html").resolve().as_uri())
    assert page.locator("img").first.evaluate("image => image.naturalWidth") == 9
