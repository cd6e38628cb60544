"""The one loop. Every waiting client runs its steps, and any can carry on for any other."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from anybatch._config import Config
from anybatch._engine import dispatch as sending
from anybatch._engine import forced_ends as stopping
from anybatch._engine import poll as asking
from anybatch._engine import submit_batch as submission
from anybatch._engine.cluster import Site
from anybatch._engine.read_records import OPEN_BATCHES, Reader
from anybatch._journal.database import Journal, JournalError, Row
from anybatch._model import log
from anybatch.errors import AnybatchError, ConfigError, UnavailableError

_OWING = f"""SELECT backend, profile, site {submission.UNANSWERED}
    UNION SELECT backend, profile, site {stopping.OWED}"""
_OPEN = "SELECT DISTINCT backend, profile, site FROM groups g INDEXED BY open_groups WHERE open > 0"
_UNSENT = "EXISTS (SELECT 1 FROM jobs WHERE grp = g.pk AND phase = 0 AND state = 'pending')"

Route = tuple[str, str | None, str]
"""A backend, a profile and a site."""


class Loop:
    """Steps for all the sites that this client is at. `configure` gives a profile's settings."""

    def __init__(self, journal: Journal, configure: Callable[[str | None], Config]) -> None:
        self.journal = journal
        self.reader = Reader(journal, self.limits)
        self._configure = configure
        self._sites: dict[tuple[str, str | None], Site | ConfigError] = {}
        self._loading = threading.Lock()
        self._stepping = threading.Lock()
        self._heard: tuple[int, int] | None = None
        self._seen: tuple[int, int] | None = None
        self._wake = 0.0  # on the monotonic clock, since the time of day can be set back

    def site(self, backend: str, profile: str | None) -> Site:
        """The backend under this profile, loaded once."""
        with self._loading:
            if (backend, profile) not in self._sites:
                try:
                    self._sites[backend, profile] = Site(backend, self._configure(profile), self.journal)
                except ConfigError as error:
                    self._sites[backend, profile] = error
            if isinstance(found := self._sites[backend, profile], ConfigError):
                raise ConfigError(str(found)) from found.__cause__
            return found

    def limits(self, row: Row) -> Mapping[str, Any]:
        """The limits that hold for a job."""
        return self._configure(row["profile"]).limits

    def needy(self) -> set[Route]:
        """Where work remains that only a client can do."""
        return self._routes(f"{_OPEN} AND (kept OR {_UNSENT}) UNION {_OWING}")

    def open(self) -> set[Route]:
        """Where jobs are open, or the scheduler is owed something."""
        return self._routes(f"{_OPEN} UNION {_OWING}")

    def _routes(self, query: str) -> set[Route]:
        return {(backend, profile, site) for backend, profile, site in self.journal.rows(query)}

    def here(self, route: Route) -> Site | None:
        """The route's site, if this client is at it. It may still be unreachable."""
        try:
            site = self.site(*route[:2])
            trouble = site.connect()
        except JournalError:
            raise
        except AnybatchError as error:
            log.event("unusable", backend=route[0], error=str(error))
            return None
        if not trouble and route[2] == site.provisional_key:
            site.adopt()
        return site if trouble or route[2] in (site.key, site.provisional_key) else None

    def step(self, *, refresh: bool = False, wait: bool = False, only: str | None = None) -> None:
        """Do what is due. If another thread is at it, return at once unless told to `wait`."""
        if not self._stepping.acquire(blocking=wait):
            return
        try:
            version = self.journal.version()
            self.reader.read(changed=version != self._heard)
            self._heard, version = version, self.journal.version()
            if refresh or version != self._seen or time.monotonic() >= self._wake:
                stopping.meet_fates(self.journal)
                busy = self._routes(f"{_OPEN} AND {_UNSENT} UNION {_OWING}")
                routes = [route for route in self.open() if only in (None, route[0])]
                wake = min((self._serve(route, route in busy, refresh) for route in routes), default=math.inf)
                self._seen, self._wake = version, time.monotonic() + min(wake - time.time(), 10)
        except BaseException:
            self.reader.forget()
            raise
        finally:
            self._stepping.release()

    def _serve(self, route: Route, busy: bool, refresh: bool) -> float:
        """Steps 2 to 4 at one site. Returns when to come back."""
        if not (site := self.here(route)):
            return math.inf
        if site.connect():
            return time.time() + 1
        wake = math.inf
        if self.journal.rows(f"{OPEN_BATCHES} AND NOT b.unanswered AND g.site = ? LIMIT 1", site.key):
            if untried := site.denied_to_another():
                wake = time.time() + 1
            if asking.take_turn(site, refresh=refresh or untried):
                asking.run_round(site, self.limits)
                stopping.meet_fates(self.journal)
                busy = True
            wake = min(wake, asking.next_round(site))
        if busy:
            wake = min(wake, time.time() + min(1.0, site.interval / 2))
            with site.sending(wait=False) as held:
                if held and not site.paused():
                    wake = min(wake, self.send(site, eager=refresh))
        return wake

    def send(self, site: Site, fresh: int | None = None, *, eager: bool = False) -> float:
        """Cancel and submit what is due, under the site's lock. Returns when there may be more."""
        try:
            if not site.resting("cancel", eager=eager):
                stopping.deliver(site)
            if not site.resting("find", eager=eager):
                submission.recover_all(site)
            if not fresh and site.resting("submit", eager=eager):
                return math.inf
            return self._submit(site, fresh)
        except UnavailableError:  # an outage, which is noted
            return math.inf
        finally:
            stopping.meet_fates(self.journal)

    def _submit(self, site: Site, fresh: int | None) -> float:
        try:
            return sending.Sender(site, fresh).run()
        except JournalError:
            raise
        except AnybatchError as error:
            out = "SELECT 1 FROM jobs WHERE grp = ? AND batch IS NOT NULL LIMIT 1"
            if fresh and isinstance(error, ConfigError) and not self.journal.rows(out, fresh):
                raise sending.Refused(error) from None
            site.failed("submit", error)
            return math.inf
