"""The journal as a whole, for the commands that are given no job: `status`, `--all`, and completion."""

import os
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta

from anybatch._client import clean, lookup
from anybatch._client.context import Context
from anybatch._client.selection import Selection
from anybatch._engine import keeper, problems
from anybatch._engine.keeper import Keeper
from anybatch._engine.problems import Problem
from anybatch._journal import spans
from anybatch._journal.rows import GroupRow
from anybatch._model.values import State


@dataclass(frozen=True)
class Recent:
    """The jobs of some groups, and how many older groups that leaves out."""

    jobs: Selection
    older_groups: int


@dataclass(frozen=True)
class AtThisSite:
    """The jobs of those groups that this host can serve, and the sites of the others."""

    jobs: Selection
    other_sites: list[str]


class Overview:
    """`Client.overview` makes one. With a `backend`, it sees only the jobs of that one."""

    def __init__(self, context: Context, backend: str | None) -> None:
        self._context = context
        self._groups = context.journal.groups
        self._tries = context.journal.tries
        self._backend = backend
        self._newest_seen: int | None = None

    def _of_backend(self, groups: Iterable[GroupRow]) -> list[GroupRow]:
        return [group for group in groups if self._backend in (None, group.backend)]

    def _select(self, groups: Iterable[GroupRow]) -> Selection:
        return Selection(self._context, self._tries.current_or_open([group.pk for group in groups]))

    def recent(self, ended: int | None, *, earlier_tries: bool = False) -> Recent:
        """Every open group, and so many of the last that have ended, or all. Each brings its series."""
        last = self._groups.last_ended(self._backend, ended)
        series = {group.series for group in self._of_backend(self._groups.open()) + last}
        groups = self._of_backend(self._groups.load(self._tries.groups_in(series)))
        older = self._groups.count_ended(self._backend) - sum(not group.open_jobs for group in groups)
        if earlier_tries:
            return Recent(Selection(self._context, self._tries.visible([g.pk for g in groups])), older)
        return Recent(self._select(groups), max(0, older))

    def open_or_in_states(self, states: Collection[State], *, earlier_tries: bool = False) -> Selection:
        """Every open group, and the jobs in these states."""
        jobs = self._context.journal.jobs
        pks = jobs.matching(None, states, backend=self._backend)
        runs = spans.of(pks)
        if not earlier_tries:
            current = self._tries.current_or_open(jobs.group_keys(pks))
            runs = [part for run in runs for part in spans.clip(current, run)]
        open_groups = [group.pk for group in self._of_backend(self._groups.open())]
        return Selection(self._context, self._tries.current_or_open(open_groups) + runs)

    def ever_named(self, ids: Iterable[str]) -> Selection:
        """As `Client.select`, but a name or a pattern stands for its jobs in every submission."""
        context = self._context
        pks = {pk for id in ids for pk in lookup.find(context.journal, id, context.cluster, ever=True)}
        return Selection(context, spans.of(pks))

    def with_unshown_ends(self) -> Selection:
        """The ended groups in which a job did not succeed, and nobody has been told."""
        groups = self._groups.of_jobs(self._context.journal.jobs.unshown())
        return self._select(group for group in self._of_backend(groups) if not group.open_jobs)

    def submitted_by_this_client(self) -> Selection:
        """The groups of which it has not told every end."""
        return self._select(self._groups.load(self._context.in_use.awaited_groups()))

    def count_removable(self, age: timedelta) -> int:
        """The jobs that `clean` would remove if no live client needed them."""
        groups = self._groups.removable(ended_before=time.time() - age.total_seconds())
        journal = self._context.journal
        return clean.count_jobs(journal, clean.whole_series(journal, self._of_backend(groups)))

    def has_journal(self) -> bool:
        return os.path.exists(self._context.journal.path)

    def open_here(self) -> AtThisSite:
        """The open groups. Those that come after this call are for `new_here`."""
        latest = self._groups.latest()
        self._newest_seen = latest.pk if latest else 0
        return self._here(self._groups.open())

    def new_here(self) -> Selection:
        """The jobs that were submitted here since the last call of this or of `open_here`, open or not."""
        groups = self._groups.after(self._newest_seen or 0)
        if groups:
            self._newest_seen = groups[-1].pk
        return self._here(groups).jobs

    def _here(self, groups: Iterable[GroupRow]) -> AtThisSite:
        groups = self._of_backend(groups)
        routes = {group.route for group in groups}
        here = {route for route in routes if self._context.clusters.is_here(route)}
        jobs = self._select(group for group in groups if group.route in here)
        return AtThisSite(jobs, sorted({route.site for route in routes - here}))

    def has_work_here(self) -> bool:
        """Whether jobs are open here, or the scheduler is owed something, such as a cancel."""
        routes = [route for route in self._groups.open_routes() if self._backend in (None, route.backend)]
        return any(self._context.clusters.serving(route) for route in routes)

    def problems_of_cancels(self) -> list[Problem]:
        """What keeps cancels from being delivered here. Raises `ConfigError` if waiting cannot help."""
        groups = [
            group for group in self._groups.owing_cancels() if self._context.clusters.serving(group.route)
        ]
        return [delay.problem() for delay in problems.delays_to_wait_out(self._context.loop, groups)]

    def keepers(self) -> list[Keeper]:
        """Those that run, on any host."""
        return keeper.running(self._context.config.state_dir)

    def sites_needing_client(self) -> list[str]:
        """Where work remains, or may come, that only a client can do."""
        return sorted({route.site for route in self._groups.routes_needing_client()})

    def sites_without_keeper(self) -> list[str]:
        """Those of them for whose backend no keeper runs."""
        kept = {_backend_of(each.site) for each in self.keepers()}
        return [site for site in self.sites_needing_client() if _backend_of(site) not in kept]

    def ids_starting(self, typed: str, limit: int) -> dict[str, str]:
        """The latest groups' ids, or after a dot those of a group's jobs, each with a name."""
        journal = self._context.journal
        if not journal.path.exists():  # and none is to be made
            return {}
        group, dot, digits = typed.partition(".")
        if dot:
            return {job.id: job.name for job in journal.jobs.with_id_starting(group, digits, limit)}
        return journal.groups.names_by_id(typed, limit)


def _backend_of(site: str) -> str:
    return site.partition(":")[0]
