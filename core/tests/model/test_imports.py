import subprocess
import sys

import pytest

import anybatch


def modules_after(code):
    argv = [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"]
    return set(subprocess.run(argv, check=True, capture_output=True, text=True).stdout.split())


def test_what_a_backend_needs_loads_neither_the_client_nor_sqlite():
    eager = sorted(set(anybatch.__all__) - anybatch._LAZY.keys())
    assert {"hookimpl", "Batch", "Shell", "RejectedError"} <= set(eager)
    heavy = {"sqlite3", "click", "anybatch._client", "anybatch._engine", "anybatch._journal"}
    assert heavy & modules_after(f"from anybatch import {', '.join(eager)}") == set()


def test_the_client_loads_when_it_is_asked_for():
    assert "anybatch._client" in modules_after("from anybatch import Client")


def test_lazy_names_behave_like_the_others():
    assert set(anybatch.__all__) <= set(dir(anybatch))
    assert [getattr(anybatch, name).__name__ for name in anybatch._LAZY] == list(anybatch._LAZY)
    with pytest.raises(AttributeError, match="Clinet"):
        _ = anybatch.Clinet
