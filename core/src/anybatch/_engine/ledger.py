"""The changes of phase that a job goes through, with the counts and the children that follow them."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from anybatch._engine import entries
from anybatch._journal.database import OUT, Journal, Row, encode_info, printable
from anybatch._model import fields, log
from anybatch._model.units import MAX_SECONDS, MAX_SIZE, MIB
from anybatch._model.values import ExitInfo, State

_NOT_OUT = """phase = 0, batch = NULL, slot = NULL, native_id = NULL, started = NULL, host = NULL,
    doubtful = 0, gone = NULL, word = NULL, acted = 0, patient = 1"""


def label(row: Row) -> str:
    """A job as another's reason names it."""
    return f"{entries.job_id(row)} ({entries.name(row)})"


def blame(parent: Row, state: State) -> str:
    """The failure at the root of a chain of skipped jobs."""
    if state is State.SKIPPED and parent["fate_reason"]:
        return str(parent["fate_reason"])
    return printable(f"{label(parent)} ended as {state}") or ""


def grown(spec: Mapping[str, Any], request: str, state: State, limits: Mapping[str, Any]) -> str:
    """The request for the attempt after one that ended in this state."""
    asked, factor = dict(entries.request(request)), spec.get("grow", 1)
    if state is State.OUT_OF_MEMORY and "memory" in asked and factor > 1:
        more = min(math.ceil(asked["memory"] * factor / MIB) * MIB, limits.get("memory", MAX_SIZE))
        asked["memory"] = max(asked["memory"], more)
    if state is State.TIMEOUT and "time" in asked:
        longer = timedelta(seconds=min(MAX_SECONDS, math.ceil(asked["time"].total_seconds() * factor)))
        asked["time"] = max(asked["time"], min(longer, limits.get("time", longer)))
    return fields.encode(asked)


class Ledger:
    """The changes of one transaction. Give it rows that were read inside that transaction."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._ends = journal.value("SELECT ends FROM counters")
        self._ended: Counter[int] = Counter()
        self._left: Counter[int] = Counter()
        self._urged: set[str] = set()
        self._loose: set[tuple[int, int, int]] = set()
        self._verdicts: list[tuple[str, str | None, str, int, int]] = []
        self._parents: dict[int, tuple[Row, State]] = {}

    def end(self, row: Row, info: ExitInfo, limits: Mapping[str, Any] | None = None) -> None:
        """End the job. With `limits` it is an attempt that ended, and another may follow."""
        if limits is not None and not row["fate"] and info.state is not State.SUCCEEDED:
            spec = fields.decode(row["spec"])
            if row["attempt"] <= spec.get("retries", 0) and info.state in spec.get(
                "retry_on", fields.RETRY_ON
            ):
                self._retry(row, info, grown(spec, row["request"], info.state, limits))
                return
        if log.enabled():
            log.event("ended", job=entries.job_id(row), state=str(info.state), reason=info.reason)
        self._ends += 1
        self._ended[row["grp"]] += 1
        if row["phase"] == OUT:
            self._left[row["batch"]] += 1
        self._verdicts.append((info.state, printable(info.reason), encode_info(info), self._ends, row["pk"]))
        self._parents[row["pk"]] = row, info.state

    def _retry(self, row: Row, info: ExitInfo, request: str) -> None:
        log.event("retry", job=entries.job_id(row), attempt=row["attempt"], state=str(info.state))
        values = row["pk"], row["attempt"], row["native_id"], row["request"], encode_info(info)
        self.journal.rows("INSERT INTO attempts VALUES (?, ?, ?, ?, ?)", *values)
        self.journal.rows(
            "UPDATE jobs SET attempt = attempt + 1, request = ? WHERE pk = ?", request, row["pk"]
        )
        self.bring_back(row, reason=f"attempt {row['attempt']} ended as {info.state}")

    def meet_fate(self, row: Row) -> None:
        """End a job that has not run, and never will, in the state that was decided for it."""
        state = State(row["fate"])
        reason = {State.CANCELLED: "stopped on request before it started", State.SUCCEEDED: None}
        self.end(row, ExitInfo(state, reason=reason.get(state, f"did not run, because {row['fate_reason']}")))

    def bring_back(self, row: Row, state: State = State.PENDING, reason: str | None = None) -> None:
        """Make a job that was out unsent again."""
        self._left[row["batch"]] += 1
        self.journal.rows(
            f"UPDATE jobs SET {_NOT_OUT}, state = ?, reason = ? WHERE pk = ?", state, reason, row["pk"]
        )

    def did_not_run(self, row: Row) -> None:
        """A job's claim is void or it stepped aside: it meets its fate, or goes out again."""
        if row["fate"]:
            self.meet_fate(row)
        else:
            self.bring_back(
                row, State.HELD if row["state"] == State.HELD and not row["gone"] else State.PENDING
            )

    def drop_element(self, row: Row) -> None:
        """Have the scheduler cancel the job's element, unless other jobs still need it."""
        self._loose.add((row["batch"], entries.element(row), row["pack"] or 1))

    def cancel_element(self, row: Row) -> None:
        """Have the scheduler cancel the job's element."""
        self.journal.rows("INSERT OR IGNORE INTO cancels VALUES (?, ?)", row["batch"], entries.element(row))

    def urge(self, row: Row) -> None:
        """Bring the next query at the job's site forward."""
        self._urged.add(row["site"])

    def _release_children(self) -> None:
        query = "SELECT parent, child, strict FROM edges WHERE parent IN (SELECT value FROM json_each(?))"
        edges = self.journal.rows(query, str(list(self._parents)))
        doomed = []
        for parent, child, strict in edges:
            row, state = self._parents[parent]
            if strict and state is not State.SUCCEEDED:
                doomed.append((blame(row, state), child))
        each = self.journal.each
        each(
            "UPDATE jobs SET fate = 'skipped', fate_reason = ? WHERE pk = ? AND fate IS NULL AND phase < 2",
            doomed,
        )
        counts = Counter(child for _, child, _ in edges)
        each(
            "UPDATE jobs SET waits = waits - ? WHERE pk = ?",
            [(count, child) for child, count in counts.items()],
        )
        each(
            """UPDATE jobs SET fate = 'succeeded'
            WHERE pk = ? AND request IS NULL AND waits = 0 AND fate IS NULL""",
            [(child,) for child in counts],
        )

    def close(self) -> None:
        """Write what was gathered."""
        each, now = self.journal.each, time.time()
        if self._verdicts:
            each(
                "UPDATE jobs SET phase = 2, acted = 1, state = ?, reason = ?, info = ?, seq = ? WHERE pk = ?",
                self._verdicts,
            )
            self.journal.rows("UPDATE counters SET ends = ?", self._ends)
            each(
                "UPDATE groups SET open = open - ?, changed = ? WHERE pk = ?",
                [(n, now, pk) for pk, n in self._ended.items()],
            )
            self._release_children()
        each("UPDATE batches SET open = open - ? WHERE pk = ?", [(n, pk) for pk, n in self._left.items()])
        each(
            """INSERT OR IGNORE INTO cancels SELECT ?1, ?2 WHERE NOT EXISTS (
                SELECT 1 FROM jobs WHERE phase = 1 AND batch = ?1
                AND slot BETWEEN ?2 * ?3 AND ?2 * ?3 + ?3 - 1 AND fate IS NOT 'cancelled')""",
            self._loose,
        )
        each(
            "UPDATE sites SET urged = ? WHERE site = ? AND urged IS NULL",
            [(now, site) for site in self._urged],
        )


@contextlib.contextmanager
def changing(journal: Journal) -> Iterator[Ledger]:
    """A transaction with its ledger."""
    with journal.transaction():
        ledger = Ledger(journal)
        yield ledger
        ledger.close()
