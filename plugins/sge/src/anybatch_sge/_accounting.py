"""Says how jobs ended, from one call of qacct for all of them."""

import functools
import re
import signal
from collections.abc import Collection, Sequence
from datetime import timedelta

from anybatch import (
    AnybatchError,
    Batch,
    ConfigError,
    ExitInfo,
    Handle,
    RejectedError,
    Reply,
    Shell,
    State,
    Status,
    Usage,
)
from anybatch_sge import _errors, _ids, _limits, _renamed
from anybatch_sge._fields import Fields, parse_fields, quantity, timestamp

# The last record of each job, by native id and token.
_Records = dict[tuple[str, str], Fields]

_FIND_SECONDS = 3.0  # nothing is submitted until `find` answers, so this is all that it gives to qacct
_SUBMIT_WINDOW = timedelta(hours=1)  # around the submit, within which no id is used twice
_RECORD_START = re.compile(r"^={10,}\r?\n(?=qname )", re.MULTILINE)
_NO_RECORDS = _errors.message_pattern(
    "job (?:name|id) .* not found", ".*accounting: No such file or directory", "no jobs running since startup"
)
_LAST_FIELDS = {"maxvmem", "maxrss", "category"}  # a record with none of these may have been cut off
_MAX_CPU_SECONDS = 1e10  # more is a count of 2**64 nanoseconds, which means that none was taken

# After a signal, `exit_status` is 128 and the signal's number.
_SIGNAL_OFFSET = 128
_LAST_SIGNAL = 64

# Values of the field `failed`. Those from 44 to 52 are Univa's and Altair's.
_REQUEUED = {24, 25}
_UNNAMED_LIMIT = 37
_SIGNALLED = 100
_STATE_BY_CODE: dict[int | None, State] = {
    22: State.NODE_FAILURE,
    44: State.TIMEOUT,
    46: State.OUT_OF_MEMORY,
    47: State.OUT_OF_MEMORY,
    52: State.OUT_OF_MEMORY,
}
# The words after the code, as in "execd enforced h_rss limit". They also cover codes that we have not met.
_NAMED_LIMITS = {
    State.TIMEOUT: re.compile(r"\w+ enforced [hsd]_(rt|cpu) limit"),
    State.OUT_OF_MEMORY: re.compile(r"\w+ enforced ([hs]_(vmem|rss|data)|m_mem_free|memory) limit"),
}


class Accounting:
    """A cluster's record of ended jobs. Where there is none, or it is not `enabled`, it knows no job."""

    def __init__(self, shell: Shell, *, enabled: bool) -> None:
        self._shell = shell
        self._enabled = enabled

    def find_job(self, batch: Batch) -> str | None:
        """Return the number of this batch if it has ended, and qacct gives it promptly."""
        try:
            records = self._records(
                {batch.token}, anywhere=not batch.name.startswith(batch.token), timeout=_FIND_SECONDS
            )
        except AnybatchError:
            return None
        return next((record["jobnumber"] for record in records.values()), None)

    def exit_info(self, handles: Sequence[Handle]) -> dict[Handle, ExitInfo]:
        """Return how these jobs ended, for those whose last run has a record."""
        records = self._records(
            {handle.token for handle in handles}, anywhere=any(each.name for each in handles)
        )
        for handle in {handle.token: handle for handle in handles}.values():
            records |= self._records_of_renamed(handle)
        queue_limits = functools.cache(self._queue_limits)
        infos = {}
        for handle in handles:
            record = records.get((handle.id, handle.token))
            if record and (info := _exit_info(record, queue_limits)):
                infos[handle] = info
        return infos

    def _records(self, tokens: set[str], *, anywhere: bool, timeout: float | None = None) -> _Records:
        """Unless `anywhere`, the names start with their tokens."""
        if not (self._enabled and tokens):
            return {}
        argv = ["qacct", "-j", f"*{name_pattern(tokens)}" if anywhere else name_pattern(tokens)]
        return _parse_records(self._shell.run(argv, check=False, env={"TZ": "UTC0"}, timeout=timeout), tokens)

    def _records_of_renamed(self, handle: Handle) -> _Records:
        """Those of the handle's batch, if it was seen under another name."""
        noted = _renamed.names(handle)
        if not (self._enabled and noted):
            return {}
        reply = self._shell.run(["qacct", "-j", _ids.job_of(handle)], check=False, env={"TZ": "UTC0"})
        ours = {}
        for record in _job_records(reply):
            submitted = timestamp(record, "qsub_time")
            is_as_old = submitted and abs(submitted - handle.submitted) < _SUBMIT_WINDOW
            if is_as_old and (record.get("jobnumber"), record.get("jobname")) in noted:
                ours[_native_id(record, reply), handle.token] = record
        return ours

    def _queue_limits(self, queue: str) -> Fields:
        """A site that keeps them from its users costs a job only the name of its limit."""
        if not queue:
            return {}
        try:
            reply = _errors.require_answer(self._shell.run(["qconf", "-sq", queue], check=False))
        except (ConfigError, RejectedError):
            return {}
        return parse_fields(reply.stdout)


def name_pattern(tokens: Collection[str]) -> str:
    """Return a pattern that matches every name that starts with one of the tokens: qacct takes only one.

    It allows, at each position, the character of any token: `abc` and `axc` give `a[bx]c*`.
    """
    pattern = ""
    for characters in zip(*tokens, strict=False):
        allowed = "".join(sorted(set(characters)))
        pattern += allowed if len(allowed) == 1 else f"[{allowed}]"
    return pattern + "*"


def _job_records(reply: Reply) -> list[Fields]:
    """Return the records of whole jobs and tasks, without those of a parallel job's ranks."""
    _banner, *blocks = _RECORD_START.split(reply.stdout)
    records = [parse_fields(block) for block in blocks]
    if not records and not reply.prefix_failed and _NO_RECORDS.search(_errors.output(reply)):
        return []
    if reply.returncode or not records:
        raise _errors.query_error(reply)
    if not (reply.stdout.endswith("\n") and records[-1].keys() & _LAST_FIELDS):
        raise reply.unreadable("its last record is cut off")
    if not any("jobname" in record for record in records):
        raise reply.unreadable("its records have no jobname")
    return [record for record in records if record.get("pe_taskid", "NONE") == "NONE"]


def _parse_records(reply: Reply, tokens: Collection[str]) -> _Records:
    ours: _Records = {}
    token_lengths = {len(token) for token in tokens}
    for record in _job_records(reply):
        name = record.get("jobname", "")
        for candidate in (name.partition("-")[2], *(name[:length] for length in token_lengths)):
            if candidate in tokens:
                ours[_native_id(record, reply), candidate] = record
    return ours


def _native_id(record: Fields, reply: Reply) -> str:
    job, task = record.get("jobnumber", ""), record.get("taskid", "")
    if not (re.fullmatch("[0-9]+", job) and re.fullmatch("[0-9]+|undefined", task)):
        raise reply.unreadable(f"jobname {record['jobname']}, jobnumber {job}, taskid {task}")
    return job if task == "undefined" else f"{job}.{task}"


def _exit_info(record: Fields, queue_limits: _limits.QueueLimits) -> ExitInfo | None:
    """Return how the job ended, or `None` if this run of it was not the last, or the record does not say."""
    failed = _integer(record, "failed")
    exit_status = _integer(record, "exit_status")
    if failed in _REQUEUED:
        return None
    if failed == 0 and exit_status == 0:
        end = Status(State.SUCCEEDED)
    elif failed or exit_status:
        end = _failure(record, failed, exit_status, queue_limits)
    else:
        return None  # success needs both fields
    never_started = failed and exit_status == 0
    signal_number = (exit_status or 0) - _SIGNAL_OFFSET
    return ExitInfo(
        end.state,
        exit_code=None if never_started else exit_status,
        signal=signal_number if 1 <= signal_number <= _LAST_SIGNAL else None,
        reason=end.reason,
        host=record.get("hostname"),
        started=timestamp(record, "start_time"),
        ended=timestamp(record, "end_time"),
        usage=_usage(record),
    )


def _integer(record: Fields, key: str) -> int | None:
    amount = quantity(record, key)
    return None if amount is None else int(amount)


def _failure(
    record: Fields, failed: int | None, exit_status: int | None, queue_limits: _limits.QueueLimits
) -> Status:
    """Return the state and the reason for a job that did not succeed."""
    explanation = record.get("failed", "").partition(":")[2].strip()
    reason = None
    if explanation and failed != _SIGNALLED:  # whose "assumedly after job" says nothing
        reason = explanation
    if failed in _STATE_BY_CODE:
        return Status(_STATE_BY_CODE[failed], reason)
    for state, pattern in _NAMED_LIMITS.items():
        if pattern.fullmatch(explanation):
            return Status(state, reason)

    deleted_by = record.get("deleted_by", "NONE")  # such as "alice@login1" or "execd@node7"
    deleter = deleted_by.partition("@")[0]
    deleted_by_user = deleter not in ("NONE", "execd", "qmaster")
    if failed == _UNNAMED_LIMIT or deleter == "execd":
        if limit := _limits.exceeded(record, queue_limits) or _limits.by_elimination(record):
            return limit
        if not deleted_by_user:
            return Status(State.FAILED, reason or f"killed by {deleted_by} at a limit of time or memory")
    if deleted_by_user:
        return Status(State.CANCELLED, f"deleted by {deleted_by}")
    if deleter == "qmaster":
        return Status(State.FAILED, reason or f"ended by {deleted_by}")
    # Open Cluster Scheduler before 9.1.2 records a kill at a limit like any other. Son of Grid Engine, whose
    # records have a category, would have said so.
    if failed == _SIGNALLED and exit_status == _SIGNAL_OFFSET + signal.SIGKILL and "category" not in record:
        return _limits.exceeded(record, queue_limits) or Status(State.FAILED)
    return Status(State.FAILED, reason)


def _usage(record: Fields) -> Usage:
    cpu = quantity(record, "cpu")
    largest_process = (quantity(record, "ru_maxrss") or 0) * 1024  # KiB, whatever its label says
    whole_job = quantity(record, "maxrss") or 0
    return Usage(
        wall_seconds=quantity(record, "ru_wallclock"),
        cpu_seconds=cpu if cpu is not None and cpu < _MAX_CPU_SECONDS else None,
        max_rss_bytes=round(max(largest_process, whole_job)) or None,
    )
