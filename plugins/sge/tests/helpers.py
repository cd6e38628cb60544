"""Batches and handles for calling hooks directly."""

import secrets
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from anybatch import Batch, Handle, Resources


def make_batch(folder, body="true", *, token=None, size=1, native=None, after=(), paired=False, **wanted):
    token = token or "t" + secrets.token_hex(6)[:11]
    others = {key: wanted.pop(key) for key in ("max_running", "restartable") if key in wanted}
    return Batch(
        script=f"#!/bin/bash\n{body}\n",
        size=size,
        name=f"{token}-test",
        token=token,
        folder=folder,
        resources=Resources(**wanted),
        native=native,
        after=tuple(after),
        paired=paired,
        **others,
    )


def handle(native_id, token="t00000000000", folder=Path("/spool")):
    return Handle(native_id, token, datetime.now(UTC), folder)


def submit(backend, folder, body="true", **settings):
    batch = make_batch(folder, body, **settings)
    return [handle(native_id, batch.token, folder) for native_id in backend.submit(batch)]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition was never met"
        time.sleep(0.3)
    return value


def states(backend, handles):
    found = backend.monitor(handles)
    return [found[h].state if h in found else None for h in handles]


def ends(backend, handles):
    until(lambda: not backend.monitor(handles) and len(backend.exit_info(handles)) == len(handles))
    found = backend.exit_info(handles)
    return [found[h] for h in handles]


def run(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def configure(show, load, name="input", **changes):
    """Change keys of what `qconf SHOW` prints, and load the result. For private clusters only."""
    lines = run("qconf", *show).replace("\\\n", " ").splitlines()
    kept = [line for line in lines if line and line.split()[0] not in changes and line[0] != "#"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_text("\n".join([*kept, *(f"{key} {value}" for key, value in changes.items()), ""]))
        run("qconf", load, str(path))


def configure_cluster(**changes):
    configure(["-sconf"], "-Mconf", "global", **changes)
