"""Finds the jobs that a report is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from anybatch import Client, Job, Snapshot, SpecError


@dataclass(frozen=True)
class Subject:
    """What a report covers.

    Attributes:
        latest: The jobs whose states count.
        jobs: These and their earlier tries, all of which count in the cost.
        snapshots: One for each of `jobs`, in the order of submission.
    """

    latest: list[Snapshot]
    jobs: list[Job]
    snapshots: list[Snapshot]


def select(client: Client, ids: Sequence[str], since: datetime | None, until: datetime | None) -> Subject:
    """Return what these ids stand for, or the whole journal, as far as it was submitted in the period."""
    client.poll()
    jobs = client.jobs(*ids)
    if ids:
        unnamed = [job for job in jobs if job.id not in ids]  # a job's own id stands for itself alone
        jobs = list(dict.fromkeys(jobs + client.earlier_tries(unnamed)))
    if since:
        recent = set(client.jobs(since=since))
        jobs = [job for job in jobs if job in recent]
    if until:
        later = set(client.jobs(since=until))
        jobs = [job for job in jobs if job not in later]
    snapshots = list(client.snapshots(jobs, usage=True))
    if not snapshots:
        period = " in that period" if since or until else ""
        raise SpecError(f"there are no jobs to report on{period}")
    latest = [job for job in snapshots if job.replaced_by is None or job.id in ids]
    by_id = {job.id: job for job in jobs}
    return Subject(latest, [by_id[job.id] for job in snapshots], snapshots)
