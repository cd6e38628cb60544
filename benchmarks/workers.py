"""Workers: their speed, their balance, their load on the spool, and a million jobs."""

import heapq
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from anybatch import Client, JobSpec
from benchmarks.tools import counting, empty_queue, run, scratch, seconds, succeed

_ANYBATCH = [sys.executable, "-m", "anybatch"]


def _span(client, jobs):
    """From the first start to the last verdict, and to the last end."""
    infos = client.wait(jobs)
    now, first = time.time(), min(info.started for info in infos).timestamp()
    succeed(client, jobs)
    return now - first, max(info.ended for info in infos).timestamp() - first


def trivial():
    ours, theirs = [], []
    with counting("sbatch") as calls:
        for _ in range(5):
            client = Client("slurm")
            ours.append(_span(client, client.submit_many([JobSpec(["true"])] * 5000, workers=2))[0])
            empty_queue()
            theirs.append(seconds(lambda: run("xargs", "-P2", "-n1", "/bin/true", input="x\n" * 5000)))
        each = calls() / len(ours)
    ratio = median(ours) / median(theirs)
    yield (
        "5,000 × `true` on two Slurm workers",
        f"{median(ours):.1f} s, {ratio:.2f}× the time of `xargs -P2`, in {each:g} `sbatch`",
        "at most 2×, in 1",
        ratio <= 2 and each == 1,
    )


def balance():
    chance = random.Random(0)
    lengths = [round(min(0.03 * chance.lognormvariate(0, 1.8), 15), 3) for _ in range(2000)]
    lanes = [0.0] * 8
    for length in lengths:
        heapq.heapreplace(lanes, lanes[0] + length)
    client = Client("slurm")
    jobs = client.submit_many([JobSpec(["sleep", length]) for length in lengths], workers=4, slots=2)
    took = _span(client, jobs)[1]
    empty_queue()
    yield (
        "2,000 jobs of up to 15 s, with a median of 0.03 s, on 4 Slurm workers of 2 slots",
        f"{took:.1f} s, {took / max(lanes) - 1:.1%} over a greedy schedule with no overhead",
        "within 5%",
        took <= 1.05 * max(lanes),
    )


def _counting_python():
    """A program for `worker_python`, and a function that gives the counts of so many workers."""
    program, log = Path("python").resolve(), Path("counts").resolve()
    script = Path(__file__).with_name("counting_python.py")
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{script}" "{log}" "$@"\n')
    program.chmod(0o755)
    log.touch()

    def counts(workers):
        deadline = time.monotonic() + 60
        while len(lines := log.read_text().splitlines()) < workers:
            if time.monotonic() > deadline:
                raise SystemExit(f"only {len(lines)} of {workers} workers have reported")
            time.sleep(0.1)
        return [json.loads(line) for line in lines]

    return program, counts


def _tries(workers, size):
    with scratch():
        python, counts = _counting_python()
        client = Client("local", config={"backends": {"local": {"cpus": workers}}})
        succeed(client, client.submit_many([JobSpec(["true"])] * size, workers=workers, worker_python=python))
        found = counts(workers)
        return [sum(each[name] for each in found) / size for name in ("claims", "listings")]


def claims():
    (few, few_listings), (many, many_listings) = _tries(8, 20_000), _tries(64, 20_000)
    yield (
        "Tries at a claim for each of 20,000 jobs, on 64 workers",
        f"{many:.3f}, and {many_listings:.3f} folder listings; on 8 workers {few:.3f} and {few_listings:.3f}",
        "at most 1.2",
        many <= 1.2,
    )


def _campaign(size):
    """Its seconds, and the peak memory of a worker and of the waiting client."""
    with scratch():
        python, counts = _counting_python()
        began = time.monotonic()
        options = ["--array", f"1-{size}", "--workers", "2", "--worker-python", python]
        Path("anybatch").mkdir()
        Path("anybatch/config.toml").write_text("[scheduler]\nkeeper = false\n")
        run(*_ANYBATCH, "submit", "-b", "local", *options, "--", "true", stderr=subprocess.DEVNULL)
        with subprocess.Popen([*_ANYBATCH, "wait", "last"], stdout=subprocess.DEVNULL) as waiting:
            _, status, usage = os.wait4(waiting.pid, 0)
        if status:
            raise SystemExit("jobs of a benchmark did not succeed")
        return time.monotonic() - began, max(each["memory"] for each in counts(2)), usage.ru_maxrss / 1024


def million():
    (few, _, _), (many, worker, client) = _campaign(100_000), _campaign(1_000_000)
    yield (
        "1,000,000 jobs against 100,000, on two local workers",
        f"{many:.0f} s ({many / few:.1f}×); a worker {worker:.0f} MB, the waiting client {client:.0f} MB",
        "at most 12×; 50 MB, 300 MB",
        many / few <= 12 and worker < 50 and client < 300,
    )
