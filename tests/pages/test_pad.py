import http.client

import pytest
from handwriting import STROKES
from playwright.sync_api import expect
from support import HOSTILE

import nunn
from nunn.pages.pad import serve_pad


@pytest.fixture
def pad(digit_model):
    server = serve_pad(nunn.load(digit_model), HOSTILE)
    yield server
    server.close()


def points(page, digit):
    box = page.locator("canvas").bounding_box()
    return [
        (box["x"] + box["width"] * (0.2 + 0.6 * x), box["y"] + box["height"] * (0.2 + 0.6 * y))
        for x, y in STROKES[digit][0]
    ]


def drag(page, path):
    page.mouse.move(*path[0])
    page.mouse.down()
    for point in path:
        page.mouse.move(*point)
    page.mouse.up()


def touch(page, moments):
    """Each moment has the place of every finger that is down."""
    session = page.context.new_cdp_session(page)
    down = 0
    for fingers in [*moments, []]:
        kind = "touchStart" if len(fingers) > down else "touchMove" if fingers else "touchEnd"
        places = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": places})
        down = len(fingers)


def ink(page):
    """The number of pixels that are painted."""
    return page.locator("canvas").evaluate(
        """canvas => canvas.getContext("2d").getImageData(0, 0, 280, 280).data
            .filter((value, k) => k % 4 == 3 && value > 127).length"""
    )


def test_drawing_with_a_mouse_and_with_a_finger(page, pad):
    page.goto(pad.url)
    expect(page.locator("#status")).to_have_text(HOSTILE)
    drag(page, points(page, 3))
    expect(page.locator("#answer")).to_have_text("3")
    expect(page.locator(".bar.best b")).to_have_text("3")
    assert page.locator(".bar").count() == 10
    assert page.locator("#seen").evaluate("image => image.naturalWidth") == 28

    page.click("#clear")
    expect(page.locator("#answer")).to_have_text("")
    touch(page, [[point] for point in points(page, 7)])
    expect(page.locator(".bar.best b")).to_have_text("7")


def test_a_drag_from_the_heading_spoils_no_later_stroke(page, pad):
    page.goto(pad.url)
    drag(page, points(page, 3))
    whole = ink(page)
    page.click("#clear")
    heading = page.locator("h2").first.bounding_box()
    drag(page, [(heading["x"] + 5, heading["y"] + 8), *points(page, 7), (900, 400)])
    assert (page.evaluate("getSelection().toString()"), ink(page)) == ("", 0)
    page.evaluate("getSelection().selectAllChildren(document.body)")
    drag(page, points(page, 3))
    assert ink(page) == whole


def test_a_second_finger_paints_nothing(page, pad):
    page.goto(pad.url)
    first, *others = points(page, 7)
    touch(page, [[point] for point in (first, first, *others)])
    alone = ink(page)
    page.click("#clear")
    box = page.locator("canvas").bounding_box()
    resting = [(box["x"] + 20 + k % 5, box["y"] + 300) for k in range(len(others) + 1)]
    touch(page, [[first], *zip([first, *others], resting, strict=True)])
    assert ink(page) == pytest.approx(alone, rel=0.05)


def test_a_click_draws_a_dot(page, pad):
    page.goto(pad.url)
    page.locator("canvas").click()
    assert ink(page) == pytest.approx(3.14 * 10**2, rel=0.1)


def test_a_phone_shows_the_pad_and_the_answer_together(page, pad):
    page.set_viewport_size({"width": 390, "height": 720})
    page.goto(pad.url)
    drag(page, points(page, 3))
    expect(page.locator("#answer")).to_have_text("3")
    for part in ("canvas", "#answer", "#clear"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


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
