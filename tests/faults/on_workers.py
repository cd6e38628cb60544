"""Scenarios in which Slurm's jobs are workers, and a fault meets one at a random moment.

A group has up to three workers of two slots. Its commands take up to 1.5 s, leave a mark at their end, and
exit with 0 if they are cut short. An attempt may be interrupted only as its own worker was, and any other
must have left its mark. No worker may take more jobs with it than it has slots.
"""

import contextlib
import os
import subprocess
import time
from collections import Counter

import psutil
from tests.faults import on_mounts, oracle, workload
from tests.faults.on_slurm import output
from tests.faults.users import rounds

from anybatch import Client

WORKERS, SLOTS = 3, 2
LIVE = ("RUNNING", "COMPLETING", "SUSPENDED")
SUSPENSION = 9  # seconds, which is above its jobs' time limit


class Round:
    """One group on workers, with or without a client.

    Attributes:
        fates: For each worker that a fault has ended, by its id, what that makes of its running jobs.
    """

    def __init__(self, stage, *, attended, count=40, workers=WORKERS, **fields):
        self.stage, self.attended, self.fates = stage, attended, {}
        self.gate = stage.gate()

        def edit(orders):
            workload.make_interruptible(stage.random, stage.folder, orders, self.gate.path)

        count *= 1 if stage.quick else 2
        options = {"workers": workers, "slots": SLOTS}
        self.label = stage.group(count, edit=edit, options=options, **fields)
        self.orders = stage.orders[self.label]
        stage.submit(self.label)
        self.waiter = attended and stage.start([f"wait {self.label}"])

    def _runs(self):
        return [run for order in self.orders for run in self.stage.lines(order)]

    def await_moment(self):
        """Until a few more jobs have started, if so many can, and then a random time."""
        self.stage.until(self._runs, "a worker")
        goal, deadline = len(self._runs()) + self.stage.random.randrange(10), time.monotonic() + 3
        self.stage.until(lambda: len(self._runs()) >= goal or time.monotonic() > deadline, "progress")
        time.sleep(self.stage.random.uniform(0, 0.3))

    def victims(self):
        """For each running worker that no fault has met, by its id, the run of one of its jobs."""
        runs = {run.slurm_job: run for run in self._runs()}
        listed = map(str.split, output("squeue", "-h", "-r", "-t", "RUNNING", "-o", "%A %i").splitlines())
        return {id: runs[number] for number, id in listed if number in runs and id not in self.fates}

    def strike(self, fault):
        self.await_moment()
        if victims := self.victims():
            fault(self, *self.stage.random.choice(sorted(victims.items())))

    def ended_as(self, id, state, fate, kind):
        """Count the fault if Slurm shows this end. The worker may have left by itself just before."""
        self.fates[id] = fate
        self.stage.until(lambda: slurm_state(id) not in LIVE, f"the end of {id}")
        if slurm_state(id) == state:
            self.count(kind)

    def count(self, kind):
        self.stage.strike(f"worker {kind}, with {'a' if self.attended else 'no'} client")

    def finish(self):
        """With no client, the workers that are left first go as far as they can."""
        self.gate.open()
        if self.waiter:
            self.stage.finish(self.waiter)
        else:
            self.stage.until(self._has_come_to_rest, "the last job that needs no client")
        self.stage.wait(self.label)
        self._tell_oracle()

    def _has_come_to_rest(self):
        """A worker may stay for the child of a job that only a client can judge."""
        started = len(self._runs())
        time.sleep(2)
        return len(self._runs()) == started

    def _tell_oracle(self):
        client, right, cut_off = Client(), {}, Counter()
        numbers = dict(map(str.split, output("squeue", "-h", "-r", "-t", "all", "-o", "%A %i").splitlines()))
        for order, job in zip(self.orders, client.jobs(label=self.label), strict=True):
            told = [(str(each.info.state), each.native_id) for each in job.attempts() if each.info]
            ran_on = {run.attempt: numbers.get(run.slurm_job) for run in self.stage.lines(order)}
            finished = workload.finished_attempts(self.stage.folder, order.name)
            if order.parent and right[order.parent].state != "succeeded":
                right[order.name] = oracle.Ending("skipped", 0)
            else:
                right[order.name] = oracle.ending_on_workers(order, told, ran_on, finished, self.fates)
            order.endings = [right[order.name]]
            cut_off.update(worker for state, worker in told if state in oracle.INTERRUPTED)
        if max(cut_off.values(), default=0) > SLOTS:
            self.stage.complaints.append(f"workers took more jobs with them than they have slots: {cut_off}")


def slurm_state(id):
    return output("squeue", "-h", "-t", "all", "-j", id, "-o", "%T").strip()


def _kill(run, *, whole_job):
    """A pid may have been given out again, so the process has to be of that Slurm job."""
    with contextlib.suppress(psutil.Error):
        worker = psutil.Process(run.parent)
        if worker.environ().get("SLURM_JOB_ID") != run.slurm_job:
            return
        script = next(each for each in worker.parents() if each.parent().name() == "slurmstepd")
        for process in [script, *script.children(recursive=True)] if whole_job else [worker]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def kill_python(round, id, run):
    _kill(run, whole_job=False)
    round.ended_as(id, "FAILED", "node_failure", "killed")


def kill_job(round, id, run):
    _kill(run, whole_job=True)
    round.ended_as(id, "FAILED", "node_failure", "killed with all its job")


def cancel(round, id, _):
    output("scancel", "-Q", id)
    round.ended_as(id, "CANCELLED", "cancelled", "cancelled from outside")


def _control(*words):
    """Whether Slurm did it, which it does not for a job that has just ended."""
    return not subprocess.run(["scontrol", *words], capture_output=True).returncode


def suspend(round, id, _):
    if _control("suspend", id) and slurm_state(id) == "SUSPENDED":
        time.sleep(SUSPENSION)
        _control("resume", id)
        round.count("suspended")


def suspend_and_cancel(round, id, _):
    if _control("suspend", id):
        time.sleep(round.stage.random.uniform(0, 4))
        output("scancel", "-Q", id)
        round.ended_as(id, "CANCELLED", "cancelled", "cancelled while suspended")


def end_time(round, id, _):
    """Slurm looks at time limits every 30 s."""
    if _control("update", f"JobId={id}", "EndTime=now+2"):
        round.ended_as(id, "TIMEOUT", "timeout", "cut off by its time limit")


def _preempted():
    return set(output("squeue", "-h", "-r", "-t", "PREEMPTED", "-o", "%i").split())


def preempt(round, id, _):
    """An urgent job takes the whole of its node."""
    before = _preempted()
    if node := output("squeue", "-h", "-j", id, "-o", "%N").strip():
        output("sbatch", "--wait", "-p", "urgent", "-w", node, "-c", "16", "-o", os.devnull, "--wrap", "true")
    for each in _preempted() - before:
        round.ended_as(each, "PREEMPTED", "preempted", "preempted")


def requeue(round, id, _):
    if _control("update", f"JobId={id}", "Requeue=1") and _control("requeue", id):
        round.ended_as(id, "PENDING", "preempted", "requeued")


def _play(stage, faults, long, quick=2, strikes=2, **how):
    """Each round has the next of the faults. Every other has a client."""
    for number in rounds(stage, long, quick):
        round = Round(stage, attended=number % 2 == 0, **how)
        for turn in range(strikes):
            round.strike(faults[(number // 2 + turn) % len(faults)])
        round.finish()


def workers_killed(stage):
    """The worker's Python gets SIGKILL, or all of its job does."""
    stage.configure(keeper=False)
    _play(stage, [kill_python, kill_job], 12)


def workers_cancelled(stage):
    stage.configure(keeper=False)
    _play(stage, [cancel], 16)


def workers_suspended(stage):
    """For longer than the time limit of the jobs that they run."""
    stage.configure(keeper=False)
    _play(stage, [suspend, suspend_and_cancel], 10, quick=1, time=f"{SUSPENSION - 1}s")


def workers_timed_out(stage):
    """One worker, which has jobs for as long as Slurm may take to see its limit."""
    stage.configure(keeper=False)
    _play(stage, [end_time], 6, quick=1, strikes=1, workers=1, count=50)


def workers_preempted(stage):
    stage.configure(keeper=False)
    _play(stage, [preempt], 10, strikes=1)
    _play(stage, [requeue], 1, strikes=1)


def workers_on_slow_files(stage):
    """The clients see the spool through sshfs, with its delays, and the nodes use the real folder."""
    on_mounts.use_sshfs(stage, keeper=False)
    _play(stage, [kill_python, cancel, kill_job], 4, quick=1)


def workers_on_slow_files_everywhere(stage):
    """The same on a cluster that shares the table of mounts, so that the workers use sshfs too."""
    workers_on_slow_files(stage)
