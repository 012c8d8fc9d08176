"""Imports point one way."""

import ast

import pytest
from support import ROOT

# A module may import from its own level and from those before it.
LEVELS = [
    {"cores", "errors", "limits", "extras", "files", "markup", "notices", "settings"},
    {"remedies", "threads"},
    {"formulas"},
    {"graph"},
    {"network"},
    {"backend"},
    {"plugins", "drawing"},
    {"data", "conformance"},
    {"training"},
    {"models"},
    {"teaching", "reports"},
    {"runs"},
    {"images"},
    {"tables"},
    {"formats", "estimators"},
    {"pages"},
    {"__init__"},
    {"cli", "__main__"},
]
LEVEL = {name: number for number, names in enumerate(LEVELS) for name in names}


def imported(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "part",
    sorted(
        path.stem
        for path in (ROOT / "nunn").glob("[!.]*")
        if path.stem not in ("py", "__pycache__")
    ),
)
def test_the_library(part):
    for file in [*(ROOT / "nunn").glob(f"{part}/**/*.py"), *(ROOT / "nunn").glob(f"{part}.py")]:
        for package, *rest in imported(file):
            assert package != "nunn_backends", file
            if package == "nunn":
                assert LEVEL.get(rest[0], LEVEL["__init__"]) <= LEVEL[part], (file, rest)


def test_backends_import_only_what_a_stranger_may():
    for file in (ROOT / "backends").rglob("*.py"):
        for package, *rest in imported(file):
            assert package != "nunn" or rest[0] in ("backend", "formulas", "errors", "hookimpl"), (
                file,
                rest,
            )
