"""Any order of submits, runs, faults and cancels keeps the promises."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from core.tests.sim import Crash, simulated, sql
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from anybatch import JobSpec, State, UnavailableError

picks = st.integers(0, 1000)
shapes = st.tuples(st.sampled_from([0, 0, 3]), st.integers(0, 1), st.none() | picks, st.booleans())


class Campaign(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.sim = self.stack.enter_context(simulated())
        self.root = Path(tempfile.mkdtemp())
        self.stack.callback(shutil.rmtree, self.root)
        (self.root / "runs").touch()
        self.planned = []  # by job: its code, retries, parent, and whether it needs a success
        self.ended = {}
        self.disturbed = False

    @initialize(
        backend=st.sampled_from(["sim", "basic"]),
        size=st.sampled_from([1, 2, 1000]),
        ordering=st.booleans(),
        limit=st.sampled_from([None, 2]),
    )
    def set_up(self, backend, size, ordering, limit):
        self.backend, self.sim.limit = backend, limit
        self.sim.can(max_array_size=size, ordering=ordering)
        self.new_client()

    @rule()
    def new_client(self):
        self.client = self.sim.client(self.backend, state_dir=self.root, spool_dir=self.root / "spool")

    @rule(
        group=st.lists(shapes, min_size=1, max_size=3),
        pack=st.sampled_from([None, 2]),
        most=st.sampled_from([None, 1]),
    )
    def submit(self, group, pack, most):
        earlier = self.client.jobs()
        specs = []
        for code, retries, pick, strict in group:
            number = len(self.planned)
            parent = None if pick is None or not number else pick % number
            after = {
                "after" if strict else "after_any": None if parent is None else [*earlier, *specs][parent]
            }
            command = f"echo {number} $ANYBATCH_ATTEMPT >>runs; exit {code}"
            specs.append(JobSpec(command, cwd=self.root, retries=retries, **after))
            self.planned.append((code, retries, parent, strict))
        with contextlib.suppress(Crash):
            self.client.submit_many(specs, pack=pack, max_running=most)
        del self.planned[len(self.client.jobs()) :]  # the crash came before they were entered

    @rule(when=st.sampled_from(["before_submit", "after_submit"]), crash=st.booleans())
    def spoil_the_next_submit(self, when, crash):
        setattr(self.sim, when, Crash() if crash else UnavailableError("timed out"))

    @rule(down=st.booleans())
    def outage(self, down):
        self.sim.down = down

    @precondition(lambda self: self.sim.startable())
    @rule(pick=picks, twice=st.booleans())
    def run(self, pick, twice):
        ready = self.sim.startable()
        for _ in range(1 + twice):
            self.sim.run(ready[pick % len(ready)])

    @precondition(lambda self: self.sim.live())
    @rule(pick=picks, cause=st.sampled_from([None, State.NODE_FAILURE, State.CANCELLED]))
    def lose(self, pick, cause):
        live = self.sim.live()
        self.sim.kill(element := live[pick % len(live)], cause or State.LOST)
        element.info = element.info if cause else None
        self.disturbed = True

    @precondition(lambda self: self.planned)
    @rule(pick=picks, action=st.sampled_from(["cancel", "hold"]))
    def interfere(self, pick, action):
        self.disturbed |= action == "cancel"
        with contextlib.suppress(UnavailableError, Crash):
            getattr(self.client.jobs()[pick % len(self.planned)], action)()

    @rule()
    def step(self):
        with contextlib.suppress(Crash):
            self.client.poll()

    def runs(self):
        return [tuple(map(int, line.split())) for line in (self.root / "runs").read_text().splitlines()]

    @invariant()
    def no_attempt_runs_twice_and_no_end_changes(self):
        assert len(set(self.runs())) == len(self.runs())
        rows = sql(self.client, "SELECT pk, state FROM jobs WHERE phase = 2")
        now = dict(map(tuple, rows))
        assert self.ended.items() <= now.items()
        self.ended = now

    def teardown(self):
        with self.stack:
            if self.planned:
                self.check_the_end()

    def check_the_end(self):
        sim = self.sim
        sim.down, sim.before_submit, sim.after_submit = False, None, None
        self.new_client()
        jobs = self.client.jobs()
        for job in jobs:
            job.release()
        ends = [info.state for info in sim.drive(self.client, jobs)]
        sim.run_all()
        self.no_attempt_runs_twice_and_no_end_changes()
        ran = [number for number, _ in self.runs()]
        for number, (code, retries, parent, strict) in enumerate(self.planned):
            doomed = parent is not None and strict and ends[parent] is not State.SUCCEEDED
            assert ran.count(number) <= (0 if doomed else retries + 1)
            assert (ends[number] is State.SUCCEEDED) == (code == 0 and number in ran)
            if number in ran and parent is not None:
                assert parent not in ran[ran.index(number) :]
            if not self.disturbed:
                assert ends[number] == ("skipped" if doomed else "failed" if code else "succeeded")
                assert ran.count(number) == (0 if doomed else retries + 1 if code else 1)
        counted = "SELECT (SELECT total(open_jobs) FROM groups) + (SELECT total(abs(open_jobs)) FROM batches)"
        assert sql(self.client, counted) == [(0,)]


Campaign.TestCase.settings = settings(max_examples=60, stateful_step_count=25, phases=[Phase.generate])
TestCampaign = Campaign.TestCase
