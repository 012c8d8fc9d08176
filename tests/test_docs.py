"""Runs the manual. A block that starts with `file: NAME` is saved, and the others are run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, linux_only, need_backend, need_program, run_python

import nunn
from nunn.cli.config import TrainConfig
from nunn.cli.main import nunn as command
from nunn.images.folders import SAMPLE

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW = {"writing-backends", "writing-formulas", "export", "digits", "scores"}


@linux_only
@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=pytest.mark.slow if page.stem in SLOW else []) for page in PAGES],
    ids=lambda page: page.stem,
)
def test_examples(page, tmp_path):
    need_backend("c"), need_program("dot")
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
    }
    script = ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M):
        if name := re.match(r"(?:#|//) file: (\S+)", code):
            Path(name[1]).write_text(code)
        elif language == "python":
            script += code
        elif language == "sh":
            subprocess.run(["bash", "-ec", code], env=os.environ | environment, check=True)
        elif language != "text":  # setting up, which CI runs, and benchmarks, which take minutes
            assert language == "bash"
    run_python(script, **environment)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target, _, anchor in re.findall(r"\]\(([^)#]*)(#([^)]+))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_public_surface_is_documented():
    reference, config = (
        (ROOT / "docs" / name).read_text() for name in ("reference.md", "backends.md")
    )
    assert [name for name in nunn.__all__ if not re.search(rf"\b{name}\b", reference)] == []
    assert [name for name in command.commands if f"nunn {name}" not in reference] == []
    assert [key for key in TrainConfig.model_fields if f"`{key}`" not in config] == []


def test_ci_runs_the_test_command_of_the_readme():
    [_, line] = re.findall(r"^python3 -m venv.*", (ROOT / "README.md").read_text(), re.M)
    assert line in (ROOT / ".ci/run").read_text()
