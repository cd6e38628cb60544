"""What the journal says about a job, as values."""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anybatch._client.context import Context
from anybatch._client.status import Statuses
from anybatch._engine import job_files
from anybatch._journal import Journal
from anybatch._journal.encoding import to_datetime
from anybatch._journal.rows import JobRow
from anybatch._model.request import resources_of
from anybatch._model.spec import JobSpec, restore
from anybatch._model.values import ExitInfo, Resources, State
from anybatch._spool.layout import Streams


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One try of a job. `info` is `None` while it is open."""

    number: int
    native_id: str | None
    resources: Resources
    info: ExitInfo | None
    stdout: Path
    stderr: Path


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """One job at one moment.

    Attributes:
        id: The job's id.
        name: Its name, or else its program's.
        tag: That of its `Caption`.
        command: Its command as a person would type it, or its caption's. A barrier has none.
        key: What `submit_many` was given for it in `keys`.
        replaced_by: The id of its latest try, if `retry` or a tool has made one.
        backend: The backend's name.
        native_id: The scheduler's id of the latest attempt, once there is one.
        state: Its state.
        reason: Why it waits, or why it ended as it did.
        info: How it ended, or `None` while it is open.
        host: Where it runs or ran.
        submitted: When it entered the journal.
        started: When its latest attempt started.
        attempts: The number of its latest attempt, from 1.
        resources: What that attempt asks for.
        stdout: That attempt's output.
        stderr: That attempt's errors.
    """

    id: str
    name: str
    tag: str | None = None
    command: str | None = None
    key: str | None
    replaced_by: str | None = None
    backend: str
    native_id: str | None
    state: State
    reason: str | None
    info: ExitInfo | None
    host: str | None
    submitted: datetime
    started: datetime | None
    attempts: int
    resources: Resources
    stdout: Path
    stderr: Path

    @property
    def group(self) -> str:
        """The id of its group, which stands for all the jobs of that call."""
        return group_id(self.id)

    @property
    def title(self) -> str:
        """How a person knows it: `align.S17`, or its name if it has no tag."""
        return self.name if self.tag is None else f"{self.name}.{self.tag}"


def group_id(job_id: str) -> str:
    """`k3f9x2` for `k3f9x2.17`."""
    return job_id.partition(".")[0]


def _streams(job: JobRow, fields: Mapping[str, Any], attempt: int) -> Streams:
    if job.is_barrier:
        return Streams(os.devnull, os.devnull)
    return job_files.streams(job, fields, attempt)


def _command(job: JobRow, fields: Mapping[str, Any]) -> str | None:
    command = job.caption or fields.get("command")
    return shlex.join(command) if isinstance(command, tuple) else command


def take(journal: Journal, pks: Iterable[int]) -> Iterator[Snapshot]:
    """These jobs, in the order of submission."""
    return of_rows(journal, journal.jobs.load(pks))


def of_rows(journal: Journal, jobs: Iterable[JobRow]) -> Iterator[Snapshot]:
    statuses = Statuses(journal)
    for job in jobs:
        fields = job.submitted_fields()
        info, status, streams = job.exit_info(), statuses.of(job), _streams(job, fields, job.attempt)
        successors = journal.jobs.ids([job.latest_try]) if job.latest_try else ()
        yield Snapshot(
            id=job.id,
            name=job.name,
            tag=job.tag,
            command=_command(job, fields),
            key=job.key,
            replaced_by=next((id for _, id in successors), None),
            backend=job.group.backend,
            native_id=job.native_id,
            state=status.state,
            reason=info.reason if info else status.reason,
            info=info,
            host=info.host if info else job.host,
            submitted=datetime.fromtimestamp(job.group.created, UTC),
            started=info.started if info else to_datetime(job.started),
            attempts=job.attempt,
            resources=resources_of(job.request),
            stdout=Path(streams.stdout),
            stderr=Path(streams.stderr),
        )


def attempts(journal: Journal, job: JobRow) -> list[Attempt]:
    """A job's attempts, the latest last."""
    found = []
    for stored in journal.jobs.attempts(job):
        streams = _streams(job, job.submitted_fields(), stored.number)
        found.append(
            Attempt(
                number=stored.number,
                native_id=stored.native_id,
                resources=resources_of(stored.request),
                info=stored.info,
                stdout=Path(streams.stdout),
                stderr=Path(streams.stderr),
            )
        )
    return found


def worker_attempts(journal: Journal, pks: Iterable[int]) -> list[Attempt]:
    """Those that reached the scheduler, of the workers of these jobs' groups."""
    workers = journal.jobs.load(pk for group in journal.groups.of_jobs(pks) for pk in group.worker_pks)
    return [attempt for worker in workers for attempt in attempts(journal, worker) if attempt.native_id]


def spec(context: Context, job: JobRow) -> JobSpec:
    """The job as it was submitted, with its defaults. Its `env` is in the spool, unless that was deleted."""
    fields = job.submitted_fields()
    if job.env is not None and (variables := context.variables_of(job.group)):
        fields["env"] = dict(variables.own[job.env])
    return restore(fields)
