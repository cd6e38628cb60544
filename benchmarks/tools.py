"""Timing, scratch folders and call counts."""

import contextlib
import getpass
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock


@contextlib.contextmanager
def scratch():
    """An empty working folder, journal and configuration."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.chdir(folder):
        settings = {"XDG_CONFIG_HOME": folder, "XDG_STATE_HOME": folder}
        with mock.patch.dict(os.environ, settings):
            for name in [name for name in os.environ if name.startswith("ANYBATCH_")]:
                del os.environ[name]
            yield


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def in_turn(repeats, between=lambda: None, **works):
    """The median time of each. They take turns, so that a change of load strikes all alike."""
    times = {name: [] for name in works}
    for _ in range(repeats):
        for name, work in works.items():
            times[name].append(seconds(work))
            between()
    return [median(found) for found in times.values()]


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def empty_queue(user=None):
    run("scancel", f"--user={user or getpass.getuser()}")
    while run("squeue", "-h"):
        time.sleep(0.2)


@contextlib.contextmanager
def counting(program):
    """Yields a function that gives the calls of this program so far, but for `--version`."""
    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    (log := folder / "calls").touch()
    (folder / program).write_text(
        f'#!/bin/sh\n[ "$1" = --version ] || echo >>{log}\nexec {shutil.which(program)} "$@"\n'
    )
    (folder / program).chmod(0o755)
    with mock.patch.dict(os.environ, PATH=f"{folder}:{os.environ['PATH']}"):
        yield lambda: log.stat().st_size


def succeed(client, jobs):
    states = {info.state for info in client.wait(jobs)}
    if states != {"succeeded"}:
        raise SystemExit(f"jobs of a benchmark ended as {states}")
