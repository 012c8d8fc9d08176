import pytest
from playwright.sync_api import expect, sync_playwright
from support import need_program


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium"), args=quiet)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A browser page that must raise no error and fetch nothing from elsewhere."""
    context = browser.new_context(has_touch=True)
    page = context.new_page()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    expect.set_options(timeout=20_000)
    yield page
    context.close()
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in requests)
