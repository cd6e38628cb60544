"""One Snakemake workflow on each scheduler, and through faults: `python -m tests.workflow`. Needs root."""

import argparse
import os
import signal
import time
from collections import Counter
from pathlib import Path

from benchmarks.tools import scratch
from testbeds import Testbed
from tests import workflow
from tests.waiting import waiter

from anybatch import Client

OUTAGE_SECONDS = 60
HOG = "S007"
until = waiter(patience=1800, pause=0.5)


def plain(backend, samples):
    with Testbed(backend):
        snakemake = workflow.start("anybatch", "--anybatch-backend", backend, samples=samples)
        workflow.finish(snakemake, samples=samples)


def slurm_faults(samples):
    """There is no accounting, one job is killed for memory, and the controller is down for a minute."""
    with Testbed("slurm", ACCOUNTING="0") as bed:
        flags = ("--anybatch-backend", "slurm", "--retries", "1")
        snakemake = workflow.start("anybatch", *flags, samples=samples, hog=HOG, mem_mb=350)
        until(lambda: len(os.listdir("runs")) >= samples // 2 or snakemake.poll() is not None)
        os.kill(int((bed.folder / "run/slurmctld.pid").read_text()), signal.SIGKILL)
        time.sleep(OUTAGE_SECONDS)
        bed.up()
        workflow.finish(snakemake, samples=samples, repeated=[f"align.{HOG}"])
    for words in ("went over its 350M memory limit", "slurm cannot be reached"):
        if words not in Path("snakemake.log").read_text():
            raise SystemExit(f"Snakemake did not say {words!r}")


RUNS = {
    "slurm": lambda samples: plain("slurm", samples),
    "sge": lambda samples: plain("sge", samples),
    "htcondor": lambda samples: plain("htcondor", samples),
    "slurm_faults": slurm_faults,
}

parser = argparse.ArgumentParser(prog="python -m tests.workflow", description=__doc__)
parser.add_argument("--samples", type=int, default=workflow.SAMPLES)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(RUNS)}")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(RUNS):
    parser.error(f"unknown run: {', '.join(unknown)}")

workflow.prepare()
for name in arguments.names or RUNS:
    with scratch():
        began = time.monotonic()
        RUNS[name](arguments.samples)
        client = Client("local")
        jobs = list(client.snapshots(client.jobs()))
        states = dict(Counter(str(job.state) for job in jobs))
        groups = len({job.id.partition(".")[0] for job in jobs})
        print(f"{name}: {states} in {groups} groups, {time.monotonic() - began:.0f} s", flush=True)
