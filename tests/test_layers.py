"""Imports point down the table in docs/architecture.md, and plugins use only public names."""

import ast
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE = ROOT / "core/src/anybatch"
TABLE = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("## ")[0]
ROWS = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in TABLE.splitlines() if line.startswith("| `")]
DEPTH = {module: depth for depth, row in enumerate(ROWS) for module in row}
PUBLIC = ("anybatch", "anybatch.testing", "anybatch.cli", "anybatch_dask")


def imports(path):
    """(module, name) for each import that happens at run time."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((node.module, alias.name) for alias in node.names)


def test_the_cores_imports_point_down():
    upward = []
    for path in set(CORE.rglob("*.py")) - {CORE / "__init__.py"}:
        own = path.relative_to(CORE).parts[0].removesuffix(".py")
        assert own in DEPTH, f"{own} is missing from the table"
        for module, name in imports(path):
            package, *inside = module.split(".")
            target = inside[0] if inside else name
            if package.startswith("anybatch_") or (
                package == "anybatch" and DEPTH.get(target, 0) < DEPTH[own]
            ):
                upward.append(f"{path.relative_to(CORE)}: {module} {name}")
    assert upward == []


@pytest.mark.parametrize(
    "source", sorted([*ROOT.glob("plugins/*/src"), *ROOT.glob("examples/*/src")]), ids=lambda p: p.parent.name
)
def test_a_plugin_uses_only_public_names(source):
    own = {path.stem for path in source.iterdir()}
    used = {pair for path in source.rglob("*.py") for pair in imports(path) if pair[0].startswith("anybatch")}
    foreign = [(module, name) for module, name in used if module.split(".")[0] not in own]
    assert foreign
    for module, name in foreign:
        assert module in PUBLIC and name in (None, *importlib.import_module(module).__all__), (
            f"{module} {name}"
        )
