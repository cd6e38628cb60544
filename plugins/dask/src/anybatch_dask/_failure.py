"""What the user is told when worker jobs keep dying."""

import os
import re
from pathlib import Path

from anybatch import AnybatchError, ExitInfo, Snapshot

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and line feed
_LOG_BYTES_IN_ERROR = 4000


class WorkersFailedError(AnybatchError):
    """Worker jobs kept dying, and are no longer replaced.

    Attributes:
        job_id: The last job that died.
        info: How it ended, or `None` if it was still listed when its workers vanished.
        log: The end of its log.
    """

    def __init__(self, message: str, job_id: str = "", info: ExitInfo | None = None, log: str = "") -> None:
        super().__init__(message)
        self.job_id = job_id
        self.info = info
        self.log = log


def workers_failed(job: Snapshot, replacements: int) -> WorkersFailedError:
    """Make the error for the job that used up the last replacement. It reads files."""
    log = log_tail(job, _LOG_BYTES_IN_ERROR)
    shown = f"The end of its log, {job.stderr}:\n{log}" if log else f"Its log, {job.stderr}, is empty."
    message = (
        f"worker jobs keep dying (replacements={replacements}); fix the cause, then call scale() or adapt(). "
        f"The last one, {describe(job)}. {shown}"
    )
    return WorkersFailedError(message, job.id, job.info, log)


def describe(job: Snapshot) -> str:
    """Say in a line how a worker job died."""
    if job.info is None:
        return f"{job.id} is {job.state}, but its workers have vanished"
    line = f"{job.id} ended as {job.state}"
    if job.info.exit_code:
        line += f" with exit code {job.info.exit_code}"
    if job.host:
        line += f" on {job.host}"
    if job.reason:
        line += f" ({job.reason})"
    return line


def log_tail(job: Snapshot, size: int) -> str:
    """Return the last `size` bytes of a job's output, and of its errors if they have a file of their own."""
    paths = [job.stdout] if job.stdout == job.stderr else [job.stdout, job.stderr]
    tails = [file_tail(path, size) for path in paths]
    return "\n".join(tail for tail in tails if tail)


def file_tail(path: Path, size: int) -> str:
    """Return the last `size` bytes of a file, safe to print. A file that cannot be read is empty."""
    try:
        with path.open("rb") as file:
            file_size = file.seek(0, os.SEEK_END)
            file.seek(max(0, file_size - size))
            text = file.read(size).decode(errors="replace")
    except OSError:
        return ""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n")).rstrip()
