import pytest


@pytest.fixture(autouse=True)
def _from_bytecode(monkeypatch):
    """Every job starts Snakemake, which takes seconds to compile."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # it imports numpy, whose other threads only spin
    monkeypatch.setattr("sys.dont_write_bytecode", False)
