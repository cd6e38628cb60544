"""The conformance kit, with a shared file system."""

import pytest

import anybatch.testing


@pytest.mark.scheduler("htcondor")
class TestCondor(anybatch.testing.BackendSuite):
    backend = "htcondor"
