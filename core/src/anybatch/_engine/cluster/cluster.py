"""A backend under one configuration, with the parts that keep track of its scheduler."""

import os
import sys
from collections.abc import Collection, Mapping
from typing import Any

from anybatch._config import Config
from anybatch._config.submitted import Submitted
from anybatch._engine.cluster import failures
from anybatch._engine.cluster.connection import Connection
from anybatch._engine.cluster.health import Health
from anybatch._engine.cluster.query_budget import QueryBudget
from anybatch._engine.cluster.site import Site
from anybatch._engine.cluster.turn import SendingTurn
from anybatch._journal import Journal
from anybatch._journal.rows import Route
from anybatch._journal.sites import Failure
from anybatch._model import fields, ranks
from anybatch._model.request import decode_request
from anybatch._model.values import Capabilities, Handle
from anybatch._plugins import discovery
from anybatch._plugins.backend import Backend
from anybatch.errors import RejectedError, SpecError, UnavailableError

_DEFAULT_GRACE = 60.0


class Cluster:
    """One scheduler as this client reaches it.

    Attributes:
        site: Its name in the journal.
        budget: How often it is polled.
        health: Its failed calls, and the pauses after them.
        turn: Whose turn it is to send to it.
        looked_for: The tokens of other clients' slow submits that this one has asked about.
        polled_handles: Those of the last poll, by token and native id, so that the next need not make them.
        array_limits: The largest array to offer, by request, where a queue has refused a larger one.
        just_adjusted: The jobs that a policy has given a new request for their next submit, each with that.
    """

    def __init__(self, backend: Backend, config: Config, journal: Journal) -> None:
        self.name = backend.name
        self.backend = backend
        self.config = config
        self.journal = journal
        self._connection = Connection(backend, config)
        self.site = Site(backend.name, config, self._connection, journal)
        self.budget = QueryBudget(config, self._connection, self.site, journal)
        self.health = Health(self.site, self.budget, journal)
        self.turn = SendingTurn(self.site, journal)
        self._submitted: Submitted | None = None
        self.looked_for: set[str] = set()
        self.polled_handles: dict[str, dict[str | None, Handle]] = {}
        self.array_limits: dict[str, int] = {}
        self.just_adjusted: set[tuple[int, str | None]] = set()

    @property
    def capabilities(self) -> Capabilities:
        """What the backend can do here. Raises `UnavailableError` until the scheduler has answered."""
        return self._connection.capabilities()

    @property
    def grace(self) -> float:
        """Seconds to wait for a late record or for accounting."""
        grace = self.capabilities.grace
        return _DEFAULT_GRACE if grace is None else grace.total_seconds()

    def submitted(self) -> Submitted:
        """The settings that a group has which is submitted here now."""
        if self._submitted is None or self._submitted.unix_group != os.getegid():
            policies = discovery.entry_points(discovery.POLICIES)
            self._submitted = Submitted.of(self.config, self.name, sys.prefix, policies)
        return self._submitted

    def route(self) -> Route:
        """The route of such a group."""
        return Route(
            self.name, self.config.profile, self.site.key, self.submitted().name, str(self.config.spool_dir)
        )

    def connect(self) -> None:
        """Learn the capabilities, and take over the jobs that waited for that. Raises as they do."""
        if self._connection.known is None:
            self._connection.capabilities()
            # Before a submit counts what is queued here.
            if self.site.key != self.site.provisional_key:
                provisional = self.route()._replace(site=self.site.provisional_key)
                self.site.adopt(self.journal.groups.open_on(provisional))
            self.site.adopt_namesakes()

    def can_connect(self) -> bool:
        """`connect`, with False in place of `UnavailableError`."""
        try:
            self.connect()
        except UnavailableError:
            return False
        return True

    def unsupported(self, request: str) -> list[str]:
        """The fields of a request that the backend cannot express."""
        asked, offered = decode_request(request), self.capabilities.resources
        return [name for name in fields.RESOURCES if name in asked and name not in offered]

    def check_request(self, request: str) -> None:
        """Refuse a request that the backend cannot express."""
        if names := self.unsupported(request):
            asked = " or ".join(names)
            remedy = "ask in the scheduler's own terms with native"
            if all(map(self.backend.has_option, names)):
                remedy = f"set {asked} under [backends.{self.name}]"
            raise SpecError(f"the {self.name} backend cannot express {asked}: leave it out, or {remedy}")

    def check_workers(self) -> None:
        """Refuse workers where they could not reach the spool."""
        if not self.capabilities.shared_filesystem:
            raise SpecError(
                f"workers need a file system that {self.name}'s nodes share with this host: use pack"
            )

    def excess_of_ranks(self, job: Mapping[str, Any]) -> list[tuple[str, int]]:
        """What a job's ranks need here of each limited field, where that is above its limit."""
        limits, known = self.config.limits, self._connection.known
        if not limits:
            return []
        has_one_node = known is not None and "nodes" not in known.resources
        amounts = ranks.implied_amounts(job, {**limits, "nodes": 1} if has_one_node else limits)
        return [(name, amount) for name, amount in amounts if amount > limits.get(name, amount)]

    def check_limits(self, request: str) -> None:
        """Refuse a request that is above a limit which has come since its job was submitted."""
        asked = decode_request(request)
        above = [name for name, limit in self.config.limits.items() if asked.get(name, limit) > limit]
        if above := above or [name for name, _ in self.excess_of_ranks(asked)]:
            source = self.config.sources["limits", above[0]]
            raise RejectedError(f"its {above[0]} is above the limit that is now in {source}: ask for less")

    def failures_delaying(self, groups: Collection[int]) -> list[Failure]:
        """What keeps these groups of this site waiting."""
        if not self.can_connect() and (failed := self._connection.failed):
            return [failures.from_error(failed.error, failed.count)]
        return self.journal.sites.failures_delaying(self.site.key, groups)

    def describe(self, failure: Failure) -> str:
        """What to tell the user of a failure here."""
        known = self._connection.known
        return failures.describe(failure, self.name, known.version if known else None)
