"""What the end of a worker means for its group's jobs, in words for a person."""

from anybatch._engine import job_files
from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow, JobRow
from anybatch._model import workers
from anybatch._model.request import decode_request
from anybatch._model.values import ExitInfo, State
from anybatch._spool import files, worker_program
from anybatch._spool.worker.main import OWN_FAILURE

_SHELL_CODES = (126, 127)  # for a program that cannot be run


def lacked_python(worker: ExitInfo) -> bool:
    """Whether the worker's own code never ran, although its job started."""
    code = worker.exit_code or 0
    has_ended_itself = worker.state is State.FAILED and worker.usage.wall_seconds is not None
    return has_ended_itself and (0 < code < OWN_FAILURE or code in _SHELL_CODES)


def was_not_started(worker: ExitInfo) -> bool:
    """Whether the scheduler refused it, at the submit or later."""
    return worker.state is State.FAILED and not worker.started


def with_request(group: GroupRow, request: str | None, why: object) -> str:
    """The scheduler's words about a worker, with what that asked for, which the user may never have typed."""
    asked, slots = workers.describe(decode_request(request)), group.worker_plan().slots
    if not asked:
        return str(why)
    return f"{why} (a worker{f' with {slots} slots' if slots > 1 else ''} asks for {asked})"


def describe(worker: JobRow, attempt: int, info: ExitInfo) -> str:
    """What became of it, with the last thing that it printed if it failed."""
    text = info.reason or "left"
    if info.state is State.FAILED and not info.signal:
        stderr = job_files.streams(worker, worker.submitted_fields(), attempt).stderr
        if line := files.last_line(stderr):
            text += f" ({line.removeprefix('anybatch: ')})"
    return text


def for_jobs_left_over(journal: Journal, group: GroupRow) -> ExitInfo:
    """The verdict of a job that did not start, once its group gets no more workers."""
    ends = [
        (worker, attempt.number, attempt.info)
        for worker in journal.jobs.load(group.worker_pks)
        for attempt in journal.jobs.attempts(worker)[-2:]
        if attempt.info
    ]
    failures = [end for end in ends if end[2].state is not State.SUCCEEDED]
    if not failures:
        return ExitInfo(
            State.FAILED, reason="did not start: workers kept leaving without being able to run it"
        )
    worker, attempt, info = max(failures, key=lambda end: end[2].ended.timestamp() if end[2].ended else 0)
    if lacked_python(info):
        return ExitInfo(State.FAILED, reason=_without_python(worker, attempt, info))
    if info.state is State.CANCELLED:
        return ExitInfo(info.state, reason="did not start: its workers were cancelled from outside anybatch")
    if not info.started and info.state in (State.FAILED, State.LOST):
        reason = f"its worker {describe(worker, attempt, info)}"
        if was_not_started(info) and attempt < worker.attempt:  # a refusal at the submit has the request
            reason = with_request(group, worker.request, reason)
        return ExitInfo(info.state, reason=reason)
    reason = f"did not start: its workers kept dying. The last {describe(worker, attempt, info)}"
    return ExitInfo(State.FAILED, reason=reason)


def _without_python(worker: JobRow, attempt: int, info: ExitInfo) -> str:
    oldest = ".".join(map(str, worker_program.OLDEST_PYTHON))
    line = files.last_line(job_files.streams(worker, worker.submitted_fields(), attempt).stderr)
    return (
        f"did not start: workers need Python {oldest} or later, and {info.host or 'the node'} cannot run "
        f"them with {worker.group.worker_plan().python} ({line or info.reason}). Name another with "
        "worker_python (--worker-python), or use pack (--pack), which needs only bash"
    )
