import pytest

from anybatch._spool import bash


@pytest.fixture
def impatient(monkeypatch):
    """The script gives up on idle leftovers after 2 seconds, and on busy ones after 4."""
    load = bash.load

    def shortened(name):
        return load(name).replace("IDLE_LOOKS=100", "IDLE_LOOKS=10").replace("LOOKS=3000", "LOOKS=20")

    monkeypatch.setattr(bash, "load", shortened)
