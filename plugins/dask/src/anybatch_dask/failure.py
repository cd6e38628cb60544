"""What the user is told when worker jobs keep dying."""

import os
import re
from pathlib import Path

from anybatch import AnybatchError, ExitInfo, Snapshot

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class WorkersFailedError(AnybatchError):
    """Worker jobs kept dying, and are no longer replaced.

    Attributes:
        job_id: The last job that died.
        info: How it ended, or `None` if it was still listed when its workers vanished.
        log: The end of its log.
    """

    def __init__(self, message: str, job_id: str = "", info: ExitInfo | None = None, log: str = "") -> None:
        super().__init__(message)
        self.job_id, self.info, self.log = job_id, info, log


def tail(path: Path, size: int) -> str:
    """The last `size` bytes of a file, safe to print. A file that cannot be read is empty."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            text = file.read(size).decode(errors="replace")
    except OSError:
        return ""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n")).rstrip()


def log_of(job: Snapshot, size: int = 4000) -> str:
    """The end of a job's output and errors."""
    return "\n".join(filter(None, (tail(path, size) for path in dict.fromkeys((job.stdout, job.stderr)))))


def describe(job: Snapshot) -> str:
    """How a worker job died, in a line."""
    if job.info is None:
        return f"{job.id} is {job.state}, but its workers have vanished"
    code = f" with exit code {job.info.exit_code}" if job.info.exit_code else ""
    host = f" on {job.host}" if job.host else ""
    return f"{job.id} ended as {job.state}{code}{host}" + (f" ({job.reason})" if job.reason else "")


def give_up(job: Snapshot, replacements: int) -> WorkersFailedError:
    """The error for the job that used up the last replacement. It reads files."""
    log = log_of(job)
    shown = f"The end of its log, {job.stderr}:\n{log}" if log else f"Its log, {job.stderr}, is empty."
    message = (
        f"worker jobs keep dying (replacements={replacements}); fix the cause, then call scale() or adapt(). "
        f"The last one, {describe(job)}. {shown}"
    )
    return WorkersFailedError(message, job.id, job.info, log)
