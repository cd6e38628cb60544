"""The conformance kit, on whichever PBS is on PATH. No package of one exists, so CI replays its runs."""

import pytest

from anybatch.testing import BackendSuite


@pytest.mark.scheduler("pbs")
class TestPBS(BackendSuite):
    backend = "pbs"
