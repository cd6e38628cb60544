import pytest


@pytest.fixture(autouse=True)
def _from_bytecode(monkeypatch):
    """Every job imports Hydra, which takes longer to compile than to run."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setattr("sys.dont_write_bytecode", False)
