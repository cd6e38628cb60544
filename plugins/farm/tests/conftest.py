import pytest
from plugins.dask.tests.conftest import _guarded_process, _loopback_only  # noqa: F401

from anybatch import Client


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current folder. No job outlives the test."""
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    client = Client("local")
    client.cancel(client.jobs())
