"""Cancels and changes jobs. Ids are reused, so the queue is listed first, to see which are still ours."""

import re
from collections.abc import Sequence

from anybatch import Action, Handle, RejectedError, Reply, Shell
from anybatch_sge import _errors, _ids, _status

# What qdel, qhold, qrls and qalter say of a job that has ended, and how they start any other complaint.
_JOB_HAS_ENDED = _errors.message_pattern(
    r'(?:denied: )?job "[0-9]+"(?: task "[0-9]+")? does not exist(?: for user\(s\) .*)?',
    r'job "[0-9]+" task id range "\S+" comprises no tasks(?: under user\(s\) .*)?',
    r"The job \S+ of user\(s\) .* does not exist",
    "job [0-9]+ is already in deletion",
)
_COMPLAINT = re.compile(r"(?:denied|error|job rejected|qdel|qhold|qrls|qalter): |ERROR! |alternation of job ")


def cancel(shell: Shell, handles: Sequence[Handle]) -> None:
    """Delete those of the jobs that are in the queue."""
    _change_our_jobs(shell, "qdel", handles)


def control(shell: Shell, handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
    """Do this to those of the jobs that are in the queue."""
    if action == "hold":
        _change_our_jobs(shell, "qhold", handles)
    elif action == "release":
        _change_our_jobs(shell, "qrls", handles)
    elif action == "priority":
        _set_priority(shell, handles, value)
    else:
        raise RejectedError("Grid Engine has no command that sends a signal to a job")


def _change_our_jobs(shell: Shell, program: str, handles: Sequence[Handle]) -> None:
    """A job that may be a stranger's is left alone, and does not keep the others from their change."""
    if not handles:
        return
    located = _status.list_queue(shell).with_tokens(shell, handles).locate(handles)
    _change(shell, [program], _ids.format_ids(located.rows))
    located.raise_if_uncertain()


def _set_priority(shell: Shell, handles: Sequence[Handle], priority: str | int | None) -> None:
    queue = _status.list_queue(shell).with_tokens(shell, handles)
    located = queue.locate(handles)
    located.raise_if_uncertain()
    jobs = {row.job for row in located.rows.values()}
    waiting_rows = {row for row in queue.rows if row.job in jobs and "q" in row.state}
    waiting_count = sum(len(span) for row in waiting_rows for span in row.tasks)
    requested_count = sum(row in waiting_rows for row in located.rows.values())
    if requested_count < waiting_count:
        raise RejectedError("Grid Engine keeps one priority for a whole array: set it for all of its jobs")
    _change(shell, ["qalter", "-p", str(priority)], sorted(jobs))


def _change(shell: Shell, command: list[str], ids: list[str]) -> None:
    for chunk in shell.chunks(ids):
        reply = _errors.require_answer(shell.run([*command, *chunk], check=False))
        if reply.returncode:
            _raise_unless_jobs_ended(reply)


def _raise_unless_jobs_ended(reply: Reply) -> None:
    if not (reply.stdout or reply.stderr).endswith("\n"):  # cut off
        raise reply.unavailable()
    lines = _errors.output(reply).splitlines()
    complaints = [line for line in lines if _COMPLAINT.match(line) and not _JOB_HAS_ENDED.match(line)]
    if not complaints and any(_JOB_HAS_ENDED.match(line) for line in lines):
        return  # that explains the exit status, so the rest is a login banner or tells of success
    message = _errors.printable("; ".join(complaints)) or reply.message
    raise RejectedError(f"{reply.argv[0]}: {message}")
