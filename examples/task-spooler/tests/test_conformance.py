import subprocess
import tempfile

import pytest

from anybatch.testing import BackendSuite


@pytest.fixture(scope="module", autouse=True)
def private_server():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TS_SOCKET", f"{folder}/socket")
        subprocess.run(["tsp", "-S", "4"], check=True)
        yield
        subprocess.run(["tsp", "-K"], check=True)


class TestTaskSpooler(BackendSuite):
    backend = "tsp"
