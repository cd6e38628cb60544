"""From two witnesses, the exit record and the scheduler's report, to how a job ended. Pure."""

import signal
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from anybatch._model.units import format_duration, format_size
from anybatch._model.values import ExitInfo, State, Usage
from anybatch._spool.exit_record import Record

CAUSES = frozenset({State.TIMEOUT, State.OUT_OF_MEMORY, State.NODE_FAILURE, State.PREEMPTED, State.CANCELLED})
_LIMIT_SIGNALS = frozenset(
    {signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGXCPU, signal.SIGUSR1, signal.SIGUSR2}
)
_NO_RECORD = Record()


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
    facts, finished = record.facts, record.code is not None
    # The script exits with a code below 64. If a signal killed it after its start, no record follows.
    grace_over = grace_over or bool(reported and reported.signal and record.started)
    own = finished and (record.plain or not facts.keys().isdisjoint(("more", "limit", "cancelled", "warned")))
    if own:
        reported = None  # not asked, or about a later job of the pack
    elif not (grace_over or "restart" in facts or (reported and (finished or reported.state in CAUSES))):
        return None
    known = _describe(record, reported)
    state = _state(record, reported, known, fields, cancel_requested)
    reason = _reason(state, record, reported, known, fields, cancel_requested)
    return ExitInfo(
        state, known.exit_code, known.signal, reason, known.host, known.started, known.ended, known.usage
    )


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _describe(record: Record, reported: ExitInfo | None) -> ExitInfo:
    """The facts of the end, from the record where it has them. The state means nothing yet."""
    reported = reported or ExitInfo(State.LOST)
    host, started = record.host or reported.host, _moment(record.started) or reported.started
    if record.code is None or record.ended is None:
        code = reported.exit_code or None  # a scheduler's 0 says nothing about the command
        number = reported.signal or _signal_of(code)
        return replace(reported, exit_code=code, signal=number, host=host, started=started)
    wall = round(max(0.0, record.ended - record.started), 6) if record.started else None
    usage = Usage(
        wall,
        reported.usage.cpu_seconds if "nodes" in record.facts else record.cpu_seconds,
        reported.usage.max_rss_bytes,
    )
    code = None if "unsure" in record.facts else record.code
    return ExitInfo(reported.state, code, _signal_of(code), None, host, started, _moment(record.ended), usage)


def _signal_of(code: int | None) -> int | None:
    return code - 128 if code and 128 < code <= 128 + 64 else None


def _state(
    record: Record,
    reported: ExitInfo | None,
    known: ExitInfo,
    fields: Mapping[str, Any],
    cancel_requested: bool,
) -> State:
    facts = record.facts
    by_code = State.SUCCEEDED if record.code == 0 and "output" not in facts else State.FAILED
    if record.plain:
        return by_code
    if "cancelled" in facts:
        return State.CANCELLED
    if "warned" in facts or "limit" in facts:
        return State.TIMEOUT
    if "restart" in facts:
        return State.PREEMPTED
    if reported and reported.state in CAUSES:
        return reported.state
    if cancel_requested and "more" not in facts:
        return State.CANCELLED
    signalled = "stop" in facts or "signal" in facts or known.signal in _LIMIT_SIGNALS
    if signalled and _at_limit(known, fields):
        return State.TIMEOUT
    if "oom" in facts and known.signal == signal.SIGKILL:
        return State.OUT_OF_MEMORY
    if "stop" in facts:
        return State.FAILED
    if record.code is not None:
        return State.LOST if "unsure" in facts else by_code
    return State.FAILED if reported and reported.state is State.FAILED else State.LOST


def _at_limit(known: ExitInfo, fields: Mapping[str, Any]) -> bool:
    wall = known.usage.wall_seconds
    if wall is None and known.started and known.ended:
        wall = (known.ended - known.started).total_seconds()
    if wall is None or "time" not in fields:
        return False
    limit: float = fields["time"].total_seconds()
    return wall >= limit - min(30, limit / 20)  # the scheduler's clock starts before the script's


def signal_name(number: int) -> str:
    """`SIGKILL` for 9."""
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def _entry(fields: Mapping[str, Any], name: str, number: str) -> str:
    entries = fields.get(name, ())
    return repr(entries[int(number)][:200]) if number.isdecimal() and int(number) < len(entries) else "?"


def _failure(record: Record, known: ExitInfo, fields: Mapping[str, Any]) -> str:
    facts = record.facts
    if "cwd" in facts:
        return f"could not enter its working folder {fields.get('cwd')}"
    for stream in ("stdin", "stdout", "stderr"):
        if stream in facts:
            return f"could not open its {stream} ({fields.get(stream, 'in the spool')})"
    if "input" in facts:
        return f"did not find its input {_entry(fields, 'inputs', facts['input'])}"
    if "program" in facts or "mode" in facts:
        program = (fields.get("prefix") or fields["command"])[0]
        if "mode" in facts:
            return f"could not run {program!r} (make it executable with chmod +x)"
        return f"did not find the program {program!r}"
    if "stop" in facts:
        return f"was stopped by SIG{facts['stop']}"
    if "setup" in facts:
        return f"its setup {_entry(fields, 'setup', facts['setup'])} failed with code {known.exit_code}"
    if known.signal:
        return f"was killed by {signal_name(known.signal)}"
    if record.code is None:
        return "left no exit record" if record.started else "did not start"
    return f"exited with code {record.code}" + (" (command not found)" if record.code == 127 else "")


def _reason(
    state: State,
    record: Record,
    reported: ExitInfo | None,
    known: ExitInfo,
    fields: Mapping[str, Any],
    cancel_requested: bool,
) -> str | None:
    if state is State.SUCCEEDED:
        return None
    time = f"{format_duration(fields['time'])} limit" if "time" in fields else "time limit"
    memory = f"{format_size(fields['memory'])} memory limit" if "memory" in fields else "memory limit"
    if state is State.FAILED:
        sentence = _failure(record, known, fields)
    elif state is State.LOST and "unsure" in record.facts:
        sentence = "ended just as a signal came, which hid its exit code"
    else:
        sentence = {
            State.TIMEOUT: f"ended after the warning of its {time}"
            if "warned" in record.facts
            else f"stopped at its {time}",
            State.OUT_OF_MEMORY: f"went over its {memory}",
            State.NODE_FAILURE: "lost its node",
            State.PREEMPTED: "was interrupted by the scheduler",
            State.CANCELLED: "stopped on request" if cancel_requested else "stopped from outside anybatch",
            State.LOST: "left no exit record"
            if reported
            else "left no exit record, and the scheduler does not know it",
        }[state]
    if known.host:
        sentence += f" on {known.host}"
    if "output" in record.facts:
        sentence += f", without writing its output {_entry(fields, 'outputs', record.facts['output'])}"
    # The scheduler's words help where ours are thin, and not where they repeat the state.
    telling = (
        record.code is None if state is State.FAILED else state not in (State.TIMEOUT, State.OUT_OF_MEMORY)
    )
    if reported and reported.reason and telling and not (cancel_requested and state is State.CANCELLED):
        sentence += f": {reported.reason}"
    return sentence
