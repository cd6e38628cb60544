"""One scenario's home: its journal, spool, shims and clients, and the tally at its end."""

import contextlib
import fcntl
import itertools
import json
import multiprocessing
import os
import random
import shutil
import sys
import time
from collections import Counter, defaultdict
from dataclasses import asdict, replace
from pathlib import Path

import psutil
from tests.faults import clients, oracle, workload

from anybatch import Client

COMMANDS = {
    "slurm": ("sbatch", "squeue", "sacct", "scancel"),
    "sge": ("qsub", "qstat", "qacct", "qdel"),
    "htcondor": ("condor_submit", "condor_q", "condor_history", "condor_rm"),
    "local": (),
}
FORK = multiprocessing.get_context("fork")


class Stuck(Exception):
    """Something that a scenario waits for did not come in time."""


class Gate:
    """Commands wait at it until it is opened."""

    def __init__(self, path):
        self.path = path
        self._file = path.open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def open(self):
        fcntl.flock(self._file, fcntl.LOCK_UN)


class Stage:
    """It points this process's environment at its folder, so a process holds one stage."""

    def __init__(self, folder, backend, seed, *, quick, seconds):
        self.folder, self.backend, self.quick = Path(folder), backend, quick
        self.random = random.Random(seed)
        self.orders, self.complaints, self.packed = {}, [], 0
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._numbers = itertools.count(1)
        self._clients, self._gates = [], []
        self.exits = contextlib.ExitStack()  # for what must outlast the tally, such as mounts
        for name in ("runs", "groups", "shims", "standing", "taken", "views", "clients", "state", "spool"):
            (self.folder / name).mkdir(parents=True)
        for name in ("strikes", "told", "reports", "cleaned", "slow-calls"):
            (self.folder / name).touch()
        shim = shutil.copy(Path(__file__).with_name("shim.sh"), self.folder)
        for name in COMMANDS[backend]:
            (self.folder / "armed" / name).mkdir(parents=True)
            (self.folder / "shims" / name).symlink_to(shim)
        for name in [name for name in os.environ if name.startswith("ANYBATCH_")]:
            del os.environ[name]
        os.environ["XDG_CONFIG_HOME"] = str(self.folder)
        os.environ["ANYBATCH_CONFIG"] = str(self.folder / "config.toml")
        self.configure()
        _ = Client(backend)  # loads the plugin, so that forked clients are at work at once

    def configure(self, file="config.toml", more=(), **scheduler):
        """Queries come 30 times as often as by default, so that faults meet many of them."""
        values = {"backend": self.backend, "state_dir": "state", "spool_dir": "spool", **dict(more)}
        if self.backend == "local":
            values["backends.local.cpus"] = 8
        else:
            scheduler = {"poll_interval": "2s", "grace": "10s", "command_timeout": "20s"} | scheduler
        values |= {f"scheduler.{key}": value for key, value in scheduler.items()}
        values |= {
            f"scheduler.commands.{name}.path": f"{self.folder}/shims/{name}"
            for name in COMMANDS[self.backend]
        }
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in values.items())
        (self.folder / file).write_text("".join(lines))

    def until(self, condition, what):
        while not (result := condition()):
            if time.monotonic() > self._deadline:
                raise Stuck(f"{what} did not come within {self._seconds} s of the start")
            time.sleep(0.2)
        return result

    def gate(self):
        self._gates.append(Gate(self.folder / f"gate{next(self._numbers)}"))
        return self._gates[-1]

    def group(self, count, *, pack=None, gate=None, endings=None, edit=None, options=(), **fields):
        """Plan a group of jobs, and return its label. With `endings` they are plain commands."""
        label = f"g{next(self._numbers)}"
        if endings:
            fields["kinds"] = {"succeeds": 1}
        made = workload.orders(self.random, self.folder, label, count, gate=gate and gate.path, **fields)
        for order in made:
            order.endings = endings or order.endings
        if edit:
            edit(made)
        self.orders[label] = made
        self.packed += count if pack or options else 0
        plan = {"orders": list(map(asdict, made)), "options": {"pack": pack, **dict(options)}}
        (self.folder / "groups" / label).write_text(json.dumps(plan))
        return label

    def lines(self, order):
        """A `Run` for each line that the job's command has written."""
        return workload.runs(self.folder, order.name)

    def mark(self, labels, **facts):
        """Tell the oracle what has been done to these groups."""
        for label in labels:
            for order in self.orders[label]:
                vars(order).update(facts)

    def keepers(self):
        """This stage's, by the table of processes."""
        found = []
        for process in psutil.process_iter(["cmdline"]):
            if "--keeper" in (process.info["cmdline"] or ()):
                with contextlib.suppress(psutil.Error):
                    if process.environ().get("XDG_CONFIG_HOME") == str(self.folder):
                        found.append(process)
        return found

    def started(self, *labels, attended=False):
        """Wait for their commands to start. Jobs submitted just after a failed call need to be `attended`."""
        orders = [order for label in labels for order in self.orders[label]]
        waiter = attended and self.start(steps("wait", labels))
        self.until(lambda: all(map(self.lines, orders)), f"the start of {' '.join(labels)}")
        if waiter:
            waiter.kill()

    def snapshots(self, label):
        """What the journal says. This takes a step of the loop, as any client does."""
        client = Client()
        return list(client.snapshots(client.jobs(label=label)))

    def _fault(self, kind, number):
        return f"{kind} {next(self._numbers)} {number or self.random.randrange(10**6)}\n"

    def arm(self, command, kind, number=None):
        """The next call of the command meets this fault."""
        (draft := self.folder / "draft").write_text(self._fault(kind, number))
        draft.rename(self.folder / "armed" / command / f"{next(self._numbers):06}")

    def armed(self, command):
        return any((self.folder / "armed" / command).iterdir())

    def stand(self, command, kind, number=None):
        """Every call meets this fault from now on, which counts as one. "none" ends that."""
        (draft := self.folder / "draft").write_text(self._fault(kind, number))
        draft.rename(self.folder / "standing" / command)

    def strike(self, kind):
        """Count a fault whose effect the scenario has seen."""
        with open(self.folder / "strikes", "a") as file:
            file.write(f"{next(self._numbers)} {kind}\n")

    def strikes(self):
        lines = set((self.folder / "strikes").read_text().splitlines())
        return Counter(line.partition(" ")[2] for line in lines)

    def start(self, *scripts, env=None, prepare=None):
        """Start a client process, with a thread for each script. It calls `prepare` first."""

        def main():
            os.setpgid(0, 0)  # as a shell does, or the kernel could discard TSTP
            if prepare:
                prepare()
            os.dup2(os.open(self.folder / "clients.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
            if env:
                arguments = ["-m", clients.__name__, json.dumps([str(self.folder), scripts])]
                os.execve(sys.executable, [sys.executable, *arguments], os.environ | env)
            sys.exit(clients.act(self.folder, scripts))

        self._clients.append(process := FORK.Process(target=main))
        process.start()
        return process

    def finish(self, *processes, allowed=(0,)):
        for process in processes:
            process.join(max(0, self._deadline - time.monotonic()))
            if process.exitcode is None:
                raise Stuck(f"a client did not return within {self._seconds} s of the start")
            if process.exitcode not in allowed:
                log = (self.folder / "clients.log").read_text()
                self.complaints.append(f"a client exited with {process.exitcode}: {log[-800:]}")

    def do(self, *steps, **how):
        """Take these steps to their end, with a new client whenever one is killed."""
        while True:
            self.finish(process := self.start(steps, **how), allowed=(0, -9))
            if process.exitcode != -9:
                return

    def submit(self, *labels, env=None):
        self.do(*steps("submit", labels), env=env)

    def wait(self, *labels, env=None):
        self.do(*steps("wait", labels or self.orders), env=env)

    def close(self):
        for process in self._clients:
            process.kill()
            process.join()
        for keeper in self.keepers():
            with contextlib.suppress(psutil.NoSuchProcess):
                keeper.kill()
        for gate in self._gates:
            gate.open()

    def verdicts(self):
        """By name and id: those in the journal, and those that were written down before `clean` came."""
        found = defaultdict(dict)
        for name, id, _, verdict in self._reports():
            found[name][id] = verdict
        client = Client()
        for job in client.snapshots(client.jobs()):
            found[job.key][job.id] = clients.verdict_of(job)
        return found

    def _reports(self):
        lines = map(json.loads, (self.folder / "reports").read_text().splitlines())
        return [(name, id, retried, oracle.Verdict(*verdict)) for name, id, retried, verdict in lines]

    def tally(self, found):
        told, retries = defaultdict(set), set()
        for line in (self.folder / "told").read_text().splitlines():
            id, _, state = line.partition(" ")
            told[id].add(state)
        for _, id, retried, verdict in self._reports():
            told[id].add(verdict.state)
            if retried:
                retries.add(id)
        orders = {order.name: order for order in itertools.chain(*self.orders.values())}
        problems, states = [], Counter()
        for order in orders.values():
            verdicts = found.get(order.name, {})
            states.update(verdict.state for verdict in verdicts.values())
            parent_lost = any(each.state != "succeeded" for each in found.get(order.parent, {}).values())
            for job, ids, runs in _jobs(order, verdicts, self.lines(order), retries):
                own = [verdicts[id] for id in ids if id in verdicts]
                seen = {state for id in ids for state in told[id]}
                if problem := oracle.judge(job, own, runs, seen, parent_lost=parent_lost):
                    attempts = [run.attempt for run in runs]
                    details = f"{order.name}: attempts {attempts}, {own}, told {seen}; right: {job.endings}"
                    problems.append(
                        (problem, f"{details} {job.context or ''} {runs[:1] if job.context else ''}")
                    )
        return {
            "jobs": len(orders) + len(retries),
            "unpacked": len(orders) - self.packed,
            "states": states,
            "faults": self.strikes(),
            "problems": problems,
            "complaints": self.complaints,
        }


def _jobs(order, verdicts, runs, retries):
    """The order's own job with its ids and runs, and then each new job that `retry` made of it."""
    ids = {*verdicts, *(run.id for run in runs)}
    yield order, ids - retries, [run for run in runs if run.id not in retries]
    endings = [ending for ending in order.endings if ending.state != "succeeded"]
    again = replace(order, endings=endings or [oracle.Ending("never retried", 0)])
    for id in ids & retries:
        yield again, {id}, [run for run in runs if run.id == id]


def steps(step, labels):
    return [f"{step} {label}" for label in labels]
