import os
import secrets
import shlex
import signal
import subprocess
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path

from tests.waiting import waiter

from anybatch import Batch, Client, Handle, Resources

RESOURCES = {field.name for field in fields(Resources)}


def make_batch(folder, body="true", size=1, *, token=None, **options):
    token = token or f"t{secrets.token_hex(6)[:11]}"
    resources = Resources(**{name: options.pop(name) for name in RESOURCES & set(options)})
    script = f"#!/bin/bash\n{body}\n"
    return Batch(
        script=script,
        size=size,
        name=f"{token}-job",
        token=token,
        folder=Path(folder),
        resources=resources,
        **options,
    )


def make_handles(ids, token="token0000000", folder="/nonexistent"):
    return [Handle(native, token, datetime(2026, 1, 1, tzinfo=UTC), Path(folder)) for native in ids]


def submit(slurm, folder, *args, **options):
    folder.mkdir()
    batch = make_batch(folder, *args, **options)
    return make_handles(slurm.submit(batch), batch.token, folder)


until = waiter(180, pause=0.3)


def states(slurm, handles):
    listed = slurm.monitor(handles)
    return [listed[handle].state if handle in listed else None for handle in handles]


def ends(slurm, handles):
    def all_ended():
        infos = slurm.exit_info(handles)
        return len(infos) == len(handles) and [infos[handle] for handle in handles]

    return until(all_ended)


def output(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def forgotten(native_id):
    """Wait until the controller has dropped the job."""
    until(lambda: native_id.partition("_")[0] not in output("squeue", "-h", "-t", "all", "-o", "%F").split())


def stop_daemon(bed, name):
    pid = int((bed.folder / "run" / f"{name}.pid").read_text())
    os.kill(pid, signal.SIGTERM)
    until(lambda: not output("sh", "-c", f"cat /proc/{pid}/cmdline 2>/dev/null || true"))


def quick_client(**config):
    return Client("slurm", config={"scheduler": {"poll_interval": "1s"}, **config})


def gate(path):
    """Bash that waits until the file exists."""
    return f"until [ -e {shlex.quote(str(path))} ]; do sleep 0.5; done"
