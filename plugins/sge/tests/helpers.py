"""Batches and handles for calling hooks directly, and ways to disturb a private cluster."""

import contextlib
import os
import secrets
import signal
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from anybatch import Batch, Handle, JobSpec, Resources, State, UnavailableError
from anybatch.testing import ReplayShell
from anybatch_sge import GridEngine

QUICK = {"poll_interval": "1s", "grace": "20s", "keeper": False}
DATA = Path(__file__).with_name("data")
BANNER = f"{'=' * 20}\nWelcome <user> & friends\nfailed logins: 3\n{'=' * 20}\n"


def replaying(*calls):
    """A shell whose commands get these answers: each a program, and its stdout or its whole reply."""
    rows = [
        {"argv": [name], **(said if isinstance(said, dict) else {"stdout": said})} for name, said in calls
    ]
    return ReplayShell(rows, match="program")


def answering(*calls, **options):
    return GridEngine(replaying(*calls), **options)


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


@contextlib.contextmanager
def changed(change, undo):
    """Run one qconf command now, and the other afterwards. For private clusters only."""
    run("qconf", *change.split())
    try:
        yield
    finally:
        run("qconf", *undo.split())


def verifier(folder, *lines):
    """The path of a job submission verifier that answers every job with these lines of its protocol."""
    (folder / "jsv.says").write_text("\n".join([*lines, ""]))
    path = folder / "jsv"
    path.write_text(
        "#!/bin/sh\nwhile read -r word rest; do\n"
        'case $word in START) echo STARTED ;; BEGIN) cat "$0.says" ;; QUIT) exit ;; esac\ndone\n'
    )
    path.chmod(0o755)
    return str(path)


def watch(jobs, seconds):
    """Every state that each job shows over a stretch of time."""
    seen = [set() for _ in jobs]
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for states_, job in zip(seen, jobs, strict=True):
            states_.add(job.status().state)
        time.sleep(0.5)
    return seen


def stop_master(bed):
    os.kill(int((bed.folder / "root/qmaster/qmaster.pid").read_text()), signal.SIGKILL)


def restart_node(bed):
    script = Path(__file__).parents[3] / "testbeds/sge.sh"
    where = {"TESTBED_ROOT": str(bed.root), "TESTBED_SGE_PORT": os.environ["SGE_QMASTER_PORT"]}
    subprocess.run(["bash", script, "restart-node"], env=os.environ | where, check=True)


def survive_an_outage(client, bed, folder, *, afterwards=lambda: None, patience=200):
    """Stop the master for 30 s while jobs run, wait, end, and are submitted and cancelled."""

    def gated(gate, then):
        command = f"echo ran >>{gate}.ran; until [ -e {gate} ]; do sleep 0.5; done; {then}"
        return client.submit(JobSpec(command, cwd=folder))

    exits, killed = gated("during", "exit 3"), gated("kill", "kill -KILL 0")
    lasts, cancelled = gated("after", "true"), gated("never", "true")
    child = client.submit(JobSpec("echo ran >>child.ran", cwd=folder, after=[lasts]))
    until(lambda: len(list(folder.glob("*.ran"))) == 4)
    until(lambda: all(job.status().state is State.RUNNING for job in (exits, killed, lasts, cancelled)))

    stop_master(bed)
    (folder / "during").touch()
    (folder / "kill").touch()
    late = client.submit(JobSpec("echo ran >>late.ran", cwd=folder))
    with contextlib.suppress(UnavailableError):
        cancelled.cancel()
    assert exits.wait(timeout=120).exit_code == 3
    seen = watch([killed, lasts, cancelled, child, late], 30)
    assert seen == [{State.RUNNING}] * 3 + [{State.PENDING}] * 2

    bed.up()
    (folder / "after").touch()
    assert {job.wait(timeout=200).state for job in (lasts, child, late)} == {State.SUCCEEDED}
    afterwards()
    end = killed.wait(timeout=patience)
    assert end.state is State.FAILED, end
    # A DRMAA session that finds the master again too late has missed the job's last report.
    assert end.signal == signal.SIGKILL or "DRMAA says that the job has ended, but not how" in end.reason, end
    assert cancelled.wait(timeout=patience).state is State.CANCELLED
    assert [path.read_text() for path in folder.glob("*.ran")] == ["ran\n"] * 6
