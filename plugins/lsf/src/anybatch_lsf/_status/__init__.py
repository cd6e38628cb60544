"""Ask `bjobs` about jobs, and accept only an answer that accounts for every one of them."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from anybatch import Handle, Reply, Status, UnavailableError
from anybatch_lsf import _errors, _ids
from anybatch_lsf._cluster import Cluster
from anybatch_lsf._status import formats, renamed
from anybatch_lsf._status.formats import Format, Row

_MAX_QUOTED_LINES = 3


@dataclass(slots=True)
class _Answers:
    """What `bjobs` has said so far, over one or more calls."""

    rows: dict[str, Row] = field(default_factory=dict)  # by id
    not_found: set[str] = field(default_factory=set)

    def add(self, reply: Reply, rows: Iterable[Row]) -> None:
        self.rows |= {row.id: row for row in rows}
        self.not_found |= formats.not_found(reply)

    def missing(self, handles: Iterable[Handle]) -> list[str]:
        """Return the ids that are not listed, not called unknown, and not reused by another job."""
        name_by_number = {_ids.number_of(row.id): row.name for row in self.rows.values()}
        missing = []
        for handle in handles:
            number = _ids.number_of(handle.id)
            unknown = handle.id in self.not_found or number in self.not_found
            reused = number in name_by_number and handle.token not in name_by_number[number]
            if not (handle.id in self.rows or unknown or reused):
                missing.append(handle.id)
        return missing


def statuses(cluster: Cluster, handles: Sequence[Handle]) -> dict[Handle, Status]:
    """Return the status of each job that LSF knows."""
    rows = list_jobs(cluster, handles)
    pending = [handle for handle, row in rows.items() if row.stat == "PEND"]
    if pending and not formats.best_for(cluster.site).has_pend_reason:
        for handle, reason in _pend_reasons(cluster, pending).items():
            rows[handle] = replace(rows[handle], pend_reason=reason)
    return {handle: row.status for handle, row in rows.items()}


def still_queued(cluster: Cluster, handles: Sequence[Handle]) -> list[Handle]:
    """Return the jobs that LSF has not ended, including those that will never start."""
    rows = list_jobs(cluster, handles)
    return [handle for handle, row in rows.items() if row.status.parked or not row.status.state.ended]


def list_jobs(cluster: Cluster, handles: Sequence[Handle]) -> dict[Handle, Row]:
    """Return the row of each job that LSF knows. Raise unless it says of each other that it is not found."""
    if not handles:
        return {}
    output_format = formats.best_for(cluster.site)
    answers = _Answers()

    for chunk in cluster.chunks(_ids.numbers(handle.id for handle in handles)):
        _ask(cluster, output_format, chunk, answers)
    answers.rows = renamed.with_tokens(cluster, handles, answers.rows)

    if missing := answers.missing(handles):  # left out in silence: ask for these by their own ids
        for chunk in cluster.chunks(missing):
            reply = _ask(cluster, output_format, chunk, answers)
        answers.rows = renamed.with_tokens(cluster, handles, answers.rows)
        if missing := answers.missing(handles):
            raise _errors.query_error(reply, _describe_missing(missing[0], reply.stdout))

    return _ids.match_handles(handles, answers.rows.values())


def _ask(cluster: Cluster, output_format: Format, ids: Sequence[str], answers: _Answers) -> Reply:
    """Run `bjobs` and add to `answers`. Raise unless it lists a job, or says that one is not found.

    The wide format is the fallback: every release has it, and it lacks only the reasons.
    """
    reply = cluster.query(["bjobs", *output_format.flags, *ids])
    if output_format is not formats.WIDE and _errors.is_bad_usage(reply):
        return _ask(cluster, formats.WIDE, ids, answers)
    try:
        rows = output_format.parse(reply.stdout)
    except ValueError as error:
        # With its closing brace the document is whole, so it is a field's text that spoils it.
        if isinstance(error, json.JSONDecodeError) and "\n}" in reply.stdout:
            return _ask(cluster, formats.WIDE, ids, answers)
        raise _errors.query_error(reply) from None
    if not rows and not formats.not_found(reply):
        raise _errors.query_error(reply)
    answers.add(reply, rows)
    return reply


def _pend_reasons(cluster: Cluster, pending: Sequence[Handle]) -> dict[Handle, str | None]:
    """Ask `bjobs -p` why these jobs wait. If it gives no answer, that costs only the reasons."""
    reasons = {}
    for chunk in cluster.chunks(_ids.numbers(handle.id for handle in pending)):
        try:
            reply = cluster.query(["bjobs", "-w", "-p", *chunk])
        except UnavailableError:
            break
        rows = {row.id: row for row in formats.parse_wide(reply.stdout)}
        for handle in pending:  # which are known to be ours, whatever their names
            if handle.id in rows:
                reasons[handle] = rows[handle.id].pend_reason
    return reasons


def _describe_missing(job_id: str, listing: str) -> str:
    """Return a message about a job that is not accounted for, with the first lines that hold its number."""
    number = _ids.number_of(job_id)
    lines = [line for line in listing.splitlines() if re.search(rf"\b{number}\b", line)]
    return "\n".join([f"job {job_id} is neither listed nor called unknown", *lines[:_MAX_QUOTED_LINES]])
