"""Runs scenarios side by side, each in a process of its own, and gathers their tallies."""

import gc
import inspect
import json
import subprocess
import sys
import time
import traceback
from pathlib import Path

from testbeds import Testbed
from tests.faults import anywhere, on_mounts, on_slurm, on_workers, users
from tests.faults.stage import Stage, Stuck

from anybatch import AnybatchError

ROOT = Path(__file__).parents[2]
FORGETFUL = "MinJobAge=2"
# Each of these has a cluster to itself, with these settings. The others use the one that they find.
PRIVATE = {
    "controller_down": {"ACCOUNTING": "0"},
    "accounting_down": {"EXTRA_CONF": FORGETFUL},
    "accounting_off": {"ACCOUNTING": "0", "EXTRA_CONF": FORGETFUL},
    "evictions": {"EXTRA_CONF": on_slurm.PREEMPTING},
    "ids_start_again": {},
    "two_sites": {"ACCOUNTING": "0"},
    "full_disks": {"ACCOUNTING": "0"},
    "slow_files_everywhere": {},
    "workers_preempted": {"EXTRA_CONF": on_slurm.PREEMPTING},
    "workers_on_slow_files_everywhere": {},
}
# Each of these has a table of mounts to itself.
MOUNTING = (
    "full_disks",
    "locks_do_not_hold",
    "slow_files",
    "slow_files_everywhere",
    "workers_on_slow_files",
    "workers_on_slow_files_everywhere",
)
QUEUES = {
    "slurm": ["squeue", "-h", "-o", "%.200j %Z"],
    "sge": ["qstat", "-xml"],
    "htcondor": ["condor_q", "-long"],
}


def start(name, folder, seed, *, quick, seconds):
    """Start the scenario "BACKEND.FUNCTION"."""
    argv = [sys.executable, "-m", __name__, json.dumps([name, str(folder / name), seed, quick, seconds])]
    private_mounts = ["unshare", "--mount"] if name.partition(".")[2] in MOUNTING else []
    return subprocess.Popen([*private_mounts, *argv], cwd=ROOT, stdin=subprocess.DEVNULL)


def result(name, folder, process):
    if code := process.wait():
        nothing = {"jobs": 0, "unpacked": 0, "states": {}, "faults": {}, "problems": []}
        return nothing | {"complaints": [f"exited with {code}"]}
    return json.loads((folder / name / "tally.json").read_text())


def _drain(stage):
    """A second run could still come from the queue, so wait until that has nothing of this stage."""
    if argv := QUEUES.get(stage.backend):
        tokens = [path.name for path in stage.folder.glob("spool/groups/*/*/??/*")]
        tokens.append(f"{stage.folder}/")  # for batches whose folders were deleted

        def empty():
            time.sleep(1)
            return not any(map(on_slurm.output(*argv).__contains__, tokens))

        stage.until(empty, "an empty queue")


def main(name, folder, seed, quick, seconds):
    began = time.monotonic()
    backend, function = name.split(".")
    modules = anywhere, users, on_mounts, on_slurm, on_workers
    scenario = next(getattr(module, function) for module in modules if hasattr(module, function))
    stage = Stage(folder, backend, f"{seed} {name}", quick=quick, seconds=seconds)
    if function == "full_disks":
        for full in ("spool", "state"):
            on_slurm.output(
                "mount", "-t", "tmpfs", "-o", "size=8m,nr_inodes=2000", "small", f"{folder}/{full}"
            )
    with stage.exits:
        bed = (
            stage.exits.enter_context(Testbed(backend, **PRIVATE[function])) if function in PRIVATE else None
        )
        try:
            scenario(stage, *[bed] * ("bed" in inspect.signature(scenario).parameters))
            _drain(stage)
        except Stuck as error:
            stage.complaints.append(f"{error}, at {traceback.format_exc(limit=2)}")
        except Exception:
            stage.complaints.append(traceback.format_exc())
        finally:
            # Before the gates open, which could let a hung job end.
            verdicts = {}
            try:
                verdicts = stage.verdicts()
            except AnybatchError as error:
                stage.complaints.append(f"the journal does not open: {error}")
            stage.close()
            gc.collect()  # this process's clients close their files before a mount goes
        tally = stage.tally(verdicts) | {"seconds": round(time.monotonic() - began)}
    Path(folder, "tally.json").write_text(json.dumps(tally))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
