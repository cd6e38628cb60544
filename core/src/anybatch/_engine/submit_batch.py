"""One batch, submitted at most once. The caller holds the site's lock.

The journal has the token before the scheduler hears of it. So a batch that is still unanswered when
somebody else holds the lock lost its answer, or its client.
"""

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

from anybatch._engine import batches, entries, troubles
from anybatch._engine import rate_limit as pace
from anybatch._engine.cluster import Site
from anybatch._engine.dependencies import Need
from anybatch._engine.ledger import changing
from anybatch._journal.database import UNSENT, Row, printable
from anybatch._model import log
from anybatch._model.values import Batch, ExitInfo, State
from anybatch._plugins.backend import BackendFault
from anybatch._spool import layout as spool
from anybatch.errors import (
    AnybatchError,
    ConfigError,
    QueueFullError,
    RejectedError,
    SpecError,
    UnavailableError,
)

UNANSWERED = "FROM batches b INDEXED BY unanswered_batches JOIN groups g ON g.pk = b.grp WHERE b.unanswered"
_QUICK = 3.0  # seconds; a submit that failed sooner was no time-out, so ask at once what became of it
_JOBS = f"{entries.SELECT} WHERE j.phase = 1 AND j.batch = ?"


class Changed(Exception):
    """Somebody cancelled or held a job while its batch was being written."""


def submit(site: Site, jobs: Sequence[tuple[int, Sequence[Need]]], pack: int, throttle: int | None) -> None:
    """Write and submit one batch. After a refusal its jobs are unsent again."""
    journal, capabilities = site.journal, site.capabilities
    needs = dict(jobs)
    rows = list(entries.load(journal, needs))
    if len(rows) < len(jobs) or any(row["phase"] != UNSENT for row in rows):
        raise Changed
    first, root = rows[0], Path(os.fsdecode(rows[0]["spool"]))
    site.check(first["request"])
    token = batches.new_token()
    batch = batches.describe(
        site.name,
        capabilities,
        token=token,
        name=batches.scheduler_name(token, entries.name(first)),
        folder=spool.batch_folder(root, first["gid"], token),
        request=first["request"],
        slots=len(rows),
        pack=pack,
        throttle=throttle,
        parents=[[need.handle for need in needs[row["pk"]]] for row in rows],
    )
    try:
        with spool.writing(root):
            if (environment := spool.read_environment(root, first["gid"])) is None:
                raise RejectedError(f"its files in {entries.group_folder(first)} were deleted")
            bell = spool.make_bell(root, time.strftime("%Y%m%d")) if capabilities.shared_filesystem else ""
            checks = ([need.check for need in needs[row["pk"]]] for row in rows)
            batches.write(batch, capabilities, rows, checks, environment=environment, bell=bell, pack=pack)
        pk = _announce(site, batch, rows, pack, bell)
    except (AnybatchError, Changed):
        spool.remove(batch.folder)
        raise

    began = time.monotonic()
    try:
        ids = _checked(site, site.backend.call("submit", batch=batch), batch)
    except (QueueFullError, RejectedError, SpecError, ConfigError) as error:
        # A wrapper or a broken link can refuse what the scheduler took. Only the claims are certain.
        claims = (spool.claim_path(batch.folder, slot) for slot in range(len(rows)))
        if bell and any(not spool.take_back(claim) and spool.read_claim(claim) for claim in claims):
            raise UnavailableError(str(error)) from error
        _withdraw(site, pk, batch)
        raise
    except BackendFault:
        recover_all(site)
        raise
    except AnybatchError:
        found = None
        if time.monotonic() - began < _QUICK:
            with contextlib.suppress(AnybatchError):
                found = _find(site, batch)
        if found is None:
            raise
        ids = found
    log.event("submitted", site=site.key, token=token, jobs=len(rows), first_id=ids[0])
    _record(site, pk, ids, "submit")


def _announce(site: Site, batch: Batch, rows: Sequence[Row], pack: int, bell: str) -> int:
    journal, now, group = site.journal, time.time(), rows[0]["grp"]
    with journal.transaction():
        pk = journal.insert(
            "batches",
            token=batch.token,
            grp=group,
            name=batch.name,
            request=rows[0]["request"],
            slots=len(rows),
            pack=pack,
            throttle=batch.max_running,
            ordered=bool(batch.after),
            bell=os.fsencode(bell) or None,
            submitted=now,
            open=len(rows),
        )
        query = """UPDATE jobs SET phase = 1, reason = NULL, batch = ?, slot = ?
            WHERE pk = ? AND phase = 0 AND state = 'pending' AND fate IS NULL"""
        if journal.each(query, [(pk, slot, row["pk"]) for slot, row in enumerate(rows)]) < len(rows):
            raise Changed
        journal.rows("UPDATE groups SET fed = ?, kept = kept OR ? WHERE pk = ?", now, not bell, group)
        site.update(sent=now)
    return pk


def _checked(site: Site, ids: object, batch: Batch) -> list[str]:
    found = list(ids) if isinstance(ids, list | tuple) else []
    if len(found) != batch.size or not all(isinstance(id, str) and id for id in found):
        raise BackendFault(
            f"the {site.name} backend must return a list of {batch.size} ids as text, not {ids!r:.80}"
        )
    return [printable(id) or "" for id in found]


def _find(site: Site, batch: Batch) -> list[str] | None:
    ids = site.backend.call("find", batch=batch)
    return _checked(site, ids, batch) if ids else None


def _record(site: Site, pk: int, ids: Sequence[str], hook: str) -> None:
    journal = site.journal
    with journal.transaction():
        journal.each(
            "INSERT OR REPLACE INTO elements VALUES (?, ?, ?)", [(pk, n, id) for n, id in enumerate(ids)]
        )
        group, pack, ended = journal.rows(
            "SELECT grp, max(pack, 1), slots - open FROM batches WHERE pk = ?", pk
        )[0]
        update = """UPDATE jobs SET native_id = (
            SELECT native_id FROM elements WHERE batch = ?1 AND number = jobs.slot / ?2) WHERE batch = ?1"""
        journal.rows(f"{update} AND phase = 1", pk, pack)
        if ended:  # before their ids were known
            journal.rows(f"{update} AND phase = 2 AND grp = ?3", pk, pack, group)
        journal.rows("UPDATE batches SET unanswered = 0 WHERE pk = ?", pk)
        site.answered(hook)
        site.repace(pace.submitted)


def _withdraw(site: Site, pk: int, batch: Batch) -> None:
    """Undo a batch that the scheduler certainly did not take."""
    journal = site.journal
    with journal.transaction():
        journal.rows(
            "UPDATE jobs SET phase = 0, batch = NULL, slot = NULL, acted = 0 WHERE phase = 1 AND batch = ?",
            pk,
        )
        journal.rows("DELETE FROM cancels WHERE batch = ?", pk)
        journal.rows("DELETE FROM batches WHERE pk = ?", pk)
    spool.remove(batch.folder)


def recover_all(site: Site) -> None:
    """Learn what became of each batch whose submit gave no answer: adopt it, or make sure it never runs.

    A failure is noted and leaves them unanswered. Only an outage is raised.
    """
    query = f"SELECT b.*, g.id AS gid, g.spool {UNANSWERED} AND g.site = ?"
    with site.noting_failure("find"):
        for row in site.journal.rows(query, site.key):
            _recover(site, row)


def _recover(site: Site, row: Row) -> None:
    journal, pk, folder = site.journal, row["pk"], entries.batch_folder(row)
    facts = {name: row[name] for name in ("token", "name", "request", "slots", "pack", "throttle")}
    batch = batches.describe(site.name, site.capabilities, folder=folder, **facts)

    def adopted() -> bool:
        if ids := _find(site, batch):
            log.event("adopted", site=site.key, token=batch.token)
            _record(site, pk, ids, "find")
        return bool(ids)

    if adopted():
        return
    jobs = journal.rows(_JOBS, pk)
    if row["bell"] is None:
        if abs(time.time() - row["submitted"]) < min(site.grace, site.interval):
            raise UnavailableError("a submit gave no answer, and may yet be carried out")
        void = {job["pk"] for job in jobs if not os.path.exists(entries.claim(job))}
    else:
        void = {job["pk"] for job in jobs if spool.take_back(entries.claim(job))}
    if len(void) < len(jobs) and adopted():  # a script got there first; void claims are read like any others
        return
    # With no id, only its record can speak for such a job. Without `find` it may run up to its limit.
    limit = batch.resources.time if "find" not in site.backend.hooks else None
    gone = time.time() + (limit.total_seconds() if limit else 0)
    with changing(journal) as ledger:
        for job in journal.rows(_JOBS, pk):
            if job["pk"] not in void:
                journal.rows("UPDATE jobs SET gone = ? WHERE pk = ?", gone, job["pk"])
            else:
                ledger.did_not_run(job)
                journal.rows("UPDATE jobs SET patient = 0 WHERE pk = ?", job["pk"])
        journal.rows("UPDATE batches SET unanswered = 0 WHERE pk = ?", pk)
        journal.rows("UPDATE groups SET fed = NULL WHERE pk = ?", row["grp"])
        troubles.forget(journal, site.key, "find")


def refuse(site: Site, pks: Sequence[int], error: AnybatchError) -> None:
    """End jobs that the scheduler will not take, in its words."""
    with changing(site.journal) as ledger:
        for row in entries.load(site.journal, pks):
            if row["phase"] == UNSENT:
                ledger.end(row, ExitInfo(State.FAILED, reason=f"was refused: {error}"))
