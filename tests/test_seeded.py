"""A seeded property test gets the same examples, whatever else has been imported."""

import importlib
import sys

from hypothesis import given, settings
from hypothesis import strategies as st


def examples():
    drawn = []

    @settings(max_examples=300)
    @given(st.integers(), st.text())
    def draw(number, text):
        drawn.append((number, text))

    draw()
    return drawn


def test_the_literals_of_a_loaded_module_change_no_example(tmp_path_factory, monkeypatch):
    before = examples()
    folder = tmp_path_factory.mktemp("project")
    literals = [(1_000_003 * number, f"literal {number}") for number in range(1, 500)]
    (folder / "full_of_literals.py").write_text(f"VALUES = {literals}\n")
    monkeypatch.syspath_prepend(folder)
    importlib.import_module("full_of_literals")
    try:
        assert examples() == before
    finally:
        del sys.modules["full_of_literals"]
