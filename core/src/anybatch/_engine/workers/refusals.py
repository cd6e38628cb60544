"""A worker that the scheduler will not run asks for less, so that a refusal costs only the jobs that need it.

Its request is made from those of many jobs, and its time may be a guess. No scheduler says in a common way
which part is too much, so the parts are given up in turn.
"""

from collections.abc import Collection, Iterable, Sequence

from anybatch._engine import job_files
from anybatch._engine.workers import ends
from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow, JobRow, Phase
from anybatch._journal.transitions import Transitions
from anybatch._model import workers
from anybatch._model.request import decode_request, encode_request
from anybatch._model.values import ExitInfo, State
from anybatch._model.workers import Asked


def answer(journal: Journal, group: GroupRow, refused: Sequence[JobRow], why: str, limits: Asked) -> bool:
    """Have these unsent workers, which have one request, ask for less. Or end the jobs that it is for.

    Those get `why` as their reason. Returns False, with nothing done, if the refusal is of the whole group.
    """
    asked, first = decode_request(refused[0].request), _usual_request(journal, refused[0])
    with journal.changing() as change:
        if _standings(journal.jobs.load(row.pk for row in refused)) != _standings(refused):
            return True  # another client has seen to them
        jobs = {request: decode_request(request) for request in journal.workers.unstarted_requests(group)}
        served = {
            request: job
            for request, job in jobs.items()
            if workers.is_for(asked.get("hosts"), job) and workers.fits(job, asked)
        }
        grown = [request for request, job in served.items() if not workers.fits(job, first)][:1]
        placed = [request for request, job in served.items() if job.get("hosts")]
        suspects = grown or placed

        less, plan = dict(asked), group.worker_plan()
        if grown:
            less = workers.at_most(asked, workers.raised_to_fit(first, [jobs[grown[0]]], limits))
            if grown[0] not in placed:
                less.pop("hosts", None)
        elif placed:
            less = workers.at_most(asked, plan.room_for([jobs[each] for each in placed], limits))
        if less == asked:
            less = plan.shortened(asked, [jobs[each] for each in suspects or served])
        if less != asked:
            for row in refused:
                change.try_worker_again(row, encode_request(less))
            return True

        has_others = len(suspects) < len(jobs) or journal.workers.work(group).running
        if not (grown or (placed and has_others)):
            return False
        for row in refused:
            change.change_request(row, encode_request(first))
        change.hold_unsent(row.pk for row in refused)
        change.note_work_done(group)
        _end_jobs(journal, change, group, suspects, ExitInfo(State.FAILED, reason=why))
    return True


def answer_late(journal: Journal, group: GroupRow, asleep: Sequence[int], limits: Asked) -> None:
    """The same for those of these workers that the scheduler took, and then would not start."""
    alike: dict[str | None, tuple[str, list[JobRow]]] = {}
    for row in journal.jobs.load(asleep):
        last = journal.workers.attempt(row.pk, row.attempt - 1)
        if last and last.info and last.request == row.request and ends.was_not_started(last.info):
            why = ends.with_request(group, row.request, f"its worker {last.info.reason}")
            alike.setdefault(row.request, (why, []))[1].append(row)
    for why, rows in alike.values():
        answer(journal, group, rows, why, limits)


def _usual_request(journal: Journal, worker: JobRow) -> Asked:
    """What it first asked for, with the time that it has been given, if that is less."""
    first = worker.submitted_fields()
    for attempt in journal.jobs.attempts(worker):
        if "time" in first and attempt.info and attempt.info.started:
            first["time"] = min(first["time"], decode_request(attempt.request)["time"])
    return first


def _standings(rows: Iterable[JobRow]) -> list[object]:
    return [(row.phase, row.state, row.attempt, row.request) for row in rows]


def _end_jobs(
    journal: Journal, change: Transitions, group: GroupRow, requests: Collection[str], info: ExitInfo
) -> None:
    unstarted = journal.workers.requests(journal.workers.unstarted(group, group.size, only_ready=False))
    for job in journal.jobs.load(pk for pk, request in unstarted.items() if request in requests):
        if job.phase is Phase.SUBMITTED:
            spool = job_files.spool_of(job.batch)
            spool.close_claim(job.slot)
            if spool.read_record(job.slot) is None:
                change.end(job, info)
