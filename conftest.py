"""What every test gets: private folders, seeded properties, and real schedulers only on request."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A run that was started in the background ignores these, and so would every process that a test starts.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else lambda *_: None)

# With no configuration, Slurm's clients would look for a controller on the network.
os.environ.setdefault("SLURM_CONF", os.devnull)

ASKED = set(os.environ.get("ANYBATCH_TEST_SCHEDULERS", "").replace(",", " ").split())
SHARED = Path(__file__).parent.parent / "shared"


def pytest_collection_modifyitems(items):
    for item in items:
        for mark in item.iter_markers("scheduler"):
            if missing := sorted(set(mark.args) - ASKED):
                item.add_marker(pytest.mark.skip(f"ANYBATCH_TEST_SCHEDULERS lacks {', '.join(missing)}"))


def _isolate(patch, home):
    for name in ("ANYBATCH_BACKEND", "ANYBATCH_PROFILE", "ANYBATCH_CONFIG"):
        patch.delenv(name, raising=False)
    patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    patch.setenv("ANYBATCH_STATE_DIR", str(home / "state"))
    patch.setenv("ANYBATCH_SPOOL_DIR", str(home / "spool"))


@pytest.fixture(scope="session", autouse=True)
def _private_session(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        _isolate(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def _private_test(monkeypatch, tmp_path_factory):
    _isolate(monkeypatch, tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds other people's samples."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED
