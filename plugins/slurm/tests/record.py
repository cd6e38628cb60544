"""Records a release for test_replay.py: `SUITE=sid python -m plugins.slurm.tests.record`. Needs root.

It stages each situation on a private cluster, and calls the hooks once that has come about. A job's token
is the name of its situation.
"""

import contextlib
import os
import shutil
from datetime import timedelta
from pathlib import Path

import pluggy
from plugins.slurm.tests.helpers import (
    ends,
    forgotten,
    make_batch,
    make_handles,
    output,
    states,
    stop_daemon,
    until,
)
from testbeds import Testbed

from anybatch import AnybatchError, Shell, State, hookspecs
from anybatch._plugins.recorder import Recorder
from anybatch_slurm import Slurm

SPOOL = Path("/tmp/anybatch-recording")
HOG = "exec python3 -c 'import time; held = b\"x\" * (120 << 20); time.sleep(170)'"
ENDING = {
    "ok": {"body": "srun true"},
    "three": {"body": "exit 3"},
    "killed": {"body": "kill -KILL $$"},
    "unlaunched": {},
    "memory": {"body": f"[ $SLURM_ARRAY_TASK_ID = 1 ] || exit 3; {HOG}", "size": 2, "memory": 50 << 20},
}
LIVING = {
    "cancelled": {"body": "exec sleep 600"},
    "timeout": {"body": "exec sleep 600", "time": timedelta(minutes=1)},
    "waiting": {"size": 4, "queue": "closed"},
    "toolong": {"queue": "short", "time": timedelta(hours=1)},
}
REFUSED = {
    "nowhere": {"queue": "nowhere"},
    "badflag": {"native": ["--no-such-flag"]},
    "toomany": {"size": 1002},
    "drained": {"queue": "drained"},
    "denied": {"queue": "reserved"},
}
PARTITIONS = "PartitionName=drained Nodes=n1 State=DRAIN\nPartitionName=reserved Nodes=n1 ReqResv=YES"

unrecorded = Slurm(Shell())


def batch(name, options):
    (SPOOL / name).mkdir(parents=True, exist_ok=True)
    return make_batch(SPOOL / name, token=name.ljust(12, "0"), **options)


def submit(hooks, name, options):
    made = batch(name, options)
    return make_handles(hooks.submit(batch=made), made.token, made.folder)


def stage(bed, hooks):
    hooks.capabilities()
    for name, options in REFUSED.items():
        with contextlib.suppress(AnybatchError):
            submit(hooks, name, options)
    (SPOOL / "unlaunched/starts").mkdir(parents=True)  # which Slurm cannot open as a log
    jobs = {name: submit(hooks, name, options) for name, options in (ENDING | LIVING).items()}
    everything = [handle for handles in jobs.values() for handle in handles]

    ends(unrecorded, [handle for name in ENDING for handle in jobs[name]])
    until(lambda: states(unrecorded, jobs["cancelled"] + jobs["timeout"]) == [State.RUNNING] * 2)
    until(lambda: states(unrecorded, jobs["toolong"]) == [State.FAILED])
    hooks.control(handles=jobs["waiting"][1:2], action="hold", value=None)
    hooks.control(handles=jobs["waiting"][:1], action="priority", value=-5)
    hooks.control(handles=jobs["cancelled"], action="signal", value="CONT")
    hooks.monitor(handles=everything)
    hooks.find(batch=batch("waiting", LIVING["waiting"]))
    hooks.control(handles=jobs["waiting"], action="release", value=None)
    hooks.cancel(handles=[handle for handle in everything if handle not in jobs["timeout"]])

    ends(unrecorded, everything)
    until(lambda: "RUNNING" not in output("sacct", "--noheader", "--format=State"))
    hooks.exit_info(handles=everything)

    stop_daemon(bed, "slurmctld")
    with contextlib.suppress(AnybatchError):
        hooks.monitor(handles=everything)
    with contextlib.suppress(AnybatchError):
        submit(hooks, "down", {})
    with open(os.environ["SLURM_CONF"], "a") as settings:
        settings.write("MinJobAge=2\n")
    bed.up()
    for handle in everything:
        forgotten(handle.id)
    hooks.exit_info(handles=everything)
    hooks.find(batch=batch("three", ENDING["three"]))


def main():
    SPOOL.mkdir()
    try:
        with Testbed("slurm", EXTRA_CONF=PARTITIONS) as bed:
            release = unrecorded.capabilities().version.rpartition(".")[0]
            path = Path(__file__).with_name("data") / f"hooks-{release}.jsonl"
            path.unlink(missing_ok=True)
            recorder = Recorder(path)
            manager = pluggy.PluginManager("anybatch")
            manager.add_hookspecs(hookspecs)
            manager.register(Slurm(Shell(listener=recorder.listener)))
            manager.register(recorder)
            stage(bed, manager.hook)
            path.chmod(0o644)
    finally:
        shutil.rmtree(SPOOL)


if __name__ == "__main__":
    main()
