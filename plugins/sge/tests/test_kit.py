"""The conformance kit on a real Grid Engine."""

import pytest

from anybatch.testing import BackendSuite


@pytest.mark.scheduler("sge")
class TestSGE(BackendSuite):
    backend = "sge"
