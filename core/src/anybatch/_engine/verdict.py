"""Decides how a job ended, from two witnesses: its exit record, and what the scheduler reported. Pure.

A record is **plain** if the command exited by itself with a code below 128, inside its time limit and on one
node, the script saw no signal, and the node's count of kills for memory is readable and did not move. Any
other is **doubtful**. `grace` starts when the scheduler stops listing the job as live.

Record              Scheduler                  State
plain               not asked                  by the code, at once
doubtful, or none   names one of `CAUSES`      that cause, even after a code of 0
doubtful            another end, or nothing    cancelled if we asked, timeout at its limit, out_of_memory if
                    within `grace`             killed while the count moved and nothing clears it, failed
                                               after any other stop signal, and otherwise by the code
none after `grace`  an end with no cause       likewise, by the scheduler's code. But a 0 gives lost
none after `grace`  knows no such job          cancelled if we asked, and otherwise lost
any but plain       cannot be asked or read    unchanged, however long that takes
"""

import signal
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from anybatch._model.units import format_duration, format_size
from anybatch._model.values import ExitInfo, State, Usage
from anybatch._spool.exit_record import Flag, Record

# The states in which a scheduler says why it stopped a job.
CAUSES = frozenset({State.TIMEOUT, State.OUT_OF_MEMORY, State.NODE_FAILURE, State.PREEMPTED, State.CANCELLED})

# With one of these an ended record is enough, as a plain one is.
_SELF_EXPLAINING_FLAGS = frozenset(
    {Flag.PACK_WENT_ON, Flag.TIME_LIMIT, Flag.MEMORY_LIMIT, Flag.CANCELLED, Flag.WARNED}
)
# With one of these a code of 0 is no success.
_UNDONE_FLAGS = frozenset({Flag.FAILED, Flag.MISSING_OUTPUT, Flag.UNFINISHED, Flag.NOT_REACHED})
_STREAM_FLAGS = {"stdin": Flag.BAD_STDIN, "stdout": Flag.BAD_STDOUT, "stderr": Flag.BAD_STDERR}

# What schedulers send to a job at its time limit.
_LIMIT_SIGNALS = frozenset(
    {signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGXCPU, signal.SIGUSR1, signal.SIGUSR2}
)
# The scheduler's clock starts before the script's. So a job counts as at its limit a little early: by a
# twentieth of the limit, and by 30 seconds at most.
_LIMIT_SLACK_DIVISOR = 20
_MAX_LIMIT_SLACK_SECONDS = 30
_PEAK_MARGIN = 2  # a job that was killed for memory is taken to have shown at least half of its limit

_SIGNAL_CODE_BASE = 128  # a shell gives 128 + N for a command that signal N killed
_MAX_SIGNAL = 64
_COMMAND_NOT_FOUND = 127
_MAX_QUOTED_LENGTH = 200

_NO_RECORD = Record()
_NO_REPORT = ExitInfo(State.LOST)


@dataclass(slots=True)
class _Evidence:
    """All that is known about a job's end. `merged` has the code, host and times, but no state yet."""

    record: Record
    reported: ExitInfo | None
    merged: ExitInfo
    fields: Mapping[str, Any]
    cancel_requested: bool


def decide(
    record: Record | None,
    reported: ExitInfo | None,
    fields: Mapping[str, Any],
    *,
    cancel_requested: bool = False,
    grace_over: bool = False,
) -> ExitInfo | None:
    """The verdict, or `None` while it is not certain.

    Args:
        record: The job's claim, if it has one.
        reported: How the scheduler says that the job ended, if it does.
        fields: The job's fields, with the resources of this attempt.
        cancel_requested: We asked for a cancel.
        grace_over: The scheduler has answered after the grace period, so nothing more will come.
    """
    record = record or _NO_RECORD
    if _record_is_enough(record):
        reported = None  # it adds nothing, or is about a later job of the pack
    elif not (grace_over or _nothing_to_wait_for(record, reported)):
        return None
    merged = _merge(record, reported or _NO_REPORT)
    evidence = _Evidence(record, reported, merged, fields, cancel_requested)
    state = _state(evidence)
    return ExitInfo(
        state=state,
        exit_code=merged.exit_code,
        signal=merged.signal,
        reason=_reason(state, evidence),
        host=merged.host,
        started=merged.started,
        ended=merged.ended,
        usage=merged.usage,
    )


def _record_is_enough(record: Record) -> bool:
    if record.code is None:
        return False
    return record.plain or not _SELF_EXPLAINING_FLAGS.isdisjoint(record.flags)


def _nothing_to_wait_for(record: Record, reported: ExitInfo | None) -> bool:
    """Whether the verdict is certain before the grace period is over."""
    if record.restarted:
        return True
    if reported is None:
        return False
    if record.code is not None or reported.state in CAUSES:
        return True
    # The script's own exit code never looks like a signal. So it was killed, and no `end` line follows.
    return bool(reported.signal and record.started)


def _merge(record: Record, reported: ExitInfo) -> ExitInfo:
    """The code, signal, host, times and usage of the end, from the record where it has them."""
    host = record.host or reported.host
    started = _datetime(record.started) or reported.started
    if record.code is None or record.ended is None:
        code = reported.exit_code or None  # a scheduler's 0 says nothing about the command
        number = reported.signal or _signal_of(code)
        return replace(reported, exit_code=code, signal=number, host=host, started=started)

    code = None if Flag.CODE_LOST in record.flags else record.code
    wall_seconds = round(max(0.0, record.ended - record.started), 6) if record.started else None
    cpu_seconds = reported.usage.cpu_seconds if Flag.MULTI_NODE in record.flags else record.cpu_seconds
    return ExitInfo(
        state=reported.state,
        exit_code=code,
        signal=_signal_of(code),
        host=host,
        started=started,
        ended=_datetime(record.ended),
        usage=Usage(wall_seconds, cpu_seconds, record.peak_memory or reported.usage.max_rss_bytes),
    )


def _datetime(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _signal_of(code: int | None) -> int | None:
    if code is not None and 0 < code - _SIGNAL_CODE_BASE <= _MAX_SIGNAL:
        return code - _SIGNAL_CODE_BASE
    return None


def _state(evidence: _Evidence) -> State:
    """The state, by the first rule that applies."""
    record, reported, flags = evidence.record, evidence.reported, evidence.record.flags

    # What the script knows for certain.
    if record.plain:
        return _state_by_code(record)
    if Flag.CANCELLED in flags:
        return State.CANCELLED
    if Flag.WARNED in flags or Flag.TIME_LIMIT in flags:
        return State.TIMEOUT
    if Flag.MEMORY_LIMIT in flags:
        return State.OUT_OF_MEMORY
    if record.restarted:
        return State.PREEMPTED

    # What the scheduler knows, and what we asked of it.
    if reported and reported.state in CAUSES:
        return reported.state
    if evidence.cancel_requested and Flag.PACK_WENT_ON not in flags:
        return State.CANCELLED
    if reported and reported.state is State.SKIPPED and not evidence.record.started:
        return State.SKIPPED  # for a parent that is not ours, or it would have been submitted again

    # Nobody names a cause, so infer one from the signals.
    killed_by = evidence.merged.signal
    signalled = Flag.STOP_SIGNAL in flags or Flag.USER_SIGNAL in flags or killed_by in _LIMIT_SIGNALS
    if signalled and _at_time_limit(evidence):
        return State.TIMEOUT
    if Flag.OOM_KILL in flags and killed_by == signal.SIGKILL and not _kill_was_a_neighbours(evidence):
        return State.OUT_OF_MEMORY
    if Flag.STOP_SIGNAL in flags:
        return State.FAILED

    # Only the exit code is left. Without a record there is no success.
    if record.code is not None:
        return State.LOST if Flag.CODE_LOST in flags else _state_by_code(record)
    if reported and reported.state is State.FAILED:
        return State.FAILED
    return State.LOST


def _state_by_code(record: Record) -> State:
    if record.code == 0 and _UNDONE_FLAGS.isdisjoint(record.flags):
        return State.SUCCEEDED
    return State.FAILED


def _kill_was_a_neighbours(evidence: _Evidence) -> bool:
    """The node's count of kills for memory is everybody's. Whether something clears this job."""
    if Flag.OOM_ELSEWHERE in evidence.record.flags:
        return True
    peak, fields = evidence.merged.usage.max_rss_bytes, evidence.fields
    if not peak or "memory" not in fields:
        return False
    # Some schedulers give only the largest process, and some take samples, which can miss the last rise.
    most_used: int = peak * fields.get("cpus", fields.get("cpus_per_rank", 1)) * _PEAK_MARGIN
    limit: int = fields["memory"]
    return most_used < limit


def _at_time_limit(evidence: _Evidence) -> bool:
    merged, fields = evidence.merged, evidence.fields
    wall_seconds = merged.usage.wall_seconds
    if wall_seconds is None and merged.started and merged.ended:
        wall_seconds = (merged.ended - merged.started).total_seconds()
    if wall_seconds is None or "time" not in fields:
        return False
    limit: float = fields["time"].total_seconds()
    slack = min(_MAX_LIMIT_SLACK_SECONDS, limit / _LIMIT_SLACK_DIVISOR)
    return wall_seconds - evidence.record.suspended_seconds >= limit - slack


def _reason(state: State, evidence: _Evidence) -> str | None:
    """The sentence that explains the end to a person."""
    if state is State.SUCCEEDED:
        return None
    flags, reported = evidence.record.flags, evidence.reported
    sentence = _what_happened(state, evidence)
    if evidence.merged.host:
        sentence += f" on {evidence.merged.host}"
    if Flag.MISSING_OUTPUT in flags:
        output = _quote_entry(evidence.fields, "outputs", flags[Flag.MISSING_OUTPUT])
        sentence += f", without writing its output {output}"
        if flags.get(Flag.STALE_OUTPUT) == flags[Flag.MISSING_OUTPUT]:
            sentence += (
                " (the one there is from before the job: if it is up to date, `touch` it in the command)"
            )
    if Flag.UNFINISHED in flags and state is State.FAILED:
        sentence += (
            f", but left {flags[Flag.UNFINISHED]!r} unfinished in the background"
            " (`wait` for it in the command, or `kill` it if it is a helper)"
        )
    if reported and reported.reason and _reported_reason_helps(state, evidence):
        sentence += f": {reported.reason}"
    return sentence


def _reported_reason_helps(state: State, evidence: _Evidence) -> bool:
    """The scheduler's words help where ours are thin, and not where they repeat the state."""
    if state is State.FAILED:
        return evidence.record.code is None
    if state is State.CANCELLED:
        return not evidence.cancel_requested
    return state not in (State.TIMEOUT, State.OUT_OF_MEMORY)


def _what_happened(state: State, evidence: _Evidence) -> str:
    flags, fields = evidence.record.flags, evidence.fields
    match state:
        case State.FAILED:
            return _why_not_started(flags, fields) or _why_failed(evidence)
        case State.TIMEOUT:
            limit = format_duration(fields["time"]) if "time" in fields else "time"
            if Flag.WARNED in flags:
                return f"ended after the warning of its {limit} limit"
            return f"stopped at its {limit} limit"
        case State.OUT_OF_MEMORY:
            if "memory" in fields:
                return f"went over its {format_size(fields['memory'])} memory limit"
            return "went over its memory limit"
        case State.NODE_FAILURE:
            return "lost its node"
        case State.PREEMPTED:
            return "was interrupted by the scheduler"
        case State.CANCELLED:
            return "stopped on request" if evidence.cancel_requested else "stopped from outside anybatch"
        case State.SKIPPED:
            return "waited for a job outside anybatch, which did not end as it had to"
        case _:
            return _why_lost(evidence)


def _why_not_started(flags: Mapping[Flag, str], fields: Mapping[str, Any]) -> str | None:
    """What kept the script from starting the command, if anything did."""
    if Flag.BAD_CWD in flags:
        return f"could not enter its working folder {fields.get('cwd')}"
    for stream, flag in _STREAM_FLAGS.items():
        if flag in flags:
            return f"could not open its {stream} ({fields.get(stream, 'in the spool')})"
    if Flag.MISSING_INPUT in flags:
        return f"did not find its input {_quote_entry(fields, 'inputs', flags[Flag.MISSING_INPUT])}"
    if Flag.NOT_EXECUTABLE in flags:
        return f"could not run {_program(fields)!r} (make it executable with chmod +x)"
    if Flag.MISSING_PROGRAM in flags:
        return f"did not find the program {_program(fields)!r}"
    return None


def _why_failed(evidence: _Evidence) -> str:
    record, merged, flags = evidence.record, evidence.merged, evidence.record.flags
    if Flag.STOP_SIGNAL in flags:
        return f"was stopped by SIG{flags[Flag.STOP_SIGNAL]}"
    if Flag.SETUP_FAILED in flags:
        entry = _quote_entry(evidence.fields, "setup", flags[Flag.SETUP_FAILED])
        return f"its setup {entry} failed with code {merged.exit_code}"
    if merged.signal:
        return f"was killed by {_signal_name(merged.signal)}"
    if Flag.NOT_REACHED in flags:
        return _why_not_reached(flags[Flag.NOT_REACHED], evidence.fields)
    if record.code is None:
        return "left no exit record" if record.started else "did not start"
    if record.code == _COMMAND_NOT_FOUND:
        return f"exited with code {record.code} (command not found)"
    return f"exited with code {record.code}"


def _why_not_reached(entry: str, fields: Mapping[str, Any]) -> str:
    if entry:
        culprit = f"its setup {_quote_entry(fields, 'setup', entry)}"
    else:
        culprit = "a start-up file of bash, such as $BASH_ENV,"
    return f"never reached its command: {culprit} ended or replaced the shell (look for `exec` or `exit`)"


def _why_lost(evidence: _Evidence) -> str:
    if Flag.CODE_LOST in evidence.record.flags:
        return "ended just as a signal came, which hid its exit code"
    if evidence.reported:
        return "left no exit record"
    return "left no exit record, and the scheduler does not know it"


def _program(fields: Mapping[str, Any]) -> str:
    words: list[str] = fields.get("prefix") or fields["command"]
    return words[0]


def _quote_entry(fields: Mapping[str, Any], field: str, number: str) -> str:
    """The entry of a list field that a flag names by its number, or `?` if there is none."""
    entries = fields.get(field, ())
    if number.isdecimal() and int(number) < len(entries):
        return repr(entries[int(number)][:_MAX_QUOTED_LENGTH])
    return "?"


def _signal_name(number: int) -> str:
    """`SIGKILL` for 9."""
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
