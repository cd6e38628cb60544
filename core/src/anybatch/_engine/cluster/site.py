"""A cluster's name in the journal. Homes are shared between clusters, so each group records its site."""

import socket
from collections.abc import Sequence

from anybatch._config import Config
from anybatch._engine.cluster.connection import Connection
from anybatch._engine.cluster.namesakes import Namesakes
from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow
from anybatch._plugins.backend import LOOPBACK


class Site:
    """Which of the journal's groups belong to this cluster."""

    def __init__(self, backend: str, config: Config, connection: Connection, journal: Journal) -> None:
        self._backend = backend
        self._config = config
        self._connection = connection
        self._journal = journal
        self._host = socket.gethostname()  # once, so that a client's keys last as long as it does
        self._namesakes = Namesakes(backend, config, journal)

    @property
    def provisional_key(self) -> str:
        """Stands for the site until the scheduler has named it: only this host may send such jobs."""
        configured = self._config.scheduler.site
        return f"{self._backend}:{configured}" if configured else f"{self._backend}:?{self._host}"

    @property
    def key(self) -> str:
        """`BACKEND:SITE`, and then `@CONTROLLER` if the backend names one and `site` is not configured."""
        known = self._connection.known
        if not known or self._config.scheduler.site:
            return self.provisional_key
        if not known.controller:
            return f"{self._backend}:{known.site}"
        return f"{self._backend}:{known.site}@{LOOPBACK.sub(lambda _: self._host, known.controller)}"

    def matches(self, key: str) -> bool:
        """Whether a group with this site belongs here. For a key with no controller, it may poll."""
        if key in (self.key, self.provisional_key):
            return True
        known = self._connection.known
        if known and key == f"{self._backend}:{known.site}":
            return self._namesakes.adopt(key, self.key)
        return False

    def adopt(self, groups: Sequence[GroupRow]) -> None:
        """Give groups that were made on this host during an outage their real site."""
        if groups and self.key != self.provisional_key:
            with self._journal.transaction():
                self._journal.sites.register(self.key)
                self._journal.groups.move_to_site(groups, self.key)

    def adopt_namesakes(self) -> None:
        """Take over this cluster's groups whose site has no controller."""
        if (known := self._connection.known) and not self._config.scheduler.site:
            self.matches(f"{self._backend}:{known.site}")
