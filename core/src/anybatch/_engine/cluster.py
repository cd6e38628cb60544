"""One scheduler as this client reaches it, and what the journal remembers about it."""

import contextlib
import json
import logging
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import astuple, replace
from typing import Any

from anybatch._config import Config
from anybatch._engine import entries, locks, troubles
from anybatch._engine import rate_limit as pace
from anybatch._engine.rate_limit import Pace
from anybatch._engine.troubles import Kind, Trouble
from anybatch._journal.database import Journal, JournalError, Row
from anybatch._model import log
from anybatch._model.values import Capabilities, Handle
from anybatch._plugins.backend import BackendFault, load_backend
from anybatch.errors import AnybatchError, SpecError, UnavailableError

DEFAULT_SECONDS = 60.0  # for poll_interval and grace
_LONGEST_PAUSE = 30.0  # in an outage
_EAGER_PAUSE = 2.0
_LONGEST_INTERVALS = 5  # between tries of a hook that a person has to mend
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
        self.array_limits: dict[str, int] = {}  # by request, where a queue refused a larger array
        # The hooks that this client was denied. Another's denial may be its own: it has its own login.
        self.denied: set[str] = set()
        self.warned: set[str | None] = set()  # the hooks whose unreadable answers this client has warned of
        self._unconnected: tuple[float, int, UnavailableError] | None = None  # when, how often, and why

    @property
    def capabilities(self) -> Capabilities:
        """What the backend can do here. Raises `UnavailableError` until the scheduler has answered."""
        with self._asking:
            if self._known is None:
                count = 0
                if self._unconnected:
                    when, count, why = self._unconnected
                    if time.monotonic() < when + min(_LONGEST_PAUSE, _doubling(count)):
                        raise why.with_traceback(None)
                try:
                    self._known = self._ask()
                except UnavailableError as error:
                    self._unconnected = time.monotonic(), count + 1, error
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

    def connect(self) -> UnavailableError | None:
        """Learn the capabilities, and take over jobs that waited for that. Returns why not."""
        fresh = self._known is None
        try:
            _ = self.capabilities
        except UnavailableError as error:
            return error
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

    def failed(self, hook: str, error: AnybatchError) -> Kind:
        """Note that a call failed, and return how. Calls then pause, for longer each time."""
        kind = Kind.of(error)
        log.event("call_failed", logging.INFO, site=self.key, hook=hook, kind=str(kind), error=str(error))
        troubles.note(self.journal, self.key, hook, error)
        if kind is Kind.DENIED:
            self.denied.add(hook)
        return kind

    @contextlib.contextmanager
    def noting_failure(self, hook: str) -> Iterator[None]:
        """Note a failure of the block as this hook's. Only an outage is raised, since it stops all hooks."""
        try:
            yield
        except JournalError:
            raise
        except AnybatchError as error:
            if self.failed(hook, error) is Kind.OUTAGE:
                raise UnavailableError(str(error)) from error

    def answered(self, hook: str) -> None:
        """Note that a call worked."""
        troubles.clear(self.journal, self.key, hook)
        self.denied.discard(hook)

    def paused(self, *, eager: bool = False) -> bool:
        """Whether it is too soon after a call with no answer. A person who asks for something waits less."""
        longest = min(_EAGER_PAUSE if eager else _LONGEST_PAUSE, self.interval)
        return _too_soon(troubles.outage(self.journal, self.key), longest)

    def resting(self, hook: str, *, eager: bool = False) -> bool:
        """Whether it is too soon after this hook was denied, or gave an answer that cannot be read."""
        trouble = troubles.of_hook(self.journal, self.key, hook)
        if eager or self._anothers(trouble):
            return _too_soon(trouble, min(_EAGER_PAUSE, self.interval))
        return _too_soon(trouble, _LONGEST_INTERVALS * self.interval)

    def denied_to_another(self) -> bool:
        """Whether another client was not allowed to ask about jobs, and this one has yet to try."""
        found = (troubles.of_hook(self.journal, self.key, hook) for hook in ("monitor", "exit_info"))
        return any(map(self._anothers, found))

    def _anothers(self, trouble: Trouble | None) -> bool:
        return trouble is not None and trouble.kind is Kind.DENIED and trouble.hook not in self.denied

    def troubles(self, groups: Collection[int]) -> list[Trouble]:
        """What keeps these groups of this site waiting."""
        if self.connect() and self._unconnected:
            _, count, error = self._unconnected
            return [Trouble.of(error, count)]
        return troubles.of_groups(self.journal, self.key, groups)

    def describe(self, trouble: Trouble) -> str:
        """What to tell the user of it."""
        return trouble.describe(self.name, self._known.version if self._known else None)


def _doubling(failures: int) -> float:
    """Seconds to pause after this many failures in a row: 1, 2, 4 and so on."""
    return 2.0 ** min(failures - 1, 20)


def _too_soon(trouble: Trouble | None, longest: float) -> bool:
    return trouble is not None and 0 <= time.time() - trouble.last < min(longest, _doubling(trouble.count))
