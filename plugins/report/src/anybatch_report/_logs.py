"""Reads the ends of logs, and finds the error in them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from anybatch import Snapshot, State

MAX_LINES = 20
MAX_LOGS_READ = 10_000
_MAX_BYTES = 4000
_MAX_ERROR_LENGTH = 300
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
_BARE_EXIT = re.compile(r"exited with code [1-9]")
_FRAME = re.compile(r'  File ".*", line \d+')
_AFTER_AN_ERROR = re.compile(
    r"Execution halted|Calls: |In addition: |Try '.*--help'|srun: error: .* Exited with"
)

Errors = dict[Path, str]
"""The line that tells of the error, by the log that it is in."""


def errors(jobs: Iterable[Snapshot]) -> Errors:
    """Read those of the jobs whose reason is no more than an exit code, the latest first."""
    paths = [job.stderr for job in jobs if needs_its_log(job)]
    return {path: error_in(tail(path)) for path in list(dict.fromkeys(reversed(paths)))[:MAX_LOGS_READ]}


def needs_its_log(job: Snapshot) -> bool:
    """Return True if only its log can tell why it failed."""
    return job.state is State.FAILED and job.started is not None and bool(_BARE_EXIT.match(job.reason or ""))


def error_in(text: str) -> str:
    """The exception of the last traceback, or else the last line that says what went wrong."""
    lines = [line for line in text.split("\n") if line.strip() and not _AFTER_AN_ERROR.match(line)]
    frames = [number for number, line in enumerate(lines) if _FRAME.match(line)]
    after_frames = [line for line in lines[frames[-1] :] if not line[0].isspace()] if frames else []
    return "".join(after_frames[:1] or lines[-1:]).strip()[:_MAX_ERROR_LENGTH]


def tail(path: Path) -> str:
    """Return the last lines as a terminal would have left them. What is no readable file has none."""
    try:
        if not path.is_file():  # to open a pipe would block
            return ""
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _MAX_BYTES))
            text = file.read(_MAX_BYTES).decode(errors="replace")
    except OSError:
        return ""
    lines = _COLOUR_CODE.sub("", text).rstrip().split("\n")[-MAX_LINES:]
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)  # a progress bar's last state
