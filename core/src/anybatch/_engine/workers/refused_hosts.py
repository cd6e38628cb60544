"""A list of hosts that the scheduler refuses costs only the jobs that ask for it."""

from collections.abc import Iterable

from anybatch._engine import job_files
from anybatch._journal import Journal
from anybatch._journal.rows import GroupRow, Phase
from anybatch._model.request import decode_request
from anybatch._model.values import ExitInfo


def end_their_jobs(journal: Journal, group: GroupRow, refused: Iterable[int], info: ExitInfo) -> bool:
    """End the jobs for whose hosts these workers were placed, and let the workers sleep.

    Returns False, with nothing done, unless there are both such jobs and others for the workers to go to.
    """
    workers = [row for row in journal.jobs.load(refused) if row.is_worker and row.phase is Phase.UNSENT]
    if not workers or not (hosts := decode_request(workers[0].request).get("hosts")):
        return False
    requests = journal.workers.unstarted_requests(group)
    concerned = {request for request in requests if decode_request(request).get("hosts") == hosts}
    if not 0 < len(concerned) < len(requests):
        return False
    unstarted = journal.workers.requests(journal.workers.unstarted(group, group.size, only_ready=False))
    with journal.changing() as change:
        change.hold_unsent(row.pk for row in workers)
        for job in journal.jobs.load(pk for pk, request in unstarted.items() if request in concerned):
            if job.phase is Phase.SUBMITTED:
                spool = job_files.spool_of(job.batch)
                spool.close_claim(job.slot)
                if spool.read_record(job.slot) is None:
                    change.end(job, info)
    return True
