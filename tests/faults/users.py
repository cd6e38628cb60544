"""Scenarios in which the scheduler is well, and the user or the site does something to anybatch."""

import contextlib
import os
import shutil
import signal
import sqlite3
import time

import psutil
from tests.faults.anywhere import CANCELLED_EARLY, SUCCEEDS
from tests.faults.clients import REFUSED

MAX_QUEUED = 8
UNLUCKY = {"succeeds": 4, "fails": 3, "killed": 1, "retried": 1, "child": 4}


def rounds(stage, long, quick=2):
    return range(quick if stage.quick else long)


def campaign(stage, number, **fields):
    """A group of which `MAX_QUEUED` holds some back. Every third is packed."""
    count = 12 if stage.quick else 20
    return stage.group(2 * count, pack=2, **fields) if number % 3 == 1 else stage.group(count, **fields)


def await_progress(stage, label):
    """Until a random share of the group has started, and a moment more."""
    orders = [order for order in stage.orders[label] if order.endings[0].runs]
    goal = stage.random.randrange(len(orders))
    stage.until(lambda: sum(bool(stage.lines(order)) for order in orders) >= goal, f"progress of {label}")
    time.sleep(stage.random.uniform(0, 0.3))


def _open(path):
    return contextlib.closing(sqlite3.connect(path, timeout=120, isolation_level=None))


def _copy_database(source, target):
    """As the `.backup` and `.restore` of the sqlite3 command do."""
    with _open(source) as old, _open(target) as new:
        old.backup(new)


@contextlib.contextmanager
def _between_writes(stage):
    """SQLite itself promises nothing for a file that is replaced in the middle of a write."""
    with _open(journal := stage.folder / "state/journal.sqlite") as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield journal


def restored_journal(stage):
    """An older journal comes back, as a new file or in place, after a campaign or under its clients."""
    stage.configure(max_queued=MAX_QUEUED)
    journal, backup = stage.folder / "state/journal.sqlite", stage.folder / "backup.sqlite"
    for number in rounds(stage, 8):
        stage.submit(label := campaign(stage, number))
        _copy_database(journal, backup)
        gate, waiters = stage.gate(), []
        if number % 3 != 1:  # a group that the backup lacks, and whose keys the next one gets
            stage.mark([later := stage.group(2, gate=gate, kinds={"fails": 1})], forgotten=True)
            waiters.append(stage.start([f"submit {later}", f"wait {later}"]))
            stage.started(later)
        waiter = stage.start([f"detach {label}"] * (number % 3 == 2) + [f"wait {label}"])
        if number % 4:
            await_progress(stage, label)
        else:
            stage.finish(waiter)
        if number % 2 == number // 4:
            with _between_writes(stage):
                backup.rename(journal)
        else:
            _copy_database(backup, journal)
        stage.strike("journal restored" if waiter.exitcode == 0 else "journal restored under a client")
        stage.submit(successor := stage.group(2, endings=SUCCEEDS))
        gate.open()
        stage.wait(label, successor)
        stage.finish(waiter, *waiters, allowed=(0, REFUSED))


def deleted_journal(stage):
    """The journal goes under a client and a keeper. Its jobs run once at most, and new ones are well."""
    stage.configure(max_queued=MAX_QUEUED)
    for number in rounds(stage, 4, quick=1):
        stage.submit(label := campaign(stage, number))
        stage.do(f"detach {label}")
        waiter = stage.start([f"wait {label}"])
        await_progress(stage, label)
        with _between_writes(stage) as journal:
            journal.unlink()
        stage.mark(stage.orders, forgotten=True)
        stage.strike("journal deleted")
        # With no client, so that a keeper of the old journal would be in the way.
        stage.submit(label := campaign(stage, number))
        stage.do(f"detach {label}")
        _await_runs(stage, label)
        stage.wait(label)
        stage.finish(waiter, allowed=(0, REFUSED))


def _await_runs(stage, *labels):
    """Until each job has run as often as it should. No client is started for that."""
    orders = [order for label in labels for order in stage.orders[label]]
    stage.until(
        lambda: all(len(stage.lines(order)) >= order.endings[0].runs for order in orders),
        f"the runs of {' '.join(labels)}",
    )


def _purge(stage, *, whole):
    """A site's purge takes the files, and may leave the folders."""
    if whole:
        shutil.rmtree(stage.folder / "spool", ignore_errors=True)  # jobs write to it meanwhile
    for folder, _, names in os.walk(stage.folder / "spool"):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{folder}/{name}")
    stage.strike("spool deleted" if whole else "spool's files purged")


def purged_spool(stage):
    """The spool is purged after jobs have ended unseen, and in the middle of a campaign."""
    for number in rounds(stage, 6):
        whole, attended = number % 4 in (1, 2), number % 2
        stage.configure(**{"max_queued": MAX_QUEUED} if attended else {})
        kinds = UNLUCKY if attended else UNLUCKY | {"retried": 0}
        stage.submit(label := campaign(stage, number // 2, kinds=kinds))
        if attended:
            waiter = stage.start([f"wait {label}"])
            await_progress(stage, label)
        else:
            roots = [order for order in stage.orders[label] if not order.parent]
            stage.until(lambda roots=roots: all(map(stage.lines, roots)), "their start")
            time.sleep(stage.random.uniform(2, 5))  # for the children
        _purge(stage, whole=whole)
        stage.mark([label], purged=True)
        stage.submit(later := stage.group(4))
        stage.wait(label, later)
        if attended:
            stage.finish(waiter)


def clean_and_retry(stage):
    """`clean` runs all the time, and `retry` at random moments, while clients and a keeper work."""
    stage.configure(max_queued=2 * MAX_QUEUED)
    stage.submit(first := stage.group(1, endings=SUCCEEDS))
    stage.mark([first], cleaned=True)
    cleaner = stage.start(["clean enough"])
    for number in rounds(stage, 6):
        stage.submit(detached := stage.group(6, kinds=UNLUCKY))
        stage.mark([detached], cleaned=True)
        stage.do(f"detach {detached}")
        label = campaign(stage, number, kinds=UNLUCKY)
        clients = [stage.start([f"run {label}"])]
        for retried in (label, detached, label):
            await_progress(stage, retried)
            clients.append(stage.start([f"retry {retried}"]))
            stage.strike("retry at a random moment")
        stage.finish(*clients)
        _await_runs(stage, detached)
    (stage.folder / "enough").touch()
    stage.finish(cleaner)
    stage.wait()
    for _ in (stage.folder / "cleaned").read_text().splitlines():
        stage.strike("clean at a random moment")


def _stop(stage, pid, number):
    """Returns whether the process has stopped, and not ended."""
    settled = psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE
    try:
        process = psutil.Process(pid)

        def signalled():  # each time, since another client may resume it for a moment
            process.send_signal(number)
            time.sleep(0.02)
            return (status := process.status()) in settled and status

        return stage.until(signalled, "a stop") == psutil.STATUS_STOPPED
    except psutil.NoSuchProcess:
        return False


def _work_beside(stage, *labels):
    """Another client submits, cancels and waits, also for the groups of the stopped one."""
    own, doomed = stage.group(4), stage.group(2, gate=stage.gate(), endings=CANCELLED_EARLY)
    stage.do(f"submit {own}", f"submit {doomed}", f"cancel {doomed}")
    stage.wait(own, doomed, *labels)


def stopped_clients(stage):
    """Clients get STOP or TSTP at random moments, and go on only once others have done all their work."""
    stage.configure(max_queued=MAX_QUEUED)
    for number in rounds(stage, 3, quick=1):
        stopped = {}
        for kind in (
            ["stop-after", "stop-early"][stage.quick :] if stage.backend == "slurm" and not number else []
        ):
            stage.arm("sbatch", kind)
            label = stage.group(2, endings=SUCCEEDS)
            client = stopped[label] = stage.start([f"submit {label}", f"wait {label}"])
            status = psutil.Process(client.pid).status
            stage.until(lambda status=status: status() == psutil.STATUS_STOPPED, "a stop in a submit")
        for stop in [signal.SIGTSTP, signal.SIGSTOP] * (1 if stage.quick else 3):
            while True:
                label = stage.group(6)
                client = stopped[label] = stage.start([f"submit {label}", f"wait {label}"])
                time.sleep(10 ** stage.random.uniform(-1.7, 0))
                if _stop(stage, client.pid, stop):
                    break
            stage.strike(f"client stopped by {stop.name[3:]} at a random moment")
        _work_beside(stage, *stopped)
        for client in stopped.values():
            if client.is_alive():
                os.kill(client.pid, signal.SIGCONT)
        stage.finish(*stopped.values())


def stopped_keepers(stage):
    """Only keepers send what `max_queued` holds back. Each is stopped, and at last they all go on."""
    stage.configure(max_queued=MAX_QUEUED)
    gate, stopped = stage.gate(), set()
    stage.submit(stage.group(1, gate=gate, endings=SUCCEEDS, retries=1))  # keeps a keeper needed
    for number in rounds(stage, 6):
        stage.submit(label := campaign(stage, number))
        stage.do(f"detach {label}")
        await_progress(stage, label)
        # The kernel discards TSTP for a process that has no terminal's session.
        for keeper in set(stage.keepers()) - stopped:
            if _stop(stage, keeper.pid, signal.SIGSTOP):
                stopped.add(keeper)
                stage.strike("keeper stopped")
        stage.do(f"detach {label}")
        _await_runs(stage, label)
    _work_beside(stage)
    stage.submit(campaign(stage, 0))
    for keeper in stopped:
        with contextlib.suppress(psutil.NoSuchProcess):
            keeper.resume()
    gate.open()
    stage.wait()


def two_configurations(stage):
    """Two projects share a journal, and each one's keeper or client sends the other's jobs."""
    on_slurm = stage.backend == "slurm"

    def project(name, umask, unix_group, partition):
        flags = {"scheduler.commands.sbatch.extra_flags": [f"--partition={partition}"]} if on_slurm else {}
        stage.configure(f"{name}.toml", flags, max_queued=MAX_QUEUED)

        def prepare():
            os.environ.update(ANYBATCH_CONFIG=f"{stage.folder}/{name}.toml", FAULTS_PROJECT=name)
            os.umask(umask)
            os.setgid(unix_group)

        return prepare, f"{name} {umask:04o} {unix_group} {partition if on_slurm else ''}"

    own_group = os.getgid()
    other_group = own_group if os.geteuid() else own_group + 1
    projects = [project("a", 0o022, own_group, "main"), project("b", 0o077, other_group, "short")]
    for number in rounds(stage, 4):
        labels = []
        for prepare, context in projects:
            labels.append(campaign(stage, number, context=context, time="1m"))
            stage.do(f"submit {labels[-1]}", prepare=prepare)
        sender, _ = projects[number % 2]
        if number % 4 in (0, 3):
            stage.do(f"detach {labels[0]}", prepare=sender)
            _await_runs(stage, *labels)
        stage.do(*(f"wait {label}" for label in labels), prepare=sender)
        stage.strike("jobs sent by another project's client or keeper")
