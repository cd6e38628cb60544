"""A report's figures as sentences and tables, for the terminal and the page alike."""

from collections.abc import Callable
from dataclasses import dataclass

from anybatch import format_duration, format_size
from anybatch_report.figures import MAX_KINDS, Kind, Report, Spread

_MAX_CAUSES = 15


@dataclass(frozen=True)
class Table:
    """Plain text, cell by cell."""

    title: str
    header: list[str]
    rows: list[list[str]]
    more: str = ""


def duration(seconds: float) -> str:
    """To two units, or to a fraction of a second."""
    if seconds < 10:
        return f"{seconds:.2g}s" if seconds >= 0.01 else "0s"
    unit = 3600 if seconds >= 86400 else 60 if seconds >= 3600 else 1
    return format_duration(round(seconds / unit) * unit)


FORMATS: dict[str, Callable[[float], str]] = {
    "cpus": lambda n: f"{round(n, 1):g}",
    "memory": format_size,
    "time": duration,
}


def _cpu_time(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} CPU-hours" if seconds >= 3600 else f"{seconds:,.1f} CPU-seconds"


def facts(report: Report) -> list[tuple[str, str]]:
    """The lines at the top."""
    counts = ", ".join(f"{count:,} {state}" for state, count in report.counts.items())
    lines = [("Jobs", f"{report.jobs:,}: {counts}")]
    if wait := report.wait:
        lines.append(
            (
                "Wait",
                "median {}, 95% within {}, longest {}".format(
                    *map(duration, (wait.median, wait.p95, wait.max))
                ),
            )
        )
    if held := report.cpu_seconds_held:
        cost = f"{_cpu_time(held)} held by {report.attempts:,} attempt{'s' * (report.attempts > 1)}"
        if report.cpu_seconds_used is not None:
            cost += f", {report.cpu_seconds_used / held:.0%} of it used"
        if report.cpu_seconds_wasted:
            cost += f"; {report.cpu_seconds_wasted / held:.0%} went to attempts that did not succeed"
        lines.append(("Cost", cost))
    return lines


def _resource(kind: Kind, field: str, used: Spread | None) -> list[str]:
    show, asked = FORMATS[field], kind.asked[field]
    enough = show(kind.enough[field]) if field in kind.enough else "unknown"
    if field in kind.too_small:
        enough = f"more than {show(kind.too_small[field])}" if kind.too_small[field] else "more"
    return [
        field,
        show(asked) if asked else "-",
        show(used.median) if used else "-",
        show(used.max) if used else "-",
        enough,
    ]


def tables(report: Report) -> list[Table]:
    """Failures by cause, and what was used against what was asked."""
    found = []
    if report.causes:
        rows = [
            [
                f"{cause.count:,}",
                cause.state,
                cause.reason + (f" (all on {cause.host})" if cause.host else ""),
                cause.example,
            ]
            for cause in report.causes[:_MAX_CAUSES]
        ]
        more = _rest(len(report.causes) - _MAX_CAUSES, "causes")
        found.append(Table("Did not succeed", ["Jobs", "State", "Cause", "For example"], rows, more))
    if report.kinds:
        rows = []
        for kind in report.kinds[:MAX_KINDS]:
            rows.append([kind.name, f"{kind.attempts:,}", *_resource(kind, "cpus", kind.cpus)])
            rows.append(["", "", *_resource(kind, "memory", kind.memory)])
            rows.append(["", "", *_resource(kind, "time", kind.time)])
        header = ["Name", "Attempts", "Resource", "Asked", "Median", "Largest", "Enough"]
        found.append(Table("Used against asked", header, rows, _rest(len(report.kinds) - MAX_KINDS, "names")))
    return found


def _rest(count: int, what: str) -> str:
    return f"and {count:,} more {what}: --json has all" if count > 0 else ""
