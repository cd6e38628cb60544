"""Adds the scheduler's figures to verdicts that were settled without it."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from anybatch._engine import entries
from anybatch._engine import poll as asking
from anybatch._engine.cluster import Site
from anybatch._engine.loop import Loop
from anybatch._journal.database import IN, JournalError, decode_info, encode_info, many
from anybatch._model.values import ExitInfo, Handle, Usage
from anybatch.errors import AnybatchError

_NEIGHBOURS = 5000
_PAUSES = (0.25, 0.5, 1.0, 1.5)
# Jobs that started ($[5] is the time), and had an element to themselves.
_LACKING = """j.phase = 2 AND NOT j.accounted AND j.native_id IS NOT NULL AND json_extract(j.info, '$[5]')
    AND (SELECT pack FROM batches WHERE pk = j.batch) <= 1"""


class Accountant:
    """Asks in bulk, and not again within a poll interval about a job of which nothing was known."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._asked: dict[int, float] = {}

    def complete(self, pks: Sequence[int]) -> None:
        """Fetch what is missing for these jobs. It never changes a state, and an outage is no error."""
        journal = self._loop.journal
        lacking = journal.rows(f"SELECT pk, grp FROM jobs j WHERE pk {IN} AND {_LACKING}", many(pks))
        now = time.monotonic()
        wanted = {pk for pk, _ in lacking if self._asked.get(pk, 0) <= now}
        if len(wanted) == 1 == len(pks):  # the caller is likely to go through the whole group
            query = f"SELECT pk FROM jobs j WHERE pk BETWEEN ?1 - ?2 AND ?1 + ?2 AND grp = ?3 AND {_LACKING}"
            wanted.update(pk for (pk,) in journal.rows(query, pks[0], _NEIGHBOURS, lacking[0]["grp"]))
        routes: dict[tuple[str, str | None, str], dict[Handle, tuple[int, ExitInfo]]] = {}
        for row in entries.load(journal, wanted):
            route = row["backend"], row["profile"], row["site"]
            routes.setdefault(route, {})[entries.handle(row)] = row["pk"], decode_info(row["info"])
        for route, jobs in routes.items():
            if site := self._loop.here(route):
                self._asked.update((pk, now + site.interval) for pk, _ in jobs.values())
                try:
                    self._fetch(site, jobs, set(pks))
                except JournalError:
                    raise
                except AnybatchError:
                    continue

    def _fetch(self, site: Site, jobs: dict[Handle, tuple[int, ExitInfo]], needed: set[int]) -> None:
        for pause in (*_PAUSES, None):
            words = asking.answers(site, "exit_info", list(jobs), ExitInfo)
            changes = []
            for handle in words.keys() & jobs.keys():
                pk, info = jobs[handle]
                usage = _merge(info.usage, words[handle].usage)
                # Accounting can have a job's end before its memory, which it never has of a very short job.
                whole = (
                    usage.max_rss_bytes is not None
                    or (usage.wall_seconds or 0) < 1
                    or _age(info) > site.grace
                )
                changes.append((encode_info(replace(info, usage=usage)), whole, pk))
                if whole:
                    del jobs[handle]
            site.journal.each("UPDATE jobs SET info = ?, accounted = ? WHERE pk = ?", changes)
            # A record is written a moment before the scheduler sees the job end.
            if pause is None or not any(pk in needed and _age(info) < 5 for pk, info in jobs.values()):
                return
            time.sleep(pause)


def _age(info: ExitInfo) -> float:
    return abs(time.time() - info.ended.timestamp()) if info.ended else math.inf


def _merge(ours: Usage, theirs: Usage) -> Usage:
    cpu = [seconds for seconds in (ours.cpu_seconds, theirs.cpu_seconds) if seconds is not None]
    wall = theirs.wall_seconds if ours.wall_seconds is None else ours.wall_seconds
    return Usage(wall, max(cpu, default=None), theirs.max_rss_bytes or ours.max_rss_bytes)
