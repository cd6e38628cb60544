"""The conformance kit, on a cluster that has no accounting and soon forgets its jobs."""

import pytest
from testbeds import Testbed

from anybatch.testing import BackendSuite


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    with Testbed("slurm", ACCOUNTING="0", EXTRA_CONF="MinJobAge=20"):
        yield


@pytest.mark.scheduler("slurm")
class TestSlurmWithoutAccounting(BackendSuite):
    backend = "slurm"
