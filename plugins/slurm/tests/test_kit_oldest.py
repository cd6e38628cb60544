"""The conformance kit, on Debian 12's own Slurm 22.05."""

import pytest
from plugins.slurm.tests.helpers import output
from testbeds import Testbed

from anybatch.testing import BackendSuite


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    with Testbed("slurm", SUITE="bookworm"):
        assert " 22.05." in output("sbatch", "--version")
        yield


@pytest.mark.scheduler("slurm")
class TestSlurm2205(BackendSuite):
    backend = "slurm"
