"""Puts a report's figures into sentences and tables, for the terminal and the page alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from anybatch import format_duration, format_size
from anybatch_report._causes import Cause
from anybatch_report._figures import Report
from anybatch_report._sizing import MAX_NAMES_SHOWN, Kind, Unknown
from anybatch_report._spread import Spread

MINUTE, HOUR, DAY = 60, 3600, 86400
_MAX_CAUSES_SHOWN = 15
_MAX_NAMES_OF_A_CAUSE = 20
_MAX_TEXT_LENGTH = 500
_NO_FIGURE = "-"

_NO_SUCCESS = "Nothing is known to be enough for a name with no attempt that succeeded."
_WHY_UNKNOWN = {
    ("cpus", Unknown.TOO_SHORT): "The use of CPUs is unknown for attempts of under a second.",
    ("cpus", Unknown.NOT_MEASURED): "The use of CPUs is unknown where no CPU time was recorded.",
    ("memory", Unknown.NOT_MEASURED): (
        "Peak memory is unknown where the scheduler's accounting has none: it may be switched off, "
        "it misses short jobs, and it cannot tell packed jobs apart. A worker misses the shortest too."
    ),
    ("memory", Unknown.PARTLY_MEASURED): (
        "No memory is called enough while the peak of an attempt that succeeded is missing."
    ),
}


@dataclass(frozen=True)
class Table:
    """Plain text, cell by cell. `notes` tell of rows that are left out, and why figures are missing."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def duration(seconds: float) -> str:
    """Format a duration to two units, or a short one to two digits."""
    if seconds < 0.01:
        return "0s"
    if seconds < 10:
        return f"{seconds:.2g}s"
    if seconds >= DAY:
        precision = HOUR
    elif seconds >= HOUR:
        precision = MINUTE
    else:
        precision = 1
    return format_duration(round(seconds / precision) * precision)


def shortened(text: str) -> str:
    """Cut a user's text, such as a command, to a length that a report can hold."""
    return text if len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + "\N{HORIZONTAL ELLIPSIS}"


def summary(report: Report) -> dict[str, str]:
    """Return the lines at the top, by their headings."""
    counts = ", ".join(f"{count:,} {state}" for state, count in report.counts.items())
    lines = {"Jobs": f"{report.jobs:,}: {counts}" if counts else "0"}
    if report.replaced:
        tries = "1 earlier try counts" if report.replaced == 1 else f"{report.replaced:,} earlier tries count"
        lines["Tries"] = f"{tries} in the figures below, but not as jobs or failures"
    if wait := report.wait:
        median, p95, longest = duration(wait.median), duration(wait.p95), duration(wait.max)
        lines["Wait"] = f"median {median}, 95% within {p95}, longest {longest}"
    if report.cpu_seconds_held:
        lines["Cost"] = _cost(report)
    if report.workers:
        workers = "1 worker" if report.workers == 1 else f"{report.workers:,} workers"
        lines["Held"] = (
            f"{_cpu_time(report.workers_cpu_seconds_held)} by their groups' {workers}, busy or idle"
        )
    return lines


def _cpu_time(seconds: float) -> str:
    return f"{seconds / HOUR:,.1f} CPU-hours" if seconds >= HOUR else f"{seconds:,.1f} CPU-seconds"


def _cost(report: Report) -> str:
    held = report.cpu_seconds_held
    attempts = "1 attempt" if report.attempts == 1 else f"{report.attempts:,} attempts"
    text = f"{_cpu_time(held)} held by {attempts}"
    if report.cpu_seconds_used is not None:
        text += f", {report.cpu_seconds_used / held:.0%} of it used"
    if report.cpu_seconds_wasted:
        text += f"; {report.cpu_seconds_wasted / held:.0%} went to attempts that did not succeed"
    return text


def tables(report: Report) -> list[Table]:
    """Return the failures by cause, and what was used against what was asked. Neither is ever empty."""
    found = []
    if report.causes:
        found.append(_table_of_causes(report.causes))
    if report.kinds:
        found.append(_table_of_kinds(report))
    return found


def _table_of_causes(causes: list[Cause]) -> Table:
    rows = []
    for cause in causes[:_MAX_CAUSES_SHOWN]:
        reason = f"{cause.reason} (all on {cause.host})" if cause.host else cause.reason
        if cause.error:
            reason += f": {cause.error}"
        rows.append(
            [
                f"{cause.count:,}",
                cause.state,
                shortened(reason),
                _names(cause),
                f"{cause.example_title} ({cause.example})",
            ]
        )
    header = ["Jobs", "State", "Cause", "Names", "For example"]
    left_out = len(causes) - _MAX_CAUSES_SHOWN
    notes = [f"and {left_out:,} more causes: --json has all"] if left_out > 0 else []
    return Table("Did not succeed", header, rows, notes)


def _names(cause: Cause) -> str:
    shown = shortened(", ".join(cause.names[:_MAX_NAMES_OF_A_CAUSE]))
    left_out = len(cause.names) - _MAX_NAMES_OF_A_CAUSE
    return f"{shown} and {left_out:,} more" if left_out > 0 else shown


def _table_of_kinds(report: Report) -> Table:
    kinds = report.kinds[:MAX_NAMES_SHOWN] + report.other_kinds
    rows = []
    for kind in kinds:
        rows.append([kind.name, f"{kind.attempts:,}", *_resource_cells(kind, "cpus", kind.cpus, _cpus)])
        rows.append(["", "", *_resource_cells(kind, "memory", kind.memory, format_size)])
        rows.append(["", "", *_resource_cells(kind, "time", kind.time, duration)])
    header = ["Name", "Attempts", "Resource", "Asked", "Median", "Largest", "Enough"]
    notes = _why_figures_are_missing(kinds)
    if report.other_kinds:
        others = len(report.kinds) - MAX_NAMES_SHOWN
        notes.insert(0, f'"others" are the {others:,} names that cost least: --json has each.')
    return Table("Used against asked", header, rows, notes)


def _why_figures_are_missing(kinds: Sequence[Kind]) -> list[str]:
    """Give each reason once."""
    met = {pair for kind in kinds for pair in kind.unknown.items()}
    if any(kind.memory is None for kind in kinds):
        met.add(("memory", Unknown.NOT_MEASURED))
    if any(kind.cpus is None and kind.time and kind.time.max < 1 for kind in kinds):
        met.add(("cpus", Unknown.TOO_SHORT))
    notes = [sentence for pair, sentence in _WHY_UNKNOWN.items() if pair in met]
    if any(why is Unknown.NO_SUCCESS for _, why in met):
        notes.append(_NO_SUCCESS)
    if any(kind.time and kind.time.max > kind.enough.get("time", kind.time.max) for kind in kinds):
        notes.append("The time that is enough leaves out longer attempts that did not succeed.")
    return notes


def _resource_cells(
    kind: Kind, resource: str, used: Spread | None, show: Callable[[float], str]
) -> list[str]:
    if resource in kind.too_small:
        limit = kind.too_small[resource]
        enough = f"more than {show(limit)}" if limit else "more"
    elif resource in kind.enough:
        enough = show(kind.enough[resource])
    else:
        enough = _NO_FIGURE
    amounts = (kind.least_asked[resource], kind.asked[resource])
    asked = " to ".join(dict.fromkeys(show(amount) for amount in amounts if amount))
    return [
        resource,
        asked or _NO_FIGURE,
        show(used.median) if used else _NO_FIGURE,
        show(used.max) if used else _NO_FIGURE,
        enough,
    ]


def _cpus(count: float) -> str:
    return f"{round(count, 1):g}"
