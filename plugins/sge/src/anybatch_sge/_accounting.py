"""Reading `qacct`: one call for many jobs, and what its codes mean."""

import re
import signal
from collections.abc import Collection

from anybatch import ExitInfo, Reply, State, Usage
from anybatch_sge import _answers, _limits
from anybatch_sge._fields import Fields, moment, parse_fields, quantity

_NOTHING = _answers.own(
    "job (?:name|id) .* not found", ".*accounting: No such file or directory", "no jobs running since startup"
)
_LAST_FIELDS = {"maxvmem", "maxrss", "category"}  # a record with none of these may have been cut off
_MOST_CPU_SECONDS = 1e10  # more is a count of 2**64 nanoseconds, which means that none was taken

# Values of the field `failed`. Those from 44 to 52 are Univa's and Altair's.
_REQUEUED = {24, 25}
_SOME_LIMIT = 37
_SIGNALLED = 100
_CAUSES = {
    22: State.NODE_FAILURE,
    44: State.TIMEOUT,
    **dict.fromkeys((46, 47, 52), State.OUT_OF_MEMORY),
}
# The words after the code, as in "execd enforced h_rss limit". They also cover codes that we have not met.
_NAMED_LIMITS = {
    State.TIMEOUT: re.compile(r"\w+ enforced [hsd]_(rt|cpu) limit"),
    State.OUT_OF_MEMORY: re.compile(r"\w+ enforced ([hs]_(vmem|rss|data)|m_mem_free|memory) limit"),
}


def name_pattern(tokens: Collection[str]) -> str:
    """One pattern that matches every name that starts with one of the tokens. qacct takes only one."""
    columns = ("".join(sorted(set(column))) for column in zip(*tokens, strict=False))
    return "".join(letters if len(letters) == 1 else f"[{letters}]" for letters in columns) + "*"


def parse_records(reply: Reply, tokens: Collection[str]) -> dict[tuple[str, str], Fields]:
    """The last record of each of our jobs, by native id and token. Accounting that is off has none."""
    records = [parse_fields(block) for block in re.split(r"(?m)^={10,}\r?\n(?=qname )", reply.stdout)[1:]]
    if not records and reply.returncode != _answers.LINK_FAILED and _NOTHING.search(_answers.text_of(reply)):
        return {}
    if reply.returncode or not records:
        raise _answers.failure(reply)
    if not (reply.stdout.endswith("\n") and records[-1].keys() & _LAST_FIELDS):
        raise reply.unreadable("its last record is cut off")
    if not any("jobname" in record for record in records):
        raise reply.unreadable("its records have no jobname")
    found: dict[tuple[str, str], Fields] = {}
    sizes = {len(token) for token in tokens}
    for record in records:
        starts = (record.get("jobname", "")[:size] for size in sizes)
        token = next((start for start in starts if start in tokens), None)
        if token and record.get("pe_taskid", "NONE") == "NONE":  # not one rank of a parallel job
            found[_native_id(record, reply), token] = record
    return found


def _native_id(record: Fields, reply: Reply) -> str:
    number, task = record.get("jobnumber", ""), record.get("taskid", "")
    if not re.fullmatch(r"[0-9]+\.([0-9]+|undefined)", native_id := f"{number}.{task}"):
        raise reply.unreadable(f"jobname {record['jobname']}, jobnumber {number}, taskid {task}")
    return native_id.removesuffix(".undefined")


def ending(record: Fields, queue_limits: _limits.QueueLimits) -> ExitInfo | None:
    """How the job ended, or `None` if this run of it was not the last, or the record does not say."""
    failed, code = _whole(record, "failed"), _whole(record, "exit_status")
    if failed in _REQUEUED or not (failed or code or failed == code == 0):
        return None
    state, reason = _cause(record, failed, code, queue_limits) if failed or code else (State.SUCCEEDED, None)
    return ExitInfo(
        state,
        exit_code=code if code or not failed else None,  # a job that never started shows 0
        signal=code - 128 if code and 128 < code < 193 else None,
        reason=reason,
        host=record.get("hostname"),
        started=moment(record.get("start_time", "")),
        ended=moment(record.get("end_time", "")),
        usage=_usage(record),
    )


def _whole(record: Fields, field: str) -> int | None:
    amount = quantity(record.get(field, ""))
    return None if amount is None else int(amount)


def _cause(
    record: Fields, failed: int | None, code: int | None, queue_limits: _limits.QueueLimits
) -> tuple[State, str | None]:
    words = record.get("failed", "").partition(":")[2].strip()
    reason = None if failed == _SIGNALLED else words or None  # "assumedly after job" says nothing
    named = (state for state, pattern in _NAMED_LIMITS.items() if pattern.fullmatch(words))
    if state := _CAUSES.get(failed or 0) or next(named, None):
        return state, reason

    deleted_by = record.get("deleted_by", "NONE")
    actor = deleted_by.partition("@")[0]
    if failed == _SOME_LIMIT or actor == "execd":
        cause = _limits.exceeded(record, queue_limits) or _limits.by_elimination(record)
        if cause or actor in ("NONE", "execd", "qmaster"):
            return cause or (State.FAILED, reason or f"killed by {deleted_by} at a limit of time or memory")
    if actor == "qmaster":
        return State.FAILED, reason or f"ended by {deleted_by}"
    if actor != "NONE":
        return State.CANCELLED, f"deleted by {deleted_by}"
    # Open Cluster Scheduler before 9.1.2 records a kill at a limit like any other. Son of Grid Engine, whose
    # records have a category, would have said so.
    if failed == _SIGNALLED and code == 128 + signal.SIGKILL and "category" not in record:
        return _limits.exceeded(record, queue_limits) or (State.FAILED, None)
    return State.FAILED, reason


def _usage(record: Fields) -> Usage:
    cpu = quantity(record.get("cpu", ""))
    largest_process = (quantity(record.get("ru_maxrss", "")) or 0) * 1024  # KiB, whatever its label says
    whole_job = quantity(record.get("maxrss", "")) or 0
    return Usage(
        quantity(record.get("ru_wallclock", "")),
        cpu if cpu is not None and cpu < _MOST_CPU_SECONDS else None,
        round(max(largest_process, whole_job)) or None,
    )
