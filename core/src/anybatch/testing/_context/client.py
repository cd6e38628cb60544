"""The context of a check that goes through a `Client`."""

import contextlib
import math
from collections.abc import Collection, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from anybatch._client.client import Client
from anybatch._client.job import Job
from anybatch._engine import job_files
from anybatch._model.spec import JobSpec
from anybatch._model.values import Batch, ExitInfo, Handle, State
from anybatch.errors import AnybatchError
from anybatch.testing._context.backend import Submission
from anybatch.testing._context.check import CheckContext, expect, quote_end, read_text
from anybatch.testing._context.suite import SuiteContext

_HOOKS_FIRST = "Mend any failing test_hooks_ check first: the verdict rests on those hooks."


class ClientContext(CheckContext):
    """Submits jobs as a user would, and compares what becomes of them with what is promised.

    Attributes:
        extra_memory: What the scheduler is asked for on top of a job's own.
    """

    extra_memory = 0

    def __init__(self, suite: SuiteContext, name: str) -> None:
        super().__init__(suite, name)
        self._client_of: dict[Job, Client] = {}

    def close(self) -> None:
        super().close()
        for client in set(self._client_of.values()):
            with contextlib.suppress(Exception):
                client.cancel([job for job, owner in self._client_of.items() if owner is client])

    def jobs_seen(self) -> list[str]:
        lines = super().jobs_seen()
        for job in self._client_of:
            with contextlib.suppress(AnybatchError):
                status = job.status()
                reason = f" ({status.reason})" if status.reason else ""
                lines.append(f"{job.id}, the scheduler's {job.native_id}: {status.state}{reason}")
        return lines

    def _step_clients(self) -> None:
        for job in self._client_of:
            job.status()

    # Submitting

    @property
    def client(self) -> Client:
        """The client that most checks share."""
        return self.suite.client

    def own_client(self, *, spool: str = "spool", forgetful: bool = False, **scheduler: Any) -> Client:
        """A client with its own journal, which does nothing unless this check calls it."""
        client = self.suite.new_client(
            scheduler, state_dir=self.folder / "state", spool_dir=self.folder / spool
        )
        self.suite.spies[client].forgetful = forgetful
        return client

    def own_settings(self) -> dict[str, Any]:
        """The configuration of `own_client()`, for a client in another process."""
        return self.suite.settings(state_dir=self.folder / "state", spool_dir=self.folder / "spool")

    def spec(self, command: str | list[str] | None, **fields: Any) -> JobSpec:
        """A job that runs in the check's folder, unless it says otherwise."""
        fields.setdefault("cwd", self.folder)
        return JobSpec(command, **fields)

    def submit(self, command: str | list[str] | None, **fields: Any) -> Job:
        return self.submit_many([self.spec(command, **fields)])[0]

    def submit_many(self, specs: list[JobSpec], client: Client | None = None, **options: Any) -> list[Job]:
        client = client or self.client
        jobs = list(client.submit_many(specs, **options))
        self._client_of |= dict.fromkeys(jobs, client)
        return jobs

    def submit_lone(self, spec: JobSpec) -> Job:
        """A job that is of no array, and so has no index in its id."""
        job = self.client.submit(spec)
        self._client_of[job] = self.client
        return job

    def adopt(self, ids: Sequence[str]) -> list[Job]:
        """The jobs that another process has submitted with `own_settings`."""
        client = self.own_client()
        jobs = [client.get(job_id) for job_id in ids]
        self._client_of |= dict.fromkeys(jobs, client)
        return jobs

    def submit_pack(self, commands: Sequence[str]) -> list[Job]:
        time_limit = self.time_in_pack(len(commands))
        specs = [self.spec(command, time=time_limit) for command in commands]
        return self.submit_many(specs, pack=len(commands))

    def time_in_pack(self, size: int) -> timedelta | None:
        """A share of the site's default time, since a queue may not allow several times that."""
        time_limit: timedelta | None = None
        if "time" in self.capabilities.resources:
            time_limit = self.suite.config.defaults.get("time")
        if time_limit:
            share = timedelta(seconds=max(1, time_limit.total_seconds() // size))
            if self._site_accepts(share):
                time_limit = share
        return time_limit

    async def submit_running_and_waiting(self) -> tuple[Job, Job]:
        """A job that has started, and one that cannot start until that has ended."""
        specs = [self.spec(f"echo started; {self.forever}") for _ in range(2)]
        first, second = self.submit_many(specs, max_running=1)
        running = await self.wait_for_start(first, second)
        waiting = second if running is first else first
        return running, waiting

    # Waiting and comparing

    async def wait_for_start(self, *jobs: Job) -> Job:
        """The first of these jobs that runs and has printed something."""
        shared = self.capabilities.shared_filesystem

        def started() -> Job | None:
            for job in jobs:
                status = job.status()
                expect(not status.state.ended, f"{job.spec!r} should be running, but is {status}")
                if status.state is State.RUNNING and (not shared or read_text(job.stdout)):
                    return job
            return None

        job = await self.wait_until(started, lambda: f"{jobs[0].spec!r} to start; it is {jobs[0].status()}")
        if not shared:  # its output arrives only at its end, so give it time
            await self.wait_for_polls(4)
        return job

    async def expect_end(
        self, job: Job, state: State | Collection[State], code: int | None = None, advice: str = _HOOKS_FIRST
    ) -> ExitInfo:
        """Wait for a job. It must end in this state or one of these, and with this code if one is given."""
        states = [state] if isinstance(state, State) else state
        wanted = " or ".join(states)
        if code is not None:
            wanted += f" with code {code}"
        await self.wait_until(
            lambda: job.status().state.ended, lambda: f"{job.spec!r} to end as {wanted}; it is {job.status()}"
        )
        end = job.wait()
        if end.state not in states or (code is not None and end.exit_code != code):
            raise AssertionError(
                f"{job.spec!r} should be {wanted}, but is {end}. {advice}{quote_end(job.stderr)}"
            )
        return end

    def expect_file(self, path: Path | None, text: str, advice: str = "") -> None:
        found = read_text(path)
        expect(found == text, f"{path} should hold {text!r}, but holds {found!r}. {advice}")

    def expect_stdout(self, job: Job, text: str, advice: str = "") -> None:
        self.expect_file(job.stdout, text, advice)

    def expect_attempts(self, job: Job, *states: State) -> None:
        found = tuple(attempt.info.state if attempt.info else None for attempt in job.attempts())
        expect(found == states, f"the attempts of {job.spec!r} should be {states}, but are {found}")

    def expect_fewest_submissions(self, jobs: Sequence[Job]) -> None:
        """These jobs must have gone out in arrays as large as the backend and the site allow."""
        count = len({self.batch_of(job).token for job in jobs})
        site_limit = self.suite.config.scheduler.max_array_size or len(jobs)
        largest = min(self.capabilities.max_array_size, site_limit)
        expect(count <= math.ceil(len(jobs) / largest), f"{len(jobs)} like jobs took {count} submissions")

    # What reached the backend

    def submissions(self, client: Client) -> list[Submission]:
        return self.suite.spies[client].submissions

    def batch_of(self, job: Job) -> Batch:
        """The batch of a job's last attempt."""
        submissions = self.submissions(self._client_of[job])
        batches = [submission.batch for submission in submissions if job.native_id in submission.native_ids]
        return batches[-1]

    def handle_of(self, job: Job) -> Handle:
        """The handle of a job's last attempt."""
        batch = self.batch_of(job)
        return Handle(
            str(job.native_id),
            batch.token,
            self._started_at,
            batch.folder,
            job_files.name_for_handle(batch.name, batch.token),
            job._row().element,
        )
