"""Writes a report as one self-contained HTML page, with no script and no link."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from anybatch import State
from anybatch.cli import safe_text
from anybatch_report import _charts, _wording
from anybatch_report._attempts import Attempt
from anybatch_report._failed_jobs import FailedJob
from anybatch_report._figures import Report


def page(
    title: str,
    report: Report,
    attempts: Sequence[Attempt],
    waits: Sequence[float],
    failed: Sequence[FailedJob] = (),
    failed_in_all: int = 0,
) -> str:
    """Return the whole document."""
    sections = [_summary(title, report)]
    if attempts:
        sections.append(_timeline(attempts))
    sections += [_table(table) for table in _wording.tables(report)]
    sections.append(_histograms(attempts, waits))
    if failed:
        sections.append(_failed_jobs(failed, failed_in_all))
    body = "\n".join(sections)
    style = Path(__file__).with_name("style.css").read_text()
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{_escape(title)}</title><style>{style}</style>\n{body}</html>\n"
    )


def _summary(title: str, report: Report) -> str:
    lines = _wording.summary(report).items()
    terms = "".join(f"<dt>{heading}</dt><dd>{_escape(text)}</dd>" for heading, text in lines)
    shares = "".join(
        f'<span class="{state}" style="flex:{count}"></span>' for state, count in report.counts.items()
    )
    return f"<h1>{_escape(title)}</h1><dl>{terms}</dl><div class=share>{shares}</div>{_legend(report.counts)}"


def _timeline(attempts: Sequence[Attempt]) -> str:
    seen = {attempt.state for attempt in attempts}
    legend = _legend(state for state in State if state in seen)
    chart = _charts.timeline(attempts)
    return f"<h2>Running attempts, by how they ended</h2><div class=wide>{chart}</div>{legend}"


def _legend(states: Iterable[State]) -> str:
    entries = "".join(f'<span><i class="{state}"></i>{state}</span> ' for state in states)
    return f"<small class=key>{entries}</small>"


def _table(table: _wording.Table) -> str:
    header = "".join(f"<th>{cell}</th>" for cell in table.header)
    rows = "".join(_row(row) for row in table.rows)
    notes = "".join(f"<p class=note>{_escape(note)}</p>" for note in table.notes)
    return f"<h2>{table.title}</h2><div class=wide><table><tr>{header}</tr>\n{rows}</table></div>{notes}"


def _row(row: Sequence[str]) -> str:
    tag = "<tr class=first>" if row[0] else "<tr>"  # a row with no first cell continues the one above
    cells = "".join(f"<td>{_escape(cell)}</td>" for cell in row)
    return f"{tag}{cells}</tr>\n"


def _failed_jobs(failed: Sequence[FailedJob], in_all: int) -> str:
    parts = ["<h2>Failed jobs</h2>"]
    if in_all > len(failed):
        parts.append(
            f"<p class=note>{len(failed)} of {in_all:,}, taken from each cause in turn. "
            "<code>anybatch logs ID</code> shows any other.</p>"
        )
    if not all(each.logs for each in failed):
        parts.append(
            "<p class=note>A job with no log did not start, printed nothing, or its files are gone.</p>"
        )
    return "\n".join(parts + [_failed_job(each) for each in failed])


def _failed_job(failed: FailedJob) -> str:
    job = failed.job
    reason = _wording.shortened(job.reason or "")
    parts = [
        f"<h3>{_escape(job.title)} <small>{_escape(job.id)}</small></h3>",
        f'<p class=key><i class="{job.state}"></i>{job.state}: {_escape(reason)}</p>',
    ]
    if job.command:
        parts.append(f"<pre class=command>{_escape_lines(_wording.shortened(job.command))}</pre>")
    for path, tail in failed.logs.items():
        parts.append(f"<p class=note>The end of {_escape(str(path))}</p><pre>{_escape_lines(tail)}</pre>")
    return f"<section>{''.join(parts)}</section>"


def _histograms(attempts: Sequence[Attempt], waits: Sequence[float]) -> str:
    ended = [attempt for attempt in attempts if attempt.state.ended]
    run_times = [attempt.wall_seconds for attempt in ended]
    peaks = [attempt.peak_memory for attempt in ended if attempt.peak_memory]
    cpu_use = [100 * each.cpus_used / each.cpus_held for each in ended if each.cpus_used is not None]
    boxes = [
        _histogram("Run time", run_times, _charts.SECONDS),
        _histogram("Wait before the start", waits, _charts.SECONDS),
        _histogram("Peak memory", peaks, _charts.BYTES),
        _histogram("Use of the CPUs held", cpu_use, _charts.PERCENT),
    ]
    return f"<div class=grid>{''.join(boxes)}</div>"


def _histogram(heading: str, values: Sequence[float], unit: _charts.Unit) -> str:
    if not values:
        return ""
    return f"<div><h2>{heading}</h2>{_charts.histogram(values, heading, unit)}</div>"


def _escape(text: str) -> str:
    return escape(safe_text(text))


def _escape_lines(text: str) -> str:
    return escape(safe_text(text, keep="\n\t"))
