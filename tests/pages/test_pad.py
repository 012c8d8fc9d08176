import http.client
import time
from pathlib import Path

import pytest
from handwriting import STROKES
from playwright.sync_api import expect
from support import HOSTILE, linux_only, run_python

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


def test_a_tap_on_clear_right_after_a_quick_stroke(page, pad):
    page.goto(pad.url)
    box, button = (page.locator(part).bounding_box() for part in ("canvas", "#clear"))
    session = page.context.new_cdp_session(page)
    start = time.time()

    def send(kind, seconds, *places):
        fingers = [{"x": x, "y": y} for x, y in places]
        event = {"type": kind, "touchPoints": fingers, "timestamp": start + seconds}
        session.send("Input.dispatchTouchEvent", event)

    for step in range(8):
        place = box["x"] + 150, box["y"] + 20 + 35 * step
        send("touchMove" if step else "touchStart", 0.008 * step, place)
    send("touchEnd", 0.064)
    send("touchStart", 0.15, (button["x"] + 20, button["y"] + 10))
    send("touchEnd", 0.19)
    page.wait_for_function(
        "() => !pen.getImageData(0, 0, 280, 280).data.some(Boolean)", timeout=5000
    )


def test_a_two_whose_base_touches_the_border(page, pad):
    page.goto(pad.url)
    box = page.locator("canvas").bounding_box()
    [stroke] = STROKES[2]
    places = [(0.2 + 0.5 * x, 0.39 + 0.58 * y) for x, y in stroke[:-2]]
    places += [(0.15, 0.97), (0.8, 0.97)]
    touch(page, [[(box["x"] + box["width"] * x, box["y"] + box["height"] * y)] for x, y in places])
    expect(page.locator("#answer")).to_have_text("2")


def test_once_its_server_stops_no_answer_is_left(page, pad):
    page.goto(pad.url)
    drag(page, points(page, 3))
    expect(page.locator("#answer")).to_have_text("3")
    pad.close()
    drag(page, points(page, 7))
    expect(page.locator("#status")).to_have_text("nunn draw has stopped")
    expect(page.locator("#answer")).to_have_text("")
    expect(page.locator(".bar.best")).to_have_count(0)


def test_starting_a_page_looks_up_no_name(digit_model, monkeypatch):
    for name in ("getfqdn", "gethostbyaddr"):
        monkeypatch.delattr(f"socket.{name}")
    server = serve_pad(nunn.load(digit_model), "digits")
    server.close()
    assert server.url == f"http://127.0.0.1:{server.server_address[1]}/"


@pytest.mark.parametrize(("name", "is_opened"), [("w3m", False), ("lynx", False), ("own", True)])
@linux_only
def test_a_text_browser_is_not_opened_and_no_browser_is_waited_for(name, is_opened):
    # It outlives its caller's wait, and then ends by itself.
    Path(name).write_text("#!/bin/sh\n: > opened\nexec /bin/sleep 20 >/dev/null 2>&1\n")
    Path(name).chmod(0o755)
    script = """
        import os, threading, time
        from nunn.pages.browser import open_page
        if open_page("http://127.0.0.1:9/"):
            while not os.path.exists("opened"):
                time.sleep(0.01)
            assert threading.active_count() == 2
    """
    unset = dict.fromkeys(["DISPLAY", "WAYLAND_DISPLAY"], "")
    run_python(script, PATH=str(Path.cwd()), TERM="xterm", BROWSER=name * is_opened, **unset)
    assert Path("opened").exists() == is_opened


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
        ("GET", "/?vscodeBrowserReqId=1", {}, 200),
        ("GET", "/", {"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ("GET", "/", {"Host": "localhost:9", "Origin": "http://localhost:8"}, 403),
        ("GET", "/", {"Host": "localhost.example"}, 403),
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
