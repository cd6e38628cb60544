"""One Snakemake workflow through anybatch, and through the Slurm plugin at its defaults."""

import contextlib
import os
import shlex
import shutil
from importlib.metadata import version
from pathlib import Path

from tests import workflow

from benchmarks.tools import counting, seconds

# The Slurm plugin also calls srun in each job, which is not counted.
COMMANDS = ("sbatch", "squeue", "sacct", "sacctmgr", "scancel", "scontrol", "sinfo", "sshare")


def measure(executor):
    """The wall time, and the calls of each of Slurm's commands."""
    os.mkdir(folder := f"with-{executor}")
    with contextlib.chdir(folder), contextlib.ExitStack() as stack:
        counters = {name: stack.enter_context(counting(name)) for name in COMMANDS if shutil.which(name)}
        took = seconds(lambda: workflow.finish(workflow.start(executor)))
        return took, {name: calls() for name, calls in counters.items() if calls()}


def give_srun_the_configuration():
    """The Slurm plugin unsets SLURM_CONF for srun, which would then look for a controller on the network."""
    (srun := Path("bin/srun").resolve()).parent.mkdir()
    words = shlex.join(["env", f"SLURM_CONF={os.environ['SLURM_CONF']}", shutil.which("srun")])
    srun.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
    srun.chmod(0o755)
    os.environ["PATH"] = f"{srun.parent}:{os.environ['PATH']}"


def listing(calls):
    return f"{sum(calls.values())} ({', '.join(f'{count} `{name}`' for name, count in calls.items())})"


def snakemake():
    workflow.prepare()
    give_srun_the_configuration()
    os.environ["ANYBATCH_BACKEND"] = "slurm"
    (own, own_calls), (peer, peer_calls) = measure("anybatch"), measure("slurm")
    name = f"snakemake-executor-plugin-slurm {version('snakemake-executor-plugin-slurm')}"
    yield (
        f"A Snakemake workflow of {workflow.SAMPLES} samples and three rules",
        f"{own:.0f} s, {own / peer:.2f}× the {peer:.0f} s of {name}",
        "at most 0.5×",
        own <= peer / 2,
    )
    yield (
        "Its calls of Slurm's commands",
        f"{listing(own_calls)} against {listing(peer_calls)}",
        "fewer",
        sum(own_calls.values()) < sum(peer_calls.values()),
    )
