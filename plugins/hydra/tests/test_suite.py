"""Hydra's own tests for launchers."""

import pytest
from hydra.test_utils import launcher_common_tests as suites

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(params=["local", pytest.param("slurm", marks=pytest.mark.scheduler("slurm"))])
def backend(request, monkeypatch, tmp_path_factory):
    """The tests share a journal, so that local starts one supervisor."""
    for name in ("ANYBATCH_STATE_DIR", "ANYBATCH_SPOOL_DIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / f"hydra-{name}"))
    monkeypatch.setenv("ANYBATCH_BACKEND", request.param)


@pytest.fixture
def launcher_name():
    return "anybatch"


class TestLauncher(suites.LauncherTestSuite):
    @pytest.fixture
    def overrides(self):
        return []


class TestRounds(suites.BatchedSweeperTestSuite):
    @pytest.fixture
    def overrides(self):
        return ["hydra.sweeper.max_batch_size=2"]


@pytest.mark.parametrize(("task_launcher_cfg", "extra_flags"), [({}, ["-m", "hydra/launcher=anybatch"])])
class TestIntegration(suites.IntegrationTestSuite):
    pass
