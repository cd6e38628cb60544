"""What comes back for a job: its input object, plus `result`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from anybatch import ExitInfo, Snapshot, State
from anybatch_farm._tasks import Task


@dataclass(frozen=True, slots=True)
class End:
    """How a job ended, wherever it ran. `error` says why it was no valid job."""

    info: ExitInfo
    id: str | None = None
    engine_id: str | None = None
    submitted: datetime | None = None
    attempts: int = 0
    stdout: str | None = None
    stderr: str | None = None
    error: str | None = None

    @classmethod
    def of(cls, job: Snapshot) -> "End":
        """For a job that has ended."""
        info = job.info or ExitInfo(job.state)
        streams = (str(job.stdout), str(job.stderr)) if info.started else ()
        return cls(info, job.id, job.native_id, job.submitted, job.attempts, *streams)

    @classmethod
    def invalid(cls, task: Task, why: object) -> "End":
        """For a job that cannot be submitted."""
        error = f"{task.where}: {why}"
        return cls(ExitInfo(State.FAILED, reason=error), error=error)

    @classmethod
    def unrun(cls, state: State, reason: str | None) -> "End":
        """For a job that was never started."""
        return cls(ExitInfo(state, reason=reason))


def result(task: Task, end: End) -> dict[str, Any]:
    """The object that is printed."""
    info = end.info
    elapsed = info.ended - info.started if info.ended and info.started else None
    found = {
        "id": end.id,
        "state": str(info.state),
        "code": info.exit_code,
        "status": "ok" if info.state is State.SUCCEEDED else "error",
        "reason": info.reason,
        "host": info.host,
        "engine_id": end.engine_id,
        "submitted": end.submitted and end.submitted.isoformat(),
        "started": info.started and info.started.isoformat(),
        "completed": info.ended and info.ended.isoformat(),
        "received": datetime.now(UTC).isoformat(),
        "elapsed": None if elapsed is None else str(elapsed),
        "seconds": None if elapsed is None else elapsed.total_seconds(),
        "attempts": end.attempts,
        "stdout": end.stdout,
        "stderr": end.stderr,
        "line": task.line,
    }
    if task.is_row:
        found |= {"step": task.step, "cmd": task.own.get("command")}
    if end.error:
        found["error"] = end.error
    return {**task.item, "result": found}
