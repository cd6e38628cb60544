"""srun and mpirun listen on every interface, whichever they are told to use."""

import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "testbeds" / "loopback.c"


@pytest.fixture(scope="session")
def loopback_library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("a C compiler is needed to keep the launchers on loopback")
    library = tmp_path_factory.mktemp("loopback") / "loopback.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, SOURCE], check=True)
    return library


@pytest.fixture(autouse=True)
def _listen_on_loopback(loopback_library, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(loopback_library))
