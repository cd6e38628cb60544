"""The conformance kit, by file transfer."""

from typing import ClassVar

import pytest

import anybatch.testing


@pytest.mark.scheduler("htcondor")
class TestCondorTransfer(anybatch.testing.BackendSuite):
    backend = "htcondor"
    config: ClassVar = {"backends": {"htcondor": {"shared_filesystem": False}}}
