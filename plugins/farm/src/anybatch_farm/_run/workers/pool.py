"""A Dask cluster that runs commands, each at most once, and tells what became of them."""

# mypy: allow-untyped-calls

import contextlib
import json
import logging
import queue
import sys
import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import dask.config
import distributed

from anybatch import AnybatchError, Client
from anybatch_dask import Cluster
from anybatch_farm._run.workers import node as _node

_EXIT_SECONDS = 15  # for idle workers to leave by themselves


class Event(NamedTuple):
    """`kind` is `ended`, `orphaned` (its worker went), or `broken` (Dask could not run it)."""

    kind: str
    ticket: str
    record: dict[str, Any]


class _Warnings(logging.Handler):
    """Puts the cluster's warnings into the farm's log. Its errors are raised, and shown then."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:
            warnings.warn(record.getMessage(), stacklevel=1)


class _Desk(distributed.SchedulerPlugin):
    """Lives in the scheduler's thread, so claims, reports and deaths come in their true order."""

    def __init__(self, scheduler: distributed.Scheduler) -> None:
        self.events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self.running: dict[str, tuple[str, dict[str, Any]]] = {}
        self._taken: dict[str, object] = {}
        self.placed: set[str] = set()
        self.closed = False
        self._scheduler = scheduler
        scheduler.handlers.update(farm_claim=self.claim, farm_report=self.report, farm_placed=self.place)

    def place(self, address: str) -> None:
        """A worker has its resources. Dask looked for its tasks when it joined, which was before."""
        if worker := self._scheduler.workers.get(address):
            tasks = self._scheduler.bulk_schedule_unrunnable_after_adding_worker(worker)
            self._scheduler.transitions(tasks, f"farm-placed-{address}")
            self.placed.add(address)

    def take(self, ticket: str) -> bool:
        """True for the first caller alone, from any thread."""
        return self._taken.setdefault(ticket, mine := object()) is mine

    def claim(self, ticket: str, address: str, record: dict[str, Any]) -> bool:
        if self.closed or address not in self._scheduler.workers or not self.take(ticket):
            return False
        self.running[ticket] = address, record
        return True

    def report(self, ticket: str, record: dict[str, Any]) -> None:
        if self.running.pop(ticket, None):
            self.events.put(Event("ended", ticket, record))

    def remove_worker(self, scheduler: object, worker: str, **_: object) -> None:
        for ticket, (address, record) in list(self.running.items()):
            if address == worker:
                del self.running[ticket]
                self.events.put(Event("orphaned", ticket, record))

    def transition(self, key: object, start: str, finish: str, *_: object, **details: Any) -> None:
        if finish == "erred" and start == "processing":
            self.take(str(key))
            self.running.pop(str(key), None)
            self.events.put(Event("broken", str(key), {"reason": details.get("exception_text")}))


class Pool:
    """Worker jobs, and the commands that wait for them. `lists` are the commands' lists of hosts."""

    def __init__(
        self, client: Client, lists: Collection[tuple[str, ...]], slots: int, options: Mapping[str, Any]
    ) -> None:
        self._client = client
        self._resources = {hosts: f"hosts{number}" for number, hosts in enumerate(lists)}
        with contextlib.ExitStack() as stack:
            logger, handler = logging.getLogger("anybatch.dask"), _Warnings()
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
            # By default a worker is sent more tasks than it has threads, which then wait behind a long one.
            with dask.config.set({"distributed.scheduler.worker-saturation": 1.0}):
                self.cluster = Cluster(
                    client=client,
                    name="farm-worker",
                    threads=slots,
                    python=[sys.executable, "-P"],  # or a `random.py` in the user's folder would be imported
                    # With no nanny, a worker's death is its job's, and so has a verdict.
                    worker_args=["--no-nanny", "--memory-limit=0"],
                    scheduler_options={"allowed_failures": 10**9},
                    dashboard_address=None,
                    silence_logs=logging.CRITICAL,
                    **options,
                )
            stack.callback(self.cluster.close)
            self._desk = _Desk(self.cluster.scheduler)
            self.cluster.scheduler.add_plugin(self._desk, name="farm")
            self._dask = distributed.Client(self.cluster, set_as_default=False)
            stack.callback(self._dask.close)
            if lists:
                self._dask.register_plugin(_node.Hosts({v: k for k, v in self._resources.items()}))
            self._stack = stack.pop_all()

    def submit(self, orders: list[dict[str, Any]], hosts: tuple[str, ...]) -> None:
        """Hand these to Dask."""
        futures = self._dask.map(
            _node.run,
            [json.dumps(order) for order in orders],  # as text, in which Dask looks for no keys or tasks
            key=[order["ticket"] for order in orders],
            resources={self._resources[hosts]: 1} if hosts else None,
        )
        distributed.fire_and_forget(futures)

    def events(self, seconds: float) -> Iterator[Event]:
        """Wait up to this long for one, and yield all that there are."""
        with contextlib.suppress(queue.Empty):
            yield self._desk.events.get(timeout=seconds)
            for _ in range(self._desk.events.qsize()):
                yield self._desk.events.get()

    def withdraw(self, ticket: str) -> bool:
        """Keep it from starting. False if it has."""
        return self._desk.take(ticket)

    @property
    def running(self) -> int:
        """How many commands run now."""
        return len(self._desk.running)

    def present(self) -> tuple[set[str], set[tuple[str, ...]]]:
        """The names of the connected workers, and the lists of hosts that one of them is in."""
        workers = [w for w in list(self.cluster.scheduler.running) if w.address in self._desk.placed]
        offered = {name for worker in workers for name in list(worker.resources)}
        return {str(w.name) for w in workers}, {k for k, v in self._resources.items() if v in offered}

    def retire(self) -> None:
        """Let the idle workers leave by themselves, so that their jobs succeed."""
        with contextlib.suppress(AnybatchError, TimeoutError):
            self.cluster.scale(0)
            self._client.wait(self.cluster.jobs, _EXIT_SECONDS)

    def close(self) -> None:
        """Start nothing more, and end the workers with what they run."""
        self._desk.closed = True
        self._stack.close()
