"""The context of a check that calls the backend's hooks directly."""

import asyncio
import dataclasses
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta

from anybatch._model.values import Batch, ExitInfo, Handle, State
from anybatch.testing._context.check import CheckContext, expect, quote_end

_ENDED = "give an ended state, or leave the job out"
_NOT_STARTED = (
    "it seems not to have started. Has the scheduler a free slot? A cancel that does nothing leaves other "
    "checks' jobs in them, so run -k 'hooks and cancel' first"
)


class HookContext(CheckContext):
    """Submits batches, and follows their jobs through `monitor` and `exit_info`."""

    async def submit(self, batch: Batch) -> list[Handle]:
        await asyncio.sleep(0)  # a submit can be slow, so give the other checks a turn
        return self.track(batch, self.hooks.submit(batch))

    async def submit_waiting_job(self) -> Handle:
        """A job that cannot start. Without ordering, one that has only just been submitted."""
        parents = []
        if self.capabilities.ordering:
            parents = await self.submit(self.make_batch(self.forever))
        [job] = await self.submit(dataclasses.replace(self.make_batch(self.forever), after=tuple(parents)))
        return job

    def stale_handle(self, job: Handle, native_id: str) -> Handle:
        """The handle of a job of ours from an hour before `job`, which the scheduler has forgotten."""
        other = self.make_batch("exit 0")
        return Handle(native_id, other.token, job.submitted - timedelta(hours=1), other.folder)

    def state(self, job: Handle) -> State | None:
        """What `monitor` last said, or `None` if it left the job out."""
        status = self.suite.tracked[job].status
        return status.state if status else None

    async def wait_for_running(self, batch: Batch, jobs: Sequence[Handle]) -> Handle:
        """The first of these jobs that `monitor` calls running, once a script has set its traps."""
        shared = self.capabilities.shared_filesystem

        def has_started() -> bool:
            return any(batch.folder.glob("out.*/started"))

        def running() -> Handle | None:
            self._expect_live(jobs, "a job that should be running is not listed as live")
            if shared and not has_started():
                return None
            return next((job for job in jobs if self.state(job) is State.RUNNING), None)

        def awaited() -> str:
            text = f"monitor to give State.RUNNING for {jobs[0].id}, not {self.state(jobs[0])}"
            return text if has_started() else f"{text}: {_NOT_STARTED}"

        job = await self.wait_until(running, awaited)
        if not shared:  # the script's start cannot be seen, so give it time
            await self.wait_for_polls(3)
        return job

    async def expect_stays_live(self, jobs: Sequence[Handle], message: str) -> None:
        await self.wait_for_polls(4)
        self._expect_live(jobs, message)

    def _expect_live(self, jobs: Sequence[Handle], message: str) -> None:
        for job in jobs:
            tracked = self.suite.tracked[job]
            expect(
                not tracked.left_queue,
                f"{message} (monitor gave {tracked.status} for {job.id}){quote_end(job.folder / 'log')}",
            )

    async def expect_stay_pending(self, jobs: Mapping[Handle, str], capability: str) -> bool:
        """These jobs must wait, each for the cause that is given.

        A full cluster holds them back too. So return True only if a later job has run past them.
        """
        [witness] = await self.submit(self.make_batch("exit 0"))
        deadline = time.monotonic() + self.suite.patience / 4

        def has_run_past() -> bool:
            return self.suite.tracked[witness].left_queue

        def expect_pending() -> None:
            for job, cause in jobs.items():
                state = self.state(job)
                started = state in (None, State.RUNNING) or (job.folder / f"out.{job.element}").exists()
                expect(
                    state is State.PENDING and not started,
                    f"{job.id} {'started early' if started else f'is {state}'}, with {cause}. Make it wait "
                    f"and call it State.PENDING, or set Capabilities.{capability} to false",
                )

        while not has_run_past() and time.monotonic() < deadline:
            await self.wait_for_polls(0)
            expect_pending()
        await self.wait_for_polls(4)
        expect_pending()
        return has_run_past()

    async def wait_until_gone(self, *jobs: Handle, advice: str | None = None) -> None:
        """Wait until `monitor` no longer lists these jobs as live."""
        tracked = self.suite.tracked

        def awaited() -> str:
            live = [job for job in jobs if not tracked[job].left_queue]
            listed = ", ".join(f"{job.id} ({self.state(job)})" for job in live)
            has_started = any(self.state(job) is not State.PENDING for job in live)
            return f"the end of {listed}: {advice or (_ENDED if has_started else _NOT_STARTED)}"

        await self.wait_until(lambda: all(tracked[job].left_queue for job in jobs), awaited)

    async def wait_for_end(self, job: Handle) -> ExitInfo:
        """How the scheduler says that a job ended. Its accounting may be late by `grace`."""
        tracked = self.suite.tracked[job]
        tracked.wants_exit_info = True
        await self.wait_until_gone(job)
        if tracked.status and tracked.status.parked:
            return ExitInfo(tracked.status.state, reason=tracked.status.reason)
        await self.wait_until(
            lambda: tracked.exit_info or self._grace_is_over(job), f"exit_info to report {job.id}"
        )
        if tracked.exit_info is None:  # the grace period may have run out before any poll asked for it
            answer = await self.call(self.hooks.exit_info, [job])
            tracked.exit_info = answer.get(job)
        if tracked.exit_info:
            return tracked.exit_info
        self.needs(self.capabilities.enforces, "Capabilities.enforces is empty, and exit_info names no ends")
        raise AssertionError(
            f"{self.suite.grace:g} s after job {job.id} left the queue, exit_info still leaves it out. "
            "Report ended jobs. If this scheduler keeps no history, set Capabilities.enforces to ()"
        )

    def _grace_is_over(self, job: Handle) -> bool:
        left_queue_at = self.suite.tracked[job].left_queue_at
        return left_queue_at is not None and time.monotonic() > left_queue_at + self.suite.grace

    async def read_output(self, batch: Batch, index: int, name: str, otherwise: str) -> str:
        """A file that an element wrote in `$out`. A shared file system may show it late."""
        path = batch.folder / f"out.{index}" / name
        elements = [handle for handle in self._handles if handle.token == batch.token]
        await self.wait_until(lambda: path.exists() or self._grace_is_over(elements[index]), otherwise)
        advice = (
            "" if self.capabilities.shared_filesystem else " Copy each Transfer.fetch back, or add fetch."
        )
        expect(path.exists(), f"{otherwise}.{advice}{quote_end(batch.folder / 'log')}")
        return path.read_text()
