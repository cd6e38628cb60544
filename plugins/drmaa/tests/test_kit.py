"""The conformance kit, through Grid Engine's real DRMAA library."""

import pytest
from plugins.drmaa.tests.helpers import TEMPLATES

from anybatch.testing import BackendSuite

CONFIG = {"backends": {"drmaa": {"resources": TEMPLATES}}}


@pytest.mark.scheduler("sge")
class TestDrmaa(BackendSuite):
    backend = "drmaa"
    config = CONFIG
