"""Every test here, and every worker that it starts, is kept to loopback."""

import os
import runpy
from pathlib import Path

import pytest

GUARD = Path(__file__).with_name("guard")


@pytest.fixture(scope="session")
def _guarded_process():
    runpy.run_path(str(GUARD / "sitecustomize.py"))


@pytest.fixture(autouse=True)
def _loopback_only(_guarded_process, monkeypatch, tmp_path_factory):
    log = tmp_path_factory.mktemp("guard") / "off-loopback"
    monkeypatch.setenv("OFF_LOOPBACK", str(log))
    monkeypatch.setenv("PYTHONPATH", str(GUARD), prepend=os.pathsep)
    yield
    assert not log.exists(), log.read_text()
