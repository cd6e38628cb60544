"""A cluster's name in the journal. Homes are shared between clusters, so each group records its site."""

import socket

from anybatch._config import Config
from anybatch._engine.cluster.connection import Connection
from anybatch._journal import Journal
from anybatch._journal.rows import Route


class Site:
    """Which of the journal's groups belong to this cluster. Nothing here asks the scheduler."""

    def __init__(self, backend: str, config: Config, connection: Connection, journal: Journal) -> None:
        self._backend = backend
        self._config = config
        self._connection = connection
        self._journal = journal

    @property
    def provisional_key(self) -> str:
        """Stands for the site until the scheduler has named it: only this host may send such jobs."""
        configured = self._config.scheduler.site
        return f"{self._backend}:{configured}" if configured else f"{self._backend}:?{socket.gethostname()}"

    @property
    def key(self) -> str:
        """`BACKEND:SITE`."""
        known = self._connection.known
        return f"{self._backend}:{known.site}" if known else self.provisional_key

    @property
    def route(self) -> Route:
        """The route of the groups that are submitted here now."""
        return Route(self._backend, self._config.profile, self.key)

    def matches(self, key: str) -> bool:
        """Whether a group with this site belongs here."""
        return key in (self.key, self.provisional_key)

    def adopt_provisional_groups(self) -> None:
        """Give the groups that were made on this host during an outage their real site."""
        if self.key == self.provisional_key:
            return
        if groups := self._journal.groups.open_at(self.provisional_key, self._config.profile):
            with self._journal.transaction():
                self._journal.sites.register(self.key)
                self._journal.groups.move_to_site(groups, self.key)
