"""For each route, a cluster that has the settings under which its jobs were submitted."""

import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from anybatch._config import Config, files
from anybatch._config.submitted import Submitted
from anybatch._engine.cluster.cluster import Cluster
from anybatch._journal import Journal
from anybatch._journal.errors import JournalError
from anybatch._journal.rows import Route
from anybatch._plugins import discovery
from anybatch._plugins.backend import load_backend
from anybatch._spool import settings_files
from anybatch.errors import AnybatchError, ConfigError

_LOOK_SECONDS = 1.0  # between looks at whether a file of the configuration has changed


class SettingsDeleted(ConfigError):
    """A route's settings are gone from the spool, so its jobs cannot be sent."""


@dataclass
class _Known:
    """A route's settings, and what was made of them when their files were as in `stamps`."""

    submitted: Submitted
    stamps: object = None
    looked_at: float = 0.0
    config: Config | None = None
    clusters: dict[bool, Cluster] = field(default_factory=dict)  # by whether it has the sender's access


def _stamps(submitted: Submitted) -> object:
    found = []
    for file in submitted.files():
        try:
            status = file.stat()
        except OSError:
            continue
        found.append((file, status.st_ino, status.st_mtime_ns, status.st_size))
    return found


def _sends_alike(one: Config, other: Config, backend: str) -> bool:
    same_options = one.backends.get(backend) == other.backends.get(backend)
    return same_options and (one.limits, one.scheduler) == (other.limits, other.scheduler)


def _connects(cluster: Cluster) -> bool:
    try:
        return cluster.can_connect()
    except JournalError:
        raise
    except AnybatchError:
        return False


class Senders:
    """`own` gives the cluster that this client's configuration has for a backend and a profile."""

    def __init__(self, journal: Journal, own: Callable[[str, str | None], Cluster]) -> None:
        self._journal = journal
        self._own = own
        self._known: dict[tuple[str, str | None, str], _Known] = {}
        self._lock = threading.RLock()

    def loaded(self) -> list[Cluster]:
        with self._lock:
            return [cluster for known in self._known.values() for cluster in known.clusters.values()]

    def get(self, route: Route) -> Cluster:
        """It may be another site's, or in an outage. Raises `ConfigError` if there can be none here."""
        own = self._own(route.backend, route.profile)
        if route.settings is None:
            return own
        with self._lock:
            known = self._current(route, route.settings, own)
            cluster = self._cluster(known, own, senders_access=False)
        if cluster is own or _connects(cluster):
            return cluster
        # A login node may have been renamed since, or a key replaced. An outage stops both alike.
        with self._lock:
            other = self._cluster(known, own, senders_access=True)
        if _sends_alike(other.config, cluster.config, own.name) or not _connects(other):
            return cluster
        return other

    def config(self, route: Route) -> Config:
        """That cluster's configuration. It neither asks a scheduler nor uses the journal."""
        own = self._own(route.backend, route.profile)
        if route.settings is None:
            return own.config
        with self._lock:
            config = self._current(route, route.settings, own).config
        assert config
        return config

    def lacking_policies(self, route: Route) -> list[str]:
        """Those that the submitter's installation has and this one has not. Call `get` first."""
        known = self._known.get((route.backend, route.profile, route.settings or ""))
        if known is None:
            return []
        installation = known.submitted.installation
        other_sites = {layer.file for layer in known.submitted.layers if layer.is_site}
        other_sites -= {file.path for file in files()}
        elsewhere = [file.parent / "policies" for file in other_sites if file]
        if installation != sys.prefix:
            elsewhere.append(Path(installation))
        if not any(map(os.path.isdir, elsewhere)):
            return []  # they were uninstalled, or nobody is left who could apply them
        return sorted(set(known.submitted.policies) - discovery.entry_points(discovery.POLICIES).keys())

    def _current(self, route: Route, name: str, own: Cluster) -> _Known:
        key = route.backend, route.profile, name
        if key not in self._known:
            self._known[key] = _Known(self._read(route, name, own))
        known = self._known[key]
        if known.config is None or time.monotonic() - known.looked_at > _LOOK_SECONDS:
            stamps, known.looked_at = _stamps(known.submitted), time.monotonic()
            if stamps != known.stamps:
                config = known.submitted.config(own.name, own.config)
                if known.config is None or not _sends_alike(config, known.config, own.name):
                    known.config, known.clusters = config, {}
                known.stamps = stamps
        return known

    @staticmethod
    def _read(route: Route, name: str, own: Cluster) -> Submitted:
        if own.route().settings == name:
            return own.submitted()
        text = settings_files.read(route.spool, name)
        try:
            return Submitted.from_text(text or "")
        except ValueError:
            raise SettingsDeleted(f"its settings in {route.spool} were deleted") from None

    def _cluster(self, known: _Known, own: Cluster, *, senders_access: bool) -> Cluster:
        if senders_access not in known.clusters:
            assert known.config
            submitted, config = known.submitted, known.config
            if senders_access:
                config = submitted.config(own.name, own.config, senders_access=True)
            if submitted.unix_group == os.getegid() and _sends_alike(config, own.config, own.name):
                known.clusters[senders_access] = own
            else:
                backend = load_backend(own.name, config)
                backend.shell._run_under(submitted.unix_group)
                known.clusters[senders_access] = cluster = Cluster(backend, config, self._journal)
                cluster.health.denied_hooks = own.health.denied_hooks  # both have this client's login
        return known.clusters[senders_access]
