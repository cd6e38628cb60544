"""Drives the hooks directly, with scripts of the tests' own."""

import contextlib
import fcntl
import os
import secrets
import shlex
import signal
import sys
from datetime import UTC, datetime
from pathlib import Path

import psutil
from tests.waiting import waiter

from anybatch import Batch, Handle, Resources, Shell
from anybatch_local import _starter
from anybatch_local._backend import Local

MIB = 1 << 20


until = waiter(90, pause=0.03)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


def hog(mebibytes, then="time.sleep(600)"):
    return python(f"import os, time\ndata = b'x' * {mebibytes * MIB}\n{then}")


def patch_supervisor(monkeypatch, code):
    """Have new supervisors run this code first."""
    start = "import errno, os, signal, sys; sys.path += sys.argv[1:]"
    monkeypatch.setattr(_starter, "_BOOTSTRAP", f"{start}\n{code}\n{_starter._BOOTSTRAP}")


class Queue:
    """A private queue. Scripts start in `work`, and `gate NAME` waits until the test opens that gate."""

    def __init__(self, root, **options):
        self.work = root / "work"
        self.work.mkdir(parents=True, exist_ok=True)
        self.state = root / "state"
        self.options = {"cpus": 2, "memory": "1G", "kill_wait": "1s", **options}
        self.handles = []

    @property
    def backend(self):
        return Local(Shell(), state_dir=self.state, **self.options)

    @property
    def folder(self):
        return next(self.state.glob("local/*"))

    def batch(self, script, size=1, *, after=(), paired=False, max_running=None, native=None, **resources):
        token = f"t{secrets.token_hex(6)[1:]}"
        folder = self.work / token
        folder.mkdir()
        start = (
            f"#!/bin/bash\ncd {shlex.quote(str(self.work))}\ni=$ANYBATCH_LOCAL_INDEX\n"
            'gate() { until [ -e "$1" ]; do sleep 0.1; done; }\n'
        )
        return Batch(
            script=start + script,
            size=size,
            name=token,
            token=token,
            folder=folder,
            resources=Resources(**resources),
            after=tuple(after),
            paired=paired,
            max_running=max_running,
            native=native,
        )

    def send(self, batch):
        handles = [
            Handle(id, batch.token, datetime.now(UTC), batch.folder) for id in self.backend.submit(batch)
        ]
        self.handles += handles
        return handles

    def array(self, script, size, **fields):
        return self.send(self.batch(script, size, **fields))

    def job(self, script, **fields):
        return self.array(script, 1, **fields)[0]

    def states(self, *handles):
        found = self.backend.monitor(handles)
        return [found[handle].state if handle in found else None for handle in handles]

    def wait(self, *handles):
        until(lambda: not self.backend.monitor(handles))
        found = self.backend.exit_info(handles)
        return [found[handle] for handle in handles]

    def end(self, handle):
        return self.wait(handle)[0]

    def open(self, gate):
        (self.work / gate).touch()

    def lines(self, name):
        path = Path(self.work, name)
        return path.read_text().splitlines() if path.exists() else []

    def pids(self, name, count):
        until(lambda: len(self.lines(name)) >= count)
        return [int(line) for line in self.lines(name)]

    def supervisor(self):
        """The pid of the process that holds this queue's lock, if any does."""
        with open(self.folder / "lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read())
        return None

    def kill_supervisor(self):
        self.backend.monitor([])
        pid = self.supervisor()
        os.kill(pid, signal.SIGKILL)
        until(lambda: not alive(pid))
        return pid

    def close(self):
        if self.handles:
            with contextlib.suppress(Exception):
                self.backend.cancel(self.handles)
