import pytest

from anybatch import Client


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current folder. No job outlives the test."""
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    client = Client("local")
    client.cancel(client.jobs())
