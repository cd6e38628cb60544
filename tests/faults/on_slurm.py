"""Scenarios that need a Slurm of their own, or root."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from testbeds import Testbed
from tests.faults.anywhere import ALONE, CANCELLED, CANCELLED_EARLY, SUCCEEDS, kill_family
from tests.faults.clients import REFUSED
from tests.faults.oracle import Ending
from tests.faults.stage import steps

PREEMPTING = """PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=urgent Nodes=n[1-2] PriorityTier=10
SlurmdTimeout=40"""


def output(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def _pid(bed, daemon):
    return int((bed.folder / "run" / f"{daemon}.pid").read_text())


def _stop(stage, bed, daemon, number=signal.SIGTERM):
    os.kill(pid := _pid(bed, daemon), number)

    def gone():
        with contextlib.suppress(OSError):
            return not Path(f"/proc/{pid}/cmdline").read_text()
        return True

    stage.until(gone, f"the end of {daemon}")


def _ids(stage, label):
    return [job.native_id for job in stage.snapshots(label)]


def _shown(stage, ids, state, fault):
    """Count a fault for each of these jobs, once Slurm itself shows it in this state."""
    argv = "squeue", "-h", "-r", "-t", state, "-o", "%i"
    stage.until(lambda: set(ids) <= set(output(*argv).split()), f"the state {state}")
    for _ in ids:
        stage.strike(fault)


def controller_down(stage, bed):
    """The controller freezes during a submit. Then it is down for two minutes, while jobs end and come."""
    os.kill(_pid(bed, "slurmctld"), signal.SIGSTOP)
    try:
        stage.submit(label := stage.group(8, kinds=ALONE))
    finally:
        os.kill(_pid(bed, "slurmctld"), signal.SIGCONT)
    stage.strike("controller frozen during a submit")
    stage.wait(label)

    gate = stage.gate()
    running, doomed = (
        stage.group(20, gate=gate, kinds=ALONE),
        stage.group(2, gate=stage.gate(), endings=CANCELLED),
    )
    stage.submit(running, doomed)
    stage.started(running, doomed)
    stage.submit(stage.group(40))
    waiter = stage.start(steps("wait", stage.orders))
    _stop(stage, bed, "slurmctld")
    back = time.monotonic() + 120
    gate.open()
    stage.submit(stage.group(20), stage.group(200, pack=50))
    stage.do(f"cancel {doomed}")
    time.sleep(max(0, back - time.monotonic()))
    stage.strike("controller down for two minutes")
    bed.up()
    stage.finish(waiter)
    stage.wait()


def _without_accounting(stage, fault):
    """Jobs end while no client looks, and the controller forgets them."""
    gate = stage.gate()
    outside = stage.group(3, gate=stage.gate(), endings=CANCELLED)
    ending = stage.group(10, gate=gate, kinds=ALONE)
    stage.submit(outside, ending)
    stage.started(outside, ending)
    output("scancel", *_ids(stage, outside))
    stage.arm("sbatch", "kill-after")
    stage.finish(stage.start([f"submit {stage.group(10, kinds=ALONE)}"]), allowed=(-9,))
    gate.open()
    stage.until(lambda: not output("squeue", "-h", "-t", "all"), "an empty controller")
    if subprocess.run(["sacct"], capture_output=True).returncode:
        stage.strike(fault)
    stage.submit(stage.group(30))
    stage.wait()


def accounting_down(stage, bed):
    """slurmdbd is stopped."""
    _stop(stage, bed, "slurmdbd")
    _without_accounting(stage, "accounting down")


def accounting_off(stage, bed):
    """The cluster has no accounting."""
    _without_accounting(stage, "accounting off")


def evictions(stage, bed):
    """Slurm requeues jobs, preempts others, and loses a node with all that runs on it."""
    gate, never = stage.gate(), stage.gate()
    once = stage.group(3, gate=gate, endings=[Ending("preempted")], hosts=["n1"])
    again = stage.group(3, gate=gate, endings=[Ending("succeeded", 2, 0)], hosts=["n1"], restartable=True)
    preempted = stage.group(4, gate=never, endings=[Ending("preempted")], hosts=["n2"])
    stage.submit(once, again, preempted)
    stage.started(once, again, preempted)
    waiter = stage.start(steps("wait", stage.orders))

    ids = _ids(stage, once) + _ids(stage, again)
    for id in ids:
        output("scontrol", "update", f"JobId={id}", "Requeue=1")
        output("scontrol", "requeue", id)
    _shown(stage, ids, "PENDING", "job requeued")
    gate.open()

    ids = _ids(stage, preempted)
    output("sbatch", "-p", "urgent", "-w", "n2", "-c", "16", "-o", os.devnull, "--wrap", "true")
    _shown(stage, ids, "PREEMPTED", "job preempted")

    lost = stage.group(4, gate=never, endings=[Ending("node_failure")], hosts=["n2"])
    stage.submit(lost)
    stage.started(lost)
    ids = _ids(stage, lost)
    _stop(stage, bed, "n2", signal.SIGKILL)
    for order in stage.orders[lost]:
        kill_family(stage.lines(order)[0].pid, 3)  # from its slurmstepd down
    stage.submit(stage.group(10, hosts=["n1"]))
    _shown(stage, ids[:1], "NODE_FAIL", "node lost")
    bed.up()
    stage.finish(waiter)
    stage.wait()


def ids_start_again(stage, bed):
    """The controller loses its state. A stranger's jobs and new ones of ours get the old ids."""
    forgotten = stage.group(3, endings=[Ending("lost", 0), Ending("cancelled", 0)], queue="closed")
    cancelled = stage.group(3, endings=[Ending("cancelled", 0)], queue="closed")
    gate = stage.gate()
    unseen = stage.group(6, gate=gate, kinds=ALONE)
    stage.submit(forgotten, cancelled, unseen)
    stage.started(unseen)
    old = {id.partition("_")[0] for label in stage.orders for id in _ids(stage, label)}
    gate.open()
    stage.until(lambda: not output("squeue", "-h", "-p", "main"), "the end of the first jobs")
    _stop(stage, bed, "slurmctld")
    for file in (bed.folder / "state").glob("job_state*"):
        file.unlink()
    bed.up()
    argv = "sbatch", "--parsable", "-p", "closed", "-a", "0-2", "-o", os.devnull, "--wrap", "true"
    strangers = [output(*argv).strip() for _ in range(2)]
    if set(strangers) <= old:
        stage.strike("job ids start again")
    stage.do(f"cancel {cancelled}")
    stage.submit(stage.group(20))
    stage.wait()
    if len(output("squeue", "-h", "-r", "-p", "closed").splitlines()) != 6:
        stage.complaints.append("a stranger's job was cancelled")
    output("scancel", *strangers)


def two_sites(stage, bed):
    """Two clusters give out the same ids, and their clients share one journal and one spool."""
    with Testbed("slurm", ACCOUNTING="0", EXTRA_CONF="ClusterName=other"):
        sites = {"other": {"SLURM_CONF": os.environ["SLURM_CONF"]}}
        sites["testbed"] = {"SLURM_CONF": str(bed.folder / "etc/slurm.conf")}
        gate, homes, clients = stage.gate(), {}, []
        for name, env in sites.items():
            doomed = stage.group(2, gate=gate, endings=CANCELLED_EARLY)
            labels = [stage.group(4, gate=gate, kinds=ALONE), stage.group(30), stage.group(200, pack=50)]
            homes |= dict.fromkeys(labels, name)
            stage.submit(doomed, *labels, env=env)
            stage.do(f"cancel {doomed}", f"wait {doomed}", env=env)
        clients = [stage.start(steps("wait", stage.orders), env=env) for env in sites.values()]
        time.sleep(16)
        gate.open()
        stage.finish(*clients)
    stage.strike("two sites on one home")
    for label, name in homes.items():
        if strays := [o.name for o in stage.orders[label] if any(r.cluster != name for r in stage.lines(o))]:
            stage.complaints.append(f"{strays} ran on the wrong cluster")


def cancelled_from_outside(stage):
    """scancel meets jobs, alone and in the middle of a pack, that exit with 0 once their child is killed."""
    gate = stage.gate()

    def stall(orders):
        for order in orders[1::3]:
            order.command = order.command.replace("exit 0", f"flock -s {gate.path} true & wait")
            order.endings = CANCELLED

    for pack in (3, None) * (1 if stage.quick else 4):
        stage.submit(label := stage.group(12, pack=pack, endings=SUCCEEDS, edit=stall))
        stalled = stage.orders[label][1::3]
        stage.until(lambda stalled=stalled: all(map(stage.lines, stalled)), "their start")
        output("scancel", *_ids(stage, label)[1::3])
        stage.wait(label)
        for _ in stalled:
            stage.strike(f"{'pack' if pack else 'job'} cancelled from outside")


def hanging_submit(stage):
    """sbatch hangs after the job was accepted, until its time runs out."""
    stage.arm("sbatch", "hang")
    stage.submit(stage.group(10))
    stage.wait()


def node_clock(stage):
    """The job's script has a clock that is an hour off."""
    for offset in (3600, -3600):
        stage.stand("sbatch", "node-clock", f"{offset:+}")
        labels = stage.group(10, time="10m"), stage.group(40, pack=20, time="1m")
        stage.submit(*labels)
        stage.wait()
        ended = [job.info.ended.timestamp() for job in stage.snapshots(labels[0]) if job.info.ended]
        if abs(max(ended) - time.time() - offset) < 900:
            stage.strike("node's clock off by an hour")


def late_records(stage):
    """The client sees each record 30 s after the job's end, or a part at once and the rest then."""
    stage.configure(grace="60s")
    stage.arm("sbatch", "node-view")
    stage.submit(label := stage.group(12, kinds=ALONE))
    waiter = stage.start([f"wait {label}"])
    (real,) = (stage.folder / "views").glob("*.real")
    due, delivered = {}, set()

    def relay():
        for claim in real.with_suffix("").glob("[0-9]*"):
            if claim.name in delivered or not (text := claim.read_bytes()).endswith(b" .\n"):
                continue
            half = int(claim.name) % 2
            if claim.name not in due:
                due[claim.name] = time.monotonic() + 30
                if half:
                    (real / claim.name).write_bytes(text[: -stage.random.randrange(1, 40)])
            elif time.monotonic() >= due[claim.name]:
                with open(real / claim.name, "ab") as file:
                    file.write(text[file.tell() :])
                delivered.add(claim.name)
                stage.strike("record half written for 30 s" if half else "record 30 s late")
        return len(delivered) == 12

    stage.until(relay, "every record")
    stage.finish(waiter)


def deleted_spool(stage):
    """The spool goes while jobs run and wait. Without a record there is no success, and no second run."""
    stage.submit(stage.group(10))
    stage.wait()
    gate = stage.gate()
    running = stage.group(4, gate=gate, endings=[Ending("lost")])
    waiting = stage.group(4, endings=[Ending("lost", 0)], native={"slurm": ["--hold"]})
    stage.submit(running, waiting)
    stage.started(running)
    shutil.rmtree(stage.folder / "spool")
    stage.strike("spool deleted")
    output("scontrol", "release", ",".join(_ids(stage, waiting)))
    gate.open()
    stage.submit(stage.group(10))
    stage.wait()


@contextlib.contextmanager
def _full(folder, of):
    """Take all of a small file system's blocks, or all of its inodes, as a quota on files does."""
    (ballast := folder / "ballast").mkdir()
    with contextlib.suppress(OSError):
        for number in range(10**5):
            (ballast / str(number)).write_bytes(bytes(1 << 20 if of == "blocks" else 0))
    try:
        yield
    finally:
        shutil.rmtree(ballast)


def full_disks(stage):
    """The spool fills up, and then the journal's folder, under jobs that run, start and are submitted."""
    for name, of in [("spool", "blocks"), ("spool", "inodes"), ("state", "blocks")]:
        gate = stage.gate()
        running = stage.group(6, gate=gate, kinds=ALONE)
        # A job that cannot write its claim, or open its streams, does not run, and says so.
        unlucky = [Ending("failed", 0)] if name == "spool" else SUCCEEDS
        starting = stage.group(4, endings=unlucky, native={"slurm": ["--hold"]})
        stage.submit(running, starting)
        stage.started(running)
        held, refused = _ids(stage, starting), stage.group(10)
        with _full(stage.folder / name, of):
            stage.finish(client := stage.start([f"submit {refused}"]), allowed=(0, REFUSED))
            if client.exitcode == REFUSED:
                stage.strike(f"{'journal' if name == 'state' else name} out of {of}")
            waiter = stage.start(steps("wait", [running, starting]))
            output("scontrol", "release", ",".join(held))
            gate.open()
            stage.until(lambda: not output("squeue", "-h"), "the end of the jobs")
            stage.finish(waiter, allowed=(0, REFUSED))
        stage.submit(refused)
        stage.wait()
