"""A laptop's commands, for the login nodes of `testbeds.login`."""

import contextlib
import os
import pty
import select
import subprocess
import sys
import time
from pathlib import Path

from tests.waiting import waiter

ANYBATCH = [sys.executable, "-m", "anybatch"]
STARTED = []  # one that a failed test leaves would reconnect for ever
until = waiter(patience=120, pause=0.05)


def start(command, *args, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    STARTED.append(
        subprocess.Popen([*ANYBATCH, command, *map(str, args)], errors="surrogateescape", **options)
    )
    return STARTED[-1]


def anybatch(command, *args, status=0, input=None):
    process = start(command, *args, stdin=subprocess.PIPE)
    stdout, stderr = process.communicate(input or "")
    assert process.returncode == status, stdout + stderr
    assert "Traceback" not in stderr
    return subprocess.CompletedProcess(args, status, stdout, stderr)


def submit(*args):
    return anybatch("submit", *args).stdout.strip()


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


class Gate:
    """A file in the cluster's home that jobs wait for."""

    def __init__(self, login):
        self._login, self._name = login, f"gate-{os.urandom(4).hex()}"
        self.wait = f"until [ -e {login.home / self._name} ]; do sleep 0.1; done"

    def open(self):
        self._login.write(self._name, "")


class Terminal:
    """A command with a terminal of its own, as a person runs it."""

    def __init__(self, command, *args):
        self._master, slave = pty.openpty()
        argv = ["setsid", "--ctty", "--wait", *ANYBATCH, command, *args]
        variables = os.environ | {"TERM": "xterm"}
        self.process = subprocess.Popen(argv, stdin=slave, stdout=slave, stderr=slave, env=variables)
        STARTED.append(self.process)
        os.close(slave)
        self.shown = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._master)

    def _read(self):
        with contextlib.suppress(OSError):
            if select.select([self._master], [], [], 0.05)[0]:
                self.shown += os.read(self._master, 65536).decode(errors="replace")
                return True
        return False

    def expect(self, text, times=1):
        deadline = time.monotonic() + 120
        while self.shown.count(text) < times:
            assert time.monotonic() < deadline, self.shown
            self._read()

    def type(self, text):
        os.write(self._master, text.encode())

    def status(self):
        until(lambda: not self._read() and self.process.poll() is not None)
        return self.process.returncode
