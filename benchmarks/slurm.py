import contextlib
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psij
import submitit

from anybatch import Client, JobSpec
from benchmarks.tools import counting, empty_queue, in_turn, run, seconds, succeed


def submitit_executor(partition):
    executor = submitit.AutoExecutor("logs", cluster="slurm")
    executor.update_parameters(slurm_partition=partition, timeout_min=10)
    return executor


def submit():
    """The partition `closed` takes jobs and starts none."""
    commands = [["/bin/echo", str(n)] for n in range(10_000)]
    client, executor, peer = (
        Client("slurm"),
        submitit_executor("closed"),
        psij.JobExecutor.get_instance("slurm"),
    )

    def ours(count=1000):
        jobs = client.submit_many(
            JobSpec(command, queue="closed", time="10m") for command in commands[:count]
        )
        if not jobs[-1].native_id:
            raise SystemExit(f"the jobs were not submitted: {jobs[-1].status().reason}")

    def with_submitit():
        executor.submit_array([submitit.helpers.CommandFunction(command) for command in commands[:1000]])

    def with_psij():
        for program, *words in commands[:1000]:
            attributes = psij.JobAttributes(queue_name="closed")
            peer.submit(psij.Job(psij.JobSpec(executable=program, arguments=words, attributes=attributes)))

    own, array = in_turn(5, empty_queue, own=ours, array=with_submitit)
    with counting("sbatch") as calls:
        ours(10_000)
    empty_queue()
    single = seconds(with_psij)
    empty_queue()
    measured = (
        f"{own:.3f} s: {array / own:.1f}× the speed of submitit's array, {single / own:.0f}× that of PSI/J"
    )
    yield "Submit 1,000 different commands to Slurm", measured, "1×; 50×", own < array and own * 50 <= single
    yield "Submit 10,000", f"{calls()} `sbatch` calls", "at most 11", calls() <= 11


def bare_array(size):
    job = run("sbatch", "--parsable", f"--array=1-{size}", "--wrap", "exec /bin/true").strip()
    while run("squeue", "-h", "-j", job):
        time.sleep(0.25)


def trivial():
    client = Client("slurm")

    def ours(size, pack=None):
        succeed(client, client.submit_many([JobSpec(["/bin/true"])] * size, pack=pack))

    own, bare = in_turn(7, empty_queue, own=lambda: ours(200), bare=lambda: bare_array(200))
    measured = f"{own:.1f} s, {own / bare:.2f}× the time of a bare `sbatch --array`"
    yield "200 trivial jobs on Slurm, to the last verdict", measured, "at most 1.15×", own <= 1.15 * bare
    rate = 5000 / in_turn(3, empty_queue, packed=lambda: ours(5000, 250))[0]
    measured = f"{rate:.0f} jobs a second, {rate * bare / 200:.0f}× that bare array"
    yield "5,000 trivial jobs on Slurm with `pack=250`", measured, "20×", rate * bare / 200 >= 20


def latency():
    """Each job writes the time as its last act, and has a waiting client of its own."""
    dice = random.Random(0)
    lengths = [length + dice.random() for length in (1, 3, 6, 10, 15, 25, 35, 50, 65)]
    executor = submitit_executor("main")

    def delay(length, peer):
        mark = Path(f"{peer}{length}")
        command = ["sh", "-c", f"sleep {length}; date +%s.%N >{mark}"]
        if peer:
            executor.submit(submitit.helpers.CommandFunction(command, verbose=False)).result()
        else:
            client = Client("slurm")
            succeed(client, client.submit(JobSpec(command)))
        return time.time() - float(mark.read_text())

    with ThreadPoolExecutor(2 * len(lengths)) as pool:
        ours, theirs = (pool.map(delay, lengths, [peer] * len(lengths)) for peer in (False, True))
        ours, theirs = list(ours), list(theirs)
    measured = (
        f"median {median(ours):.2f} s, longest {max(ours):.2f} s; submitit's median is {median(theirs):.2f} s"
    )
    yield (
        "From a job's end to `wait` returning, jobs of 1 to 66 s",
        measured,
        "under 0.25 s",
        median(ours) < 0.25,
    )


def queries():
    """The testbed runs 32 at a time, so these keep it busy for a little over ten minutes."""
    with counting("squeue") as calls, contextlib.ExitStack() as stack:
        client = Client("slurm")
        jobs = client.submit_many([JobSpec(["sleep", "19"])] * 1000)
        waiting = [sys.executable, "-m", "anybatch", "wait", "last"]
        for _ in range(5):
            stack.enter_context(
                subprocess.Popen(waiting, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )
        time.sleep(600)
        count = calls()
        succeed(client, jobs)
    yield (
        "Queries in ten minutes, 1,000 jobs, five clients waiting",
        f"{count} `squeue` calls",
        "at most 20",
        count <= 20,
    )
