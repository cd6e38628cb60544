"""How often a cluster is polled. All of a user's clients draw on one bucket, which the journal keeps."""

import functools
import json
import time
from collections.abc import Callable
from dataclasses import astuple

from anybatch._config import Config
from anybatch._engine.cluster import rate_limit
from anybatch._engine.cluster.connection import Connection
from anybatch._engine.cluster.rate_limit import Bucket
from anybatch._engine.cluster.site import Site
from anybatch._journal import Journal

_DEFAULT_INTERVAL = 60.0
_POLL_SHARE = 100  # polls take at most one part in this many of a client's time


class QueryBudget:
    """Applies `rate_limit` to the journal's bucket.

    Attributes:
        poll_cost: The CPU seconds that the last look at the queue took.
    """

    def __init__(self, config: Config, connection: Connection, site: Site, journal: Journal) -> None:
        self._configured_interval = config.scheduler.poll_interval
        self._connection = connection
        self._site = site
        self._journal = journal
        # This client's polls alone, on the monotonic clock. Clients whose clocks disagree would each find
        # the shared bucket full after the other's poll.
        self._own = Bucket()
        self.poll_cost = 0.0

    @property
    def interval(self) -> float:
        """Seconds between regular polls."""
        if self._configured_interval:
            return self._configured_interval.total_seconds()
        known = self._connection.known
        if known and known.poll_interval:  # a backend's short default suits a short queue
            affordable = min(_DEFAULT_INTERVAL, self.poll_cost * _POLL_SHARE)
            return max(known.poll_interval.total_seconds(), affordable)
        return _DEFAULT_INTERVAL

    def next_poll(self) -> float:
        """When the scheduler is to be asked again."""
        now = time.time()
        due = rate_limit.next_poll(self._shared(), now, self.interval)
        wait = self._seconds_to_own_token()
        return max(due, now + wait) if wait else due

    def take_turn(self, *, asked_for: bool) -> bool:
        """Whether this client polls now. Of several that find a poll due, only one does.

        Args:
            asked_for: A person wants fresh states, so a poll may come before it is due.
        """
        if self._seconds_to_own_token() or not self._allows(asked_for):
            return False
        with self._journal.transaction():
            if not self._allows(asked_for):  # another client was quicker
                return False
            self._count(rate_limit.poll_started)
            self._own = rate_limit.poll_started(self._own, time.monotonic(), self.interval)
        return True

    def poll_finished(self, *, verdict_waits: bool, grace_ends: float | None) -> None:
        self._count(
            functools.partial(rate_limit.poll_finished, verdict_waits=verdict_waits, grace_ends=grace_ends)
        )

    def request_poll(self) -> None:
        """Bring the next poll forward, for a verdict."""
        self._count(rate_limit.poll_requested)

    def jobs_submitted(self) -> None:
        self._count(rate_limit.jobs_submitted)

    def _seconds_to_own_token(self) -> float:
        return rate_limit.seconds_to_next_token(self._own, time.monotonic(), self.interval)

    def _allows(self, asked_for: bool) -> bool:
        shared, now = self._shared(), time.time()
        if rate_limit.next_poll(shared, now, self.interval) <= now:
            return True
        return asked_for and rate_limit.allows_status(shared, now, self.interval)

    def _shared(self) -> Bucket:
        """The journal's bucket, with any request that a reader of records has left beside it."""
        row = self._journal.sites.get(self._site.key)
        bucket = Bucket(*json.loads(row.query_budget)) if row.query_budget else Bucket()
        if row.poll_requested_at:
            return rate_limit.poll_requested(bucket, row.poll_requested_at, self.interval)
        return bucket

    def _count(self, event: Callable[[Bucket, float, float], Bucket]) -> None:
        with self._journal.transaction():
            bucket = event(self._shared(), time.time(), self.interval)
            self._journal.sites.set_query_budget(self._site.key, astuple(bucket))
