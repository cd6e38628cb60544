"""Plugins use only public names. import-linter holds the layers inside the core: see pyproject.toml."""

import ast
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PUBLIC = ("anybatch", "anybatch.testing", "anybatch.cli", "anybatch_dask", "anybatch_futures")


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
