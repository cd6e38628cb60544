"""Requests that a scheduler turns down for now, as in a drained partition.

Only jobs with such a request are held back. However many there are, a closed queue is offered one request
at a time, at growing intervals, and the others follow as soon as it takes that one.
"""

import time

from anybatch._engine.cluster import Cluster, failures
from anybatch._journal.rows import Route
from anybatch._journal.sites import ClosedRequest
from anybatch._model.request import decode_request


class ClosedQueues:
    """What one pass over a cluster's groups knows of them.

    Attributes:
        requests: Those that are not to be offered now.
    """

    def __init__(self, cluster: Cluster, route: Route) -> None:
        self._sites = cluster.journal.sites
        self._route = route
        self.requests: set[str] = set()

    def take_turns(self, longest_pause: float) -> None:
        """Hold back what was turned down. In a queue whose pause is over, the oldest request has a turn."""
        by_queue: dict[str | None, list[ClosedRequest]] = {}
        for closed in self._sites.closed_requests(self._route):
            by_queue.setdefault(decode_request(closed.request).get("queue"), []).append(closed)
        for waiting in by_queue.values():
            newest = waiting[-1]
            if abs(time.time() - newest.last) >= failures.pause_after(newest.times + 1, longest_pause):
                # The turn is used up even if no job has that request any more.
                self._sites.request_may_be_offered(self._route, waiting.pop(0).request)
            self.requests.update(closed.request for closed in waiting)

    def turned_down(self, request: str, reason: str) -> None:
        """Hold this request back."""
        self.requests.add(request)
        self._sites.request_turned_down(self._route, request, reason)

    def taken(self, request: str) -> None:
        """A batch with this request found its queue open."""
        self._sites.request_taken(self._route, request)
