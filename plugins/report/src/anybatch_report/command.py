"""The `report` command."""

import dataclasses
import json
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from anybatch import Client, Job, Snapshot, SpecError, parse_duration
from anybatch.cli import client_options, safe_text
from anybatch_report import figures, wording
from anybatch_report.figures import Report, Run


def _moment(text: str | None, flag: str) -> datetime | None:
    if text is None:
        return None
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        pass
    try:
        return datetime.now(UTC) - parse_duration(text, flag)
    except SpecError as error:
        raise SpecError(f"{error}; or give a date such as 2030-01-31") from None


def gather(jobs: Sequence[Job], snapshots: Sequence[Snapshot]) -> tuple[list[Run], list[float]]:
    """Every attempt that started, and how long each job waited for its first start."""
    now = time.time()
    runs, waits = [], []
    for job, known in zip(jobs, snapshots, strict=True):
        earlier = job.attempts()[: known.attempts - 1] if known.attempts > 1 else []
        ended = [(a.resources, a.info) for a in earlier] + [(known.resources, known.info)]
        own = [run for asked, info in ended if info and (run := figures.run(known.name, asked, info))]
        if known.started and not known.info:
            started = min(now, known.started.timestamp())
            own.append(Run(known.name, known.state, known.resources, started, now, now - started, None, None))
        if own:
            waits.append(max(0.0, own[0].started - known.submitted.timestamp()))
        runs += own
    return runs, waits


def _print(report: Report) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 160
    for name, text in wording.facts(report):
        console.print(Text.assemble((f"{name:6}", "bold"), text))
    for table in wording.tables(report):
        grid = Table(box=None, pad_edge=False, header_style="dim")
        for name in table.header:
            grid.add_column(
                name, justify="right" if name in ("Jobs", "Attempts") else "left", overflow="fold"
            )
        for row in table.rows:
            grid.add_row(*(Text(safe_text(cell)) for cell in row))
        console.print(Text(f"\n{table.title}", "bold"), grid, *filter(None, [table.more]))


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--since", metavar="WHEN", help="Jobs submitted since a date, or in a time such as 7d.")
@click.option("--until", metavar="WHEN", help="Jobs submitted before a date, or that long ago.")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a page with charts."
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@client_options
def report(
    client: Client,
    ids: tuple[str, ...],
    since: str | None,
    until: str | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Say what ran and what it cost.

    With no ID and no period, it covers the whole journal.
    """
    start, end = _moment(since, "--since"), _moment(until, "--until")
    client.poll()
    jobs = client.jobs(*ids, since=start)
    if end:
        later = set(client.jobs(since=end))
        jobs = [job for job in jobs if job not in later]
    if not jobs:
        raise SpecError("there are no jobs to report on" + (" in that period" if start or end else ""))
    snapshots = list(client.snapshots(jobs, usage=True))
    runs, waits = gather(jobs, snapshots)
    found = figures.report(snapshots, runs, waits)
    if html:
        from anybatch_report.page import page

        first, last = (
            f"{job.submitted.astimezone():%Y-%m-%d %H:%M}" for job in (snapshots[0], snapshots[-1])
        )
        title = f"{' '.join(ids) or 'Jobs'}, submitted {first}" + (f" to {last}" if last != first else "")
        try:
            html.parent.mkdir(parents=True, exist_ok=True)
            html.write_text(page(title, found, runs, waits), encoding="utf-8")
        except OSError as error:
            raise SpecError(f"cannot write {html}: {error.strerror}. Give --html another path") from None
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(found)))
    else:
        _print(found)
