"""The installed command, in processes of its own, on local and on a real Slurm."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from core.tests.cli.helpers import until

from anybatch._engine import keeper

BACKENDS = ["local", pytest.param("slurm", marks=pytest.mark.scheduler("slurm"))]


class User:
    """Somebody at a terminal. Jobs that wait for the file `gate` do so until `open_gate`."""

    def __init__(self, backend):
        self.backend = backend
        self.state = Path(os.environ["ANYBATCH_STATE_DIR"])
        self.spool = Path(os.environ["ANYBATCH_SPOOL_DIR"])
        self.program = [sys.executable, "-m", "anybatch"]
        self.started = []
        self.configure()

    def configure(self, scheduler="", *, path=None):
        path = path or Path(os.environ["XDG_CONFIG_HOME"], "anybatch/config.toml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'[scheduler]\npoll_interval = "2s"\ngrace = "3s"\n{scheduler}\n')
        return path

    def start(self, *words, env=(), **options):
        """In a process group of its own, as a shell would, so that Ctrl-Z can stop it."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*self.program, *words], text=True, env=os.environ | dict(env), process_group=0, **pipes | options
        )
        self.started.append(process)
        return process

    def run(self, *words, **options):
        process = self.start(*words, **options)
        out, err = process.communicate(timeout=120)
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def submit(self, *words, **options):
        result = self.run("submit", *words, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def jobs(self, *ids):
        return [json.loads(line) for line in self.run("status", "--json", *ids).stdout.splitlines()]

    def states(self, *ids):
        return [job["state"] for job in self.jobs(*ids)]

    def keepers(self):
        return keeper.running(self.state)

    def open_gate(self):
        Path("gate").touch()

    def leave(self):
        self.open_gate()
        for process in self.started:
            process.kill()
            process.wait()
        self.run("cancel", "--all")
        for each in self.keepers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(each.pid, signal.SIGKILL)
        until(lambda: not self.keepers())


@pytest.fixture(params=BACKENDS)
def user(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYBATCH_BACKEND", request.param)
    somebody = User(request.param)
    yield somebody
    somebody.leave()
