"""`--workers`: runs the jobs of a file as commands on a few long jobs."""

import contextlib
import dataclasses
import itertools
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from anybatch import AnybatchError, Caption, Client, Job, JobSpec, SpecError, State
from anybatch_dask import WorkersFailedError
from anybatch_farm._graph.graph import Graph
from anybatch_farm._graph.task import Task
from anybatch_farm._run import history as _history
from anybatch_farm._run import plan as _plan
from anybatch_farm._run.options import Options
from anybatch_farm._run.results import End, Ends
from anybatch_farm._run.workers import records as _records
from anybatch_farm._run.workers.orders import Shape, nowhere
from anybatch_farm._run.workers.pool import Event, Pool

_MOMENT = 0.25  # seconds
_VERDICT_SECONDS = 90  # for the job of a vanished worker to end
_HOST_SECONDS = 60  # idle workers wait this long for a pending one that may land on a wanted host
_CAUSES = (State.TIMEOUT, State.OUT_OF_MEMORY, State.PREEMPTED)
_RETRY_ON = (*_CAUSES, State.FAILED, State.NODE_FAILURE)


def _retired(job: Job) -> bool:
    """Whether a worker that left by itself did so for its time limit."""
    info, limit = job.wait(), job.spec.time
    return bool(limit and info.started and info.ended and info.ended - info.started > limit / 2)


def _reworded(error: Exception) -> Exception:
    """The cluster's own advice is for Python."""
    if not isinstance(error, WorkersFailedError):
        return error
    how = f"ended as {error.info.state}: {error.info.reason}" if error.info else "lost its connection"
    return AnybatchError(
        f"the workers keep dying: fix the cause, and add --resume. If they cannot reach this machine, give "
        f"--listen or --interface.\nThe last one, {error.job_id}, {how}\n{error.log}"
    )


class Workers:
    """A `Runner`. Dask decides where a command runs; this decides when it is ready, and how it ended.

    Args:
        count: The number of worker jobs.
        slots: How many commands each runs at once.
        network: `host` and `interface`, for the cluster.
    """

    def __init__(
        self,
        client: Client,
        graph: Graph,
        options: Options,
        count: int,
        slots: int,
        network: Mapping[str, Any],
    ) -> None:
        if not client.capabilities.shared_filesystem:
            raise SpecError("--workers needs a shared file system: use --pack here")
        self._client, self._graph, self._options = client, graph, options
        self._count, self._slots, self._network = count, slots, network
        self._shape = Shape(client, graph.defaults, slots)
        self._stack = contextlib.ExitStack()
        self._pool: Pool | None = None
        self._waits: dict[Task, int] = {}  # every open job, with the number of its open parents
        self._children: dict[Task, list[Task]] = {}
        self._attempts: Counter[Task] = Counter()
        self._ready: list[Task] = []
        self._tickets = itertools.count()
        self._out: dict[str, Task] = {}
        self._orphans: dict[str, tuple[dict[str, Any], float]] = {}
        self._ends: Ends = []
        self._noted: set[str] = set()
        self._progressed = self._cancelled = self._placed = False
        self._busy = time.monotonic()

    def _make_plan(self, history: _history.History) -> _plan.Plan:
        plan = _plan.make(self._client, self._graph, history, self._options, check=self._shape.admit)
        if plan.rejoined or plan.outdated or plan.awaited:
            raise SpecError("an earlier start has open jobs of their own: --resume it without --workers")
        commands = sum(spec.command is not None for spec in plan.new.values())
        self._count = min(self._count, -(-commands // self._slots))
        return plan

    def preview(self) -> tuple[_plan.Plan, str]:
        plan = self._make_plan(_history.read(self._client, self._graph, self._options, writable=False))
        worker = JobSpec(["dask", "worker"], **{"cpus": self._slots, **self._shape.fields(plan.new)})
        return plan, self._client.preview([worker] * self._count)

    def start(self) -> tuple[_plan.Plan, str]:
        with _history.starting(self._client, self._graph, self._options, self._stack) as history:
            plan = self._make_plan(history)
            for task, key in zip(plan.new, history.keys_for(plan.new), strict=True):
                task.key = f"{key}|{task.index}"  # which tells equal commands apart
        for task in plan.new:
            parents = [parent for parent in task.parents if parent in plan.new]
            self._waits[task] = len(parents)
            for parent in parents:
                self._children.setdefault(parent, []).append(task)
        self._ready = [task for task, count in self._waits.items() if not count]
        summary = str(plan)
        if self._count:
            lists = {hosts for task in plan.new if (hosts := self._shape.hosts(task))}
            self._placed = bool(lists)
            options = {**self._shape.fields(plan.new), **self._network}
            self._pool = pool = Pool(self._client, lists, self._slots, options)
            pool.cluster.scale(self._count)
            self._note_workers(pool)
            label, keys = self._options.label, ((task.key, task.tag) for task in plan.new if not task.hidden)
            self._run = _records.begin(self._client.folder(label), keys)
            self._stack.callback(_records.archive, self._run, self._client.folder(label, lasting=True))
            group = pool.cluster.jobs[0].id.partition(".")[0]
            summary = f"{group} on {self._client.backend}: {plan} (--workers {self._count})"
        return plan, summary

    def _note_workers(self, pool: Pool) -> None:
        """A barrier under the file's label shows them to a later start, and keeps `clean` away."""
        if new := [job.id for job in pool.cluster.jobs if job.id not in self._noted]:
            barrier = JobSpec(None, name="farm", after_any=new)
            self._client.submit_many([barrier], label=self._options.label, captions=[Caption(hidden=True)])
            self._noted.update(new)

    def collect(self) -> Ends:
        self._send()
        if (pool := self._pool) and self._waits:
            for event in pool.events(_MOMENT):
                self._take(event)
            self._note_workers(pool)
            self._bury(pool)
            if self._placed:
                self._check_hosts(pool)
            if not (self._ends or self._orphans):
                self._check_cluster(pool)
        ends, self._ends = self._ends, []
        return ends

    def _send(self) -> None:
        orders: dict[tuple[str, ...], list[dict[str, Any]]] = {}
        while ready := self._ready:
            self._ready = []
            for task in ready:
                if self._shape.specs[task].command is None:
                    self._settle(task, End.unrun(State.SUCCEEDED, None))
                    continue
                self._attempts[task] += 1
                order = self._shape.order(task, self._attempts[task], self._run)
                order["ticket"] = f"command-{next(self._tickets)}"
                self._out[order["ticket"]] = task
                orders.setdefault(self._shape.hosts(task), []).append(order)
        for hosts, batch in orders.items():
            assert self._pool
            self._pool.submit(batch, hosts)

    def _take(self, event: Event) -> None:
        self._progressed = True
        if event.kind == "orphaned":
            self._orphans[event.ticket] = {**event.record, "ended": time.time()}, time.monotonic()
        elif event.kind == "ended":
            self._finish(event.ticket, _records.end(self._run, event.record))
        else:
            self._finish(event.ticket, End.unrun(State.LOST, f"its worker failed: {event.record['reason']}"))

    def _bury(self, pool: Pool) -> None:
        """End the commands of vanished workers, once the workers' jobs tell why."""
        for ticket, (record, since) in list(self._orphans.items()):
            job = pool.cluster.job_of(record["worker"])
            status = job.status()
            if not (status.state.ended or self._cancelled or time.monotonic() - since > _VERDICT_SECONDS):
                continue
            del self._orphans[ticket]
            state, reason = State.NODE_FAILURE, f"its worker {job.id} vanished"
            if self._cancelled:
                state, reason = State.CANCELLED, "cancelled while it ran"
            elif status.state is State.SUCCEEDED and _retired(job):
                state, reason = State.TIMEOUT, f"its worker {job.id} reached its time limit"
            elif status.state.ended:
                state = status.state if status.state in _CAUSES else state
                reason = ": ".join(
                    filter(None, [f"its worker {job.id} ended as {status.state}", status.reason])
                )
            end = _records.end(self._run, {**record, "state": state, "code": None, "reason": reason})
            self._finish(
                ticket, dict(_records.successes(self._run, record["worker"])).get(record["key"], end)
            )

    def _check_hosts(self, pool: Pool) -> None:
        names, served = pool.present()
        if not names or pool.running or self._ends:
            self._busy = time.monotonic()
        coming = set(pool.cluster.workers) - names or len(names) < self._count
        if names and (not coming or time.monotonic() - self._busy > _HOST_SECONDS):
            for ticket, task in list(self._out.items()):
                if (hosts := self._shape.hosts(task)) and hosts not in served and pool.withdraw(ticket):
                    self._settle(self._out.pop(ticket), End.invalid(task, nowhere(hosts)))

    def _check_cluster(self, pool: Pool) -> None:
        if error := pool.cluster.error:
            if self._progressed:  # so it is commands that kill workers, and the others deserve their turn
                self._progressed = False
                pool.cluster.scale(self._count)
                self._resend(pool)
            elif not pool.cluster.workers:
                raise _reworded(error)

    def _resend(self, pool: Pool) -> None:
        """A cluster that gives up fails the tasks that wait."""
        for ticket, task in list(self._out.items()):
            if pool.withdraw(ticket):
                self._attempts[task] -= 1
                self._ready.append(self._out.pop(ticket))

    def _finish(self, ticket: str, end: End) -> None:
        if task := self._out.pop(ticket, None):
            spec, state = self._shape.specs[task], end.info.state
            again = state in (spec.retry_on or _RETRY_ON) and self._attempts[task] <= (spec.retries or 0)
            if again and not self._cancelled:
                self._ready.append(task)
            else:
                self._settle(task, dataclasses.replace(end, attempts=self._attempts[task]))

    def _settle(self, task: Task, end: End) -> None:
        """End it, and with it the descendants that needed it to succeed."""
        cause = f"did not run, because {task.where} ended as {end.info.state}"
        del self._waits[task]
        ending = [(task, end)]
        while ending:
            self._ends.append(ending.pop())
            task, end = self._ends[-1]
            for child in self._children.pop(task, ()):
                if child not in self._waits or self._cancelled:
                    continue
                self._waits[child] -= 1
                if child.parents[task] and end.info.state is not State.SUCCEEDED:
                    del self._waits[child]
                    ending.append((child, End.unrun(State.SKIPPED, cause)))
                elif not self._waits[child]:
                    self._ready.append(child)

    def counts(self) -> Counter[State]:
        running = self._pool.running if self._pool else 0
        waiting = sum(not task.hidden for task in self._waits) - running
        return Counter({State.RUNNING: running, State.PENDING: waiting})

    def cancel(self) -> None:
        self._cancelled = True
        if pool := self._pool:
            self._pool = None
            pool.close()
            for event in pool.events(0):
                self._take(event)
            self._bury(pool)
        self._ends += [
            (task, End.unrun(State.CANCELLED, "cancelled before it started")) for task in self._waits
        ]
        self._waits, self._ready = {}, []

    def leave(self) -> str | None:
        with self._stack:
            if self._pool:
                with contextlib.closing(self._pool):
                    if not self._waits:
                        self._pool.retire()
                self._client.poll()  # ends the barriers
        stopped = self._waits and self._pool and self._noted
        return "the workers are stopped: add --resume to run the rest" if stopped else None
