"""What comes back for a job: its input object, plus `result`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from anybatch import ExitInfo, State
from anybatch_farm._graph.task import Task
from anybatch_farm._resume.earlier import Earlier


@dataclass(frozen=True, slots=True)
class End:
    """How a job ended. `error` says why it was no valid job.

    With `kept`, it had succeeded before this start.
    """

    info: ExitInfo
    id: str | None = None
    engine_id: str | None = None
    submitted: datetime | None = None
    attempts: int = 0
    stdout: str | None = None
    stderr: str | None = None
    error: str | None = None
    kept: bool = False

    @classmethod
    def of(cls, job: Earlier, *, kept: bool = False) -> "End":
        """Describe a job that has ended."""
        info = job.info or ExitInfo(job.state)
        streams = job.streams() if info.started else None
        return cls(
            info,
            id=job.id,
            engine_id=job.native_id,
            submitted=job.submitted,
            attempts=job.attempts,
            stdout=str(streams[0]) if streams else None,
            stderr=str(streams[1]) if streams else None,
            kept=kept,
        )

    @classmethod
    def invalid(cls, task: Task, why: object) -> "End":
        """Describe a job that cannot be submitted."""
        error = f"{task.where}: {why}"
        return cls(ExitInfo(State.FAILED, reason=error), error=error)

    @classmethod
    def unrun(cls, state: State, reason: str | None) -> "End":
        """Describe a job that was never started."""
        return cls(ExitInfo(state, reason=reason))


Ends = list[tuple[Task, End]]


def output_object(task: Task, end: End) -> dict[str, Any]:
    """Return the object that is printed for a job. docs/farm.md lists the keys of its `result`."""
    info = end.info
    elapsed = info.ended - info.started if info.ended and info.started else None
    result = {
        "id": end.id,
        "state": str(info.state),
        "code": info.exit_code,
        "status": "ok" if info.state is State.SUCCEEDED else "error",
        "reason": info.reason,
        "host": info.host,
        "engine_id": end.engine_id,
        "submitted": _iso(end.submitted),
        "started": _iso(info.started),
        "completed": _iso(info.ended),
        "received": _iso(datetime.now(UTC)),
        "elapsed": None if elapsed is None else str(elapsed),
        "seconds": None if elapsed is None else elapsed.total_seconds(),
        "attempts": end.attempts,
        "stdout": end.stdout,
        "stderr": end.stderr,
        "line": task.line,
        "kept": end.kept,
    }
    if task.is_row:
        result["step"] = task.step
        result["tag"] = task.tag
        command = task.own.get("command")
        result["cmd"] = task.shown or command if isinstance(command, str) else command
    if end.error:
        result["error"] = end.error
    return {**task.item, "result": result}


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None
