"""Groups: adding one, finding them, counting their jobs, and forgetting them."""

import itertools
import json
import os
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from anybatch._journal import spans
from anybatch._journal.database import IN, Database, many
from anybatch._journal.encoding import ENDED_PATH, STARTED_PATH
from anybatch._journal.rows import OPEN, SUBMITTED, UNSENT, GroupRow, Route, columns
from anybatch._journal.spans import WITHIN, Spans
from anybatch._model.caption import Caption
from anybatch._model.values import State

_SELECT = f"SELECT {columns(GroupRow, 'g')} FROM groups g"

# Parts of the queries for routes.
_ROUTE = "backend, profile, site, settings, spool"
_OPEN = f"SELECT {_ROUTE}, g.pk FROM groups g INDEXED BY open_groups WHERE open_jobs > 0"
_HAS_PENDING_UNSENT = f"EXISTS (SELECT 1 FROM jobs WHERE group_pk = g.pk AND {UNSENT} AND state = 'pending')"
_UNANSWERED = f"""SELECT {_ROUTE}, g.pk FROM batches b INDEXED BY unanswered_batches
    JOIN groups g ON g.pk = b.group_pk WHERE b.unanswered"""
_CANCELS = "FROM cancels c CROSS JOIN batches b ON b.pk = c.batch_pk CROSS JOIN groups g ON g.pk = b.group_pk"
_OWED = f"{_UNANSWERED} UNION ALL SELECT {_ROUTE}, g.pk {_CANCELS}"

_HAS_SENDABLE = f"""EXISTS (SELECT 1 FROM jobs INDEXED BY unsent_jobs WHERE group_pk = g.pk AND {UNSENT}
    AND (open_parents > 0) = {{has_parents}} AND held_for_parents * (open_parents > 0) = 0
    AND state = 'pending')"""
_ON_ROUTE = "site = ? AND profile IS ? AND settings IS ? AND spool = ?"
_ENDED_OF_BACKEND = "INDEXED BY ended_groups WHERE open_jobs = 0 AND (?1 IS NULL OR backend = ?1)"
_COLUMNS_WITH_JOBS = (
    ("edges", "parent"),
    ("edges", "child"),
    ("attempts", "job"),
    ("given_up", "job"),
    ("updates", "job"),
    ("receipts", "latest_try"),
    ("jobs", "pk"),
)

_REMOVABLE = f"""open_jobs = 0 AND last_end_at <= ?
    AND NOT EXISTS (SELECT 1 FROM batches b WHERE group_pk = g.pk
        AND (unanswered OR EXISTS (SELECT 1 FROM cancels WHERE batch_pk = b.pk)))
    AND NOT EXISTS (SELECT 1 FROM edges e JOIN jobs child ON child.pk = e.child
        WHERE e.parent BETWEEN g.first_job AND g.first_job + g.size - 1 AND child.{OPEN})
    AND NOT EXISTS (SELECT 1 FROM groups WHERE label = g.label AND open_jobs > 0)"""


class NewWorkers(NamedTuple):
    """A new group's workers: how many rows, how they were asked for, and what each row has."""

    size: int
    wanted: str
    name: bytes
    spec: str
    request: str


@dataclass(frozen=True, kw_only=True)
class NewGroup:
    """A group on its way into the journal. The sequences have one entry for each job."""

    id: str
    route: Route
    label: str | None
    numbered: bool
    pack: int | None
    max_running: int | None
    parent_groups: Collection[int]
    needs_client: bool
    retry_changes: Sequence[str] | None
    receipts: bool
    indices: Sequence[int]
    names: Sequence[bytes]
    keys: Sequence[str | None] | None
    captions: Sequence[Caption] | None
    specs: Sequence[str]
    envs: Sequence[int | None]
    requests: Sequence[str | None]
    workers: NewWorkers | None = None


class Tally(NamedTuple):
    """Some of a group's jobs, all in one state: how many, the first of them, and the range of their names."""

    group_pk: int
    state: State
    size: int
    first_pk: int
    lowest_name: bytes
    highest_name: bytes


class NameTally(NamedTuple):
    """A group's jobs of one name in one state: how many, the first, the earliest start and the last end."""

    name: str
    group_pk: int
    state: State
    size: int
    first_pk: int
    started: float | None
    ended: float | None


def _stored(text: str | None) -> bytes | None:
    return None if text is None else os.fsencode(text)


def _on_route(route: Route) -> tuple[object, ...]:
    return route.site, route.profile, route.settings, os.fsencode(route.spool)


class Groups:
    """Reads and writes the table `groups`."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def _select(self, rest: str, *parameters: Any) -> list[GroupRow]:
        return [GroupRow(*values) for values in self._db.rows(f"{_SELECT} {rest}", *parameters)]

    def _one(self, rest: str, *parameters: Any) -> GroupRow | None:
        found = self._select(rest, *parameters)
        return found[0] if found else None

    def add(self, new: NewGroup) -> GroupRow:
        """Enter a group, with each job unsent and pending."""
        now, size = time.time(), len(new.specs)
        keys = map(_stored, new.keys) if new.keys else itertools.repeat(None, size)
        workers = new.workers.size if new.workers else 0
        captions = new.captions or [Caption()] * size
        with self._db.transaction():
            last_job = self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'jobs'") or 0
            pk = self._db.insert(
                "groups",
                id=new.id,
                backend=new.route.backend,
                profile=new.route.profile,
                site=new.route.site,
                settings=new.route.settings,
                spool=os.fsencode(new.route.spool),
                label=_stored(new.label),
                created=now,
                first_job=last_job + 1,
                size=size,
                numbered=new.numbered,
                open_jobs=size + workers,
                workers=workers,
                workers_wanted=new.workers and new.workers.wanted,
                pack=new.pack,
                max_running=new.max_running,
                parent_groups=many(sorted(new.parent_groups)),
                needs_client=new.needs_client,
                last_end_at=now,
                retry_changes=None if new.retry_changes is None else many(new.retry_changes),
                receipts=new.receipts,
            )
            self._db.run("UPDATE groups SET series = pk WHERE pk = ?", pk)
            (group,) = self.load([pk])
            self._db.each(
                f"""INSERT INTO jobs (group_pk, pk, job_index, name, key, spec, env, request,
                tag, caption, hidden) VALUES ({pk}, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
                zip(
                    group.job_pks,
                    new.indices,
                    new.names,
                    keys,
                    new.specs,
                    new.envs,
                    new.requests,
                    (_stored(caption.tag) for caption in captions),
                    (_stored(caption.command) for caption in captions),
                    (caption.hidden for caption in captions),
                    strict=True,
                ),
            )
            if new.workers:
                self._add_workers(group, new.workers)
        return group

    def _add_workers(self, group: GroupRow, new: NewWorkers) -> None:
        """Each is asleep."""
        self._db.each(
            """INSERT INTO jobs (group_pk, pk, job_index, name, spec, request, hidden, state)
            VALUES (?, ?, ?, ?, ?, ?, 1, 'held')""",
            [
                (group.pk, pk, -number, new.name, new.spec, new.request)
                for number, pk in enumerate(group.worker_pks, 1)
            ],
        )

    def move_to_site(self, groups: Iterable[GroupRow], site: str) -> None:
        self._db.each("UPDATE groups SET site = ? WHERE pk = ?", [(site, group.pk) for group in groups])

    def forget(self, groups: Sequence[GroupRow]) -> None:
        """Delete groups, with their jobs and batches."""
        pks = many(group.pk for group in groups)
        rows = spans.merge(span for group in groups for span in (group.job_pks, group.worker_pks))
        bounds = [(span[0], span[-1]) for span in rows]
        with self._db.transaction():
            for table in ("elements", "cancels"):
                statement = (
                    f"DELETE FROM {table} WHERE batch_pk IN (SELECT pk FROM batches WHERE group_pk {IN})"
                )
                self._db.run(statement, pks)
            self._db.run(f"DELETE FROM batches WHERE group_pk {IN}", pks)
            for table, column in _COLUMNS_WITH_JOBS:
                self._db.each(f"DELETE FROM {table} WHERE {column} BETWEEN ? AND ?", bounds)
            self._db.run(f"DELETE FROM groups WHERE pk {IN}", pks)

    # Finding them

    def load(self, pks: Iterable[int]) -> list[GroupRow]:
        """These groups in the order of submission, but for those that were cleaned away."""
        return self._select(f"WHERE pk {IN} ORDER BY pk", many(pks))

    def with_id(self, id: str) -> GroupRow | None:
        return self._one("WHERE id = ?", id)

    def latest(self) -> GroupRow | None:
        return self._one("ORDER BY pk DESC LIMIT 1")

    def after(self, pk: int) -> list[GroupRow]:
        """Those that were submitted after this one. After 0 come all."""
        return self._select("WHERE pk > ? ORDER BY pk", pk)

    def open(self) -> list[GroupRow]:
        return self._select("INDEXED BY open_groups WHERE open_jobs > 0")

    def with_workers(self) -> list[GroupRow]:
        """The open ones that have some."""
        return self._select("INDEXED BY groups_with_workers WHERE open_jobs > 0 AND workers > 0")

    def open_since(self, moment: float) -> list[GroupRow]:
        return self._select("WHERE open_jobs > 0 OR last_end_at >= ?", moment)

    def open_at(self, site: str, profile: str | None) -> list[GroupRow]:
        return self._select("WHERE open_jobs > 0 AND site = ? AND profile IS ?", site, profile)

    def open_on(self, route: Route) -> list[GroupRow]:
        return self._select(f"WHERE open_jobs > 0 AND {_ON_ROUTE}", *_on_route(route))

    def last_ended(self, backend: str | None, limit: int | None) -> list[GroupRow]:
        """So many of those that have ended, or all, from the latest back."""
        rest = f"{_ENDED_OF_BACKEND} ORDER BY last_end_at DESC LIMIT ?2"
        return self._select(rest, backend, -1 if limit is None else limit)

    def count_ended(self, backend: str | None) -> int:
        return int(self._db.value(f"SELECT count(*) FROM groups {_ENDED_OF_BACKEND}", backend))

    def with_jobs_to_send(self, route: Route, *, can_order: bool) -> list[GroupRow]:
        """Those with an unsent job that waits for nothing, or for parents that a scheduler may wait for."""
        rest = f"""INDEXED BY open_groups WHERE open_jobs > 0 AND {_ON_ROUTE}
            AND ({_HAS_SENDABLE.format(has_parents=0)}
                OR (? OR workers) AND {_HAS_SENDABLE.format(has_parents=1)})
            ORDER BY pk"""
        return self._select(rest, *_on_route(route), can_order)

    def of_jobs(self, pks: Iterable[int]) -> list[GroupRow]:
        """The groups that these jobs are in."""
        return self._select(f"WHERE pk IN (SELECT group_pk FROM jobs WHERE pk {IN}) ORDER BY pk", many(pks))

    def of_open_jobs(self, pks: Iterable[int]) -> list[GroupRow]:
        return self._select(f"WHERE pk IN (SELECT group_pk FROM jobs WHERE pk {IN} AND {OPEN})", many(pks))

    def of_submitted_jobs(self, pks: Iterable[int]) -> list[GroupRow]:
        return self._select(
            f"WHERE pk IN (SELECT group_pk FROM jobs WHERE pk {IN} AND {SUBMITTED})", many(pks)
        )

    def owing_cancels(self) -> list[GroupRow]:
        """Those with a cancel that the scheduler has yet to be given."""
        return self._select(f"WHERE pk IN (SELECT g.pk {_CANCELS})")

    def removable(self, ended_before: float) -> list[GroupRow]:
        """Those that had ended by then, that are owed nothing, and that no open job needs. By series."""
        return self._select(f"WHERE {_REMOVABLE} ORDER BY series, pk", ended_before)

    def expired(self, site: str, ended_before: float, most_series: int) -> list[GroupRow]:
        """The removable groups of some of this site's series, of which no group has ended later."""
        series = f"""SELECT series FROM groups g INDEXED BY ended_groups WHERE {_REMOVABLE} AND NOT EXISTS
            (SELECT 1 FROM groups WHERE series = g.series AND (open_jobs > 0 OR last_end_at > ? OR site <> ?))
            LIMIT ?"""
        condition = f"WHERE series IN ({series}) AND {_REMOVABLE} ORDER BY series, pk"
        return self._select(condition, ended_before, ended_before, site, most_series, ended_before)

    def ended_between(self, after: float, before: float, most: int) -> list[tuple[GroupRow, float]]:
        """The first removable groups that ended then, each with when."""
        query = f"""SELECT pk, last_end_at FROM groups g INDEXED BY ended_groups
            WHERE {_REMOVABLE} AND last_end_at > ? ORDER BY last_end_at LIMIT ?"""
        ends = dict(self._db.rows(query, before, after, most))
        groups = self.load(ends) if ends else []
        return sorted(((group, ends[group.pk]) for group in groups), key=lambda each: each[1])

    def parents_of(self, group: GroupRow) -> list[int]:
        """The keys of the groups that had open parents of its jobs when it came."""
        return list(
            json.loads(self._db.value("SELECT parent_groups FROM groups WHERE pk = ?", group.pk) or "[]")
        )

    def logged_batches(self, group: GroupRow) -> int | None:
        """That column as it is now, unless the group was cleaned away."""
        count: int | None = self._db.value("SELECT logged_batches FROM groups WHERE pk = ?", group.pk)
        return count

    def backends(self) -> list[str]:
        return self._db.column("SELECT DISTINCT backend FROM groups")

    def any_with_settings(self, name: str) -> bool:
        return self._db.exists("SELECT 1 FROM groups WHERE settings = ?", name)

    def any_labelled(self, label: str) -> bool:
        return self._db.exists("SELECT 1 FROM groups WHERE label = ?", os.fsencode(label))

    def names_by_id(self, start: str, limit: int) -> dict[str, str]:
        """The latest groups whose id starts so, each with the name of its first job."""
        query = """SELECT g.id, j.name FROM groups g JOIN jobs j ON j.pk = g.first_job
            WHERE instr(g.id, ?1) = 1 OR ?1 = '' ORDER BY g.pk DESC LIMIT ?2"""
        return {id: os.fsdecode(name) for id, name in self._db.rows(query, start, limit)}

    # Counting

    def count_jobs(self) -> int:
        """All the jobs in the journal."""
        return int(self._db.value("SELECT total(size) FROM groups"))

    def tally(self, chosen: Spans) -> list[Tally]:
        """These jobs by group and state, in the order of the groups. No job is loaded."""
        query = f"""SELECT j.group_pk, j.state, count(*), min(j.pk), min(j.name), max(j.name)
            {WITHIN} GROUP BY j.group_pk, j.state ORDER BY j.group_pk"""
        rows = self._db.rows(query, spans.encode(chosen))
        return [Tally(group, State(state), *rest) for group, state, *rest in rows]

    def tally_by_name(self, chosen: Spans, most_names: int) -> list[NameTally]:
        """These jobs by name, group and state, or nothing if they have more names than that."""
        names = f"SELECT count(*) FROM (SELECT DISTINCT j.name {WITHIN} LIMIT ?)"
        if self._db.value(names, spans.encode(chosen), most_names + 1) > most_names:
            return []
        query = f"""SELECT j.name, j.group_pk, j.state, count(*), min(j.pk),
            min(coalesce(json_extract(j.verdict, '{STARTED_PATH}'), j.started)),
            max(json_extract(j.verdict, '{ENDED_PATH}'))
            {WITHIN} GROUP BY 1, 2, 3 ORDER BY min(j.pk)"""
        rows = self._db.rows(query, spans.encode(chosen))
        return [
            NameTally(os.fsdecode(name), group, State(state), *rest) for name, group, state, *rest in rows
        ]

    # Where there is work. A scheduler is owed something while a cancel is unsent or a submit unanswered.

    def _routes(self, groups: str) -> list[Route]:
        """That of the oldest group first, so that it has the first place that comes free."""
        rows = self._db.rows(f"SELECT {_ROUTE} FROM ({groups}) GROUP BY {_ROUTE} ORDER BY min(pk)")
        return [
            Route(backend, profile, site, settings, os.fsdecode(spool))
            for backend, profile, site, settings, spool in rows
        ]

    def open_routes(self) -> list[Route]:
        """Where jobs are open, or the scheduler is owed something."""
        return self._routes(f"{_OPEN} UNION ALL {_OWED}")

    def routes_with_work_to_send(self) -> list[Route]:
        """Where jobs are unsent, or the scheduler is owed something."""
        return self._routes(f"{_OPEN} AND {_HAS_PENDING_UNSENT} UNION ALL {_OWED}")

    def routes_needing_client(self) -> list[Route]:
        """Where work remains, or may come, that only a client can do."""
        return self._routes(f"{_OPEN} AND (needs_client OR {_HAS_PENDING_UNSENT}) UNION ALL {_OWED}")
