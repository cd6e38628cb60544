"""Read how a job ended from the dated events in its record."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from anybatch import ExitInfo, State, Usage, format_size
from anybatch_lsf._status import states
from anybatch_lsf._units import unit_bytes

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_TIME = (
    rf"[A-Z][a-z]{{2}} (?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d\d?) "
    r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:\.\d{1,6})?(?: (?P<year>\d{4}))?"
)
EVENT_LINE = re.compile(rf"^(?P<time>{_TIME}): +(?:\[\d+\] +)?(?P<text>.*)", re.MULTILINE)
_STARTED = re.compile(r"(?:[Ss]tarted|[Dd]ispatched)\b[^<]*<(?:\d+\*)?(?P<host>[^<>\s]+)>")
_ENDED = re.compile(r"Done successfully|Exited\b|Completed <(?:exit|done)>")

_AMOUNT = r"([0-9]{1,15}(?:\.[0-9]{1,9})?)"
_CPU_SECONDS = re.compile(rf"CPU time used is {_AMOUNT} seconds")
_PEAK_MEMORY = re.compile(rf"MAX MEM: {_AMOUNT} ([KMGTP])")
_MEMORY_LIMIT = re.compile(rf"MEMLIMIT *\n *{_AMOUNT} ([KMGTP])")

# A shell exits with 128 + N after its command died of signal N.
_SHELL_SIGNAL_BASE = 128
_MAX_SIGNAL = 64
# How far the scheduler's clock may be behind ours.
_MAX_CLOCK_SKEW = timedelta(days=2)


@dataclass(slots=True)
class _Run:
    """What the events say of one run of a job. Times are as printed."""

    started: str | None = None
    host: str | None = None
    kill_request: str | None = None
    ended: str | None = None
    end_events: list[str] = field(default_factory=list)


def exit_info(text: str, submitted: datetime, *, silent_memory_kills: bool = False) -> ExitInfo | None:
    """Return how the last run in a record ended, or `None` if it has not.

    Args:
        text: The record's text, unwrapped.
        submitted: When the job was submitted. It gives the year to dates that lack one.
        silent_memory_kills: The cluster kills every job that passes its memory limit, and names no cause.
    """
    run = _last_run(text)
    if run.ended is None:
        return None
    outcome = " ".join(run.end_events)
    succeeded = outcome.startswith(("Done", "Completed <done>"))
    exit_code = 0 if succeeded else _integer(r"exit code (\d{1,3})\b", outcome)

    reason = _termination_reason(outcome)
    if reason is None and run.kill_request:
        # Volclava and OpenLava name no cause, but their history shows the request.
        state, reason = State.CANCELLED, run.kill_request
    else:
        state = states.end_state("DONE" if succeeded else "EXIT", reason)

    peak = _size(_PEAK_MEMORY, text)
    limit = _size(_MEMORY_LIMIT, text)
    if reason is None and peak and limit and peak >= limit:  # equal counts: the peak is rounded down
        reason = f"it had used {format_size(peak)} of memory, and its limit was {format_size(limit)}"
        if silent_memory_kills:
            state = State.OUT_OF_MEMORY

    started = _parse_time(run.started, submitted) if run.started else None
    ended = _parse_time(run.ended, submitted)
    wall_seconds = max(0.0, (ended - started).total_seconds()) if started and ended else None
    cpu = _CPU_SECONDS.search(outcome)
    return ExitInfo(
        state,
        exit_code=exit_code,
        signal=_signal(outcome, exit_code),
        reason=reason,
        host=run.host,
        started=started,
        ended=ended,
        usage=Usage(wall_seconds, float(cpu[1]) if cpu else None, peak),
    )


def _last_run(text: str) -> _Run:
    run = _Run()
    for line in EVENT_LINE.finditer(text):
        event = line["text"].strip()
        if start := _STARTED.match(event):
            run = _Run(started=line["time"], host=start["host"])
        elif event.startswith("Pending"):  # requeued
            run = _Run()
        elif _ENDED.match(event):
            run.ended = run.ended or line["time"]
            run.end_events.append(event)
        elif event.startswith("Signal <KILL> requested") and run.ended is None:
            run.kill_request = event.rstrip(";. ")
    return run


def _termination_reason(outcome: str) -> str | None:
    """Return the `TERM_` name, with LSF's explanation if there is one."""
    match = re.search(r"TERM_[A-Z_]+: [^;.]*", outcome) or re.search(r"TERM_[A-Z_]+", outcome)
    return match[0] if match else None


def _signal(outcome: str, exit_code: int | None) -> int | None:
    if signal := _integer(r"by signal (\d{1,2})\b", outcome):
        return signal
    if exit_code is not None and 0 < exit_code - _SHELL_SIGNAL_BASE <= _MAX_SIGNAL:
        return exit_code - _SHELL_SIGNAL_BASE
    return None


def _integer(pattern: str, text: str) -> int | None:
    match = re.search(pattern, text)
    return int(match[1]) if match else None


def _size(pattern: re.Pattern[str], text: str) -> int | None:
    """Return the bytes of the amount and the unit that the pattern finds."""
    match = pattern.search(text)
    if not match:
        return None
    amount, unit = match.groups()
    return int(float(amount) * (unit_bytes(unit) or 0))


def _parse_time(text: str, submitted: datetime) -> datetime | None:
    """Read a time that was printed in UTC. Without a year, it is the first such date since the submission."""
    time = re.fullmatch(_TIME, text)
    if not time:
        return None
    if time["year"]:
        return _in_year(time, int(time["year"]))
    earliest = submitted.astimezone(UTC) - _MAX_CLOCK_SKEW
    for year in (earliest.year, earliest.year + 1):
        moment = _in_year(time, year)
        if moment and moment >= earliest:
            return moment
    return None


def _in_year(time: re.Match[str], year: int) -> datetime | None:
    month = _MONTHS.index(time["month"]) + 1
    day, hour, minute, second = (int(time[part]) for part in ("day", "hour", "minute", "second"))
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:  # such as 29 February
        return None
