"""Tell a job whose name has lost its token, as after `bmod -J`, from a stranger's with a reused id."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, timedelta

from anybatch import Handle
from anybatch_lsf import _errors, _ids
from anybatch_lsf._cluster import Cluster
from anybatch_lsf._status import formats
from anybatch_lsf._status.formats import Row

_SUBMIT_MINUTES = 30  # around our own time of the submit, for a slow bsub and for clocks that differ
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_HEADING = re.compile(rf"^Job (?:Id )?<{_ids.ID_PATTERN}>, ", re.MULTILINE)
_LINE_BREAK = re.compile(r"\r?\n +")  # LSF breaks a line inside a word, and indents the rest


def with_tokens(cluster: Cluster, handles: Iterable[Handle], rows: Mapping[str, Row]) -> dict[str, Row]:
    """Return these rows, by id, with the token back in the name of each job of ours that was renamed."""
    row_by_number = {_ids.number_of(row.id): row for row in rows.values()}
    batches = {(_ids.number_of(handle.id), handle.token): handle for handle in handles}
    doubtful: dict[str, list[str]] = {}  # tokens, by the id of one element, which stands for its array
    for (number, token), handle in batches.items():
        row = row_by_number.get(number)
        if row and not row.has_token(token) and _may_be_of(handle, row):
            doubtful.setdefault(row.id, []).append(token)

    tokens = {}
    for chunk in cluster.chunks(doubtful):
        for job_id, text in _long_output(cluster, chunk).items():
            for token in doubtful[job_id]:
                if _ids.names_log(text, token):
                    tokens[_ids.number_of(job_id)] = token

    restored = dict(rows)
    for job_id, row in rows.items():
        if token_found := tokens.get(_ids.number_of(job_id)):
            restored[job_id] = replace(row, name=token_found)
    return restored


def _may_be_of(handle: Handle, row: Row) -> bool:
    """Whether it is worth asking: the log's path can show the token, and the job is not of another time."""
    if handle.folder.name != handle.token:
        return False
    if not row.submitted:
        return True
    for minutes in range(-_SUBMIT_MINUTES, _SUBMIT_MINUTES + 1):
        time = handle.submitted.astimezone(UTC) + timedelta(minutes=minutes)
        if row.submitted == f"{_MONTHS[time.month - 1]} {time.day} {time:%H:%M}":
            return True
    return False


def _long_output(cluster: Cluster, job_ids: list[str]) -> dict[str, str]:
    """Return what `bjobs -l` says of each job. Raise unless that is whole, or the job is called unknown."""
    reply = cluster.query(["bjobs", "-l", *job_ids])
    headings = list(_HEADING.finditer(reply.stdout))
    ends = [heading.start() for heading in headings[1:]] + [len(reply.stdout)]
    texts = {}
    for heading, end in zip(headings, ends, strict=False):
        job_id = heading["number"] + (f"[{heading['index']}]" if heading["index"] else "")
        text = reply.stdout[heading.end() : end]
        if job_id in job_ids and "SCHEDULING PARAMETERS" in text:
            texts[job_id] = _LINE_BREAK.sub("", text)
    if lacking := set(job_ids) - texts.keys() - formats.not_found(reply):
        raise _errors.query_error(reply, f"no whole record of job {min(lacking)}")
    return texts
