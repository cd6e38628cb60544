"""The one loop. Every waiting client runs its steps, and any can carry on for any other."""

import functools
import math
import threading
import time
from collections.abc import Sequence

from anybatch._engine import cancels
from anybatch._engine.cluster import Cluster, Clusters
from anybatch._engine.cluster.senders import SettingsDeleted
from anybatch._engine.dispatch.dispatcher import Dispatcher, Stop
from anybatch._engine.dispatch.recover import recover_unanswered
from anybatch._engine.forced_ends import apply_forced_ends
from anybatch._engine.poll import poll
from anybatch._engine.read_records import RecordReader
from anybatch._engine.workers import orphans, staffing
from anybatch._journal import Journal
from anybatch._journal.errors import JournalError
from anybatch._journal.rows import GroupRow, Route
from anybatch._model.values import ExitInfo, State
from anybatch.errors import AnybatchError, UnavailableError

_SOON_SECONDS = 1.0  # until another try at something that could not be done
_LONGEST_IDLE_SECONDS = 10.0


class Loop:
    """Steps for all the sites that this client is at."""

    def __init__(self, journal: Journal, clusters: Clusters) -> None:
        self.journal = journal
        self.clusters = clusters
        self.records = RecordReader(journal, clusters.limits)
        self._stepping = threading.Lock()
        # The journal's version when records were last read, and when the clusters were last served.
        self._version_read: object = None
        self._version_served: object = None
        self._serve_at = 0.0  # on the monotonic clock, since the time of day can be set back

    def step(self, *, refresh: bool = False, wait: bool = False, backend: str | None = None) -> None:
        """Do what is due.

        Args:
            refresh: A person wants fresh states, so poll if the budget allows it, due or not.
            wait: If another thread is in a step, take one after it, and do not return at once.
            backend: Serve only the clusters of this backend.
        """
        if not self._stepping.acquire(blocking=wait):
            return
        try:
            version = self.journal.version()
            self.records.read(journal_changed=version != self._version_read)
            self._version_read = version
            version = self.journal.version()
            if refresh or version != self._version_served or time.monotonic() >= self._serve_at:
                idle_seconds = self._serve_all(refresh, backend) - time.time()
                self._version_served = version
                self._serve_at = time.monotonic() + min(idle_seconds, _LONGEST_IDLE_SECONDS)
        except BaseException:
            self.records.sweep_next()
            raise
        finally:
            self._stepping.release()

    def update(self, groups: Sequence[GroupRow]) -> None:
        """Steps 1 to 3 for these groups alone, so that a submit costs no more in a long campaign."""
        with self._stepping:
            self.records.read_claims_of(groups)
            for route in {group.route for group in groups}:
                cluster = self.clusters.serving(route)
                if cluster and cluster.can_connect() and self._may_poll(cluster, asked_for=False):
                    poll(cluster, self.clusters.limits)
            apply_forced_ends(self.journal)

    def _may_poll(self, cluster: Cluster, *, asked_for: bool) -> bool:
        return self.journal.batches.any_pollable(cluster.site.key) and cluster.budget.take_turn(
            asked_for=asked_for
        )

    def _serve_all(self, refresh: bool, backend: str | None) -> float:
        """Returns when to come back, if the journal does not change before."""
        apply_forced_ends(self.journal)
        come_back = self._tend_workers(backend)
        with_work = self.journal.groups.routes_with_work_to_send()
        for route in self.journal.groups.open_routes():
            if backend in (None, route.backend):
                come_back = min(come_back, self._serve(route, has_work=route in with_work, refresh=refresh))
        return come_back

    def _tend_workers(self, backend: str | None) -> float:
        """Judge what dead workers were running, and keep as many as are needed. Returns when to come back."""
        come_back = math.inf
        for group in self.journal.groups.with_workers():
            cluster = self.clusters.serving(group.route) if backend in (None, group.backend) else None
            if cluster and cluster.can_connect():
                come_back = min(
                    come_back, orphans.settle(self.journal, group, cluster.grace, self.clusters.limits)
                )
                read_claims = functools.partial(self.records.read_claims_of, [group])
                staffing.wake_needed(self.journal, group, cluster.config.limits, read_claims)
        staffing.release_unneeded(self.journal)
        return come_back

    def _serve(self, route: Route, *, has_work: bool, refresh: bool) -> float:
        """Steps 2 to 4 for one route. Returns when to come back."""
        cluster = self.clusters.serving(route)
        if cluster is None:
            return math.inf
        if not cluster.can_connect():
            return time.time() + _SOON_SECONDS
        come_back = math.inf
        if self.journal.batches.any_pollable(cluster.site.key):
            should_try_own_login = cluster.health.poll_denied_to_another()
            if should_try_own_login:
                come_back = time.time() + _SOON_SECONDS
            if cluster.budget.take_turn(asked_for=refresh or should_try_own_login):
                poll(cluster, self.clusters.limits)
                apply_forced_ends(self.journal)
                has_work = True  # an end may have freed a place, a child or a retry
            come_back = min(come_back, cluster.budget.next_poll())
        if has_work:
            come_back = min(come_back, time.time() + min(_SOON_SECONDS, cluster.budget.interval / 2))
            with cluster.turn.for_waiter() as may_send:
                if may_send and not cluster.health.in_outage_pause():
                    come_back = min(come_back, self.send(cluster, route, eager=refresh).resume_at)
        return come_back

    def _sender(self, route: Route) -> Cluster | None:
        """If this client cannot send the route's jobs, it notes why, and leaves them to another."""
        try:
            return self.clusters.sender(route)
        except SettingsDeleted as error:
            self._end_unsent(route, ExitInfo(State.LOST, reason=str(error)))
        except JournalError:
            raise
        except AnybatchError as error:
            self.journal.sites.set_throttle_reason(route.site, str(error))
        return None

    def _end_unsent(self, route: Route, info: ExitInfo) -> None:
        for group in self.journal.groups.with_jobs_to_send(route, can_order=False):
            with self.journal.changing() as change:
                ready = [pk for pk, _ in self.journal.jobs.ready(group, (), None)]
                if group.workers:
                    ready += self.journal.workers.to_publish(group, 0, group.size)
                for job in self.journal.jobs.load(ready):
                    change.end(job, info)

    def send(
        self, cluster: Cluster, route: Route, new_group: GroupRow | None = None, *, eager: bool = False
    ) -> Stop:
        """Step 4: cancel, recover and submit what is due.

        Args:
            new_group: Submit this group alone, for its submitter.
            eager: A person is waiting, so pause less after a failure.
        """
        health = cluster.health
        try:
            if not health.in_hook_pause("cancel", eager=eager):
                cancels.deliver_owed(cluster)
            if not health.in_hook_pause("find", eager=eager):
                recover_unanswered(cluster)
            if new_group:
                return Dispatcher(cluster, route, new_group).run()
            sender = self._sender(route)
            if sender and not sender.health.in_hook_pause("submit", eager=eager):
                return Dispatcher(sender, route).run()
            return Stop()
        except UnavailableError:  # an outage, which is noted
            return Stop()
        finally:
            apply_forced_ends(self.journal)
