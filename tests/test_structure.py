"""Imports point one way, and only the column types know what kind a column is."""

import ast

import pytest
from support import ROOT

from nunn.tables.columns.detection import COLUMN_TYPES

# A module may import from its own level and from those before it.
LEVELS = [
    {"cores", "errors", "limits", "extras", "files", "markup", "notices", "settings"},
    {"remedies", "scratch", "threads"},
    {"formulas"},
    {"graph"},
    {"network"},
    {"backend"},
    {"plugins", "drawing"},
    {"data"},
    {"training"},
    {"models"},
    {"stages", "teaching", "reports"},
    {"runs", "conformance"},
    {"images"},
    {"tables"},
    {"formats", "estimators"},
    {"pages"},
    {"__init__"},
    {"cli", "__main__"},
]
# Likewise within nunn.tables.
TABLE_LEVELS = [
    {"parsing"},
    {"io"},
    {"columns"},
    {"candidate", "generation"},
    {"config", "data"},
    {"ensemble"},
    {"evaluation", "forward"},
    {"model"},
    {"preparation"},
    {"fit", "plain", "builtin", "__init__"},
]
TABLE_LEVEL = {name: number for number, names in enumerate(TABLE_LEVELS) for name in names}
TABLES = ROOT / "nunn" / "tables"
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


def test_the_table_package():
    assert len(list(TABLES.glob("*.py"))) <= 10
    for file in TABLES.rglob("*.py"):
        part = file.relative_to(TABLES).parts[0].removesuffix(".py")
        for names in imported(file):
            if names[:2] == ["nunn", "tables"]:
                assert TABLE_LEVEL[names[2]] <= TABLE_LEVEL[part], (file, names)


def test_nothing_outside_columns_branches_on_a_columns_kind():
    kinds = {each.name for each in COLUMN_TYPES}
    classes = {each.__name__ for each in COLUMN_TYPES}
    for file in (ROOT / "nunn").rglob("*.py"):
        # A migration reads the kinds of an old file, which no longer change.
        if TABLES / "columns" in file.parents or file.name == "migration.py":
            continue
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Compare | ast.Match):
                parts = list(ast.walk(node))
                names = {getattr(part, "attr", getattr(part, "id", None)) for part in parts}
                texts = {part.value for part in parts if isinstance(part, ast.Constant)}
                assert not ("kind" in names and texts & kinds), (file, node.lineno)
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
                assert not any(name in ast.unparse(node) for name in classes), (file, node.lineno)


def test_backends_import_only_what_a_stranger_may():
    for file in (ROOT / "backends").rglob("*.py"):
        for package, *rest in imported(file):
            assert package != "nunn" or rest[0] in ("backend", "formulas", "errors", "hookimpl"), (
                file,
                rest,
            )
