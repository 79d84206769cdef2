"""Data flows one way: a module imports only from its own layer and those above it."""

import ast
from pathlib import Path

import pytest

import cytosift

PACKAGE = Path(cytosift.__file__).parent
LAYERS = [
    ["_util"],
    ["_parallel", "data", "persistence"],
    ["prepare"],
    ["gates", "qc"],
    ["io", "assay"],
    ["cohort"],
    ["similarity"],
    ["gating", "clustering"],
    ["evaluation", "datasets"],
    ["plot", "report"],
    ["runs"],
    ["cli"],
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS, 1) for name in names}
# Sample.to_frame prepares on request.
ALLOWED = {("sample.py", "prepare")}


def imported(path):
    """The subpackages and top-level modules of cytosift that a file imports."""
    module = ast.parse(path.read_text(encoding="utf-8"))
    # An import that only annotations use runs no code.
    module.body = [n for n in module.body if not ast.unparse(n).startswith("if TYPE_CHECKING")]
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("cytosift"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


@pytest.mark.parametrize("layer", DEPTHS)
def test_imports_come_from_above(layer):
    files = list((PACKAGE / layer).rglob("*.py"))
    assert files
    depth = DEPTHS[layer]
    upward = [(f.name, name) for f in files for name in imported(f) if DEPTHS.get(name, 0) > depth]
    assert {*upward} <= ALLOWED
