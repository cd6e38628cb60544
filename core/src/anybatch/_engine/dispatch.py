"""Step 4: submit what has become ready. The caller holds the site's lock.

This is the one mechanism behind outages, retries, submit limits, and dependencies that a scheduler
cannot hold.
"""

import json
import math
import time
from collections.abc import Sequence

from anybatch._engine import batching as plan
from anybatch._engine import dependencies as ordering
from anybatch._engine import entries
from anybatch._engine import submit_batch as submission
from anybatch._engine.closed_queues import ClosedQueues
from anybatch._engine.cluster import Site
from anybatch._engine.dependencies import Need
from anybatch._journal.database import IN, Row, many, printable
from anybatch._plugins.backend import BackendFault
from anybatch.errors import (
    ArrayTooLargeError,
    ConfigError,
    QueueClosedError,
    QueueFullError,
    RejectedError,
    SpecError,
)

Jobs = Sequence[tuple[int, Sequence[Need]]]

_READY = f"""
    SELECT pk, request FROM jobs INDEXED BY unsent_jobs
    WHERE grp = ? AND phase = 0 AND (waits > 0) = 0 AND patient * (waits > 0) = 0
    AND state = 'pending' AND fate IS NULL AND request IS NOT NULL AND request NOT {IN} ORDER BY pk LIMIT ?
"""
_GROUPS = """
    SELECT * FROM groups g INDEXED BY open_groups WHERE open > 0 AND site = ? AND profile IS ?
    AND EXISTS (SELECT 1 FROM jobs WHERE grp = g.pk AND phase = 0) ORDER BY pk
"""
_ELEMENTS = """CASE WHEN b.pack > 1
    THEN (SELECT count(DISTINCT slot / b.pack) FROM jobs WHERE phase = 1 AND batch = b.pk) ELSE b.open END"""
_OPEN = "FROM batches b INDEXED BY open_batches JOIN groups g ON g.pk = b.grp WHERE b.open > 0"
_STEP_SECONDS = 5.0  # then a waiting client looks at its results again


class Enough(Exception):
    """Nothing more is sent in this step. The next may come at this time."""

    def __init__(self, until: float = math.inf) -> None:
        self.until = until


class Replan(Exception):
    """A refusal has changed which jobs can go, or in what arrays."""


def pack_size(site: Site, pack: int | None, request: str) -> int:
    """Jobs in one element, fewer than asked if their times add up to more than the site allows."""
    each, limit = entries.request(request).get("time"), site.config.limits.get("time")
    return max(1, min(pack, limit // each)) if pack and each and limit else pack or 0


class Sender:
    """One pass over a site's groups. `fresh` is a group whose submitter waits to hear of a refusal."""

    def __init__(self, site: Site, fresh: int | None = None) -> None:
        self._site = site
        self._journal = site.journal
        self._fresh = fresh
        self._until = math.inf if fresh else time.monotonic() + _STEP_SECONDS
        self._sent = False
        self._closed = ClosedQueues(site.journal, site.key, site.config.profile)

    def run(self) -> float:
        """Send what can go, and return when there may be more."""
        site = self._site
        if self._fresh:
            groups = self._journal.rows("SELECT * FROM groups WHERE pk = ?", self._fresh)
        else:
            groups = self._journal.rows(_GROUPS, site.key, site.config.profile)
            self._closed.take_turns(site.interval)
        if groups and site.backend.policy_error:
            raise ConfigError(site.backend.policy_error)
        try:
            for group in groups:
                self._sent = False
                while self._feed(group):
                    pass
        except Enough as enough:
            return enough.until
        return math.inf

    def _hold_up(self, why: str, until: float = math.inf) -> Enough:
        if self._site.row()["holdup"] != (shown := printable(why)):
            self._site.update(holdup=shown)
        return Enough(until)

    def _queued(self) -> int:
        return int(self._journal.value(f"SELECT total({_ELEMENTS}) {_OPEN} AND g.site = ?", self._site.key))

    def _room(self) -> int | None:
        """Elements that may be added to the queue, if there is a limit."""
        row, most = self._site.row(), self._site.config.scheduler.max_queued
        cap = row["cap"]
        if cap is not None:
            # The scheduler's limit also counts jobs that are not ours, so feel for more room as time passes.
            periods = abs(time.time() - row["capped"]) / self._site.interval * (1 if cap else 6)
            cap = None if periods >= 10 else cap + int(periods) * (cap // 4 + 1)
        if (limit := min((n for n in (most, cap) if n is not None), default=None)) is None:
            return None
        if (room := limit - self._queued()) <= 0:
            raise self._hold_up(f"max_queued is {most:,}") if limit == most else Enough()
        return room

    def _feed(self, group: Row) -> bool:
        """Send the group's jobs that can go now. False if there were none."""
        site, journal, capabilities = self._site, self._journal, self._site.capabilities
        room = most = self._room()
        free = None
        if group["max_running"]:
            lent = journal.value(
                f"SELECT total(min(coalesce(throttle, slots), {_ELEMENTS})) {_OPEN} AND b.grp = ?",
                group["pk"],
            )
            if (free := group["max_running"] - int(lent)) <= 0:
                return False
            if not capabilities.throttle or capabilities.max_array_size == 1:
                most = min(free, room or free)
        limit = most and most * (group["pack"] or 1)
        ready = journal.rows(_READY, group["pk"], many(self._closed.requests), limit or -1)
        jobs = [(pk, request, list[Need]()) for pk, request in ready]
        if capabilities.ordering and capabilities.shared_filesystem and len(jobs) != limit:
            jobs += ordering.early(site, group["pk"], limit and limit - len(jobs), self._closed.requests)
        if not jobs or self._lingers(group, len(jobs), room, free):
            return False

        pieces = []
        for kind in plan.arrays(
            ((request, bool(needs)), (pk, request, needs)) for pk, request, needs in jobs
        ):
            request = kind[0][1]
            pack = pack_size(site, group["pack"], request)
            largest = site.array_limits.get(request, capabilities.max_array_size)
            pieces += [(piece, pack) for piece in plan.batches(kind, largest, pack)]
        sizes = [-(-len(piece) // (pack or 1)) for piece, pack in pieces]
        cuts = [plan.Cut(size) for size in sizes]
        if free is not None:
            places = group["max_running"] * (group["pack"] or 1)
            depth = -(-group["open"] // places) if free < group["max_running"] else None
            cuts = plan.share(sizes, free, throttle=capabilities.throttle, depth=depth)
        for (piece, pack), cut in zip(pieces, cuts, strict=False):
            size = cut.size if room is None else min(cut.size, room)
            if not size:
                break
            chosen = [(pk, needs) for pk, _, needs in piece[: size * (pack or 1)]]
            try:
                self._send(piece[0][1], chosen, pack, cut.throttle)
            except Replan:
                break
            room = room and room - size
        return True

    def _lingers(self, group: Row, ready: int, room: int | None, free: int | None) -> bool:
        """Whether to wait for more jobs to become ready, so that they go out together."""
        site = self._site
        if self._fresh or self._sent or site.capabilities.max_array_size == 1:
            return False
        if not 0 <= time.time() - (group["fed"] or group["created"]) < site.interval:
            return False
        elements = -(-ready // (group["pack"] or 1))
        if room is not None and elements >= room:
            out = self._queued()
        elif free is not None and elements >= free:
            elements, out = free, group["max_running"] - free
        else:
            related = many([group["pk"], *json.loads(group["parents"])])
            out = self._journal.value(f"SELECT total({_ELEMENTS}) {_OPEN} AND b.grp {IN}", related)
            if time.time() - (group["fed"] or group["created"]) >= site.interval / 6:
                unsent = "SELECT count(*) FROM (SELECT 1 FROM jobs WHERE grp = ? AND phase = 0 LIMIT ?)"
                if self._journal.value(unsent, group["pk"], ready + 1) == ready:
                    return False  # these are the last, but for retries
        return not plan.worth_sending(elements, out)

    def _send(self, request: str, jobs: Jobs, pack: int, throttle: int | None) -> None:
        """Submit these jobs. If the queue is full, find by halving how many of them fit."""
        site, each = self._site, pack or 1
        size, full = -(-len(jobs) // each), None
        while jobs and size:
            if time.monotonic() > self._until:
                raise Enough(0)
            rate = site.config.scheduler.submit_rate
            if rate and 0 <= time.time() - (sent := site.row()["sent"]) < 1 / rate:
                if full:
                    break
                raise self._hold_up(f"submit_rate is {rate * 60:g} a minute", sent + 1 / rate)
            try:
                self._attempt(jobs[: size * each], pack, throttle)
            except QueueFullError as error:
                if isinstance(error, ArrayTooLargeError) and size > 1:
                    site.array_limits[request] = size // 2
                    raise Replan from None
                if isinstance(error, QueueClosedError):
                    self._closed.turned_down(request, str(error))
                    raise Replan from None
                full = error
            else:
                self._closed.taken(request)
                jobs = jobs[size * each :]
                if throttle:  # this batch has the places that were lent
                    break
            size = min(size // 2, -(-len(jobs) // each))
        if full:
            site.update(cap=self._queued(), capped=time.time())
            raise self._hold_up(f"the queue is full: {full}")

    def _attempt(self, jobs: Jobs, pack: int, throttle: int | None) -> None:
        pks = [pk for pk, _ in jobs]
        try:
            submission.submit(self._site, jobs, pack, throttle)
            self._sent = True
        except submission.Changed:
            raise Enough(0) from None
        except (RejectedError, SpecError, BackendFault) as error:
            if jobs[0][1] and "depend" in str(error).lower():  # it has forgotten a parent
                self._journal.rows(f"UPDATE jobs SET patient = 1 WHERE pk {IN}", many(pks))
                return
            out = "SELECT 1 FROM jobs WHERE grp = ? AND batch IS NOT NULL LIMIT 1"
            if self._fresh and not self._journal.rows(out, self._fresh):
                raise Refused(error) from None
            submission.refuse(self._site, pks, error)


class Refused(Exception):
    """The first submission of a fresh group was refused, so its submitter gets the error."""

    def __init__(self, error: Exception) -> None:
        self.error = error
