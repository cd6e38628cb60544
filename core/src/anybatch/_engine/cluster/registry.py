"""The clusters that one client has loaded, and which of the journal's routes it can serve."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from anybatch._config import Config
from anybatch._config.layers import make_layer
from anybatch._config.loading import from_layers
from anybatch._engine.cluster.cluster import Cluster
from anybatch._engine.cluster.senders import Senders, SettingsDeleted
from anybatch._journal import Journal
from anybatch._journal.errors import JournalError
from anybatch._journal.rows import JobRow, Route
from anybatch._model import log
from anybatch._plugins.backend import load_backend
from anybatch.errors import AnybatchError, ConfigError, UnavailableError


class Clusters:
    """Loads each backend once for each profile. `configure` gives a profile's settings."""

    def __init__(self, journal: Journal, configure: Callable[[str | None], Config]) -> None:
        self._journal = journal
        self._configure = configure
        self._loaded: dict[tuple[str, str | None], Cluster | ConfigError] = {}
        self._lock = threading.Lock()
        self.senders = Senders(journal, self.get)

    def get(self, backend: str, profile: str | None) -> Cluster:
        """The backend under this profile. One that cannot be loaded raises the same error each time."""
        with self._lock:
            if (backend, profile) not in self._loaded:
                self._loaded[backend, profile] = self._load(backend, profile)
            loaded = self._loaded[backend, profile]
        if isinstance(loaded, ConfigError):
            raise ConfigError(str(loaded)) from loaded.__cause__
        return loaded

    def _load(self, backend: str, profile: str | None) -> Cluster | ConfigError:
        try:
            config = self._configure(profile)
            loaded = load_backend(backend, config)
            if found := loaded.found_options():  # so that they are stored with each group's settings
                layer = make_layer({"backends": {backend: found}}, "the submitter's environment")
                config = from_layers([*config.layers, layer], config.profile)
            return Cluster(loaded, config, self._journal)
        except ConfigError as error:
            return error

    def loaded(self) -> list[Cluster]:
        with self._lock:
            own = [each for each in self._loaded.values() if isinstance(each, Cluster)]
        return own + self.senders.loaded()

    def limits(self, job: JobRow) -> Mapping[str, Any]:
        """The configured limits that hold for a job."""
        try:
            return self.senders.config(job.group.route).limits
        except ConfigError:  # then it is not this client that sends the job, and the sender checks them
            return self._configure(job.group.profile).limits

    def allows_keeper(self, route: Route) -> bool:
        """Whether the settings that a route's jobs were submitted under do."""
        try:
            return self.senders.config(route).scheduler.keeper
        except ConfigError:
            return True

    def for_route(self, route: Route) -> Cluster:
        """The cluster through which to ask about a route's jobs. It may be another site's, or in an outage.

        That is this client's own if it is at their site, and else the one that they were submitted to.
        """
        own = self.get(route.backend, route.profile)
        is_provisional = route.site == own.site.provisional_key and not own.config.scheduler.site
        if not is_provisional and own.can_connect() and own.site.matches(route.site):
            return own
        try:
            cluster = self.senders.get(route)
        except SettingsDeleted:
            cluster = own
        if cluster.can_connect() and route.site == cluster.site.provisional_key != cluster.site.key:
            cluster.site.adopt(self._journal.groups.open_on(route))
        return cluster

    def serving(self, route: Route) -> Cluster | None:
        """The route's cluster, unless it is another site's or cannot be used. It may be in an outage."""
        try:
            cluster = self.for_route(route)
            connected = cluster.can_connect()
        except JournalError:
            raise
        except AnybatchError as error:
            log.event("unusable", backend=route.backend, error=str(error))
            return None
        if not connected:
            return cluster  # which site this is cannot be told yet
        return cluster if cluster.site.matches(route.site) else None

    def sender(self, route: Route) -> Cluster:
        """The cluster that sends a route's jobs, connected. Otherwise it raises why not."""
        cluster = self.senders.get(route)
        if lacking := self.senders.lacking_policies(route):
            raise ConfigError(f"only an installation with the site policy {lacking[0]} may send these jobs")
        return self._connected(cluster, route)

    def reach(self, route: Route) -> Cluster:
        """The route's cluster, connected. Otherwise it raises why not."""
        return self._connected(self.for_route(route), route)

    @staticmethod
    def _connected(cluster: Cluster, route: Route) -> Cluster:
        cluster.connect()
        if not cluster.site.matches(route.site):
            raise UnavailableError(
                f"these jobs belong to {route.site}, and only a client there can reach their scheduler"
            )
        return cluster

    def is_here(self, route: Route) -> bool:
        """Whether this host has the route's scheduler. One that will not let the user in raises."""
        if self.serving(route):
            return True
        try:
            cluster = self.get(route.backend, route.profile)
            present = cluster.backend.detect()
        except AnybatchError:  # the backend may be meant for another host
            return False
        if present:
            cluster.can_connect()  # raises a denial
        return False
