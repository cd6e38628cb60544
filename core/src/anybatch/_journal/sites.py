"""What a user's clients share about each scheduler: its budget for queries, its limits, and its failures."""

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from anybatch._journal.database import IN, Database, many
from anybatch._journal.encoding import storable
from anybatch._journal.rows import UNSENT, Route, SiteRow, columns

_FAILURES = "SELECT kind, message, count, last, hook FROM hook_failures WHERE site = ?1"
# A hook's failure concerns only the groups that wait for that hook.
_THEIRS = f"group_pk {IN.replace('?', '?2')}"
_AWAITED = f"""CASE hook
    WHEN 'submit' THEN EXISTS (SELECT 1 FROM jobs INDEXED BY unsent_jobs WHERE {UNSENT} AND {_THEIRS})
        OR EXISTS (SELECT 1 FROM batches WHERE unanswered AND {_THEIRS})
    WHEN 'find' THEN EXISTS (SELECT 1 FROM batches WHERE unanswered AND {_THEIRS})
    WHEN 'cancel' THEN EXISTS (SELECT 1 FROM cancels c JOIN batches b ON b.pk = c.batch_pk WHERE {_THEIRS})
    ELSE EXISTS (SELECT 1 FROM batches INDEXED BY open_batches WHERE open_jobs > 0 AND {_THEIRS})
    END"""
_CLOSED_KEY = "site = ? AND settings = ? AND request = ?"


class FailureKind(StrEnum):
    """The three ways in which a call to a scheduler fails."""

    OUTAGE = "outage"
    UNREADABLE = "unreadable"
    DENIED = "denied"


@dataclass(frozen=True, slots=True)
class Failure:
    """Calls that failed in a row: how the last one did, and when. An outage has no `hook`."""

    kind: FailureKind
    message: str
    count: int
    last: float
    hook: str | None = None


class ClosedRequest(NamedTuple):
    """A request that the scheduler has turned down `times` in a row, most recently at `last`."""

    request: str
    times: int
    last: float


class Sites:
    """Reads and writes the tables `sites`, `hook_failures` and `closed_queues`."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def register(self, site: str) -> None:
        """Make sure that the site has its row."""
        self._db.run("INSERT OR IGNORE INTO sites (site) VALUES (?)", site)

    def get(self, site: str) -> SiteRow:
        """The row of a site that is registered."""
        return SiteRow(*self._db.rows(f"SELECT {columns(SiteRow, 's')} FROM sites s WHERE site = ?", site)[0])

    def _update(self, site: str, **values: Any) -> None:
        assignments = ", ".join(f"{name} = ?" for name in values)
        self._db.run(f"UPDATE sites SET {assignments} WHERE site = ?", *values.values(), site)

    # Limits

    def set_query_budget(self, site: str, budget: Sequence[object]) -> None:
        """Store a budget that has taken account of `poll_requested_at`."""
        self._update(site, query_budget=json.dumps(budget), poll_requested_at=None)

    def throttle_reason(self, site: str) -> str | None:
        """The limit that jobs last waited for."""
        reason: str | None = self._db.value("SELECT throttle_reason FROM sites WHERE site = ?", site)
        return reason

    def set_throttle_reason(self, site: str, reason: str) -> None:
        if self.throttle_reason(site) != storable(reason):  # a write would wake every other client
            self._update(site, throttle_reason=storable(reason))

    def set_queue_limit(self, site: str, elements: int) -> None:
        """The scheduler has just said that the queue is full, with this many of ours in it."""
        self._update(site, queue_limit=elements, queue_limit_at=time.time())

    # Failures. An outage is the whole site's, and any answer ends it. Any other lasts until its hook works.

    def outage(self, site: str) -> Failure | None:
        query = "SELECT outage_message, outage_count, outage_at FROM sites WHERE site = ? AND outage_count"
        rows = self._db.rows(query, site)
        return Failure(FailureKind.OUTAGE, *rows[0]) if rows else None

    def hook_failure(self, site: str, hook: str) -> Failure | None:
        found = self._failures(f"{_FAILURES} AND hook = ?2", site, hook)
        return found[0] if found else None

    def failures_delaying(self, site: str, groups: Collection[int]) -> list[Failure]:
        """What keeps these groups' jobs waiting. During an outage nothing else is known to."""
        if outage := self.outage(site):
            return [outage]
        return self._failures(f"{_FAILURES} AND {_AWAITED} ORDER BY hook", site, many(groups))

    def _failures(self, query: str, *parameters: object) -> list[Failure]:
        return [Failure(FailureKind(kind), *rest) for kind, *rest in self._db.rows(query, *parameters)]

    def call_failed(self, site: str, hook: str, kind: FailureKind, message: str) -> None:
        if kind is FailureKind.OUTAGE:
            statement = """UPDATE sites SET outage_message = ?, outage_count = outage_count + 1, outage_at = ?
                WHERE site = ?"""
            self._db.run(statement, storable(message), time.time(), site)
            return
        with self._db.transaction():
            before = self.hook_failure(site, hook)
            count = before.count + 1 if before and before.kind is kind else 1
            self._end_outage(site)
            statement = "INSERT OR REPLACE INTO hook_failures VALUES (?, ?, ?, ?, ?, ?)"
            self._db.run(statement, site, hook, kind, storable(message), count, time.time())

    def call_worked(self, site: str, hook: str) -> None:
        self._end_outage(site)
        self.forget_hook_failure(site, hook)

    def forget_hook_failure(self, site: str, hook: str) -> None:
        """An outage goes on."""
        self._db.run("DELETE FROM hook_failures WHERE site = ? AND hook = ?", site, hook)

    def _end_outage(self, site: str) -> None:
        self._db.run(
            "UPDATE sites SET outage_message = NULL, outage_count = 0 WHERE site = ? AND outage_count", site
        )

    # Requests that are turned down for now, as in a drained partition

    def why_closed(self, route: Route, request: str | None) -> str | None:
        """The scheduler's words, if it turned this request down when it was last offered."""
        query = f"SELECT reason FROM closed_queues WHERE {_CLOSED_KEY}"
        reason: str | None = self._db.value(query, *_closed_key(route, request))
        return reason

    def closed_requests(self, route: Route) -> list[ClosedRequest]:
        """Those that are not to be offered yet, the one that has waited longest first."""
        query = """SELECT request, count, last FROM closed_queues
            WHERE site = ? AND settings = ? AND last IS NOT NULL ORDER BY last"""
        return [ClosedRequest(*values) for values in self._db.rows(query, route.site, _settings(route))]

    def request_turned_down(self, route: Route, request: str, reason: str) -> None:
        key = _closed_key(route, request)
        with self._db.transaction():
            before = self._db.value(f"SELECT count FROM closed_queues WHERE {_CLOSED_KEY}", *key) or 0
            statement = "INSERT OR REPLACE INTO closed_queues VALUES (?, ?, ?, ?, ?, ?)"
            self._db.run(statement, *key, storable(reason), before + 1, time.time())

    def request_may_be_offered(self, route: Route, request: str) -> None:
        self._db.run(
            f"UPDATE closed_queues SET last = NULL WHERE {_CLOSED_KEY}", *_closed_key(route, request)
        )

    def request_taken(self, route: Route, request: str) -> None:
        self._db.run(f"DELETE FROM closed_queues WHERE {_CLOSED_KEY}", *_closed_key(route, request))


def _closed_key(route: Route, request: str | None) -> tuple[str, str, str | None]:
    return route.site, _settings(route), request


def _settings(route: Route) -> str:
    return route.settings or route.profile or ""
