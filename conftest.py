"""What every test gets: private folders, seeded properties, and real schedulers only on request."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from anybatch_futures import _own_modules

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Hypothesis mixes in the literals of whichever of our modules are loaded, so its examples would shift with
# the order of the tests and with any edit. It has no setting for that. If these private names go, no test
# runs, and tests/test_seeded.py fails if they lose their effect.
_NO_CONSTANTS = providers._local_constants
pytest.MonkeyPatch().setattr(providers, "_get_local_constants", lambda: _NO_CONSTANTS)

# A run that was started in the background ignores these, and so would every process that a test starts.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else lambda *_: None)

# With no configuration, Slurm's clients would look for a controller on the network.
os.environ.setdefault("SLURM_CONF", os.devnull)

ASKED = set(os.environ.get("ANYBATCH_TEST_SCHEDULERS", "").replace(",", " ").split())
# A worker does the same for a job under every scheduler, so only these classes repeat the kit on workers.
REPEATS_ON_WORKERS = (
    "TestLocal",
    "TestSlurm",
    "TestSGE",
    *os.environ.get("ANYBATCH_TEST_WORKERS_IN", "").split(),
)
SHARED = Path(__file__).parent.parent / "shared"


def _is_repeated_on_workers(item):
    kind, _, check = item.name.partition("_workers_")
    return kind == "test" and hasattr(getattr(item, "cls", None), f"test_client_{check}")


def pytest_collection_modifyitems(items):
    for item in items:
        if getattr(getattr(item, "cls", None), "backend", None) == "tsp":  # copied, so it has no marks
            item.add_marker(pytest.mark.scheduler("tsp"))
        if _is_repeated_on_workers(item) and item.cls.__name__ not in REPEATS_ON_WORKERS:
            item.add_marker(pytest.mark.skip(f"ANYBATCH_TEST_WORKERS_IN lacks {item.cls.__name__}"))
        for mark in item.iter_markers("scheduler"):
            if missing := sorted(set(mark.args) - ASKED):
                item.add_marker(pytest.mark.skip(f"ANYBATCH_TEST_SCHEDULERS lacks {', '.join(missing)}"))


def _isolate(patch, home):
    for name in ("BACKEND", "PROFILE", "CONFIG", "SITE_DIR", "REMOTE"):
        patch.delenv(f"ANYBATCH_{name}", raising=False)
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


@pytest.fixture(autouse=True)
def _alone_in_the_program(request, monkeypatch):
    """An executor's calls import their program's modules, and pytest has imported those of every test."""
    imported = _own_modules.imported

    def without_other_tests():
        for spec, module in imported():
            if "tests" not in spec.name.split(".") or module is getattr(request.node, "module", None):
                yield spec, module

    monkeypatch.setattr(_own_modules, "imported", without_other_tests)


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds other people's samples."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED
