"""Runs scenarios side by side, each in a process of its own, and gathers their tallies."""

import contextlib
import inspect
import json
import subprocess
import sys
import time
import traceback
from pathlib import Path

from testbeds import Testbed
from tests.faults import anywhere, on_slurm
from tests.faults.stage import Stage, Stuck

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
}
QUEUES = {
    "slurm": ["squeue", "-h", "-o", "%.200j"],
    "sge": ["qstat", "-xml"],
    "htcondor": ["condor_q", "-long"],
}


def start(name, folder, seed, *, quick, seconds):
    """Start the scenario "BACKEND.FUNCTION"."""
    argv = [sys.executable, "-m", __name__, json.dumps([name, str(folder / name), seed, quick, seconds])]
    private_mounts = ["unshare", "--mount"] if name == "slurm.full_disks" else []
    return subprocess.Popen([*private_mounts, *argv], cwd=ROOT, stdin=subprocess.DEVNULL)


def result(name, folder, process):
    if code := process.wait():
        return {"jobs": 0, "states": {}, "faults": {}, "problems": [], "complaints": [f"exited with {code}"]}
    return json.loads((folder / name / "tally.json").read_text())


def _drain(stage):
    """A second run could still come from the queue, so wait until that has nothing of this stage."""
    if argv := QUEUES.get(stage.backend):
        tokens = [path.name for path in stage.folder.glob("spool/groups/*/*/??/*")]

        def empty():
            time.sleep(1)
            return not any(map(on_slurm.output(*argv).__contains__, tokens))

        stage.until(empty, "an empty queue")


def main(name, folder, seed, quick, seconds):
    began = time.monotonic()
    backend, function = name.split(".")
    scenario = getattr(anywhere, function, None) or getattr(on_slurm, function)
    stage = Stage(folder, backend, f"{seed} {name}", quick=quick, seconds=seconds)
    if function == "full_disks":
        for full in ("spool", "state"):
            on_slurm.output(
                "mount", "-t", "tmpfs", "-o", "size=8m,nr_inodes=2000", "small", f"{folder}/{full}"
            )
    with Testbed(backend, **PRIVATE[function]) if function in PRIVATE else contextlib.nullcontext() as bed:
        try:
            scenario(stage, *[bed] * ("bed" in inspect.signature(scenario).parameters))
            _drain(stage)
        except Stuck as error:
            stage.complaints.append(f"{error}, at {traceback.format_exc(limit=2)}")
        except Exception:
            stage.complaints.append(traceback.format_exc())
        finally:
            # Before the gates open, which could let a hung job end.
            verdicts = stage.verdicts()
            stage.close()
        tally = stage.tally(verdicts) | {"seconds": round(time.monotonic() - began)}
    Path(folder, "tally.json").write_text(json.dumps(tally))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
