"""The conformance kit, on a cluster with accounting."""

import pytest

from anybatch.testing import BackendSuite


@pytest.mark.scheduler("slurm")
class TestSlurm(BackendSuite):
    backend = "slurm"
