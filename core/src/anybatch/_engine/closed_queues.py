"""Requests that a scheduler turns down for now, as in a drained partition.

Only jobs with such a request are held back. However many there are, a closed queue is offered one request
at a time, at growing intervals, and the others follow as soon as it takes that one.
"""

import time

from anybatch._engine import entries
from anybatch._journal.database import Journal, Row, printable

_KEY = "site = ? AND profile = ? AND request = ?"


def why_closed(journal: Journal, site: str, profile: str | None, request: str | None) -> str | None:
    """The scheduler's words, if it turned this request down when it was last offered."""
    reason: str | None = journal.value(
        f"SELECT reason FROM closed_queues WHERE {_KEY}", site, profile or "", request
    )
    return reason


class ClosedQueues:
    """What one pass over a site's groups knows of them.

    Attributes:
        requests: Those that are not to be offered now.
    """

    def __init__(self, journal: Journal, site: str, profile: str | None) -> None:
        self._journal = journal
        self._key = site, profile or ""
        self.requests: set[str] = set()

    def take_turns(self, longest_pause: float) -> None:
        """Hold back what was turned down. In a queue whose pause is over, the oldest request has a turn."""
        query = (
            "SELECT * FROM closed_queues WHERE site = ? AND profile = ? AND last IS NOT NULL ORDER BY last"
        )
        by_queue: dict[str | None, list[Row]] = {}
        for row in self._journal.rows(query, *self._key):
            by_queue.setdefault(entries.request(row["request"]).get("queue"), []).append(row)
        for rows in by_queue.values():
            newest = rows[-1]
            if abs(time.time() - newest["last"]) >= min(longest_pause, 2.0 ** min(newest["count"], 20)):
                # The turn is used up even if no job has that request any more.
                turn = rows.pop(0)["request"]
                self._journal.rows(f"UPDATE closed_queues SET last = NULL WHERE {_KEY}", *self._key, turn)
            self.requests.update(row["request"] for row in rows)

    def turned_down(self, request: str, reason: str) -> None:
        """Hold this request back."""
        self.requests.add(request)
        with self._journal.transaction():
            count = self._journal.value(f"SELECT count FROM closed_queues WHERE {_KEY}", *self._key, request)
            values = *self._key, request, printable(reason), (count or 0) + 1, time.time()
            self._journal.rows("INSERT OR REPLACE INTO closed_queues VALUES (?, ?, ?, ?, ?, ?)", *values)

    def taken(self, request: str) -> None:
        """The scheduler took a batch with this request."""
        self._journal.rows(f"DELETE FROM closed_queues WHERE {_KEY}", *self._key, request)
