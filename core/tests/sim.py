"""A simulated scheduler. It starts nothing by itself: a test says when each element runs, and how it ends."""

import contextlib
import os
import signal
import subprocess
import time
from dataclasses import dataclass, field, replace
from importlib.metadata import EntryPoint
from unittest import mock

from anybatch import (
    ArrayTooLargeError,
    Batch,
    Capabilities,
    Client,
    ExitInfo,
    QueueClosedError,
    QueueFullError,
    Resources,
    State,
    Status,
    UnavailableError,
    hookimpl,
)
from anybatch._plugins import discovery

FAST = {"poll_interval": "0.004s", "grace": "0.02s"}
BASH = os.environ.get("ANYBATCH_TEST_BASH", "bash")


class Crash(BaseException):
    """The client dies here."""


@dataclass
class Element:
    id: str
    batch: Batch
    number: int
    state: State = State.PENDING
    info: ExitInfo | None = None
    process: subprocess.Popen | None = None
    parked: bool = False


@dataclass
class Sim:
    able: Capabilities = field(
        default_factory=lambda: Capabilities(
            resources=set(Resources.__dataclass_fields__),
            max_array_size=1000,
            index_variable="SIM_INDEX",
            first_index=1,
            throttle=True,
            ordering=True,
            job_variables=("SIM_*",),
            host_variable="SIM_NODE",
            site="one",
        )
    )
    elements: dict = field(default_factory=dict)
    batches: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    down: bool = False
    accounting: bool = True
    limit: int | None = None
    before_submit: BaseException | None = None
    after_submit: BaseException | None = None
    errors: dict = field(default_factory=dict)  # what a hook raises, by its name
    closed: set = field(default_factory=set)  # queues
    largest_array: int | None = None

    def can(self, **changes):
        self.able = replace(self.able, **changes)

    def answer(self, hook):
        self.calls.append(hook)
        if self.down:
            raise UnavailableError("the controller is down")
        if hook in self.errors:
            raise self.errors[hook]

    def live(self):
        return [element for element in self.elements.values() if not element.state.ended]

    def startable(self):
        live = {element.id for element in self.live()}
        return [
            element
            for element in self.live()
            if element.state is State.PENDING and live.isdisjoint(handle.id for handle in element.batch.after)
        ]

    def of(self, job):
        return self.elements[job.native_id]

    def start(self, element, **env):
        env = {"PATH": os.defpath, "SIM_INDEX": str(element.number + 1), "SIM_NODE": "n1", **env}
        element.state = State.RUNNING
        element.process = subprocess.Popen(
            [BASH, "-c", element.batch.script],
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        return element

    def finish(self, element, cause=None):
        code = element.process.wait(120)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(element.process.pid, signal.SIGKILL)
        element.state = cause or (State.FAILED if code else State.SUCCEEDED)
        element.info = ExitInfo(element.state, code if code >= 0 else None, -code if code < 0 else None)
        return code

    def kill(self, element, cause=None, number=signal.SIGTERM):
        if element.state is State.RUNNING:
            os.killpg(element.process.pid, number)
            self.finish(element, cause)
        else:
            element.state, element.info = cause, ExitInfo(cause)

    def run(self, element, **env):
        return self.finish(self.start(element, **env))

    def run_all(self):
        while ready := self.startable():
            self.run(ready[0])

    def drive(self, client, jobs):
        """Run whatever the client sends until these jobs have ended, and return how."""

        def over():
            self.run_all()
            client.poll()
            return all(state.ended for state in client.counts(jobs))

        until(over)
        return client.wait(jobs, 0)

    def client(self, backend="sim", *, scheduler=(), config=(), **options):
        return Client(backend, config={"scheduler": FAST | dict(scheduler), **dict(config)}, **options)


class Basic:
    """Only the four hooks, and capabilities."""

    sim = None

    def __init__(self, shell):
        pass

    @hookimpl
    def capabilities(self):
        return self.sim.able

    @hookimpl
    def submit(self, batch):
        sim = self.sim
        sim.answer("submit")
        fault, sim.before_submit = sim.before_submit, None
        if fault:
            raise fault
        if batch.resources.queue in sim.closed:
            raise QueueClosedError(f"{batch.resources.queue} is drained")
        if batch.size > (sim.largest_array or batch.size):
            raise ArrayTooLargeError("the array is too large")
        if sim.limit is not None and len(sim.live()) + batch.size > sim.limit:
            raise QueueFullError("too many jobs")
        sim.batches.append(batch)
        ids = [f"{len(sim.batches)}_{number}" for number in range(batch.size)]
        sim.elements |= {id: Element(id, batch, number) for number, id in enumerate(ids)}
        fault, sim.after_submit = sim.after_submit, None
        if fault:
            raise fault
        return ids

    def known(self, handles):
        return {handle: self.sim.elements[handle.id] for handle in handles if handle.id in self.sim.elements}

    @hookimpl
    def monitor(self, handles):
        self.sim.answer("monitor")
        return {
            handle: Status(State.FAILED, "cannot chdir", parked=True)
            if element.parked
            else Status(element.state)
            for handle, element in self.known(handles).items()
            if not element.state.ended
        }

    @hookimpl
    def cancel(self, handles):
        self.sim.answer("cancel")
        for element in self.known(handles).values():
            if not element.state.ended:
                self.sim.kill(element, State.CANCELLED)

    @hookimpl
    def exit_info(self, handles):
        self.sim.answer("exit_info")
        if not self.sim.accounting:
            raise UnavailableError("accounting is down")
        return {handle: element.info for handle, element in self.known(handles).items() if element.info}


class Full(Basic):
    @hookimpl
    def capabilities(self):
        self.sim.answer("capabilities")
        return self.sim.able

    @hookimpl
    def find(self, batch):
        self.sim.answer("find")
        return [id for id, element in self.sim.elements.items() if element.batch.token == batch.token] or None

    @hookimpl
    def control(self, handles, action, value):
        self.sim.answer(f"{action} {value}")
        for element in self.known(handles).values():
            if action == "signal":
                element.process.send_signal(signal.Signals[f"SIG{value}"])
            elif action != "priority" and element.state in (State.PENDING, State.HELD):
                element.state = State.HELD if action == "hold" else State.PENDING


@contextlib.contextmanager
def installed(**groups):
    """Pretend that just these entry points are installed: `installed(backends={"name": "module:object"})`."""

    def entry_points(group):
        points = groups.get(group.removeprefix("anybatch."), {})
        return {name: EntryPoint(name, value, group) for name, value in points.items()}

    with mock.patch.object(discovery, "entry_points", entry_points):
        yield


BACKENDS = {"sim": f"{__name__}:Full", "basic": f"{__name__}:Basic"}


@contextlib.contextmanager
def simulated():
    sim = Sim()
    with installed(backends=BACKENDS), mock.patch.object(Basic, "sim", sim):
        try:
            yield sim
        finally:
            for element in sim.live():
                sim.kill(element, State.CANCELLED, signal.SIGKILL)


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return result


def sql(client, statement):
    """Reach into the journal, as to let time pass."""
    return client._context.journal._db.rows(statement)


def rounds(sim, client, count=12):
    """Step until the scheduler has been asked this many more times, which outlasts the grace period."""
    goal = sim.calls.count("monitor") + count
    until(lambda: client.poll() or sim.calls.count("monitor") >= goal)
