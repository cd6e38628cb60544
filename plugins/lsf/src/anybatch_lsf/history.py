"""The long output of `bjobs -l` and `bhist -l`: a heading and dated events for each job."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from anybatch import ExitInfo, State, Usage, format_size
from anybatch_lsf import states
from anybatch_lsf.options import unit_bytes

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_TIME = rf"[A-Z][a-z]{{2}} ({'|'.join(_MONTHS)}) +(\d\d?) (\d\d):(\d\d):(\d\d)(?:\.\d{{1,6}})?(?: (\d{{4}}))?"
_EVENT = re.compile(rf"^({_TIME}): +(?:\[\d+\] +)?(.*)", re.M)
_HEADING = re.compile(r"^Job (?:Id )?<([1-9][0-9]{0,17}(?:\[[1-9][0-9]{0,9}\])?)>, (.*)", re.M)
_LAST_SECTION = re.compile(r"^ ?(SCHEDULING PARAMETERS|Summary of time in seconds)", re.M)
_START = re.compile(r"(?:[Ss]tarted|[Dd]ispatched)\b[^<]*<(?:\d+\*)?([^<>\s]+)>")
_RESULT = re.compile(r"Done successfully|Exited\b|Completed <(?:exit|done)>")
_AMOUNT = r"([0-9]{1,15}(?:\.[0-9]{1,9})?)"


@dataclass(frozen=True, slots=True)
class Event:
    time: str
    text: str


@dataclass(frozen=True, slots=True)
class Record:
    """One job. `word` is `None` from `bhist`. `whole` is false if the text stops before its last section."""

    id: str
    name: str
    word: str | None
    text: str
    whole: bool


def parse(text: str) -> list[Record]:
    """One record for each heading. An id comes twice from `bhist` if it was reused."""
    _, *parts = _HEADING.split(unwrap(text))
    records = []
    for job, heading, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        fields = heading.partition("Command <")[0]  # what follows is the script, which may say anything
        name, word = re.match("Job Name <([^>]*)>", fields), re.search("Status <([A-Z_]+)>", fields)
        whole = "User <" in fields and bool(_LAST_SECTION.search(body))
        records.append(Record(job, name[1] if name else "", word[1] if word else None, body, whole))
    return records


def unwrap(text: str) -> str:
    """Join the lines that LSF broke, inside words, at column 79. They are indented as wide as a date."""
    first = _EVENT.search(text)
    indent = len(first[1]) + 2 if first else 21
    return text.replace("\r\n", "\n").replace("\n" + " " * indent, "")


def exit_info(text: str, submitted: datetime, *, peak_kills: bool = False) -> ExitInfo | None:
    """How the last run in a record's text ended, or `None` if it has not.

    With `peak_kills`, the cluster stops every job whose measured memory passes its limit, without a word.
    """
    start: Event | None = None
    results: list[Event] = []
    kill = host = None
    for match in _EVENT.finditer(text):
        event = Event(match[1], match[8].strip())
        if started := _START.match(event.text):
            start, host, results, kill = event, started[1], [], None
        elif event.text.startswith("Pending"):  # requeued
            start, host, results, kill = None, None, [], None
        elif _RESULT.match(event.text):
            results.append(event)
        elif event.text.startswith("Signal <KILL> requested") and not results:
            kill = event.text.rstrip(";. ")
    if not results:
        return None

    result = " ".join(event.text for event in results)
    done = result.startswith(("Done", "Completed <done>"))
    code = 0 if done else _integer(r"exit code (\d{1,3})\b", result)
    signal = _integer(r"by signal (\d{1,2})\b", result) or (
        code - 128 if code and 128 < code <= 192 else None
    )
    term = re.search(r"TERM_[A-Z_]+: [^;.]*", result) or re.search(r"TERM_[A-Z_]+", result)
    reason = term[0] if term else kill
    # Volclava and OpenLava name no cause, but their history shows the request.
    state = State.CANCELLED if kill and not term else states.end("DONE" if done else "EXIT", reason)

    peak, limit = (
        _size(rf"MAX MEM: {_AMOUNT} ([KMGTP])", text),
        _size(rf"MEMLIMIT *\n *{_AMOUNT} ([KMGTP])", text),
    )
    if not reason and peak and limit and peak >= limit:  # the peak is rounded down
        state = State.OUT_OF_MEMORY if peak_kills else state
        reason = f"it had used {format_size(peak)} of memory, and its limit was {format_size(limit)}"
    began, ended = _when(start.time, submitted) if start else None, _when(results[0].time, submitted)
    cpu = re.search(rf"CPU time used is {_AMOUNT} seconds", result)
    wall = max(0.0, (ended - began).total_seconds()) if began and ended else None
    usage = Usage(wall, float(cpu[1]) if cpu else None, peak)
    return ExitInfo(state, code, signal, reason, host, began, ended, usage)


def _integer(pattern: str, text: str) -> int | None:
    return int(match[1]) if (match := re.search(pattern, text)) else None


def _size(pattern: str, text: str) -> int | None:
    match = re.search(pattern, text)
    return int(float(match[1]) * (unit_bytes(match[2]) or 0)) if match else None


def _when(time: str, submitted: datetime) -> datetime | None:
    """A time that was printed in UTC. Without a year, it is the first such date since the submission."""
    if not (match := re.fullmatch(_TIME, time)):
        return None
    month, (day, hour, minute, second) = _MONTHS.index(match[1]) + 1, map(int, match.group(2, 3, 4, 5))
    earliest = submitted.astimezone(UTC) - timedelta(days=2)  # clocks differ
    for year in [int(match[6])] if match[6] else [earliest.year, earliest.year + 1]:
        try:
            moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
        except ValueError:
            continue
        if match[6] or moment >= earliest:
            return moment
    return None
