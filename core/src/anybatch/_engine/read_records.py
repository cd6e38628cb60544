"""Step 1: read claims and exit records from the spool, and settle what needs no scheduler."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from anybatch._engine import entries, verdict
from anybatch._engine.ledger import Ledger, changing
from anybatch._journal.database import IN, Journal, Row, decode_info, many
from anybatch._model import log
from anybatch._model.values import State
from anybatch._spool import layout as spool
from anybatch._spool.exit_record import Record

Limits = Callable[[Row], Mapping[str, Any]]
Findings = dict[int, dict[int, Record]]  # by batch and slot

OPEN_BATCHES = """
    SELECT b.*, g.id AS gid, g.spool, g.site FROM batches b INDEXED BY open_batches
    JOIN groups g ON g.pk = b.grp WHERE b.open > 0
"""
_SWEEP_SECONDS = 2.0
_SWEEP_SHARE = 300  # sweeps take at most one part in this many of a waiting client's time


def note(ledger: Ledger, row: Row, record: Record, limits: Limits) -> None:
    """Act on the record of a job that is out."""
    if record.never_ran:
        if record.revoked and not row["gone"]:
            ledger.drop_element(row)
        ledger.did_not_run(row)
        return
    if record.code is not None or record.restarted:
        word = decode_info(row["word"]) if row["word"] else None
        fields = {} if record.succeeded else entries.attempt_fields(row)
        if info := verdict.decide(record, word, fields, cancel_requested=row["fate"] == State.CANCELLED):
            ledger.end(row, info, limits(row))
            return
    doubtful = record.code is not None
    if record.started and (record.started != row["started"] or doubtful > row["doubtful"]):
        log.event("started", job=entries.job_id(row), host=record.host)
        query = """UPDATE jobs SET state = 'running', reason = NULL, started = ?, host = ?, doubtful = ?
            WHERE pk = ?"""
        ledger.journal.rows(query, record.started, record.host and record.host[:255], doubtful, row["pk"])
        if doubtful:
            ledger.urge(row)


def apply(journal: Journal, findings: Findings, limits: Limits) -> None:
    """Act on these records, in short transactions."""
    work = [(batch, slot) for batch, slots in findings.items() for slot in slots]
    for start in range(0, len(work), entries.PAGE):
        page: dict[int, list[int]] = {}
        for batch, slot in work[start : start + entries.PAGE]:
            page.setdefault(batch, []).append(slot)
        with changing(journal) as ledger:
            for batch, slots in page.items():
                query = f"{entries.SELECT} WHERE j.phase = 1 AND j.batch = ? AND j.slot {IN}"
                rows = journal.rows(query, batch, many(slots))
                for row in sorted(rows, key=lambda row: findings[batch][row["slot"]].ended or 0):
                    note(ledger, row, findings[batch][row["slot"]], limits)


def _news(journal: Journal, batch: Row, slots: Iterable[int]) -> dict[int, Record]:
    """The records of these slots that say something which the journal does not."""
    folder, found = entries.batch_folder(batch), {}
    query = f"SELECT slot, started, doubtful FROM jobs WHERE phase = 1 AND batch = ? AND slot {IN}"
    for slot, started, doubtful in journal.rows(query, batch["pk"], many(slots)):
        record = spool.read_claim(spool.claim_path(folder, slot))
        if record and (
            record.revoked
            or record.deferred
            or record.started != started
            or (record.code is not None) > doubtful
            or record.restarted
        ):
            found[slot] = record
    return found


def _notice_returns(journal: Journal, batch: Row) -> None:
    """Files that came back may be incomplete until the scheduler says that the job has ended."""
    try:
        names = os.listdir(entries.batch_folder(batch))
    except OSError:
        return
    back = many(int(name[4:]) for name in names if name.startswith("out.") and name[4:].isdecimal())
    where = f"WHERE phase = 1 AND batch = ? AND NOT doubtful AND slot / ? {IN}"
    values = batch["pk"], batch["pack"] or 1, back
    if journal.rows(f"SELECT 1 FROM jobs {where} LIMIT 1", *values):
        with changing(journal) as ledger:
            journal.rows(f"UPDATE jobs SET doubtful = 1 {where}", *values)
            ledger.urge(batch)


class Reader:
    """Finds new records by the bells that jobs ring, and now and then by looking at every batch."""

    def __init__(self, journal: Journal, limits: Limits) -> None:
        self._journal = journal
        self._limits = limits
        self._offsets: dict[str, int] = {}
        self._next_sweep = 0.0

    def read(self, *, changed: bool) -> None:
        """Read what is new. `changed` says that there may be batches that we have not seen."""
        if changed:
            rows = self._journal.rows(
                "SELECT DISTINCT bell FROM batches INDEXED BY open_batches WHERE open > 0"
            )
            bells = [os.fsdecode(row[0]) for row in rows if row[0]]
            if not self._offsets.keys() >= set(bells):
                self._next_sweep = 0
            self._offsets = {
                b: self._offsets[b] if b in self._offsets else spool.listen(b, None)[0] for b in bells
            }
        rung: dict[str, set[int]] = {}
        for bell, offset in self._offsets.items():
            self._offsets[bell], rings = spool.listen(bell, offset)
            for token, slot in rings:
                rung.setdefault(token, set()).add(slot)
        if time.monotonic() >= self._next_sweep:
            self.sweep()
        elif rung:
            query = f"""SELECT b.*, g.id AS gid, g.spool FROM batches b JOIN groups g ON g.pk = b.grp
                WHERE b.token {IN}"""
            batches = self._journal.rows(query, many(rung))
            apply(
                self._journal,
                {b["pk"]: _news(self._journal, b, rung[b["token"]]) for b in batches},
                self._limits,
            )

    def sweep(self) -> None:
        """Look at the claims of every open batch, since a shared file system can lose a ring."""
        cost = 0.0
        findings: Findings = {}
        for batch in self._journal.rows(OPEN_BATCHES):
            began = time.perf_counter()
            if batch["bell"] is None:
                _notice_returns(self._journal, batch)
            elif taken := spool.taken_slots(entries.batch_folder(batch), batch["slots"]):
                findings[batch["pk"]] = _news(self._journal, batch, taken)
            cost += time.perf_counter() - began
            if len(findings) > 500 or len(findings.get(batch["pk"], ())) > 500:
                apply(self._journal, findings, self._limits)
                findings = {}
        apply(self._journal, findings, self._limits)
        self._next_sweep = time.monotonic() + min(60.0, max(_SWEEP_SECONDS, cost * _SWEEP_SHARE))

    def forget(self) -> None:
        """Sweep at the next read, because what was heard may not have reached the journal."""
        self._next_sweep = 0
