"""Adds the scheduler's figures to verdicts that were settled without it."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from anybatch._engine import job_files
from anybatch._engine.cluster import Cluster, Clusters
from anybatch._journal import Journal
from anybatch._journal.errors import JournalError
from anybatch._journal.rows import Route
from anybatch._model.values import ExitInfo, Handle, Usage
from anybatch.errors import AnybatchError

_NEIGHBOURS = 5000
# A record is written a moment before the scheduler sees the job end. So for a job that has only just ended,
# accounting is asked again after each of these pauses.
_PAUSES = (0.25, 0.5, 1.0, 1.5)
_JUST_ENDED_SECONDS = 5
_UNSAMPLED_SECONDS = 1  # accounting never has the memory of a shorter job


class _Ended(NamedTuple):
    pk: int
    info: ExitInfo


class Accountant:
    """Asks in bulk, and not again within a poll interval about a job of which nothing was known."""

    def __init__(self, journal: Journal, clusters: Clusters) -> None:
        self._journal = journal
        self._clusters = clusters
        self._ask_again_at: dict[int, float] = {}

    def complete(self, pks: Sequence[int]) -> None:
        """Fetch what is missing for these jobs. It never changes a state, and an outage is no error."""
        now = time.monotonic()
        wanted = {pk for pk in self._journal.jobs.lacking_usage(pks) if self._ask_again_at.get(pk, 0) <= now}
        if wanted and len(pks) == 1:  # the caller is likely to go through the whole group
            wanted.update(self._journal.jobs.lacking_usage_near(pks[0], _NEIGHBOURS))
        by_route: dict[Route, dict[Handle, _Ended]] = {}
        for job in self._journal.jobs.load(wanted):
            handle, info = job_files.handle(job), job.exit_info()
            if handle and info:
                by_route.setdefault(job.group.route, {})[handle] = _Ended(job.pk, info)
        for route, jobs in by_route.items():
            cluster = self._clusters.serving(route)
            if cluster is None:
                continue
            self._ask_again_at.update((job.pk, now + cluster.budget.interval) for job in jobs.values())
            try:
                self._fetch(cluster, jobs, awaited=set(pks))
            except JournalError:
                raise
            except AnybatchError:
                continue

    def _fetch(self, cluster: Cluster, jobs: dict[Handle, _Ended], awaited: Collection[int]) -> None:
        left = self._ask(cluster, jobs)
        for pause in _PAUSES:
            if not any(job.pk in awaited and _age(job.info) < _JUST_ENDED_SECONDS for job in left.values()):
                return
            time.sleep(pause)
            left = self._ask(cluster, left)

    def _ask(self, cluster: Cluster, jobs: dict[Handle, _Ended]) -> dict[Handle, _Ended]:
        """Store what accounting has, and return the jobs for which it may yet have more."""
        reports = cluster.backend.exit_info(list(jobs))
        grace = cluster.grace if cluster.can_connect() else math.inf  # accounting may outlive the controller
        left = dict(jobs)
        with self._journal.changing() as change:
            for handle in reports.keys() & jobs.keys():
                pk, info = jobs[handle]
                usage = _merge(info.usage, reports[handle].usage)
                # Accounting can have a job's end before its memory.
                has_memory = usage.max_rss_bytes is not None
                complete = has_memory or (usage.wall_seconds or 0) < _UNSAMPLED_SECONDS or _age(info) > grace
                change.add_usage(pk, replace(info, usage=usage), complete=complete)
                if complete:
                    del left[handle]
        return left


def _age(info: ExitInfo) -> float:
    return abs(time.time() - info.ended.timestamp()) if info.ended else math.inf


def _merge(ours: Usage, theirs: Usage) -> Usage:
    cpu = [seconds for seconds in (ours.cpu_seconds, theirs.cpu_seconds) if seconds is not None]
    wall = theirs.wall_seconds if ours.wall_seconds is None else ours.wall_seconds
    return Usage(wall, max(cpu, default=None), theirs.max_rss_bytes or ours.max_rss_bytes)
