"""Runs the loop until jobs end."""

import math
import time
import warnings
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta

from anybatch._engine import reporting
from anybatch._engine.loop import Loop
from anybatch._journal.database import IN, Row, many
from anybatch.errors import SpecError

_SHORTEST, _BUSY, _LONGEST = 0.005, 0.05, 0.2  # seconds between steps
_LOOK_SECONDS = 0.5  # between looks at what is wrong with the scheduler
_GROUPS = f"""SELECT pk, backend, profile, site FROM groups
    WHERE pk IN (SELECT grp FROM jobs WHERE pk {IN} AND phase < 2)"""


def deadline(timeout: float | timedelta | None) -> float:
    """When a wait runs out, on the monotonic clock."""
    if isinstance(timeout, timedelta):
        timeout = timeout.total_seconds()
    if not isinstance(timeout, int | float | None):
        raise SpecError(f"timeout is a number of seconds, not {timeout!r:.60}")
    return math.inf if timeout is None else time.monotonic() + timeout


def _ended(loop: Loop, pks: Collection[int]) -> list[int]:
    """Those that have ended, in that order, and those that were cleaned away since."""
    query = """SELECT value FROM json_each(?) LEFT JOIN jobs ON pk = value
        WHERE phase IS NOT 0 AND phase IS NOT 1 ORDER BY seq"""
    return [pk for (pk,) in loop.journal.rows(query, many(pks))]


def _heed_troubles(loop: Loop, groups: Sequence[Row]) -> None:
    """Raise or warn of what would otherwise leave the caller waiting for ever."""
    for report in reporting.stop_if_denied(loop, groups):
        if report.trouble.ours and report.trouble.hook not in report.site.warned:
            report.site.warned.add(report.trouble.hook)
            warnings.warn(str(report), RuntimeWarning, stacklevel=4)


def ends(loop: Loop, pks: Collection[int], until: float) -> Iterator[int]:
    """Yield each job's key as it ends. A step costs what has ended since the last, not what is open."""
    journal, left = loop.journal, set(pks)
    seen = journal.value("SELECT ends FROM counters")
    fresh = _ended(loop, left)
    pause, next_look = _SHORTEST, 0.0
    groups: list[Row] = []
    while True:
        for pk in fresh:
            left.remove(pk)
            yield pk
        if not left:
            return
        began = time.thread_time()
        loop.step()
        last = journal.value("SELECT ends FROM counters")
        rows = (
            journal.rows("SELECT pk FROM jobs WHERE seq > ? AND seq <= ? ORDER BY seq", seen, last)
            if last > seen
            else []
        )
        fresh = [pk for (pk,) in rows if pk in left] if len(rows) == last - seen else _ended(loop, left)
        seen = last
        if len(fresh) == len(left):
            continue
        if time.monotonic() >= next_look and not fresh:
            groups = groups or journal.rows(_GROUPS, many(left))
            _heed_troubles(loop, groups)
            next_look = time.monotonic() + _LOOK_SECONDS
        cost = time.thread_time() - began
        for pk in fresh:
            left.remove(pk)
            yield pk
        if (remaining := until - time.monotonic()) <= 0:
            raise TimeoutError(f"{len(left):,} of {len(pks):,} jobs had not ended when the wait ran out")
        pause = min(_BUSY if rows else _LONGEST, pause * 1.3)
        time.sleep(min(remaining, max(pause, min(cost, 1.0))))
        fresh = []
