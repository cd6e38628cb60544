"""Each size runs in a process of its own, so that its memory is its own."""

import json
import os
import resource
import sys
import time
from pathlib import Path

from anybatch import Client, JobSpec
from benchmarks.tools import empty_queue, run, scratch, seconds, succeed


def _apart(name, size):
    with scratch():
        code = f"from benchmarks import scale; scale.{name}({size})"
        root = {"PYTHONPATH": str(Path(__file__).parents[1])}
        return json.loads(run(sys.executable, "-c", code, env=os.environ | root))


def _megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _campaign(size):
    client, jobs = Client("local"), []
    specs = (JobSpec(["true", str(n)]) for n in range(size))
    submit = seconds(lambda: jobs.extend(client.submit_many(specs, pack=500)))
    status = seconds(lambda: run(sys.executable, "-m", "anybatch", "status"))
    wait = seconds(lambda: succeed(client, jobs))
    print(json.dumps({"submit": submit, "status": status, "wait": wait, "memory": _megabytes()}))


def growth():
    small, large = _apart("_campaign", 10_000), _apart("_campaign", 100_000)
    ratios = {step: large[step] / small[step] for step in ("submit", "status", "wait")}
    measured = ", ".join(f"{step} {large[step]:.1f} s ({ratio:.1f}×)" for step, ratio in ratios.items())
    yield (
        "100,000 jobs against 10,000, on local with `pack=500`",
        measured,
        "at most 12×",
        max(ratios.values()) <= 12,
    )
    yield "That client's peak memory", f"{large['memory']:.0f} MB", "under 300 MB", large["memory"] < 300


def _idle(size):
    client = Client("slurm")
    jobs = client.submit_many(JobSpec(["true", str(n)], queue="closed") for n in range(size))

    def wait(duration):
        began = time.process_time()
        try:
            client.wait(jobs, duration)
        except TimeoutError:
            return (time.process_time() - began) / duration
        raise SystemExit("jobs in a closed partition have ended")

    wait(25)  # the early rounds, which learn why the jobs wait
    print(json.dumps({"share": wait(120), "memory": _megabytes()}))


def idle():
    found = _apart("_idle", 100_000)
    empty_queue()
    measured = f"{found['share']:.1%} of a core, {found['memory']:.0f} MB"
    met = found["share"] < 0.02 and found["memory"] < 300
    yield "A client waiting for 100,000 pending Slurm jobs", measured, "under 2%, 300 MB", met
