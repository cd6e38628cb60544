import json
import os
import pty
import select
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[3]
PROGRAM = [sys.executable, "-m", "anybatch"]
GATE = "until [ -e gate ] || ((SECONDS > 200)); do sleep 0.1; done"


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def id(self):
        assert self.status == 0, self.err
        return self.out.strip()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return found


def spawn(*words, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*PROGRAM, *words], text=True, **pipes | options)


class Terminal:
    """The command on a terminal of its own."""

    TAKE = (
        "import fcntl, os, signal, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0)\n"
        "for s in (signal.SIGINT, signal.SIGHUP): signal.signal(s, signal.SIG_DFL)\n"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )

    def __init__(self, *words):
        self.master, far = pty.openpty()
        self.screen = b""
        self.process = subprocess.Popen(
            [sys.executable, "-Sc", self.TAKE, *PROGRAM, *words],
            **dict.fromkeys(("stdin", "stdout", "stderr"), far),
            env=os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30", "NO_COLOR": ""},
            start_new_session=True,
        )
        os.close(far)

    def _read(self):
        try:
            while select.select([self.master], [], [], 0)[0] and (data := os.read(self.master, 65536)):
                self.screen += data
        except OSError:  # the far end is closed
            pass
        return self.screen

    def expect(self, text):
        until(lambda: text.encode() in self._read())

    def interrupt(self):
        os.write(self.master, b"\x03")

    def finish(self):
        until(lambda: (self._read(), self.process.poll())[1] is not None)
        self._read()
        os.close(self.master)
        assert b"Traceback" not in self.screen
        return self.process.returncode

    def hang_up(self):
        os.close(self.master)
        return self.process.wait(120)


def backend_source(*, detect=False):
    """The local backend under another name. It gives no answer while the file in $DOWN exists.

    If that file holds "denied" or "unreadable", it fails in that way, in the hooks that follow the word.
    """
    return f"""
import dataclasses, os
from importlib.metadata import entry_points
from anybatch import ConfigError, Reply, UnavailableError, hookimpl

def answer(hook):
    try:
        with open(os.environ.get("DOWN", "")) as file:
            how, *hooks = file.read().split() or [None]
    except FileNotFoundError:
        return
    if how is None and hook != "capabilities":
        raise UnavailableError("the controller is down")
    if hook in hooks and how == "denied":
        raise ConfigError("your login has expired: run kinit")
    if hook in hooks:
        raise Reply(("queue",), 0, "41|3:0", "").unavailable()

class plugin(entry_points(group="anybatch.backends")["local"].load()):
    @hookimpl
    def detect(self): return {detect}
    @hookimpl
    def capabilities(self):
        return answer("capabilities") or dataclasses.replace(super().capabilities(), version="26.05")
    @hookimpl
    def submit(self, batch): return answer("submit") or super().submit(batch)
    @hookimpl
    def find(self, batch): return answer("find") or super().find(batch)
    @hookimpl
    def monitor(self, handles): return answer("monitor") or super().monitor(handles)
    @hookimpl
    def cancel(self, handles): return answer("cancel") or super().cancel(handles)
"""
