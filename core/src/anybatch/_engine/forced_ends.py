"""Brings jobs to a fate that was decided for them: cancelled, skipped, or a barrier's success."""

from anybatch._engine import entries
from anybatch._engine import rate_limit as pace
from anybatch._engine.cluster import Site
from anybatch._engine.ledger import changing
from anybatch._journal.database import OUT, UNSENT, Journal, Row
from anybatch._model.values import State
from anybatch._spool import layout as spool

OWED = """
    FROM cancels c CROSS JOIN batches b ON b.pk = c.batch CROSS JOIN groups g ON g.pk = b.grp
"""


def _stop(row: Row) -> bool:
    """Keep a job that is out from starting. If it has started in a pack, tell its script."""
    if row["phase"] != OUT or row["bell"] is None:
        return False
    if spool.take_back(claim := entries.claim(row)):
        return True
    if row["pack"] and row["fate"] == State.CANCELLED:
        spool.ask_to_stop(claim)
    return False


def meet_fates(journal: Journal) -> None:
    """Do all that needs no scheduler. It leaves the cancels that the scheduler is owed."""
    query = (
        f"{entries.SELECT} WHERE j.pk IN (SELECT pk FROM jobs WHERE fate IS NOT NULL AND acted = 0 LIMIT ?)"
    )
    while before := journal.rows(query, entries.PAGE):
        seen = {row["pk"]: (row["batch"], row["fate"], _stop(row)) for row in before}
        with changing(journal) as ledger:
            for row in entries.load(journal, seen):
                batch, fate, stopped = seen[row["pk"]]
                if row["phase"] == UNSENT:
                    ledger.meet_fate(row)
                elif row["phase"] != OUT:
                    journal.rows("UPDATE jobs SET acted = 1 WHERE pk = ?", row["pk"])
                elif (row["batch"], row["fate"]) != (batch, fate):
                    continue
                elif stopped:
                    ledger.meet_fate(row)
                    ledger.drop_element(row)
                else:
                    journal.rows("UPDATE jobs SET acted = 1 WHERE pk = ?", row["pk"])
                    if fate == State.CANCELLED:
                        ledger.drop_element(row)


def deliver(site: Site) -> None:
    """Give the scheduler the cancels that it is owed. The caller holds the site's lock.

    A failure is noted and leaves them owed. Only an outage is raised.
    """
    with site.noting_failure("cancel"):
        _deliver(site)


def _deliver(site: Site) -> None:
    journal = site.journal
    owed = journal.rows(
        f"""SELECT c.*, e.native_id, b.token, b.submitted, b.open, g.id AS gid, g.spool {OWED}
        LEFT JOIN elements e ON (e.batch, e.number) = (c.batch, c.number)
        WHERE g.site = ? AND NOT b.unanswered""",
        site.key,
    )
    if not owed:
        return
    if handles := [entries.handle(row) for row in owed if row["native_id"]]:
        site.backend.call("cancel", handles=handles)
    with journal.transaction():
        journal.each(
            "DELETE FROM cancels WHERE batch = ? AND number = ?",
            [(row["batch"], row["number"]) for row in owed],
        )
        site.answered("cancel")
        query = "SELECT 1 FROM jobs WHERE phase = 1 AND batch = ? AND fate = 'cancelled' LIMIT 1"
        if any(journal.rows(query, batch) for batch in {row["batch"] for row in owed if row["open"]}):
            site.repace(pace.urged)
