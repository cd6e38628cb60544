"""Keeps the worker jobs at their target."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

from distributed import Scheduler
from distributed.scheduler import WorkerState

from anybatch import AnybatchError, JobSpec, Snapshot, SpecError, State, UnavailableError
from anybatch_dask import failure, scheduling
from anybatch_dask.jobs import Jobs, logger
from anybatch_dask.recipe import Recipe
from anybatch_dask.roster import Member, Roster

_WATCH_SECONDS = 0.2
_ROUND_SECONDS = 1.0
_EXIT_SECONDS = 15.0  # for a job to end by itself once its workers are closed
_RETIRING_SHARE = 0.8  # of `retire_within`; the rest is for the processes to exit


class Fleet:
    """Two loops share the roster, on one event loop.

    One watches Dask's scheduler and the clock, and never blocks. The other talks to anybatch in a
    thread. So workers retire in time even while the batch scheduler does not answer.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        jobs: Jobs,
        recipe: Recipe,
        spec: JobSpec,
        replacements: int,
        record: Callable[[str], None],
    ) -> None:
        self.roster = Roster(replacements)
        self.refusal: Exception | None = None
        self._scheduler, self._jobs, self._recipe, self._spec = scheduler, jobs, recipe, spec
        self._record = record
        self._last_death: Exception | None = None
        self._doomed: set[str] = set()
        self._retiring: set[WorkerState] = set()
        self._trouble = ""
        self._wake = asyncio.Event()
        self._next_round = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopped = False
        self._arrivals = scheduling.Arrivals()
        scheduler.add_plugin(self._arrivals, name="anybatch-arrivals")
        self._spawn(self._keep_watching())
        self._spawn(self._keep_talking())

    @property
    def error(self) -> Exception | None:
        """Why no more jobs are submitted, if that is so."""
        return self.refusal or (self._last_death if self.roster.exhausted else None)

    def aim(self, jobs: int) -> None:
        if jobs != self.roster.target:
            self.roster.target = jobs
            self._wake.set()

    def forgive(self) -> None:
        self.refusal = self._last_death = None
        self.roster.forgive()

    def spare(self) -> int:
        """How many jobs could go without disturbing a task."""
        connected = scheduling.by_job(self._scheduler)
        return sum(not scheduling.load(connected.get(m.id, ()))[0] for m in self.roster.staying)

    async def settle(self) -> None:
        """Wait until a round that begins after now has ended."""
        if not self._stopped:
            self._wake.set()
            await self._next_round.wait()

    async def stop(self) -> None:
        self._stopped = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._next_round.set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)

    def _finished(self, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            logger.error("The Dask cluster cannot manage its jobs", exc_info=error)
            self.refusal = error

    def _say(self, level: int, message: str) -> None:
        self._record(message)
        logger.log(level, "%s", message)

    async def _keep_watching(self) -> None:
        while True:
            self._watch()
            await asyncio.sleep(_WATCH_SECONDS)

    def _watch(self) -> None:
        now, roster = time.monotonic(), self.roster
        connected = scheduling.by_job(self._scheduler)
        for member in roster.staying:
            if member.id in connected or member.id in self._arrivals.jobs:
                self._arrivals.jobs.discard(member.id)
                roster.saw(member, now)
            if self._due(member):
                roster.expired(member)
                self._say(logging.INFO, f"Job {member.id} is near its time limit")
                self._wake.set()
                self._spawn(self._see_off(member))
        for member in roster.surplus({id: scheduling.load(workers) for id, workers in connected.items()}):
            self.dismiss(member)
        for id, workers in connected.items():  # also those that connect, or restart, while their job leaves
            if (member_ := roster.members.get(id)) and member_.leaving:
                self._retire(member_, workers)
        if (error := self.error) and not roster.staying and not self._scheduler.workers:
            scheduling.fail_waiting_tasks(self._scheduler, error)

    def _time_left(self, member: Member) -> float:
        if self._recipe.time is None or member.started is None:
            return float("inf")
        return member.started + self._recipe.time - time.monotonic()

    def _due(self, member: Member) -> bool:
        """Whether it is time to retire. A job that was slow to start works for half of what it has left."""
        if member.joined is None:
            return False
        return self._time_left(member) <= min(self._recipe.retire_within, time.monotonic() - member.joined)

    def dismiss(self, member: Member) -> None:
        """Cancel this job if it has no worker yet, and else retire it."""
        member.leaving = True
        if member.joined is None:
            self._doom(member)
        else:
            self._spawn(self._see_off(member))

    def _doom(self, member: Member) -> None:
        self._doomed.add(member.id)
        self._wake.set()

    def _retire(self, member: Member, workers: list[WorkerState]) -> None:
        if new := [worker for worker in workers if worker not in self._retiring]:
            self._retiring = {w for w in self._retiring if w.address in self._scheduler.workers} | set(new)
            seconds = min(self._recipe.retire_within, self._time_left(member)) * _RETIRING_SHARE
            self._say(logging.INFO, f"Retiring {', '.join(str(worker.name) for worker in new)}")
            scheduling.stop_feeding(self._scheduler, new)
            self._spawn(
                scheduling.retire(
                    self._scheduler, new, seconds, lambda: self.roster.target > 0 and not self.error
                )
            )

    async def _see_off(self, member: Member) -> None:
        """Cancel a retired job that does not end by itself."""
        while member.id in scheduling.by_job(self._scheduler):
            await asyncio.sleep(_ROUND_SECONDS)
        await asyncio.sleep(_EXIT_SECONDS)
        self._doom(member)

    async def _keep_talking(self) -> None:
        while True:
            self._wake.clear()
            this_round, self._next_round = self._next_round, asyncio.Event()
            try:
                await self._round()
                self._trouble = ""
            except Exception as error:  # such as a locked journal: the next round tries again
                if str(error) != self._trouble:
                    self._say(logging.WARNING, f"Cannot manage the worker jobs for now: {error}")
                self._trouble = str(error)
            finally:
                this_round.set()
            try:
                async with asyncio.timeout(_ROUND_SECONDS):
                    await self._wake.wait()
            except TimeoutError:
                pass

    async def _round(self) -> None:
        roster = self.roster
        if roster.members:
            snapshots = await asyncio.to_thread(self._jobs.look, list(roster.members))
            for member in list(roster.members.values()):
                await self._update(member, snapshots.get(member.id))
        self._watch()
        if not self.refusal and (count := roster.shortfall()):
            await self._submit(count)
        if doomed := sorted(self._doomed & roster.members.keys()):
            try:
                await asyncio.to_thread(self._jobs.cancel, doomed)
            except UnavailableError as error:  # the wish is in the journal, and a later step delivers it
                self._say(logging.WARNING, f"The batch scheduler will be told later: {error}")
            self._say(logging.INFO, f"Cancelled {', '.join(doomed)}")
        self._doomed = (self._doomed & roster.members.keys()) - set(doomed)
        # A wait is what tells of an expired login, or of answers that cannot be read.
        with contextlib.suppress(TimeoutError, SpecError):
            jobs = [self._jobs.all[id] for id in roster.members]
            await asyncio.to_thread(self._jobs.client.wait, jobs, 0)

    async def _submit(self, count: int) -> None:
        try:
            ids = await asyncio.to_thread(self._jobs.submit, self._spec, count)
        except UnavailableError:
            raise
        except AnybatchError as error:
            self.refusal = error
            self._say(logging.ERROR, f"The worker jobs were refused: {error}")
            return
        for id in ids:
            self.roster.add(id)
        if ids:
            self._say(logging.INFO, f"Submitted {ids[0]}" + (f" to {ids[-1]}" if ids[1:] else ""))

    async def _update(self, member: Member, job: Snapshot | None) -> None:
        now = time.monotonic()
        if job is None:
            del self.roster.members[member.id]
        elif job.state.ended:
            if not member.leaving:
                await self._mourn(member, job)
            del self.roster.members[member.id]
        elif job.state in (State.RUNNING, State.SUSPENDED) or member.joined is not None:
            # The node's clock may be off, but the job started between its submission and now.
            age = datetime.now(UTC) - max(job.started, job.submitted) if job.started else None
            member.started = min(member.started or now, now - age.total_seconds() if age else now)
            if not member.leaving and member.seen and now - member.seen > self._recipe.death_timeout:
                await self._mourn(member, job)
                self._doom(member)

    async def _mourn(self, member: Member, job: Snapshot) -> None:
        roster, had_given_up = self.roster, self.roster.exhausted
        if member.strikes >= roster.replacements and not had_given_up:
            self._last_death = await asyncio.to_thread(failure.give_up, job, roster.replacements)
        strikes = roster.strikes
        roster.died(member)
        news = roster.strikes > strikes or member.proven  # the rest of a dying array is no news
        self._say(logging.WARNING if news else logging.INFO, f"Worker job {failure.describe(job)}")
        if roster.exhausted and not had_given_up:
            self._say(logging.ERROR, str(self._last_death))
