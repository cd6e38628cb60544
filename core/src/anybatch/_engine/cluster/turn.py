"""Clients take turns to send to a site, which spares its scheduler and saves them from planning in vain.

Nothing relies on that. So a client that has the turn, and is slow or stopped, is soon passed by.
"""

import contextlib
import time
from collections.abc import Iterator

from anybatch._engine.cluster.site import Site
from anybatch._journal import Journal, locks

_SUBMITTERS_PATIENCE = 2.0  # seconds
_WAITERS_PATIENCE = 5.0
_RETRY_SECONDS = 0.01


class SendingTurn:
    """One client's view of it."""

    def __init__(self, site: Site, journal: Journal) -> None:
        self._site = site
        self._journal = journal
        self._blocked_since: float | None = None
        self._last_submit_seen = 0.0

    def _acquire(self) -> locks.Lock | None:
        return locks.acquire(self._journal.folder, f"send {self._site.key}")

    @contextlib.contextmanager
    def for_submitter(self) -> Iterator[None]:
        """Wait for the turn, and after a short while go ahead without it."""
        deadline = time.monotonic() + _SUBMITTERS_PATIENCE
        while (lock := self._acquire()) is None and time.monotonic() < deadline:
            time.sleep(_RETRY_SECONDS)
        try:
            yield
        finally:
            if lock:
                lock.release()

    @contextlib.contextmanager
    def for_waiter(self) -> Iterator[bool]:
        """Yield whether to send now: with the turn, or because whoever has it gets nothing sent."""
        if lock := self._acquire():
            self._blocked_since = None
            try:
                yield True
            finally:
                lock.release()
            return
        if self._blocked_since is None or self._last_submit() != self._last_submit_seen:
            self._blocked_since = time.monotonic()
        yield time.monotonic() - self._blocked_since > _WAITERS_PATIENCE
        self._last_submit_seen = self._last_submit()  # our own submits are no sign of its life

    def _last_submit(self) -> float:
        return self._journal.sites.get(self._site.key).last_submit_at
