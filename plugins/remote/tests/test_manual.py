"""The examples of docs/remote.md, which need a login node."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.scheduler("slurm")

PAGE = (Path(__file__).parents[3] / "docs/remote.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def test_the_commands(login, monkeypatch):
    monkeypatch.delenv("ANYBATCH_REMOTE")
    lines = "".join(blocks("console")).splitlines()
    install, *commands = (line[2:] for line in lines if line.startswith("$ "))
    assert install.startswith("pip install")
    script = "\n".join([f"PATH={Path(sys.executable).parent}:$PATH", *commands])
    assert subprocess.check_output(["bash", "-ec", script], text=True).splitlines()[-1] == lines[-1]


def test_the_program(login):
    (program,) = blocks("python")
    subprocess.run([sys.executable, "-c", program], check=True)
    assert Path("today").exists()
