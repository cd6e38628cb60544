"""Scenarios that need no power over the scheduler."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import psutil
from tests.faults.oracle import Ending
from tests.faults.stage import COMMANDS, steps

SUCCEEDS = [Ending("succeeded", 1, 0)]
CANCELLED = [Ending("cancelled", 1)]
CANCELLED_EARLY = [Ending("cancelled", 0), *CANCELLED]
ALONE = {"succeeds": 5, "fails": 3, "killed": 2}
# Groups in the long run, jobs in a packed one, and jobs in any other.
SIZES = {"slurm": (24, 60, 28), "local": (24, 120, 70), "sge": (6, 60, 6), "htcondor": (6, 60, 6)}


def _group(stage, number):
    _, packed, single = (0, 40, 5) if stage.quick else SIZES[stage.backend]
    return stage.group(packed, pack=packed // 4) if number % 2 else stage.group(single)


def random_kills(stage):
    """Clients get SIGKILL at random moments of submitting and waiting."""
    for number in range(4 if stage.quick else SIZES[stage.backend][0]):
        label = _group(stage, number)
        for _ in range(3):
            client = stage.start([f"submit {label}", f"wait {label}"])
            client.join(10 ** stage.random.uniform(-1.7, 0.3))
            client.kill()
            stage.finish(client, allowed=(0, -9))
            if client.exitcode:
                stage.strike("client killed at a random moment")
        stage.submit(label)
    stage.wait()


def lost_answers(stage):
    """Each way in which a submit and its answer can part."""
    submit = COMMANDS[stage.backend][0]
    kinds = ["kill-before", "kill-after", "kill-early", "cut", "cut-failing", "banner", "farewell"]
    if stage.backend == "slurm":
        kinds.append("time-out")
        stage.submit(stage.group(12, endings=SUCCEEDS))  # so that an id has digits to lose
    gate = stage.gate()
    for kind in kinds * (1 if stage.quick or stage.backend != "slurm" else 4):
        stage.arm(submit, kind)
        # One that outlasts the grace period shows whether the client has the right id.
        label = stage.group(2, gate=gate, kinds=ALONE) if "kill" not in kind else stage.group(6)
        stage.submit(label)
        waiter = stage.start([f"wait {label}"])
        stage.until(lambda: not stage.armed(submit), "a submit")
        time.sleep(stage.random.random())
        waiter.kill()
    _outlast_grace(stage)
    gate.open()
    stage.wait()


def _outlast_grace(stage):
    client = stage.start(*([step] for step in steps("wait", list(stage.orders)[-1:])))
    time.sleep(16)
    client.kill()


def bad_answers(stage):
    """Queries and cancels that hang, print a banner, are cut off, or cost the client its life."""
    _, queue, history, cancel = COMMANDS[stage.backend]
    gate = stage.gate()
    running = stage.group(4, gate=gate, kinds=ALONE)
    stage.submit(running)
    stage.started(running)
    for kind in ["cut"] if stage.quick else ["cut", "cut-failing", "banner"]:
        stage.stand(queue, kind, 9)
        _outlast_grace(stage)
    stage.stand(queue, "none")
    kinds = ["cut", "cut-failing", "banner", "farewell", "kill-asking"]
    rounds = 1 if stage.quick else 5 if stage.backend == "slurm" else 2
    for number in range(rounds):
        doomed = stage.group(2, gate=gate, endings=CANCELLED)
        stage.submit(doomed)
        stage.started(doomed, attended=True)
        for kind in stage.random.sample(kinds, len(kinds)) + ["hang"] * (number == 0):
            stage.arm(queue, kind)
        stage.arm(history, stage.random.choice(kinds))
        stage.arm(cancel, ["kill-asking", "banner", "hang"][number % 3])
        stage.submit(label := stage.group(6, kinds=ALONE))
        stage.do(f"cancel {doomed}", f"wait {doomed}", f"wait {label}")
    gate.open()
    stage.wait()


def banners(stage):
    """Every command prints a banner, always, as under a site's wrappers."""
    for command in COMMANDS[stage.backend]:
        stage.stand(command, "banner")
    doomed = stage.group(2, gate=stage.gate(), endings=CANCELLED)
    stage.submit(doomed, stage.group(10, kinds=ALONE), stage.group(2, kinds={"killed": 1}))
    stage.started(doomed)
    stage.do(f"cancel {doomed}")
    stage.wait()


def crowd(stage):
    """Eight processes, and eight threads of a ninth, submit, wait and cancel on one journal."""
    gate = stage.gate()

    def script(number):
        own, doomed = _group(stage, number), stage.group(2, gate=gate, endings=CANCELLED_EARLY)
        return [f"submit {own}", f"submit {doomed}", f"cancel {doomed}", f"wait {own}", f"wait {doomed}"]

    processes = [stage.start(script(number)) for number in range(8)]
    stage.finish(*processes, stage.start(*map(script, range(8))))
    stage.strike("eight processes and eight threads on one journal")


def _kill_holder(stage, pattern, mark):
    """Kill the process whose pid is in this lock file, if it is alive and belongs to this stage."""
    for file in (stage.folder / "state").glob(pattern):
        with contextlib.suppress(OSError, ValueError):
            noted = json.loads(file.read_text())
            pid = noted["pid"] if isinstance(noted, dict) else noted
            holds = any(link.resolve() == file for link in Path(f"/proc/{pid}/fd").iterdir())
            if holds and mark in Path(f"/proc/{pid}/cmdline").read_text():
                os.kill(pid, signal.SIGKILL)
                return True
    return False


def keeper_killed(stage):
    """Only keepers send the jobs that max_queued holds back, and one after the other is killed."""
    stage.configure(max_queued=8)
    gate = stage.gate()
    stage.submit(stage.group(1, gate=gate, endings=SUCCEEDS, retries=1))  # keeps a keeper needed
    stage.submit(label := stage.group(20 if stage.quick else 100, kinds=ALONE))
    for _ in range(2 if stage.quick else 8):
        stage.do(f"detach {label}")
        time.sleep(stage.random.uniform(0, 3))
        for each in stage.keepers():
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
                stage.strike("keeper killed")
    stage.do(f"detach {label}")
    stage.started(label)
    gate.open()
    stage.wait()


def supervisor_killed(stage):
    """The local backend's supervisor is killed while jobs wait, start, run and end."""
    gate = stage.gate()
    stage.submit(stage.group(2, gate=gate, kinds=ALONE))
    waiters = []
    for number in range(4 if stage.quick else 20):
        label = _group(stage, number)
        waiters.append(stage.start([f"submit {label}", f"wait {label}"]))
        time.sleep(stage.random.uniform(0.05, 1.5))
        stage.until(lambda: _kill_holder(stage, "local/*/lock", "anybatch_local") or _poke(stage), "a kill")
        stage.strike("local supervisor killed")
        if len(waiters) > 2:
            stage.finish(waiters.pop(0))
    gate.open()
    stage.finish(*waiters)
    stage.wait()


def _poke(stage):
    stage.snapshots(next(iter(stage.orders)))


def wrong_clock(stage):
    """Clients whose clock is an hour off, from the start or from one moment to the next."""
    file = stage.folder / "clock"
    env = {"FAULTS_CLOCK": str(file)}

    def set_clock(seconds):
        (draft := stage.folder / "draft").write_text(f"{seconds:+}\n")
        draft.rename(file)

    for offset in (3600, -3600):
        set_clock(offset)
        gate = stage.gate()
        labels = [stage.group(3, gate=gate, kinds={"killed": 1}, inherit_env=False)]
        labels.append(stage.group(12, inherit_env=False))
        stage.submit(*labels, env=env)
        if abs(stage.snapshots(labels[0])[0].submitted.timestamp() - time.time() - offset) < 900:
            stage.strike("client's clock off by an hour")
        stage.started(labels[0])
        both = [stage.start(steps("wait", labels), env=env), stage.start(steps("wait", labels))]
        time.sleep(5)
        gate.open()
        stage.finish(*both)

        # Killed with its script, a job logs no event: only a query shows its end.
        label = stage.group(1, gate=stage.gate(), endings=[Ending("failed")], inherit_env=False)
        stage.submit(label)
        stage.started(label)
        waiter = stage.start([f"wait {label}"], env=env)
        time.sleep(8)
        set_clock(0)
        time.sleep(3)
        kill_family(stage.lines(stage.orders[label][0])[0].pid, 2)
        stage.finish(waiter)
        stage.strike("client's clock jumps by an hour")


def kill_family(pid, generations):
    """Kill the ancestor of a job's command that many generations up, and then all that descends from it."""
    ancestor = psutil.Process(pid).parents()[generations - 1]
    for member in [ancestor, *ancestor.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
