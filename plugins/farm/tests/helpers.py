"""Runs the real command."""

import json
import signal
import subprocess
import sys
import time

FARM = [sys.executable, "-P", "-m", "anybatch", "farm"]
WAIT = "until [ -e go ]; do sleep 0.1; done"


def farm(*args, backend="local", **options):
    return subprocess.run([*FARM, "-b", backend, *args], capture_output=True, text=True, **options)


def _default_signals():
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def start(*args, backend="local", **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([*FARM, "-b", backend, *args], text=True, preexec_fn=_default_signals, **pipes)


def items(text):
    """The results, in the order of the file."""
    return sorted(map(json.loads, text.splitlines()), key=lambda item: item["result"]["line"] or 0)


def states(text):
    return [item["result"]["state"] for item in items(text)]


def write_jobs(path, jobs):
    path.write_text("".join(json.dumps(job) + "\n" for job in jobs))


def words(path):
    return sorted(path.read_text().split()) if path.exists() else []


def until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
