"""Data flows one way: a module imports only from its own layer and those above it."""

import ast
from pathlib import Path

import pytest

import cytosift

PACKAGE = Path(cytosift.__file__).parent
LAYERS = [
    ["prepare"],
    ["io"],
    ["cohort"],
    ["similarity"],
    ["gating", "clustering"],
    ["evaluation", "datasets"],
    ["plot", "report"],
    ["runs"],
    ["cli"],
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS, 1) for name in names}


def imported(path):
    """The subpackages and top-level modules of cytosift that a file imports."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("cytosift"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


@pytest.mark.parametrize("layer", ["", *DEPTHS])
def test_imports_come_from_above(layer):
    files = list((PACKAGE / layer).rglob("*.py") if layer else PACKAGE.glob("[a-z]*.py"))
    assert files
    depth = DEPTHS.get(layer, 0)
    upward = [(f.name, name) for f in files for name in imported(f) if DEPTHS.get(name, 0) > depth]
    assert upward == []
