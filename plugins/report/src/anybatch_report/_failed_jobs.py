"""Chooses the failed jobs that the page shows, and reads the ends of their logs."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from anybatch import Snapshot, State
from anybatch_report import _causes
from anybatch_report._logs import Errors, tail

MAX_JOBS = 20


@dataclass(frozen=True)
class FailedJob:
    """A job, and the end of each of its logs that has any text."""

    job: Snapshot
    logs: dict[Path, str]


def choose(jobs: Iterable[Snapshot], errors: Errors | None = None) -> tuple[list[FailedJob], int]:
    """Return the jobs to show, and how many there are in all. The causes take turns, so a rare one shows."""
    groups = _causes.by_cause((job for job in jobs if job.state is not State.SKIPPED), errors or {})
    in_turns = (job for turn in itertools.zip_longest(*groups) for job in turn if job)
    chosen = [FailedJob(job, _logs(job)) for job in itertools.islice(in_turns, MAX_JOBS)]
    return chosen, sum(map(len, groups))


def _logs(job: Snapshot) -> dict[Path, str]:
    if job.started is None:  # a file of that name is an earlier job's
        return {}
    return {path: text for path in (job.stderr, job.stdout) if (text := tail(path))}
