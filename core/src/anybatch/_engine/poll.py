"""Steps 2 and 3: ask the scheduler about all open jobs at once, and settle verdicts."""

import functools
import itertools
import json
import operator
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from anybatch._engine import batching as plan
from anybatch._engine import entries, locks, troubles, verdict
from anybatch._engine import rate_limit as pace
from anybatch._engine import read_records as reading
from anybatch._engine.cluster import Site
from anybatch._engine.ledger import Ledger, changing
from anybatch._engine.troubles import Kind
from anybatch._journal.database import OUT, Row, decode_info, encode_info, printable
from anybatch._model import log
from anybatch._model.values import ExitInfo, Handle, State, Status
from anybatch._plugins.backend import BackendFault
from anybatch._spool import layout as spool
from anybatch._spool import staged as transfer
from anybatch._spool.exit_record import REVOKED, Record
from anybatch.errors import AnybatchError

Answer = TypeVar("Answer", Status, ExitInfo)

_ALIKE = """SELECT json_group_array(pk) AS pks, json_group_array(native_id) AS ids,
    state, reason, started, doubtful, gone, fate FROM jobs WHERE phase = 1 AND batch = ?
    GROUP BY state, reason, started, doubtful, gone, fate"""


def next_round(site: Site) -> float:
    """When the scheduler is to be asked again."""
    now = time.time()
    due, rest = pace.due(site.pace(), now, site.interval), _rest(site)
    return max(due, now + rest) if rest else due


def _rest(site: Site) -> float:
    return pace.rest(site.own_pace, time.monotonic(), site.interval)


def take_turn(site: Site, *, refresh: bool) -> bool:
    """Whether this client runs a round now. Of several that find one due, only one does."""

    def allowed() -> bool:
        shared, now = site.pace(), time.time()
        due = pace.due(shared, now, site.interval) <= now
        return due or (refresh and pace.allows_status(shared, now, site.interval))

    if _rest(site) or not allowed():
        return False
    with site.journal.transaction():
        if taken := allowed():
            site.repace(pace.spent)
            site.own_pace = pace.spent(site.own_pace, time.monotonic(), site.interval)
    return taken


def answers(site: Site, hook: str, handles: list[Handle], kind: type[Answer]) -> Mapping[Handle, Answer]:
    """Call `monitor` or `exit_info`, and check the shape of the answer."""
    found = site.backend.call(hook, handles=handles) if handles else {}
    if not isinstance(found, Mapping) or not all(
        isinstance(key, Handle) and isinstance(value, kind) and isinstance(value.state, State)
        for key, value in found.items()
    ):
        raise BackendFault(
            f"{hook} of the {site.name} backend must return a dict from Handle to {kind.__name__}"
        )
    return found


def _live_status(batch: Row, started: float | None, status: Status) -> Status:
    """The state of a job whose element the scheduler lists as live."""
    waiting = status.state in (State.PENDING, State.HELD)
    if waiting and started and not entries.request(batch["request"]).get("restartable"):
        return Status(State.RUNNING)  # its claim is newer than the scheduler's list
    if batch["pack"] and batch["bell"] and not waiting and not started:
        return Status(State.PENDING, "waits for its turn in a pack")
    return status


def _crowds(site: Site, batches: list[Row]) -> list[tuple[Row, Row, list[str | None]]]:
    """Each batch's jobs, gathered by what the journal says of them: most of a long queue are alike.

    It also brings `site.handles` up to date.
    """
    crowds, before, site.handles = [], site.handles, {}
    for batch in batches:
        own = [(batch, alike, json.loads(alike["ids"])) for alike in site.journal.rows(_ALIKE, batch["pk"])]
        ids = dict.fromkeys(itertools.chain.from_iterable(ids for *_, ids in own))
        known = before.get(batch["token"], {})
        site.handles[batch["token"]] = known if known.keys() == ids.keys() else entries.handles(batch, ids)
        crowds += own
    return crowds


def run_round(site: Site, limits: reading.Limits) -> None:
    """Ask once. With no answer, nothing changes."""
    journal, cpu = site.journal, time.thread_time()
    batches = journal.rows(f"{reading.OPEN_BATCHES} AND NOT b.unanswered AND g.site = ?", site.key)
    crowds = _crowds(site, batches)
    asked = [handle for handles in site.handles.values() for handle in handles.values()]
    began = time.time()
    try:
        listed = answers(site, "monitor", asked, Status)
    except AnybatchError as error:
        site.failed("monitor", error)
        site.repace(functools.partial(pace.answered, chasing=True, deadline=None))
        return

    chasing, changes = False, []
    left: dict[int, Status | None] = {}
    for batch, job, ids in crowds:
        handles = site.handles[batch["token"]]
        found = zip(
            json.loads(job["pks"]), [listed.get(handles[id]) if id else None for id in ids], strict=True
        )
        for status, run in itertools.groupby(found, operator.itemgetter(1)):
            if status is None or status.state.ended:
                left.update(run)
                continue
            chasing = chasing or bool(job["doubtful"]) or job["fate"] == State.CANCELLED
            status = _live_status(batch, job["started"], status)
            reason = printable(status.reason)
            if (status.state, reason, None) != (job["state"], job["reason"], job["gone"]):
                changes += [(status.state, reason, pk, batch["pk"], job["started"]) for pk, _ in run]
    site.round_cost = time.thread_time() - cpu
    if changes:
        log.event("states", site=site.key, changed=len(changes))
        query = """UPDATE jobs SET state = ?, reason = ?, gone = NULL, word = NULL
            WHERE pk = ? AND phase = 1 AND batch = ? AND started IS ?"""
        journal.each(query, changes)

    unsettled, deadline = _settle(site, left, {batch["pk"] for batch in batches}, began, limits)
    with journal.transaction():
        site.answered("monitor")
        site.repace(functools.partial(pace.answered, chasing=chasing or unsettled, deadline=deadline))


def _receive(site: Site, row: Row, record: Record, word: ExitInfo | None, waited: bool) -> Record | None:
    """Deliver a job's carried files. Its record counts only if all of them came back."""
    if word is None and not waited:
        return None
    fields = entries.attempt_fields(row)
    # Rounds of two clients can overlap, and a large file takes long to move.
    with locks.holding(locks.path(site.journal.path.parent, "deliver", site.key), wait=True):
        transfer.deliver_streams(entries.claim(row), entries.streams(row, fields), row["attempt"])
        if transfer.broke_off(word):
            return Record(started=record.started, host=record.host)
        return transfer.deliver(entries.claim(row), record, fields)


def _settle(
    site: Site, left: dict[int, Status | None], batches: set[int], began: float, limits: reading.Limits
) -> tuple[bool, float | None]:
    """Judge the jobs that are no longer live. Returns whether any lacks a word, and the next deadline."""
    journal = site.journal

    def rows(pks: Iterable[int]) -> list[Row]:
        return [row for row in entries.load(journal, pks) if row["phase"] == OUT and row["batch"] in batches]

    pages = plan.split(list(left), entries.PAGE)
    records: dict[int, Record | None] = {}
    wanted: dict[Handle, None] = {}
    for page in pages:
        for row in rows(page):
            record = records[row["pk"]] = spool.read_claim(entries.claim(row))
            certain = record and (record.plain or record.never_ran) and row["bell"] is not None
            if row["native_id"] and not certain:
                wanted[entries.handle(row)] = None
    words, failure = _ask_for_ends(site, list(wanted))

    unsettled, deadline = False, None
    for page in pages:
        cases = {}
        for row in rows(page):
            gone = min(row["gone"] or began, began) if row["native_id"] else row["gone"] or began
            # Grace bounds an outage of accounting. An answer that we cannot read or may not have is
            # there to be had, so no job is judged without it, unless its owner has given it up.
            blocked = failure in (Kind.UNREADABLE, Kind.DENIED) and row["native_id"] and not row["fate"]
            waited = began >= gone + site.grace and not blocked
            answer = words.get(entries.handle(row)) if row["native_id"] else None
            word = _word(row, left[row["pk"]], answer, failure is None or waited)
            record = records.get(row["pk"])
            if record and row["bell"] is None:
                record = _receive(site, row, record, word, waited)
            if record is None and _spared(row, word, waited) and spool.take_back(entries.claim(row)):
                record = REVOKED
            cases[row["pk"]] = record, word, gone, waited
        unclaimed = []
        with changing(journal) as ledger:
            for row in rows(list(cases)):
                record, word, gone, waited = cases[row["pk"]]
                if not _judge(ledger, row, record, word, left[row["pk"]], waited, limits):
                    journal.rows(
                        "UPDATE jobs SET gone = ?, word = ? WHERE pk = ?",
                        gone,
                        word and encode_info(word),
                        row["pk"],
                    )
                    unsettled = unsettled or (word is None and bool(row["native_id"]))
                    if (end := gone + site.grace) > began:
                        deadline = min(deadline or end, end)
                elif record is None and row["bell"]:
                    unclaimed.append(entries.claim(row))
        for claim in unclaimed:  # the verdict stays true even if the scheduler runs the job after all
            spool.take_back(claim)
    return unsettled, deadline


def _ask_for_ends(site: Site, handles: list[Handle]) -> tuple[Mapping[Handle, ExitInfo], Kind | None]:
    """Call `exit_info`. Returns its answers, and how it failed if it did."""
    try:
        words, failure = answers(site, "exit_info", handles, ExitInfo), None
    except AnybatchError as error:
        if Kind.of(error) is not Kind.OUTAGE:
            return {}, site.failed("exit_info", error)
        log.event("no_accounting", site=site.key, error=str(error))  # the controller is not down for that
        words, failure = {}, Kind.OUTAGE
    troubles.forget(site.journal, site.key, "exit_info")
    return words, failure


def _word(row: Row, status: Status | None, answer: ExitInfo | None, final: bool) -> ExitInfo | None:
    """The scheduler's word. A bare end from `monitor` counts once `exit_info` has had its say."""
    word = answer if answer and answer.state.ended else decode_info(row["word"]) if row["word"] else None
    if status is None:
        return word
    named = status.parked or status.state in verdict.CAUSES or status.state is State.SKIPPED
    if word is None:
        return ExitInfo(status.state, reason=status.reason) if named or final else None
    if status.parked or (named and word.state not in verdict.CAUSES):
        return replace(word, state=status.state, reason=status.reason or word.reason)
    return word


def _spared(row: Row, word: ExitInfo | None, waited: bool) -> bool:
    """Whether a job that never started is to go out again: it was dropped, or its pack was killed."""
    if row["bell"] is None:
        return False
    if row["ordered"] and (word.state is State.SKIPPED if word else waited):
        return True
    first = entries.element(row) * (row["pack"] or 1)
    folder = entries.batch_folder(row)
    earlier = (spool.read_claim(spool.claim_path(folder, slot)) for slot in range(first, row["slot"]))
    return any(record and record.started for record in earlier)


def _judge(
    ledger: Ledger,
    row: Row,
    record: Record | None,
    word: ExitInfo | None,
    status: Status | None,
    waited: bool,
    limits: reading.Limits,
) -> bool:
    """Settle one job that is no longer live, if its verdict is certain."""
    parked = bool(status and status.parked)
    if parked:
        ledger.cancel_element(row)
    if record and (record.never_ran):
        ledger.did_not_run(row)
        return True
    if (
        record is None
        and word
        and word.state is State.FAILED
        and (tail := spool.log_tail(entries.batch_folder(row)))
    ):
        word = replace(
            word, reason=f"{word.reason}; {tail}" if word.reason and tail not in word.reason else tail
        )
    asked = row["fate"] == State.CANCELLED
    info = verdict.decide(
        record, word, entries.attempt_fields(row), cancel_requested=asked, grace_over=waited or parked
    )
    if info:
        ledger.end(row, info, limits(row))
    return info is not None
