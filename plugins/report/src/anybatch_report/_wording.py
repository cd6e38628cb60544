"""Puts a report's figures into sentences and tables, for the terminal and the page alike."""

from collections.abc import Callable
from dataclasses import dataclass

from anybatch import format_duration, format_size
from anybatch_report._figures import Cause, Report
from anybatch_report._sizing import MAX_KINDS_SHOWN, Kind
from anybatch_report._spread import Spread

MINUTE, HOUR, DAY = 60, 3600, 86400
_MAX_CAUSES_SHOWN = 15


@dataclass(frozen=True)
class Table:
    """Plain text, cell by cell. `footnote` tells of rows that are left out."""

    title: str
    header: list[str]
    rows: list[list[str]]
    footnote: str = ""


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


def summary(report: Report) -> dict[str, str]:
    """Return the lines at the top, by their headings."""
    counts = ", ".join(f"{count:,} {state}" for state, count in report.counts.items())
    lines = {"Jobs": f"{report.jobs:,}: {counts}"}
    if wait := report.wait:
        median, p95, longest = duration(wait.median), duration(wait.p95), duration(wait.max)
        lines["Wait"] = f"median {median}, 95% within {p95}, longest {longest}"
    if report.cpu_seconds_held:
        lines["Cost"] = _cost(report)
    return lines


def _cost(report: Report) -> str:
    held = report.cpu_seconds_held
    amount = f"{held / HOUR:,.1f} CPU-hours" if held >= HOUR else f"{held:,.1f} CPU-seconds"
    attempts = "1 attempt" if report.attempts == 1 else f"{report.attempts:,} attempts"
    text = f"{amount} held by {attempts}"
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
        found.append(_table_of_kinds(report.kinds))
    return found


def _table_of_causes(causes: list[Cause]) -> Table:
    rows = []
    for cause in causes[:_MAX_CAUSES_SHOWN]:
        reason = f"{cause.reason} (all on {cause.host})" if cause.host else cause.reason
        rows.append([f"{cause.count:,}", cause.state, reason, cause.example])
    header = ["Jobs", "State", "Cause", "For example"]
    return Table("Did not succeed", header, rows, _footnote(len(causes) - _MAX_CAUSES_SHOWN, "causes"))


def _table_of_kinds(kinds: list[Kind]) -> Table:
    rows = []
    for kind in kinds[:MAX_KINDS_SHOWN]:
        rows.append([kind.name, f"{kind.attempts:,}", *_resource_cells(kind, "cpus", kind.cpus, _cpus)])
        rows.append(["", "", *_resource_cells(kind, "memory", kind.memory, format_size)])
        rows.append(["", "", *_resource_cells(kind, "time", kind.time, duration)])
    header = ["Name", "Attempts", "Resource", "Asked", "Median", "Largest", "Enough"]
    return Table("Used against asked", header, rows, _footnote(len(kinds) - MAX_KINDS_SHOWN, "names"))


def _resource_cells(
    kind: Kind, resource: str, used: Spread | None, show: Callable[[float], str]
) -> list[str]:
    if resource in kind.too_small:
        limit = kind.too_small[resource]
        enough = f"more than {show(limit)}" if limit else "more"
    elif resource in kind.enough:
        enough = show(kind.enough[resource])
    else:
        enough = "unknown"
    asked = kind.asked[resource]
    return [
        resource,
        show(asked) if asked else "-",
        show(used.median) if used else "-",
        show(used.max) if used else "-",
        enough,
    ]


def _cpus(count: float) -> str:
    return f"{round(count, 1):g}"


def _footnote(left_out: int, noun: str) -> str:
    return f"and {left_out:,} more {noun}: --json has all" if left_out > 0 else ""
