"""One self-contained HTML page, with no script and no link."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from anybatch import State, format_size
from anybatch.cli import safe_text
from anybatch_report import charts, wording
from anybatch_report.figures import Report, Run


def _text(text: str) -> str:
    return escape(safe_text(text))


def _table(table: wording.Table) -> str:
    header = "".join(f"<th>{cell}</th>" for cell in table.header)
    rows = "".join(
        f"<tr{' class=first' if row[0] else ''}>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>\n"
        for row in table.rows
    )
    return f"<h2>{table.title}</h2><table><tr>{header}</tr>\n{rows}</table><small>{table.more}</small>"


def _key(states: Iterable[State]) -> str:
    return (
        "<small class=key>"
        + "".join(f'<span class="{state}"></span>{state}' for state in states)
        + "</small>"
    )


def page(title: str, report: Report, runs: Sequence[Run], waits: Sequence[float]) -> str:
    """The whole document."""
    facts = "".join(f"<dt>{name}</dt><dd>{_text(text)}</dd>" for name, text in wording.facts(report))
    share = "".join(
        f'<span class="{state}" style="flex:{count}"></span>' for state, count in report.counts.items()
    )
    parts = [f"<h1>{_text(title)}</h1><dl>{facts}</dl><div class=share>{share}</div>{_key(report.counts)}"]
    if runs:
        seen = {run.state for run in runs}
        key = _key(state for state in State if state in seen)
        parts.append(f"<h2>Running attempts, by how they ended</h2>{charts.timeline(runs)}{key}")
    parts += map(_table, wording.tables(report))
    ended = [run for run in runs if run.state.ended]
    memory = [run.memory for run in ended if run.memory]
    load = [100 * run.cpu / run.wall / run.cpus for run in ended if run.cpu is not None and run.wall >= 1]
    plots = [
        ("Run time", [run.wall for run in ended], wording.duration, None),
        ("Wait before the start", waits, wording.duration, None),
        ("Peak memory", memory, format_size, 1024),
        ("Use of the CPUs held", load, "{:g}%".format, 1),
    ]
    boxes = (
        f"<div><h2>{name}</h2>{charts.histogram(values, name, show, unit)}</div>"
        for name, values, show, unit in plots
        if values
    )
    parts.append(f"<div class=grid>{''.join(boxes)}</div>")
    body, style = "\n".join(parts), Path(__file__).with_name("style.css").read_text()
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{_text(title)}</title><style>{style}</style>\n{body}</html>\n"
    )
