"""Any order of submits, runs, faults and doings of the user keeps the promises.

The product goes by the clock, so no draw and no precondition may depend on what it did. A rule draws a
number, picks with it from whatever there is, and does nothing if there is nothing.
"""

import contextlib
import re
import shutil
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from core.tests.sim import Basic, Crash, Full, installed, simulated, sql, until
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from anybatch import ConfigError, JobSpec, RejectedError, SpecError, State, UnavailableError, hookimpl
from anybatch._engine.cluster import turn
from anybatch._engine.dispatch import recover

DENIAL = re.compile("did not start|did not run|before it started")
picks = st.integers(0, 1000)
shapes = st.tuples(st.sampled_from([0, 0, 3]), st.integers(0, 1), st.none() | picks, st.booleans())
stops = st.sampled_from([None, None, "before", "after"])
this_thread = threading.local()


def picked(items, pick):
    """A list of one, or of none."""
    return [items[pick % len(items)]] if items else []


@dataclass
class Plan:
    """A job, and each that `retry` makes of it.

    Attributes:
        strict: Its parent has to succeed.
        purged: Files of it were deleted, by a purge or by `clean`.
    """

    code: int
    retries: int
    parent: int | None
    strict: bool
    purged: bool = False


class Run(NamedTuple):
    number: int
    id: str
    attempt: int
    wanted_project: str
    project: str


class End(NamedTuple):
    number: int
    state: str
    reason: str | None
    attempt: int


class Stop:
    """Halts a client's thread in its first submit, before or after the scheduler has taken the batch."""

    def __init__(self, when):
        self.when, self.reached, self.over = when, threading.Event(), threading.Event()

    def pass_by(self, when):
        if when == self.when:
            self.reached.set()
            self.over.wait()


class BasicWithProject(Basic):
    def __init__(self, shell, *, project: str):
        self._project = project

    @hookimpl
    def submit(self, batch):
        stop = getattr(this_thread, "stop", Stop(None))
        self.sim.projects[batch.token] = self._project
        stop.pass_by("before")
        ids = super().submit(batch)
        stop.pass_by("after")
        return ids


class FullWithProject(BasicWithProject, Full):
    pass


BACKENDS = {"sim": f"{__name__}:FullWithProject", "basic": f"{__name__}:BasicWithProject"}


def copy_database(source, target):
    with (
        contextlib.closing(sqlite3.connect(source)) as old,
        contextlib.closing(sqlite3.connect(target)) as new,
    ):
        old.backup(new)


class Campaign(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.root = Path(tempfile.mkdtemp())
        self.stack.callback(shutil.rmtree, self.root)
        self.sim = self.stack.enter_context(simulated())
        self.sim.projects = {}  # by token: whose settings a batch went out under
        self.stack.enter_context(installed(backends=BACKENDS))
        # A stopped client is passed by, and given up, at once.
        self.stack.enter_context(mock.patch.multiple(turn, _SUBMITTERS_PATIENCE=0, _WAITERS_PATIENCE=0))
        self.stack.enter_context(mock.patch.object(recover, "_SLOW_SECONDS", 0))
        self.threads = self.stack.enter_context(ThreadPoolExecutor(50))
        self.stopped = []
        self.stack.callback(lambda: [stop.over.set() for stop, _ in self.stopped])
        (self.root / "runs").touch()
        self.planned = []
        self.ended = {"first": {}}  # by journal and id
        self.owed = set()  # the jobs that the first journal must have
        self.disturbed = False  # a job was cancelled, or the scheduler lost one
        self.repeated = False  # `retry` made a job
        self.rewinds = 0

    @initialize(
        backend=st.sampled_from(["sim", "basic"]),
        size=st.sampled_from([1, 2, 1000]),
        ordering=st.booleans(),
        limit=st.sampled_from([None, 2]),
        first=st.lists(shapes, min_size=1, max_size=4),
        most=st.sampled_from([None, 1]),
    )
    def set_up(self, backend, size, ordering, limit, first, most):
        self.backend, self.sim.limit = backend, limit
        self.sim.can(max_array_size=size, ordering=ordering)
        self.new_client(0, "a")
        self.submit(first, None, most, None)
        self.back_up()

    # Clients

    def connect(self):
        return self.sim.client(
            self.backend,
            state_dir=self.root / self.journal,
            spool_dir=self.root / "spool",
            scheduler={"command_timeout": "0.01s"},
            config={"backends": {self.backend: {"project": self.project}}},
        )

    @rule(pick=picks, project=st.sampled_from("ab"))
    def new_client(self, pick, project):
        (self.journal,), self.project = picked(list(self.ended), pick), project
        self.client = self.connect()

    def act(self, action, stop_at):
        """Call it with the client. One that is to be stopped is left in its thread, and another goes on."""
        client, stop, rewinds = self.client, Stop(stop_at), self.rewinds

        def work():
            this_thread.stop = stop
            try:
                action(client)
            except Crash:
                pass
            except ConfigError:
                if self.rewinds == rewinds:  # or else its journal was taken from under it
                    raise

        if stop_at is None:
            work()
            return
        future = self.threads.submit(work)
        self.stopped.append((stop, future))
        until(lambda: future.done() or stop.reached.is_set())
        self.client = self.connect()

    @rule()
    def resume(self):
        while self.stopped:
            stop, future = self.stopped.pop(0)
            stop.over.set()
            future.result(90)

    def by_number(self):
        """The latest job of each number that the journal has."""
        numbers = dict(sql(self.client, "SELECT pk, key FROM jobs"))
        return {int(numbers[job._pk]): job for job in self.client.jobs()}

    @rule(
        group=st.lists(shapes, min_size=1, max_size=3),
        pack=st.sampled_from([None, 2]),
        most=st.sampled_from([None, 1]),
        stop_at=stops,
    )
    def submit(self, group, pack, most, stop_at):
        known, specs = self.by_number(), {}
        for code, retries, pick, strict in group:
            number = len(self.planned)
            (parent,) = (pick is not None and picked(list(known), pick)) or [None]
            specs[str(number)] = known[number] = JobSpec(
                f"echo {number} $ANYBATCH_JOB_ID $ANYBATCH_ATTEMPT $WANTED $SIM_PROJECT >>runs; exit {code}",
                cwd=self.root,
                env={"WANTED": self.project},
                retries=retries,
                **{"after" if strict else "after_any": known.get(parent)},
            )
            self.planned.append(Plan(code, retries, parent, strict))
        self.act(
            lambda own: own.submit_many(specs.values(), keys=specs, pack=pack, max_running=most), stop_at
        )
        if self.journal == "first":
            self.owed |= set(map(int, specs))

    @rule(stop_at=stops)
    def step(self, stop_at):
        self.act(lambda client: client.poll(), stop_at)

    @rule(pick=picks, action=st.sampled_from(["cancel", "hold"]))
    def interfere(self, pick, action):
        for job in picked(self.client.jobs(), pick):
            self.disturbed |= action == "cancel"
            with contextlib.suppress(UnavailableError, Crash):
                getattr(job, action)()

    @rule(pick=picks, count=st.sampled_from([1, 100]), cpus=st.integers(1, 2), stop_at=stops)
    def update(self, pick, count, cpus, stop_at):
        jobs = self.client.jobs()
        chosen = jobs[pick % max(1, len(jobs)) :][:count]

        def change(client):
            try:
                client.update(chosen, cpus=cpus)
            except (UnavailableError, RejectedError):
                pass
            except ConfigError:
                if not any(plan.purged for plan in self.planned):  # its settings are in the spool
                    raise

        self.act(change, stop_at)

    @rule(pick=picks, count=st.sampled_from([1, 100]))
    def retry(self, pick, count):
        jobs = self.client.jobs()
        try:
            with contextlib.suppress(Crash):
                self.client.retry(jobs[pick % max(1, len(jobs)) :][:count], env={"WANTED": self.project})
        except SpecError as error:
            assert "anybatch clean" in str(error)
        self.repeated |= len(self.client.jobs()) > len(jobs)

    @rule()
    def clean(self):
        before = dict(sql(self.client, "SELECT pk, key FROM jobs"))
        with contextlib.suppress(Crash):
            self.client.clean()
        for pk in before.keys() - {job._pk for job in self.client.jobs()}:
            self.planned[int(before[pk])].purged = True  # for an older journal, or another
            self.owed.discard(int(before[pk]))
        ids = {job.id for job in self.client.jobs()}
        self.ended[self.journal] = {id: end for id, end in self.ended[self.journal].items() if id in ids}

    # The scheduler

    @rule(when=st.sampled_from(["before_submit", "after_submit"]), crash=st.booleans())
    def spoil_the_next_submit(self, when, crash):
        setattr(self.sim, when, Crash() if crash else UnavailableError("timed out"))

    @rule(down=st.booleans())
    def outage(self, down):
        self.sim.down = down

    def run_element(self, element):
        self.sim.run(element, SIM_PROJECT=self.sim.projects[element.batch.token])

    @rule(pick=picks, twice=st.booleans())
    def run(self, pick, twice):
        for element in picked(self.sim.startable(), pick) * (1 + twice):
            self.run_element(element)

    def run_all(self):
        while ready := self.sim.startable():
            self.run_element(ready[0])

    @rule(rounds=st.integers(1, 3))
    def time_passes(self, rounds):
        for _ in range(rounds):
            self.run_all()
            self.step(None)

    @rule(pick=picks, cause=st.sampled_from([None, State.NODE_FAILURE, State.CANCELLED]))
    def lose(self, pick, cause):
        for element in picked(self.sim.live(), pick):
            self.sim.kill(element, cause or State.LOST)
            element.info = element.info if cause else None
            self.disturbed = True

    # The files

    def journal_file(self):
        return self.root / self.journal / "journal.sqlite"

    @rule()
    def back_up(self):
        copy_database(self.journal_file(), self.root / "backup")

    @rule(how=st.sampled_from(["restore", "restore in place", "delete", "second journal"]))
    def rewind(self, how):
        if how == "second journal":
            self.journal = "second"
            (self.root / self.journal).mkdir(0o700, exist_ok=True)
        if how != "restore in place":
            self.journal_file().unlink(missing_ok=True)
        if how != "delete":
            copy_database(self.root / "backup", self.journal_file())
        if self.journal == "first":
            self.owed.clear()
        self.rewinds += 1
        self.ended[self.journal] = {}
        self.client = self.connect()

    @rule(what=st.sampled_from(["files", "files and links", "all"]))
    def purge(self, what):
        if what == "all":
            shutil.rmtree(self.root / "spool", ignore_errors=True)
        for path in list((self.root / "spool").rglob("*")):
            if what == "files and links" if path.is_symlink() else path.is_file():
                path.unlink()
        for plan in self.planned:
            plan.purged = True

    # The promises

    def runs(self):
        lines = map(str.split, (self.root / "runs").read_text().splitlines())
        return [Run(int(number), id, int(attempt), *rest) for number, id, attempt, *rest in lines]

    def ends(self):
        ids = {job._pk: job.id for job in self.client.jobs()}
        rows = sql(self.client, "SELECT pk, key, state, reason, attempt FROM jobs WHERE phase = 2")
        return {ids[pk]: End(int(key), *rest) for pk, key, *rest in rows}

    @invariant()
    def each_run_is_due(self):
        runs = self.runs()
        assert len({(run.id, run.attempt) for run in runs}) == len(runs)
        for position, run in enumerate(runs):
            plan, before = self.planned[run.number], runs[:position]
            assert run.project == run.wanted_project
            assert run.attempt <= plan.retries + 1
            assert plan.code or run.id not in [earlier.id for earlier in before]
            if plan.parent is not None and plan.strict:
                assert self.planned[plan.parent].code == 0
                assert plan.parent in [earlier.number for earlier in before]
            if not (self.repeated or self.rewinds):
                assert plan.parent not in [later.number for later in runs[position:]]

    @invariant()
    def each_end_is_true_and_lasts(self):
        ends, before = self.ends(), self.ended[self.journal]
        assert before.items() <= ends.items()
        self.ended[self.journal] = ends
        for id, end in ends.items():
            plan = self.planned[end.number]
            attempts = [run.attempt for run in self.runs() if run.id == id]
            # One journal does not hear of another's cancels, so the other may yet run such a job.
            if self.disturbed and self.rewinds and end.state in ("cancelled", "skipped"):
                continue
            succeeded = plan.code == 0 and bool(attempts)
            unproven = plan.purged and end.state in ("lost", "cancelled")
            assert (end.state == "succeeded") == succeeded or unproven
            assert end.state != "lost" or plan.purged or self.disturbed
            assert end.state != "skipped" or not attempts
            assert end.attempt not in attempts or not DENIAL.search(end.reason or "")

    def teardown(self):
        with self.stack:
            if self.planned:
                self.sim.down, self.sim.before_submit, self.sim.after_submit = False, None, None
                self.resume()
                for pick in range(len(self.ended)):
                    self.new_client(pick, "a")
                    self.check_the_end()

    def all_have_ended(self):
        for element in self.sim.live():
            element.state = State.PENDING  # also if the journal that knew of its hold is gone
        self.run_all()
        self.client.poll()
        return all(state.ended for state in self.client.counts(self.client.jobs()))

    def lineage(self, plan):
        return [plan] if plan.parent is None else [plan, *self.lineage(self.planned[plan.parent])]

    def right_state(self, plan):
        if (
            plan.parent is not None
            and plan.strict
            and self.right_state(self.planned[plan.parent]) != "succeeded"
        ):
            return "skipped"
        return "failed" if plan.code else "succeeded"

    def check_the_end(self):
        self.client.release(self.client.jobs())
        until(self.all_have_ended)
        self.run_all()
        self.each_run_is_due()
        self.each_end_is_true_and_lasts()
        assert self.journal != "first" or self.owed <= self.by_number().keys()
        for id, end in self.ends().items():
            plan = self.planned[end.number]
            if not (self.disturbed or any(each.purged for each in self.lineage(plan))):
                runs = {"skipped": 0, "failed": plan.retries + 1, "succeeded": 1}[end.state]
                assert (end.state, sum(run.id == id for run in self.runs())) == (self.right_state(plan), runs)
        counted = "SELECT (SELECT total(open_jobs) FROM groups) + (SELECT total(abs(open_jobs)) FROM batches)"
        assert sql(self.client, counted) == [(0,)]


Campaign.TestCase.settings = settings(max_examples=60, stateful_step_count=25, phases=[Phase.generate])
TestCampaign = Campaign.TestCase
