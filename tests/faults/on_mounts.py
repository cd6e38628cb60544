"""Scenarios on FUSE file systems. Each has its own table of mounts.

On sshfs each request is delayed by 2 ms, and listings, attributes and missing names are cached for 20 s (3 s
in CI). `grace` is three times as long. The local backend's own queue stays on a disk, since sshfs cannot hold
a Unix socket.
"""

import contextlib
import os
import sqlite3
import time

from tests.faults import mounts
from tests.faults.anywhere import CANCELLED, CANCELLED_EARLY, SUCCEEDS
from tests.faults.clients import REFUSED
from tests.faults.on_slurm import output
from tests.faults.users import MAX_QUEUED, await_progress, campaign, rounds

MOST_SUBMITS = 3  # of one job


def _check_journal(stage, folder):
    with contextlib.closing(sqlite3.connect(folder / "journal.sqlite", timeout=120)) as connection:
        try:
            (result,) = connection.execute("PRAGMA integrity_check").fetchone()
        except sqlite3.DatabaseError as error:
            result = error
    if result != "ok":
        stage.complaints.append(f"the journal is damaged: {result}")


def locks_do_not_hold(stage):
    """Two mounts of the state folder have locks of their own, as two hosts have on AFS."""
    stage.configure(max_queued=MAX_QUEUED)
    (queue := stage.folder / "state/local").mkdir(0o700)
    hosts = []
    for name in ("one", "two"):
        (view := stage.folder / name).mkdir()
        stage.exits.enter_context(mounts.bindfs(stage.folder / "state", view))
        mounts.bind(queue, view / "local")  # so that both reach one scheduler
        hosts.append(lambda view=view: os.environ.update(ANYBATCH_STATE_DIR=str(view)))

    def wait_on_both(label, pause):
        clients = []
        for host in stage.random.sample(hosts, 2):
            clients.append(stage.start([f"wait {label}"], prepare=host))
            time.sleep(pause)
        stage.finish(*clients, allowed=(0, REFUSED))
        if all(client.exitcode for client in clients):
            stage.complaints.append("both hosts were refused")
        stage.strike("two hosts whose locks do not reach each other")

    for number in rounds(stage, 6):
        stage.do(f"submit {(label := campaign(stage, number))}", prepare=hosts[0])
        wait_on_both(label, stage.random.random() * (number % 2))

    if stage.backend == "slurm":
        stage.arm("sbatch", "kill-before")
        label = stage.group(1, endings=SUCCEEDS)
        stage.finish(stage.start([f"submit {label}"], prepare=hosts[0]), allowed=(-9,))
        stage.stand("sbatch", "slow", 3)
        wait_on_both(label, 0)
        if (submits := len((stage.folder / "slow-calls").read_text().splitlines())) > MOST_SUBMITS:
            stage.complaints.append(f"one job took {submits} submits")
    _check_journal(stage, stage.folder / "state")


def _cache_seconds(stage):
    return 3 if stage.quick else 20  # the latter is the default of sshfs


def _mount_sshfs(stage):
    """Hide the journal and the spool beneath sshfs mounts of themselves."""
    (stage.folder / "server").mkdir()
    (stage.folder / "state/local").mkdir(0o700)
    server = stage.exits.enter_context(mounts.sshd(stage.folder / "server"))
    for name in ("state", "spool"):
        (real := stage.folder / "server" / name).mkdir()
        mounts.bind(stage.folder / name, real)
        stage.exits.enter_context(mounts.sshfs(server, real, stage.folder / name, _cache_seconds(stage)))
    # The local queue needs a Unix socket, which sshfs cannot hold.
    mounts.bind(stage.folder / "server/state/local", stage.folder / "state/local")


def _see_delay(stage):
    """Count the fault if a line that is written on the server is not seen at once."""
    (real := stage.folder / "server/spool/probe").touch()
    (seen := stage.folder / "spool/probe").stat()
    real.write_text("news")
    if not seen.stat().st_size:
        stage.strike("journal and spool on sshfs, with delayed visibility")
    real.unlink()


def _cancel_pack_with_stale_record(stage):
    """The client has seen a pack's first job run. That succeeds, and scancel meets the second at once."""
    first, never = stage.gate(), stage.gate()

    def stall(orders):
        for order, gate in zip(orders, (first, never), strict=False):
            order.command = order.command.replace("exit 0", f"flock -s {gate.path} true")
        orders[1].endings = CANCELLED

    stage.submit(label := stage.group(3, pack=3, endings=SUCCEEDS, edit=stall))
    stage.until(lambda: stage.snapshots(label)[0].started, "the first job's start")
    native_id = stage.snapshots(label)[0].native_id
    first.open()
    stage.until(lambda: stage.lines(stage.orders[label][1]), "the second job's start")
    output("scancel", native_id)
    stage.wait(label)
    stage.strike("pack cancelled from outside")


def use_sshfs(stage, **scheduler):
    _mount_sshfs(stage)
    _see_delay(stage)
    stage.configure(grace=f"{3 * _cache_seconds(stage)}s", **scheduler)


def slow_files(stage):
    """The journal and spool are on sshfs. Slurm's nodes use the real folder, and local jobs the mount."""
    use_sshfs(stage, max_queued=2 * MAX_QUEUED)
    gate = stage.gate()
    running = stage.group(2, gate=gate, endings=CANCELLED)
    stage.submit(running)
    stage.started(running)
    stage.do(f"cancel {running}")  # whose claims it may not see yet
    if stage.backend == "slurm":
        stage.wait(running)
        _cancel_pack_with_stale_record(stage)
    for number in rounds(stage, 2, quick=1):
        label, doomed = campaign(stage, number), stage.group(2, gate=gate, endings=CANCELLED_EARLY)
        if stage.backend == "slurm":
            stage.arm("sbatch", "kill-after")
        stage.submit(label, doomed)
        waiter = stage.start([f"wait {label}"])
        stage.do(f"cancel {doomed}")
        await_progress(stage, label)
        waiter.kill()
        stage.wait()
    _check_journal(stage, stage.folder / "state")


def slow_files_everywhere(stage):
    """The same on a cluster that shares the table of mounts, so that its nodes use sshfs too."""
    slow_files(stage)
