"""Hydra's own tests for launchers."""

import pytest
from hydra.test_utils import launcher_common_tests as suites

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(params=["local", pytest.param("slurm", marks=pytest.mark.scheduler("slurm"))])
def backend(request, monkeypatch):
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
