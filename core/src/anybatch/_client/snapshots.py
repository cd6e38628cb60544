"""What the journal says about a job, as values."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anybatch._engine import entries, troubles
from anybatch._engine.closed_queues import why_closed
from anybatch._journal.database import ENDED, UNSENT, Journal, Row, decode_info
from anybatch._model import fields
from anybatch._model.spec import JobSpec, restore
from anybatch._model.values import ExitInfo, Resources, State, Status, Usage
from anybatch._spool import layout as spool

Unsent = tuple[int, int, str | None]
"""A group, a phase and a request: jobs that agree in these have not been sent for the same reason."""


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
        id: The job's id. Its group's id is the part before the dot.
        name: Its name, or else its program's.
        key: What `submit_many` was given for it in `keys`.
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
    key: str | None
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


def as_json(job: Snapshot) -> dict[str, Any]:
    """The object that `--json` prints."""
    info = job.info
    return {
        "id": job.id,
        "name": job.name,
        "backend": job.backend,
        "native_id": job.native_id,
        "state": str(job.state),
        "exit_code": info and info.exit_code,
        "signal": info and info.signal,
        "reason": job.reason,
        "host": job.host,
        "submitted": job.submitted.isoformat(),
        "started": job.started and job.started.isoformat(),
        "ended": info and info.ended and info.ended.isoformat(),
        "attempts": job.attempts,
        "stdout": str(job.stdout),
        "stderr": str(job.stderr),
        "usage": asdict(info.usage if info else Usage()),
    }


def status(journal: Journal, row: Row, known: dict[Unsent, str] | None = None) -> Status:
    """A job's status. One that has not reached the scheduler says what it waits for."""
    state, reason = State(row["state"]), row["reason"]
    if row["phase"] == ENDED or state is not State.PENDING or row["native_id"]:
        return Status(state, reason)
    if row["phase"] == UNSENT and row["waits"]:
        return Status(state, f"waits for {row['waits']:,} other job{'s' * (row['waits'] > 1)} to end")
    known = {} if known is None else known
    if (key := (row["grp"], row["phase"], row["request"])) not in known:
        known[key] = _why_unsent(journal, row)
    return Status(state, f"{reason}; {known[key]}" if reason else known[key])


def _why_unsent(journal: Journal, row: Row) -> str:
    site = row["site"]
    trouble = troubles.outage(journal, site) or troubles.of_hook(journal, site, "submit")
    if row["phase"] != UNSENT:
        trouble = trouble or troubles.of_hook(journal, site, "find")
        if trouble is None:
            return "being submitted"
        answer = "no answer" if trouble.kind is troubles.Kind.OUTAGE else "no usable answer"
        return f"its submit got {answer}: {trouble.message}"
    if trouble:
        return f"not sent yet: {trouble.message}"
    if closed := why_closed(journal, site, row["profile"], row["request"]):
        return f"held back: {closed}"
    if row["max_running"]:
        return f"held back: max_running is {row['max_running']:,}"
    holdup = journal.value("SELECT holdup FROM sites WHERE site = ?", site)
    return f"held back: {holdup}" if holdup else "not sent yet"


def _paths(row: Row, attempt: int | None = None) -> tuple[Path, Path]:
    if row["request"] is None:
        return Path(os.devnull), Path(os.devnull)
    stdout, stderr = entries.streams(row, fields.decode(row["spec"]), attempt)
    return Path(stdout), Path(stderr)


def snapshots(journal: Journal, pks: Iterable[int]) -> Iterator[Snapshot]:
    """These jobs, in the order of submission."""
    known: dict[Unsent, str] = {}
    for row in entries.load(journal, pks):
        info = decode_info(row["info"]) if row["info"] else None
        now, (stdout, stderr) = status(journal, row, known), _paths(row)
        yield Snapshot(
            id=entries.job_id(row),
            name=entries.name(row),
            key=None if row["key"] is None else os.fsdecode(row["key"]),
            backend=row["backend"],
            native_id=row["native_id"],
            state=now.state,
            reason=info.reason if info else now.reason,
            info=info,
            host=info.host if info else row["host"],
            submitted=datetime.fromtimestamp(row["created"], UTC),
            started=info.started if info else row["started"] and datetime.fromtimestamp(row["started"], UTC),
            attempts=row["attempt"],
            resources=entries.resources(row["request"]),
            stdout=stdout,
            stderr=stderr,
        )


def attempts(journal: Journal, row: Row) -> list[Attempt]:
    """A job's attempts, the latest last."""
    query = (
        "SELECT number, native_id, request, info FROM attempts WHERE job = ? AND number < ? ORDER BY number"
    )
    stored = [
        *journal.rows(query, row["pk"], row["attempt"]),
        (row["attempt"], row["native_id"], row["request"], row["info"]),
    ]
    found = []
    for number, native_id, request, info in stored:
        stdout, stderr = _paths(row, number)
        resources = entries.resources(request)
        ended = decode_info(info) if info else None
        found.append(
            Attempt(
                number=number,
                native_id=native_id,
                resources=resources,
                info=ended,
                stdout=stdout,
                stderr=stderr,
            )
        )
    return found


def spec(row: Row, environments: dict[int, Any]) -> JobSpec:
    """The job as it was submitted, with its defaults. `environments` caches the spool's, by group."""
    found = fields.decode(row["spec"])
    if row["env"] is not None:
        if row["grp"] not in environments:
            environments.clear()
            environments[row["grp"]] = stored = spool.read_environment(os.fsdecode(row["spool"]), row["gid"])
        else:
            stored = environments[row["grp"]]
        if stored:
            found["env"] = dict(stored[1][row["env"]])
    return restore(found)
