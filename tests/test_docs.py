"""Runs the manual. A block that starts with `file: NAME` is saved, and the others are run.

An `output` block shows what was printed. Its figures vary by processor, so only its words count.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import ROOT, lacking, linux_only, need_backend, need_program, run_python

import nunn
from nunn.cli.config import TrainConfig
from nunn.cli.main import nunn as command
from nunn.images.folders import SAMPLE

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SLOW = {"digits", "export", "recipes", "scikit-learn", "scores", "tables", "warm-start"}
SLOW |= {"writing-backends", "writing-formulas", "writing-table-plugins", "text-and-large-tables"}
GUIDES = [page for page in PAGES if page.parent.name != "reference"]


@linux_only
@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=pytest.mark.slow if page.stem in SLOW else []) for page in GUIDES],
    ids=lambda page: page.stem,
)
def test_examples(page, tmp_path):
    need_backend("c"), need_program("dot")
    for package in ("optuna", "shap", "torch") if page.stem == "recipes" else ():
        find_spec(package) or lacking(f"{package} is not installed")
    shutil.copytree(SAMPLE, "mnist")
    for folder in ("examples", "docs/examples"):
        shutil.copytree(ROOT / "docs/examples", folder)
    site = str(tmp_path / "site")
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PIP_TARGET": site,
        "PYTHONPATH": site,
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",
        "MPLBACKEND": "agg",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    script, shown = "", []
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M):
        if name := re.match(r"(?:#|//) file: (\S+)", code):
            Path(name[1]).write_text(code)
        elif language == "python":
            script += code
        elif language == "sh":
            with Path("printed.txt").open("a") as printed:
                streams = {"stdout": printed, "stderr": printed}
                done = subprocess.run(
                    ["bash", "-ec", code], env=os.environ | environment, **streams
                )
                print(file=printed)
            assert done.returncode == 0, Path("printed.txt").read_text()
        elif language == "output":
            shown += code.splitlines()
        elif language != "text":  # setting up, which CI runs, and benchmarks, which take minutes
            assert language == "bash"
    Path("printed.txt").touch()
    printed = Path("printed.txt").read_text() + run_python(script, **environment)
    starts = set(map(first_words, printed.splitlines()))
    assert [line for line in shown if first_words(line) not in starts | {()}] == []


def first_words(line):
    return tuple(re.findall("[A-Za-z]{2,}", line)[:2])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.stem}")
def test_links(page):
    for target, _, anchor in re.findall(r"\]\(([^)#]*)(#([^)]+))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_public_surface_is_documented():
    reference, config = (
        (ROOT / "docs" / name).read_text() for name in ("reference.md", "reference/config.md")
    )
    assert [name for name in nunn.__all__ if not re.search(rf"\b{name}\b", reference)] == []
    assert [name for name in command.commands if f"nunn {name}" not in reference] == []
    assert [key for key in TrainConfig.model_fields if f"`{key}`" not in config] == []


def test_the_readme_links_every_page_and_the_glossary_is_short():
    readme = (ROOT / "README.md").read_text()
    assert [
        page for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme
    ] == []
    terms = (ROOT / "docs/architecture.md").read_text().partition("## Terms")[2].partition("##")[0]
    assert terms.count("\n| ") - 2 <= 15


def test_ci_runs_the_test_command_of_the_readme():
    [_, line] = re.findall(r"^python3 -m venv.*", (ROOT / "README.md").read_text(), re.M)
    assert line in (ROOT / ".ci/run").read_text()
