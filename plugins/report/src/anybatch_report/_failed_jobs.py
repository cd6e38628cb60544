"""Chooses the failed jobs that the page shows, and reads the ends of their logs."""

import itertools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from anybatch import Snapshot, State
from anybatch_report import _causes

MAX_JOBS = 20
MAX_LINES = 20
_MAX_BYTES = 4000
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")


@dataclass(frozen=True)
class FailedJob:
    """A job, and the end of each of its logs that has any text."""

    job: Snapshot
    logs: dict[Path, str]


def choose(jobs: Iterable[Snapshot]) -> tuple[list[FailedJob], int]:
    """Return the jobs to show, and how many there are in all. The causes take turns, so a rare one shows."""
    groups = _causes.by_cause(job for job in jobs if job.state is not State.SKIPPED)
    in_turns = (job for turn in itertools.zip_longest(*groups) for job in turn if job)
    chosen = [FailedJob(job, _logs(job)) for job in itertools.islice(in_turns, MAX_JOBS)]
    return chosen, sum(map(len, groups))


def _logs(job: Snapshot) -> dict[Path, str]:
    if job.started is None:  # a file of that name is an earlier job's
        return {}
    return {path: tail for path in (job.stderr, job.stdout) if (tail := _tail(path))}


def _tail(path: Path) -> str:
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
