import copy
import os
import signal
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import expect, sync_playwright
from support import PATHS, need_backend, need_program, write_images

from nunn.cli import main
from nunn.images.folders import SAMPLE
from nunn.plugins.registry import registry

# The workers, which start after this, share the cores. Threads of BLAS would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A shell starts a background job with Ctrl-C ignored, and the tests that send it would hang.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder and registry, and no settings from the environment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NUNN_BACKEND", raising=False)
    monkeypatch.setenv("NUNN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NUNN_MNIST_URL", (tmp_path / "no-mirror").as_uri())
    monkeypatch.setattr(
        registry(), "claims", {k: copy.copy(v) for k, v in registry().claims.items()}
    )


@pytest.fixture(params=PATHS)
def backend(request):
    return need_backend(request.param)


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path / "images")


@pytest.fixture
def cli(capsys):
    """Runs `nunn` in this process, and checks its exit status."""

    def run(*arguments, status=0, command=main.nunn):
        capsys.readouterr()
        code = main.run(command, list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert code == status, out + err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(scope="session")
def digit_model(tmp_path_factory):
    """The file of a model trained on the bundled digits."""
    file = tmp_path_factory.mktemp("digits") / "digits.json"
    assert (
        main.run(main.nunn, ["train", str(SAMPLE), "--augment", "--epochs=30", f"--out={file}"])
        == 0
    )
    return file


@pytest.fixture
def always_share(monkeypatch):
    """For a test of shared networks that trains too briefly for their trial to mean anything."""
    monkeypatch.setattr("nunn.tables.ensemble.multi_target._is_worse", lambda shared, own: False)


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
