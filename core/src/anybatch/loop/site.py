"""One scheduler as this client reaches it, and what the journal remembers about it."""

import json
import logging
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import astuple, replace
from typing import Any

from anybatch import entries, locks, log, pace
from anybatch.config import Config
from anybatch.discovery import BackendFault, load_backend
from anybatch.errors import AnybatchError, SpecError, UnavailableError
from anybatch.journal import Journal, Row, printable
from anybatch.model import Capabilities, Handle
from anybatch.pace import Pace

DEFAULT_SECONDS = 60.0  # for poll_interval and grace
_LONGEST_PAUSE = 30.0
_ROUND_SHARE = 100  # rounds take at most one part in this many of a client's time


class Site:
    """A backend under one configuration."""

    def __init__(self, name: str, config: Config, journal: Journal) -> None:
        self.name = name
        self.config = config
        self.journal = journal
        self.backend = load_backend(name, config)
        # This client's rounds alone, on the monotonic clock. Clients whose clocks disagree would each find
        # the shared bucket full after the other's round.
        self.own_pace = Pace()
        self._known: Capabilities | None = None
        self._asking = threading.Lock()
        self.handles: dict[str, dict[str | None, Handle]] = {}  # of the last round, by token and native id
        self.round_cost = 0.0  # CPU seconds that the last look at the queue took
        self._failure: tuple[float, float, str] | None = None  # when, the pause, and why

    @property
    def capabilities(self) -> Capabilities:
        """What the backend can do here. Raises `UnavailableError` until the scheduler has answered."""
        with self._asking:
            if self._known is None:
                when, pause, why = self._failure or (0.0, 0.0, "")
                if time.monotonic() < when + pause:
                    raise UnavailableError(why)
                try:
                    self._known = self._ask()
                except UnavailableError as error:
                    self._failure = time.monotonic(), min(_LONGEST_PAUSE, pause * 2 or 1), str(error)
                    raise
            return self._known

    def _ask(self) -> Capabilities:
        found = self.backend.call("capabilities") or Capabilities()
        if not isinstance(found, Capabilities):
            raise BackendFault(f"capabilities of the {self.name} backend must return a Capabilities")
        if found.max_array_size > 1 and not found.index_variable:
            raise BackendFault(f"the {self.name} backend offers arrays, but names no index_variable")
        settings = self.config.scheduler
        return replace(
            found,
            site=settings.site or found.site,
            max_array_size=max(1, min(found.max_array_size, settings.max_array_size or found.max_array_size)),
            controls=found.controls if "control" in self.backend.hooks else (),
            poll_interval=settings.poll_interval or found.poll_interval,
            grace=settings.grace if settings.grace is not None else found.grace,
        )

    @property
    def provisional_key(self) -> str:
        """Stands for the site until the scheduler has named it: only this host may send such jobs."""
        named = self.config.scheduler.site
        return f"{self.name}:{named}" if named else f"{self.name}:?{socket.gethostname()}"

    @property
    def key(self) -> str:
        """The site's name in the journal. It does not ask the scheduler."""
        return f"{self.name}:{self._known.site}" if self._known else self.provisional_key

    def connect(self) -> str | None:
        """Learn the capabilities, and take over jobs that waited for that. Returns why not."""
        fresh = self._known is None
        try:
            _ = self.capabilities
        except UnavailableError as error:
            return str(error)
        if fresh:
            self.adopt()
        return None

    def adopt(self) -> None:
        """Give the groups that were made on this host during an outage their real site."""
        query = "SELECT pk FROM groups WHERE open > 0 AND site = ? AND profile IS ?"
        if self.key != self.provisional_key and (
            rows := self.journal.rows(query, self.provisional_key, self.config.profile)
        ):
            with self.journal.transaction():
                self.register()
                self.journal.each(
                    "UPDATE groups SET site = ? WHERE pk = ?", [(self.key, row["pk"]) for row in rows]
                )

    def register(self) -> None:
        """Make sure that the site has its row."""
        self.journal.rows("INSERT OR IGNORE INTO sites (site) VALUES (?)", self.key)

    @property
    def interval(self) -> float:
        """Seconds between regular queries."""
        found = (self._known or self.config.scheduler).poll_interval
        if found and not self.config.scheduler.poll_interval:  # a backend's short default suits a short queue
            return max(found.total_seconds(), min(DEFAULT_SECONDS, self.round_cost * _ROUND_SHARE))
        return found.total_seconds() if found else DEFAULT_SECONDS

    @property
    def grace(self) -> float:
        """Seconds to wait for a late record or for accounting."""
        found = self.capabilities.grace
        return DEFAULT_SECONDS if found is None else found.total_seconds()

    def sending(self, *, wait: bool) -> Any:
        """The lock that a client holds while it submits or cancels here."""
        return locks.holding(locks.path(self.config.state_dir, "send", self.key), wait=wait)

    def lacks(self, request: str) -> list[str]:
        """The fields of a request that the backend cannot express."""
        asked, offered = entries.request(request), self.capabilities.resources
        return [name for name in entries.RESOURCES if name in asked and name not in offered]

    def check(self, request: str) -> None:
        """Refuse a request that the backend cannot express."""
        if extra := self.lacks(request):
            raise SpecError(
                f"the {self.name} backend cannot express {' or '.join(extra)}: leave it out, "
                "or ask in the scheduler's own terms with native"
            )

    def row(self) -> Row:
        """What the user's clients share about this site."""
        return self.journal.rows("SELECT * FROM sites WHERE site = ?", self.key)[0]

    def update(self, **values: Any) -> None:
        """Change that row."""
        columns = ", ".join(f"{name} = ?" for name in values)
        self.journal.rows(f"UPDATE sites SET {columns} WHERE site = ?", *values.values(), self.key)

    def pace(self) -> Pace:
        """The shared budget for queries, with any urge that a reader of records has left."""
        row = self.row()
        found = Pace(*json.loads(row["pace"] or "[]"))
        return pace.urged(found, row["urged"], self.interval) if row["urged"] else found

    def repace(self, change: Callable[[Pace, float, float], Pace]) -> None:
        """Apply one of the functions of `pace`."""
        with self.journal.transaction():
            self.update(pace=json.dumps(astuple(change(self.pace(), time.time(), self.interval))), urged=None)

    def failed(self, error: AnybatchError | str) -> None:
        """Note that a call got no answer. Submits and cancels then pause, for longer each time."""
        log.event("no_answer", logging.INFO, site=self.key, error=str(error))
        self.journal.rows(
            "UPDATE sites SET trouble = ?, failures = failures + 1, failed = ? WHERE site = ?",
            *(printable(str(error)), time.time(), self.key),
        )

    def answered(self) -> None:
        """Note that a call worked."""
        self.journal.rows(
            "UPDATE sites SET trouble = NULL, failures = 0 WHERE site = ? AND failures", self.key
        )

    def paused(self, *, eager: bool = False) -> bool:
        """Whether it is too soon after a failure. A person who asks for something waits less."""
        row = self.row()
        pause = min(2.0 if eager else _LONGEST_PAUSE, self.interval, 2.0 ** min(row["failures"] - 1, 10))
        return bool(row["failures"]) and 0 <= time.time() - row["failed"] < pause
